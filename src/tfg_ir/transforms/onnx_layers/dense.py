"""Dense layers on tensors of more than two axes."""

from __future__ import annotations

from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value, is_float
from tfg_ir.rewrite.patterns import P
from tfg_ir.rewrite.rule import RuleBuilder, rule
from tfg_ir.transforms.rules.shared import are_same_sizes

_PRODUCT = P.MatMul(P.Reshape("x", "_"), "weights", transpose_a=False).once().named("product")


@rule(P.Reshape(_PRODUCT, "_"))
def unflatten_matmul(
    b: RuleBuilder, op: Operation, product: Operation, x: Value, weights: Value
) -> Value | None:
    """Remove the reshapes around a matrix product, which ONNX computes at any rank."""
    is_transposed = product.attrs["transpose_b"]
    if b.facts is None or not is_float(x) or len(weights.shape or ()) != 2:
        return None
    old, new, sizes = (b.facts.dims(value) or () for value in (x, op.output, weights))
    last_sizes = [*old[-1:], *new[-1:]]
    if len(old) < 3 or not are_same_sizes(last_sizes[:: -1 if is_transposed else 1], sizes):
        return None
    is_restored = are_same_sizes(old[:-1], new[:-1])
    return b.BatchMatMulV2(x, weights, adj_y=is_transposed) if is_restored else None
