"""Pooling, and the other ops that slide a window without weights to multiply."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from tfg_ir.ir.types import DType
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, OnnxValue, require
from tfg_ir.onnx.lowerings.windows import (
    Sliding,
    from_channels_first,
    padded,
    to_channels_first,
    with_rank,
    zero_padding,
)
from tfg_ir.onnx.table import lowers
from tfg_ir.ops.kernels.storage import lowest_finite
from tfg_ir.ops.kernels.windows import is_channels_first, same_padding, spatial


def _lowest(dtype: DType) -> Any:
    return lowest_finite(dtype, dtype.numpy)


def _sliding(
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    data_format: str = "NHWC",
    explicit_paddings: Sequence[int] = (),
) -> Sliding:
    size = spatial(ksize, data_format, 1, "window sizes")
    return Sliding.of(size, strides, padding, data_format, (), explicit_paddings)


@lowers("MaxPool MaxPool3D")
def max_pool(
    b: Converter,
    x: OnnxValue,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    data_format: str,
    explicit_paddings: Sequence[int] = (),
) -> OnnxValue:
    axis = 1 if is_channels_first(data_format) else len(data_format) - 1
    if len(ksize) == len(data_format) and 1 < ksize[axis] == prod(ksize) and ksize == strides:
        sizes = b.sizes(with_rank(x, len(ksize)))
        sizes[axis : axis + 1] = sizes[axis] // ksize[axis], ksize[axis]
        return b.ReduceMax(b.reshape(x, sizes), axes=[axis + 1], keepdims=0)
    x = to_channels_first(b, x, data_format)
    sliding = _sliding(ksize, strides, padding, data_format, explicit_paddings)
    if padding == "VALID" and (found := zero_padding(x)):
        # Zeros around a Relu's output change no maximum, if each window reaches the image.
        image, pads = found
        fits = all(n < size for pair, size in zip(pads, sliding.size) for n in pair)
        if fits and image.node is not None and image.node.op == "Relu":
            x, sliding = image, replace(sliding, explicit=pads)
    attributes, pads = sliding.attributes(b, x)
    y = b.MaxPool(padded(b, x, pads, _lowest(x.dtype)), **attributes)
    return from_channels_first(b, y, data_format)


@lowers("MaxPoolV2")
def max_pool_of_inputs(
    b: Converter,
    x: OnnxValue,
    ksize: OnnxValue,
    strides: OnnxValue,
    *,
    padding: str,
    data_format: str,
) -> OnnxValue:
    size, steps = b.ints(ksize, "the window"), b.ints(strides, "the strides")
    return max_pool(b, x, ksize=size, strides=steps, padding=padding, data_format=data_format)


@lowers("MaxPoolWithArgmax")
def max_pool_with_argmax(
    b: Converter,
    x: OnnxValue,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    include_batch_in_index: bool,
) -> tuple[OnnxValue, OnnxValue]:
    x = to_channels_first(b, x)
    _, channels, height, width = b.sizes(x)
    attributes, pads = _sliding(ksize, strides, padding).attributes(b, x)
    image = padded(b, x, pads, _lowest(x.dtype))
    y, index = b.op_outputs("MaxPool", 2, image, **attributes)
    # ONNX counts the elements of the whole batch, with the channels first.
    rows, columns = b.sizes(image)[2:]
    plane, pixel = index // (rows * columns), index % (rows * columns)
    if pads:
        (top, _), (left, _) = pads
        pixel = b.Max(pixel // columns - top, 0) * width + b.Max(pixel % columns - left, 0)
    if include_batch_in_index:
        pixel += plane // channels * (height * width)
    return from_channels_first(b, y), from_channels_first(b, pixel * channels + plane % channels)


@lowers("AvgPool AvgPool3D")
def average_pool(
    b: Converter,
    x: OnnxValue,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    data_format: str,
) -> OnnxValue:
    x = to_channels_first(b, x, data_format)
    sliding = _sliding(ksize, strides, padding, data_format)
    if padding == "VALID" and x.dims[2:] == tuple(sliding.size):
        return from_channels_first(b, b.GlobalAveragePool(x), data_format)
    attributes, pads = sliding.attributes(b, x)
    y = b.AveragePool(padded(b, x, pads), **attributes)
    if pads:  # which must not count
        ones = b.full([1, 1, *b.sizes(x)[2:]], 1, x.dtype)
        y /= b.AveragePool(padded(b, ones, pads), **attributes)
    return from_channels_first(b, y, data_format)


def _patches(b: Converter, x: OnnxValue, sliding: Sliding, outside: Any = None) -> OnnxValue:
    """Return the windows of an image whose channels are last. Each spatial axis becomes two: the
    window's position, and the position in it."""
    x = padded(b, x, sliding.pads(b, b.sizes(x)[1:-1]), outside, first=1)
    for i in reversed(range(x.rank - 2)):
        size, step, rate = sliding.size[i], sliding.strides[i], sliding.dilations[i]
        sizes = b.sizes(x)
        length = sizes[i + 1]
        if (size, rate) == (step, 1) and isinstance(length, int) and length % step == 0:
            x = b.reshape(x, [*sizes[: i + 1], length // step, size, *sizes[i + 2 :]])
        else:
            starts = b.Range(0, length - sliding.spans[i] + 1, step)
            places = b.Unsqueeze(starts, [1]) + b.Range(0, size * rate, rate)
            x = b.Gather(x, places, axis=i + 1)
    return x


@lowers("Dilation2D")
def dilate(
    b: Converter,
    x: OnnxValue,
    filters: OnnxValue,
    *,
    strides: list[int],
    rates: list[int],
    padding: str,
) -> OnnxValue:
    require(x.dtype.is_float or padding == "VALID", "only floats are exported with SAME padding")
    size = b.sizes(with_rank(filters, 3))[:2]
    sliding = Sliding.of(size, strides, padding, dilations=rates)
    sums = _patches(b, with_rank(x, 4), sliding, -np.inf) + b.Unsqueeze(filters, [1])
    return b.Max(b.ReduceMax(sums, axes=[2, 4], keepdims=0), _lowest(x.dtype))


@lowers("ExtractImagePatches ExtractVolumePatches")
def patches(
    b: Converter,
    x: OnnxValue,
    *,
    ksizes: list[int],
    strides: list[int],
    rates: Sequence[int] = (),
    padding: str,
) -> OnnxValue:
    layout = "NHWC" if b.node.is_a("ExtractImagePatches") else "NDHWC"
    size = spatial(ksizes, layout, 1, "window sizes")
    x, sliding = with_rank(x, len(layout)), Sliding.of(size, strides, padding, layout, rates)
    for length, span, step in zip(x.dims[1:], size, sliding.strides) if padding == "SAME" else ():
        # Of the sizes that are unknown, a multiple of the stride leaves the widest gap.
        pads = same_padding(length if isinstance(length, int) else step, span, step, len(size))
        require(pads, "3-D patches with gaps between them are exported only with VALID padding")
    y = _patches(b, x, sliding)
    last = y.rank - 1
    y = b.transpose(y, [0, *range(1, last, 2), *range(2, last, 2), last])
    sizes: list[Int] = b.sizes(y)
    return b.reshape(y, [*sizes[: len(size) + 1], prod(size) * sizes[-1]])
