"""Stripping what only training and debugging need."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

from tfg_ir.analysis.effects import Effects, is_handle, is_simple_kind
from tfg_ir.analysis.inputs_outputs import likely_outputs
from tfg_ir.analysis.shapes import ShapeFacts, analyze_shapes
from tfg_ir.dialect.boundary import defaults_of
from tfg_ir.dialect.graphs import Function, Module, is_generic
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, forward_slice
from tfg_ir.ir.values import Value
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.rewriter import Rewriter, morph, morph_to_no_op
from tfg_ir.transforms.edits.dropout import find_dropouts, remove_dropout
from tfg_ir.transforms.edits.shared import drop_gradient_contexts, metagraph_of, releasing
from tfg_ir.transforms.edits.strip_checks import REPORTING, strip_reports


def strip_training(module: Module, context: PassContext) -> bool:
    """Strip dropout, asserts, numeric checks, summaries and debug prints, in functions too."""
    metagraph, counts = metagraph_of(module, context), Counter[str]()
    drop_gradient_contexts(metagraph, context)
    with releasing(metagraph, context):
        reports = module.graph.find(REPORTING) if module.graph else ()
        metagraph.drop_from_collections({op.name for op in reports})
    effects = Effects(module)
    fed = replace(context.boundary, inputs=context.boundary.inputs | defaults_of(module.graph))
    facts = cache(lambda: analyze_shapes(module, fed, trust_hints=True))
    graphs = [graph for graph in module.graphs if not is_generic(graph)]
    for graph in graphs:
        rewriter = Rewriter(graph, context.boundary, effects)
        strip_reports(rewriter, counts)
        _strip_dropout(rewriter, facts, counts)
        rewriter.finish()
    results = likely_outputs(module.graph) if module.graph else ()
    live = [*backward_slice(value.op for value in results if value.op)]
    live += [op for function in module.functions for op in function]
    if left := next((op for op in live if op.kind.has(Trait.RANDOM)), None):
        context.note(f"{left.name!r} is still random: it is not part of a plain dropout")
    else:
        # Unless the outputs are known, a sink of the main graph may be one.
        for graph in graphs if context.boundary.requested else module.functions:
            _stop_drawing(Rewriter(graph, context.boundary, effects))
    context.statistics.update(counts)
    return True


def _strip_dropout(
    rewriter: Rewriter, facts: Callable[[], ShapeFacts], counts: Counter[str]
) -> None:
    found = find_dropouts(rewriter)
    dropped = [value.op for op in found for value in op.inputs]
    seeds = _seed_variables(found)
    for op, data in found.items():
        remove_dropout(op, data, rewriter, facts())
        counts["dropouts"] += 1
    rewriter.erase_dead(dropped)
    for handle in seeds:
        _stop_counting(rewriter, handle)


def _stop_drawing(rewriter: Rewriter) -> None:
    """Drop the seeds that nothing uses, as Keras 2 draws them for a dropout that is switched off.

    The model has no random op left, so nothing can tell how far the generator has advanced.
    """
    draws = rewriter.graph.find("RngReadAndSkip")
    rewriter.erase_dead(forward_slice(draws))
    for op in draws:
        if not op.output.use_list and not rewriter.is_protected(op):
            counts = [value.op for value in op.inputs]
            morph_to_no_op(op)
            rewriter.erase_dead(counts)


def _seed_variables(dropouts: Mapping[Operation, Value]) -> list[Value]:
    """Return the handles of the counters from which Keras draws a new seed at each call."""
    data = set(dropouts.values())
    masks = backward_slice(dropouts, stop=lambda value: value in data or value.is_control)
    draws = [op for op in masks if op.kind.name.startswith("StatelessRandomUniform")]
    keys = (value.op for op in draws for value in op.inputs[1:] if value.op)
    reads = backward_slice(keys, stop=lambda value: value.is_control or is_handle(value))
    return list({op.inputs[0]: None for op in reads if op.is_a("ReadVariableOp")})


def _stop_counting(rewriter: Rewriter, handle: Value) -> None:
    """Drop the updates of a seed that nothing draws from any more, so that it can be frozen."""
    writes = [op for op in handle.users if op.is_a("AssignVariableOp")]
    reads = [op for op in handle.users if op not in writes]
    seen, pending = set(writes), list(reads)
    while pending:
        if (op := pending.pop()) in seen:
            continue
        is_plain = is_simple_kind(op.kind) or op.is_a("ReadVariableOp")
        if not is_plain or rewriter.is_protected(op) or not op.is_used:
            return
        seen.add(op)
        pending += [user for value in op.outputs for user in value.users]
    if not isinstance(rewriter.graph, Function) or not writes:
        return  # In the main graph, an update runs only if it is asked for.
    written = [op.inputs[1].op for op in writes]
    for op in writes:
        morph(op, "NoOp", ())
    rewriter.erase_dead(written)
