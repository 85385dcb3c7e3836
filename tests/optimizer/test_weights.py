import numpy as np
import pytest
import tensorflow as tf
from support.optimizing import ops_of, optimized, weights
from support.sessions import v1

IMAGE = weights(2, 6, 6, 4)
LAYERS = {
    "Conv2D": (lambda x: tf.nn.conv2d(x, weights(3, 3, 4, 8), 1, "SAME"), IMAGE),
    "DepthwiseConv2dNative": (
        lambda x: tf.nn.depthwise_conv2d(x, weights(3, 3, 4, 2), [1] * 4, "SAME"),
        IMAGE,
    ),
    "Conv2DBackpropInput": (
        lambda x: tf.nn.conv2d_transpose(x, weights(3, 3, 8, 4), [2, 12, 12, 8], 2),
        IMAGE,
    ),
    "Conv3D": (lambda x: tf.nn.conv3d(x, weights(2, 2, 2, 4, 8), [1] * 5, "SAME"), IMAGE[None]),
    "Conv3DBackpropInputV2": (
        lambda x: tf.nn.conv3d_transpose(x, weights(2, 2, 2, 8, 4), [1, 2, 6, 6, 8], 1),
        IMAGE[None],
    ),
    "MatMul": (lambda x: tf.matmul(x, weights(8, 4), transpose_b=True), weights(8, 4)),
}


def fused(x, channels=8, **options):
    scale, offset, mean, variance = weights(4, channels)
    options.setdefault("is_training", False)
    return v1.nn.fused_batch_norm(x, scale, offset, mean, abs(variance), **options)[0]


def spelled_out(x):
    scale, offset, mean, variance = weights(4, 8)
    return tf.nn.batch_normalization(x, mean, abs(variance), offset, scale, 1e-3)


@pytest.mark.parametrize("kind", LAYERS)
def test_bias_and_spelled_out_batch_norm_fold_into_each_layer(kind):
    layer, x = LAYERS[kind]
    model = optimized(lambda x: spelled_out(layer(x) + weights(8)) / 3 - 1, x, tolerance=1e-5)
    assert ops_of(model) == {kind: 1, "BiasAdd": 1}


@pytest.mark.parametrize("kind", ["Conv2D", "DepthwiseConv2dNative", "Conv2DBackpropInput"])
def test_fused_batch_norm_folds(kind):
    layer, x = LAYERS[kind]
    assert ops_of(optimized(lambda x: fused(layer(x)), x, tolerance=1e-5)) == {
        kind: 1,
        "BiasAdd": 1,
    }


def test_batch_norm_folds_through_the_squeeze_of_a_1d_convolution():
    model = optimized(
        lambda x: spelled_out(tf.nn.conv1d(x, weights(3, 4, 8), 1, "SAME")),
        IMAGE[0],
        tolerance=1e-5,
    )
    assert "Mul" not in ops_of(model)


def test_scale_before_a_layer_folds_but_a_shift_does_not():
    layer, x = LAYERS["Conv2D"]
    model = optimized(lambda x: layer((x - 127.5) / weights(4)), x, tolerance=1e-5)
    assert ops_of(model) == {"Sub": 1, "Conv2D": 1}


def test_scale_and_bias_fold_into_a_lone_batch_norm():
    model = optimized(lambda x: fused(x, 4) * weights(4) + weights(4), IMAGE, tolerance=1e-5)
    assert ops_of(model) == {"FusedBatchNormV3": 1}


@pytest.mark.parametrize(
    "after",
    [
        lambda y: fused(y, is_training=True),
        lambda y: [fused(y), tf.nn.relu(y)],
        lambda y: y * weights(6, 1),
        lambda y: y * weights(1, 1, 1, 1, 8),
        lambda y: y * np.float32([np.inf] * 8),
        lambda y: weights(8) / y,
        lambda y: tf.nn.bias_add(y, weights(8) * 1e9) - 1e-3,
    ],
    ids=["training", "two readers", "per pixel", "adds an axis", "infinite", "divisor", "epsilon"],
)
def test_what_cannot_be_folded_gives_the_same_bits(after):
    layer, x = LAYERS["Conv2D"]
    assert ops_of(optimized(lambda x: after(layer(x)), x))["Conv2D"] == 1


def test_fed_weights_are_not_folded():
    def build(x):
        return fused(tf.nn.conv2d(x, tf.constant(weights(3, 3, 4, 8), name="w"), 1, "SAME"))

    model = optimized(build, IMAGE, feed={"w:0": weights(3, 3, 4, 8)})
    assert "FusedBatchNormV3" in ops_of(model)


def test_shared_weights_are_copied_only_within_the_budget():
    def build(x):
        shared = tf.constant(weights(512, 512))
        return [tf.matmul(x + float(i), shared) * weights(512) for i in range(1, 6)]

    assert len(optimized(build, weights(1, 512), tolerance=1e-5).to_bytes()) < 2.5 * 2**20


@pytest.mark.parametrize(
    ("pads", "stride", "padding"),
    [([1, 1], 1, "SAME"), ([0, 1], 2, "SAME"), ([1, 1], 2, "EXPLICIT"), ([3, 0], 1, "EXPLICIT")],
)
def test_pad_merges_into_a_convolution(pads, stride, padding):
    def build(x):
        padded = tf.pad(x, [[0, 0], pads, pads, [0, 0]])
        return tf.nn.conv2d(padded, weights(3, 3, 4, 8), stride, "VALID")

    model = optimized(build, IMAGE, tolerance=1e-6)
    assert ops_of(model) == {"Conv2D": 1}
    assert model.graph.find("Conv2D")[0].attrs["padding"] == padding


def test_other_pads_stay():
    def build(x):
        pads = [[0, 0], [1, 1], [1, 1], [0, 0]]
        padded = [tf.pad(x, pads, constant_values=1), tf.pad(x, pads, "REFLECT")]
        padded.append(tf.pad(x, [[1, 0], *pads[1:]]))
        convolved = [tf.nn.conv2d(y, weights(3, 3, 4, 8), 1, "VALID") for y in padded]
        return convolved, tf.nn.max_pool(tf.pad(x, pads), 3, 1, "VALID")

    counts = ops_of(optimized(build, IMAGE))
    assert (counts["PadV2"], counts["MirrorPad"], counts["Pad"]) == (1, 1, 2)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("size", [8, 9])
def test_space_to_batch_becomes_dilation(padding, size):
    model = optimized(
        lambda x: tf.nn.with_space_to_batch(
            x,
            [2, 3],
            padding,
            lambda y, _, inner: tf.nn.conv2d(y, weights(3, 3, 4, 8), 1, inner),
            filter_shape=[3, 3, 4, 8],
        ),
        weights(1, size, size, 4),
        tolerance=1e-6,
    )
    assert ops_of(model) == {"Conv2D": 1}


@pytest.mark.parametrize("row", [None, 0, -1])
def test_a_scale_stays_if_one_weight_would_overflow(row):
    kernel, x = weights(16, 8), weights(2, 16)
    if row is not None:
        kernel[row, 3], x[:, row] = 1e38, 0
    model = optimized(lambda x: x @ kernel * (weights(8) * 100), x, tolerance=1e-5)
    assert ops_of(model)["Mul"] == (row is not None)
