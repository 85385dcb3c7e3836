"""Folding batch norms, scales and biases into weights. This may change how a result rounds."""

from __future__ import annotations

import numpy as np

from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value
from tfg_ir.ops.data_formats import has_channels_first
from tfg_ir.ops.traits import ops_with
from tfg_ir.rewrite.patterns import P
from tfg_ir.rewrite.rule import RuleBuilder
from tfg_ir.transforms.rules.linear import (
    LINEAR_OPS,
    addend,
    find_layer,
    finite_product,
    is_moderate,
    linear_weights,
    loses_a_term,
    with_weights,
)
from tfg_ir.transforms.rules.shared import ADD, rule

_FOLLOWERS = ("BiasAdd", "Add", "AddV2", "Squeeze", "Reshape")
_LAYER = P.op(*LINEAR_OPS, *_FOLLOWERS)(...).once().named("last")
# A BiasAdd right after a linear op is the layer's own bias.
_LONG_LAYER = P.op(*_FOLLOWERS)(...).once().named("last")
# A mean this many deviations from zero cancels nearly all of the layer's result.
_MAX_DEVIATIONS = 1e3
_FUSED = P.op(*ops_with(Trait.BATCH_NORM))
_STATISTICS = [P.const(name) for name in ("gamma", "beta", "mean", "variance")]


@rule(
    _FUSED(_LAYER, *_STATISTICS, is_training=False),
    P.BatchNormWithGlobalNormalization(_LAYER, *_STATISTICS[2:], *_STATISTICS[1::-1]),
)
def fold_batch_norm(
    b: RuleBuilder,
    op: Operation,
    last: Operation,
    gamma: Array,
    beta: Array,
    mean: Array,
    variance: Array,
) -> Value | None:
    """Fold an inference batch norm into the convolution or matrix product before it."""
    layer = find_layer(b, last.output)
    if layer is None or has_channels_first(op.attrs.get("data_format")) != layer.channels_first:
        return None
    if any(array.shape != (layer.channels,) for array in (gamma, beta, mean, variance)):
        return None
    epsilon = op.attrs.get("epsilon", op.attrs.get("variance_epsilon"))
    factor = gamma if op.attrs.get("scale_after_normalization", True) else 1
    with np.errstate(all="ignore"):
        scale = factor / np.sqrt(variance.astype(np.float64) + epsilon)
        centered = -mean.astype(np.float64) if layer.bias is None else layer.bias - mean
        if np.abs(centered * scale).max() > _MAX_DEVIATIONS * np.abs(factor).max():
            return None
        layer.bias = None
        return layer.rebuild(b, scale, centered * scale + beta)


@rule(P.Mul(_LAYER, P.const("factor")), P.RealDiv(_LAYER, P.const("factor")))
def fold_scale(b: RuleBuilder, op: Operation, last: Operation, factor: Array) -> Value | None:
    """Fold a constant factor for each channel into the layer before it."""
    layer = find_layer(b, last.output)
    scale = layer.per_channel(factor) if layer else None
    if layer is None or scale is None:
        return None
    with np.errstate(all="ignore"):
        return layer.rebuild(b, scale if op.is_a("Mul") else 1 / scale, None)


@rule(
    *(add(_LAYER, P.const("term")) for add in (ADD, P.Sub)), P.BiasAdd(_LONG_LAYER, P.const("term"))
)
def fold_bias(b: RuleBuilder, op: Operation, last: Operation, term: Array) -> Value | None:
    """Fold a constant for each channel that is added after a layer into its bias."""
    layer = find_layer(b, last.output)
    shift = addend(layer, op, term) if layer else None
    if layer is None or shift is None:
        return None
    if layer.bias is None and (op.is_a("BiasAdd") or term.size != layer.channels):
        return None
    return layer.rebuild(b, None, -shift if op.is_a("Sub") else shift)


@rule(P.Sub(P.const("term"), _LAYER))
def fold_difference(b: RuleBuilder, last: Operation, term: Array) -> Value | None:
    """Fold `c - layer(x)` into the layer, where `c` is a constant for each channel."""
    layer = find_layer(b, last.output)
    shift = layer.per_channel(term) if layer else None
    if layer is None or shift is None or term.size != layer.channels:
        return None
    return layer.rebuild(b, np.full(layer.channels, -1.0), shift)


_SCALED = P.either(
    P.Mul("x", P.const("factor")).once().named("scaling"),
    P.RealDiv("x", P.const("factor")).once().named("scaling"),
)


@rule(P.op("Conv2D", "Conv3D", "DepthwiseConv2dNative", "MatMul")(_SCALED, "_"))
def fold_input_scale(
    b: RuleBuilder, op: Operation, scaling: Operation, x: Value, factor: Array
) -> Value | None:
    """Fold a constant factor for each channel into the layer after it."""
    weights, attrs = linear_weights(b, op), op.attrs
    if (
        weights is None
        or x.shape is None
        or len(x.shape) != weights.ndim
        or factor.ndim > weights.ndim
    ):
        return None
    if attrs.get("transpose_a") or has_channels_first(attrs.get("data_format")):
        return None
    is_transposed = attrs.get("transpose_b", False)
    channels = weights.shape[-1 if is_transposed else -2]
    if factor.size != 1 and not factor.shape[-1] == factor.size == channels == x.shape[-1]:
        return None
    with np.errstate(all="ignore"):
        scale = factor.ravel() if scaling.is_a("Mul") else 1 / factor.ravel()
    scaled = finite_product(weights, scale if is_transposed else scale[:, None])
    if scaled is None or not is_moderate(scale):
        return None
    return with_weights(b, op, scaled, x)


_NORM = _FUSED("x", *_STATISTICS, is_training=False, data_format="NHWC")


@rule(*(then(_NORM.once().named("norm"), P.const("term")) for then in (P.Mul, ADD, P.BiasAdd)))
def fold_into_batch_norm(
    b: RuleBuilder, op: Operation, norm: Operation, gamma: Array, beta: Array, term: Array
) -> Value | None:
    """Fold a scale or a bias into the batch norm before it, if that has no layer to be folded
    into."""
    if term.shape != beta.shape or term.dtype != beta.dtype or gamma.shape != beta.shape:
        return None
    if has_channels_first(op.attrs.get("data_format")):
        return None
    if not (is_moderate(term) if op.is_a("Mul") else not loses_a_term(beta, term)):
        return None
    with np.errstate(all="ignore"):
        scale, offset = (gamma * term, beta * term) if op.is_a("Mul") else (gamma, beta + term)
    if not (np.isfinite(scale).all() and np.isfinite(offset).all()):
        return None
    return b.like(norm, [norm.inputs[0], b.const(scale), b.const(offset), *norm.inputs[3:]])


_BIASED = P.BiasAdd("x", P.const("bias"), data_format="NHWC").once()


@rule(_FUSED(_BIASED, "_", "_", P.const("mean"), "_", is_training=False, data_format="NHWC"))
def fold_bias_into_mean(
    b: RuleBuilder, op: Operation, x: Value, bias: Array, mean: Array
) -> Value | None:
    """Fold a bias into the mean of the batch norm after it, if that has no layer to be folded
    into."""
    if bias.shape != mean.shape or bias.dtype != mean.dtype:
        return None
    with np.errstate(all="ignore"):
        shifted = mean - bias
    if not np.isfinite(shifted).all():
        return None
    return b.like(op, [x, *op.inputs[1:3], b.const(shifted), op.inputs[4]])


RESCALED_BIAS = P.BiasAdd(
    P.Mul(_BIASED, P.const("scale")).once(), P.const("shift"), data_format="NHWC"
)


@rule(RESCALED_BIAS)
def merge_layer_biases(
    b: RuleBuilder, x: Value, bias: Array, scale: Array, shift: Array
) -> Value | None:
    """Merge the biases before and after a scale, after a layer whose weights are quantized."""
    is_layer = b.producer(x, *LINEAR_OPS) is not None and bias.dtype in (np.float32, np.float64)
    return merged_biases(b, x, bias, scale, shift) if is_layer else None


def merged_biases(
    b: RuleBuilder, x: Value, bias: Array, scale: Array, shift: Array
) -> Value | None:
    if not bias.shape == scale.shape == shift.shape:
        return None
    with np.errstate(all="ignore"):
        total = bias * scale + shift
        if not np.isfinite(total).all() or loses_a_term(bias * scale, shift):
            return None
    return b.BiasAdd(b.Mul(x, b.const(scale)), b.const(total))
