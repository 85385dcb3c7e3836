"""Ops that cross features: each row of the result has every choice of a value from each feature."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import chain, pairwise, product
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import STRING, DType
from tfg_ir.ops.kernels.checks import ranked, require, reserve, scalar, vector
from tfg_ir.ops.kernels.fingerprint import MASK, fingerprint64
from tfg_ir.ops.kernels.hashing import chained
from tfg_ir.ops.kernels.ragged import row_lengths, splits_of
from tfg_ir.ops.kernels.sparse import checked_positions, sparse_rows
from tfg_ir.ops.kernels.strings import joined, string_array
from tfg_ir.ops.kernels.table import kernel

_Feature = Sequence[Array]
"""The values of each row."""
_Choice = tuple[int | bytes, ...]
_ROW_BYTES = "V128"


def _cut(values: Array, splits: Array) -> _Feature:
    return [values[start:stop] for start, stop in pairwise(splits)]


def _ragged(values: Array, splits: Array) -> _Feature:
    reserve(row_lengths(splits, len(ranked(values, 1))).shape, _ROW_BYTES)
    return _cut(values, splits)


def _sparse(indices: Array, values: Array, shape: Array) -> _Feature:
    (count,) = reserve(vector(shape, "a dense shape", 2)[:1], _ROW_BYTES)
    checked_positions(indices, values, shape)
    require((np.diff(indices[:, 0]) >= 0).all(), "the rows are out of order")
    return _cut(values, np.searchsorted(indices[:, 0], np.arange(count + 1)))


def _dense(x: Array) -> _Feature:
    reserve(ranked(x, 2, "a dense feature").shape[:1], _ROW_BYTES)
    return list(x)


def _crosses(features: Iterator[_Feature]) -> tuple[list[int], list[_Choice]]:
    """Return how many choices each row has, and all the choices."""
    columns: list[_Feature] = []
    for feature in features:
        columns.append(feature)
        require(len(feature) == len(columns[0]), "the features differ in their batch size")
        reserve((len(columns), len(feature)), _ROW_BYTES)
    require(columns, "there are no features")
    lengths = [math.prod(map(len, row)) for row in zip(*columns)]
    reserve((sum(lengths), len(columns)), "V64")
    return lengths, [c for row in zip(*columns) for c in product(*(x.tolist() for x in row))]


def _spelled(chosen: list[_Choice], separator: bytes) -> Array:
    parts = ([b"%d" % item if isinstance(item, int) else item for item in c] for c in chosen)
    return string_array((joined(part, separator) for part in parts), [len(chosen)])


def _values(chosen: list[_Choice], dtype: DType, buckets: int, key: int) -> Array:
    if dtype is STRING:
        return _spelled(chosen, b"_X_")
    numbers = ([n & MASK if isinstance(n, int) else fingerprint64(n) for n in c] for c in chosen)
    hashes = [reduce(chained, row, key & MASK) % (buckets or 2**63 - 1) for row in numbers]
    return np.array(hashes, np.int64)


def _sparse_cross(
    inputs: Sequence[list[Array]], values_of: Callable[[list[_Choice]], Array]
) -> tuple[Array, Array, Array]:
    require(len(inputs[0]) == len(inputs[1]), "each sparse feature must have indices and values")
    lengths, chosen = _crosses(chain(map(_sparse, *inputs[:3]), map(_dense, inputs[3])))
    indices, shape = sparse_rows(lengths)
    return indices, values_of(chosen), shape


@kernel("SparseCross")
def cross(
    *inputs: list[Array], out_type: DType, internal_type: DType, num_buckets: int, hash_key: int
) -> tuple[Array, Array, Array]:
    are_strings = all(x.dtype.kind == "O" for x in (*inputs[1], *inputs[3]))
    require(are_strings or internal_type is not STRING, "the features must all be strings")
    return _sparse_cross(inputs, lambda chosen: _values(chosen, out_type, num_buckets, hash_key))


@kernel("SparseCrossV2")
def cross_with_separator(*inputs: Any) -> tuple[Array, Array, Array]:
    separator = scalar(inputs[4], "the separator")
    return _sparse_cross(inputs, lambda chosen: _spelled(chosen, separator))


@kernel("RaggedCross")
def ragged_cross(
    *inputs: list[Array],
    input_order: str,
    out_values_type: DType,
    out_row_splits_type: DType,
    num_buckets: int,
    hash_key: int,
) -> tuple[Array, Array]:
    """Cross ragged, sparse and dense features, in the order of their initials in `input_order`."""
    kinds = "RRSSSD"
    fits = all(len(given) == input_order.count(kind) for given, kind in zip(inputs, kinds))
    require(fits and set(input_order) <= set(kinds), "input_order does not match the inputs")
    require(all(x.dtype == out_row_splits_type.numpy for x in inputs[1]), "the dtypes differ")
    pending: dict[str, Iterator[_Feature]] = {
        "R": map(_ragged, *inputs[:2]),
        "S": map(_sparse, *inputs[2:5]),
        "D": map(_dense, inputs[5]),
    }
    lengths, chosen = _crosses(next(pending[kind]) for kind in input_order)
    return _values(chosen, out_values_type, num_buckets, hash_key), splits_of(lengths)
