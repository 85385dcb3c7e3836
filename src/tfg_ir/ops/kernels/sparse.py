"""Sparse tensors. Each is its indices, its values and its dense shape."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import (
    in_range,
    ranked,
    require,
    reserve,
    valid_shape,
    vector,
)
from tfg_ir.ops.kernels.indexing import flat_positions
from tfg_ir.ops.kernels.storage import zeros
from tfg_ir.ops.kernels.table import Mode, kernel


def positions_of(indices: Array, shape: Array) -> Array:
    """Return where each row of coordinates lies in the flattened dense tensor."""
    sizes = valid_shape(vector(shape, "the dense shape"))
    fits = sizes and ranked(indices, 2, "the indices").shape[1] == len(sizes)
    require(fits, "the indices do not match the rank")
    return flat_positions(indices, sizes)


def require_one_each(indices: Array, values: Array) -> None:
    require(values.shape == indices.shape[:1], "there must be a value for each index")


def checked_positions(indices: Array, values: Array, shape: Array) -> Array:
    """Return the position of each value of a sparse tensor in the flattened dense one."""
    positions = positions_of(indices, shape)
    require_one_each(indices, values)
    return positions


def ordered_positions(indices: Array, values: Array, shape: Array) -> Array:
    """Return what `checked_positions` does, or raise unless the positions ascend."""
    positions = checked_positions(indices, values, shape)
    require((np.diff(positions) > 0).all(), "the indices are repeated or out of order")
    return positions


def places_in_rows(lengths: Array) -> tuple[Array, Array]:
    """Return the row and the column of each value, for rows of these lengths."""
    reserve([int(lengths.sum())], np.int64)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]


def sparse_rows(lengths: Any) -> tuple[Array, Array]:
    """Return the indices and the dense shape of a sparse matrix with rows of these lengths."""
    counts = np.asarray(lengths, np.int64)
    return np.stack(places_in_rows(counts), 1), np.array([len(counts), counts.max(initial=0)])


@kernel("SparseToDense")
def to_dense(
    indices: Array, shape: Array, values: Array, default: Array, *, validate_indices: bool
) -> Array:
    positions = positions_of(indices.reshape(-1, 1) if indices.ndim < 2 else indices, shape)
    if values.ndim:
        require_one_each(positions, values)
    is_sorted = not validate_indices or (np.diff(positions) > 0).all()
    require(is_sorted, "the indices are repeated or out of order")
    sizes = reserve(shape.tolist(), values.dtype)
    result = np.full(sizes, ranked(default, 0, "the default"), values.dtype)
    result.reshape(-1)[positions] = values
    return result


@kernel("SparseReshape")
def reshape(indices: Array, shape: Array, new_shape: Array) -> tuple[Array, Array]:
    positions = positions_of(indices, shape)
    total, sizes = math.prod(shape.tolist()), vector(new_shape, "the new shape")
    if sizes.count(-1) == 1:
        known = -math.prod(sizes)
        require(known > 0, "the missing size cannot be inferred")
        sizes[sizes.index(-1)] = total // known
    require(sizes and math.prod(valid_shape(sizes)) == total, "the numbers of elements differ")
    result = zeros((len(positions), len(sizes)), np.int64)
    for axis in reversed(range(len(sizes))):
        positions, result[:, axis] = np.divmod(positions, sizes[axis])
    return result, np.array(sizes)


@kernel("SparseReorder")
def reorder(indices: Array, values: Array, shape: Array) -> tuple[Array, Array]:
    positions, order = np.unique(positions_of(indices, shape), return_index=True)
    require_one_each(indices, values)
    require(len(positions) == len(indices), "the order of repeated indices is not defined")
    return indices[order], values[order]


@kernel("SparseFillEmptyRows")
def fill_empty_rows(indices: Array, values: Array, shape: Array, default: Array) -> Any:
    require(ranked(shape, 1).size == ranked(indices, 2).shape[1] > 0, "the ranks differ")
    require_one_each(indices, values)
    reserve((int(shape[0]) + len(indices), shape.size), np.int64)
    is_empty = ~zeros([int(shape[0])], bool)
    is_empty[in_range(indices[:, 0], len(is_empty), "row")] = False
    added = zeros((int(is_empty.sum()), shape.size), np.int64)
    added[:, 0] = np.flatnonzero(is_empty)
    fillers = np.full(len(added), ranked(default, 0, "the default"), values.dtype)
    all_indices, all_values = np.concatenate([indices, added]), np.concatenate([values, fillers])
    order = np.argsort(all_indices[:, 0], kind="stable")
    return all_indices[order], all_values[order], is_empty, np.argsort(order)[: len(indices)]


@kernel("SparseTensorDenseMatMul", mode=Mode.NUMERIC)
def sparse_matmul(
    indices: Array, values: Array, shape: Array, b: Array, *, adjoint_a: bool, adjoint_b: bool
) -> Array:
    checked_positions(indices, values, shape)
    order = slice(None, None, -1 if adjoint_a else 1)
    rows, inner = vector(shape, "the dense shape", 2)[order]
    b = np.conj(ranked(b, 2)).T if adjoint_b else ranked(b, 2)
    require(inner == len(b), "the inner sizes differ")
    reserve((len(values), b.shape[1]), b.dtype)
    result, (targets, sources) = zeros((rows, b.shape[1]), b.dtype), indices.T[order]
    np.add.at(result, targets, (np.conj(values) if adjoint_a else values)[:, None] * b[sources])
    return result
