"""Gathering and scattering."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tfg_ir.ir.types import BOOL, FLOAT32, INT64
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, OnnxValue, require
from tfg_ir.onnx.lowerings.array import concatenated
from tfg_ir.onnx.table import Lowering, family, lowers


@lowers("Gather")
def gather(b: Converter, x: OnnxValue, indices: OnnxValue) -> OnnxValue:
    return b.Gather(x, indices)


@lowers("GatherV2")
def gather_v2(
    b: Converter, x: OnnxValue, indices: OnnxValue, axis: OnnxValue, *, batch_dims: int
) -> OnnxValue:
    if not batch_dims:
        return b.Gather(x, indices, axis=b.axis(axis))
    batch = batch_dims + indices.rank * (batch_dims < 0)
    along = b.axis(axis, x.rank)
    if along == 0:  # it is taken to mean the first axis after the batch
        along = batch
    if along == batch == x.rank - 1 == indices.rank - 1:
        return b.GatherElements(x, indices, axis=along)
    # As [batch, between, axis, rest], it is a gather of elements with broadcast indices.
    sizes, picked = b.sizes(x), b.sizes(indices)[batch:]
    outer, between, rest = prod(sizes[:batch]), prod(sizes[batch:along]), prod(sizes[along + 1 :])
    rows = b.reshape(indices, [outer, 1, prod(picked), 1])
    rows = b.Expand(rows, [outer, between, prod(picked), rest])
    y = b.GatherElements(b.reshape(x, [outer, between, sizes[along], rest]), rows, axis=2)
    return b.reshape(y, [*sizes[:along], *picked, *sizes[along + 1 :]])


def flat_positions(b: Converter, indices: OnnxValue, sizes: Sequence[Int]) -> OnnxValue:
    """Return where each row of int64 coordinates lies in a flattened tensor of these sizes."""
    positions = b.Gather(indices, 0, axis=1)
    for axis in range(1, len(sizes)):
        positions = positions * sizes[axis] + b.Gather(indices, axis, axis=1)
    return positions


def largest(b: Converter, counts: OnnxValue) -> OnnxValue:
    """Return the largest of some counts, or 0 if there are none."""
    flat = b.reshape(b.cast(counts, INT64), [-1])
    return b.ReduceMax(b.Concat(flat, [0], axis=0), keepdims=0)


def _is_inside(b: Converter, indices: OnnxValue, x: OnnxValue) -> OnnxValue:
    """Return whether each row of int64 coordinates lies inside `x`."""
    is_outside = (indices < 0) | (indices >= b.slice(b.shape(x), 0, 0, b.size(indices, -1)))
    return b.ReduceSum(b.cast(is_outside, INT64), [indices.rank - 1], keepdims=0) < 1


@lowers("GatherNd")
def gather_nd(
    b: Converter, x: OnnxValue, indices: OnnxValue, *, bad_indices_policy: str = ""
) -> OnnxValue:
    if indices.shape and indices.shape[-1] == 0:
        return b.Expand(x, [*b.sizes(indices)[:-1], *b.sizes(x)])
    if bad_indices_policy != "IGNORE":
        return b.GatherND(x, indices)
    indices = b.cast(indices, INT64)
    is_inside = _is_inside(b, indices, x)
    y = b.GatherND(x, b.Where(b.Unsqueeze(is_inside, [-1]), indices, 0))
    ones = b.full([x.rank - b.size(indices, -1)], 1, INT64)
    is_inside = b.reshape(is_inside, b.Concat(b.shape(is_inside), ones, axis=0))
    return b.Where(is_inside, y, b.zeros([], x.dtype))


def scatter_rows(
    b: Converter, x: OnnxValue, rows: OnnxValue, updates: OnnxValue, reduction: str | None
) -> OnnxValue:
    """Combine `updates[i]` into `x[rows[i]]`, in order, for a vector of rows that may repeat.

    ONNX Runtime's ScatterND would race on a repeated index.
    """
    if reduction in ("max", "min"):
        b.require_opset(18)
    if x.rank > 1:
        rows = b.Expand(b.Unsqueeze(rows, list(range(1, x.rank))), b.shape(updates))
    # It loads the narrow floats, and then cannot combine them.
    dtype = FLOAT32 if reduction and x.dtype.is_float and x.dtype.bits < 32 else x.dtype
    y = b.ScatterElements(b.cast(x, dtype), rows, b.cast(updates, dtype), reduction=reduction)
    return b.cast(y, x.dtype)


def _scatter_nd(
    b: Converter,
    x: OnnxValue,
    indices: OnnxValue,
    updates: OnnxValue,
    reduction: str | None,
    policy: str,
) -> OnnxValue:
    indices = b.cast(indices, INT64)
    if indices.rank == 1:
        is_one = updates.rank < x.rank
        indices = indices if is_one else b.Unsqueeze(indices, [1])
    depth = x.rank - updates.rank + indices.rank - 1
    drops = policy == "IGNORE" and depth > 0
    if reduction is None and depth and not drops:
        return b.ScatterND(x, indices, updates)
    sizes, count = b.sizes(x), prod(b.sizes(indices)[:-1])
    flat, updates = b.reshape(indices, [count, depth]), b.reshape(updates, [count, *sizes[depth:]])
    rows = flat_positions(b, flat, sizes[:depth]) if depth else b.full([count], 0, INT64)
    if drops:
        is_inside = _is_inside(b, flat, x)
        rows, updates = (b.Compress(each, is_inside, axis=0) for each in (rows, updates))
    table = b.reshape(x, [prod(sizes[:depth]), *sizes[depth:]])
    return b.reshape(scatter_rows(b, table, rows, updates, reduction), sizes)


def _tensor_scatter(reduction: str | None, negates: bool = False) -> Lowering:
    def lower(
        b: Converter,
        x: OnnxValue,
        indices: OnnxValue,
        updates: OnnxValue,
        *,
        bad_indices_policy: str = "",
    ) -> OnnxValue:
        updates = 0 - updates if negates else updates
        return _scatter_nd(b, x, indices, updates, reduction, bad_indices_policy)

    return lower


family(
    TensorScatterUpdate=_tensor_scatter(None),
    TensorScatterAdd=_tensor_scatter("add"),
    TensorScatterSub=_tensor_scatter("add", negates=True),
    TensorScatterMax=_tensor_scatter("max"),
    TensorScatterMin=_tensor_scatter("min"),
)


@lowers("ScatterNd")
def scatter_nd(
    b: Converter,
    indices: OnnxValue,
    updates: OnnxValue,
    shape: OnnxValue,
    *,
    bad_indices_policy: str = "",
) -> OnnxValue:
    require(updates.dtype.bits, "ONNX cannot add up the strings that share an index")
    zeros = b.full(b.items(shape), 0, updates.dtype)
    return _scatter_nd(b, zeros, indices, updates, "add", bad_indices_policy)


@lowers("Where")
def where(b: Converter, condition: OnnxValue) -> OnnxValue:
    mask = b.cast(condition, BOOL)
    if condition.shape == ():
        return b.full([b.cast(mask, INT64), 0], 0, INT64)
    return b.Transpose(b.NonZero(mask), perm=[1, 0])


@lowers("UnravelIndex")
def unravel_index(b: Converter, indices: OnnxValue, dims: OnnxValue) -> OnnxValue:
    rest, coordinates = b.cast(indices, INT64), []
    for size in reversed(b.items(dims)):
        coordinates.append(b.Unsqueeze(rest % size, [0]))
        rest //= size
    return concatenated(b, coordinates[::-1], 0)


@lowers("OneHot")
def one_hot(
    b: Converter, indices: OnnxValue, depth: OnnxValue, on: OnnxValue, off: OnnxValue, *, axis: int
) -> OnnxValue:
    """ONNX's own OneHot would wrap a negative index, which must give a row that is all off."""
    classes = b.Range(0, b.cast(depth, INT64), 1)
    if trailing := 0 if axis == -1 else indices.rank - axis:
        classes = b.Unsqueeze(classes, list(range(1, trailing + 1)))
    return b.Where(b.Equal(b.Unsqueeze(b.cast(indices, INT64), [axis]), classes), on, off)


def as_rows(b: Converter, x: OnnxValue, like: OnnxValue) -> OnnxValue:
    """Return `x` with one first axis in the place of those that `like` has."""
    if like.rank == 1:
        return x
    sizes = b.sizes(x)
    return b.reshape(x, [prod(sizes[: like.rank]), *sizes[like.rank :]])


@lowers("DynamicPartition")
def dynamic_partition(
    b: Converter, x: OnnxValue, partitions: OnnxValue, *, num_partitions: int
) -> list[OnnxValue]:
    rows, flat = as_rows(b, x, partitions), as_rows(b, partitions, partitions)
    return [b.Compress(rows, b.Equal(flat, i), axis=0) for i in range(num_partitions)]


@lowers("DynamicStitch ParallelDynamicStitch")
def dynamic_stitch(b: Converter, indices: list[OnnxValue], data: list[OnnxValue]) -> OnnxValue:
    rows = concatenated(b, [as_rows(b, each, each) for each in indices], 0)
    updates = concatenated(b, [as_rows(b, x, each) for x, each in zip(data, indices)], 0)
    zeros = b.zeros([largest(b, rows + 1), *b.sizes(updates)[1:]], updates.dtype)
    return scatter_rows(b, zeros, rows, updates, None)
