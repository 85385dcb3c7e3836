"""What inference knows beyond the types."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import Shape, TensorType
from tfg_ir.ir.values import Value
from tfg_ir.ops.shapes import Fact
from tfg_ir.ops.shapes.sizes import UNKNOWN


class ShapeFacts:
    """Each answer holds whenever the value is computed at all; a dead branch computes nothing.

    Answers stay true under rewrites that keep what each value is. Of a value made since, only its
    type is known.
    """

    def __init__(self, facts: dict[Value, Fact], suspects: Iterable[Operation] = ()) -> None:
        self._facts = facts
        self.suspects = list(suspects)
        """The nodes whose inputs contradicted each other for some call or iteration."""

    def fact(self, value: Value) -> Fact:
        """Return all that is known of a value."""
        return self._facts.get(value) or Fact.of_type(value.type).named(value)

    def type(self, value: Value) -> TensorType | None:
        """Return the best type of a tensor, or `None` if even its dtype is unknown."""
        if not isinstance(value.type, TensorType):
            return None
        found = self.fact(value).type
        return found if isinstance(found, TensorType) else None

    def shape(self, value: Value) -> Shape:
        """Return the shape of a tensor's best type."""
        found = self.type(value)
        return found.shape if found else None

    def write_types(self) -> None:
        """Give each value its best type."""
        for value, fact in self._facts.items():
            if isinstance(value.type, TensorType):
                value.type = fact.type

    def constant(self, value: Value) -> Array | None:
        """Return the value of a small integer or bool tensor, if all of it is known."""
        return self.fact(value).value

    def dims(self, value: Value) -> tuple[Hashable, ...] | None:
        """Return the shape, as ints and symbols. Two are equal only if the sizes are on every run.

        A symbol that stands in some shape is never negative. It may be 0.
        """
        shape = self.fact(value).shape
        return shape and tuple(object() if n is UNKNOWN else n for n in shape)

    def elements(self, value: Value) -> tuple[Hashable, ...] | None:
        """Return the elements of a short integer vector or scalar, as ints and symbols of
        `dims`."""
        fact = self.fact(value)
        if fact.dtype is None or not fact.dtype.is_integer or fact.rank not in (0, 1):
            return None
        if not fact.is_tracked:
            return None
        return tuple(object() if n is UNKNOWN else n for n in fact.items)
