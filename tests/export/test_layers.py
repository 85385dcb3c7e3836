"""Convolutions, pools, normalizations and resizes give what TensorFlow gives."""

import numpy as np
import pytest
from support.exporting import (
    DYNAMIC,
    STATIC,
    assert_close,
    check_lowering,
    ops_lowered_in,
    run_exported,
)
from support.op_case import Draw, case, run_in_tensorflow

from tfg_ir.errors import ExportError

REFUSALS = ["number of its channels to be constant", "3-D patches with gaps"]


def without_groups(drawn):
    """The number of groups is an attribute, so that it cannot follow from dynamic sizes."""
    if drawn.op != "Conv2D":
        return drawn
    x, filters = drawn.inputs
    return drawn._replace(inputs=[x[..., : filters.shape[2]], filters])


@pytest.mark.parametrize("op", ops_lowered_in("convolution", "pooling", "layers", "resizing"))
def test_lowering(op):
    wanted = [0, 1, 2] if op.startswith("FusedBatchNorm") else None  # the rest is for gradients
    check_lowering(op, REFUSALS, adjust=without_groups, wanted=wanted)


def sliding(d, rank=2):
    return {"strides": [1, *d.ints(rank, 1, 4), 1], "padding": d.pick("SAME", "VALID")}


def argmax(d):
    x = d.array([2, *d.ints(2, 4, 8), 3]).round()
    attrs = {"ksize": [1, *d.ints(2, 1, 4), 1], "include_batch_in_index": d.flag()}
    return case("MaxPoolWithArgmax", x, **attrs, **sliding(d))


def batches(d):
    batch = d.ints(d.int(1, 2), 1, 3)
    x, filters = d.array([*batch, 6, 5, 2]), d.array([3, 2, 2, 3])
    return case("Conv", x, filters, batch_dims=len(batch), **sliding(d))


def volumes(d):
    ksizes = [1, *d.ints(3, 1, 3), 1]
    attrs = {"ksizes": ksizes, "strides": [1, 2, 1, 2, 1], "padding": d.pick("SAME", "VALID")}
    return case("ExtractVolumePatches", d.array([2, 4, 5, 6, 2]), **attrs)


KERNELS = [
    "lanczos1",
    "lanczos3",
    "lanczos5",
    "gaussian",
    "box",
    "triangle",
    "keyscubic",
    "mitchellcubic",
]


def scaled(d, kernel):
    x, size = d.array([2, *d.ints(2, 3, 9), 2]), d.ints(2, 2, 12)
    scales = np.float32(size) / np.float32(x.shape[1:3])
    moved = d.array([2]) * d.flag()
    return case("ScaleAndTranslate", x, size, scales, moved, kernel_type=kernel, antialias=d.flag())


@pytest.mark.parametrize("draw", [argmax, batches, volumes])
def test_ops_without_a_kernel(draw):
    check_lowering(draw.__name__, draw=lambda seed: draw(Draw(seed)))


@pytest.mark.parametrize("kernel", KERNELS)
def test_scale_and_translate(kernel):
    check_lowering(kernel, draw=lambda seed: scaled(Draw([seed, len(kernel)]), kernel))


_d = Draw(0)
X, FILTERS = _d.array([2, 8, 6, 4]), _d.array([3, 2, 4, 2])
SAME = {"strides": [1, 2, 3, 1], "padding": "SAME"}
GAPS = {"ksize": [1, 2, 2, 1], "strides": [1, 5, 4, 1], "padding": "SAME"}
BELOW_HALF = np.nextafter(np.float32(0.5), np.float32(0))
CORNERS = {
    "crop just below a tie": case(
        "CropAndResize",
        X[:, :2, :2],
        np.float32([[BELOW_HALF, BELOW_HALF, 1, 1]]),
        [0],
        [2, 2],
        method="nearest",
    ),
    "shift just below a tie": case(
        "ImageProjectiveTransformV2",
        X,
        np.float32([[1, 0, BELOW_HALF, 0, 1, 0, 0, 0]]),
        [2, 1],
        interpolation="NEAREST",
    ),
    "strided and dilated": case("Conv2D", X, FILTERS, dilations=[1, 2, 2, 1], **SAME),
    "max with gaps": case("MaxPool", X[:, :6, :5] - 9, **GAPS),
    "average with gaps": case("AvgPool", X[:, :6, :5], **GAPS),
    "argmax with gaps": case("MaxPoolWithArgmax", X[:, :6, :5], **GAPS),
    "global average": case("AvgPool", X, ksize=[1, 8, 6, 1], strides=[1] * 4, padding="VALID"),
    "max over channels": case(
        "MaxPool", X, ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID"
    ),
    "max of integers": case("MaxPool", (X * 9).astype("int32"), ksize=[1, 3, 3, 1], **SAME),
    "two sizes": case("Conv2DBackpropInput", [8, 6], FILTERS, X[:, :4, :2, :2], **SAME),
    "negative power": case("LRN", X, depth_radius=1, beta=-0.5),
    "tiles": case("ExtractImagePatches", X, ksizes=[1, 2, 3, 1], rates=[1] * 4, **SAME),
    "halved area": case("ResizeArea", X, [4, 2]),
    "doubled cubic": case("ResizeBicubic", X, [16, 24]),
    "centered cubic": case("ResizeBicubic", X, [16, 3], half_pixel_centers=True),
    "repeated": case("ResizeNearestNeighbor", X, [24, 12], half_pixel_centers=True),
    "rounded down": case("ResizeNearestNeighbor", X, [8 * 41, 6 * 47]),
}


@pytest.mark.parametrize("name", CORNERS)
def test_corner(name):
    expected = run_in_tensorflow(CORNERS[name])
    for mode in (STATIC, DYNAMIC):
        for want, got in zip(expected, run_exported(CORNERS[name], mode, 20), strict=True):
            assert_close(want, got, CORNERS[name])


def test_volume_patches_that_tensorflow_centers_are_refused():
    attrs = {"ksizes": [1] * 5, "strides": [1, 4, 1, 1, 1], "padding": "SAME"}
    for mode in (STATIC, DYNAMIC):
        with pytest.raises(ExportError, match="only with VALID padding"):
            run_exported(case("ExtractVolumePatches", X[..., None], **attrs), mode, 20)


def test_groups():
    grouped = case("Conv2D", X, FILTERS[:, :, :2], **SAME)
    assert_close(*run_in_tensorflow(grouped), *run_exported(grouped, STATIC, 20), grouped)
