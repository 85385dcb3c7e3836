"""Cutting a subgraph out of a model: what `tfg extract` does."""

from __future__ import annotations

from collections.abc import Mapping

from tfg_ir.analysis.initializers import groups_of
from tfg_ir.analysis.shapes import infer_shapes
from tfg_ir.api.options import FreezeOptions
from tfg_ir.api.results import Edited, finish, working_copy, working_on
from tfg_ir.api.signature import add_signature
from tfg_ir.bundle.endpoints import KeyFrom, Resolver
from tfg_ir.bundle.loader import may_hold_state, possible_initializers
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect import colocation
from tfg_ir.dialect.boundary import Boundary, defaults_of
from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.names import Tensors
from tfg_ir.errors import EditError
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation, erase_all
from tfg_ir.ir.traversal import backward_slice
from tfg_ir.passes.context import PassContext
from tfg_ir.reports.info import describe
from tfg_ir.transforms.cut import add_unfed_placeholders, cut, name_after_keys
from tfg_ir.transforms.dce import keep_initializers, prune_functions


def extract(bundle: ModelBundle, inputs: Tensors, outputs: Tensors, saved_model: bool) -> Edited:
    """Return a model of what `outputs` need, given `inputs`, which become Placeholders.

    If it needs variables whose values the model holds, they are frozen.
    """
    with working_on(bundle):
        source = bundle.with_metagraphs([bundle.metagraph()])
        copy = working_copy(source)
        metagraph, graph = copy.metagraph(), copy.metagraph().graph
        resolver = Resolver(metagraph)
        endpoints = resolver.resolve(inputs, outputs)
        if not endpoints.outputs:
            raise EditError("name at least one output")
        # A function's nodes have no names outside it, so its signature's keys name the new ones.
        keys = [KeyFrom.CALLER, *[KeyFrom.SIGNATURE] * endpoints.reach_into_functions]
        notes = [*resolver.notes, *cut(graph, [endpoints])]
        notes += add_unfed_placeholders(graph, endpoints)
        name_after_keys(graph, [endpoints], keys)
        infer_shapes(metagraph.module, Boundary(defaults_of(graph)), trust_hints=True)
        details = {
            side: {endpoint.label: describe(endpoint.value(graph)) for endpoint in listed}
            for side, listed in (("inputs", endpoints.inputs), ("outputs", endpoints.outputs))
        }
        fed, fetched = (
            {e.label if e.key_from in keys else e.tensor: e.tensor for e in side}
            for side in (endpoints.inputs, endpoints.outputs)
        )
        kept = backward_slice(graph[endpoint.node] for endpoint in endpoints)
        state = next(
            (op for op in graph if op in kept and op.kind.has(Trait.VARIABLE | Trait.TABLE)), None
        )
        if state is not None and may_hold_state(copy):
            options = FreezeOptions(inputs=fed, outputs=fetched, saved_model=saved_model)
            return finish(_frozen(copy, options, notes), [source], notes, **details)
        notes += _keep_setup(graph, kept)
        erase_all(op for op in graph if op not in kept)
        result = _bare(metagraph)
        if saved_model:
            result = add_signature(result, _as_names(fed), _as_names(fetched))
        return finish(result, [source], notes, **details)


def _keep_setup(graph: Graph, kept: dict[Operation, None]) -> list[str]:
    """Add the initializers of its tables to `kept`, and return notes on what has to be run."""
    members = possible_initializers(graph)
    needed = set(kept)
    setup = dict.fromkeys(keep_initializers(graph, kept, [*members, *groups_of(members)]))
    last = [op for op in setup if op not in needed and setup.keys().isdisjoint(op.token.users)]
    notes = [f"run {op.name!r} once before the outputs" for op in last]
    if variable := next((op for op in graph if op in kept and op.kind.has(Trait.VARIABLE)), None):
        notes.append(
            f"{variable.name!r} holds state; its initializer stays only if it is an output"
        )
    return notes


def _as_names(tensors: Mapping[str, str]) -> list[str]:
    return [tensor if key == tensor else f"{key}={tensor}" for key, tensor in tensors.items()]


def _bare(metagraph: MetaGraph) -> ModelBundle:
    """Return its graph and the functions that this needs, with nothing that names them."""
    module = metagraph.module
    graph: Graph = metagraph.graph
    graph.body.reserved.clear()
    prune_functions(module, PassContext())
    colocation.drop_stale(graph.body)
    return ModelBundle([MetaGraph(module, registry=metagraph.registry)])


def _frozen(bundle: ModelBundle, options: FreezeOptions, notes: list[str]) -> ModelBundle:
    from tfg_ir.api.freeze import freeze

    frozen = freeze(bundle, options)
    notes += ["the outputs need variables or tables, so the model was frozen"]
    notes += [note for note in frozen.bundle.notes if note not in bundle.notes]
    notes += [f"run {node!r} once before the outputs" for node in frozen.usage.init]
    return frozen.bundle
