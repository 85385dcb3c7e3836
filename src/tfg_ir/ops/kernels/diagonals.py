"""Ops that make or read diagonals, and bands of them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import min_rank, ranked, require, reserve, scalar
from tfg_ir.ops.kernels.storage import zero_of, zeros
from tfg_ir.ops.kernels.table import kernel

_LEFT = "LEFT_LEFT"
"""How the versions without `align` pack diagonals that are shorter than the longest."""


@kernel("Diag")
def diagonal_tensor(x: Array) -> Array:
    shape = reserve(min_rank(x, 1).shape * 2, x.dtype)
    return np.diag(x.ravel()).reshape(shape)


@kernel("DiagPart")
def tensor_diagonal(x: Array) -> Array:
    half = x.shape[: x.ndim // 2]
    require(half and x.shape == half * 2, f"the shape {list(x.shape)} is not square")
    return x.reshape([math.prod(half)] * 2).diagonal().reshape(half)


def _bounds(k: Array | None) -> tuple[int, int]:
    """Return the offsets of the lowest and the highest diagonal."""
    if k is None:
        return 0, 0
    require(k.ndim <= 1 and k.size in (1, 2), "k must be a scalar or a pair")
    require(k.flat[0] <= k.flat[-1], "the lowest diagonal is above the highest")
    return int(k.flat[0]), int(k.flat[-1])


class _Band(NamedTuple):
    """Where a band's elements lie, packed with a row for each diagonal, the highest first."""

    is_used: Array
    """Of the packed shape: whether a place holds an element, and not padding."""
    rows: Array
    columns: Array
    """The places in the matrix of the elements."""


def _band(x: Array, k: Array | None, align: str) -> _Band:
    (low, high), (height, width) = _bounds(k), min_rank(x, 2).shape[-2:]
    require(all(not n or -height < n < width for n in (low, high)), "k is outside the matrix")
    longest = min(height + min(high, 0), width - max(low, 0))
    reserve((high - low + 1, max(longest, 1)), np.int64)
    offsets = np.arange(high, low - 1, -1)[:, None]
    top, left = np.maximum(-offsets, 0), np.maximum(offsets, 0)
    lengths = np.minimum(height - top, width - left)
    above, below = (side == "RIGHT" for side in align.split("_"))
    steps = np.arange(longest) - np.where(offsets >= 0, above, below) * (longest - lengths)
    is_used = (steps >= 0) & (steps < lengths)
    rows, columns = (top + steps)[is_used], (left + steps)[is_used]
    return _Band(is_used[0] if low == high else is_used, rows, columns)


@kernel("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def matrix_diagonals(
    x: Array, k: Array | None = None, padding: Array | None = None, *, align: str = _LEFT
) -> Array:
    require(padding is None or not padding.ndim, "the padding must be a scalar")
    band = _band(x, k, align)
    result = zeros((*x.shape[:-2], *band.is_used.shape), x.dtype)
    if padding is not None:
        result[...] = padding
    result[..., band.is_used] = x[..., band.rows, band.columns]
    return result


@kernel("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def with_diagonals(
    x: Array, diagonals: Array, k: Array | None = None, *, align: str = _LEFT
) -> Array:
    band = _band(x, k, align)
    fits = diagonals.shape == (*x.shape[:-2], *band.is_used.shape)
    require(fits, "the diagonal has the wrong shape")
    result = x.copy()
    result[..., band.rows, band.columns] = diagonals[..., band.is_used]
    return result


@kernel("MatrixDiag")
def diagonal_matrix(diagonal: Array) -> Array:
    shape = (*min_rank(diagonal, 1).shape, diagonal.shape[-1])
    return with_diagonals(zeros(shape, diagonal.dtype), diagonal)


@kernel("MatrixDiagV2", "MatrixDiagV3")
def band_matrix(
    diagonals: Array,
    k: Array,
    num_rows: Array,
    num_cols: Array,
    padding: Array,
    *,
    align: str = _LEFT,
) -> Array:
    low, high = _bounds(k)
    rank = 1 if low == high else 2
    length = min_rank(diagonals, rank).shape[-1]
    least = length + max(-high, 0), length + max(low, 0)
    sizes = [scalar(num_rows, "the number of rows"), scalar(num_cols, "the number of columns")]
    if sizes == [-1, -1]:
        sizes = [max(least)] * 2
    sizes = [fewest if size == -1 else size for size, fewest in zip(sizes, least)]
    shape = reserve((*diagonals.shape[:-rank], *sizes), diagonals.dtype)
    filled = np.broadcast_to(ranked(padding, 0), shape)
    return with_diagonals(filled, diagonals, k, align=align)


@kernel("MatrixBandPart")
def band_part(x: Array, num_lower: Array, num_upper: Array) -> Array:
    rows, columns = min_rank(x, 2).shape[-2:]
    lower, upper = scalar(num_lower, "num_lower"), scalar(num_upper, "num_upper")
    require(lower <= rows and upper <= columns, "the band is wider than the matrix")
    if not x.size:
        return x
    inside = np.tri(rows, columns, columns if upper < 0 else upper, bool)
    if lower >= 0:
        inside &= ~np.tri(rows, columns, -lower - 1, bool)
    return np.where(inside, x, zero_of(x.dtype))
