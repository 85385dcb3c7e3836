"""Layer normalization."""

from __future__ import annotations

from math import prod

import numpy as np

from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value
from tfg_ir.ops.traits import ops_with
from tfg_ir.rewrite.patterns import P
from tfg_ir.rewrite.rule import RuleBuilder, rule
from tfg_ir.transforms.onnx_layers.polynomials import (
    ARITHMETIC,
    Polynomial,
    expanded,
    is_recognisable,
    is_sum,
    nodes_behind,
    substituted,
    term,
    total,
)
from tfg_ir.transforms.rules.shared import broadcasts_into, have_same_shape, holds_only

_MAX_SPREAD = 2**16
"""The most elements that a scale is given by broadcasting."""


def _layer_norm(
    b: RuleBuilder, x: Value, sizes: list[int], scale: Array, offset: Array, epsilon: float
) -> Value | None:
    assert x.dtype is not None
    with np.errstate(all="ignore"):
        arrays = [np.asarray(a, x.dtype.numpy) for a in (scale, offset)]
    if not all(np.isfinite(a).all() for a in arrays):
        return None
    spread = (np.broadcast_to(a.reshape(a.shape[-len(sizes) :]), sizes) for a in arrays)
    result: Value = b.call("_LayerNorm", x, *map(b.const, spread), epsilon=epsilon)
    return result


def _averaged_sizes(b: RuleBuilder, mean: Operation) -> list[int] | None:
    """Return the sizes of the axes that a Mean keeps as 1, if they are the last ones and known."""
    shape, axes = mean.inputs[0].shape, b.value_of(mean.inputs[1])
    if not shape or axes is None or not axes.size or not mean.attrs["keep_dims"]:
        return None
    sizes = [size for size in shape[-axes.size :] if size]
    are_last = sorted((axes % len(shape)).ravel().tolist()) == list(range(len(shape))[-axes.size :])
    return sizes if are_last and len(sizes) == axes.size else None


def _in_moments(b: RuleBuilder, value: Value, mean: Operation, depth: int = 2) -> Polynomial:
    """Return a statistic of a Mean's input `x` as a polynomial in that mean and in the mean of the
    squares, for which `x * x` stands."""
    x, m = mean.inputs[0], mean.output
    found = expanded(b, value, [x], (1,) * len(x.shape or ()))
    meanings: dict[Value, Polynomial] = {}
    for factor in (
        factor for factors in found for factor, _ in factors if depth and factor is not m
    ):
        moment, clip = b.producer(factor, "Mean"), b.producer(factor, "Maximum", "Relu")
        if moment is not None and _averaged_sizes(b, moment) == _averaged_sizes(b, mean):
            averaged = expanded(b, moment.inputs[0], [x], (1,) * len(x.shape or ()))
            if all(t in (term(x), term(m), term(x, x), term(x, m), term(m, m)) for t in averaged):
                means = {term(x): term(m), term(x, m): term(m, m)}
                meanings[factor] = total({means.get(t, t): c} for t, c in averaged.items())
        elif clip is not None and all(
            _holds_only(b, v, 0) and v.shape == () for v in clip.inputs[1:]
        ):
            inner = _in_moments(b, clip.inputs[0], mean, depth - 1)
            if _is_variance(inner, mean):  # which is negative only by rounding
                meanings[factor] = inner
    is_statistic = all(factor is not x for factors in found for factor, _ in factors)
    return substituted(found, meanings) if is_statistic else {}


def _is_variance(moments: Polynomial, mean: Operation) -> bool:
    x, m = mean.inputs[0], mean.output
    return is_sum(moments, {term(x, x): 1, term(m, m): -1}, x)


@rule(P.op(*ARITHMETIC)("_", "_"))
def recognise_layer_norm(b: RuleBuilder, op: Operation) -> Value | None:
    """`(x - mean) / sqrt(variance + epsilon) * scale + offset` over the last axes is one op."""
    roots = nodes_behind(b, op.output, "Rsqrt", "Sqrt") if is_recognisable(op.output) else []
    for mean in nodes_behind(b, op.output, "Mean") if roots else ():
        x, sizes = mean.inputs[0], _averaged_sizes(b, mean)
        if sizes is None or x.shape is None:
            continue
        found = expanded(b, op.output, [x], [1] * (len(x.shape) - len(sizes)) + sizes)
        offset = found.pop(term(), np.array(0.0))
        for root in roots:
            divisor = root.output, 1 if root.is_a("Rsqrt") else -1
            scaled, shifted = (frozenset({(value, 1), divisor}) for value in (x, mean.output))
            scale = found.get(scaled)
            if scale is None or not is_sum(found, {scaled: scale, shifted: -scale}, x):
                continue
            # Over a whole image, ONNX's op would hold a scale for each pixel.
            if (
                len(sizes) > 1
                and scale.size < prod(sizes)
                and (len(x.shape) > 3 or prod(sizes) > _MAX_SPREAD)
            ):
                return None
            moments = _in_moments(b, root.inputs[0], mean)
            epsilon = moments.pop(term(), np.array(0.0)).item()
            if _is_variance(moments, mean):
                return _layer_norm(b, x, sizes, scale, offset, epsilon)
    return None


_ROWS_NORMALIZED = P.op(*ops_with(Trait.BATCH_NORM))(
    P.Reshape("x", "_").named("rows"), "ones", "zeros", ..., is_training=True, data_format="NCHW"
)


@rule(P.Reshape(_ROWS_NORMALIZED.once().named("norm"), "target"))
def recognise_fused_layer_norm(
    b: RuleBuilder,
    op: Operation,
    norm: Operation,
    rows: Operation,
    x: Value,
    ones: Value,
    zeros: Value,
    target: Value,
) -> Value | None:
    """A training batch norm that has a channel for each row is a layer normalization."""
    flat, shape = rows.output.shape, op.output.shape
    if not is_recognisable(x) or not flat or len(flat) != 4 or flat[0] != 1 or not shape:
        return None
    if not (_holds_only(b, ones, 1) and _holds_only(b, zeros, 0)):
        return None
    width, known = prod(size or 0 for size in flat[2:]), [size or 0 for size in shape]
    sizes = next((known[-n:] for n in range(1, len(known) + 1) if prod(known[-n:]) == width), None)
    if not width or sizes is None:
        return None
    measured = b.producer(target, "Shape")
    if not (measured and measured.inputs[0] is x) and not have_same_shape(b, x, op.output):
        x = b.like(op, [x, target])
    return _layer_norm(b, x, sizes, np.array(1), np.array(0), norm.attrs["epsilon"])


def _holds_only(b: RuleBuilder, value: Value, number: int) -> bool:
    return holds_only(value, number, b.producer, b.rewriter.constant)


_NORM = P.op("_LayerNorm")("x", P.const("scale"), P.const("offset")).once().named("norm")


@rule(P.op("Mul", "Add", "AddV2", "Sub", "BiasAdd")(_NORM, P.const("constant")))
def fold_into_layer_norm(
    b: RuleBuilder,
    op: Operation,
    norm: Operation,
    x: Value,
    scale: Array,
    offset: Array,
    constant: Array,
) -> Value | None:
    """Fold a scale or an offset into the layer normalization before it."""
    limit = (1,) * (len(x.shape or ()) - scale.ndim) + scale.shape
    if not broadcasts_into(constant.shape, limit) or op.attrs.get("data_format", "NHWC") != "NHWC":
        return None
    if op.is_a("Mul"):
        scale, offset = scale * constant, offset * constant
    else:
        offset = offset - constant if op.is_a("Sub") else offset + constant
    sizes = list(norm.inputs[1].shape or ())
    return _layer_norm(b, x, [size or 0 for size in sizes], scale, offset, norm.attrs["epsilon"])
