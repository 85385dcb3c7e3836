"""Stripping the nodes that only check or log tensors."""

from __future__ import annotations

from collections import Counter

from tfg_ir.analysis.effects import Effects, is_ref
from tfg_ir.dialect.graphs import Function, Module, is_generic
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import topological_order
from tfg_ir.ir.types import BOOL
from tfg_ir.ir.values import Value
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.rewriter import Rewriter, morph, morph_to_no_op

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


def strip_checks(module: Module, context: PassContext) -> bool:
    """Strip asserts, numeric checks, summaries and debug prints, in functions too."""
    counts, effects = Counter[str](), Effects(module)
    for graph in module.graphs:
        if not is_generic(graph) and graph.find(CHECKS):
            rewriter = Rewriter(graph, context.boundary, effects)
            strip_reports(rewriter, counts)
            rewriter.finish()
    context.statistics.update(counts)
    return bool(counts)


def strip_reports(rewriter: Rewriter, counts: Counter[str]) -> None:
    """Strip the checks and the logging of one graph, and count them by kind."""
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
