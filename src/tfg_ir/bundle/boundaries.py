"""What a transformation of a whole model must leave working."""

from __future__ import annotations

from collections.abc import Iterable

from tfg_ir.analysis.initializers import Resources, groups_of
from tfg_ir.bundle.endpoints import Endpoints
from tfg_ir.bundle.loader import possible_initializers
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.kinds import MISSING
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice


def boundary_of(metagraph: MetaGraph, endpoints: Endpoints | None = None) -> Boundary:
    """Return what the model itself names, and these endpoints. With no outputs, every sink is one.

    Each Placeholder that an output needs is an input, since callers feed it. So is each
    PlaceholderWithDefault, unless the endpoints say which are.
    """
    endpoints = endpoints or Endpoints()
    inputs, outputs = ({e.node for e in side} for side in (endpoints.inputs, endpoints.outputs))
    boundary = metagraph.boundary()
    graph = metagraph.module.graph
    if graph is None or not (len(graph.body) or inputs or outputs):
        boundary.functions.update(function.name for function in metagraph.module.functions)
        return boundary
    boundary.inputs |= inputs
    boundary.outputs |= outputs
    boundary.requested = inputs | outputs
    boundary.for_gradients -= boundary.requested
    if not outputs:
        named = boundary.outputs - boundary.for_gradients
        boundary.sinks = set(_named(op for op in graph if not op.is_used)) - named
        boundary.outputs |= boundary.sinks
        boundary.for_gradients -= boundary.sinks
    groups = _add_initializers(graph, metagraph, boundary) if outputs else []
    feedable = Trait.REQUIRED_INPUT if inputs else Trait.PLACEHOLDER
    candidates = [op for op in graph.body.ops() if op.kind.traits & feedable or op.kind is MISSING]
    if outputs and any(op.name not in boundary.inputs for op in candidates):
        needed = backward_slice(graph[n] for n in boundary.inputs | boundary.outputs if n in graph)
        candidates = [op for op in candidates if op in needed]
    boundary.inputs.update(_named(candidates))
    boundary.outputs.update(groups)
    return boundary


def _add_initializers(graph: Graph, metagraph: MetaGraph, boundary: Boundary) -> list[str]:
    """Protect the initializers of the tables in use, and return the groups that run them."""
    candidates = possible_initializers(graph)
    if not candidates:
        return []
    live = backward_slice(graph[n] for n in boundary.inputs | boundary.outputs if n in graph)
    needed = Resources(metagraph.module).needed_among(candidates, live)
    members, groups = (
        [name for name in _named(ops) if not boundary.protects(name)]
        for ops in (needed, groups_of(candidates) if needed else [])
    )
    boundary.outputs.update(members)
    boundary.initializers.update(members, groups)
    return groups


def _named(ops: Iterable[Operation]) -> Iterable[str]:
    """Yield the nodes' names. Nodes from hand-written text may have none, and get one."""
    for op in ops:
        if not op.name and op.block is not None:
            op.set_name(op.block.unique_name(op.kind.name))
        yield op.name
