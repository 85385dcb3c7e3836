"""Changing a whole model: what `tfg edit` does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.api.options import EditOptions
from tfg_ir.api.results import Edited, finish, working_copy, working_on
from tfg_ir.bundle.boundaries import boundary_of
from tfg_ir.bundle.endpoints import Resolver, Side, names_for
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.graphs import Graph, Module, enclosing_graph
from tfg_ir.dialect.names import listed
from tfg_ir.passes.context import PassContext
from tfg_ir.passes.pipeline_syntax import Step
from tfg_ir.reports.schema import WeightsSummary
from tfg_ir.transforms import signatures
from tfg_ir.transforms.loaders import for_every_loader
from tfg_ir.transforms.table import PASSES

if TYPE_CHECKING:
    from tfg_ir.transforms.edits.shrink_weights import Shrunk

_IN_ANY_FORM = ("shrink-weights", "clear-devices", "strip-default-attrs")
"""The passes that take control flow as regions too."""


def edit(bundle: ModelBundle, options: EditOptions) -> Edited:
    """Return a changed copy of every metagraph. Renaming comes last, so all names are the old
    ones."""
    shared = PassContext()
    with working_on(bundle):
        rewrites = any(step.declared.name not in _IN_ANY_FORM for step in _steps(options))
        result = working_copy(bundle, functional=rewrites or options.drop_unused_variables)
        if options.load_weights is not None:
            from tfg_ir.api.weight_files import load_weights

            load_weights(result, options.load_weights).report(shared)
        dropped, new_keys = listed(options.drop_signature), options.rename_signature or {}
        signatures.check_changes(result.metagraphs, new_keys, dropped)
        for metagraph in result.metagraphs:
            shared.statistics["signatures dropped"] += signatures.drop(metagraph, dropped)
        # Names are shared out first, since a pass may remove what another metagraph lacks.
        plans = [(each, _steps(_own_options(each, result, options))) for each in result.metagraphs]
        renames = [_own(each, result, options.rename, "outputs") for each in result.metagraphs]
        for (metagraph, steps), names in zip(plans, renames):
            for step in steps:
                prunes = step.declared.name in ("set-inputs", "resize-inputs")
                boundary = _whole_boundary(metagraph) if prunes else metagraph.boundary()
                step.declared.function(
                    metagraph.module,
                    replace(shared, boundary=boundary, metagraph=metagraph),
                    **step.options,
                )
            _rename(metagraph, names, shared)
            shared.statistics["signatures renamed"] += signatures.rename(metagraph, new_keys)
        result = for_every_loader(result, shared.notes)
        if options.drop_unused_variables:  # only now does the object graph have the new signatures
            from tfg_ir.transforms.edits.unused_variables import drop_unused_variables

            drop_unused_variables(result, shared)
        details = (
            {"weights": _weights_report(options.weights, shared.results["weights"])}
            if options.weights
            else {}
        )
        return finish(result, [bundle], shared.notes, changes=dict(+shared.statistics), **details)


def run_edits(module: Module, context: PassContext, options: EditOptions) -> None:
    """Make the changes in place, in a module that another job is working on."""
    for step in _steps(options):
        step.declared.function(module, context, **step.options)


def _steps(options: EditOptions) -> list[Step]:
    """Return the passes that the options ask for, in order."""
    scopes, values, shapes = listed(options.bypass), options.set, options.shape or {}
    batch = "" if options.batch is None else options.batch
    pipeline: list[tuple[object, str, dict[str, Any]]] = [
        # Before anything is inlined, which merges the scopes of a function's calls.
        (scopes, "bypass-scopes", {"scopes": scopes}),
        (values, "set-inputs", {"values": values}),
        (options.inference, "strip-training", {}),
        (options.float32, "widen-floats", {}),
        (shapes or batch != "", "resize-inputs", {"shapes": shapes, "batch": batch}),
        (options.nhwc, "nhwc", {}),
        (options.weights is not None, "shrink-weights", {"dtype": options.weights}),
        (options.clear_devices, "clear-devices", {}),
        (options.strip_default_attrs, "strip-default-attrs", {}),
    ]
    return [Step(PASSES.builtin(name), given) for is_on, name, given in pipeline if is_on]


def _own_options(metagraph: MetaGraph, bundle: ModelBundle, options: EditOptions) -> EditOptions:
    values, shapes = (
        _own(metagraph, bundle, given, "inputs") for given in (options.set, options.shape)
    )
    return replace(options, set=values, shape=shapes)


def _own(
    metagraph: MetaGraph, bundle: ModelBundle, given: Mapping[str, Any] | None, side: Side
) -> dict[str, Any]:
    given = given or {}
    return {name: given[name] for name in names_for(metagraph, bundle.metagraphs, given, side)}


def _whole_boundary(metagraph: MetaGraph) -> Boundary:
    """Return a boundary that keeps every sink, and each function that the graph does not call."""
    boundary, module = boundary_of(metagraph), metagraph.module
    called = {function.name for function in CallGraph(module).reachable([metagraph.graph])}
    boundary.functions.update(f.name for f in module.functions if f.name not in called)
    return boundary


def _rename(metagraph: MetaGraph, names: Mapping[str, str], context: PassContext) -> None:
    """Rename nodes, wherever they are, and keys in every signature that has them."""
    resolver, nodes = Resolver(metagraph, may_guess=True), defaultdict[Graph, dict[str, str]](dict)
    keys = defaultdict[str, dict[str, str]](dict)
    for old, new in names.items():
        found = signatures.keys_named(metagraph, old)
        if found and not resolver.is_node(old):
            for signature, key in found:
                keys[signature][key] = new
            context.statistics["keys renamed"] += 1
        else:
            op = resolver.locate(old)
            nodes[enclosing_graph(op) or metagraph.graph][op.name] = new
            for signature, key in found[:1]:
                context.note(
                    f"renamed the node {old!r}; to rename the key, name '{signature}/{key}'"
                )
    for signature, wanted in keys.items():
        metagraph.rename_keys(signature, wanted)
    for graph, wanted in nodes.items():
        context.notes += graph.rename_nodes(wanted)
        context.statistics["nodes renamed"] += len(wanted)
    context.notes += resolver.notes


def _weights_report(dtype: str, shrunk: Sequence[Shrunk]) -> WeightsSummary:
    worst = max(shrunk, key=lambda each: each.relative_error, default=None)
    return {
        "dtype": dtype,
        "tensors": len(shrunk),
        "bytes_before": sum(each.bytes_before for each in shrunk),
        "bytes_after": sum(each.bytes_after for each in shrunk),
        "max_error": max((each.max_error for each in shrunk), default=0.0),
        "max_relative_error": worst.relative_error if worst else 0.0,
        "worst": worst.node if worst else None,
    }
