"""Ops that move blocks between axes."""

from __future__ import annotations

import math

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.array import padded, padding_pairs
from tfg_ir.ops.kernels.checks import (
    ranked,
    require,
    valid_shape,
    vector,
)
from tfg_ir.ops.kernels.storage import zero_of
from tfg_ir.ops.kernels.table import kernel
from tfg_ir.ops.kernels.windows import from_channels_last, to_channels_last


@kernel("SpaceToDepth")
def space_to_depth(x: Array, *, block_size: int, data_format: str) -> Array:
    n, h, w, c = (x := to_channels_last(ranked(x, 4), data_format)).shape
    size = block_size
    require(h % size == w % size == 0, f"the height and the width must be multiples of {size}")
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
    require(
        not any(n % b for n, b in zip(x.shape[1:], blocks)),
        "each padded size must be a multiple of its block size",
    )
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
    require(not extra, "the batch size must be a multiple of the block size")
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
