"""Convolutions, as one matrix product for each position in the filter."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import ranked, require, reserve, vector
from tfg_ir.ops.kernels.storage import reshaped, splat, zeros
from tfg_ir.ops.kernels.table import Mode, kernel
from tfg_ir.ops.kernels.windows import Window, data_format_of, from_channels_last, to_channels_last

_F = TypeVar("_F", bound=Callable[..., Array])
WindowMaker = Callable[[Array, Array], Window]


def convolution(*names: str) -> Callable[[_F], _F]:
    """Declare a convolution's kernel. The function gets the data format, a factory of the window
    for an image and a filter, and then the inputs."""

    def declare(function: _F) -> _F:
        @kernel(*names, mode=Mode.NUMERIC)
        def run(
            *inputs: Array,
            strides: list[int],
            padding: str,
            data_format: str,
            dilations: list[int],
            explicit_paddings: Sequence[int] = (),
        ) -> Array:
            def window_for(x: Array, filters: Array) -> Window:
                require(filters.size, "the filter is empty")
                sizes = x.shape[1:-1], ranked(filters, x.ndim, "the filter").shape[:-2]
                return Window(*sizes, strides, padding, data_format, dilations, explicit_paddings)

            return function(data_format, window_for, *inputs)

        return function

    return declare


def _image(x: Array, data_format: str) -> Array:
    return to_channels_last(ranked(x, len(data_format)), data_format)


def _rows(x: Array) -> Array:
    return np.ascontiguousarray(x).reshape(-1, x.shape[-1])


def _groups(x: Array, filters: Array) -> list[tuple[slice, slice]]:
    """Return each group's channels in the input and in the output."""
    depth, width = filters.shape[-2:]
    count, rest = divmod(x.shape[-1], depth)
    fits = count and not rest and width % count == 0
    require(fits, f"a filter of {list(filters.shape)} does not fit {x.shape[-1]} channels")
    step = width // count
    return [
        (slice(i * depth, (i + 1) * depth), slice(i * step, (i + 1) * step)) for i in range(count)
    ]


@convolution("Conv2D", "Conv3D")
def convolve(data_format: str, window_for: WindowMaker, x: Array, filters: Array) -> Array:
    x = _image(x, data_format)
    window = window_for(x, filters)
    groups = _groups(x, filters)
    require(x.ndim == 4 or len(groups) == 1, "only Conv2D has groups")
    result = zeros((len(x), *window.output, filters.shape[-1]), x.dtype)
    for position, view in window.taps(window.pad(x), filters.shape[-1] // len(groups)):
        weights = np.ascontiguousarray(filters[position])
        for inputs, outputs in groups:
            _rows(result)[:, outputs] += _rows(view[..., inputs]) @ weights[:, outputs]
    return from_channels_last(result, data_format)


@kernel("Conv", mode=Mode.NUMERIC)
def convolve_batches(
    x: Array,
    filters: Array,
    *,
    strides: list[int],
    padding: str,
    explicit_paddings: list[int],
    data_format: str,
    dilations: list[int],
    batch_dims: int,
    groups: int,
) -> Array:
    """Convolve in two or three dimensions, with any number of batch axes."""
    require(filters.ndim in (4, 5) and batch_dims > 0, "the filter or the batch has a wrong rank")
    require(data_format == "CHANNELS_LAST", "TensorFlow's CPU kernel takes only CHANNELS_LAST")
    batch = ranked(x, batch_dims + filters.ndim - 1).shape[:batch_dims]
    require(x.shape[-1] == groups * filters.shape[-2], "the groups do not match the channels")
    layout = data_format_of(filters.ndim, is_first=False)
    options = strides, padding, layout, dilations or None, explicit_paddings
    images = reshaped(x, (math.prod(batch), *x.shape[batch_dims:]))
    require(filters.size, "the filter is empty")
    window = Window(images.shape[1:-1], filters.shape[:-2], *options)
    result = convolve(layout, lambda *_: window, images, filters)
    return result.reshape(*batch, *result.shape[1:])


@convolution("DepthwiseConv2dNative")
def convolve_depthwise(
    data_format: str, window_for: WindowMaker, x: Array, filters: Array
) -> Array:
    x = _image(x, data_format)
    window = _depthwise_window(window_for, x, filters)
    result = zeros((len(x), *window.output, *filters.shape[2:]), x.dtype)
    for position, view in window.taps(window.pad(x), filters.shape[3]):
        result += view[..., None] * filters[position]
    return from_channels_last(result.reshape(*result.shape[:3], filters[0, 0].size), data_format)


def _depthwise_window(window_for: WindowMaker, x: Array, filters: Array) -> Window:
    window = window_for(x, filters)
    require(filters.shape[2] == x.shape[3], "the filter and the input differ in depth")
    require(window.strides[0] == window.strides[1], "the two strides must be equal")
    # TensorFlow's own CPU kernel ignores them, and oneDNN's does not.
    require(window.dilations == [1, 1], "the effect of dilations depends on the platform")
    return window


def _input_like(sizes: Array, dy: Array, filters: Array, data_format: str) -> Array:
    shape = vector(sizes, "the input sizes")
    if len(shape) == 2 and dy.ndim == filters.ndim == 4:
        return splat(0, (len(dy), *shape, filters.shape[2]), dy.dtype)
    return _image(splat(0, reserve(shape, dy.dtype), dy.dtype), data_format)


def _check_gradient(dy: Array, x: Array, window: Window, depth: int) -> None:
    wanted = (len(x), *window.output, depth)
    require(dy.shape == wanted, f"the gradient has shape {list(dy.shape)}, not {list(wanted)}")


def _spread(x: Array, window: Window, work: int, part: Callable[[Any], Array]) -> Array:
    """Return the image that gets, under each position of the window, the part for that position."""
    result = zeros((len(x), *window.padded_image, x.shape[-1]), x.dtype)
    for position, view in window.taps(result, work):
        view += part(position).reshape(view.shape)
    return window.crop(result)


@convolution("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def convolve_transposed(
    data_format: str, window_for: WindowMaker, sizes: Array, filters: Array, dy: Array
) -> Array:
    dy = _image(dy, data_format)
    x = _input_like(sizes, dy, filters, data_format)
    window = window_for(x, filters)
    require(len(_groups(x, filters)) == 1, "groups are not supported")
    _check_gradient(dy, x, window, filters.shape[-1])
    rows = _rows(dy)
    result = _spread(x, window, dy.shape[-1], lambda at: rows @ filters[at].T)
    return from_channels_last(result, data_format)


@convolution("DepthwiseConv2dNativeBackpropInput")
def convolve_depthwise_transposed(
    data_format: str, window_for: WindowMaker, sizes: Array, filters: Array, dy: Array
) -> Array:
    dy = _image(dy, data_format)
    x = _input_like(sizes, dy, filters, data_format)
    window = _depthwise_window(window_for, x, filters)
    require(sizes.size == 4, "the input sizes must have 4 elements")
    _check_gradient(dy, x, window, filters[0, 0].size)
    rows = dy.reshape(-1, *filters.shape[2:])
    result = _spread(x, window, filters.shape[3], lambda at: (rows * filters[at]).sum(-1, x.dtype))
    return from_channels_last(result, data_format)


@convolution("Conv2DBackpropFilter", "Conv3DBackpropFilterV2")
def filter_gradient(
    data_format: str, window_for: WindowMaker, x: Array, sizes: Array, dy: Array
) -> Array:
    x, dy = _image(x, data_format), _image(dy, data_format)
    result = zeros(vector(sizes, "the filter sizes"), x.dtype)
    window = window_for(x, result)
    require(len(_groups(x, result)) == 1, "groups are not supported")
    _check_gradient(dy, x, window, result.shape[-1])
    rows = _rows(dy)
    for position, view in window.taps(window.pad(x), dy.shape[-1]):
        result[position] = _rows(view).T @ rows
    return result
