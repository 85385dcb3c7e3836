"""What the masks of a strided slice say about each axis."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple


class SliceEntry(NamedTuple):
    """One item between the commas of `x[...]`. An ellipsis gives one for each axis under it."""

    axis: int | None
    """The axis of the input; `None` for a new axis."""
    position: int | None = None
    """Which of the slice's bounds are for it; `None` if the axis is taken whole, or is new."""
    is_index: bool = False
    """Whether it takes one element and drops the axis."""
    has_start: bool = False
    has_stop: bool = False

    def span(self, start: Any, stop: Any, step: Any) -> slice:
        """Return these bounds as a slice, without those that are masked."""
        return slice(start if self.has_start else None, stop if self.has_stop else None, step)


class SliceMasks(NamedTuple):
    """The attributes of StridedSlice and its relatives."""

    begin_mask: int
    end_mask: int
    ellipsis_mask: int
    new_axis_mask: int
    shrink_axis_mask: int

    @classmethod
    def of(cls, attrs: Mapping[str, Any]) -> SliceMasks:
        """Return the masks among a node's attributes."""
        return cls(*(attrs[name] for name in cls._fields))

    def indexed_axes(self, count: int) -> int:
        """Return how many axes of the input `count` bounds are for."""
        return sum(not (self.ellipsis_mask | self.new_axis_mask) >> i & 1 for i in range(count))

    def entries(self, count: int, rank: int) -> Iterator[SliceEntry]:
        """Yield an entry for each axis of the input and each new one, in order.

        There must be at most one ellipsis, and `indexed_axes` must not pass the rank.
        """
        axes = iter(range(rank))
        for position in range(count):
            begin, end, ellipsis, new_axis, shrink = (bool(mask >> position & 1) for mask in self)
            if ellipsis:
                for _ in range(rank - self.indexed_axes(count)):
                    yield SliceEntry(next(axes))
            elif new_axis:
                yield SliceEntry(None)
            else:
                yield SliceEntry(next(axes), position, shrink, not begin, not end)
        yield from map(SliceEntry, axes)
