"""The steps of freezing, in order."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from tfg_ir.bundle.endpoints import Endpoints
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.bundle.signatures import DEFAULT_SIGNATURE
from tfg_ir.dialect.calls import FUNCTIONAL_FORMS
from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.symbols import called_function
from tfg_ir.formats.files import PathLike
from tfg_ir.formats.table import Format
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice
from tfg_ir.messages import report_progress
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.lowered_effects import keep_functional
from tfg_ir.runtime.lazy_tensors import Literal
from tfg_ir.runtime.restore import LoadedState
from tfg_ir.transforms.cut import add_unfed_placeholders, refuse_missing_nodes
from tfg_ir.transforms.fixed_point import simplify_control_flow
from tfg_ir.transforms.freeze.assets import drop_unused_assets
from tfg_ir.transforms.freeze.init_op import drop_initial_writes, name_tables, rebuild_init
from tfg_ir.transforms.freeze.inputs_outputs import cut_at_inputs, take_defaults
from tfg_ir.transforms.freeze.lost_state import refuse_lost_state
from tfg_ir.transforms.freeze.serving import as_metagraph, keep_paths_in_tables
from tfg_ir.transforms.freeze.state import FreezeState, copy_needed
from tfg_ir.transforms.freeze.thaw import thaw_written_constants
from tfg_ir.transforms.freeze.variables import VariableFreezer


@dataclass(frozen=True)
class Usage:
    """How to call a frozen graph. Tensors are spelled `node:0`."""

    inputs: dict[str, str]
    outputs: dict[str, str]
    init: list[str]
    """The nodes to run once, before the first call."""
    assets: dict[str, str]
    """The tensors that must be fed the path of a file."""
    state: list[str]
    """The keys whose output is the next call's input."""


@dataclass(eq=False)
class Frozen:
    bundle: ModelBundle
    usage: Usage
    signature: str
    """The key of the signature that `usage` describes."""
    variable_count: int
    variable_bytes: int
    endpoints: Mapping[str, Endpoints]
    """The inputs and outputs of each signature."""
    check: str | None = None
    """What the check found, if one was asked for."""


def freeze_bundle(
    bundle: ModelBundle,
    metagraph: MetaGraph,
    signatures: Mapping[str, Endpoints],
    context: PassContext,
    checkpoint: PathLike | None = None,
    *,
    state_as_io: bool = False,
    saved_model: bool = False,
    tidy: bool = True,
    for_proto: bool = True,
    edit: Callable[[FreezeState], bool] = lambda work: False,
) -> Frozen:
    """Return a frozen copy of a metagraph that has no regions. The endpoints follow the copy.

    A caller that goes on to optimize has no need of `tidy`. With `for_proto`, the size is limited
    to 2 GiB. `edit` changes the copy once it is cut, before its calls are inlined and its writes
    are analyzed, and returns whether it may have changed anything.
    """
    report_progress("following the saver")
    state = LoadedState(bundle, metagraph, checkpoint)
    work = _start(metagraph, signatures, state, context)
    work.is_for_proto = for_proto
    has_calls = any(
        called_function(op, work.module) or op.kind in FUNCTIONAL_FORMS for op in work.graph
    )

    report_progress("inlining")
    cut_at_inputs(work, state)
    work.prune()
    defaulted = take_defaults(work)
    name_tables(work)
    if edit(work):
        work.prune()
    simplify_control_flow(work.module, work.passes_context())

    report_progress("freezing variables")
    freezer = VariableFreezer(work, state)
    drop_initial_writes(work)
    freezer.settle_branches()
    rebuild_init(work, state)
    refuse_lost_state(work, state)
    freezer.freeze(state_as_io)
    drop_unused_assets(work)
    if saved_model:
        keep_paths_in_tables(work)
    work.prune()

    context.notes += [f"{name!r} is not an input, so it takes its default" for name in defaulted]
    refuse_missing_nodes(work.graph.body.ops())
    for endpoints in signatures.values():
        for note in add_unfed_placeholders(work.graph, endpoints, besides=work.assets):
            context.note(note)
    if not saved_model:
        keep_functional(work.module)
    if tidy and has_calls:
        work.tidy()

    result = _as_bundle(work, bundle, metagraph, saved_model)
    key = DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in work.signatures else next(iter(work.signatures))
    sizes = freezer.sizes.values()
    return Frozen(result, _usage(work, key, bundle), key, len(sizes), sum(sizes), signatures)


def _start(
    metagraph: MetaGraph,
    signatures: Mapping[str, Endpoints],
    state: LoadedState,
    context: PassContext,
) -> FreezeState:
    endpoints = (endpoint for each in signatures.values() for endpoint in each)
    nodes = [*(e.calls[0] if e.calls else e.node for e in endpoints), *state.assets]
    roots = [metagraph.graph[node] for node in nodes]
    init_ops, note = state.initialize(roots)
    if note:
        context.note(note)
    state.prefetch(_likely_needed(metagraph.graph, signatures.values()))
    module, graph = copy_needed(metagraph.module, metagraph.graph, [*roots, *init_ops])
    for key, tensor in thaw_written_constants(graph).items():
        state.interpreter.variables[key] = Literal(tensor)
    init = [op.name for op in init_ops if op.operands or not op.is_a("NoOp")]
    return FreezeState(module, graph, signatures, context, init, dict(state.assets))


def _likely_needed(graph: Graph, signatures: Collection[Endpoints]) -> Iterable[Operation]:
    """Return the nodes between the inputs and the outputs, or none if only inlining can tell."""
    if any(each.reach_into_functions for each in signatures):
        return ()
    # Not `needed_ops`, which may add an output to an unknown op of the caller's graph.
    fed = {graph[endpoint.node] for each in signatures for endpoint in each.inputs}
    fetched = (graph[endpoint.node] for each in signatures for endpoint in each.outputs)
    return backward_slice(fetched, stop=lambda value: value.op in fed)


def _as_bundle(
    work: FreezeState, source: ModelBundle, original: MetaGraph, saved_model: bool
) -> ModelBundle:
    format = Format.SAVED_MODEL if saved_model else Format.GRAPHDEF
    # An op that is given one asset may read the files beside it.
    folders = ("assets/",) * bool(work.assets) + ("assets.extra/",) * saved_model
    side_files = [name for name in source.side_files if name.startswith(folders)]
    return ModelBundle(
        [as_metagraph(work, original)],
        format,
        origin=source.origin if source.folder else None,
        side_files=side_files,
        notes=list(work.context.notes),
    )


def _usage(work: FreezeState, key: str, source: ModelBundle) -> Usage:
    signature = work.signatures[key]
    inputs, outputs = (
        {
            endpoint.label: endpoint.tensor.removeprefix("^")
            for endpoint in sorted(side, key=lambda endpoint: endpoint.key)
        }
        for side in (signature.inputs, signature.outputs)
    )
    paths = {
        node: os.path.abspath(source.asset(filename)) if source.folder else filename
        for node, filename in work.assets.items()
    }
    assets = {f"{node}:0": path for node, path in {**paths, **work.paths}.items()}
    return Usage(inputs, outputs, list(work.init), assets, list(work.state))
