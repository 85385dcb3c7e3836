"""Attributes that exist only in the text format."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self

from tfg_ir.ir.attributes import Attribute, ShapeAttr, _intern


class ForeignAttr(Attribute):
    """One of MLIR's attributes that means nothing to TensorFlow, carried as its text."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        return _intern(cls, text, text=text)


class NegativeShapeAttr(ShapeAttr):
    """A shape whose text has an unknown size as `-1`, not `?`. Its `value` has `None` for both."""

    __slots__ = ("spelled",)
    spelled: tuple[int | None, ...]

    def __new__(cls, spelled: tuple[int | None, ...]) -> Self:
        value = tuple(None if size is None or size < 0 else size for size in spelled)
        return _intern(cls, spelled, value=value, spelled=spelled)


def shape_attribute(sizes: Iterable[int | None]) -> ShapeAttr:
    """Return the attribute that prints these sizes as they are. MLIR's `?` is the least int64."""
    spelled = tuple(None if size == -(2**63) else size for size in sizes)
    is_plain = all(size is None or size >= 0 for size in spelled)
    return ShapeAttr(spelled) if is_plain else NegativeShapeAttr(spelled)
