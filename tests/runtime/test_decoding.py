"""Decoded images and sound are what TensorFlow's ops give, and are never folded."""

import sys
import wave
from io import BytesIO

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support.op_case import case, run_in_tensorflow

import tfg_ir
from tfg_ir.errors import EvaluationError
from tfg_ir.ops.kernels.decoding import decode_image

_ROWS, _COLUMNS = np.mgrid[:19, :26]
PIXELS = np.dstack([_ROWS * 13, _COLUMNS * 9, _ROWS * _COLUMNS // 2, 250 - _ROWS * 9]).astype("u1")


def image(kind, mode="RGB", **options):
    picture = Image.fromarray(PIXELS)
    picture = picture if mode == "RGBA" else picture.convert("RGB").convert(mode)
    picture.save(file := BytesIO(), kind, **options)
    return file.getvalue()


def sound(channels=2, width=2):
    with wave.open(file := BytesIO(), "wb") as writer:
        writer.setparams((channels, width, 8000, 0, "NONE", ""))
        writer.writeframes(np.random.default_rng(0).bytes(60))
    return file.getvalue()


def call(op, data, *rest, **attrs):
    return case(op, np.array(data, object), *rest, **attrs)


def model_of(drawn):
    graph = tfg_ir.Graph()
    b, dtypes = graph.builder(), drawn.kind.definition.output_dtypes(drawn.attributes)
    node = b.op(drawn.kind, list(map(b.const, drawn.inputs)), dtypes, drawn.attributes)
    names = [b.Identity(y, name=f"y{i}").op.name for i, y in enumerate(node.outputs)]
    return tfg_ir.Model(graph), names


def outputs(drawn):
    model, names = model_of(drawn)
    return list(model.run({}, names).values())


def assert_agrees(drawn, tolerance=0):
    expected = run_in_tensorflow(drawn)
    if expected is None:
        with pytest.raises(EvaluationError):
            outputs(drawn)
        return
    for want, got in zip(expected, outputs(drawn), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), drawn.attrs
        np.testing.assert_allclose(np.float64(got), want, 1e-6, tolerance, err_msg=str(drawn.attrs))


JPEG_LEVELS = 4
"""How far apart two inverse DCTs may be."""
FRAMES = [Image.fromarray(255 - PIXELS[..., :3])]
LOSSLESS = {
    **{f"png-{mode}": image("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")},
    "png-palette-with-alpha": image("PNG", "P", transparency=0),
    "png-palette-of-4-bits": image("PNG", "P", bits=4),
    "png-with-a-clear-color": image("PNG", transparency=(0, 0, 0)),
    **{f"bmp-{mode}": image("BMP", mode) for mode in ("RGB", "RGBA")},
    "gif": image("GIF"),
    "gif-animated": image("GIF", save_all=True, append_images=FRAMES),
}


@pytest.mark.parametrize("name", LOSSLESS)
def test_lossless_formats(name):
    data = LOSSLESS[name]
    assert run_in_tensorflow(call("DecodeImage", data)) is not None
    assert_agrees(call("DecodeGif", data))
    for channels in (0, 1, 3, 4):
        for op in ("DecodeImage", "DecodePng", "DecodeBmp"):
            assert_agrees(call(op, data, channels=channels))
    for dtype in ("uint16", "float32"):
        assert_agrees(call("DecodeImage", data, dtype=dtype, expand_animations=False))


@pytest.mark.parametrize("name", ["png-1", "png-palette-of-4-bits"])
def test_a_fed_image_without_alpha_is_opaque(name):
    assert (decode_image(LOSSLESS[name], 4)[..., 3] == 255).all()


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_a_png_of_16_bits(depth):
    data = tf.io.encode_png(PIXELS[..., :depth].astype("uint16") * 251).numpy()
    for channels in (0, 1, 3, 4):
        for dtype in ("uint8", "uint16"):
            assert_agrees(call("DecodePng", data, channels=channels, dtype=dtype))


@pytest.mark.parametrize(
    "data",
    [
        image("JPEG"),
        image("JPEG", subsampling=0),
        image("JPEG", progressive=True),
        image("JPEG", "L"),
        image("JPEG", "CMYK"),
    ],
    ids=["subsampled", "whole", "progressive", "gray", "cmyk"],
)
def test_jpeg(data):
    assert_agrees(call("ExtractJpegShape", data))
    for channels in (0, 1, 3, 4):
        assert_agrees(call("DecodeJpeg", data, channels=channels, dct_method="INTEGER_ACCURATE"))
        assert_agrees(call("DecodeImage", data, channels=channels), JPEG_LEVELS)
    for attrs in ({}, {"ratio": 2}, {"ratio": 8}, {"ratio": 3}, {"fancy_upscaling": False}):
        assert_agrees(call("DecodeJpeg", data, **attrs), JPEG_LEVELS)
    for window in ([2, 3, 10, 12], [2, 3, 30, 12]):
        assert_agrees(call("DecodeAndCropJpeg", data, window), JPEG_LEVELS)


@pytest.mark.parametrize(("channels", "samples"), [(-1, -1), (1, 4), (3, 40)])
def test_wav(channels, samples):
    for data in (sound(), sound(channels=1), sound(width=1)):
        assert_agrees(call("DecodeWav", data, desired_channels=channels, desired_samples=samples))


@pytest.mark.parametrize(
    ("op", "data", "message"),
    [
        ("DecodeImage", b"", "the data is not a JPEG, PNG, GIF or BMP image"),
        ("DecodeJpeg", image("JPEG")[:-60], "the JPEG image is damaged"),
        ("DecodeJpeg", image("JPEG")[:20], "the JPEG image is damaged"),
        ("DecodePng", image("PNG")[:70], "the PNG image is damaged"),
        ("DecodePng", image("PNG")[:12], "the PNG image has no header"),
        ("DecodeGif", image("GIF")[:-200], "the GIF image is damaged"),
        ("DecodeBmp", image("BMP")[:-9], "its size is not what its header says"),
        ("DecodeWav", b"RIFF", "the data is not a WAV file"),
        ("DecodeWav", sound()[:-8], "the WAV file ends early"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_an_error_that_names_the_node(op, data, message):
    with pytest.raises(EvaluationError, match=f"node '.*': {op}: .*{message}"):
        outputs(call(op, data))


def test_without_pillow_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.PngImagePlugin", None)
    with pytest.raises(EvaluationError, match=r"needs the package Pillow.*\[image\]"):
        outputs(call("DecodePng", LOSSLESS["png-RGB"]))


@pytest.mark.parametrize(
    "drawn",
    [
        call("DecodeJpeg", image("JPEG")),
        call("DecodePng", image("PNG")),
        call("DecodeImage", image("GIF")),
        call("DecodeWav", sound()),
    ],
    ids=lambda drawn: drawn.op,
)
def test_decoders_are_never_folded(drawn):
    model, names = model_of(drawn)
    model.optimize(outputs=names)
    assert any(op.kind is drawn.kind for op in model.graph)
