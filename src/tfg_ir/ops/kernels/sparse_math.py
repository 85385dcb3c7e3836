"""Ops that slice, join, reduce and combine sparse tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import (
    WORK_OF_A_STEP,
    distinct_axes,
    ranked,
    require,
    require_no_nan,
    reserve,
    reserve_work,
    scalar,
    valid_axis,
    vector,
)
from tfg_ir.ops.kernels.elementwise import divide
from tfg_ir.ops.kernels.reductions import counted_rows
from tfg_ir.ops.kernels.sparse import checked_positions, ordered_positions, positions_of, reorder
from tfg_ir.ops.kernels.storage import zeros
from tfg_ir.ops.kernels.table import Mode, family, kernel


@kernel("SparseSlice")
def sliced(
    indices: Array, values: Array, shape: Array, start: Array, size: Array
) -> tuple[Array, Array, Array]:
    checked_positions(indices, values, shape)
    bounds = vector(start, "the start", len(shape)) + vector(size, "the size", len(shape))
    require(min(bounds) >= 0 and max(bounds) < 2**62, "the start or the size is out of range")
    kept = ((indices >= start) & (indices < start + size)).all(1)
    return indices[kept] - start, values[kept], np.clip(shape - start, 0, size)


@kernel("SparseSplit")
def split(
    dimension: Array, indices: Array, values: Array, shape: Array, *, num_split: int
) -> tuple[list[Array], ...]:
    """Cut an axis into parts, of which the first are longer by one if they cannot be equal."""
    axis = valid_axis(scalar(dimension, "the axis"), len(ranked(shape, 1)))
    require(num_split <= shape[axis], f"axis {axis} is too short for {num_split} parts")
    reserve_work(num_split, indices.size * 10 + WORK_OF_A_STEP)
    (least, longer), parts = divmod(int(shape[axis]), num_split), []
    for i in range(num_split):
        start, size = shape * 0, shape.copy()
        start[axis], size[axis] = i * least + min(i, longer), least + (i < longer)
        parts.append(sliced(indices, values, shape, start, size))
    return tuple(map(list, zip(*parts)))


@kernel("SparseConcat")
def concat(
    indices: list[Array], values: list[Array], shapes: list[Array], *, concat_dim: int
) -> tuple[Array, Array, Array]:
    for parts in zip(indices, values, shapes):
        checked_positions(*parts)
    axis = valid_axis(concat_dim, len(shapes[0]))
    others = {(len(shape), *shape[:axis], *shape[axis + 1 :]) for shape in shapes}
    require(len(others) == 1, "the shapes differ in another axis")
    reserve((sum(map(len, indices)), len(shapes[0])), np.int64)
    whole, moved = shapes[0] * (np.arange(len(shapes[0])) != axis), []
    for places, shape in zip(indices, shapes):
        moved.append(places + whole * (np.arange(len(shape)) == axis))
        whole[axis] += shape[axis]
    return *reorder(np.concatenate(moved), np.concatenate(values), whole), whole


@kernel("SparseTensorDenseAdd", mode=Mode.NUMERIC)
def add_to_dense(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
    positions = checked_positions(indices, values, shape)
    require(tuple(shape) == dense.shape and dense.ndim <= 5, "the shapes do not match")
    result = dense.copy()
    np.add.at(result.reshape(-1), positions, values)
    return result


def _aligned(*inputs: Array) -> tuple[Array, Array, Array]:
    """Return the indices that either of two sparse tensors has, the values of each there, and
    whether both have them."""
    a, b = inputs[:3], inputs[3:]
    places = [ordered_positions(*a), ordered_positions(*b)]
    require(np.array_equal(a[2], b[2]), "the dense shapes differ")
    union, first, counts = np.unique(np.concatenate(places), True, return_counts=True)
    values = zeros((2, len(union)), a[1].dtype)
    for row, positions, given in zip(values, places, (a[1], b[1])):
        row[np.searchsorted(union, positions)] = given
    return np.concatenate([a[0], b[0]])[first], values, counts > 1


@kernel("SparseAdd", mode=Mode.NUMERIC)
def add(*inputs: Array) -> tuple[Array, Array, Array]:
    """Add two sparse tensors, and leave out the sums that are smaller than a threshold."""
    indices, (a, b), is_shared = _aligned(*inputs[:6])
    require(inputs[2].all() and a.dtype.kind != "c", "empty or complex tensors are not supported")
    kept = ~is_shared | (np.abs(a + b) >= ranked(inputs[6], 0, "the threshold"))
    # Adding the zero that stands for a missing value would change -0.0.
    sums = np.where(is_shared, a + b, np.where((a != 0) | np.signbit(a), a, b))
    return indices[kept], sums[kept], inputs[2]


def _extreme(choose: Any) -> Callable[..., tuple[Array, Array]]:
    def run(*inputs: Array) -> tuple[Array, Array]:
        indices, values, _ = _aligned(*inputs)
        require_no_nan(values)
        return indices, choose(*values)

    return run


family(
    Mode.NUMERIC, SparseSparseMaximum=_extreme(np.maximum), SparseSparseMinimum=_extreme(np.minimum)
)


@kernel("SparseSoftmax", mode=Mode.NUMERIC)
def softmax(indices: Array, values: Array, shape: Array) -> Any:
    positions = ordered_positions(indices, values, shape)
    require(len(shape) >= 2, "the input must have a rank of 2 or more")
    _, starts, rows = np.unique(positions // max(shape[-1], 1), True, True)
    powers = np.exp(values - np.maximum.reduceat(values, starts)[rows])
    return powers / np.add.reduceat(powers, starts)[rows]


def _with_dense(combine: Callable[[Array, Array], Any]) -> Callable[..., Any]:
    def run(indices: Array, values: Array, shape: Array, dense: Array) -> Any:
        checked_positions(indices, values, shape)
        fits = all(n in (1, size) for n, size in zip(dense.shape[::-1], shape[::-1]))
        require(fits and dense.ndim <= len(shape) <= 5, "the dense input does not broadcast")
        return combine(values, np.broadcast_to(dense, shape)[tuple(indices.T)])

    return run


family(
    Mode.NUMERIC,
    SparseDenseCwiseAdd=_with_dense(np.add),
    SparseDenseCwiseMul=_with_dense(np.multiply),
    SparseDenseCwiseDiv=_with_dense(divide),
)


def _reduction(combine: Any) -> Callable[..., Array]:
    def run(indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool) -> Array:
        checked_positions(indices, values, shape)
        require(axes.ndim <= 1, "the axes must be a scalar or a vector")
        gone = distinct_axes(vector(axes.ravel(), "the axes"), len(shape))
        if combine is np.maximum:
            require_no_nan(values)
        stays = ~np.isin(np.arange(len(shape)), gone)
        sizes = np.where(stays, shape, 1)
        positions = positions_of(indices * stays, sizes)
        order = np.argsort(positions, kind="stable")
        present, starts = np.unique(positions[order], return_index=True)
        result = zeros([math.prod(sizes.tolist())], values.dtype)
        result[present] = combine.reduceat(values[order], starts, 0, values.dtype)
        return result.reshape(sizes if keep_dims else shape[stays])

    return run


family(Mode.NUMERIC, SparseReduceSum=_reduction(np.add), SparseReduceMax=_reduction(np.maximum))


@kernel("SparseBincount", mode=Mode.NUMERIC)
def bincount(
    indices: Array, values: Array, shape: Array, size: Array, weights: Array, *, binary_output: bool
) -> Array:
    checked_positions(indices, values, shape)
    if len(ranked(shape, 1)) > 1:
        return counted_rows(int(shape[0]), indices[:, 0], values, size, weights, binary_output)
    return counted_rows(1, indices[:, 0] * 0, values, size, weights, binary_output)[0, ...]
