"""Sparse tensors, and ops that give them."""

from __future__ import annotations

import math
from itertools import accumulate

from tfg_ir.ir.types import INT32, INT64
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import OnnxValue, require
from tfg_ir.onnx.lowerings.array import reversed_along
from tfg_ir.onnx.lowerings.indexing import flat_positions, largest, scatter_rows
from tfg_ir.onnx.lowerings.reductions import count_true, reduced, top_k
from tfg_ir.onnx.table import Lowering, family, lowers


def _positions(b: Converter, indices: OnnxValue, shape: OnnxValue) -> OnnxValue:
    """Return where each row of coordinates lies in the flattened dense tensor."""
    return flat_positions(b, b.cast(indices, INT64), b.items(shape, _rank(indices, shape)))


def _rank(indices: OnnxValue, shape: OnnxValue) -> int | None:
    sizes = (*(indices.shape or ())[1:], *(shape.shape or ()))
    return next((n for n in sizes if isinstance(n, int)), None)


def _ascending(b: Converter, keys: OnnxValue) -> OnnxValue:
    """Return the stable order that sorts a vector of integers that are not negative."""
    return top_k(b, -keys, b.size(keys, 0))[1]


def compacted(b: Converter, values: OnnxValue, is_kept: OnnxValue) -> tuple[OnnxValue, ...]:
    """Return the sparse tensor in whose rows the kept values have moved to the front."""
    places = b.Transpose(b.NonZero(is_kept), perm=[1, 0]).with_shape([None, values.rank])
    before = b.CumSum(b.cast(is_kept, INT64), values.rank - 1, exclusive=1)
    columns = b.Unsqueeze(b.GatherND(before, places), [1])
    indices = b.Concat(b.slice(places, 1, 0, -1), columns, axis=1)
    shape = [*b.sizes(values)[:-1], largest(b, count_true(b, is_kept))]
    return indices, b.GatherND(values, places), b.tensor(shape, INT64)


@lowers("SparseToDense")
def to_dense(
    b: Converter, indices: OnnxValue, shape: OnnxValue, values: OnnxValue, default: OnnxValue
) -> OnnxValue:
    rows = indices if indices.rank == 2 else b.reshape(indices, [-1, 1])
    dense = b.full(b.items(shape, _rank(rows, shape)), default, values.dtype)
    return b.ScatterND(dense, rows, values if values.rank else b.Expand(values, [b.size(rows, 0)]))


@lowers("SparseTensorDenseAdd")
def add_to_dense(
    b: Converter, indices: OnnxValue, values: OnnxValue, shape: OnnxValue, dense: OnnxValue
) -> OnnxValue:
    flat = scatter_rows(b, b.reshape(dense, [-1]), _positions(b, indices, shape), values, "add")
    return b.reshape(flat, b.shape(dense))


def _with_dense(op: str) -> Lowering:
    def lower(
        b: Converter, indices: OnnxValue, values: OnnxValue, shape: OnnxValue, dense: OnnxValue
    ) -> OnnxValue:
        """The dense operand is broadcast, so an axis of size 1 is read at 0."""
        places = b.slice(indices, 1, -dense.rank) % b.Max(b.shape(dense), 1) if dense.rank else None
        return b.op(op, values, dense if places is None else b.GatherND(dense, places))

    return lower


family(**{f"SparseDenseCwise{op}": _with_dense(op) for op in ("Add", "Mul", "Div")})


@lowers("SparseReduceSum")
def reduce_sum(
    b: Converter,
    indices: OnnxValue,
    values: OnnxValue,
    shape: OnnxValue,
    axes: OnnxValue,
    *,
    keep_dims: bool,
) -> OnnxValue:
    sizes = b.items(shape, _rank(indices, shape))
    summed = {axis % len(sizes) for axis in b.ints(axes, "the axes")}
    kept = [1 if axis in summed else size for axis, size in enumerate(sizes)]
    places = indices * [int(axis not in summed) for axis in range(len(sizes))]
    zeros = b.zeros([math.prod(kept)], values.dtype)
    totals = scatter_rows(b, zeros, _positions(b, places, b.tensor(kept, INT64)), values, "add")
    return b.reshape(totals, [n for axis, n in enumerate(kept) if keep_dims or axis not in summed])


@lowers("SparseSlice")
def slice_(
    b: Converter,
    indices: OnnxValue,
    values: OnnxValue,
    shape: OnnxValue,
    start: OnnxValue,
    size: OnnxValue,
) -> tuple[OnnxValue, ...]:
    moved = indices - start
    kept = b.Squeeze(b.NonZero(count_true(b, (moved < 0) | (moved >= size)) < 1), [0])
    return b.Gather(moved, kept), b.Gather(values, kept), b.Max(b.Min(shape - start, size), 0)


@lowers("SparseConcat")
def concat(
    b: Converter,
    indices: list[OnnxValue],
    values: list[OnnxValue],
    shapes: list[OnnxValue],
    *,
    concat_dim: int,
) -> tuple[OnnxValue, ...]:
    rank = len(b.items(shapes[0], _rank(indices[0], shapes[0])))
    is_along = [int(axis == concat_dim % rank) for axis in range(rank)]
    offsets = [*accumulate((each * is_along for each in shapes), initial=b.zeros([rank], INT64))]
    shape = shapes[0] - offsets[1] + offsets[-1]
    moved = b.Concat(*(each + offset for each, offset in zip(indices, offsets)), axis=0)
    return *reorder(b, moved, b.Concat(*values, axis=0), shape), shape


@lowers("SparseReshape")
def reshape(
    b: Converter, indices: OnnxValue, shape: OnnxValue, new_shape: OnnxValue
) -> tuple[OnnxValue, OnnxValue]:
    positions = b.Unsqueeze(_positions(b, indices, shape), [1])
    total = math.prod(b.items(shape, _rank(indices, shape)))
    missing = total // b.Max(-b.ReduceProd(new_shape, keepdims=0), 1)
    sizes = b.Where(new_shape < 0, missing, new_shape)
    axes, divisors = b.Range(0, b.size(sizes, 0), 1), b.Max(sizes, 1)
    strides = reduced(b, "ReduceProd", b.Where(axes > b.Unsqueeze(axes, [1]), divisors, 1), [1])
    return positions / strides % divisors, sizes


@lowers("SparseReorder")
def reorder(
    b: Converter, indices: OnnxValue, values: OnnxValue, shape: OnnxValue
) -> tuple[OnnxValue, OnnxValue]:
    order = _ascending(b, _positions(b, indices, shape))
    return b.Gather(indices, order), b.Gather(values, order)


@lowers("SparseFillEmptyRows")
def fill_empty_rows(
    b: Converter, indices: OnnxValue, values: OnnxValue, shape: OnnxValue, default: OnnxValue
) -> tuple[OnnxValue, ...]:
    rows, count = b.Gather(indices, 0, axis=1), b.Gather(shape, 0)
    ones = b.full(b.shape(rows), 1, INT32)
    is_empty = b.ScatterElements(b.zeros([count], INT32), rows, ones) < 1
    empty = b.Squeeze(b.NonZero(is_empty), [0])
    is_first = b.cast(b.Range(0, b.size(indices, 1), 1) < 1, INT64)
    all_indices = b.Concat(indices, b.Unsqueeze(empty, [1]) * is_first, axis=0)
    all_values = b.Concat(values, b.Expand(default, b.shape(empty)), axis=0)
    order = _ascending(b, b.Concat(rows, empty, axis=0))
    moved = b.slice(_ascending(b, order), 0, 0, b.size(rows, 0))
    return b.Gather(all_indices, order), b.Gather(all_values, order), is_empty, moved


@lowers("SparseTensorDenseMatMul")
def sparse_matmul(
    b: Converter,
    indices: OnnxValue,
    values: OnnxValue,
    shape: OnnxValue,
    dense: OnnxValue,
    *,
    adjoint_a: bool,
    adjoint_b: bool,
) -> OnnxValue:
    dense = b.transpose(dense, [1, 0]) if adjoint_b else dense
    rows, inner = (b.Gather(indices, axis ^ adjoint_a, axis=1) for axis in (0, 1))
    zeros = b.zeros([b.items(shape, 2)[adjoint_a], b.size(dense, 1)], dense.dtype)
    return scatter_rows(b, zeros, rows, b.Unsqueeze(values, [1]) * b.Gather(dense, inner), "add")


@lowers("DenseToDenseSetOperation")
def set_operation(
    b: Converter, first: OnnxValue, second: OnnxValue, *, set_operation: str
) -> tuple[OnnxValue, ...]:
    both = b.Concat(first, second, axis=-1)
    size = b.size(both, -1)
    ordered = reversed_along(b, top_k(b, both, size)[0], [-1])
    numbers = b.Range(0, size, 1)
    is_new = (numbers < 1) | ~b.Equal(ordered, b.Gather(ordered, numbers - 1, axis=-1))
    in_first, in_second = (
        count_true(b, b.Equal(b.Unsqueeze(ordered, [-1]), b.Unsqueeze(x, [-2]))) > 0
        for x in (first, second)
    )
    operation = set_operation.lower()
    kept = {"a-b": ~in_second, "b-a": ~in_first, "intersection": in_first & in_second}
    require(operation in (*kept, "union"), f"the operation {set_operation!r} is unknown")
    return compacted(b, ordered, is_new if operation == "union" else is_new & kept[operation])


@lowers("CTCGreedyDecoder")
def greedy_decoder(
    b: Converter, logits: OnnxValue, lengths: OnnxValue, *, merge_repeated: bool, blank_index: int
) -> tuple[OnnxValue, ...]:
    by_example = b.transpose(logits, [1, 0, 2])
    best, steps = b.ArgMax(by_example, axis=2, keepdims=0), b.Range(0, b.size(logits, 0), 1)
    is_inside = steps < b.Unsqueeze(b.cast(lengths, INT64), [1])
    blank = blank_index + b.size(logits, 2) if blank_index < 0 else blank_index
    is_kept = is_inside & ~b.Equal(best, blank)
    if merge_repeated:
        is_kept &= (steps < 1) | ~b.Equal(best, b.Gather(best, steps - 1, axis=1))
    chosen = b.Where(is_inside, reduced(b, "ReduceMax", by_example, [2]), 0)
    return *compacted(b, best, is_kept), -reduced(b, "ReduceSum", chosen, [1], keep_dims=True)
