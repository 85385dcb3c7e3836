"""Ragged tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from tfg_ir.ir.types import INT64
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, OnnxValue, require
from tfg_ir.onnx.lowerings.indexing import largest, scatter_rows
from tfg_ir.onnx.lowerings.reductions import count_true
from tfg_ir.onnx.table import lowers


def row_splits(b: Converter, lengths: OnnxValue) -> OnnxValue:
    return b.CumSum(b.Concat([0], lengths, axis=0), 0)


def _counted(b: Converter, numbers: OnnxValue, size: Int) -> OnnxValue:
    """Return how often each number below `size` occurs."""
    return scatter_rows(
        b, b.zeros([size], INT64), numbers, b.full(b.shape(numbers), 1, INT64), "add"
    )


def _places(b: Converter, splits: OnnxValue) -> tuple[OnnxValue, OnnxValue]:
    """Return the row and the column of each value."""
    splits = b.cast(splits, INT64)
    total = b.Gather(splits, -1)
    rows = b.slice(b.CumSum(_counted(b, b.slice(splits, 0, 1), total + 1), 0), 0, 0, -1)
    return rows, b.Range(0, total, 1) - b.Gather(splits, rows)


@lowers("RaggedRange")
def ragged_range(b: Converter, *bounds: OnnxValue) -> tuple[OnnxValue, OnnxValue]:
    shape = b.shape(b.reshape(reduce(b.Add, bounds), [-1]))
    starts, limits, deltas = (b.Expand(x, shape) for x in bounds)
    if starts.dtype.is_float:
        counts = b.Ceil((limits - starts) / deltas)
    else:
        counts = (limits - starts + deltas - b.Sign(deltas)) / deltas
    splits = row_splits(b, b.Max(b.cast(counts, INT64), 0))
    rows, columns = _places(b, splits)
    return splits, b.Gather(starts, rows) + b.cast(columns, starts.dtype) * b.Gather(deltas, rows)


@lowers("RaggedGather")
def ragged_gather(
    b: Converter, nested: list[OnnxValue], values: OnnxValue, indices: OnnxValue
) -> tuple[list[OnnxValue], OnnxValue]:
    sizes, chosen = b.sizes(indices), b.cast(b.reshape(indices, [-1]), INT64)
    # The later axes of the indices become rows of one length.
    result = [b.Range(0, math.prod(sizes[:i]) + 1, 1) * sizes[i] for i in range(1, len(sizes))]
    for splits in (b.cast(each, INT64) for each in nested):
        starts = b.Gather(splits, chosen)
        result.append(row_splits(b, b.Gather(splits, chosen + 1) - starts))
        rows, columns = _places(b, result[-1])
        chosen = b.Gather(starts, rows) + columns
    return result[0 if sizes else 1 :], b.Gather(values, chosen)


def _coordinates(
    b: Converter, kinds: Sequence[str], parts: Sequence[OnnxValue]
) -> tuple[list[OnnxValue], list[Int]]:
    """Return each value's index along each ragged axis, and the sizes that would hold them all."""
    is_sized = kinds[0] == "FIRST_DIM_SIZE"
    count = b.items(parts[0], 1)[0] if is_sized else b.size(parts[0], 0) - 1
    coordinates, sizes = [b.Range(0, count, 1)], [count]
    for kind, splits in list(zip(kinds, parts))[is_sized:]:
        require(kind in ("ROW_SPLITS", "VALUE_ROWIDS"), f"a partition by {kind} is not exported")
        if kind == "VALUE_ROWIDS":
            splits = row_splits(b, _counted(b, splits, b.size(coordinates[0], 0)))
        rows, columns = _places(b, splits)
        coordinates = [*(b.Gather(each, rows) for each in coordinates), columns]
        sizes.append(largest(b, columns + 1))
    return coordinates, sizes


def _as_indices(b: Converter, coordinates: Sequence[OnnxValue]) -> OnnxValue:
    return b.Concat(*(b.Unsqueeze(each, [1]) for each in coordinates), axis=1)


@lowers("RaggedTensorToTensor")
def ragged_to_dense(
    b: Converter,
    shape: OnnxValue,
    values: OnnxValue,
    default: OnnxValue,
    parts: list[OnnxValue],
    *,
    row_partition_types: list[str],
) -> OnnxValue:
    coordinates, sizes = _coordinates(b, row_partition_types, parts)
    inner, indices = b.sizes(values)[1:], _as_indices(b, coordinates)
    if shape.rank:
        given = b.items(shape, len(sizes) + len(inner))
        sizes = [b.where(wanted < 0, size, wanted) for wanted, size in zip(given, sizes)]
        is_kept = count_true(b, indices >= sizes) < 1
        indices, values = (b.Compress(x, is_kept, axis=0) for x in (indices, values))
    return b.ScatterND(b.full([*sizes, *inner], default, values.dtype), indices, values)


@lowers("RaggedTensorToSparse")
def ragged_to_sparse(
    b: Converter, nested: list[OnnxValue], values: OnnxValue
) -> tuple[OnnxValue, ...]:
    coordinates, sizes = _coordinates(b, ["ROW_SPLITS"] * len(nested), nested)
    for size in b.sizes(values)[1:]:
        numbers, divisor = b.Range(0, b.size(coordinates[0], 0) * size, 1), b.maximum(size, 1)
        coordinates = [
            *(b.Gather(each, numbers / divisor) for each in coordinates),
            numbers % divisor,
        ]
        sizes.append(size)
    return _as_indices(b, coordinates), b.reshape(values, [-1]), b.tensor(sizes, INT64)
