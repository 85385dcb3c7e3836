"""Fitting the pixels of an image file to an input."""

from __future__ import annotations

import numpy as np

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType, Shape, format_shape, is_compatible
from tfg_ir.messages import tell
from tfg_ir.ops.kernels.checks import reserve
from tfg_ir.ops.kernels.decoding import decode_image
from tfg_ir.ops.kernels.resizing import resize_bilinear

_CHANNELS = (1, 2, 3, 4)


def pixels_for(data: bytes, dtype: DType | None, shape: Shape, name: str) -> Array:
    """Return an image's pixels, from 0 to 255, with the axes, the channels and the size of an
    input. `name` is what the notes call the file."""
    axes = _axes(shape)
    if shape is not None and not axes:
        pixels = _flattened(data, shape)
    else:
        sizes = dict(zip(axes, shape or ()))
        pixels = decode_image(data, (sizes.get("C") or 0) if "C" in axes else 1)
        pixels = _resized(pixels, sizes.get("H"), sizes.get("W"), dtype, name)
        order = ["NHWC".index(axis) for axis in axes]
        left_out = [axis for axis in range(4) if axis not in order]
        pixels = pixels[None].transpose(left_out + order)[(0,) * len(left_out)]
    if dtype is not None and dtype.is_float:
        tell([f"fed the pixels of {name} unscaled, from 0 to 255"])
    return pixels


def _axes(shape: Shape) -> str:
    """Return what each axis of an input holds, as in "NHWC"; nothing if it takes flat pixels."""
    match shape:
        case None:
            return "NHWC"
        case (_, channels, _, width) if channels in (1, 3, 4) and width not in _CHANNELS:
            return "NCHW"
        case (_, _, _, channels) if channels is None or channels in _CHANNELS:
            return "NHWC"
        case (_, _, channels) if channels in _CHANNELS:
            return "HWC"
        case (3 | 4, _, _):
            return "CHW"
        case (height, _, None) if height != 1:
            return "HWC"
        case (None | 1, _, _):
            return "NHW"
        case (height, width) if height != 1 and (height or not width):
            return "HW"
    return ""


def _flattened(data: bytes, shape: tuple[int | None, ...]) -> Array:
    """Return the pixels as one row. They cannot be resized, since the input has no width."""
    for channels in (1, 3, 4):
        pixels = decode_image(data, channels)
        row = pixels.reshape((1, -1) if len(shape) == 2 else -1)
        if is_compatible(shape, row.shape):
            return row
    height, width, _ = pixels.shape
    raise EvaluationError(
        f"it takes {format_shape(shape)}, which an image of height {height} and width {width} "
        "does not fit"
    )


def _resized(
    pixels: Array, height: int | None, width: int | None, dtype: DType | None, name: str
) -> Array:
    old = pixels.shape[:2]
    new = height or old[0], width or old[1]
    if new == old:
        return pixels
    reserve((*new, pixels.shape[2]), np.float32)
    tell([f"resized {name} from {old[0]}x{old[1]} to {new[0]}x{new[1]} (height by width)"])
    resized: Array = resize_bilinear(
        pixels[None], np.array(new, np.int32), align_corners=False, half_pixel_centers=True
    )[0]
    return resized if dtype is not None and dtype.is_float else np.rint(resized).astype(np.uint8)
