"""Ops that make tensors, tell their shapes, or rearrange their elements."""

from __future__ import annotations

import math
from itertools import accumulate
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType, Shape, is_compatible
from tfg_ir.messages import counted
from tfg_ir.ops.kernels.checks import (
    broadcast_shape,
    distinct_axes,
    min_rank,
    ranked,
    require,
    reserve,
    same_shape,
    scalar,
    valid_axis,
    valid_shape,
    vector,
)
from tfg_ir.ops.kernels.storage import compact, computable, is_integer, reshaped, splat, zero_of
from tfg_ir.ops.kernels.table import Mode, kernel


@kernel("Identity", "IdentityN", "Snapshot", "StopGradient", "PreventGradient", mode=Mode.VIEW)
def identity(x: Any) -> Any:
    return x


@kernel("EnsureShape", mode=Mode.VIEW)
def ensure_shape(x: Array, *, shape: Shape) -> Array:
    require(is_compatible(shape, x.shape), f"the shape {list(x.shape)} is not {shape}")
    return x


def _sizes(sizes: Any, dtype: DType) -> Array:
    array = np.array(sizes, np.int64)
    require((array <= np.iinfo(dtype.numpy).max).all(), f"a size does not fit in {dtype.name}")
    return array


@kernel("Shape", mode=Mode.VIEW)
def shape_of(x: Array, *, out_type: DType) -> Array:
    return _sizes(x.shape, out_type)


@kernel("ShapeN", mode=Mode.VIEW)
def shapes_of(inputs: list[Array], *, out_type: DType) -> list[Array]:
    return [_sizes(x.shape, out_type) for x in inputs]


@kernel("Size", mode=Mode.VIEW)
def size_of(x: Array, *, out_type: DType) -> Array:
    return _sizes(x.size, out_type)


@kernel("Rank", mode=Mode.VIEW)
def rank_of(x: Array) -> int:
    return x.ndim


@kernel("Fill")
def fill(dims: Array, value: Array) -> Array:
    require(dims.ndim <= 1, "the shape must be a vector")
    require(value.shape in ((), (1,)), "the value must be a scalar")
    return splat(value.reshape(()), vector(dims.ravel(), "the shape"), value.dtype)


@kernel("ZerosLike", mode=Mode.VIEW)
def zeros_like(x: Array, *, T: DType) -> Array:
    require(T.bits or T.category == "string", f"{T.name} is not supported")
    return splat(zero_of(x.dtype), x.shape, x.dtype)


@kernel("OnesLike", mode=Mode.VIEW)
def ones_like(x: Array) -> Array:
    return splat(1, x.shape, x.dtype)


@kernel("BroadcastTo", mode=Mode.VIEW)
def broadcast_to(x: Array, shape: Array) -> Array:
    sizes = valid_shape(vector(shape, "the shape"))
    fits = broadcast_shape([x.shape, sizes]) == sizes
    require(fits, f"cannot broadcast {list(x.shape)} to {list(sizes)}")
    return np.broadcast_to(x, sizes)


@kernel("BroadcastArgs")
def broadcast_arguments(first: Array, second: Array) -> Array:
    shapes = [valid_shape(vector(shape, "a shape")) for shape in (first, second)]
    return np.array(broadcast_shape(shapes), np.int64)


@kernel("BroadcastGradientArgs")
def broadcast_gradient_arguments(first: Array, second: Array) -> tuple[Array, ...]:
    shapes = [valid_shape(vector(shape, "a shape")) for shape in (first, second)]
    rank = len(broadcast_shape(shapes))
    if shapes[0] == shapes[1]:
        return first[:0], first[:0]
    padded = ((1,) * (rank - len(shape)) + shape for shape in shapes)
    return tuple(np.flatnonzero(np.array(shape) == 1) for shape in padded)


@kernel("Range")
def number_range(start: Array, limit: Array, delta: Array) -> Any:
    first, last, step = (scalar(computable(x), "a bound") for x in (start, limit, delta))
    require(step != 0, "the step is zero")
    require(
        first <= last if step > 0 else first >= last, "delta has the wrong sign to reach the limit"
    )
    if is_integer(start):
        require(abs(last - first) <= np.iinfo(start.dtype).max, "the range overflows")
        count = len(range(first, last, step))
    else:
        steps = abs(float((limit - start) / delta))
        require(math.isfinite(steps), "the range is not finite")
        count = math.ceil(steps)
    reserve([count], np.int64)
    return start + np.arange(count).astype(start.dtype) * delta


@kernel("LinSpace", mode=Mode.NUMERIC)
def linear_space(start: Array, stop: Array, num: Array) -> Array:
    count = scalar(num, "the count")
    require(count > 0, "the count must be positive")
    reserve([count], start.dtype)
    step = (ranked(stop, 0) - ranked(start, 0)) / start.dtype.type(max(count - 1, 1))
    result: Array = start + np.arange(count, dtype=start.dtype) * step
    result[-1], result[0] = stop, start
    return result


@kernel("Reshape", mode=Mode.VIEW)
def reshape(x: Array, shape: Array) -> Array:
    require(shape.ndim <= 1, "the shape must be a vector")
    sizes = vector(shape if shape.ndim else shape[None], "the shape")
    problem = f"cannot reshape {list(x.shape)} to {sizes[:40]}"
    require(sizes.count(-1) <= 1, problem)
    known = valid_shape(size for size in sizes if size != -1)
    if -1 in sizes:
        # If the new shape has a zero, the zeros on both sides are left out of the count.
        total = math.prod(filter(None, x.shape)) if 0 in known else x.size
        missing, rest = divmod(total, math.prod(filter(None, known)))
        require(not rest, problem)
        sizes[sizes.index(-1)] = missing
    require(math.prod(sizes) == x.size, problem)
    return reshaped(x, sizes)


@kernel("ExpandDims", mode=Mode.VIEW)
def expand_dims(x: Array, axis: Array, *, T: DType) -> Array:
    require(axis.size == 1, "the axis must be a single value")
    require(T.category != "variant", "variants cannot be expanded")
    valid_shape((*x.shape, 1))
    return np.expand_dims(x, valid_axis(axis.item(), x.ndim + 1))


@kernel("Squeeze", mode=Mode.VIEW)
def squeeze(x: Array, *, squeeze_dims: list[int]) -> Array:
    axes = sorted({valid_axis(axis, x.ndim) for axis in squeeze_dims})
    require(all(x.shape[axis] == 1 for axis in axes), f"cannot squeeze {axes} of {list(x.shape)}")
    return x.squeeze(tuple(axes) or None)


@kernel("Transpose", mode=Mode.VIEW)
def transpose(x: Array, perm: Array) -> Array:
    axes = [valid_axis(axis, x.ndim) for axis in vector(perm, "the permutation", x.ndim)]
    require(len(set(axes)) == x.ndim, f"{axes} is not a permutation")
    return x.transpose(axes)


@kernel("ConjugateTranspose")
def conjugate_transpose(x: Array, perm: Array) -> Array:
    require(x.dtype.kind != "O", "only numbers have conjugates")
    return transpose(np.asarray(np.conj(x)) if x.dtype.kind == "c" else x, perm)


@kernel("InvertPermutation")
def invert_permutation(x: Array) -> Array:
    order = np.argsort(ranked(x, 1))
    require((x[order] == np.arange(len(x))).all(), "the input is not a permutation")
    return order


@kernel("ReverseV2", mode=Mode.VIEW)
def reverse(x: Array, axis: Array) -> Array:
    axes = distinct_axes(vector(axis, "the axes"), x.ndim)
    return np.flip(x, axes) if axes else x


@kernel("Reverse", mode=Mode.VIEW)
def reverse_by_mask(x: Array, dims: Array) -> Array:
    require(x.size, "the input is empty")
    return reverse(x, np.flatnonzero(vector(dims, "the mask", x.ndim)))


@kernel("ReverseSequence")
def reverse_sequence(x: Array, seq_lengths: Array, *, seq_dim: int, batch_dim: int) -> Array:
    axes = (batch_dim, seq_dim)
    require(seq_dim != batch_dim and min(axes) >= 0 and max(axes) < x.ndim, "the axes are invalid")
    result = x.copy()
    source, target = (np.moveaxis(array, axes, (0, 1)) for array in (x, result))
    for row, length in enumerate(vector(seq_lengths, "the lengths", len(source))):
        require(0 <= length <= source.shape[1], f"the length {length} is out of range")
        target[row, :length] = source[row, :length][::-1]
    return result


@kernel("Roll")
def roll(x: Array, shift: Array, axis: Array) -> Array:
    same_shape(shift, axis)
    totals = [0] * min_rank(x, 1).ndim
    require(shift.ndim <= 1, "the shifts must be a scalar or a vector")
    for amount, number in zip(vector(shift.ravel(), "the shifts"), axis.ravel().tolist()):
        totals[valid_axis(number, x.ndim)] += amount
    for number, amount in enumerate(totals):
        x = np.roll(x, amount % max(x.shape[number], 1), number)
    return x


@kernel("Pack")
def pack(values: list[Array], *, axis: int) -> Array:
    same_shape(*values)
    reserve((len(values), *values[0].shape), values[0].dtype)
    return np.stack(values, valid_axis(axis, values[0].ndim + 1))


@kernel("Unpack", mode=Mode.VIEW)
def unpack(x: Array, *, num: int, axis: int) -> list[Array]:
    rows = np.moveaxis(x, valid_axis(axis, x.ndim), 0)
    require(len(rows) == num, f"axis {axis} has size {len(rows)}, not {num}")
    return [rows[i, ...] for i in range(num)]


def concatenate(values: list[Array], axis: int) -> Array:
    shape = values[0].shape
    axis = valid_axis(axis, len(shape))
    others = shape[:axis] + shape[axis + 1 :]
    for x in values:
        if x.ndim != len(shape) or x.shape[:axis] + x.shape[axis + 1 :] != others:
            require(False, f"cannot join {list(shape)} and {list(x.shape)} along axis {axis}")
    reserve((sum(x.shape[axis] for x in values), *others), values[0].dtype)
    return np.concatenate(values, axis)


@kernel("ConcatV2")
def concat(values: list[Array], axis: Array) -> Array:
    require(axis.shape in ((), (1,)), "the axis must be a scalar")
    return concatenate(values, axis.item())


@kernel("Concat")
def concat_axis_first(axis: Array, values: list[Array]) -> Array:
    return concat(values, axis)


@kernel("ParallelConcat")
def parallel_concat(rows: list[Array], *, shape: Shape) -> Array:
    require(all(row.shape[:1] == (1,) for row in rows), "each input must have one row")
    result = concatenate(rows, 0)
    require(result.shape == shape, f"the result has shape {list(result.shape)}, not {shape}")
    return result


@kernel("ConcatOffset")
def concat_offset(axis: Array, shapes: list[Array]) -> list[Array]:
    same_shape(*shapes)
    table = np.stack([ranked(shape, 1, "a shape") for shape in shapes])
    joined = valid_axis(scalar(axis, "the axis"), table.shape[1])
    require((np.delete(table - table[0], joined, 1) == 0).all(), "the shapes do not match")
    offsets = np.zeros_like(table)
    offsets[1:, joined] = np.cumsum(table[:-1, joined])
    return list(offsets)


def split_by_sizes(x: Array, sizes: list[int], axis: int) -> list[Array]:
    fits = min(sizes, default=0) >= 0 and sum(sizes) == x.shape[axis]
    require(fits, f"the sizes do not add up to {x.shape[axis]}")
    before = (slice(None),) * axis
    return [x[(*before, slice(end - size, end))] for size, end in zip(sizes, accumulate(sizes))]


@kernel("Split", mode=Mode.VIEW)
def split(axis: Array, x: Array, *, num_split: int) -> list[Array]:
    number = valid_axis(scalar(axis, "the axis"), x.ndim)
    size, rest = divmod(x.shape[number], num_split)
    require(
        not rest, f"cannot split {counted(x.shape[number], 'element')} into {num_split} equal parts"
    )
    return split_by_sizes(x, [size] * num_split, number)


@kernel("SplitV", mode=Mode.VIEW)
def split_unevenly(x: Array, size_splits: Array, axis: Array, *, num_split: int) -> list[Array]:
    require(axis.size == 1, "the axis must be a single value")
    number = valid_axis(axis.item(), x.ndim)
    sizes = vector(size_splits, "the sizes", num_split)
    if -1 in sizes:
        sizes[sizes.index(-1)] = x.shape[number] - sum(sizes) - 1
    return split_by_sizes(x, sizes, number)


@kernel("Tile", mode=Mode.VIEW)
def tile(x: Array, multiples: Array) -> Array:
    require(x.dtype != np.uint16, "TensorFlow has no CPU kernel for uint16")
    counts = valid_shape(vector(multiples, "the multiples", x.ndim))
    shape = valid_shape(size * count for size, count in zip(x.shape, counts))
    if 0 in shape:
        return np.empty(shape, x.dtype)
    stored = compact(x)
    copies = [count if size > 1 else 1 for size, count in zip(stored.shape, counts)]
    reserve((size * count for size, count in zip(stored.shape, copies)), x.dtype)
    return np.broadcast_to(np.tile(stored, copies) if x.ndim else x, shape)


def padding_pairs(paddings: Array, rank: int) -> list[list[int]]:
    require(paddings.shape == (rank, 2), f"the paddings must have shape [{rank}, 2]")
    require((paddings >= 0).all(), "the paddings must not be negative")
    return list(paddings.tolist())


def padded(x: Array, pairs: Any, value: Any) -> Array:
    if not any(before or after for before, after in pairs):
        return x
    shape = reserve((size + sum(pair) for size, pair in zip(x.shape, pairs)), x.dtype)
    result = np.full(shape, value, x.dtype)
    result[tuple(slice(pair[0], pair[0] + size) for size, pair in zip(x.shape, pairs))] = x
    return result


@kernel("Pad", "PadV2")
def pad(x: Array, paddings: Array, value: Array | None = None) -> Array:
    filler = zero_of(x.dtype) if value is None else ranked(value, 0, "the value")
    return padded(x, padding_pairs(paddings, x.ndim), filler)


@kernel("MirrorPad")
def mirror_pad(x: Array, paddings: Array, *, mode: str) -> Array:
    require(x.ndim <= 5, "the rank must be at most 5")
    pairs = padding_pairs(paddings, x.ndim)
    border = int(mode == "REFLECT")
    fits = all(max(pair) <= size - border for size, pair in zip(x.shape, pairs))
    require(fits, "a padding is larger than its axis")
    shape = reserve((size + sum(pair) for size, pair in zip(x.shape, pairs)), x.dtype)
    if not x.size or not x.ndim:
        return x if not x.ndim else np.empty(shape, x.dtype)
    return np.pad(x, pairs, "reflect" if border else "symmetric")
