"""The decorator of our own rules, and queries that several families share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from tfg_ir.dialect.builder import Builder
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import Shape
from tfg_ir.ir.values import Value
from tfg_ir.ops.kernels.signatures import runs_on_cpu
from tfg_ir.rewrite.budget import is_readable
from tfg_ir.rewrite.patterns import Bindings, P, Pattern
from tfg_ir.rewrite.rule import Replacement, Rule, RuleBuilder

ADD = P.op("Add", "AddV2")
DIVIDE = P.op("RealDiv", "Div")


class _RunnableRule(Rule):
    """A rule that declines where it would give a CPU a node that it has no kernel for."""

    def build(self, builder: Builder, bound: Bindings) -> Replacement:
        result = super().build(builder, bound)
        if result is None or all(map(is_runnable, builder.created)):
            return result
        return None if is_runnable(bound["op"]) else result


def rule(
    *patterns: Pattern, fast_math: bool = False
) -> Callable[[Callable[..., Replacement]], Rule]:
    """Declare a rule as users do, but one that emits only what TensorFlow's kernels run."""
    return lambda function: _RunnableRule(patterns, function, fast_math)


def is_runnable(op: Operation) -> bool:
    """Return whether a CPU runs the node, as far as its dtypes and its inputs' shapes tell."""
    return not op.inputs or runs_on_cpu(op.kind, op.attributes, [v.shape for v in op.inputs])


def is_static(shape: Shape) -> bool:
    return shape is not None and None not in shape


def broadcasts_into(small: Sequence[Hashable] | None, large: Sequence[Hashable] | None) -> bool:
    """Return whether broadcasting with a tensor of the shape `small` is sure to leave `large` as it
    is."""
    if small == ():
        return True
    if small is None or large is None or len(small) > len(large):
        return False
    return all(a == 1 or (a is not None and a == b) for a, b in zip(small[::-1], large[::-1]))


def have_same_shape(b: RuleBuilder, first: Value, second: Value) -> bool:
    """Return whether the two surely have one shape at run time, though its sizes may be unknown
    now."""
    if is_static(first.shape):
        return first.shape == second.shape
    return b.facts is not None and are_same_sizes(b.facts.dims(first), b.facts.dims(second))


def are_same_sizes(first: Sequence[Hashable] | None, second: Sequence[Hashable] | None) -> bool:
    return first is not None and second is not None and None not in first and [*first] == [*second]


def holds_only(
    value: Value,
    number: int,
    producer: Callable[..., Operation | None],
    constant: Callable[[Value], Tensor | None],
) -> bool:
    """Return whether every element of a tensor equals the number, whatever its shape.

    `producer` and `constant` say which nodes the caller may look through.
    """
    if like := producer(value, "ZerosLike", "OnesLike"):
        return number == like.is_a("OnesLike")
    fill = producer(value, "Fill", "BroadcastTo")
    tensor = constant(fill.inputs[fill.is_a("Fill")] if fill else value)
    return tensor is not None and is_readable(tensor) and bool((tensor.numpy() == number).all())


def leaves_of_tree(
    b: RuleBuilder,
    root: Operation,
    kinds: Sequence[str],
    parts: Callable[[Operation], Sequence[Value]],
    is_part: Callable[[Operation, Operation], bool],
) -> list[Value] | None:
    """Return the operands, in order, of a tree of nodes that can be one. `None` for a lone node,
    and for one that is part of a larger tree: taking each tree whole keeps a long chain linear."""

    def inner_node(value: Value, outer: Operation) -> Operation | None:
        inner = b.producer(value, *kinds) if b.rewriter.is_used_once(value) else None
        return inner if inner is not None and is_part(inner, outer) else None

    for reader in root.output.users if root.output.use_count == 1 else ():
        if reader.is_a(*kinds) and reader.device == root.device and inner_node(root.output, reader):
            return None
    leaves: list[Value] = []
    pending = [(value, root) for value in reversed(parts(root))]
    while pending:
        value, outer = pending.pop()
        if inner := inner_node(value, outer):
            pending += [(part, inner) for part in reversed(parts(inner))]
        else:
            leaves.append(value)
    return leaves if len(leaves) > len(parts(root)) else None
