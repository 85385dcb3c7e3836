"""Fusing nodes into the private ops for which TensorFlow has CPU kernels."""

from __future__ import annotations

from typing import Any

from tfg_ir.dialect.calls import is_marked_for_compilation
from tfg_ir.dialect.graphs import Function, Graph
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import FLOAT32, INT8, INT16, INT32, INT64, element_count
from tfg_ir.ir.values import Value
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.driver import PatternDriver
from tfg_ir.rewrite.patterns import OpPattern, P
from tfg_ir.rewrite.rule import RuleBuilder
from tfg_ir.transforms.optimize import apply_rules, enabled_rules
from tfg_ir.transforms.rules.shared import rule

_KEPT_ATTRIBUTES = {
    "MatMul": ("transpose_a", "transpose_b"),
    "Conv2D": ("strides", "padding", "explicit_paddings", "data_format", "dilations"),
}


def remapper(
    root: Operation,
    context: PassContext,
    *,
    enable_onednn_patterns: bool = False,
    verify_pdll_patterns_only: bool = False,
    xla_auto_clustering: bool = False,
) -> bool:
    """Fuse nodes into TensorFlow's private `_Fused*` ops, where a CPU gives the same results.

    It fuses a convolution or a matrix product with its bias and activation, and the hashing of
    integers as text, in the graph and its functions together, and never through a protected, fed
    or shared node. A fused Relu or Relu6 may turn NaN into 0, so those need `--fast-math`. The
    fused ops have no gradients, and converters do not read them.
    """
    module = root.module if isinstance(root, Graph) and not isinstance(root, Function) else None
    if module is None or verify_pdll_patterns_only:
        return False
    if any(map(is_marked_for_compilation, module.walk())):
        context.note("nothing was fused, since XLA compiles part of the model and lacks fused ops")
        return False
    rules = enabled_rules([fuse_bias, fuse_activation, fuse_clamp, fuse_hash_bucket], context)
    return apply_rules(module, context, PatternDriver(rules, context.budget, context.statistics))


def _may_run_on_cpu(*ops: Operation) -> bool:
    devices = (device for op in ops for device in (op.device, op.assigned_device))
    return all(not device or "cpu:" in device.lower() for device in devices)


@rule(
    P.BiasAdd(
        P.op(*_KEPT_ATTRIBUTES)("x", "weights", T=FLOAT32).once().named("product"),
        "bias",
        data_format="NHWC",
    )
)
def fuse_bias(
    b: RuleBuilder, op: Operation, product: Operation, x: Value, weights: Value, bias: Value
) -> Value | None:
    """Fuse a matrix product or a convolution with its bias."""
    # Given empty weights, the fused kernels return zeros and forget the bias.
    if not element_count(weights.shape) or not _may_run_on_cpu(op, product):
        return None
    attrs: dict[str, Any] = {
        key: product.attribute(key) for key in _KEPT_ATTRIBUTES[product.kind.name]
    }
    if product.is_a("Conv2D"):
        is_ungrouped = x.shape and weights.shape and x.shape[3:] == weights.shape[2:3]
        if not is_ungrouped or product.attrs["data_format"] != "NHWC":
            return None
        if 0 in (x.shape or ())[1:]:  # the fused kernel crashes on an image that is all padding
            return None
        attrs |= {"TArgs": [FLOAT32], "num_host_args": 0}
    attrs |= {"T": FLOAT32, "num_args": 1, "fused_ops": ["BiasAdd"]}
    kind, device = f"_Fused{product.kind.name}", op.device or product.device
    return b.op(kind, [x, weights, bias], [op.output.type], attrs, device=device).output


def _biased(*kinds: str) -> OpPattern:
    return P.op(*kinds)("_", "_", "_", fused_ops=["BiasAdd"], T=FLOAT32).once().named("fused")


def _activated(b: RuleBuilder, op: Operation, fused: Operation) -> Value | None:
    if not _may_run_on_cpu(op, fused):
        return None
    slope = {"leakyrelu_alpha": op.attribute("alpha")} if op.is_a("LeakyRelu") else {}
    return b.like(fused, fused.inputs, fused_ops=["BiasAdd", op.kind.name], **slope)


@rule(P.op("Elu", "LeakyRelu")(_biased("_FusedMatMul", "_FusedConv2D")))
def fuse_activation(b: RuleBuilder, op: Operation, fused: Operation) -> Value | None:
    """Fuse an activation into the fused node before it."""
    return _activated(b, op, fused)


@rule(P.op("Relu", "Relu6")(_biased("_FusedMatMul", "_FusedConv2D")), fast_math=True)
def fuse_clamp(b: RuleBuilder, op: Operation, fused: Operation) -> Value | None:
    """Fuse a Relu or a Relu6 into the fused node before it. oneDNN's kernels may then turn NaN into
    0."""
    return _activated(b, op, fused)


@rule(
    P.StringToHashBucketFast(
        P.AsString("x", width=-1, fill="", precision=-1, scientific=False, shortest=False)
        .once()
        .named("text")
    )
)
def fuse_hash_bucket(b: RuleBuilder, op: Operation, text: Operation, x: Value) -> Value | None:
    """Fuse the conversion of integers to plain text with the hashing of that text."""
    if x.dtype not in (INT8, INT16, INT32, INT64) or not _may_run_on_cpu(op, text):
        return None
    attrs = {"T": x.dtype, "num_buckets": op.attribute("num_buckets")}
    return b.op("_TensorToHashBucketFast", [x], [op.output.type], attrs).output
