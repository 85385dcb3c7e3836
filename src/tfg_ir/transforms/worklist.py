"""Which graphs each step of the optimizer has yet to look at."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.dialect.graphs import Graph, Module
from tfg_ir.ir.traversal import post_order
from tfg_ir.passes.context import PassContext


class Worklist:
    """Keeps track of the steps that have nothing left to do in each graph.

    Every step is due again in a graph that is added to `context.edited`. The same goes for the
    graphs that lead to it through calls, since a call is only as pure as its function.
    """

    def __init__(self, module: Module, context: PassContext) -> None:
        self._module, self._edited = module, context.edited
        self._done: defaultdict[Graph, set[str]] = defaultdict(set)
        self._changed_callees: set[Graph] = set()

    def due(self, steps: Collection[str]) -> list[Graph]:
        """Return the graphs in which any of these steps may find something to do."""
        for graph in [*self._edited, *self._callers_of(self._edited | self._changed_callees)]:
            self._done[graph].clear()
        self._edited.clear()
        self._changed_callees.clear()
        return [graph for graph in self._module.graphs if not self._done[graph].issuperset(steps)]

    def is_done(self, graph: Graph, step: str) -> bool:
        return step in self._done[graph]

    def mark_done(self, graph: Graph, step: str) -> None:
        """Record that a step has nothing left to do in the graph."""
        self._done[graph].add(step)

    def take(self, step: str) -> list[Graph]:
        """Return the graphs in which a step is due, and mark it as done in them."""
        graphs = self.due([step])
        for graph in graphs:
            self.mark_done(graph, step)
        return graphs

    def mark_changed(self, graph: Graph, preserved: Iterable[str]) -> None:
        """Record a change of the graph that gives the `preserved` steps nothing to do there."""
        self._done[graph].intersection_update(preserved)
        self._changed_callees.add(graph)

    def mark_due(self, step: str) -> None:
        """Make a step due in every graph."""
        for done in self._done.values():
            done.discard(step)

    def _callers_of(self, graphs: set[Graph]) -> Iterable[Graph]:
        if graphs <= {self._module.graph}:
            return ()
        calls = CallGraph(self._module)
        callers: defaultdict[Graph, list[Graph]] = defaultdict(list)
        for graph in self._module.graphs:
            for callee in calls.callees(graph):
                callers[callee].append(graph)
        return post_order([c for graph in graphs for c in callers[graph]], callers.__getitem__)
