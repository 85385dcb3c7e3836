"""Ops that slice, join, reduce and combine sparse tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import ranked, require, reserve, valid_axis, vector
from tfg_ir.ops.kernels.elementwise import divide
from tfg_ir.ops.kernels.reductions import counted_rows
from tfg_ir.ops.kernels.sparse import positions_of, reorder, require_one_each
from tfg_ir.ops.kernels.storage import zeros
from tfg_ir.ops.kernels.table import Mode, family, kernel


def _checked(indices: Array, values: Array, shape: Array) -> Array:
    """Return the position of each value in the flattened dense tensor."""
    positions = positions_of(indices, shape)
    require_one_each(indices, values)
    return positions


@kernel("SparseSlice")
def sliced(
    indices: Array, values: Array, shape: Array, start: Array, size: Array
) -> tuple[Array, Array, Array]:
    _checked(indices, values, shape)
    bounds = vector(start, "the start", len(shape)) + vector(size, "the size", len(shape))
    require(min(bounds) >= 0 and max(bounds) < 2**62, "the start or the size is out of range")
    kept = ((indices >= start) & (indices < start + size)).all(1)
    return indices[kept] - start, values[kept], np.clip(shape - start, 0, size)


@kernel("SparseConcat")
def concat(
    indices: list[Array], values: list[Array], shapes: list[Array], *, concat_dim: int
) -> tuple[Array, Array, Array]:
    for parts in zip(indices, values, shapes):
        _checked(*parts)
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
    positions = _checked(indices, values, shape)
    require(tuple(shape) == dense.shape and dense.ndim <= 5, "the shapes do not match")
    result = dense.copy()
    np.add.at(result.reshape(-1), positions, values)
    return result


def _with_dense(combine: Callable[[Array, Array], Any]) -> Callable[..., Any]:
    def run(indices: Array, values: Array, shape: Array, dense: Array) -> Any:
        _checked(indices, values, shape)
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
        _checked(indices, values, shape)
        require(axes.ndim <= 1, "the axes must be a scalar or a vector")
        gone = [valid_axis(axis, len(shape)) for axis in vector(axes.ravel(), "the axes")]
        require(len(set(gone)) == len(gone), "an axis is repeated")
        is_ordered = combine is np.add or not np.isnan(values).any()
        require(is_ordered, "the result for NaN depends on the platform")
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
    _checked(indices, values, shape)
    if len(ranked(shape, 1)) > 1:
        return counted_rows(int(shape[0]), indices[:, 0], values, size, weights, binary_output)
    return counted_rows(1, indices[:, 0] * 0, values, size, weights, binary_output)[0, ...]
