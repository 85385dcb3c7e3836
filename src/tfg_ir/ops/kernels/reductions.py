"""Reductions, running totals, searches and sorts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType
from tfg_ir.messages import counted
from tfg_ir.ops.kernels.checks import (
    distinct_axes,
    in_range,
    min_rank,
    ranked,
    require,
    require_no_nan,
    reserve,
    scalar,
    valid_axis,
    vector,
)
from tfg_ir.ops.kernels.elementwise import truncated_quotient
from tfg_ir.ops.kernels.storage import computable, is_integer, zeros
from tfg_ir.ops.kernels.table import Mode, family, kernel

Axes = tuple[int, ...]


def _reduction(reduce: Callable[[Array, Axes], Any], is_identity: bool = True) -> Any:
    """Return a reduction's kernel. `is_identity` says that reducing a single element gives that
    element."""

    def run(x: Array, indices: Array, *, keep_dims: bool) -> Any:
        require(indices.ndim <= 1, "the axes must be a scalar or a vector")
        require(indices.size <= x.ndim, f"there are too many axes for rank {x.ndim}")
        axes = distinct_axes(indices.ravel().tolist(), x.ndim)
        shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keep_dims or i not in axes]
        reserve(shape, x.dtype)
        if is_identity and math.prod(x.shape[axis] for axis in axes) == 1:
            return x.reshape(shape)
        return computable(np.asarray(reduce(computable(x), axes))).reshape(shape)

    return run


def _total(x: Array, axes: Axes) -> Any:
    return x.sum(axes, x.dtype)


def _mean(x: Array, axes: Axes) -> Any:
    count = math.prod(x.shape[axis] for axis in axes)
    if not is_integer(x):
        count = max(count, x.dtype.kind == "c")  # the mean of no complex numbers is 0, not NaN
        return _total(x, axes) / x.dtype.type(count)
    wide = np.dtype(f"{x.dtype.kind}8")
    return truncated_quotient(np.asarray(x.sum(axes, wide)), np.asarray(max(count, 1), wide))


def _norm(x: Array, axes: Axes) -> Any:
    require(not is_integer(x), "the norm of integers is not supported")
    return np.sqrt(_total(x * np.conj(x), axes))


def lowest(x: Array) -> Any:
    return np.iinfo(x.dtype).min if is_integer(x) else -np.inf


def highest(x: Array) -> Any:
    return np.iinfo(x.dtype).max if is_integer(x) else np.inf


family(
    Mode.PLAIN,
    Sum=_reduction(_total),
    Mean=_reduction(_mean),
    Prod=_reduction(lambda x, axes: x.prod(axes, x.dtype)),
    Max=_reduction(lambda x, axes: x.max(axes, initial=lowest(x))),
    Min=_reduction(lambda x, axes: x.min(axes, initial=highest(x))),
    All=_reduction(lambda x, axes: x.all(axes)),
    Any=_reduction(lambda x, axes: x.any(axes)),
    EuclideanNorm=_reduction(_norm, is_identity=False),
)


def _position(find: Callable[..., Any]) -> Any:
    def run(x: Array, dimension: Array, *, output_type: DType) -> Any:
        axis = valid_axis(scalar(dimension, "the axis"), x.ndim)
        require(x.shape[axis], f"axis {axis} is empty")
        require(x.ndim <= 7, "the rank must be at most 7")
        require(x.shape[axis] - 1 <= np.iinfo(output_type.numpy).max, "the index may overflow")
        reserve(x.shape[:axis] + x.shape[axis + 1 :], np.int64)
        if x.dtype.kind == "f":
            # TensorFlow's search starts from the most extreme finite value, and NaN never wins.
            bounds = np.finfo(x.dtype)
            start = bounds.min if find is np.argmax else bounds.max
            x = np.fmax(x, start) if find is np.argmax else np.fmin(x, start)
        return find(x, axis)

    return run


family(Mode.NUMERIC, ArgMax=_position(np.argmax), ArgMin=_position(np.argmin))


def _scan(operation: Any, identity: float) -> Any:
    def run(x: Array, dimension: Array, *, exclusive: bool, reverse: bool) -> Any:
        axis = valid_axis(scalar(dimension, "the axis"), x.ndim)
        rows = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
        totals = operation.accumulate(rows, 0, x.dtype)
        if exclusive:
            totals = np.concatenate([np.full_like(totals[:1], identity), totals[:-1]])
        return np.moveaxis(totals[:: -1 if reverse else 1], 0, axis)

    return run


family(Mode.NUMERIC, Cumsum=_scan(np.add, 0), Cumprod=_scan(np.multiply, 1))
family(Mode.NUMERIC, CumulativeLogsumexp=_scan(np.logaddexp, -np.inf))


@kernel("TopKV2")
def top_k(x: Array, k: Array, *, sorted: bool, index_type: DType) -> tuple[Array, Array]:
    count, size = scalar(k, "k"), min_rank(x, 1).shape[-1]
    require(0 <= count <= size, f"k is {count}, but the last axis has {counted(size, 'element')}")
    require(sorted or count <= 1, "the order of unsorted results is not defined")
    require(size - 1 <= np.iinfo(index_type.numpy).max, "the index may overflow")
    reserve(x.shape, np.int64)
    keys = computable(x)
    require_no_nan(keys)
    order = np.argsort(~keys if is_integer(x) else -keys, -1, "stable")[..., :count]
    return np.take_along_axis(x, order, -1), order


@kernel("NthElement", mode=Mode.NUMERIC)
def nth_element(x: Array, n: Array, *, reverse: bool) -> Array:
    place, size = scalar(n, "n"), min_rank(x, 1).shape[-1]
    require(0 <= place < size, f"n is {place}, but the last axis has {counted(size, 'element')}")
    require_no_nan(x)
    return np.sort(x)[..., ~place if reverse else place]


@kernel("InTopK", mode=Mode.NUMERIC)
def in_top_k_of_attribute(predictions: Array, targets: Array, *, k: int) -> Any:
    return in_top_k(predictions, targets, np.asarray(k))


@kernel("InTopKV2", mode=Mode.NUMERIC)
def in_top_k(predictions: Array, targets: Array, k: Array) -> Any:
    rows, classes = ranked(predictions, 2, "the predictions").shape
    require(targets.shape == (rows,), "there must be a target for each row")
    if not classes:
        return zeros([rows], bool)
    require_no_nan(np.where(np.isinf(predictions), np.nan, predictions))
    is_valid = (targets >= 0) & (targets < classes)
    chosen = predictions[np.arange(rows), np.where(is_valid, targets, 0)]
    return is_valid & ((predictions > chosen[:, None]).sum(1) < scalar(k, "k"))


def _search(side: Any) -> Any:
    def run(sequences: Array, values: Array) -> Array:
        ranked(sequences, 2, "the sorted input")
        require(len(ranked(values, 2, "the values")) == len(sequences), "the batch sizes differ")
        require(sequences.dtype.kind != "c", "complex numbers have no order")
        require_no_nan(values)
        require((sequences[:, 1:] >= sequences[:, :-1]).all(), "the input is not sorted")
        require_no_nan(sequences)
        result = zeros(values.shape, np.int64)
        for row in range(len(values) if values.size else 0):
            result[row] = np.searchsorted(sequences[row], values[row], side)
        return result

    return run


family(Mode.NUMERIC, LowerBound=_search("left"), UpperBound=_search("right"))


@kernel("Bucketize", mode=Mode.ELEMENTWISE)
def bucketize(x: Array, *, boundaries: list[float]) -> Any:
    require(boundaries == sorted(boundaries), "the boundaries are not sorted")
    compared = np.float64 if x.dtype == np.float64 else np.float32
    return np.searchsorted(np.array(boundaries, compared), x.astype(compared), "right")


@kernel("UniqueWithCounts", "UniqueWithCountsV2")
def unique_with_counts(x: Array, axes: Array | None = None) -> tuple[Array, Array, Array]:
    listed = [] if axes is None else vector(axes, "the axis")
    require(len(listed) <= 1, "there must be at most one axis")
    axis = valid_axis(listed[0], x.ndim) if listed else ranked(x, 1).ndim - 1
    reserve(x.shape, "V64")
    keys = computable(x)
    require(x.dtype.kind != "c", "complex numbers are not supported")
    require_no_nan(keys)
    if x.ndim > 1:
        require(x.size, "the input is empty")
        # Number the elements, since NumPy compares neither slices of strings nor signed zeros.
        numbers = np.unique(np.moveaxis(keys, axis, 0), return_inverse=True)[1]
        keys = np.unique(numbers.reshape(x.shape[axis], -1), False, True, axis=0)[1].ravel()
    _, first, inverse, counts = np.unique(keys, True, True, True)
    order = np.argsort(first)
    return x.take(first[order], axis), np.argsort(order)[inverse], counts[order]


kernel("Unique", "UniqueV2")(lambda *inputs: unique_with_counts(*inputs)[:2])


@kernel("ListDiff")
def list_difference(x: Array, y: Array) -> tuple[Array, Array]:
    reserve(ranked(x, 1).shape, "V64")
    reserve(ranked(y, 1).shape, "V64")
    excluded = set(computable(y).tolist())
    kept = np.flatnonzero([item not in excluded for item in computable(x).tolist()])
    return x[kept], kept


def counted_rows(
    count: int, rows: Array, x: Array, size: Array, weights: Array, is_binary: bool
) -> Array:
    """Return, for each of `count` rows, how often it has each value below `size`."""
    require(not weights.size or weights.shape == x.shape, "the weights must match the input")
    counts = zeros([count, scalar(size, "the size")], weights.dtype)
    kept = in_range(x, 2**63, "value") < counts.shape[1]
    places = np.broadcast_to(rows, x.shape)[kept], x[kept]
    if is_binary:
        counts[places] = 1
    else:
        np.add.at(counts, places, weights[kept] if weights.size else 1)
    return counts


@kernel("Bincount", mode=Mode.NUMERIC)
def bincount(x: Array, size: Array, weights: Array, *, binary_output: bool = False) -> Array:
    return counted_rows(1, np.asarray(0), x, size, weights, binary_output)[0, ...]


@kernel("DenseBincount", mode=Mode.NUMERIC)
def dense_bincount(x: Array, size: Array, weights: Array, *, binary_output: bool) -> Array:
    require(x.ndim <= 2, "the input must have a rank of at most 2")
    if x.ndim < 2:
        return bincount(x, size, weights, binary_output=binary_output)
    rows = np.arange(reserve([len(x)], np.int64)[0])[:, None]
    return counted_rows(len(x), rows, x, size, weights, binary_output)
