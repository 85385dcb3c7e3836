"""Ragged tensors. Each is its flat values, and the row splits of each ragged axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType, is_compatible
from tfg_ir.ops.kernels.array import concatenate
from tfg_ir.ops.kernels.checks import in_range, min_rank, ranked, require, reserve, scalar, vector
from tfg_ir.ops.kernels.indexing import gather_along
from tfg_ir.ops.kernels.lists import unwrapped
from tfg_ir.ops.kernels.reductions import counted_rows
from tfg_ir.ops.kernels.sparse import fill_empty_rows, places_in_rows
from tfg_ir.ops.kernels.storage import is_integer, zeros
from tfg_ir.ops.kernels.table import Mode, kernel


def splits_of(lengths: Any) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def _uniform_splits(shape: tuple[int, ...]) -> list[Array]:
    """Return the row splits of each axis of a dense tensor but the first."""
    return [np.arange(math.prod(shape[:axis]) + 1) * shape[axis] for axis in range(1, len(shape))]


def row_lengths(splits: Array, total: int) -> Array:
    """Return the length of each row, or raise unless the rows hold `total` values."""
    lengths = np.diff(ranked(splits, 1, "the row splits").astype(np.int64))
    is_valid = len(splits) and splits[0] == 0 and splits[-1] == total and (lengths >= 0).all()
    require(is_valid, "the row splits do not partition the values")
    return lengths


def _nested_lengths(splits: Sequence[Array], values: Array) -> list[Array]:
    totals = [*(inner.size - 1 for inner in splits[1:]), len(min_rank(values, 1, "the values"))]
    return list(map(row_lengths, splits, totals))


@kernel("RaggedRange", mode=Mode.NUMERIC)
def ragged_range(*bounds: Array, T: DType) -> tuple[Array, Array]:
    shapes = {x.shape for x in bounds} - {()}
    require(len(shapes) <= 1 and max(x.ndim for x in bounds) <= 1, "the shapes do not match")
    reserve(max(shapes, default=()), "V64")
    starts, limits, deltas = np.broadcast_arrays(*(np.atleast_1d(x) for x in bounds))
    require(deltas.all(), "a step is zero")
    if is_integer(starts):
        counts = np.maximum(-((starts.astype(object) - limits) // deltas), 0)
    else:
        counts = np.maximum(np.ceil((limits - starts) / deltas), 0)
        require(np.isfinite([starts, limits, deltas, counts]).all(), "a range is not finite")
    reserve([sum(map(int, counts))], np.int64)
    splits = splits_of(counts := counts.astype(np.int64))
    values = np.repeat(deltas, counts)
    if is_integer(starts):
        return splits, np.repeat(starts, counts) + places_in_rows(counts)[1] * values
    # TensorFlow adds the step again and again, which rounds otherwise than a product does.
    for row in np.flatnonzero(counts):
        part = values[splits[row] : splits[row + 1]]
        part[0] = starts[row]
        np.cumsum(part, out=part)
    return splits, values


@kernel("RaggedGather")
def gather(
    splits: list[Array], values: Array, indices: Array, *, OUTPUT_RAGGED_RANK: int
) -> tuple[list[Array], Array]:
    rank = indices.ndim - 1 + len(splits)
    require(rank == OUTPUT_RAGGED_RANK, f"the result has a ragged rank of {rank}")
    reserve([math.prod(filter(None, indices.shape))], np.int64)
    nested = _nested_lengths(splits, values)
    chosen = in_range(indices, len(nested[0])).ravel()
    results = _uniform_splits(indices.shape)
    for starts, lengths in zip(splits, nested):
        rows, columns = places_in_rows(lengths[chosen])
        results.append(splits_of(lengths[chosen]))
        chosen = starts[chosen][rows] + columns
    return results if indices.ndim else results[1:], gather_along(values, chosen, 0, 0)


def _coordinates(nested: Sequence[Array]) -> tuple[list[Array], list[int]]:
    """Return the place of each value along each axis, and the sizes that hold them all."""
    places = [np.arange(len(nested[0]))]
    for lengths in nested:
        rows, columns = places_in_rows(lengths)
        reserve((len(rows), len(places) + 1), np.int64)
        places = [*(place[rows] for place in places), columns]
    return places, [len(nested[0]), *(int(lengths.max(initial=0)) for lengths in nested)]


def _lengths_of_partitions(parts: list[Array], kinds: list[str], total: int) -> list[Array]:
    require(len(parts) == len(kinds), "there must be a type for each partition")
    count = None
    if kinds[0] == "FIRST_DIM_SIZE":
        count, parts, kinds = scalar(parts[0], "the number of rows"), parts[1:], kinds[1:]
        require(kinds[:1] == ["VALUE_ROWIDS"], "FIRST_DIM_SIZE must be followed by VALUE_ROWIDS")
    nested = []
    for part, kind in zip(parts, kinds):
        if kind == "ROW_SPLITS":
            lengths = row_lengths(part, int(part.max(initial=0)))
            require(count in (None, len(lengths)), "the row splits do not partition the values")
        else:
            require(kind == "VALUE_ROWIDS" and count is not None, f"{kind} is not supported here")
            lengths = zeros([count or 0], np.int64)
            rows = in_range(ranked(part, 1, "the row IDs"), len(lengths), "row")
            require((np.diff(rows) >= 0).all(), "the row IDs are not sorted")
            np.add.at(lengths, rows, 1)
        nested.append(lengths)
        count = int(lengths.sum())
    require(count == total, "the partitions do not match the values")
    return nested


@kernel("RaggedTensorToTensor")
def to_dense(
    shape: Array, values: Array, default: Array, parts: list[Array], *, row_partition_types: Any
) -> Array:
    nested = _lengths_of_partitions(parts, row_partition_types, len(min_rank(values, 1)))
    places, natural = _coordinates(nested)
    natural += values.shape[1:]
    given = vector(shape, "the shape", len(natural)) if shape.ndim else [int(shape)] * len(natural)
    sizes = reserve((n if size == -1 else size for size, n in zip(given, natural)), values.dtype)
    fits = sizes[len(places) :] == values.shape[1:] and (shape.ndim or shape == -1)
    require(fits, "the shape does not fit")
    # TensorFlow compares the axes of the default from the front, and broadcasts from the back.
    declared = [None if n == 1 else n for n in default.shape]
    inner, rank = values.shape[1:], default.ndim
    fits = is_compatible(declared, inner[:rank]) and is_compatible(
        declared, inner[::-1][:rank][::-1]
    )
    require(fits, f"a default of shape {list(default.shape)} does not fit the values")
    result = np.broadcast_to(default, sizes).copy()
    kept = np.all([place < size for place, size in zip(places, sizes)], 0)
    result[tuple(place[kept] for place in places)] = values[kept]
    return result


@kernel("RaggedTensorToSparse")
def to_sparse(splits: list[Array], values: Array) -> tuple[Array, Array, Array]:
    places, sizes = _coordinates(_nested_lengths(splits, values))
    reserve((values.size, len(places) + values.ndim), np.int64)
    rows, *inner = np.unravel_index(np.arange(values.size), np.maximum(values.shape, 1))
    indices = np.stack([*(place[rows] for place in places), *inner], 1)
    return indices, values.ravel(), np.array([*sizes, *values.shape[1:]])


@kernel("RaggedFillEmptyRows")
def fill_empty_ragged_rows(rows: Array, values: Array, count: Array, default: Array) -> Any:
    shape = ranked(count, 0, "the number of rows")[None]
    indices, *rest = fill_empty_rows(ranked(rows, 1)[:, None], values, shape, default)
    return indices[:, 0], *rest


@kernel("RaggedBincount", mode=Mode.NUMERIC)
def bincount(
    splits: Array, values: Array, size: Array, weights: Array, *, binary_output: bool
) -> Array:
    lengths = row_lengths(splits, len(ranked(values, 1, "the values")))
    rows = places_in_rows(lengths)[0]
    return counted_rows(len(lengths), rows, values, size, weights, binary_output)


@dataclass(frozen=True, eq=False)
class RaggedValue:
    """What a variant holds, so that a list or a loop can carry a ragged tensor."""

    splits: list[Array]
    values: Array

    def row(self, start: int, stop: int) -> RaggedValue:
        """Return the part from `start` to `stop` along the first axis."""
        splits = []
        for level in self.splits:
            splits.append(level[start : stop + 1] - level[start])
            start, stop = level[start], level[stop]
        return RaggedValue(splits, self.values[start:stop])

    def __len__(self) -> int:
        return len(self.splits[0]) - 1 if self.splits else len(min_rank(self.values, 1))


@kernel("RaggedTensorToVariant")
def to_variant(splits: list[Array], values: Array, *, batched_input: bool) -> Array:
    if splits:
        _nested_lengths(splits, values)
    if not batched_input:
        result = np.empty((), object)
        result[()] = RaggedValue(splits, values)
        return result
    count = len(RaggedValue(splits, values))
    result = np.empty(reserve([count], "V256"), object)
    inner = RaggedValue(splits[1:], values)
    for i in range(count):
        row = inner.row(*splits[0][i : i + 2]) if splits else RaggedValue([], values[i, ...])
        result[i] = row
    return result


@kernel("RaggedTensorFromVariant")
def from_variant(
    encoded: Array,
    *,
    input_ragged_rank: int,
    output_ragged_rank: int,
    Tvalues: DType,
    Tsplits: DType,
) -> tuple[list[Array], Array]:
    reserve(encoded.shape, "V256")
    rank = input_ragged_rank
    if rank == -1:
        rank = max(output_ragged_rank - encoded.ndim, 0) if output_ragged_rank else 0
    is_dense = rank == output_ragged_rank == 0
    require(is_dense or rank + encoded.ndim == output_ragged_rank, "the ragged ranks do not match")
    parts = [unwrapped(encoded[(*at, ...)], RaggedValue) for at in np.ndindex(encoded.shape)]
    for part in parts:
        require(len(part.splits) == rank, f"a tensor has a ragged rank of {len(part.splits)}")
        fits = part.values.dtype == Tvalues.numpy
        require(fits and all(s.dtype == Tsplits.numpy for s in part.splits), "the dtypes differ")
    if not encoded.ndim:
        return parts[0].splits, parts[0].values
    if not parts:
        values = zeros([0], Tvalues.numpy)
    elif is_dense:
        require(encoded.ndim == 1, "only a vector of dense tensors can be stacked")
        return [], concatenate([part.values[None] for part in parts], 0)
    else:
        filled = [part.values for part in parts if len(min_rank(part.values, 1))]
        values = concatenate(filled or [parts[0].values], 0)
    splits = _uniform_splits(encoded.shape)
    splits.append(splits_of([len(part) for part in parts]))
    for level in range(rank):
        lengths = [np.diff(part.splits[level]) for part in parts]
        splits.append(splits_of(np.concatenate([np.zeros(0, np.int64), *lengths])))
    return splits[:output_ragged_rank], values
