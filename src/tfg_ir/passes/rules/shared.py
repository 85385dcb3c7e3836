"""What several families of rules ask."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tfg_ir.ir.types import Shape
from tfg_ir.ir.values import Value
from tfg_ir.rewrite.patterns import P
from tfg_ir.rewrite.rule import RuleBuilder

ADD = P.op("Add", "AddV2")
DIVIDE = P.op("RealDiv", "Div")


def is_float(value: Value) -> bool:
    return value.dtype is not None and value.dtype.is_float


def is_integer(value: Value) -> bool:
    return value.dtype is not None and value.dtype.is_integer


def is_static(shape: Shape) -> bool:
    return shape is not None and None not in shape


def broadcasts_into(small: Shape, large: Shape) -> bool:
    """Whether broadcasting with a tensor of the shape `small` is sure to leave `large` as it is."""
    if small == ():
        return True
    if small is None or large is None or len(small) > len(large):
        return False
    return all(a == 1 or (a is not None and a == b) for a, b in zip(small[::-1], large[::-1]))


def have_same_shape(b: RuleBuilder, first: Value, second: Value) -> bool:
    """Whether that is sure at run time, though the sizes may be unknown now."""
    if is_static(first.shape):
        return first.shape == second.shape
    return b.facts is not None and are_same_sizes(b.facts.dims(first), b.facts.dims(second))


def are_same_sizes(first: Sequence[Hashable] | None, second: Sequence[Hashable] | None) -> bool:
    return first is not None and second is not None and None not in first and [*first] == [*second]
