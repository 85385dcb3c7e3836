"""Rules: a pattern, and a function that builds what replaces it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tfg_ir.analysis.shapes import ShapeFacts, infer_node
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.kinds import FULL_TYPE
from tfg_ir.errors import EditError, expect
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array, Tensor
from tfg_ir.ir.values import Value
from tfg_ir.rewrite.budget import is_readable
from tfg_ir.rewrite.inferring_builder import InferringBuilder
from tfg_ir.rewrite.patterns import Bindings, OpPattern, Pattern
from tfg_ir.rewrite.rewriter import Rewriter, add_copy

Replacement: TypeAlias = Value | Operation | Sequence[Value | None] | None


class RuleBuilder(InferringBuilder):
    """The builder that a rule gets. New nodes have their shapes, and it answers questions."""

    def __init__(self, op: Operation, rewriter: Rewriter, facts: ShapeFacts | None) -> None:
        if op.block is None:
            raise EditError("is not in a graph", node=op.name)
        super().__init__(op.block, op)
        self.scope = f"{op.name}/" if op.name else ""
        self.device = op.device
        self.rewriter = rewriter
        self.facts = facts

    def _infer(self, op: Operation) -> None:
        infer_node(op, self.rewriter.boundary)

    def value_of(self, value: Value) -> Array | None:
        """Return what a tensor holds, if it is a constant that nobody may feed, and no huge
        splat."""
        tensor = self.rewriter.constant(value)
        return tensor.numpy() if tensor is not None and is_readable(tensor) else None

    def producer(self, value: Value, *kinds: str) -> Operation | None:
        """Return the node of one of these ops that makes `value`, if a rule may look through it."""
        op = value.op
        if op is None or value.index or op.kind.name not in kinds:
            return None
        is_elsewhere = op.device and self.device and op.device != self.device
        return op if self.rewriter.is_rewritable(op) and not is_elsewhere else None

    def like(self, op: Operation, inputs: Sequence[Value], **attrs: Any) -> Value:
        """Return the first output of a copy of `op` with other inputs, and these attributes
        changed."""
        return add_copy(self, op, inputs, attrs, without=("_class", FULL_TYPE)).output


class Rule:
    """A named rewrite. Make one with the decorator `rule`."""

    def __init__(
        self, patterns: Sequence[Pattern], function: Callable[..., Replacement], fast_math: bool
    ) -> None:
        self.function = function
        self.name = function.__name__.replace("_", "-")
        self.help = (function.__doc__ or "").strip()
        self.fast_math = fast_math
        """Whether it may change a float result by more than rounding weights does."""
        code = function.__code__
        self._parameters = code.co_varnames[1 : code.co_argcount]
        required = self._parameters[: len(self._parameters) - len(function.__defaults__ or ())]
        self.patterns: list[OpPattern] = []
        for pattern in (plain for given in patterns for plain in given.alternatives()):
            if not isinstance(pattern, OpPattern):
                raise EditError(f"the pattern of the rule {self.name!r} must start with an op")
            if unbound := set(required) - pattern.names() - {"op"}:
                raise EditError(f"the pattern of the rule {self.name!r} lacks {min(unbound)!r}")
            self.patterns.append(pattern)

    def build(self, builder: Builder, bound: Bindings) -> Replacement:
        arguments = {name: bound[name] for name in self._parameters if name in bound}
        for name, found in arguments.items():
            if isinstance(found, Tensor):
                if not is_readable(found):
                    return None
                arguments[name] = found.numpy()
        return self.function(builder, **arguments)

    def __repr__(self) -> str:
        return f"<Rule {self.name}>"


def rule(
    *patterns: Pattern, fast_math: bool = False
) -> Callable[[Callable[..., Replacement]], Rule]:
    """Declare a rewrite of whatever matches one of the patterns.

    The function gets a builder, then what the pattern names, by name; `op` is the matched node. It
    returns the new value, a list for several outputs, or `None` to leave the node alone.
    """
    for pattern in patterns:
        expect(pattern, Pattern, 'rule() takes patterns, as in @rule(P.Neg("x"))')
    return lambda function: Rule(patterns, function, fast_math)
