"""Reductions, running totals, searches and sorts."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from tfg_ir.ir.types import FLOAT32, FLOAT64, INT32, INT64
from tfg_ir.onnx.builder import Step
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, OnnxValue
from tfg_ir.onnx.lowerings.array import reversed_along
from tfg_ir.onnx.lowerings.elementwise import equal
from tfg_ir.onnx.lowerings.indexing import scatter_rows
from tfg_ir.onnx.table import family, lowers


def reduced(
    b: Converter, op: str, x: OnnxValue, axes: OnnxValue | Sequence[int], keep_dims: bool = False
) -> OnnxValue:
    """Reduce as TensorFlow does, where no axes means none and not all."""
    given = b.tensor(axes, INT64)
    if given.array is not None:
        listed = b.ints(given, "")
        # ONNX Runtime mistakes a negative axis of an empty tensor.
        listed = [axis % x.rank for axis in listed] if x.shape else listed
        return b.op(op, x, axes=listed, keepdims=keep_dims) if listed else x
    flat = b.reshape(given, [-1])
    y = b.op(op, x, axes=flat, keepdims=keep_dims, noop_with_empty_axes=1)
    count = 0 if keep_dims else flat.dims[0]
    if x.shape is None or not isinstance(count, int):
        return y.with_shape(None)
    return y.with_shape([None] * (x.rank - count))


def _sum(b: Converter, x: OnnxValue, axes: OnnxValue, keep_dims: bool) -> OnnxValue:
    # A narrow sum must wrap, where ONNX Runtime's would stop at the end of the range.
    return reduced(b, "ReduceSum", b.cast(x, INT64) if x.dtype.is_integer else x, axes, keep_dims)


def _is_global_pool(x: OnnxValue, axes: OnnxValue) -> bool:
    """Return whether these are the spatial axes of images, which runtimes average faster."""
    sizes = x.static_shape or ()
    if axes.array is None or x.dtype.name not in ("float16", "float32") or len(sizes) < 4:
        return False
    return all(sizes[1:]) and sorted(axes.array.ravel().tolist()) == list(range(2, len(sizes)))


def _mean(b: Converter, x: OnnxValue, axes: OnnxValue, keep_dims: bool) -> OnnxValue:
    if _is_global_pool(x, axes):
        pooled = b.GlobalAveragePool(x)
        return pooled if keep_dims else b.Flatten(pooled).with_shape(x.dims[:2])
    if x.dtype.is_float:
        return reduced(b, "ReduceMean", x, axes, keep_dims)
    count = b.ReduceProd(b.Gather(b.shape(x), b.reshape(axes, [-1])), keepdims=0)
    return _sum(b, x, axes, keep_dims) / b.Max(count, 1)


def _as_float(b: Converter, x: OnnxValue) -> OnnxValue:
    return x if x.dtype.is_float else b.cast(x, FLOAT64)


def _logical(op: str) -> Callable[[Converter, OnnxValue, OnnxValue, bool], OnnxValue]:
    return lambda b, x, axes, keep_dims: reduced(b, op, b.cast(x, INT32), axes, keep_dims) > 0


def _plain(op: str) -> Callable[[Converter, OnnxValue, OnnxValue, bool], OnnxValue]:
    return lambda b, x, axes, keep_dims: reduced(b, op, x, axes, keep_dims)


def _reductions(**functions: Callable[[Converter, OnnxValue, OnnxValue, bool], OnnxValue]) -> None:
    def declare(name: str, function: Callable[..., OnnxValue]) -> None:
        lowers(name)(lambda b, x, axes, *, keep_dims: function(b, x, axes, keep_dims))

    for name, function in functions.items():
        declare(name, function)


_reductions(
    Sum=_sum,
    Mean=_mean,
    Prod=_plain("ReduceProd"),
    Max=_plain("ReduceMax"),
    Min=_plain("ReduceMin"),
    All=_logical("ReduceMin"),
    Any=_logical("ReduceMax"),
    EuclideanNorm=lambda b, x, axes, keep_dims: b.Sqrt(
        _as_float(b, _sum(b, x * x, axes, keep_dims))
    ),
)
family(
    ArgMax=lambda b, x, axis: b.ArgMax(x, axis=_from_front(b, x, axis), keepdims=0),
    ArgMin=lambda b, x, axis: b.ArgMin(x, axis=_from_front(b, x, axis), keepdims=0),
)


def _from_front(b: Converter, x: OnnxValue, axis: OnnxValue) -> int:
    return b.axis(axis, None if x.shape is None else x.rank)


def count_true(b: Converter, mask: OnnxValue, axis: int = -1) -> OnnxValue:
    return reduced(b, "ReduceSum", b.cast(mask, INT32), [axis])


# Running totals


@lowers("Cumsum")
def cumsum(
    b: Converter, x: OnnxValue, axis: OnnxValue, *, exclusive: bool, reverse: bool
) -> OnnxValue:
    return b.CumSum(x, axis, exclusive=exclusive or None, reverse=reverse or None)


def _scan(
    name: str, combine: Callable[[Converter, OnnxValue, OnnxValue], OnnxValue], identity: float
) -> None:
    """Declare a running total that doubles its reach in each step."""

    @lowers(name)
    def lower(
        b: Converter, x: OnnxValue, dimension: OnnxValue, *, exclusive: bool, reverse: bool
    ) -> OnnxValue:
        axis = b.axis(dimension, x.rank)
        size = b.size(x, axis)

        def delayed(y: OnnxValue, count: Int) -> OnnxValue:
            pads = [count if i == axis else 0 for i in range(2 * x.rank)]
            return b.slice(b.Pad(y, pads, identity), axis, 0, size).with_shape(x.shape)

        def step(_: OnnxValue, state: list[OnnxValue]) -> Step:
            totals, reach = state
            return reach * 2 < size, [combine(b, totals, delayed(totals, reach)), reach * 2], []

        y = reversed_along(b, x, [axis] * reverse)
        y = delayed(y, 1) if exclusive else y
        y = b.loop(None, b.const(True), [y, b.const(1)], step)[0]
        return reversed_along(b, y, [axis] * reverse)


def _log_add_exp(b: Converter, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    high, low = b.Max(x, y), b.Min(x, y)
    return b.Where(b.IsInf(low), high, high + b.Log(1 + b.Exp(low - high)))


_scan("Cumprod", lambda b, x, y: x * y, 1)
_scan("CumulativeLogsumexp", _log_add_exp, -math.inf)


# Searches and sorts


def top_k(b: Converter, x: OnnxValue, k: Int) -> list[OnnxValue]:
    if k == 0:
        return [b.slice(x, -1, 0, 0), b.zeros([*b.sizes(x)[:-1], 0], INT64)]
    return b.op_outputs("TopK", 2, x, [k])


family(
    TopKV2=lambda b, x, k: top_k(b, x, *b.items(k, 1)),
    TopK=lambda b, x, *, k: top_k(b, x, k),
    LowerBound=lambda b, rows, x: count_true(b, b.Unsqueeze(rows, [1]) < b.Unsqueeze(x, [2])),
    UpperBound=lambda b, rows, x: count_true(b, b.Unsqueeze(rows, [1]) <= b.Unsqueeze(x, [2])),
)


@lowers("NthElement")
def nth_element(b: Converter, x: OnnxValue, n: OnnxValue, *, reverse: bool) -> OnnxValue:
    (index,) = b.items(n, 1)
    return b.Gather(b.op("TopK", x, [index + 1], largest=reverse), index, axis=-1)


@lowers("InTopKV2")
def in_top_k(b: Converter, predictions: OnnxValue, targets: OnnxValue, k: OnnxValue) -> OnnxValue:
    targets = b.cast(targets, INT64)
    is_valid = (targets >= 0) & (targets < b.size(predictions, 1))
    chosen = b.GatherElements(predictions, b.Unsqueeze(b.Where(is_valid, targets, 0), [1]), axis=1)
    is_finite = count_true(b, ~(b.Abs(predictions) < math.inf)) < 1
    return is_valid & is_finite & (b.cast(count_true(b, predictions > chosen), k.dtype) < k)


family(InTopK=lambda b, predictions, targets, *, k: in_top_k(b, predictions, targets, b.const(k)))


@lowers("Bucketize")
def bucketize(b: Converter, x: OnnxValue, *, boundaries: list[float]) -> OnnxValue:
    """Counting from the top puts NaN in the last bucket."""
    compared = b.Unsqueeze(b.cast(x, FLOAT64 if x.dtype is FLOAT64 else FLOAT32), [-1])
    return len(boundaries) - count_true(b, compared < np.array(boundaries, np.float32))


@lowers("Unique UniqueWithCounts")
def unique(b: Converter, x: OnnxValue) -> list[OnnxValue]:
    values, _, positions, counts = b.op_outputs("Unique", 4, x, sorted=0)
    return [values, positions, counts][: len(b.node.outputs)]


@lowers("ListDiff")
def list_difference(b: Converter, x: OnnxValue, y: OnnxValue) -> tuple[OnnxValue, OnnxValue]:
    is_kept = count_true(b, equal(b, b.Unsqueeze(x, [1]), y)) < 1
    positions = b.Squeeze(b.NonZero(is_kept), [0])
    return b.Gather(x, positions), positions


@lowers("Bincount DenseBincount")
def bincount(
    b: Converter, x: OnnxValue, size: OnnxValue, weights: OnnxValue, *, binary_output: bool = False
) -> OnnxValue:
    """Each row has a further bin, for the values that are too large."""
    is_batched = b.node.is_a("DenseBincount") and x.rank == 2
    (count,), rows = b.items(size, 1), b.size(x, 0) if is_batched else 1
    bins = b.Min(b.cast(x, INT64), count)
    if is_batched:
        bins += b.Unsqueeze(b.Range(0, rows, 1), [1]) * (count + 1)
    bins = b.reshape(bins, [-1])
    # With no weights, each counts once.
    ones = b.full(b.shape(bins), 1, weights.dtype)
    given = b.Concat(b.reshape(weights, [-1]), ones, axis=0)
    is_counted = binary_output or 0 in (weights.shape or ())
    amounts = ones if is_counted else b.slice(given, 0, 0, b.size(bins, 0))
    zeros = b.zeros([rows * (count + 1)], weights.dtype)
    totals = scatter_rows(b, zeros, bins, amounts, "add")
    totals = b.slice(b.reshape(totals, [rows, count + 1]) if is_batched else totals, -1, 0, count)
    return b.Min(totals, 1) if binary_output else totals
