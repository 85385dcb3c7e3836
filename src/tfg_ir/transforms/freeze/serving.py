"""Making a frozen graph a metagraph that TensorFlow's loaders can set up."""

from __future__ import annotations

from tfg_ir.analysis.recorded import recorded_type
from tfg_ir.bundle.endpoints import set_signature
from tfg_ir.bundle.loader import INIT_NODE, declare_loading
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, clone_all, forward_slice
from tfg_ir.ir.types import INT64, STRING, TensorType
from tfg_ir.ir.values import Value
from tfg_ir.transforms.cut import inferred_types
from tfg_ir.transforms.freeze.state import FreezeState


def keep_paths_in_tables(work: FreezeState) -> None:
    """Keep the asset paths that signatures read in tables, where the original has them in
    variables. Loaders feed those paths to the init op alone."""
    graph, serving = work.graph, work.serving_ops()
    _separate_setup(work, serving)
    fills = []
    for asset in (graph[node] for node in work.assets if graph[node] in serving):
        builder = graph.after(asset)
        builder.scope = f"{asset.name}/"
        readers = [(user, slot) for user, slot in asset.output.uses if user in serving]
        table = builder.HashTableV2(key_dtype=INT64, value_dtype=STRING, shared_name=asset.name)
        keys, path = builder.const([0], INT64), builder.Reshape(asset.output, [1])
        fills.append(builder.LookupTableImportV2(table, keys, path))
        found = builder.LookupTableFindV2(table, builder.const(0, INT64), builder.const(b""))
        for user, slot in readers:
            user.set_operand(slot, found)
    if fills and not work.init:
        work.init = [graph.builder().NoOp(name=INIT_NODE).name]
    for fill in fills:
        graph[work.init[0]].add_control(fill.token)


def _separate_setup(work: FreezeState, serving: dict[Operation, None]) -> None:
    """Give the init op its own copy of what it shares with the signatures after an asset."""
    graph = work.graph
    setup = backward_slice(graph[node] for node in work.init)
    after = forward_slice(graph[node] for node in work.assets)
    shared = [op for op in after if op in setup and op in serving and op.name not in work.assets]
    copies: dict[Value, Value] = {}
    for copy in clone_all(shared, copies):
        copy.set_name(graph.body.unique_name(copy.name))
        graph.body.append(copy)
    for old, new in copies.items():
        old.replace_uses(new, lambda user: user not in serving)


def as_metagraph(work: FreezeState, original: MetaGraph) -> MetaGraph:
    """Return the frozen graph with its signatures, its init op and its assets."""
    graph, metagraph = work.graph, original.for_serving(work.module)
    blank = [e.value(graph) for e in (*work.inputs, *work.outputs) if e.entry is None]
    recorded = {v: recorded_type(v) for v in blank if v.dtype is not None}
    types = {
        v: TensorType(t, shape) for v, (t, shape) in recorded.items() if t and shape is not None
    }
    if len(types) < len(recorded):
        types = inferred_types(graph, recorded, work.passes_context().boundary.inputs)
    for key, endpoints in work.signatures.items():
        set_signature(metagraph, key, endpoints, original, {v.name: t for v, t in types.items()})
    declare_loading(metagraph, work.init, work.assets)
    return metagraph
