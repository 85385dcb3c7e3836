"""Resizing images.

ONNX's Resize serves where it takes the same pixels as TensorFlow with the same weights. Elsewhere
those are computed as TensorFlow's kernels do, in float32, since their rounding shows.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tfg_ir.ir.types import FLOAT32, INT64
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, OnnxValue, require
from tfg_ir.onnx.lowerings.elementwise import round_half_up
from tfg_ir.onnx.lowerings.windows import from_channels_first, to_channels_first, with_rank
from tfg_ir.onnx.table import lowers
from tfg_ir.ops.kernels import resizing as kernels
from tfg_ir.ops.shapes.sizes import Size, Symbol

_AXES = (2, 3)
_LONGEST_AXIS = 2**16
"""How far the pixels of a resize are compared, if only its factor is known."""

Filter: TypeAlias = Callable[[Converter, OnnxValue], OnnxValue]
"""The weight of a pixel at a distance."""


def _factor(old: Size, new: Size) -> Fraction | None:
    if isinstance(old, Symbol) and isinstance(new, Symbol) and old.terms == new.terms:
        return Fraction(new.factor, old.factor)
    return Fraction(new, old) if isinstance(old, int) and isinstance(new, int) and old else None


def _factors(b: Converter, x: OnnxValue) -> list[Fraction]:
    """Return by how much the height and the width grow, or nothing if that is not known."""
    sizes = zip(with_rank(x, 4).dims[1:3], (b.expected() or ())[1:3])
    found = [factor for old, new in sizes if (factor := _factor(old, new))]
    return found if len(found) == 2 else []


def _resize(b: Converter, x: OnnxValue, size: OnnxValue, **attributes: Any) -> OnnxValue:
    factors, image = _factors(b, x), to_channels_first(b, x)
    if factors and all(factor == float(np.float32(float(factor))) for factor in factors):
        y = b.Resize(image, scales=[1, 1, *map(float, factors)], **attributes)
    else:
        y = b.Resize(image, sizes=[*b.sizes(image)[:2], *b.items(size, 2)], **attributes)
    return from_channels_first(b, y)


def _coordinates(align_corners: bool, half_pixel_centers: bool) -> dict[str, str]:
    require(
        not (align_corners and half_pixel_centers), "align_corners and half_pixel_centers conflict"
    )
    mode = (
        "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    )
    return {"coordinate_transformation_mode": mode}


def _scale(b: Converter, old: Int, new: Int, align_corners: bool) -> OnnxValue:
    inset = b.where(new > 1, 1, 0) if align_corners else 0
    return b.tensor(old - inset, FLOAT32) / b.tensor(new - inset, FLOAT32)


def _steps(b: Converter, count: Int) -> OnnxValue:
    return b.cast(b.Range(0, count, 1), FLOAT32)


def _taps(b: Converter, first: OnnxValue, count: Int) -> OnnxValue:
    """Return a row of places for each of `count` neighbouring pixels."""
    return first + b.Unsqueeze(_steps(b, count), [1])


def _pixels(b: Converter, x: OnnxValue, places: OnnxValue, axis: int) -> OnnxValue:
    indices = b.Max(b.Min(b.cast(places, INT64), b.size(x, axis) - 1), 0)
    return b.Gather(x, indices, axis=axis)


def _weighted(
    b: Converter, x: OnnxValue, places: OnnxValue, weights: OnnxValue, axis: int
) -> OnnxValue:
    weights = weights if axis == _AXES[-1] else b.Unsqueeze(weights, [2])
    return b.ReduceSum(_pixels(b, x, places, axis) * weights, [axis], keepdims=0)


def _normalized(b: Converter, weights: OnnxValue, places: OnnxValue, size: Int) -> OnnxValue:
    """Return the weights of the pixels inside the image, scaled to add up to 1 if they can."""
    weights = b.Where((places >= 0) & (places < b.tensor(size, FLOAT32)), weights, 0)
    totals = b.ReduceSum(weights, [0])
    return b.Where(b.Abs(totals) >= 1000 * float(np.finfo(np.float32).tiny), weights / totals, 0)


@lowers("ResizeBilinear")
def resize_bilinear(
    b: Converter, x: OnnxValue, size: OnnxValue, *, align_corners: bool, half_pixel_centers: bool
) -> OnnxValue:
    coordinates = _coordinates(align_corners, half_pixel_centers)
    return _resize(b, _as_floats(b, x), size, mode="linear", **coordinates)


def _as_floats(b: Converter, x: OnnxValue) -> OnnxValue:
    """Cast an image whose channels are last, without coming between two transposes."""
    y = from_channels_first(b, b.cast(to_channels_first(b, x), FLOAT32))
    return y.with_shape(with_rank(x, 4).shape)


def _repeats(old: Size, factor: Fraction, **modes: bool) -> bool:
    """Return whether TensorFlow's nearest neighbours repeat each pixel equally often."""
    if factor.denominator > 1 or (modes["align_corners"] and not isinstance(old, int)):
        return False
    length = old if isinstance(old, int) else _LONGEST_AXIS // factor.numerator + 1
    row = np.arange(length).reshape(1, 1, -1, 1)
    taken = kernels.resize_nearest(row, np.array([1, length * factor.numerator]), **modes)
    return np.array_equal(taken, row.repeat(factor.numerator, 2))


@lowers("ResizeNearestNeighbor")
def resize_nearest(
    b: Converter, x: OnnxValue, size: OnnxValue, *, align_corners: bool, half_pixel_centers: bool
) -> OnnxValue:
    x, factors = with_rank(x, 4), _factors(b, x)
    repeats = partial(_repeats, align_corners=align_corners, half_pixel_centers=half_pixel_centers)
    if (
        factors
        and x.dtype.is_float
        and x.dtype.bits <= 32
        and all(map(repeats, x.dims[1:], factors))
    ):
        return _resize(
            b, x, size, mode="nearest", nearest_mode="floor", **_coordinates(False, False)
        )
    x = to_channels_first(b, x)
    for axis, new in zip(_AXES, b.items(size, 2)):
        steps = _steps(b, new) + 0.5 if half_pixel_centers else _steps(b, new)
        places = steps * _scale(b, b.size(x, axis), new, align_corners)
        nearest = round_half_up(b, places) if align_corners else b.Floor(places)
        x = _pixels(b, x, nearest, axis)
    return from_channels_first(b, x)


def _cubic(b: Converter, t: OnnxValue, a: float = -0.5) -> OnnxValue:
    near, far = (t * (a + 2) - (a + 3)) * t * t + 1, ((t * a - 5 * a) * t + 8 * a) * t - 4 * a
    return b.Where(t <= 1, near, b.Where(t < 2, far, 0))


@lowers("ResizeBicubic")
def resize_bicubic(
    b: Converter, x: OnnxValue, size: OnnxValue, *, align_corners: bool, half_pixel_centers: bool
) -> OnnxValue:
    factors, x = _factors(b, x), _as_floats(b, x)
    coordinates, a = (
        _coordinates(align_corners, half_pixel_centers),
        -0.5 if half_pixel_centers else -0.75,
    )
    # TensorFlow rounds each coordinate to the entries of a table, which these fall on.
    table = kernels.CUBIC_TABLE_SIZE
    if factors and not align_corners and all(table // 2 % f.numerator == 0 for f in factors):
        cubic = {"cubic_coeff_a": a, "exclude_outside": int(half_pixel_centers)}
        return _resize(b, x, size, mode="cubic", **cubic, **coordinates)
    x = to_channels_first(b, x)
    for axis, new in zip(_AXES, b.items(size, 2)):
        old = b.size(x, axis)
        steps, scale = _steps(b, new), _scale(b, old, new, align_corners)
        sources = (steps + 0.5) * scale - 0.5 if half_pixel_centers else steps * scale
        floor = b.Floor(sources)
        places = _taps(b, floor - 1, 4)
        fraction = b.Round((sources - floor) * table) / table
        weights = _cubic(b, b.Abs(fraction - (places - floor)), a)
        weights = _normalized(b, weights, places, old) if half_pixel_centers else weights
        x = _weighted(b, x, places, weights, axis)
    return from_channels_first(b, x)


@lowers("ResizeArea")
def resize_area(b: Converter, x: OnnxValue, size: OnnxValue, *, align_corners: bool) -> OnnxValue:
    factors, x = _factors(b, x), b.cast(to_channels_first(b, x), FLOAT32)
    if factors and not align_corners and all(factor.numerator == 1 for factor in factors):
        window = [factor.denominator for factor in factors]
        return from_channels_first(b, b.AveragePool(x, kernel_shape=window, strides=window))
    for axis, new in zip(_AXES, b.items(size, 2)):
        steps, scale = _steps(b, new), _scale(b, b.size(x, axis), new, align_corners)
        scale = b.Where(scale > 0, scale, 1)  # all of a single pixel, between aligned corners
        starts, stops = steps * scale, (steps + 1) * scale
        places = _taps(b, b.Floor(starts), b.cast(scale, INT64) + 2)
        covered = b.Min(places + 1, stops) - b.Max(places, starts)
        x = _weighted(b, x, places, b.Max(covered, 0) / scale, axis)
    return from_channels_first(b, x)


def _lanczos(radius: int) -> tuple[float, Filter]:
    def weight(b: Converter, t: OnnxValue) -> OnnxValue:
        angle = t * np.pi
        sincs = b.Sin(angle) * b.Sin(angle / radius) * radius / (angle * angle)
        return b.Where(t <= 1e-3, 1, b.Where(t <= radius, sincs, 0))

    return radius, weight


def _mitchell(b: Converter, t: OnnxValue) -> OnnxValue:
    near, far = (t * (7 / 6) - 2) * t * t + 8 / 9, ((t * (-7 / 18) + 2) * t - 10 / 3) * t + 16 / 9
    return b.Where(t < 1, near, b.Where(t < 2, far, 0))


_FILTERS: dict[str, tuple[float, Filter]] = {
    **{f"lanczos{radius}": _lanczos(radius) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda b, t: b.Where(t < 1.5, b.Exp(t * t * -2), 0)),
    "box": (1, lambda b, t: (b.cast(t < 0.5, FLOAT32) + b.cast(t <= 0.5, FLOAT32)) * 0.5),
    "triangle": (1, lambda b, t: b.Max(1 - t, 0)),
    "keyscubic": (2, _cubic),
    "mitchellcubic": (2, _mitchell),
}
"""Each with its radius."""


@lowers("ScaleAndTranslate")
def scale_and_translate(
    b: Converter,
    x: OnnxValue,
    size: OnnxValue,
    scales: OnnxValue,
    translations: OnnxValue,
    *,
    kernel_type: str,
    antialias: bool,
) -> OnnxValue:
    require(kernel_type.lower() in _FILTERS, f"TensorFlow has no kernel {kernel_type!r}")
    radius, weight = _FILTERS[kernel_type.lower()]
    x = b.cast(to_channels_first(b, x), FLOAT32)
    for i, (axis, new) in enumerate(zip(_AXES, b.items(size, 2))):
        old, scale = b.size(x, axis), 1 / b.Gather(scales, i)
        centers = (_steps(b, new) + 0.5) * scale - scale * b.Gather(translations, i)
        width = b.Max(scale, 1) if antialias else b.const(1.0)
        reach = width * radius
        places = _taps(b, b.Ceil(centers - reach - 0.5), b.cast(reach * 2, INT64) + 2)
        weights = weight(b, b.Abs((places + 0.5 - centers) * (1 / width)))
        is_inside = (centers >= 0) & (centers <= b.tensor(old, FLOAT32))
        weights = b.Where(is_inside, _normalized(b, weights, places, old), 0)
        x = _weighted(b, x, places, weights, axis)
    return from_channels_first(b, x)
