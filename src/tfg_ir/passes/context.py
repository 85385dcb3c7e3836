"""What a pass knows about the run that it is part of."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.kinds import GRAPH
from tfg_ir.ir.operations import Operation
from tfg_ir.rewrite.budget import Budget


@dataclass
class PassContext:
    boundary: Boundary | None = None
    """What the model names from outside. With one, no pass may change results or drop effects.
    Without one, as under `tfg-opt`, passes behave exactly as upstream's do."""
    fast_math: bool = False
    skip: frozenset[str] = frozenset()
    """Rules and steps that are turned off."""
    budget: Budget = field(default_factory=Budget)
    statistics: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    """What the user should be told."""
    on_progress: Callable[[str], None] = lambda step: None
    _told: set[str] = field(default_factory=set)

    @property
    def is_upstream(self) -> bool:
        return self.boundary is None

    def is_protected(self, op: Operation) -> bool:
        """Whether the outside names this node, so that it must stay under that name."""
        if self.boundary is None or (parent := op.parent) is None:
            return False
        if parent.kind is GRAPH:
            return self.boundary.protects(op.name)
        return (parent.name, op.name) in self.boundary.function_nodes

    def is_fed(self, op: Operation) -> bool:
        """Whether the outside may put other values in the place of this node's outputs."""
        return self.boundary is not None and op.name in self.boundary.inputs and _in_graph(op)

    def note(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.notes.append(text)


def _in_graph(op: Operation) -> bool:
    parent = op.parent
    return parent is not None and parent.kind is GRAPH
