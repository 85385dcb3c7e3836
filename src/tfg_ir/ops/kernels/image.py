"""The colours of images."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import min_rank, ranked, require
from tfg_ir.ops.kernels.table import Mode, kernel


def _channels(image: Array) -> Array:
    require(image.shape[-1:] == (3,), "the last axis must have size 3")
    require(np.isfinite(image).all(), "only finite values are supported")
    return np.moveaxis(image, -1, 0)


@kernel("RGBToHSV", mode=Mode.NUMERIC)
def rgb_to_hsv(image: Array) -> Array:
    red, green, blue = _channels(image)
    value = image.max(-1)
    spread = value - image.min(-1)
    sixths = [(green - blue) / spread, (blue - red) / spread + 2, (red - green) / spread + 4]
    hue = np.where(spread > 0, np.select([red == value, green == value], sixths[:2], sixths[2]), 0)
    return np.stack([(hue / 6) % 1, np.where(value > 0, spread / value, 0), value], -1)


@kernel("HSVToRGB", mode=Mode.NUMERIC)
def hsv_to_rgb(image: Array) -> Array:
    hue, saturation, value = _channels(image)
    ramps = np.abs(hue * 6 - 3) - 1, 2 - np.abs(hue * 6 - 2), 2 - np.abs(hue * 6 - 4)
    return np.stack([(1 - saturation + saturation * np.clip(r, 0, 1)) * value for r in ramps], -1)


def _with_hsv(images: Array, amount: Array) -> tuple[Array, ...]:
    require(np.isfinite(ranked(amount, 0, "the amount")), "only finite values are supported")
    return tuple(np.moveaxis(rgb_to_hsv(min_rank(images, 3)), -1, 0))


@kernel("AdjustHue", mode=Mode.NUMERIC)
def adjust_hue(images: Array, delta: Array) -> Any:
    """Turn the hue. Each pixel keeps its least and its largest channel, even negative ones."""
    hue, _, value = _with_hsv(images, delta)
    ones, least = np.ones_like(hue), images.min(-1, keepdims=True)
    pure = hsv_to_rgb(np.stack([(hue + delta) % 1, ones, ones], -1))
    return least + pure * (value[..., None] - least)


@kernel("AdjustSaturation", mode=Mode.NUMERIC)
def adjust_saturation(images: Array, scale: Array) -> Array:
    hue, saturation, value = _with_hsv(images, scale)
    return hsv_to_rgb(np.stack([hue, np.clip(saturation * scale, 0, 1), value], -1))


@kernel("AdjustContrastv2", mode=Mode.NUMERIC)
def adjust_contrast(images: Array, factor: Array) -> Any:
    ranked(factor, 0, "the factor")
    if not min_rank(images, 3).size:
        return images
    mean = images.mean((-3, -2), keepdims=True)
    return (images - mean) * factor + mean
