"""Resizing and cropping images. Coordinates are float32, since TensorFlow's rounding shows."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.casts import round_away
from tfg_ir.ops.kernels.checks import in_range, ranked, require, reserve, reserve_work, vector
from tfg_ir.ops.kernels.storage import converted
from tfg_ir.ops.kernels.table import Mode, kernel

_HALF = np.float32(0.5)
CUBIC_TABLE_SIZE = 1024


def target_size(images: Array, size: Array) -> list[int]:
    sizes = vector(size, "the size", 2)
    require(min(*sizes, *ranked(images, 4).shape[1:]) > 0, "the image or its new size is empty")
    require(max(*sizes, *images.shape[1:3]) < 2**24, "the image is too large")
    reserve((len(images), sizes[0], max(sizes[1], images.shape[2]), images.shape[3]), np.float32)
    return sizes


def _scale(old: int, new: int, align_corners: bool) -> np.float32:
    inset = int(align_corners and new > 1)
    return np.float32(old - inset) / np.float32(new - inset)


def _sources(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Any:
    """Return where each new pixel lies in the old image."""
    require(
        not (align_corners and half_pixel_centers), "align_corners and half_pixel_centers conflict"
    )
    steps, scale = np.arange(new, dtype=np.float32), _scale(old, new, align_corners)
    return (steps + _HALF) * scale - _HALF if half_pixel_centers else steps * scale


def _pixels(x: Array, places: Array, axis: int) -> Array:
    return x.take(places.astype(np.int64), axis, mode="clip")


def _along(weights: Array, axis: int, rank: int) -> Array:
    return weights.reshape(-1, *[1] * (rank - 1 - axis))


def _interpolate(x: Array, places: Array, axis: int) -> Any:
    floor = np.floor(places)
    low, high = _pixels(x, floor, axis), _pixels(x, np.ceil(places), axis)
    return low + (high - low) * _along(places - floor, axis, x.ndim)


@kernel("ResizeBilinear", mode=Mode.NUMERIC)
def resize_bilinear(x: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool) -> Any:
    sizes = target_size(x, size)
    x = converted(x, np.float32)
    places = [_sources(*n, align_corners, half_pixel_centers) for n in zip(x.shape[1:], sizes)]
    if tuple(sizes) == x.shape[1:3]:
        return x
    return _interpolate(_interpolate(x, places[0], 1), places[1], 2)


@kernel("ResizeNearestNeighbor")
def resize_nearest(x: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool) -> Any:
    require(
        not (align_corners and half_pixel_centers), "align_corners and half_pixel_centers conflict"
    )
    for axis, new in enumerate(target_size(x, size), 1):
        steps = np.arange(new, dtype=np.float32) + np.float32(half_pixel_centers / 2)
        places = steps * _scale(x.shape[axis], new, align_corners)
        x = _pixels(x, round_away(places) if align_corners else np.floor(places), axis)
    return x


def weighted(x: Array, places: Array, weights: Array, axis: int) -> Any:
    """Return the sum over the first axis of `places` and `weights`."""
    terms = zip(places, weights.astype(np.float32))
    return sum(_pixels(x, at, axis) * _along(weight, axis, 4) for at, weight in terms)


def cubic(t: Array, a: float) -> Array:
    """Return the weight of a pixel at a distance of up to 2, by Keys's filter with slope `a`."""
    near, far = ((a + 2) * t - (a + 3)) * t * t + 1, ((a * t - 5 * a) * t + 8 * a) * t - 4 * a
    return np.where(t <= 1, near, far)


@kernel("ResizeBicubic", mode=Mode.NUMERIC)
def resize_bicubic(x: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool) -> Any:
    sizes = target_size(x, size)
    x = converted(x, np.float32)
    a = -0.5 if half_pixel_centers else -0.75
    offsets = np.arange(-1, 3)[:, None]
    for axis, new in enumerate(sizes, 1):
        sources = _sources(x.shape[axis], new, align_corners, half_pixel_centers)
        floor = np.floor(sources)
        t = np.abs(np.rint((sources - floor) * CUBIC_TABLE_SIZE) / CUBIC_TABLE_SIZE - offsets)
        places, weights = floor + offsets, cubic(t, a)
        if half_pixel_centers:
            weights = weights * ((places >= 0) & (places < x.shape[axis]))
            weights /= weights.sum(0)
        x = weighted(x, places, weights, axis)
    return x


@kernel("ResizeArea", mode=Mode.NUMERIC)
def resize_area(x: Array, size: Array, *, align_corners: bool) -> Any:
    sizes = target_size(x, size)
    x = converted(x, np.float32)
    require(np.isfinite(x).all(), "only finite values are supported")
    for axis, new in enumerate(sizes, 1):
        scale = _scale(x.shape[axis], new, align_corners)
        require(scale > 0, "the image has no area")
        edges = np.arange(new + 1, dtype=np.float32) * scale
        places = np.floor(edges[:-1]) + np.arange(int(scale) + 2)[:, None]
        covered = np.minimum(places + 1, edges[1:]) - np.maximum(places, edges[:-1])
        x = weighted(x, places, np.maximum(covered, 0) / scale, axis)
    return x


def _crop_places(start: Any, end: Any, old: int, new: int) -> Any:
    last = np.float32(old - 1)
    if new == 1:
        return np.array([0.5 * float(start + end) * (old - 1)], np.float32)
    step = (end - start) * last / np.float32(new - 1)
    return start * last + np.arange(new, dtype=np.float32) * step


@kernel("CropAndResize", mode=Mode.NUMERIC)
def crop_and_resize(
    images: Array,
    boxes: Array,
    box_index: Array,
    crop_size: Array,
    *,
    method: str,
    extrapolation_value: float,
) -> Array:
    sizes = vector(crop_size, "the crop size", 2)
    require(min(*sizes, *ranked(images, 4).shape[1:3]) > 0, "the image or the crop is empty")
    owners = vector(in_range(box_index, len(images), "image"), "the box indices")
    require(boxes.shape == (len(owners), 4), "there must be four numbers for each box")
    require(np.isfinite(boxes).all(), "a box is not finite")
    reserve((sizes[0], *images.shape[2:]), np.float32)
    reserve_work(len(owners), max(sizes[0] * images[:1, 0].size, 100_000))
    images = converted(images, np.float32)
    result = np.empty(reserve((len(owners), *sizes, images.shape[3]), np.float32), np.float32)
    for i, (box, owner) in enumerate(zip(boxes, owners)):
        crop, outside = images[owner], []
        for axis, new in enumerate(sizes):
            old = crop.shape[axis]
            places = _crop_places(box[axis], box[axis + 2], old, new)
            outside.append(~((places >= 0) & (places <= old - 1)))
            places = np.where(outside[-1], np.float32(0), places)
            if method == "nearest":
                crop = _pixels(crop, round_away(places), axis)
            else:
                crop = _interpolate(crop, places, axis)
        result[i] = crop
        result[i, outside[0]] = result[i, :, outside[1]] = extrapolation_value
    return result
