"""The ONNX graph that lowerings build."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from tfg_ir.errors import ExportError
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType, format_shape
from tfg_ir.ops.shapes.sizes import Dims, Shape, Size, Symbol, known_sizes

if TYPE_CHECKING:
    from tfg_ir.onnx.builder import OnnxBuilder


def require(condition: object, reason: str) -> None:
    """Refuse the node that is being lowered, unless the condition holds."""
    if not condition:
        raise ExportError(reason)


def named_sizes(shape: Sequence[Any] | None) -> Shape:
    """Return the shape with a new symbol for each size that is neither an int nor a symbol."""
    if shape is None:
        return None
    return tuple(n if isinstance(n, int | Symbol) else Symbol([object()]) for n in shape)


class OnnxType(NamedTuple):
    dtype: DType
    shape: Shape
    is_sequence: bool = False
    """If so, the dtype and the shape are those of its elements."""


class OnnxValue:
    """A tensor of the ONNX graph, or a sequence of them.

    Each size of its shape is an int or a symbol, and equal symbols are equal sizes. Python's
    operators add the ONNX op of that name. So `/` and `//` both truncate integers, and `//` is for
    sizes, which are never negative.
    """

    __array_ufunc__ = None  # so that `array * value` comes to `__rmul__`

    def __init__(
        self,
        builder: OnnxBuilder,
        type: OnnxType,
        node: OnnxNode | None = None,
        array: Array | None = None,
    ) -> None:
        self._builder = builder
        self.dtype, self.shape, self.is_sequence = type.dtype, named_sizes(type.shape), type[2]
        self.node, self.array = node, array
        """The node that makes it, or else its value if it is a constant."""
        self.elements: Sequence[Size] | None = None
        """What shape inference knows of a small integer tensor that is no constant."""
        self.origin = self
        """The value that this one describes further, which is the same tensor."""
        self.name = ""

    @property
    def type(self) -> OnnxType:
        return OnnxType(self.dtype, self.shape, self.is_sequence)

    @property
    def dims(self) -> Dims:
        """The shape. The node is refused if the rank is unknown."""
        if self.shape is None:
            raise ExportError("it needs the rank of a tensor whose rank is unknown")
        return self.shape

    @property
    def static_shape(self) -> tuple[int | None, ...] | None:
        """The shape, with `None` for each size that only a run can tell."""
        return None if self.shape is None else known_sizes(self.shape)

    @property
    def rank(self) -> int:
        return len(self.dims)

    def with_shape(self, shape: Sequence[object] | None) -> Self:
        """Return the same tensor, of which the caller knows more, or wants to forget some.

        Whatever is neither an int nor a symbol stands for an unknown size.
        """
        alias = copy(self)
        alias.shape, alias.elements = named_sizes(shape), None
        return alias

    def __repr__(self) -> str:
        return f"<OnnxValue {self.dtype} {format_shape(self.static_shape)}>"

    def __bool__(self) -> bool:
        raise TypeError("only a run can tell the truth of an ONNX value")

    def _is_unchanged_by(self, other: Operand, neutral: int) -> bool:
        return self.dtype.is_integer and isinstance(other, int) and other == neutral

    def __add__(self, other: Operand) -> OnnxValue:
        return self if self._is_unchanged_by(other, 0) else self._builder.Add(self, other)

    def __radd__(self, other: Operand) -> OnnxValue:
        return self if self._is_unchanged_by(other, 0) else self._builder.Add(other, self)

    def __sub__(self, other: Operand) -> OnnxValue:
        return self if self._is_unchanged_by(other, 0) else self._builder.Sub(self, other)

    def __rsub__(self, other: Operand) -> OnnxValue:
        return self._builder.Sub(other, self)

    def __mul__(self, other: Operand) -> OnnxValue:
        return self if self._is_unchanged_by(other, 1) else self._builder.Mul(self, other)

    def __rmul__(self, other: Operand) -> OnnxValue:
        return self if self._is_unchanged_by(other, 1) else self._builder.Mul(other, self)

    def __truediv__(self, other: Operand) -> OnnxValue:
        return self if self._is_unchanged_by(other, 1) else self._builder.Div(self, other)

    def __rtruediv__(self, other: Operand) -> OnnxValue:
        return self._builder.Div(other, self)

    def __mod__(self, other: Operand) -> OnnxValue:
        return self._builder.Mod(self, other)

    def __rmod__(self, other: Operand) -> OnnxValue:
        return self._builder.Mod(other, self)

    def __and__(self, other: Operand) -> OnnxValue:
        return self._builder.And(self, other)

    def __rand__(self, other: Operand) -> OnnxValue:
        return self._builder.And(other, self)

    def __or__(self, other: Operand) -> OnnxValue:
        return self._builder.Or(self, other)

    def __ror__(self, other: Operand) -> OnnxValue:
        return self._builder.Or(other, self)

    def __lt__(self, other: Operand) -> OnnxValue:
        return self._builder.Less(self, other)

    def __le__(self, other: Operand) -> OnnxValue:
        return self._builder.LessOrEqual(self, other)

    def __gt__(self, other: Operand) -> OnnxValue:
        return self._builder.Greater(self, other)

    def __ge__(self, other: Operand) -> OnnxValue:
        return self._builder.GreaterOrEqual(self, other)

    __floordiv__, __rfloordiv__ = __truediv__, __rtruediv__

    def __neg__(self) -> OnnxValue:
        return self._builder.Neg(self)

    def __invert__(self) -> OnnxValue:
        return self._builder.Not(self)


Int: TypeAlias = int | OnnxValue
"""A size or an index: known now, or else an int64 scalar. Arithmetic works on both."""
Operand: TypeAlias = "OnnxValue | Array | float | str | bytes | Sequence[Operand]"
"""What a builder takes for an input."""


class Composite:
    """What stands for a TensorFlow value that is not one ONNX tensor, such as a complex tensor, a
    list or a table. Control flow passes its parts."""

    def parts(self) -> Sequence[OnnxValue]:
        return ()

    def with_parts(self, parts: Sequence[OnnxValue]) -> Self:
        return self

    def joined(self, other: Composite) -> Self:
        """Return it in a form that can also hold the parts of one that it meets."""
        is_alike = type(other) is type(self) and self.parts()
        require(is_alike or other is self, "ONNX cannot choose between two tables or resources")
        return self


Lowered: TypeAlias = OnnxValue | Composite


def parts_of(values: Sequence[Lowered]) -> list[OnnxValue]:
    """Return the ONNX values that control flow passes for these."""
    return [part for x in values for part in (x.parts() if isinstance(x, Composite) else [x])]


def with_parts(values: Sequence[Lowered], parts: Sequence[OnnxValue]) -> list[Lowered]:
    """Return values like these, made of other parts."""
    rest = iter(parts)
    return [
        x.with_parts([next(rest) for _ in x.parts()]) if isinstance(x, Composite) else next(rest)
        for x in values
    ]


def joined(values: Sequence[Lowered], others: Sequence[Lowered]) -> list[Lowered]:
    """Return each value in a form that can also hold the one that it meets."""
    return [
        x.joined(y) if isinstance(x, Composite) and isinstance(y, Composite) else x
        for x, y in zip(values, others, strict=True)
    ]


@dataclass(eq=False)
class OnnxNode:
    op: str
    domain: str
    inputs: Sequence[OnnxValue | None]
    attributes: dict[str, Any]
    name: str
    outputs: list[OnnxValue] = field(default_factory=list)

    @property
    def subgraphs(self) -> list[OnnxGraph]:
        return [value for value in self.attributes.values() if isinstance(value, OnnxGraph)]


@dataclass(eq=False)
class OnnxGraph:
    inputs: list[OnnxValue] = field(default_factory=list)
    nodes: list[OnnxNode] = field(default_factory=list)
    """In topological order. Those that no output needs are left out of the file."""
    outputs: Sequence[OnnxValue] = ()
    defaults: dict[OnnxValue, Array] = field(default_factory=dict)
    """The values of the inputs that need not be fed."""
