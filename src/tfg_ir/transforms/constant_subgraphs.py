"""Folding chains of small constants at once, such as the arithmetic of Keras 3's batch norms.

The rule `fold-constants` gives the same constants, but it makes and erases a Const for every node.
"""

from __future__ import annotations

from tfg_ir.errors import Error, at_node
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.values import Value
from tfg_ir.rewrite.driver import PatternDriver
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.rewrite.rule import RuleBuilder
from tfg_ir.transforms.rules.constants import Folded, evaluate_node, fold_constants

# Every intermediate result is held until the end, so large tensors are left to the rule.
_MAX_INPUT_BYTES = 2**16
_MAX_HELD_BYTES = 2**24


def fold_subgraphs(rewriter: Rewriter, driver: PatternDriver) -> bool:
    """Replace the constant parts of a sorted graph with their values. Return whether any were."""
    folded = _harmless(_evaluate(rewriter), rewriter)
    # From the last to the first, so that a node which only folded ones read goes with them.
    for op, results in reversed(folded.items()):
        if op.block is not None:
            builder = RuleBuilder(op, rewriter, None)
            if not driver.commit(fold_constants, op, results.build(builder, op), builder):
                builder.discard()
    count = sum(op.block is None for op in folded)
    driver.counts[fold_constants.name] += count
    return count > 0


def _evaluate(rewriter: Rewriter) -> dict[Operation, Folded]:
    folded: dict[Operation, Folded] = {}

    def constant(value: Value) -> Tensor | None:
        op = value.op
        if op is None or op.controls:
            return None
        tensor = folded[op].tensors[value] if op in folded else rewriter.constant(value)
        return tensor if tensor is not None and tensor.stored_bytes <= _MAX_INPUT_BYTES else None

    held = 0
    for op in rewriter.graph.body.ops():
        first = op.inputs[0].op if op.inputs else None
        if first is None or not (first.kind.name == "Const" or first in folded):
            continue
        if op.controls or op.is_a("Identity") or not rewriter.is_rewritable(op):
            continue
        try:
            results = evaluate_node(rewriter, op, constant)
        except Error:
            continue  # the driver knows what to make of it, when the rule meets it again
        if results is not None:
            folded[op] = results
            held += sum(tensor.stored_bytes for tensor in results.tensors.values())
            if held > _MAX_HELD_BYTES:
                break
    return folded


def _harmless(folded: dict[Operation, Folded], rewriter: Rewriter) -> dict[Operation, Folded]:
    """Return the nodes in whose results TensorFlow's own rounding would not show."""
    inexact: set[Operation | None] = set()
    for op, results in folded.items():
        if not results.is_exact or any(value.op in inexact for value in op.inputs):
            inexact.add(op)
    if not inexact:
        return folded
    rounding = rewriter.rounding
    for value in {value for op in folded if op in inexact for value in op.inputs}:
        if value.op in folded and value.op not in inexact:
            rounding.assume_exact(value, folded[value.op].tensors[value])
    left: set[Operation | None] = set()
    for op in filter(inexact.__contains__, folded):
        is_blocked = any(value.op in left for value in op.inputs)
        with at_node(op.name):
            if is_blocked or not (folded[op].is_exact or rounding.is_harmless(op)):
                left.add(op)
    return {op: results for op, results in folded.items() if op not in left}
