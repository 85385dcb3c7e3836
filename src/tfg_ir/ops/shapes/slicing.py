"""Ops that take parts of tensors, or put parts together by index."""

from __future__ import annotations

from itertools import islice

from tfg_ir.messages import counted
from tfg_ir.ops.shapes.facts import Fact
from tfg_ir.ops.shapes.rules import Output, Outputs, like_input, shape
from tfg_ir.ops.shapes.sizes import (
    UNKNOWN,
    Dims,
    Shape,
    Size,
    axis_index,
    exact_div,
    insist,
    replaced,
    require,
    same,
    same_shape,
    total,
    unknown_dims,
)
from tfg_ir.ops.slices import SliceMasks

like_input(
    0,
    "TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax TensorScatterUpdate",
    "TensorStridedSliceUpdate ScatterNdNonAliasingAdd",
)


@shape("Slice")
def slice_(x: Fact, begin: Fact, size: Fact) -> Output:
    dims = x.ranked(same(begin.size, size.size))
    starts, counts = begin.vector(len(dims)), size.vector(len(dims))
    for n, at, count in zip(dims, starts, counts):
        if isinstance(n, int) and isinstance(at, int) and isinstance(count, int):
            reason = f"a slice of size {count} from {at} does not fit the size {n}"
            insist(at >= 0 and count >= -1 and at + max(count, 0) <= n, reason)
    result = tuple(n - at if count == -1 else count for n, at, count in zip(dims, starts, counts))
    if len(dims) == 1 and x.elements and isinstance(starts[0], int) and isinstance(result[0], int):
        return Fact(x.dtype, result, x.elements[starts[0] :][: result[0]])
    return result


@shape("StridedSlice")
def strided_slice(
    x: Fact,
    begin: Fact,
    end: Fact,
    strides: Fact,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Output:
    count = len(unknown_dims(same(begin.size, end.size, strides.size)))
    require(ellipsis_mask >= 0 and ellipsis_mask.bit_count() <= 1)
    masks = SliceMasks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    indexed = masks.indexed_axes(count)
    insist(
        indexed <= len(x.dims), f"cannot slice {counted(indexed, 'axis', 'axes')} at rank {x.rank}"
    )
    result: list[Size] = []
    elements = x.elements if x.rank == 1 else None
    bounds = list(zip(begin.vector(count), end.vector(count), strides.vector(count)))
    for entry in masks.entries(count, len(x.dims)):
        size = 1 if entry.axis is None else x.dims[entry.axis]
        if entry.position is None:
            result.append(size)
            continue
        start, stop, step = bounds[entry.position]
        if not entry.is_index:
            insist(step != 0, "a stride is 0")
            span = entry.span(start, stop, step)
            result.append(_sliced_size(size, span))
            elements = elements[span] if elements and _is_known(span) else None
        elif isinstance(start, int) and step == 1 and entry.has_start:
            is_inside = not isinstance(size, int) or -size <= start < size
            insist(is_inside, f"the index {start} is out of range for the size {size}")
            elements = (elements[start],) if elements else None
        else:
            elements = None
    return Fact(x.dtype, tuple(result), elements)


def _is_known(span: slice) -> bool:
    return all(n is None or isinstance(n, int) for n in (span.start, span.stop, span.step))


def _sliced_size(size: Size, span: slice) -> Size:
    if isinstance(size, int) and _is_known(span):
        return len(range(size)[span])
    if span.step == 1 and span.start in (None, 0) and span.stop in (None, size):
        return UNKNOWN if span.stop is UNKNOWN else size
    return size if span == slice(None, None, -1) else UNKNOWN


@shape("StridedSliceGrad")
def strided_slice_grad(dims: Fact, *_: Fact) -> Shape:
    return dims.items


def _parts(x: Fact, axis: int, sizes: Dims) -> Outputs:
    if x.elements is None or x.rank != 1 or not all(isinstance(n, int) for n in sizes):
        return [replaced(x.dims, axis, n) for n in sizes]
    remaining = iter(x.elements)
    return [Fact(x.dtype, (n,), list(islice(remaining, n))) for n in sizes if isinstance(n, int)]


@shape("Split")
def split(axis: Fact, x: Fact, *, num_split: int) -> Output | Outputs:
    if not axis.is_constant:
        return unknown_dims(x.rank)
    require(x.shape is not None)
    size = exact_div(x.dim(axis.integer), num_split)
    if not x.elements:
        return replaced(x.dims, axis.integer, size)
    return _parts(x, axis.integer, (size,) * num_split)


@shape("SplitV")
def split_v(x: Fact, size_splits: Fact, axis: Fact, *, num_split: int) -> Output | Outputs:
    if not axis.is_constant:
        return unknown_dims(x.rank)
    if size_splits.elements is None:
        return replaced(x.dims, axis.integer, UNKNOWN)
    sizes = size_splits.vector(num_split)
    size, given = x.dim(axis.integer), total(n for n in sizes if n != -1)
    require(sizes.count(-1) <= 1 and all(n >= -1 for n in sizes if isinstance(n, int)))
    if isinstance(size, int) and isinstance(given, int):
        reason = f"parts that add up to {given} do not split the size {size}"
        insist(given <= size if -1 in sizes else given == size, reason)
    rest = size - given
    return _parts(x, axis.integer, tuple(rest if n == -1 else n for n in sizes))


@shape("Unpack")
def unpack(x: Fact, *, num: int, axis: int) -> Output | Outputs:
    same(x.dim(axis), num)
    if x.elements is not None and x.rank == 1:
        return [Fact(x.dtype, (), [n]) for n in x.elements]
    return replaced(x.dims, axis)


@shape("Gather")
def gather(x: Fact, indices: Fact) -> Output:
    return gathered(x, indices, 0, 0)


@shape("GatherV2")
def gather_v2(x: Fact, indices: Fact, axis: Fact, *, batch_dims: int) -> Output:
    if batch_dims < 0:
        batch_dims += len(indices.dims)
    if not axis.is_constant:
        return unknown_dims(x.rank + indices.rank - 1 - batch_dims)
    return gathered(x, indices, axis.integer, batch_dims)


def gathered(x: Fact, indices: Fact, axis: int, batch_dims: int) -> Output:
    require(0 <= batch_dims <= axis_index(axis, len(x.dims)))
    dims = replaced(x.dims, axis, *indices.dims[batch_dims:])
    if x.elements is None or x.rank != 1 or indices.elements is None:
        return dims
    count = len(x.elements)  # On a GPU, an index out of range is no error.
    picked = (
        x.elements[i] if isinstance(i, int) and 0 <= i < count else UNKNOWN
        for i in indices.elements
    )
    return Fact(x.dtype, dims, picked)


@shape("GatherNd")
def gather_nd(x: Fact, indices: Fact) -> Shape:
    depth = len(unknown_dims(indices.dim(-1)))
    insist(depth <= len(x.dims), f"cannot index {counted(depth, 'axis', 'axes')} at rank {x.rank}")
    return indices.dims[:-1] + x.dims[depth:]


@shape("ScatterNd")
def scatter_nd(indices: Fact, updates: Fact, dims: Fact) -> Shape:
    return dims.items


@shape("DynamicPartition")
def dynamic_partition(x: Fact, partitions: Fact) -> Shape:
    return (UNKNOWN, *x.dims[len(partitions.dims) :])


@shape("DynamicStitch ParallelDynamicStitch")
def dynamic_stitch(indices: list[Fact], data: list[Fact]) -> Shape:
    pairs = [(i, x) for i, x in zip(indices, data) if i.shape is not None and x.shape is not None]
    row = same_shape(*(x.dims[len(i.dims) :] for i, x in pairs))
    rows: Size = UNKNOWN
    if all(i.is_constant for i in indices):
        rows = 1 + max((n for i in indices for n in i.ints), default=-1)
    return None if row is None else (rows, *row)
