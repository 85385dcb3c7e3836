"""Layers as libraries spell them, and those that only look foldable."""

import numpy as np
import pytest
import tensorflow as tf
from support.optimizing import ops_of, optimized, weights
from support.sessions import run_graph, v1

import tfg_ir

raw = tf.raw_ops
IMAGE = weights(2, 8, 8, 4)


def spelled_out(x, shape=(4,)):
    scale, offset, mean, variance = (tf.reshape(part, shape) for part in weights(4, 4))
    return tf.nn.batch_normalization(x, mean, abs(variance), offset, scale, 1e-3)


def fused(x, mean=None, variance=None, epsilon=1e-3):
    scale, offset, usual_mean, deviation = weights(4, 4)
    return raw.FusedBatchNormV3(
        x=x,
        scale=scale,
        offset=offset,
        mean=usual_mean if mean is None else mean,
        variance=deviation**2 if variance is None else variance,
        epsilon=epsilon,
        is_training=False,
    )


def conv(x, groups=1, **options):
    options = {"strides": 1, "padding": "SAME", **options}
    return tf.nn.conv2d(x, weights(3, 3, 4 // groups, 4), **options)


def pad(x, rows, columns):
    return tf.pad(x, [[0, 0], rows, columns, [0, 0]])


def old_atrous(x):
    blocks = raw.SpaceToBatch(input=x, paddings=[[2, 2], [2, 2]], block_size=2)
    return raw.BatchToSpace(input=conv(blocks, padding="VALID"), crops=[[0, 0]] * 2, block_size=2)


def lstm_gates(x):
    gates = tf.nn.bias_add(tf.matmul(x[:, 0, 0], weights(4, 8)), weights(8))
    new, forget = tf.split(gates, 2, 1)
    return tf.sigmoid(forget + 1.0) * new


layers = tf.keras.layers
SPELLINGS = {
    "atrous": lambda x: fused(tf.nn.atrous_conv2d(x, weights(3, 3, 4, 4), 2, "SAME")).y,
    "old atrous": lambda x: fused(old_atrous(x)).y,
    "dilated and grouped": lambda x: (
        fused(tf.nn.atrous_conv2d(x, weights(3, 3, 2, 4), 3, "SAME")).y
    ),
    "causal 1-D": lambda x: spelled_out(
        tf.nn.convolution(tf.pad(x[:, 0], [[0, 0], [4, 0], [0, 0]]), weights(3, 4, 4), dilations=2)
    ),
    "dilated 1-D": lambda x: spelled_out(
        tf.nn.convolution(x[:, 0], weights(3, 4, 4), padding="SAME", dilations=3) + weights(1, 1, 4)
    ),
    "padded 1-D": lambda x: tf.nn.conv1d(
        tf.pad(x[:, 0], [[0, 0], [2, 0], [0, 0]]), weights(3, 4, 4), 1, "VALID"
    ),
    "grouped": lambda x: spelled_out(conv(pad(x, [0, 3], [5, 1]), 2, padding="VALID", strides=2)),
    "pad before SAME": lambda x: conv(pad(x, [1, 1], [2, 0])),
    "two pads": lambda x: conv(pad(pad(x, [1, 1], [2, 0]), [0, 1], [1, 0]), padding="VALID"),
    "depthwise": lambda x: (
        fused(
            tf.nn.depthwise_conv2d(
                pad(x[..., :2], [0, 1], [0, 1]), weights(3, 3, 2, 2), [1, 2, 2, 1], "VALID"
            )
        ).y
    ),
    "separable": lambda x: (
        fused(
            tf.nn.separable_conv2d(x, weights(3, 3, 4, 2), weights(1, 1, 8, 4), [1] * 4, "SAME")
        ).y
    ),
    "transposed": lambda x: spelled_out(
        tf.nn.conv2d_transpose(x, weights(3, 3, 4, 4), [tf.shape(x)[0], 16, 16, 4], 2), (1, 1, 1, 4)
    ),
    "tensordot": lambda x: spelled_out(
        tf.nn.bias_add(tf.tensordot(x, weights(4, 4), 1), weights(4))
    ),
    "batched dense": lambda x: spelled_out(tf.matmul(x, weights(4, 4)) + weights(4)),
    "rank 6": lambda x: spelled_out(tf.matmul(x[None, None], weights(4, 4))),
    "einsum": lambda x: spelled_out(tf.einsum("abcd,de->abce", x, weights(4, 4)) + weights(4)),
    "slim dense": lambda x: tf.reshape(
        fused(tf.reshape(tf.matmul(x[:, 0, 0], weights(4, 4)), [-1, 1, 1, 4])).y, [-1, 4]
    ),
    "old bias": lambda x: fused(raw.BiasAddV1(value=conv(x), bias=weights(4))).y,
    "mean first": lambda x: (conv(x) - weights(4)) / weights(4) * weights(4) + weights(4),
    "reversed difference": lambda x: (weights(4) - conv(x)) * weights(4),
    "tiny epsilon": lambda x: fused(conv(x), variance=np.float32([1e-4] * 4), epsilon=1e-12).y,
    "inference branch": lambda x: (
        lambda y: tf.cond(v1.placeholder_with_default(False, []), lambda: y * 2, lambda: fused(y).y)
    )(conv(x)),
    "gates": lstm_gates,
}
FOLDED_AWAY = {
    *("FusedBatchNormV3", "Mul", "RealDiv", "AddV2", "Sub", "Pad", "Switch", "BiasAddV1"),
    *("SpaceToBatch", "SpaceToBatchND"),
}


@pytest.mark.parametrize("case", SPELLINGS)
def test_usual_spellings_fold(case):
    model = optimized(SPELLINGS[case], IMAGE, shapes=[[None, 8, 8, 4]], tolerance=1e-5)
    assert FOLDED_AWAY & set(ops_of(model)) == ({"Mul"} if case == "gates" else set())


OFFSET = np.float32([3e4] * 4)
UNFOLDABLE = {
    "side output": lambda x: fused(conv(x))[:3],
    "huge mean": lambda x: (
        fused(tf.nn.conv2d(x + OFFSET, np.eye(4)[None, None], 1, "SAME"), OFFSET).y
    ),
    "huge offset": lambda x: (tf.matmul(x + OFFSET, np.eye(4, dtype="float32")) - OFFSET) * 0.7,
    "rounding": lambda x: tf.nn.bias_add(conv(x), weights(4)) + 12582912.0 - 12582912.0,
    "no variance": lambda x: fused(conv(x), variance=np.zeros(4, "float32"), epsilon=0.0).y,
    "scale by row": lambda x: conv(x[:, :4, :4]) * weights(4, 1),
    "scale widens": lambda x: conv(x) * weights(1, 1, 1, 1, 4),
    "bias on another axis": lambda x: tf.nn.bias_add(conv(x[:, :4]), weights(4), "NCHW") * 3,
}


@pytest.mark.parametrize("case", UNFOLDABLE)
def test_what_would_round_too_far_or_broadcast_gives_the_same_bits(case):
    optimized(UNFOLDABLE[case], IMAGE)


def keras_model():
    x = tf.keras.Input((8, 8, 4))
    y = layers.Conv2D(4, 3, strides=2)(layers.ZeroPadding2D(1)(layers.Rescaling(0.5)(x)))
    stack = [
        layers.Conv2D(4, 3, padding="same", dilation_rate=2),
        layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2),
        layers.SeparableConv2D(4, 3, padding="same"),
        layers.Conv2DTranspose(4, 3, strides=2),
        layers.Dense(4),
        layers.Reshape((81, 4)),
        layers.Conv1D(4, 3, padding="causal", dilation_rate=2),
        layers.Conv1DTranspose(4, 3),
        layers.EinsumDense("abc,cd->abd", (83, 4), bias_axes="d"),
        layers.Flatten(),
        layers.Dense(4),
    ]
    y = layers.BatchNormalization()(y)
    for layer in stack:
        y = layer(y)
        if layer.weights:
            y = layers.LeakyReLU(0.1)(layers.Dropout(0.5)(layers.BatchNormalization()(y)))
    model = tf.keras.Model(x, y)
    model.set_weights([abs(weights(*w.shape)) / 3 for w in model.weights])
    return model


def test_a_keras_export_keeps_only_its_layers(tmp_path):
    original = keras_model()
    original.export(tmp_path, verbose=False)
    model = tfg_ir.load(tmp_path).freeze(optimize=True)
    assert FOLDED_AWAY & set(ops_of(model)) == set()
    (key,) = model.usage.inputs
    ((got,),) = run_graph(
        model.to_proto(), [(list(model.usage.outputs.values()), {model.usage.inputs[key]: IMAGE})]
    )
    np.testing.assert_allclose(got, original(IMAGE), rtol=1e-4)


def test_biases_merge_around_a_scale_after_quantized_weights():
    def build(x):
        stored = tf.constant(np.arange(2**14, dtype="uint8").reshape(-1, 4), tf.quint8)
        y = tf.nn.bias_add(tf.matmul(x, tf.quantization.dequantize(stored, -1, 1)), weights(4))
        return tf.nn.bias_add(y * weights(4), weights(4))

    left = ops_of(optimized(build, weights(2, 2**12), tolerance=1e-5))
    assert left == {"Dequantize": 1, "MatMul": 1, "Mul": 1, "BiasAdd": 1}


BETWEEN = {
    "spelled out": lambda x: tf.nn.relu(spelled_out(x, (1, 4, 1, 1))),
    "bias and pad": lambda x: tf.pad(
        tf.nn.bias_add(x, weights(4), "NCHW"), [[0, 0], [0, 0], [1, 0], [2, 3]]
    ),
    "fused": lambda x: v1.nn.fused_batch_norm(
        x, *abs(weights(4, 4)), data_format="NCHW", is_training=False
    )[0],
}


@pytest.mark.parametrize("case", BETWEEN)
def test_transposes_around_channels_first_layers_cancel(case):
    def build(x):
        y = BETWEEN[case](tf.transpose(conv(x), [0, 3, 1, 2]))
        return conv(tf.transpose(y, [0, 2, 3, 1]))

    left = set(ops_of(optimized(build, IMAGE, tolerance=1e-5)))
    assert left <= {"Conv2D", "BiasAdd", "Relu"}
