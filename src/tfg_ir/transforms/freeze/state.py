"""The copy of a model that is being frozen."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.bundle.endpoints import Endpoint, Endpoints
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.deferred import copy_of
from tfg_ir.dialect.graphs import Graph, Module
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, clone_all, post_order
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.rewriter import rewriters
from tfg_ir.transforms.cut import rename_freely
from tfg_ir.transforms.dce import prune
from tfg_ir.transforms.fixed_point import simplify_control_flow
from tfg_ir.transforms.identities import remove_identities, simplify_controls


@dataclass(eq=False)
class FreezeState:
    module: Module
    graph: Graph
    signatures: Mapping[str, Endpoints]
    context: PassContext
    init: list[str] = field(default_factory=list)
    """The nodes to run once, before any signature."""
    assets: dict[str, str] = field(default_factory=dict)
    """For each node that is fed the path of a file in `assets/`, that file."""
    state: list[str] = field(default_factory=list)
    """The keys whose output is the next call's input."""
    paths: dict[str, str] = field(default_factory=dict)
    """For each constant that names a file outside the model, that path."""
    is_for_proto: bool = True
    """Whether the result must fit in one protocol buffer."""

    @property
    def inputs(self) -> list[Endpoint]:
        return [endpoint for signature in self.signatures.values() for endpoint in signature.inputs]

    @property
    def outputs(self) -> list[Endpoint]:
        return [
            endpoint for signature in self.signatures.values() for endpoint in signature.outputs
        ]

    def serving_ops(self) -> dict[Operation, None]:
        """Return all that a signature may run."""
        return backward_slice(
            self.graph[endpoint.node] for endpoint in (*self.outputs, *self.inputs)
        )

    def passes_context(self) -> PassContext:
        """Return the context, with a boundary that is up to date."""
        fed = {*(endpoint.node for endpoint in self.inputs), *self.assets, *self.paths}
        fetched = {*(endpoint.node for endpoint in self.outputs), *self.init}
        self.context.boundary = Boundary(fed, fetched | fed)
        return self.context

    def prune(self) -> None:
        prune(self.module, self.passes_context())

    def follow(self, names: Mapping[str, str]) -> None:
        """Update the init nodes and the assets to their new names."""
        self.init = [names.get(node, node) for node in self.init]
        self.assets = {names.get(node, node): file for node, file in self.assets.items()}
        self.paths = {names.get(node, node): file for node, file in self.paths.items()}

    def rename(self, wanted: Mapping[str, str]) -> None:
        names = rename_freely(self.graph, wanted)
        self.follow(names)
        for signature in self.signatures.values():
            signature.rename(names)

    def simplify(self) -> None:
        """Inline calls and drop dead branches, so that as few handles as possible are left."""
        self.prune()
        simplify_control_flow(self.module, self.context)

    def tidy(self) -> None:
        """Remove the Identities and NoOps that inlining leaves where the calls were."""
        context = self.passes_context()
        for rewriter in rewriters(self.module, context.boundary):
            remove_identities(rewriter, context)
            simplify_controls(rewriter, context)
            remove_identities(rewriter, context)
        self.prune()


def copy_needed(module: Module, graph: Graph, roots: Iterable[Operation]) -> tuple[Module, Graph]:
    """Return a module of only the nodes and functions that the roots need. Weights are shared."""
    needed = backward_slice(roots)
    new_module, new_graph = Module(), Graph()
    new_graph.attributes = graph.attributes.without(*(set(graph.attributes) - {"version"}))
    new_module.body.append(new_graph)
    for op in clone_all([op for op in graph.body.ops() if op in needed], {}):
        new_graph.body.append(op)
    calls, copy = CallGraph(module), cache(copy_of)
    called = calls.callees(new_graph) if module.functions else []
    reached = set(post_order(called, lambda function: calls.callees(copy(function))))
    for function in filter(reached.__contains__, module.functions):
        new_module.body.append(copy(function))
    return new_module, new_graph
