"""Giving a graph a signature, so that it can be served as a SavedModel."""

from __future__ import annotations

import re
from collections.abc import Mapping

from tfg_ir.analysis.initializers import Resources, ungrouped
from tfg_ir.api.verification import Baseline, verify_result
from tfg_ir.bundle.endpoints import Endpoint, Endpoints, KeyFrom, Resolver, set_signature
from tfg_ir.bundle.loader import INIT_NODE, declare_loading, table_initializers
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.bundle.signatures import DEFAULT_SIGNATURE
from tfg_ir.dialect import colocation
from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.names import Tensors, keyed, node_name, split_tensor_name
from tfg_ir.errors import EditError, Error, in_file, listing
from tfg_ir.formats.mlir import check_exportable
from tfg_ir.formats.table import Format
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation, erase_all
from tfg_ir.ir.traversal import backward_slice, forward_slice
from tfg_ir.messages import command
from tfg_ir.transforms.cut import (
    add_declared_inputs,
    add_unfed_placeholders,
    check_cut,
    cut,
    expose,
    inferred_types,
    refuse_missing_nodes,
)
from tfg_ir.transforms.loaders import for_every_loader
from tfg_ir.transforms.signatures import check_new_key, enter_calls, expose_in_copies


def with_signature(
    bundle: ModelBundle, inputs: Tensors | None, outputs: Tensors, key: str = DEFAULT_SIGNATURE
) -> ModelBundle:
    """Return what `add_signature` does, verified, and the same for every loader."""
    notes: list[str] = []
    with in_file(bundle.name):
        result = for_every_loader(add_signature(bundle, inputs, outputs, key), notes)
        result.notes += notes
        result.notes += verify_result(result, Baseline([bundle]), "the signature")
    return result


def add_signature(
    bundle: ModelBundle, inputs: Tensors | None, outputs: Tensors, key: str = DEFAULT_SIGNATURE
) -> ModelBundle:
    """Return a copy that has a signature of this key, in the place of any that had the key.

    A metagraph stays whole, since its saver and collections need their nodes. A bare graph is cut
    down to what the signature runs, since `tf.saved_model.load` imports all that it finds.
    """
    check_new_key(key)
    result = bundle.copy()
    metagraph = result.metagraph()
    graph = metagraph.graph
    if bundle.format is Format.MLIR:
        check_exportable(metagraph.module)

    if key in metagraph.signatures:
        result.notes.append(f"replaced the signature {key!r}")
    endpoints = _resolve(metagraph, inputs, outputs, key, result.notes)
    if bundle.format.holds_signatures:
        check_cut(graph, [endpoints], [endpoint.value(graph) for endpoint in endpoints.inputs])
    else:
        _cut_out(metagraph, endpoints, result.notes)
        result.format, result.origin = Format.METAGRAPH, result.origin if result.folder else None
    if missing := sorted(op.name for op in endpoints.unfed_placeholders(graph)):
        raise EditError(f"the outputs also need {listing(missing)} among the inputs")
    fed, fetched = ([e.data(graph) for e in side] for side in (endpoints.inputs, endpoints.outputs))
    types = inferred_types(graph, fetched, [e.node for e in endpoints.inputs]) | inferred_types(
        graph, fed
    )
    set_signature(metagraph, key, endpoints, metagraph, {v.name: t for v, t in types.items()})
    metagraph.ensure_tags()
    return result


def _resolve(
    metagraph: MetaGraph, inputs: Tensors | None, outputs: Tensors, signature: str, notes: list[str]
) -> Endpoints:
    resolver, graph = _resolver_for(metagraph, inputs, outputs), metagraph.graph
    endpoints = resolver.resolve(inputs, outputs)
    notes += resolver.notes
    if not endpoints.outputs:
        raise EditError("a signature needs at least one output")
    # A `serving_default` that is given by nodes alone names its inputs after their nodes.
    with_keys = signature != DEFAULT_SIGNATURE or any(e.calls or e.entry for e in endpoints)
    deeper: list[Endpoint] = []
    # A call needs all its arguments, even for a result that is computed from only some of them.
    if resolver.signatures and inputs is not None and _lacks_inputs(graph, endpoints):
        deeper = enter_calls(graph, endpoints)
    if endpoints.reach_into_functions and resolver.signatures:
        expose_in_copies(metagraph, endpoints, signature, deeper)
    expose(graph, [endpoints])
    if inputs is None:
        for each in (resolver.signature, *resolver.signatures) if with_keys else ():
            add_declared_inputs(graph, endpoints, resolver.declared("inputs", each))
        add_unfed_placeholders(graph, endpoints)
    for given, side in ((inputs, endpoints.inputs), (outputs, endpoints.outputs)):
        own = {key for key, _ in keyed(given)}
        for endpoint in side:
            if endpoint.key_from is KeyFrom.NAME and endpoint.key not in own:
                endpoint.key = _default_key(endpoint.key)
        if len({endpoint.label for endpoint in side}) < len(side):
            raise EditError("two of the tensors would have the same key; give them keys")
    if len({endpoint.tensor for endpoint in endpoints.inputs}) < len(endpoints.inputs):
        raise EditError("a tensor cannot be two inputs")
    endpoints.signature = None
    return endpoints


def _lacks_inputs(graph: Graph, endpoints: Endpoints) -> bool:
    """Return whether the outputs in the main graph need a Placeholder that is not an input."""
    fed = [endpoint for endpoint in endpoints.inputs if not endpoint.calls]
    fetched = [endpoint for endpoint in endpoints.outputs if not endpoint.calls]
    return bool(Endpoints(fed, fetched).unfed_placeholders(graph))


def _resolver_for(metagraph: MetaGraph, inputs: Tensors | None, outputs: Tensors) -> Resolver:
    """Return a resolver for the old signature in which the names have a meaning.

    It is the one whose call is a name or the first scope of one, else the usual one, else the only
    one that knows them all. `--signature` cannot choose it, since that names the new signature.
    """

    def knows_all(signature: str | None) -> bool:
        try:
            Resolver(metagraph, signature).resolve(inputs, outputs)
        except Error:
            return False
        return True

    usual = Resolver(metagraph)
    if len(usual.signatures) < 2:
        return usual
    names = [f"{node_name(name)}/" for _, name in (*keyed(inputs), *keyed(outputs))]
    for signature in sorted(usual.signatures, key=lambda each: each != usual.signature):
        scopes = tuple(f"{endpoint.node}/" for endpoint in usual.declared("outputs", signature))
        if any(name.startswith(scopes) for name in names) and knows_all(signature):
            return Resolver(metagraph, signature)
    if usual.signature is not None and knows_all(None):
        return usual
    found = list(filter(knows_all, usual.signatures))
    if len(found) == 1:
        return Resolver(metagraph, found[0])
    if found and not knows_all(None):
        endpoints = Resolver(metagraph, found[0]).resolve(inputs, outputs)
        meant = max(endpoints, key=lambda each: (bool(each.calls), bool(each.entry)))
        raise EditError(
            f"the names have a meaning in each of the signatures {listing(found)}; "
            f"name the tensors in full, such as {'/'.join((*meant.calls, meant.tensor))!r} "
            f"for {meant.key!r} in {found[0]!r}"
        )
    return usual


def _default_key(tensor: str) -> str:
    """Return a key that Python can pass as a keyword: `a/b:1` gives `a_b_1`."""
    node, index = split_tensor_name(tensor)
    return re.sub(r"\W", "_", f"{node}_{index}" if index else node)


def _cut_out(metagraph: MetaGraph, endpoints: Endpoints, notes: list[str]) -> None:
    """Make each input a Placeholder, and drop the nodes that are not needed."""
    graph, original = metagraph.graph, set(metagraph.graph)
    cut(graph, [endpoints])
    kept = backward_slice(graph[endpoint.node] for endpoint in endpoints)
    members = ungrouped(table_initializers(metagraph))
    fed = forward_slice(op for op in graph if op.kind.has(Trait.REQUIRED_INPUT))
    runnable = [op for op in members if op not in kept and op not in fed]
    if initializers := Resources(metagraph.module).needed_among(runnable, kept):
        if INIT_NODE in graph and graph[INIT_NODE] not in kept:
            graph[INIT_NODE].set_name(graph.body.unique_name(INIT_NODE))
        main_op = graph.builder().NoOp(name=INIT_NODE, after=initializers)
        declare_loading(metagraph, [main_op.name], {})
        kept[main_op] = None
    refuse_missing_nodes(kept)
    _refuse_variables(kept)
    erase_all(op for op in graph if op not in kept)
    colocation.drop(graph, lambda name: name not in graph)
    if dropped := len(original.difference(kept)):
        notes.append(
            f"left out {dropped:,} of {len(original):,} nodes, which the signature does not run"
        )


def _refuse_variables(kept: Mapping[Operation, None]) -> None:
    for op in kept:
        if op.kind.has(Trait.VARIABLE) and not any(
            user in kept and user.is_a("Assign", "AssignVariableOp") for user in op.users
        ):
            raise EditError(
                "the outputs need this variable, whose value a GraphDef does not hold; "
                f"run {command('freeze --checkpoint', 'freeze')} first, or make it an input",
                node=op.name,
            )
