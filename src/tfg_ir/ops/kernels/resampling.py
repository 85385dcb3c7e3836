"""ScaleAndTranslate, which `tf.image.resize` uses for antialiasing and for its wider filters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import require, reserve, reserve_work, vector
from tfg_ir.ops.kernels.resizing import cubic, target_size, weighted
from tfg_ir.ops.kernels.storage import converted
from tfg_ir.ops.kernels.table import Mode, kernel
from tfg_ir.ops.kernels.windows import WORK_OF_A_STEP

Filter = tuple[float, Callable[[Array], Any]]
"""A radius, and the weight of a pixel at each distance within it."""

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
