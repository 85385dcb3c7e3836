"""What must change at a node for it to take another batch size."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from tfg_ir.ops.shapes import Fact
from tfg_ir.ops.shapes.sizes import Size


class Rescale(NamedTuple):
    """One element of an input that lists sizes must grow with the batch."""

    slot: int
    position: int
    is_optional: bool = False
    """Whether -1 can take its place."""
    is_unknown: bool = False
    """Whether it may follow the batch already, so that only -1 is sure to be right."""


class Repeat(NamedTuple):
    """An input that is the same for every example must be as long as a batched axis."""

    slot: int
    axis: int
    size: Size
    broadcasts: bool = False
    """Whether one example's slice, of size 1, is enough."""


class Offset(NamedTuple):
    """The indices of a gather must move on by `step` from each example to the next."""

    axis: int
    """The axis of the indices that has the batch."""
    size: Size
    step: int | tuple[int, ...]


class SetAttribute(NamedTuple):
    """An attribute must have another value. A symbol in it stands for the new size."""

    name: str
    value: object


Repair: TypeAlias = Rescale | Repeat | Offset | SetAttribute


@dataclass
class Plan:
    outputs: list[Fact]
    """The facts about the node's outputs after the repairs."""
    repairs: list[Repair] = field(default_factory=list)
    problem: str = ""
    """Why the node cannot take another batch size."""
    combines: bool = False
    """Whether its result for one example depends on the others."""
