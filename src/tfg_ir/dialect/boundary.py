"""What the world outside a graph relies on."""

from __future__ import annotations

from dataclasses import dataclass, field

from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.kinds import GRAPH
from tfg_ir.ir.operations import Operation


@dataclass
class Boundary:
    """Names that a transformation must leave working. Node names are those of the main graph."""

    inputs: set[str] = field(default_factory=set)
    """Nodes that the caller may feed. They stay, their users keep reading them, and nothing may
    be assumed about their values."""
    outputs: set[str] = field(default_factory=set)
    """Nodes that the caller may fetch or run. Each keeps its name, its outputs and its effects."""
    functions: set[str] = field(default_factory=set)
    """Functions that are called from outside. Each keeps its name and its signature."""
    function_nodes: set[tuple[str, str]] = field(default_factory=set)
    """Nodes inside functions, as (function, node), that must stay just as they are."""
    requested: set[str] = field(default_factory=set)
    """Those of the nodes that the caller asked for, whatever the model names."""
    sinks: set[str] = field(default_factory=set)
    """Those of the outputs that are outputs only because none was asked for and nothing reads
    them."""
    for_gradients: set[str] = field(default_factory=set)
    """Those of the outputs that only the collections of branches and loops name."""

    initializers: set[str] = field(default_factory=set)
    """Those of the outputs that only set up tables. Each stays as long as its table does."""

    @property
    def fixed_functions(self) -> set[str]:
        """The functions that must keep their signatures, and may not be inlined."""
        return self.functions | {function for function, _ in self.function_nodes}

    def protects(self, name: str) -> bool:
        return name in self.outputs or name in self.inputs

    def feeds(self, op: Operation) -> bool:
        """Return whether the caller may feed the node."""
        return op.name in self.inputs and op.parent is not None and op.parent.kind is GRAPH

    def nodes_in(self, function: str) -> list[str]:
        return sorted(node for owner, node in self.function_nodes if owner == function)


def defaults_of(graph: Graph | None) -> set[str]:
    """Return the names of the placeholders that have a default, any of which may be fed."""
    return {op.name for op in graph.find("PlaceholderWithDefault")} if graph else set()
