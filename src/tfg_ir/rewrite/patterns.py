"""Patterns: trees of ops with names for their leaves."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from types import EllipsisType
from typing import Any, Protocol, TypeAlias

from tfg_ir.errors import EditError
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.plain import attribute_for
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import DType
from tfg_ir.ir.values import Value
from tfg_ir.messages import counted
from tfg_ir.ops.registry import op_kind
from tfg_ir.ops.traits import traits_of

Bindings: TypeAlias = dict[str, Any]
Mismatch: TypeAlias = Callable[[], str] | None
"""`None` for a match. Otherwise it gives the reason, which is rarely wanted."""


def is_commutative(op: Operation) -> bool:
    dtype = op.inputs[0].dtype if op.kind.has(Trait.COMMUTATIVE) and len(op.inputs) == 2 else None
    return dtype is not None and dtype.category != "string"


class MatchContext(Protocol):
    """What a pattern asks about the graph."""

    def constant(self, value: Value) -> Tensor | None:
        """Return what the value is sure to hold."""

    def is_used_once(self, value: Value) -> bool:
        """Return whether its producer goes when its one reader does."""

    def is_rewritable(self, op: Operation) -> bool:
        """Return whether a pattern may look through the node."""


class Pattern:
    """What a rule looks for. Make one with `P`."""

    def match(self, value: Value, context: MatchContext, bound: Bindings) -> Mismatch:
        raise NotImplementedError

    def admits(self, kind: OpKind | None) -> bool:
        """Return whether a value from this op, or an argument, could match."""
        return True

    def alternatives(self) -> list[Pattern]:
        """Return patterns with no choices left in them, which together match what this one does."""
        return [self]

    def names(self) -> set[str]:
        return set()


def _bind(name: str, found: object, bound: Bindings) -> Mismatch:
    if name == "_" or bound.setdefault(name, found) == found:
        return None
    return lambda: f"{name!r} would be both {bound[name]!r} and {found!r}"


@dataclass(frozen=True)
class _Anything(Pattern):
    name: str

    def match(self, value: Value, context: MatchContext, bound: Bindings) -> Mismatch:
        return _bind(self.name, value, bound)

    def names(self) -> set[str]:
        return {self.name}


@dataclass(frozen=True)
class _Constant(Pattern):
    name: str
    fill: float | None = None

    def match(self, value: Value, context: MatchContext, bound: Bindings) -> Mismatch:
        tensor = context.constant(value)
        if tensor is None:
            return lambda: f"{value.name!r} is not a constant"
        if self.fill is not None and not is_filled_with(tensor, self.fill):
            return lambda: f"{value.name!r} is not filled with {self.fill!r}"
        return _bind(self.name, tensor, bound)

    def admits(self, kind: OpKind | None) -> bool:
        return kind is not None and kind.name == "Const"

    def names(self) -> set[str]:
        return {self.name}


def is_filled_with(tensor: Tensor, number: float) -> bool:
    """Return whether every element is the number. It compares bits, so 0.0 is not -0.0."""
    if not tensor.dtype.bits or not tensor.is_splat:
        return False
    return tensor.data[: tensor.dtype.itemsize] == _bits_of(repr(float(number)), tensor.dtype)


@cache
def _bits_of(number: str, dtype: DType) -> object:
    """Return the number's bytes, or `None` if the dtype cannot hold it. It is given as text, since
    0.0 == -0.0 as a cache key."""
    try:
        element = Tensor.of(float(number), dtype)
    except EditError:
        return None
    return element.data if element.numpy().item() == float(number) else None


@dataclass(frozen=True)
class _Either(Pattern):
    choices: tuple[Pattern, ...]

    def alternatives(self) -> list[Pattern]:
        return [plain for choice in self.choices for plain in choice.alternatives()]


@dataclass(frozen=True)
class OpPattern(Pattern):
    """A node of one of `kinds` (of any op, if there are none), by its first output."""

    kinds: frozenset[str]
    inputs: tuple[Pattern, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    takes_more: bool = False
    name: str = "_"
    must_be_used_once: bool = False
    is_swapped: bool = False

    def named(self, name: str) -> OpPattern:
        """Pass the node itself to the rule."""
        return replace(self, name=name)

    def once(self) -> OpPattern:
        """Match only a node that nothing else reads, so that the rewrite removes it."""
        return replace(self, must_be_used_once=True)

    def match(self, value: Value, context: MatchContext, bound: Bindings) -> Mismatch:
        op = value.op
        if op is None or value.index or (self.kinds and op.kind.name not in self.kinds):
            return lambda: f"{value.name!r} is not the output of {self._wanted}"
        if self.must_be_used_once and not context.is_used_once(value):
            return lambda: f"something else reads {op.name!r} too"
        device = bound["op"].device
        if op.device != device and op.device and device:
            return lambda: f"{op.name!r} is on another device"
        return self.match_op(op, context, bound)

    def admits(self, kind: OpKind | None) -> bool:
        return kind is not None and (not self.kinds or kind.name in self.kinds)

    def match_op(self, op: Operation, context: MatchContext, bound: Bindings) -> Mismatch:
        if self.kinds and op.kind.name not in self.kinds:
            return lambda: f"{op.name!r} is {op.kind.name}, not {self._wanted}"
        count = len(self.inputs)
        if len(op.inputs) != count and not (self.takes_more and len(op.inputs) > count):
            return lambda: f"{op.name!r} has {counted(len(op.inputs), 'input')}, not {count}"
        for pattern, value in zip(self.inputs, op.inputs):
            if mismatch := pattern.match(value, context, bound):
                return mismatch
        if not context.is_rewritable(op):
            return lambda: f"{op.name!r} may be fed, or reads a reference variable"
        if self.is_swapped and not is_commutative(op):
            return lambda: f"the inputs of {op.name!r} cannot change places"
        for key, wanted in self.attrs.items():
            if op.attribute(key) != attribute_for(op.kind.definition, key, wanted):
                return _wrong_attribute(op, key, wanted)
        return _bind(self.name, op, bound)

    def alternatives(self) -> list[Pattern]:
        choices = list(itertools.product(*(pattern.alternatives() for pattern in self.inputs)))
        result: list[Pattern] = [replace(self, inputs=inputs) for inputs in choices]
        if len(self.inputs) == 2 and any(
            traits_of(kind) & Trait.COMMUTATIVE for kind in self.kinds
        ):
            result += [replace(self, inputs=inputs[::-1], is_swapped=True) for inputs in choices]
        return result

    def names(self) -> set[str]:
        return {self.name}.union(*(pattern.names() for pattern in self.inputs))

    @property
    def _wanted(self) -> str:
        return " or ".join(sorted(self.kinds)) or "a node"


def _wrong_attribute(op: Operation, key: str, wanted: object) -> Mismatch:
    return lambda: f"{key} of {op.name!r} is {op.attrs.get(key)!r}, not {wanted!r}"


def _patterns(given: Iterable[object]) -> tuple[Pattern, ...]:
    result: list[Pattern] = []
    for item in given:
        if not isinstance(item, str | Pattern):
            raise EditError(f"an input of a pattern is a name or a pattern, not {item!r}")
        result.append(_Anything(item) if isinstance(item, str) else item)
    return tuple(result)


class _Patterns:
    """`P.Mul("x", P.const("scale"))`: every op is a method, and a string names any tensor.

    The name `_` binds nothing, a last `...` stands for any further inputs, and keywords are
    attributes that the node must have. Commutative ops match in either order.
    """

    def op(self, *kinds: str) -> Callable[..., OpPattern]:
        """Match any of these ops, custom ones too: `P.op("Add", "AddV2")("x", "y")`."""

        def pattern(*inputs: str | Pattern | EllipsisType, **attrs: Any) -> OpPattern:
            takes_more = bool(inputs) and inputs[-1] is ...
            listed = _patterns(inputs[:-1] if takes_more else inputs)
            return OpPattern(frozenset(kinds), listed, attrs, takes_more)

        return pattern

    def __getattr__(self, kind: str) -> Callable[..., OpPattern]:
        if kind.startswith("__") or op_kind(kind).definition is None:
            raise AttributeError(f"no op {kind!r}; for a custom op, use P.op({kind!r})")
        return self.op(kind)

    def const(self, name: str = "_") -> Pattern:
        """Match a constant, which the rule gets as an array."""
        return _Constant(name)

    def full(self, number: float, name: str = "_") -> Pattern:
        """Match a constant, of any shape, that holds nothing but this number."""
        return _Constant(name, number)

    def either(self, *choices: str | Pattern) -> Pattern:
        """Match whatever any of these does."""
        return _Either(_patterns(choices))


P = _Patterns()
