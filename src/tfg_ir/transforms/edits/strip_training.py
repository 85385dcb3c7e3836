"""Stripping what only training and debugging need."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

from tfg_ir.analysis.effects import Effects, is_handle, is_ref, is_simple_kind
from tfg_ir.analysis.inputs_outputs import defaults_of, likely_outputs
from tfg_ir.analysis.shapes import ShapeFacts, analyze_shapes
from tfg_ir.dialect.graphs import Function, Module, is_generic
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, forward_slice, topological_order
from tfg_ir.ir.types import BOOL
from tfg_ir.ir.values import Value
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.rewriter import Rewriter, morph, morph_to_no_op
from tfg_ir.transforms.edits.dropout import find_dropouts, remove_dropout
from tfg_ir.transforms.edits.shared import drop_gradient_contexts, metagraph_of, releasing

_PASSING_ON = {
    **dict.fromkeys(("CheckNumerics", "CheckNumericsV2"), "numeric checks"),
    **dict.fromkeys(("Print", "DebugGradientIdentity", "Copy", "CopyHost"), "debug prints"),
    **dict.fromkeys(("DebugIdentity", "DebugIdentityV2", "DebugIdentityV3"), "debug prints"),
}
_SUMMARIES = {
    *("AudioSummary", "AudioSummaryV2", "HistogramSummary", "ImageSummary", "MergeSummary"),
    *("ScalarSummary", "TensorSummary", "TensorSummaryV2"),
}
_WRITING = {
    *(f"Write{what}Summary" for what in ("", "Audio", "Graph", "Histogram", "Image", "Scalar")),
    *("WriteRawProtoSummary", "CreateSummaryDbWriter", "CreateSummaryFileWriter", "ImportEvent"),
    *("CloseSummaryWriter", "FlushSummaryWriter"),
}
REPORTING = {
    "Assert": "asserts",
    **dict.fromkeys(("PrintV2", "DebugNanCount"), "debug prints"),
    **dict.fromkeys(("DebugNumericSummary", "DebugNumericSummaryV2"), "debug prints"),
    **dict.fromkeys(_SUMMARIES | _WRITING, "summaries"),
}
CHECKS = frozenset({*_PASSING_ON, *REPORTING})
"""The ops that only check or log tensors."""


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
        _strip_reports(rewriter, counts)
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


def strip_checks(module: Module, context: PassContext) -> bool:
    """Strip asserts, numeric checks, summaries and debug prints, in functions too."""
    counts, effects = Counter[str](), Effects(module)
    for graph in module.graphs:
        if not is_generic(graph) and graph.find(CHECKS):
            rewriter = Rewriter(graph, context.boundary, effects)
            _strip_reports(rewriter, counts)
            rewriter.finish()
    context.statistics.update(counts)
    return bool(counts)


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


def _strip_reports(rewriter: Rewriter, counts: Counter[str]) -> None:
    graph = rewriter.graph
    if not graph.find(CHECKS):
        return
    ordered = topological_order(graph.body)
    stripped = _reports(ordered, rewriter)
    dropped: list[Value] = []
    conditions = [value.op for op in stripped if op.is_a("Assert") for value in op.inputs[:1]]
    # Earlier ones go first, so that later ones do not keep them for their effects.
    for op in ordered:
        kind, inputs = op.kind.name, list(op.inputs)
        if kind in _PASSING_ON and inputs and not is_ref(op.output):
            morph(op, "Identity", inputs[:1], T=op.attribute("T"))
            inputs = inputs[1:]
        elif op in stripped and kind in _SUMMARIES:
            # An empty string is an empty summary, for any reader that stays.
            morph(op, "Const", (), dtype="string", value="")
        elif op in stripped:
            morph_to_no_op(op)
        else:
            continue
        rewriter.keep_dependencies(op, inputs)
        dropped += inputs
        counts[_PASSING_ON.get(kind) or REPORTING[kind]] += 1
    for op in reversed(stripped):
        is_read = any(value.use_list for value in op.outputs)
        if not is_read and not rewriter.is_protected(op):
            op.remove()
    producers = [value.op for value in dropped]
    if isinstance(graph, Function):
        rewriter.erase_dead(producers)
    else:  # there, a tensor that was only logged or checked may be an output
        rewriter.erase_dead(conditions, only=_makes_a_condition)
        rewriter.erase_dead(producers, only=lambda op: op.is_a("Const", "StringFormat", "Switch"))


def _reports(ordered: list[Operation], rewriter: Rewriter) -> dict[Operation, None]:
    """Return the logging nodes that can be removed. A value that the graph uses or returns
    stays."""
    return {
        op: None
        for op in ordered
        if op.kind.name in REPORTING
        and not (op.outputs and rewriter.is_protected(op))
        and (op.kind.name in _SUMMARIES or not any(value.use_list for value in op.outputs))
    }


def _makes_a_condition(op: Operation) -> bool:
    """Return whether the node compares, or prepares a comparison. What is asserted is no output."""
    is_helper = op.is_a("Const", "NoOp", "Range") or op.kind.has(Trait.READS_SHAPE)
    return is_helper or all(value.dtype is BOOL for value in op.outputs)
