"""Gathers and scatters."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.messages import counted
from tfg_ir.ops.kernels.checks import (
    in_range,
    min_rank,
    ranked,
    require,
    require_no_nan,
    reserve,
    scalar,
    valid_axis,
    valid_shape,
    vector,
)
from tfg_ir.ops.kernels.storage import computable, is_narrow_float, zeros
from tfg_ir.ops.kernels.table import Mode, family, kernel


def gather_along(params: Array, indices: Array, axis: int, batch_dims: int) -> Array:
    if batch_dims:
        require(abs(batch_dims) <= indices.ndim, f"batch_dims {batch_dims} is out of range")
        batch_dims += indices.ndim if batch_dims < 0 else 0
        require(batch_dims <= axis, "batch_dims must not be above the axis")
        require(params.shape[:batch_dims] == indices.shape[:batch_dims], "the batch sizes differ")
    picked = indices.shape[batch_dims:]
    shape = reserve(params.shape[:axis] + picked + params.shape[axis + 1 :], params.dtype)
    if 0 in shape:
        return np.empty(shape, params.dtype)
    reserve(indices.shape, np.intp)
    in_range(indices, params.shape[axis])
    if not batch_dims:
        index: Any = (*[slice(None)] * axis, indices, ...)
        return np.asarray(params[index])
    reserve(params.shape, params.dtype)  # reshaping may spell it out
    batch = math.prod(params.shape[:batch_dims])
    blocks = params.reshape(batch, math.prod(params.shape[batch_dims:axis]), params.shape[axis], -1)
    return np.take_along_axis(blocks, indices.reshape(batch, 1, -1, 1), 2).reshape(shape)


@kernel("Gather", "GatherV2", mode=Mode.VIEW)
def gather(
    params: Array, indices: Array, axis: Array | None = None, *, batch_dims: int = 0
) -> Array:
    number = valid_axis(0 if axis is None else scalar(axis, "the axis"), params.ndim)
    return gather_along(params, indices, number, batch_dims)


def flat_positions(indices: Array, sizes: tuple[int, ...]) -> Array:
    """Return where each row of coordinates lies in a flattened tensor of these sizes."""
    positions = zeros(indices.shape[:-1], np.int64)
    for axis, size in enumerate(sizes):
        positions *= size
        positions += in_range(indices[..., axis], size).astype(np.int64)
    return positions


def _slice_positions(indices: Array, shape: tuple[int, ...]) -> Array:
    """Return the flat positions for coordinates that index only the leading axes of `shape`."""
    depth = indices.shape[-1]
    require(depth <= min(len(shape), 7), f"an index of {counted(depth, 'number')} is too long")
    return flat_positions(indices, shape[:depth])


def _as_rows(x: Array, depth: int) -> Array:
    return x.reshape(math.prod(x.shape[:depth]), math.prod(x.shape[depth:]))


def _kept(indices: Array, shape: tuple[int, ...], policy: str) -> Array | None:
    """Return which rows of coordinates lie inside `shape`, if others are to be ignored."""
    require(policy in ("", "DEFAULT", "ERROR", "IGNORE"), f"the policy {policy!r} is unknown")
    if policy != "IGNORE" or not indices.size or not 0 < indices.shape[-1] <= len(shape):
        return None
    return np.asarray(((indices >= 0) & (indices < shape[: indices.shape[-1]])).all(-1))


@kernel("GatherNd")
def gather_nd(params: Array, indices: Array, *, bad_indices_policy: str = "") -> Array:
    depth = min_rank(indices, 1, "the indices").shape[-1]
    shape = reserve(indices.shape[:-1] + min_rank(params, 1).shape[depth:], params.dtype)
    if (kept := _kept(indices, params.shape, bad_indices_policy)) is not None and params.size:
        result = zeros(shape, params.dtype)
        result[kept] = gather_nd(params, indices[kept])
        return result
    positions = _slice_positions(indices, params.shape)
    require(params.size or not positions.size, "cannot gather from an empty tensor")
    return _as_rows(params, depth)[positions.ravel()].reshape(shape)


def scattered(
    target: Array, indices: Array, updates: Array, combine: Any = None, policy: str = ""
) -> Array:
    """Return a copy of `target` with slices replaced by `updates`, or combined with them by a
    ufunc."""
    min_rank(target, 1)
    min_rank(updates, 1, "the updates")
    depth = min_rank(indices, 2, "the indices").shape[-1]
    wanted = indices.shape[:-1] + target.shape[depth:]
    require(updates.shape == wanted, f"the updates must have shape {list(wanted)}")
    is_consistent = depth and bool(indices.size) == bool(updates.size)
    require(is_consistent, "the indices or the updates are empty")
    if (kept := _kept(indices, target.shape, policy)) is not None and target.size:
        indices, updates = indices[kept], updates[kept]
    positions = _slice_positions(indices, target.shape).ravel()
    result = _as_rows(target, depth).copy()
    rows = updates.reshape(len(positions), result.shape[1])
    if combine is None:
        result[positions] = rows
        # TensorFlow's threads write repeated indices in any order.
        if len(np.unique(positions)) < len(positions):
            require((result[positions] == rows).all(), "an index is repeated")
    else:
        require(target.dtype.kind not in "Ob", f"cannot combine values of dtype {target.dtype}")
        combine.at(result, positions, rows)
    return result.reshape(target.shape)


@kernel("ScatterNd", mode=Mode.NUMERIC)
def scatter_nd(indices: Array, updates: Array, shape: Array, *, bad_indices_policy: str) -> Array:
    target = zeros(vector(shape, "the shape"), updates.dtype)
    return scattered(target, indices, updates, np.add, bad_indices_policy)


def _scatter(combine: Any) -> Any:
    def run(target: Array, indices: Array, updates: Array, *, bad_indices_policy: str) -> Array:
        if combine in (np.minimum, np.maximum):
            require_no_nan(target, updates)
        return scattered(target, indices, updates, combine, bad_indices_policy)

    return run


family(Mode.PLAIN, TensorScatterUpdate=_scatter(None))
family(Mode.NUMERIC, TensorScatterAdd=_scatter(np.add), TensorScatterSub=_scatter(np.subtract))
family(Mode.NUMERIC, TensorScatterMin=_scatter(np.minimum), TensorScatterMax=_scatter(np.maximum))


@kernel("Where")
def where(condition: Array) -> Array:
    require(1 <= condition.ndim <= 8, "the rank must be from 1 to 8")
    require(not is_narrow_float(condition.dtype), f"{condition.dtype} is not supported")
    mask = computable(condition) != 0
    reserve((int(np.count_nonzero(mask)), condition.ndim), np.int64)
    return np.argwhere(mask)


@kernel("UnravelIndex")
def unravel(indices: Array, dims: Array) -> Array:
    sizes = valid_shape(vector(dims, "the shape"))
    require(indices.ndim <= 1 and indices.size, "the indices must be a scalar or a vector")
    require(sizes and math.prod(sizes) <= np.iinfo(dims.dtype).max, "the shape is out of range")
    reserve((len(sizes), indices.size), np.int64)
    return np.array(np.unravel_index(in_range(indices, math.prod(sizes)), sizes))


@kernel("OneHot")
def one_hot(indices: Array, depth: Array, on: Array, off: Array, *, axis: int) -> Array:
    require(-1 <= axis <= indices.ndim, f"axis {axis} is out of range")
    shape = reserve((*indices.shape, scalar(depth, "the depth")), on.dtype)
    result = np.full(shape, ranked(off, 0, "the off value"), on.dtype)
    flat = indices.ravel().astype(np.int64)
    rows = np.flatnonzero((flat >= 0) & (flat < shape[-1]))
    result.reshape(len(flat), shape[-1])[rows, flat[rows]] = ranked(on, 0, "the on value")
    return np.moveaxis(result, -1, axis)


@kernel("DynamicPartition")
def dynamic_partition(data: Array, partitions: Array, *, num_partitions: int) -> list[Array]:
    require(data.shape[: partitions.ndim] == partitions.shape, "the shapes do not match")
    labels = in_range(partitions, num_partitions, "partition").ravel()
    rows = data.reshape(len(labels), *data.shape[partitions.ndim :])
    ends = np.cumsum(np.bincount(labels, minlength=num_partitions))
    return list(np.split(rows[np.argsort(labels, kind="stable")], ends[:-1]))


@kernel("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(indices: list[Array], data: list[Array]) -> Array:
    row = data[0].shape[indices[0].ndim :]
    count = max((int(part.max()) + 1 for part in indices if part.size), default=0)
    result = zeros((count, *row), data[0].dtype)
    written = zeros([count], bool)
    for positions, values in zip(indices, data):
        require(values.shape == positions.shape + row, "the shapes do not match")
        flat = in_range(positions, count).ravel()
        result[flat], written[flat] = values.reshape(len(flat), *row), True
    require(written.all(), "the indices leave a row of the result undefined")
    return result
