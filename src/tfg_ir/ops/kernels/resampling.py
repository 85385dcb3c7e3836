"""Ops that resample images: with the filters of `tf.image.resize`, or in perspective."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.casts import round_away, to_integer
from tfg_ir.ops.kernels.checks import WORK_OF_A_STEP, ranked, require, reserve, reserve_work, vector
from tfg_ir.ops.kernels.resizing import cubic, target_size, weighted
from tfg_ir.ops.kernels.storage import converted
from tfg_ir.ops.kernels.table import Mode, kernel

Filter = tuple[float, Callable[[Array], Any]]
"""A radius, and the weight of a pixel at each distance within it."""

_FILL_MODES = ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
_LEAST_TOTAL = 1000 * np.finfo(np.float32).tiny


def _lanczos(radius: int) -> Filter:
    return radius, lambda t: np.where(t <= 1e-3, 1, np.sinc(t) * np.sinc(t / radius))


def _mitchell(t: Array) -> Array:
    near, far = (t * (7 / 6) - 2) * t * t + 8 / 9, ((t * (-7 / 18) + 2) * t - 10 / 3) * t + 16 / 9
    return np.where(t < 1, near, far * (t < 2))


_FILTERS: dict[str, Filter] = {
    **{f"lanczos{radius}": _lanczos(radius) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda t: np.exp(-2 * t * t) * (t < 1.5)),
    "box": (0.5, lambda t: np.where(t < 0.5, 1, 0.5)),
    "triangle": (1, lambda t: 1 - t),
    "keyscubic": (2, lambda t: cubic(t, -0.5)),
    "mitchellcubic": (2, _mitchell),
}


@kernel("ScaleAndTranslate", mode=Mode.NUMERIC)
def scale_and_translate(
    x: Array, size: Array, scales: Array, shifts: Array, *, kernel_type: str, antialias: bool
) -> Any:
    require(kernel_type.lower() in _FILTERS, f"the kernel {kernel_type!r} is unknown")
    radius, weight = _FILTERS[kernel_type.lower()]
    sizes, x = target_size(x, size), converted(x, np.float32)
    numbers = vector(scales, "the scale", 2) + vector(shifts, "the translation", 2)
    require(np.isfinite(numbers).all() and np.isfinite(x).all(), "only finite values are supported")
    require((scales > 0).all(), "the scale must be positive")
    for axis, (new, step, shift) in enumerate(zip(sizes, 1 / scales, shifts), 1):
        old, width = x.shape[axis], np.maximum(step, np.float32(1)) if antialias else np.float32(1)
        centers = (np.arange(new, dtype=np.float32) + np.float32(0.5)) * step - step * shift
        count = int(min(2 * radius * width + 3, old))
        reserve((count, new), np.float64)
        reserve_work(count, x.size // old * new * 10 + WORK_OF_A_STEP)
        first = np.clip(np.floor(centers - radius * width - 0.5), 0, old - 1)
        places = first + np.arange(count, dtype=np.float32)[:, None]
        distances = np.abs((places + np.float32(0.5) - centers) * (1 / width))
        is_used = (distances <= radius) & (places < old) & (centers >= 0) & (centers <= old)
        weights = np.where(is_used, weight(distances), 0)
        totals = weights.sum(0)
        x = weighted(x, places, np.where(np.abs(totals) >= _LEAST_TOTAL, weights / totals, 0), axis)
    return x


def _brought_inside(places: Array, size: int, mode: str) -> Any:
    """Return where the pixels for these coordinates lie, by the way that the image is continued."""
    if mode == "CONSTANT":
        return places
    if mode != "NEAREST" and size > 1:
        period = np.float32(2 * size if mode == "REFLECT" else size - 1)
        rest = places - period * np.trunc(places / period)
        if mode == "REFLECT":
            below = np.where(rest < -size, rest + period, -rest - 1)
            above = np.where(rest >= size, period - rest - 1, rest)
        else:
            below = places + size * (np.trunc(-places / period) + 1)
            above = places - size * np.trunc(places / period)
        places = np.where(places < 0, below, np.where(places > size - 1, above, places))
    return np.clip(places, 0, size - 1)


def _like(values: Any, dtype: np.dtype[Any]) -> Any:
    return values.astype(dtype) if dtype.kind == "f" else to_integer(np.asarray(values), dtype)


@kernel("ImageProjectiveTransformV2", "ImageProjectiveTransformV3", mode=Mode.NUMERIC)
def transform(
    x: Array,
    transforms: Array,
    size: Array,
    fill: Array | None = None,
    *,
    interpolation: str,
    fill_mode: str,
) -> Any:
    """Give each pixel the value at the place that a matrix maps it to."""
    require(
        interpolation in ("NEAREST", "BILINEAR"), f"the interpolation {interpolation!r} is unknown"
    )
    require(fill_mode in _FILL_MODES, f"the fill mode {fill_mode!r} is unknown")
    sizes = target_size(x, size)
    require(transforms.shape in ((1, 8), (len(x), 8)), "each transform must have 8 numbers")
    reserve((len(x), *sizes, 4 + x.shape[3]), np.float64)
    filler = _like(np.float32(0) if fill is None else ranked(fill, 0, "the fill value"), x.dtype)
    row, column = (np.arange(n, dtype=np.float32) for n in sizes)
    row, t = row[:, None], transforms.T[..., None, None]
    depth = t[6] * column + t[7] * row + 1
    places = [(t[i] * column + t[i + 1] * row + t[i + 2]) / depth for i in (3, 0)]
    require((np.abs(places) < 2**24).all(), "a pixel is mapped too far away")
    down, across = (_brought_inside(p, n, fill_mode) for p, n in zip(places, x.shape[1:]))

    def read(i: Array, j: Array) -> Any:
        is_inside = (i >= 0) & (i < x.shape[1]) & (j >= 0) & (j < x.shape[2])
        at = (np.where(is_inside, k, 0).astype(np.intp) for k in (i, j))
        return np.where(is_inside[..., None], x[(np.arange(len(x))[:, None, None], *at)], filler)

    if interpolation == "NEAREST":
        return read(round_away(down), round_away(across))
    top, left = np.floor(down), np.floor(across)

    def between(first: Array, second: Array, start: Array, place: Array) -> Any:
        first, second = converted(first, np.float32), converted(second, np.float32)
        return (start + 1 - place)[..., None] * first + (place - start)[..., None] * second

    upper, lower = (between(read(i, left), read(i, left + 1), left, across) for i in (top, top + 1))
    return _like(between(upper, lower, top, down), x.dtype)
