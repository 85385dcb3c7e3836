"""What a pass knows about the run that it is part of."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.graphs import Graph, Module
from tfg_ir.dialect.kinds import GRAPH
from tfg_ir.ir.operations import Operation
from tfg_ir.rewrite.budget import Budget

if TYPE_CHECKING:
    from tfg_ir.bundle.metagraph import MetaGraph
    from tfg_ir.rewrite.rule import Rule

_T = TypeVar("_T")


@dataclass
class PassContext:
    """What a pass knows about the run that it is part of, and where it leaves counts and notes."""

    boundary: Boundary = field(default_factory=Boundary)
    """What the model names from outside."""
    fast_math: bool = False
    skip: frozenset[str] = frozenset()
    """Rules and steps that are turned off."""
    budget: Budget = field(default_factory=Budget)
    statistics: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    """What the user should be told."""
    rules: Sequence[Rule] = ()
    """The user's own, which are tried before the built-in ones."""
    metagraph: MetaGraph | None = None
    """The signatures and collections around the module, which an edit may change."""
    results: dict[str, Any] = field(default_factory=dict)
    """What passes report beyond counts."""
    analyses: dict[Callable[[Module], Any], Any] = field(default_factory=dict)
    """Those that the pass that is running shares among its graphs."""
    edited: set[Graph] = field(default_factory=set)
    """The graphs that the optimizer's steps have changed, for its `Worklist` to take."""
    frees_constants: bool = False
    """Whether nobody else holds the nodes, so that the rules may empty those that they erase."""
    is_verified: bool = False
    """Whether the module is known to have no invalid node, so that no pass need look for one."""
    _told: set[str] = field(default_factory=set)

    def is_protected(self, op: Operation) -> bool:
        """Return whether the outside names this node, so that it must stay under that name."""
        if (parent := op.parent) is None:
            return False
        if parent.kind is GRAPH:
            return self.boundary.protects(op.name)
        return (parent.name, op.name) in self.boundary.function_nodes

    def is_fed(self, op: Operation) -> bool:
        """Return whether the outside may put other values in the place of this node's outputs."""
        return self.boundary.feeds(op)

    def shared_analysis(self, analysis: Callable[[Module], _T], module: Module) -> _T:
        """Return an analysis that one run of a pass shares among all its graphs."""
        if analysis not in self.analyses:
            self.analyses[analysis] = analysis(module)
        found: _T = self.analyses[analysis]
        return found

    def note(self, text: str) -> None:
        """Tell the user something, once."""
        if text not in self._told:
            self._told.add(text)
            self.notes.append(text)
