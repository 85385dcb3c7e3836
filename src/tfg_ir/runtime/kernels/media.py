"""Ops that decode images and sound. They are never folded: a JPEG's pixels depend on the decoder,
and a decoded file is far larger than the file."""

from __future__ import annotations

import struct

import numpy as np

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import FLOAT32, DType
from tfg_ir.ops.kernels.checks import require, reserve, scalar, vector
from tfg_ir.ops.kernels.storage import converted, zeros
from tfg_ir.runtime.state import Node, stateful

_CHANNELS = {"JPEG": (0, 1, 3), "PNG": (0, 1, 3, 4), "GIF": (0, 3), "BMP": (0, 3, 4)}
_FORMATS = {
    "DecodeImage": tuple(_CHANNELS),
    "DecodeBmp": ("BMP",),
    "DecodeAndCropJpeg": ("JPEG",),
    **dict.fromkeys(("DecodeJpeg", "DecodePng", "DecodeGif"), ("JPEG", "PNG", "GIF")),
}


@stateful(*_FORMATS)
def decode(
    node: Node,
    contents: Array,
    window: Array | None = None,
    *,
    channels: int = 3,
    dtype: DType | None = None,
    expand_animations: bool = True,
    ratio: int = 1,
    dct_method: str = "",
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
) -> Array:
    from tfg_ir.ops.kernels import decoding

    name, data = node.op.kind.name, scalar(contents, "the contents")
    require(ratio in (1, 2, 4, 8), f"the ratio must be 1, 2, 4 or 8, not {ratio}")
    is_known = dct_method in ("", "INTEGER_FAST", "INTEGER_ACCURATE")
    require(is_known, f"the DCT method {dct_method!r} is unknown")
    kind = decoding.image_format(data)
    require(kind in _FORMATS[name], f"{name} cannot decode a {kind} image, but DecodeImage can")
    allowed = ", ".join(map(str, _CHANNELS[kind]))
    require(channels in _CHANNELS[kind], f"channels must be one of {allowed} for a {kind} image")
    if kind == "JPEG":
        pixels = decoding.jpeg_pixels(
            data,
            is_gray=channels == 1,
            ratio=ratio,
            is_fast=dct_method != "INTEGER_ACCURATE",
            is_smooth=fancy_upscaling,
            recovers=try_recover_truncated,
        )
        require(channels != 1 or pixels.shape[2] == 1, "a CMYK image cannot be decoded as gray")
        pixels = np.broadcast_to(pixels, (*pixels.shape[:2], channels or pixels.shape[2]))
    elif kind == "PNG":
        pixels = decoding.png_pixels(data, channels, 16 if dtype and dtype.bits > 8 else 8)
    elif kind == "BMP":
        pixels = decoding.bmp_pixels(data, channels)
    else:
        pixels = decoding.gif_frames(data, only_first=not expand_animations)
        if name in ("DecodeJpeg", "DecodePng") or not expand_animations:
            require(len(pixels) == 1, f"{name} cannot decode an animation, but DecodeGif can")
            pixels = pixels[0]
    if window is not None:
        pixels = _cropped(pixels, window)
    return _scaled(pixels[None] if name == "DecodeGif" and kind != "GIF" else pixels, dtype)


def _cropped(pixels: Array, window: Array) -> Array:
    top, left, height, width = box = vector(window, "the crop window", 4)
    crop = pixels[top : top + height, left : left + width]
    is_inside = min(top, left, height - 1, width - 1) >= 0 and crop.shape[:2] == (height, width)
    require(is_inside, f"the crop window {box} is empty or outside the image")
    return crop


def _scaled(pixels: Array, dtype: DType | None) -> Array:
    if dtype is FLOAT32:
        return converted(pixels, np.float32) * np.float32(1 / np.iinfo(pixels.dtype).max)
    return (
        pixels
        if dtype is None or pixels.dtype == dtype.numpy
        else converted(pixels, np.uint16) << 8
    )


@stateful("ExtractJpegShape")
def extract_jpeg_shape(node: Node, contents: Array) -> Array:
    from tfg_ir.ops.kernels import decoding

    return np.array(decoding.jpeg_shape(scalar(contents, "the contents")))


@stateful("DecodeWav")
def decode_wav(
    node: Node, contents: Array, *, desired_channels: int, desired_samples: int
) -> tuple[Array, int]:
    import wave
    from io import BytesIO

    data = scalar(contents, "the contents")
    try:
        with wave.open(BytesIO(data)) as sound:
            channels, width, rate, count, *_ = sound.getparams()
            frames = sound.readframes(min(count, len(data)))
    except (wave.Error, EOFError, RuntimeError, struct.error) as error:
        raise EvaluationError(f"the data is not a WAV file of PCM samples: {error}") from None
    require(width == 2, f"a WAV file must have 16 bits a sample, not {8 * width}")
    require(len(frames) == count * channels * 2, "the WAV file ends early")
    samples = np.frombuffer(frames, np.int16).reshape(count, channels)
    wanted = (desired_samples, desired_channels)
    shape = reserve((own if n == -1 else n for n, own in zip(wanted, samples.shape)), np.float64)
    # The last channel stands in for those that are missing, and silence for missing samples.
    audio = zeros(shape, np.float32)
    audio[:count] = samples[: shape[0], np.minimum(np.arange(shape[1]), channels - 1)] / 2**15
    return audio, rate
