"""What the equation of an Einsum says about each axis."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

Label: TypeAlias = str | int
"""A letter, or for an axis under the ellipsis its place there, counted back from -1."""


class Equation(NamedTuple):
    terms: list[str]
    """One for each input."""
    result: str

    @classmethod
    def of(cls, text: str) -> Equation:
        inputs, _, result = text.partition("->")
        return cls(inputs.split(","), result)

    def result_labels(self, batch_rank: int) -> list[Label]:
        """Return the label of each axis of the result, if an ellipsis stands for so many."""
        return labels_of(self.result, len(self.result.replace("...", "")) + batch_rank)


def labels_of(term: str, rank: int) -> list[Label]:
    """Return the label of each axis. There are `rank` of them only if the term fits that rank."""
    before, ellipsis, after = term.partition("...")
    return [*before, *range(len(before + after) - rank if ellipsis else 0, 0), *after]
