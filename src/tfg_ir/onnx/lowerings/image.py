"""Boxes, crops and colours."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from tfg_ir.ir.types import FLOAT32, INT64
from tfg_ir.onnx.builder import Step
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, OnnxValue, Operand
from tfg_ir.onnx.lowerings.elementwise import round_half_up
from tfg_ir.onnx.lowerings.reductions import count_true, reduced, top_k
from tfg_ir.onnx.table import lowers


def _selected(
    b: Converter, boxes: OnnxValue, scores: OnnxValue, size: OnnxValue, *thresholds: Operand
) -> OnnxValue:
    """Return the example, the class and the index of each box that is kept."""
    floats = [b.tensor(x, FLOAT32) for x in (boxes, scores, *thresholds)]
    return b.NonMaxSuppression(*floats[:2], size, *floats[2:])


def _softly_selected(
    b: Converter,
    boxes: OnnxValue,
    scores: OnnxValue,
    size: OnnxValue,
    floor: OnnxValue,
    sigma: OnnxValue,
) -> list[OnnxValue]:
    """Take the best box, and lower the scores of the others by how much they overlap it."""
    first, second = b.slice(boxes, 1, 0, 2), b.slice(boxes, 1, 2)
    low, high = b.Min(first, second), b.Max(first, second)
    areas, numbers = reduced(b, "ReduceProd", high - low, [1]), b.Range(0, b.size(scores, 0), 1)

    def step(_: OnnxValue, state: list[OnnxValue]) -> Step:
        (left,) = state
        best = b.ArgMax(left, keepdims=0)
        sides = b.Min(high, b.Gather(high, best)) - b.Max(low, b.Gather(low, best))
        shared = reduced(b, "ReduceProd", b.Max(sides, 0), [1])
        overlap = b.Where(shared > 0, shared / (areas + b.Gather(areas, best) - shared), 0)
        lowered = left * b.Exp(-0.5 / sigma * overlap * overlap)
        rest = b.Where((left > floor) & ~b.Equal(numbers, best), lowered, -math.inf)
        return count_true(b, rest > floor) > 0, [rest], [best, b.Gather(left, best)]

    return b.loop(b.cast(size, INT64), count_true(b, scores > floor) > 0, [scores], step)[1:]


@lowers("NonMaxSuppression", *(f"NonMaxSuppressionV{version}" for version in range(2, 6)))
def suppression(
    b: Converter,
    boxes: OnnxValue,
    scores: OnnxValue,
    size: OnnxValue,
    *thresholds: OnnxValue,
    iou_threshold: float = 0,
    pad_to_max_output_size: bool = False,
) -> list[OnnxValue]:
    if len(thresholds) == 3 and b.static(thresholds[2], "soft_nms_sigma"):
        chosen, kept = _softly_selected(b, boxes, scores, size, *thresholds[1:])
    else:
        batched = b.Unsqueeze(boxes, [0]), b.Unsqueeze(scores, [0, 1])
        chosen = b.Gather(
            _selected(b, *batched, size, *thresholds[:2] or [iou_threshold]), 2, axis=1
        )
        kept = b.Gather(scores, chosen)
    count = b.Size(chosen)
    if pad_to_max_output_size:
        chosen, kept = (b.Pad(x, [0, b.cast(size, INT64) - count]) for x in (chosen, kept))
    return [[chosen], [chosen, count], [chosen, kept, count]][len(b.node.outputs) - 1]


@lowers("CombinedNonMaxSuppression")
def combined_suppression(
    b: Converter,
    boxes: OnnxValue,
    scores: OnnxValue,
    per_class: OnnxValue,
    total: OnnxValue,
    *thresholds: OnnxValue,
    pad_per_class: bool,
    clip_boxes: bool,
) -> tuple[OnnxValue, ...]:
    batch, count, classes = (b.size(scores, axis) for axis in range(3))
    kinds, by_class = b.size(boxes, 2), b.transpose(scores, [0, 2, 1])
    corners = b.transpose(boxes, [0, 2, 1, 3])
    # Where each class has boxes of its own, it is an example of its own.
    grouped = b.reshape(by_class, [batch * kinds, classes // kinds, count])
    chosen = _selected(
        b, b.reshape(corners, [batch * kinds, count, 4]), grouped, per_class, *thresholds
    )
    left = b.ScatterND(
        b.full(b.shape(grouped), -math.inf, FLOAT32), chosen, b.GatherND(grouped, chosen)
    )
    (size,) = b.items(total, 1)
    size = b.minimum(size, b.items(per_class, 1)[0] * classes) if pad_per_class else size
    padded = b.Pad(b.reshape(left, [batch, classes * count]), [0, 0, 0, size], -math.inf)
    best, places = top_k(b, padded, size)
    is_valid = best > -math.inf
    places = b.Where(is_valid, places, 0)
    rows = b.Unsqueeze(places % (kinds * count), [2])
    found = b.GatherND(b.reshape(corners, [batch, kinds * count, 4]), rows, batch_dims=1)
    found = b.Where(b.Unsqueeze(is_valid, [2]), b.Clip(found, 0, 1) if clip_boxes else found, 0)
    return found, b.Where(is_valid, best, 0), places / count, count_true(b, is_valid)


@lowers("CropAndResize")
def crop_and_resize(
    b: Converter,
    images: OnnxValue,
    boxes: OnnxValue,
    owners: OnnxValue,
    size: OnnxValue,
    *,
    method: str,
    extrapolation_value: float,
) -> OnnxValue:
    count, height, width, depth = (b.size(images, axis) for axis in range(4))
    pixels = b.reshape(b.cast(images, FLOAT32), [count * height * width, depth])

    def places(axis: int, old: Int, new: Int) -> tuple[OnnxValue, OnnxValue]:
        """Return where each row or column of each crop lies, and whether that is in the image."""
        start, stop = (b.Gather(boxes, [i], axis=1) for i in (axis, axis + 2))
        last, steps = (b.tensor(n - 1, FLOAT32) for n in (old, new))
        spread = start * last + b.cast(b.Range(0, new, 1), FLOAT32) * (
            (stop - start) * last / steps
        )
        found = b.Unsqueeze(b.Where(steps > 0, spread, 0.5 * (start + stop) * last), [2 - axis])
        is_inside = (found >= 0) & (found <= last)
        return b.Where(is_inside, found, 0), is_inside

    (y, is_row), (x, is_column) = map(places, (0, 1), (height, width), b.items(size, 2))
    first_row = b.Unsqueeze(b.cast(owners, INT64), [1, 2]) * height

    def at(row: OnnxValue, column: OnnxValue) -> OnnxValue:
        return b.Gather(pixels, (first_row + b.cast(row, INT64)) * width + b.cast(column, INT64))

    def between(take: Callable[[OnnxValue], OnnxValue], place: OnnxValue) -> OnnxValue:
        before = take(b.Floor(place))
        return before + (take(b.Ceil(place)) - before) * b.Unsqueeze(place - b.Floor(place), [3])

    if method == "nearest":
        crops = at(round_half_up(b, y), round_half_up(b, x))
    else:
        crops = between(lambda row: between(partial(at, row), x), y)
    return b.Where(b.Unsqueeze(is_row & is_column, [3]), crops, extrapolation_value)


# Colours


def _channels(b: Converter, image: OnnxValue) -> list[OnnxValue]:
    return [b.Gather(image, [channel], axis=-1) for channel in range(3)]


def _to_hsv(b: Converter, image: OnnxValue) -> tuple[OnnxValue, OnnxValue, OnnxValue]:
    """Return the hue, the distance from the largest channel to the least, and the largest."""
    red, green, blue = _channels(b, image)
    value = b.Max(red, green, blue)
    spread = value - b.Min(red, green, blue)
    not_red = b.Where(b.Equal(green, value), (blue - red) / spread + 2, (red - green) / spread + 4)
    hue = b.Where(b.Equal(red, value), (green - blue) / spread, not_red) / 6
    return b.Where(spread > 0, hue - b.Floor(hue), 0), spread, value


def _to_rgb(b: Converter, hue: OnnxValue, spread: OnnxValue, value: OnnxValue) -> OnnxValue:
    ramps = b.Abs(hue * 6 - [3, 2, 4]) * [1, -1, -1] + [-1, 2, 2]
    return value - spread + spread * b.Clip(ramps, 0, 1)


@lowers("RGBToHSV")
def rgb_to_hsv(b: Converter, image: OnnxValue) -> OnnxValue:
    hue, spread, value = _to_hsv(b, image)
    return b.Concat(hue, b.Where(value > 0, spread / value, 0), value, axis=-1)


@lowers("HSVToRGB")
def hsv_to_rgb(b: Converter, image: OnnxValue) -> OnnxValue:
    hue, saturation, value = _channels(b, image)
    return _to_rgb(b, hue, saturation * value, value)


@lowers("AdjustHue")
def adjust_hue(b: Converter, image: OnnxValue, delta: OnnxValue) -> OnnxValue:
    hue, spread, value = _to_hsv(b, b.cast(image, FLOAT32))
    return _to_rgb(b, hue + delta - b.Floor(hue + delta), spread, value)


@lowers("AdjustSaturation")
def adjust_saturation(b: Converter, image: OnnxValue, scale: OnnxValue) -> OnnxValue:
    hue, spread, value = _to_hsv(b, b.cast(image, FLOAT32))
    saturation = b.Clip(b.Where(value > 0, spread / value, 0) * scale, 0, 1)
    return _to_rgb(b, hue, saturation * value, value)


@lowers("AdjustContrastv2")
def adjust_contrast(b: Converter, images: OnnxValue, factor: OnnxValue) -> OnnxValue:
    mean = reduced(b, "ReduceMean", images, [-3, -2], keep_dims=True)
    return (images - mean) * b.cast(factor, images.dtype) + mean
