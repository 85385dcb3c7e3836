"""Decodes JPEG, PNG, GIF and BMP files to the pixels that TensorFlow's ops give, through Pillow.

The ops themselves are in `runtime/kernels/media.py`, because they are never folded.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from io import BytesIO
from typing import Any

import numpy as np

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import require, reserve

_MAGIC = {"JPEG": b"\xff\xd8\xff", "PNG": b"\x89PNG\r\n\x1a\n", "GIF": b"GIF8", "BMP": b"BM"}
_END_OF_JPEG = b"\xff\xd9"
_PNG_GRAY, _PNG_PALETTE, _PNG_GRAY_ALPHA = 0, 3, 4
_LUMA = np.array([9797, 19234, 3737], np.uint32)
"""The weights of red, green and blue in gray, in units of 2**-15, as libpng rounds them."""
_SRGB_GAMMA = 0.45455


def decode_image(data: bytes, channels: int) -> Array:
    """Return an image's 8-bit pixels, with the shape (height, width, channels).

    `channels` is 1 to 4, or 0 for those of the file. Unlike TensorFlow's ops, this converts every
    format to every number of channels, always looks up a palette, and takes an animation's first
    frame. Raises `EvaluationError` if the data is no such image, or if Pillow is missing.
    """
    require(0 <= channels <= 4, f"an image has 1 to 4 channels, not {channels}")
    kind = image_format(data)
    if kind == "JPEG":
        pixels = jpeg_pixels(data, is_gray=channels in (1, 2))
    elif kind == "PNG":
        pixels = png_pixels(data, channels, 8, scales_alpha=True)
    elif kind == "GIF":
        pixels = gif_frames(data, only_first=True)[0]
    else:
        with _opened(data, kind) as image:
            mode = {"1": "L", "P": "RGB"}.get(image.mode, image.mode)
            pixels = _pixels(image.convert(mode))
    return np.array(_with_channels(pixels, channels))


def image_format(data: bytes) -> str:
    """Return "JPEG", "PNG", "GIF" or "BMP", by the first bytes of a file."""
    for kind, magic in _MAGIC.items():
        if data.startswith(magic):
            return kind
    raise EvaluationError("the data is not a JPEG, PNG, GIF or BMP image")


@contextmanager
def _opened(data: bytes, kind: str) -> Iterator[Any]:
    """Read the header with Pillow's reader of one format. Its errors inside become ours."""
    name = kind.capitalize()
    try:
        reader = getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
    except ImportError as error:
        raise EvaluationError(
            f"decoding an image needs the package Pillow ({error}); "
            "install tfg-ir with its extra [image], or run: pip install pillow"
        ) from None
    too_large = import_module("PIL.Image").DecompressionBombError
    try:
        image = reader(BytesIO(data))
        reserve((image.height, image.width, 4), np.uint8)
        yield image
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error, too_large) as e:
        raise EvaluationError(f"the {kind} image is damaged or unsupported: {e}") from None


def _pixels(image: Any) -> Array:
    return np.asarray(image).reshape(image.height, image.width, -1)


def _with_channels(pixels: Array, channels: int, gamma: float = 1) -> Array:
    """Convert between gray and color, and add or drop alpha. 0 keeps the channels."""
    own = pixels.shape[2]
    if channels in (0, own):
        return pixels
    color = pixels[..., : 3 if own > 2 else 1]
    if channels > 2:
        color = np.broadcast_to(color, (*color.shape[:2], 3))
    elif own > 2:
        color = _gray(color, gamma)
    if channels % 2:
        return color
    opaque = np.full_like(color[..., :1], np.iinfo(pixels.dtype).max)
    return np.concatenate([color, opaque if own % 2 else pixels[..., -1:]], 2)


def _gray(color: Array, gamma: float) -> Array:
    """Mix the colors as libpng does, which is in linear light if the file states its gamma."""
    reserve(color.shape, np.uint32)
    most = np.iinfo(color.dtype).max
    if abs(gamma - 1) <= 0.05 or gamma <= 0:
        gray = (color @ _LUMA + (2**14 if most > 255 else 0)) >> 15
    else:
        levels = np.arange(most + 1) / most
        linear, encoded = ((levels**g * most + 0.5).astype(color.dtype) for g in (1 / gamma, gamma))
        gray = encoded[(linear[color] @ _LUMA + 2**14) >> 15]
        gray = np.where((color == color[..., :1]).all(2), color[..., 0], gray)
    return np.asarray(gray[..., None], color.dtype)


def jpeg_shape(data: bytes) -> tuple[int, int, int]:
    """Return the height, the width and the number of components that a JPEG's header states."""
    with _opened(data, "JPEG") as image:
        return image.height, image.width, image.layers


def jpeg_pixels(
    data: bytes,
    *,
    is_gray: bool = False,
    ratio: int = 1,
    is_fast: bool = True,
    is_smooth: bool = True,
    recovers: bool = False,
) -> Array:
    """Return a JPEG's pixels in gray or RGB, `ratio` times smaller than they are stored.

    `is_fast` chooses the less accurate inverse DCT, `is_smooth` interpolates subsampled colors,
    and `recovers` accepts a file that ends early.
    """
    with _opened(data + _END_OF_JPEG * recovers, "JPEG") as image:
        image.draft("L" if is_gray else None, (image.width / ratio, image.height / ratio))
        is_subsampled = image.mode != "L" and len({layer[1:3] for layer in image.layer}) > 1
        # Pillow has one switch, which both takes the fast DCT and stops interpolating.
        image.decoderconfig = (ratio, not is_smooth if is_subsampled else is_fast)
        pixels = _pixels(image)
    if pixels.shape[2] < 4:
        return pixels
    # Pillow takes every CMYK file to be inverted, as those with Adobe's marker are.
    light = (255 - pixels if "adobe" in image.info else pixels).astype(np.uint16)
    return np.asarray(light[..., :3] * light[..., 3:] // 255, np.uint8)


def _png_header(data: bytes) -> tuple[int, int]:
    """Return the bits of a sample, and the color type."""
    require(len(data) > 25 and data[12:16] == b"IHDR", "the PNG image has no header")
    return data[24], data[25]


def png_pixels(data: bytes, channels: int, bits: int, *, scales_alpha: bool = False) -> Array:
    """Return a PNG's pixels with 8 or 16 bits."""
    depth, color_type = _png_header(data)
    with _opened(data, "PNG") as image:
        key = image.info.get("transparency")
        gamma = _SRGB_GAMMA if "srgb" in image.info else image.info.get("gamma", 1)
        if color_type == _PNG_PALETTE:
            mode = "RGB" if key is None else "RGBA"
            pixels = _pixels(image.convert(mode))
        elif depth == 16:
            pixels = _wide_png_pixels(data, image, color_type)
        else:
            pixels = _pixels(image.convert("L") if depth == 1 else image)
    has_alpha = pixels.shape[2] % 2 == 0
    if key is not None and color_type != _PNG_PALETTE and channels in (2, 4):
        key = min(key, 1) * 255 if depth == 1 else np.multiply(key, 255 // (2**depth - 1) or 1)
        alpha = (pixels != key).any(2, keepdims=True) * np.iinfo(pixels.dtype).max
        pixels, has_alpha = np.concatenate([pixels, alpha.astype(pixels.dtype)], 2), True
    pixels = _with_channels(pixels, channels, gamma)
    if channels == 4 and depth < 8 and not (has_alpha or scales_alpha):
        pixels[..., 3] = 2**depth - 1  # TensorFlow does not scale the alpha that it adds
    if depth == 16:
        return pixels if bits == 16 else (pixels >> 8).astype(np.uint8)
    return pixels if bits == 8 else pixels.astype(np.uint16) * np.uint16(257)


def _wide_png_pixels(data: bytes, image: Any, color_type: int) -> Array:
    """Return 16-bit samples, of which Pillow by itself keeps only the high byte unless gray."""
    reserve((image.height, image.width, 4), np.uint16)
    if color_type == _PNG_GRAY:
        return _pixels(image).astype(np.uint16)
    if color_type == _PNG_GRAY_ALPHA:
        return _unpacked_as(data, "RGBA").view(">u2").astype(np.uint16)
    high, low = (_unpacked_as(data, f"{image.mode};16{order}") for order in "BL")
    return np.asarray(high.astype(np.uint16) << 8 | low)


def _unpacked_as(data: bytes, raw_mode: str) -> Array:
    with _opened(data, "PNG") as image:
        image.tile = [tile._replace(args=raw_mode) for tile in image.tile]
        return _pixels(image)


def gif_frames(data: bytes, *, only_first: bool) -> Array:
    """Return a GIF's frames in RGB. Each is drawn over the one before, and the first over black."""
    frames: list[Array] = []
    height = width = 0
    with _opened(data, "GIF") as image:
        count = 1 if only_first else image.n_frames
        for index in range(count):
            image.dispose = None  # TensorFlow never clears a frame
            image.seek(index)
            reserve((count, image.height, image.width, 4), np.uint8)
            left, top, right, bottom = image.dispose_extent
            height, width = max(height, bottom - top), max(width, right - left)
            drawn = _pixels(image.convert("RGBA"))[top:bottom, left:right]
            frame = np.zeros((image.height, image.width, 3), np.uint8)
            if frames:
                require(frames[-1].shape == frame.shape, "a frame lies outside the GIF image")
                frame[...] = frames[-1]
            np.copyto(frame[top:bottom, left:right], drawn[..., :3], where=drawn[..., 3:] > 0)
            frames.append(frame)
    return np.stack(frames)[:, :height, :width]


def bmp_pixels(data: bytes, channels: int) -> Array:
    """Return a BMP's pixels as TensorFlow reads them, which ignores palettes and bit masks."""
    require(len(data) >= 32, "the BMP image has no header")
    start, width, height, bits = struct.unpack_from("<10xi4xii2xh", data)
    own = bits // 8
    require(own in (1, 3, 4), f"a BMP image must have 8, 24 or 32 bits a pixel, not {bits}")
    row = (own * width + 3) // 4 * 4
    is_whole = width > 0 and height and start >= 0 and len(data) == start + row * abs(height)
    require(is_whole, "the BMP image is compressed, or its size is not what its header says")
    rows = np.frombuffer(data, np.uint8, offset=start).reshape(-1, row)
    pixels = rows[:: -1 if height > 0 else 1, : own * width].reshape(-1, width, own)
    return _with_channels(pixels[..., [2, 1, 0, 3][:own]] if own > 1 else pixels, channels)
