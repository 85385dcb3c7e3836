"""The conditions under which a tensor of TensorFlow 1 is alive."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, TypeAlias

from tfg_ir.ir.values import Value


class Predicate(NamedTuple):
    """What a Switch chooses by, behind all that only passes it on."""

    value: Value | None
    sides: int = 2
    is_index: bool = False
    """Whether it is the integer of a `_SwitchN`, and not a bool."""
    constant: int | None = None
    """The side that it always takes. Then it has no `value`, since an optimizer may give each
    Switch its own copy of a constant."""

    @property
    def is_loop(self) -> bool:
        op = self.value.op if self.value else None
        return op is not None and op.is_a("LoopCond")


class Literal(NamedTuple):
    """The statement that a predicate takes one side."""

    predicate: Predicate
    side: int


Guard: TypeAlias = tuple[Literal, ...]
"""A tensor is alive when all these hold. The outermost comes first."""

UNKNOWN: Guard = (Literal(Predicate(None, sides=0), 0),)
"""The guard of a tensor that may be dead for reasons that no predicate explains."""


class Selection(NamedTuple):
    """A Merge of which exactly one input is alive, by one predicate, whenever `guard` holds."""

    predicate: Predicate
    sides: Sequence[int]
    """The side of each input."""
    guard: Guard


def conjunction(guards: Iterable[Guard]) -> Guard:
    """Return the guard that holds when all of these do, nested as the deepest of them is."""
    given = sorted(filter(None, guards), key=len, reverse=True)
    if len(given) < 2:
        return given[0] if given else ()
    return tuple(dict.fromkeys(chain(*given)))


def narrowed(guard: Guard, literal: Literal) -> Guard:
    """Return the guard that holds when both do. A literal that always holds adds nothing."""
    is_implied = literal.side == literal.predicate.constant or literal in guard
    return guard if is_implied else (*guard, literal)


def selection_of(inputs: Sequence[Guard]) -> Selection | None:
    """Return how a Merge chooses among inputs with these guards, if one predicate decides."""
    for predicate in dict.fromkeys(p for guard in inputs for p, _ in reversed(guard)):
        if predicate.sides != len(inputs) or predicate.is_loop:
            continue
        for sides in _possible_sides(predicate, inputs):
            chosen = [Literal(predicate, side) for side in sides]
            rest = conjunction(
                tuple(literal for literal in guard if literal != own)
                for guard, own in zip(inputs, chosen)
            )
            if all(set(narrowed(rest, own)) == set(guard) for guard, own in zip(inputs, chosen)):
                return Selection(predicate, sides, rest)
    return None


def _possible_sides(predicate: Predicate, inputs: Sequence[Guard]) -> Iterator[Sequence[int]]:
    if len(inputs) == 2:
        yield from ((0, 1), (1, 0))
        return
    otherwise = -1 if predicate.constant is None else predicate.constant
    innermost = [dict(guard).get(predicate, otherwise) for guard in inputs]
    if sorted(innermost) == list(range(len(inputs))):
        yield innermost
