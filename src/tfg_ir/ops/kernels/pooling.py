"""Pooling, and the other ops that slide a window without weights to multiply."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType
from tfg_ir.ops.kernels.checks import ranked, require, require_no_nan, reserve, vector
from tfg_ir.ops.kernels.storage import lowest_finite, zeros
from tfg_ir.ops.kernels.table import Mode, kernel
from tfg_ir.ops.kernels.windows import Window, from_channels_last, spatial, to_channels_last


def _largest(views: Any, dtype: DType) -> Array:
    """Return the maximum of the views, starting from the lowest finite value as TensorFlow does."""
    first = next(views)
    result: Array = reduce(np.maximum, views, np.maximum(first, lowest_finite(dtype, first.dtype)))
    require_no_nan(result)
    return result


@kernel("MaxPool", "MaxPool3D", mode=Mode.NUMERIC)
def max_pool(
    x: Array,
    *,
    T: DType,
    ksize: list[int],
    strides: list[int],
    padding: str,
    data_format: str,
    explicit_paddings: Sequence[int] = (),
) -> Array:
    x = to_channels_last(ranked(x, len(data_format)), data_format)
    size = spatial(ksize, data_format, 1, "window sizes")
    window = Window(x.shape[1:-1], size, strides, padding, data_format, None, explicit_paddings)
    require(all(max(p) < n for p, n in zip(window.paddings, size)), "a padding is too large")
    require(x.shape[-1], "the input has no channels")
    taps = window.taps(window.pad(x, lowest_finite(T, x.dtype)))
    result = _largest((view for _, view in taps), T)
    if (x.ndim == 5 or T.name == "bfloat16") and np.isneginf(x).any():
        # Of oneDNN's kernel and Eigen's, one then gives the lowest finite value, and one -inf.
        is_above = result > lowest_finite(T, x.dtype)
        require(is_above.all(), "the maximum of -inf depends on the platform")
    return from_channels_last(result, data_format)


@kernel("MaxPoolV2", mode=Mode.NUMERIC)
def max_pool_of_inputs(
    x: Array, ksize: Array, strides: Array, *, T: DType, padding: str, data_format: str
) -> Array:
    size, steps = vector(ksize, "the window"), vector(strides, "the strides")
    return max_pool(x, T=T, ksize=size, strides=steps, padding=padding, data_format=data_format)


@kernel("MaxPoolWithArgmax", mode=Mode.NUMERIC)
def max_pool_with_positions(
    x: Array, *, ksize: list[int], strides: list[int], padding: str, include_batch_in_index: bool
) -> tuple[Array, Array]:
    """Return each window's maximum, and where in the flattened input it first occurs."""
    size = spatial(ksize, "NHWC", 1, "window sizes")
    window = Window(ranked(x, 4).shape[1:3], size, strides, padding)
    require(x.size, "the input is empty")
    require_no_nan(x)
    shape = reserve((len(x) if include_batch_in_index else 1, *x.shape[1:]), np.int64)
    positions = window.pad(np.arange(math.prod(shape)).reshape(shape), -1)
    largest = zeros((len(x), *window.output, x.shape[3]), x.dtype)
    found = zeros(largest.shape, np.int64) - 1
    for (_, view), (_, places) in zip(window.taps(window.pad(x)), window.taps(positions)):
        wins = (places >= 0) & ((found < 0) | (view > largest))
        largest, found = np.where(wins, view, largest), np.where(wins, places, found)
    return largest, found


@kernel("AvgPool", "AvgPool3D", mode=Mode.NUMERIC)
def average_pool(
    x: Array, *, ksize: list[int], strides: list[int], padding: str, data_format: str
) -> Array:
    x = to_channels_last(ranked(x, len(data_format)), data_format)
    size = spatial(ksize, data_format, 1, "window sizes")
    window = Window(x.shape[1:-1], size, strides, padding, data_format)
    require(x.shape[-1], "the input has no channels")

    def totals(image: Array) -> Any:
        return reduce(np.add, (view for _, view in window.taps(window.pad(image))))

    counts = totals(np.ones(reserve((1, *window.image, 1), x.dtype), x.dtype))
    return from_channels_last(totals(x) / counts, data_format)


@kernel("Dilation2D", mode=Mode.NUMERIC)
def dilate(
    x: Array, filters: Array, *, T: DType, strides: list[int], rates: list[int], padding: str
) -> Array:
    require(T.is_float, "only floats are supported")
    require(ranked(filters, 3).shape[2] == ranked(x, 4).shape[3], "the depths differ")
    window = Window(x.shape[1:3], filters.shape[:2], strides, padding, dilations=rates)
    return _largest((view + filters[at] for at, view in window.taps(window.pad(x, -np.inf))), T)


def _patches(
    x: Array, layout: str, ksizes: list[int], strides: list[int], padding: str, rates: Any = None
) -> Array:
    size = spatial(ksizes, layout, 1, "window sizes")
    window = Window(ranked(x, len(layout)).shape[1:-1], size, strides, padding, layout, rates)
    reserve((len(x), *window.output, math.prod(size) * x.shape[-1]), x.dtype)
    return np.concatenate([view for _, view in window.taps(window.pad(x))], -1)


@kernel("ExtractImagePatches")
def image_patches(
    x: Array, *, ksizes: list[int], strides: list[int], rates: list[int], padding: str
) -> Array:
    return _patches(x, "NHWC", ksizes, strides, padding, rates)


@kernel("ExtractVolumePatches")
def volume_patches(x: Array, *, ksizes: list[int], strides: list[int], padding: str) -> Array:
    return _patches(x, "NDHWC", ksizes, strides, padding)
