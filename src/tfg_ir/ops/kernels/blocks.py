"""Ops that move blocks between axes, and those that make or read diagonals."""

from __future__ import annotations

import math

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.array import padded, padding_pairs
from tfg_ir.ops.kernels.checks import (
    min_rank,
    ranked,
    require,
    reserve,
    scalar,
    valid_shape,
    vector,
)
from tfg_ir.ops.kernels.storage import zero_of, zeros
from tfg_ir.ops.kernels.table import kernel
from tfg_ir.ops.kernels.windows import from_channels_last, to_channels_last


@kernel("SpaceToDepth")
def space_to_depth(x: Array, *, block_size: int, data_format: str) -> Array:
    n, h, w, c = (x := to_channels_last(ranked(x, 4), data_format)).shape
    size = block_size
    require(h % size == w % size == 0, f"the image is not made of blocks of {size}")
    tiles = x.reshape(valid_shape((n, h // size, size, w // size, size, c))).swapaxes(2, 3)
    return from_channels_last(tiles.reshape(n, h // size, w // size, c * size**2), data_format)


@kernel("DepthToSpace")
def depth_to_space(x: Array, *, block_size: int, data_format: str) -> Array:
    n, h, w, c = (x := to_channels_last(ranked(x, 4), data_format)).shape
    size = block_size
    require(c % size**2 == 0, f"the depth is not a multiple of {size**2}")
    tiles = x.reshape(valid_shape((n, h, w, size, size, c // size**2))).swapaxes(2, 3)
    return from_channels_last(tiles.reshape(n, h * size, w * size, c // size**2), data_format)


def _block_sizes(x: Array, block_shape: Array) -> list[int]:
    blocks = vector(block_shape, "the block shape")
    require(min(blocks, default=1) >= 1, "a block must have a positive size")
    require(len(blocks) <= 4 and len(blocks) < x.ndim, "the block has too many axes")
    return blocks


@kernel("SpaceToBatchND")
def space_to_batch(x: Array, block_shape: Array, paddings: Array) -> Array:
    blocks = _block_sizes(x, block_shape)
    rank, rest = len(blocks), x.shape[len(blocks) + 1 :]
    pairs = [(0, 0), *padding_pairs(paddings, rank), *[(0, 0)] * len(rest)]
    x = padded(x, pairs, zero_of(x.dtype))
    require(not any(n % b for n, b in zip(x.shape[1:], blocks)), "the blocks do not fit")
    counts = [n // b for n, b in zip(x.shape[1:], blocks)]
    split = (size for pair in zip(counts, blocks) for size in pair)
    tiles = x.reshape(valid_shape((len(x), *split, *rest)))
    moved = np.moveaxis(tiles, range(2, 2 * rank + 1, 2), range(rank))
    return moved.reshape(len(x) * math.prod(blocks), *counts, *rest)


@kernel("BatchToSpaceND")
def batch_to_space(x: Array, block_shape: Array, crops: Array) -> Array:
    blocks = _block_sizes(x, block_shape)
    rank = len(blocks)
    batch, extra = divmod(len(x), math.prod(blocks))
    require(not extra, "the batch is not made of whole blocks")
    tiles = x.reshape(valid_shape((*blocks, batch, *x.shape[1:])))
    sizes = [n * b for n, b in zip(x.shape[1:], blocks)]
    moved = np.moveaxis(tiles, range(rank), range(2, 2 * rank + 1, 2))
    pairs = padding_pairs(crops, rank)
    require(all(sum(pair) <= n for pair, n in zip(pairs, sizes)), "the crops are too large")
    kept = (slice(before, n - after) for (before, after), n in zip(pairs, sizes))
    return moved.reshape(batch, *sizes, *x.shape[rank + 1 :])[(slice(None), *kept)]


@kernel("SpaceToBatch")
def image_to_batch(x: Array, paddings: Array, *, block_size: int) -> Array:
    return space_to_batch(ranked(x, 4), np.full(2, block_size), paddings)


@kernel("BatchToSpace")
def batch_to_image(x: Array, crops: Array, *, block_size: int) -> Array:
    return batch_to_space(ranked(x, 4), np.full(2, block_size), crops)


@kernel("Diag")
def diagonal_tensor(x: Array) -> Array:
    shape = reserve(min_rank(x, 1).shape * 2, x.dtype)
    return np.diag(x.ravel()).reshape(shape)


@kernel("DiagPart")
def tensor_diagonal(x: Array) -> Array:
    half = x.shape[: x.ndim // 2]
    require(half and x.shape == half * 2, f"the shape {list(x.shape)} is not square")
    return x.reshape([math.prod(half)] * 2).diagonal().reshape(half)


def _offset(k: Array | None, matrices: Array | None = None) -> int:
    if k is None:
        return 0
    require(k.ndim <= 1 and k.size in (1, 2), "k must be a scalar or a pair")
    offset = int(k.flat[0])
    require(k.flat[-1] == offset, "bands of several diagonals are not supported")
    if offset and matrices is not None:
        require(-matrices.shape[-2] < offset < matrices.shape[-1], "k is outside the matrix")
    return offset


@kernel("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def matrix_diagonal(x: Array, k: Array | None = None, padding: Array | None = None) -> Array:
    require(padding is None or not padding.ndim, "the padding must be a scalar")
    return np.diagonal(min_rank(x, 2), _offset(k, x), -2, -1)


@kernel("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def with_diagonal(x: Array, diagonal: Array, k: Array | None = None) -> Array:
    require(matrix_diagonal(x, k).shape == diagonal.shape, "the diagonal has the wrong shape")
    result, offset = x.copy(), _offset(k)
    if x.size:
        steps = np.arange(diagonal.shape[-1])
        result[..., steps + max(-offset, 0), steps + max(offset, 0)] = diagonal
    return result


@kernel("MatrixDiag")
def diagonal_matrix(diagonal: Array) -> Array:
    shape = (*min_rank(diagonal, 1).shape, diagonal.shape[-1])
    return with_diagonal(zeros(shape, diagonal.dtype), diagonal)


@kernel("MatrixDiagV2", "MatrixDiagV3")
def padded_diagonal_matrix(
    diagonal: Array, k: Array, num_rows: Array, num_cols: Array, padding: Array
) -> Array:
    offset, length = _offset(k), min_rank(diagonal, 1).shape[-1]
    least = length + max(-offset, 0), length + max(offset, 0)
    sizes = [scalar(num_rows, "the number of rows"), scalar(num_cols, "the number of columns")]
    if sizes == [-1, -1]:
        sizes = [max(least)] * 2
    sizes = [fewest if size == -1 else size for size, fewest in zip(sizes, least)]
    shape = reserve((*diagonal.shape[:-1], *sizes), diagonal.dtype)
    return with_diagonal(np.full(shape, ranked(padding, 0), diagonal.dtype), diagonal, k)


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
