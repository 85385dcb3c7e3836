"""Sampling an image at coordinates that a projection gives."""

from __future__ import annotations

from tfg_ir.ir.types import FLOAT32, INT64
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, OnnxValue, require
from tfg_ir.onnx.lowerings.elementwise import round_away
from tfg_ir.onnx.table import lowers


def _brought_inside(b: Converter, place: OnnxValue, size: Int, fill_mode: str) -> OnnxValue:
    """Return the coordinate that is read in the place of one that may lie outside the image."""
    if fill_mode == "CONSTANT":
        return place
    length = b.tensor(size, FLOAT32)
    last = length - 1
    if fill_mode == "REFLECT":
        near = b.Mod(place, 2 * length, fmod=1)
        below = b.Where(near < -length, near + 2 * length, -near - 1)
        place = b.Where(place < 0, below, b.Where(near >= length, 2 * length - near - 1, near))
    elif fill_mode == "WRAP":
        periods = b.Floor(b.Abs(place) / b.Max(last, 1))
        above = b.Where(place > last, place - length * periods, place)
        place = b.Where(place < 0, place + length * (periods + 1), above)
    return b.Max(b.Min(place, last), 0)


@lowers("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
def project(
    b: Converter,
    images: OnnxValue,
    transforms: OnnxValue,
    output_size: OnnxValue,
    fill_value: OnnxValue | None = None,
    *,
    interpolation: str,
    fill_mode: str,
) -> OnnxValue:
    require(
        fill_mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP"),
        f"the fill mode {fill_mode!r} is unknown",
    )
    count, height, width, depth = (b.size(images, axis) for axis in range(4))
    pixels = b.reshape(b.cast(images, FLOAT32), [count * height * width, depth])
    fill = b.cast(b.tensor(0 if fill_value is None else fill_value, images.dtype), FLOAT32)
    rows, columns = (b.cast(b.Range(0, n, 1), FLOAT32) for n in b.items(output_size, 2))
    rows = b.Unsqueeze(rows, [1])
    t = [b.Unsqueeze(b.Gather(transforms, k, axis=1), [1, 2]) for k in range(8)]
    scale = t[6] * columns + t[7] * rows + 1
    is_finite = ~b.Equal(scale, 0)
    x, y = (
        _brought_inside(b, (t[k] * columns + t[k + 1] * rows + t[k + 2]) / scale, size, fill_mode)
        for k, size in ((0, width), (3, height))
    )
    first_row = b.Unsqueeze(b.Range(0, count, 1) * height, [1, 2])

    def at(row: OnnxValue, column: OnnxValue) -> OnnxValue:
        i, j = b.cast(row, INT64), b.cast(column, INT64)
        is_inside = (i >= 0) & (i < height) & (j >= 0) & (j < width)
        found = b.Gather(pixels, b.Where(is_inside, (first_row + i) * width + j, 0))
        return b.Where(b.Unsqueeze(is_inside, [3]), found, fill)

    if interpolation == "NEAREST":
        sampled = at(round_away(b, y), round_away(b, x))
    else:
        top, left = b.Floor(y), b.Floor(x)
        down, across = b.Unsqueeze(y - top, [3]), b.Unsqueeze(x - left, [3])
        upper, lower = (
            (1 - across) * at(row, left) + across * at(row, left + 1) for row in (top, top + 1)
        )
        sampled = (1 - down) * upper + down * lower
    return b.Where(b.Unsqueeze(is_finite, [3]), sampled, fill)
