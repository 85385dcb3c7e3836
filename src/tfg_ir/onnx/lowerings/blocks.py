"""Moving blocks between space, depth and the batch."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, OnnxValue
from tfg_ir.onnx.table import family, lowers
from tfg_ir.ops.kernels.windows import is_channels_first


@lowers("SpaceToDepth")
def space_to_depth(b: Converter, x: OnnxValue, *, block_size: int, data_format: str) -> OnnxValue:
    if is_channels_first(data_format):
        return b.SpaceToDepth(x, blocksize=block_size)
    k = block_size
    n, height, width, depth = (b.size(x, axis) for axis in range(4))
    blocks = b.reshape(x, [n, height // k, k, width // k, depth * k])
    moved = b.transpose(blocks, [0, 1, 3, 2, 4])
    return b.reshape(moved, [n, height // k, width // k, depth * k * k])


@lowers("DepthToSpace")
def depth_to_space(b: Converter, x: OnnxValue, *, block_size: int, data_format: str) -> OnnxValue:
    if is_channels_first(data_format):
        return b.DepthToSpace(x, blocksize=block_size)
    k = block_size
    n, height, width, depth = (b.size(x, axis) for axis in range(4))
    moved = b.transpose(b.reshape(x, [n, height, width, k, depth // k]), [0, 1, 3, 2, 4])
    return b.reshape(moved, [n, height * k, width * k, depth // (k * k)])


def _to_batch(b: Converter, x: OnnxValue, block: Sequence[Int], paddings: OnnxValue) -> OnnxValue:
    count = len(block)
    amounts, rest = b.items(paddings, 2 * count), [0] * (x.rank - count - 1)
    if any(n != 0 for n in amounts):
        x = b.Pad(x, [0, *amounts[::2], *rest, 0, *amounts[1::2], *rest])
    n, *sizes = b.sizes(x)
    reduced, rest_sizes = [size // k for size, k in zip(sizes, block)], sizes[count:]
    blocks = b.reshape(
        x, [n, *(size for pair in zip(reduced, block) for size in pair), *rest_sizes]
    )
    spatial = range(1, 2 * count + 1)
    order = [*spatial[1::2], 0, *spatial[::2], *range(spatial.stop, blocks.rank)]
    return b.reshape(b.transpose(blocks, order), [n * prod(block), *reduced, *rest_sizes])


def _to_space(b: Converter, x: OnnxValue, block: Sequence[Int], crops: OnnxValue) -> OnnxValue:
    count = len(block)
    batch, *sizes = b.sizes(x)
    n, whole = batch // prod(block), [size * k for size, k in zip(sizes, block)]
    blocks = b.reshape(x, [*block, n, *sizes])
    paired = (axis for i in range(count) for axis in (count + 1 + i, i))
    order = [count, *paired, *range(2 * count + 1, blocks.rank)]
    y = b.reshape(b.transpose(blocks, order), [n, *whole, *sizes[count:]])
    amounts = b.items(crops, 2 * count)
    if all(amount == 0 for amount in amounts):
        return y
    stops = [size - amount for size, amount in zip(whole, amounts[1::2])]
    return b.Slice(y, amounts[::2], stops, list(range(1, count + 1)))


family(
    SpaceToBatchND=lambda b, x, block, paddings: _to_batch(b, x, b.items(block), paddings),
    BatchToSpaceND=lambda b, x, block, crops: _to_space(b, x, b.items(block), crops),
    SpaceToBatch=lambda b, x, pads, *, block_size: _to_batch(b, x, [block_size] * 2, pads),
    BatchToSpace=lambda b, x, crops, *, block_size: _to_space(b, x, [block_size] * 2, crops),
)
