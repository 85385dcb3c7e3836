"""Networks export as an expert would write them: with channels first, and with ONNX's layers."""

from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from support.editing import built, close, placeholder, random, run
from support.exporting import export_and_run
from support.sessions import v1

from tfg_ir.errors import Error

IMAGE = (2, 6, 8, 4)


def conv(x, depth=4, size=3, strides=1, padding="SAME", **options):
    filters = random(size, size, x.shape[-1], depth) / 4
    return tf.nn.bias_add(tf.nn.conv2d(x, filters, strides, padding, **options), random(depth))


def dense(x, width=3):
    return tf.nn.bias_add(tf.matmul(x, random(x.shape[-1], width) / 4), random(width))


def model_of(layers, shape):
    return built(lambda: tf.identity(layers(placeholder("x", shape)), "y"), functional=True)


@pytest.fixture
def exported(tmp_path):
    """Export layers, compare with TensorFlow, and count the ops in the file."""

    def export(layers, shape=IMAGE, dynamic=(0,), **options):
        model = model_of(layers, [None if i in dynamic else n for i, n in enumerate(shape)])
        x, path = random(*shape, seed=7), tmp_path / "model.onnx"
        results, counts = export_and_run(model, path, {"x": x}, outputs=["y"], **options)
        close(results["y"], run(model, "y:0", x=x), 2e-4)
        return counts

    return export


def squeeze_and_excite(x):
    return x * tf.reshape(tf.sigmoid(dense(tf.reduce_mean(x, [1, 2]), 4)), [-1, 1, 1, 4])


def shuffled(x):
    return tf.reshape(tf.transpose(tf.reshape(x, [-1, 6, 8, 2, 2]), [0, 1, 2, 4, 3]), [-1, 6, 8, 4])


def group_norm(x):
    groups = tf.reshape(x, [-1, 6, 8, 2, 2])
    mean, variance = tf.nn.moments(groups, [1, 2, 4], keepdims=True)
    return tf.reshape((groups - mean) * tf.math.rsqrt(variance + 0.1) * random(2, 2), [-1, 6, 8, 4])


BETWEEN = {
    "squeeze and excite": squeeze_and_excite,
    "shuffle": shuffled,
    "group norm": group_norm,
    "slices": lambda x: x[:, 1:, ::2][..., ::-1][:, :4, :, 1:],
    "one channel": lambda x: x * tf.expand_dims(x[..., 2], -1),
    "sized slice": lambda x: x[:, : tf.shape(x)[0] + 2],
    "unstack": lambda x: tf.stack(tf.unstack(x, axis=3)[::-1], -1),
    "gather": lambda x: tf.gather(tf.reverse(tf.cumsum(x, 2), [1]), [3, 0], axis=-1),
    "argmax": lambda x: x + tf.cast(tf.argmax(x, -1), tf.float32)[..., None],
    "pads": lambda x: tf.pad(x, [[0, 0], [1, 2], [0, 1], [0, 0]], "REFLECT"),
    "resizes": lambda x: tf.nn.relu(tf.image.resize(tf.image.resize(x, [9, 5]), [4, 7], "area")),
    "local response": lambda x: tf.nn.lrn(x, 1) + x,
    "blocks": lambda x: tf.nn.depth_to_space(x, 2),
    "select": lambda x: v1.where(x > 1, x, x * x),
    "softmax": lambda x: x * tf.nn.softmax(x),
    "fake quantization": lambda x: tf.quantization.fake_quant_with_min_max_args(x, -9, 9, 4),
    "dilated depthwise": lambda x: tf.nn.with_space_to_batch(
        x, [2, 2], "SAME", lambda y, _, padding: depthwise(y, padding), filter_shape=[3, 3, 4, 2]
    ),
}


def depthwise(x, padding):
    return tf.nn.depthwise_conv2d(x, random(3, 3, 4, 2), [1] * 4, padding)


@pytest.mark.parametrize("name", BETWEEN)
def test_transposes_are_only_at_the_ends(name, exported):
    counts = exported(lambda x: conv(BETWEEN[name](conv(x))))
    assert counts["Transpose"] == 2 + (name == "shuffle")


def test_a_select_of_whole_images_is_not_broadcast_over_their_channels(exported):
    is_kept = [True, False, False, True]
    exported(lambda x: conv(v1.where(is_kept, conv(x), x)), (4, 4, 4, 4), dynamic=())


def test_a_loop_has_transposes_only_at_the_ends_of_its_body(exported):
    def body(i, x):
        return i + 1, conv(tf.tanh(conv(x)))

    counts = exported(lambda x: tf.while_loop(lambda i, x: i < 3, body, [0, x])[1])
    assert (counts["Loop"], counts["Transpose"]) == (1, 2)


@pytest.mark.parametrize("between", [tf.identity, lambda x: tf.tanh(x * random(192) + 1)])
def test_a_dense_layer_takes_a_flattened_image_as_it_is(between, exported):
    counts = exported(lambda x: dense(between(tf.reshape(conv(x), [-1, 192]))))
    assert (counts["Transpose"], counts["Gemm"]) == (1, 1)


def test_dilation_and_padding_at_dynamic_sizes(exported):
    def layers(x):
        x = tf.nn.convolution(conv(x, strides=2), random(3, 3, 4, 4), 1, "SAME", dilations=2)
        size = tf.shape(x) * [1, 2, 2, 1]
        return tf.nn.conv2d_transpose(x, random(3, 3, 4, 4), size, 2)

    counts = exported(layers, (2, 7, 10, 4), dynamic=(0, 1, 2))
    assert counts == Counter(Transpose=2, Conv=2, ConvTranspose=1)


def test_a_causal_convolution(exported):
    def layers(x):
        for rate in (2, 3):
            x = tf.pad(x, [[0, 0], [2 * rate, 0], [0, 0]])
            x = tf.nn.relu(tf.nn.convolution(x, random(3, 4, 4), dilations=[rate]) + random(4))
        return x

    counts = exported(layers, (2, 7, 4), dynamic=(0, 1))
    assert counts == Counter(Transpose=2, Conv=2, Relu=2, Unsqueeze=2, Squeeze=2)


def test_a_global_pool_needs_no_reshapes(exported):
    counts = exported(lambda x: conv(tf.reshape(tf.reduce_mean(conv(x), [1, 2]), [-1, 1, 1, 4])))
    assert counts == {"Transpose": 1, "Conv": 2, "GlobalAveragePool": 1, "Reshape": 1}


@pytest.mark.parametrize("per_channel", [False, True])
def test_quantized_weights_are_stored_as_onnx_orders_them(per_channel, exported):
    def layers(x):
        stored = np.random.default_rng(0).integers(-99, 99, (3, 3, 4, 5), np.int8)
        bounds = np.abs(random(5)) + 0.1 if per_channel else 0.5
        filters = tf.quantization.dequantize(
            tf.constant(stored, tf.qint8),
            -bounds,
            bounds,
            "SCALED",
            axis=3 if per_channel else None,
        )
        return tf.nn.conv2d(x, filters, 1, "SAME")

    assert exported(layers)["Transpose"] == 2


def test_channels_first_at_the_ends(tmp_path):
    model = model_of(lambda x: tf.sigmoid(conv(x * random(4) + 1, 5)), [None, 6, 8, 4])
    x, path = random(*IMAGE), tmp_path / "model.onnx"
    feeds = {"x": x.transpose(0, 3, 1, 2).copy()}
    results, counts = export_and_run(model, path, feeds, outputs=["y"], nchw=["x", "y"], check=True)
    close(results["y"].transpose(0, 2, 3, 1), run(model, "y:0", x=x), 1e-4)
    assert not counts["Transpose"]


@pytest.mark.parametrize(("key", "reason"), [("z", "neither an input"), ("y", "rank of 3")])
def test_channels_first_needs_an_image(key, reason, tmp_path):
    model = model_of(lambda x: tf.reduce_mean(x, [1, 2]), IMAGE)
    with pytest.raises(Error, match=reason):
        model.export(tmp_path / "model.onnx", outputs=["y"], nchw=[key])


def test_opencv_runs_a_residual_network(tmp_path):
    import cv2

    def normalized(x):
        statistics = random(4), random(4) ** 2 + 1
        return v1.nn.fused_batch_norm(x, random(4), random(4), *statistics, is_training=False)[0]

    def padded(x, n):
        return tf.pad(x, [[0, 0], [n, n], [n, n], [0, 0]])

    def layers(x):
        x = tf.nn.relu(normalized(conv(padded(x, 3), size=7, strides=2, padding="VALID")))
        x = tf.nn.max_pool2d(padded(x, 1), 3, 2, "VALID")
        y = normalized(conv(tf.nn.relu(normalized(conv(x, size=1, strides=2)))))
        x = tf.nn.relu(y + normalized(conv(x, size=1, strides=2)))
        return tf.nn.softmax(dense(tf.reduce_mean(x, [1, 2])))

    model, x = model_of(layers, [None, 32, 32, 3]), random(1, 32, 32, 3) / 9
    model.export(tmp_path / "model.onnx", outputs=["y"])
    net = cv2.dnn.readNetFromONNX(str(tmp_path / "model.onnx"))
    net.setInput(x)
    close(net.forward(), run(model, "y:0", x=x), 1e-4)


# Layers

SEQUENCE = (2, 5, 6)
GAMMA, BETA = random(6, seed=1), random(6, seed=2)


def mean(x, axis=-1):
    return tf.reduce_mean(x, axis, keepdims=True)


def by_moments(x):
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, [2], keepdims=True), BETA, GAMMA, 1e-3)


def by_division(x):
    centered = x - mean(x)
    return centered / tf.sqrt(mean(centered**2) + 1e-2) * GAMMA + BETA


def by_shifted_moments(x):
    centered = x - tf.stop_gradient(mean(x))
    variance = tf.maximum(mean(tf.square(centered)) - tf.square(mean(centered)), 0.0)
    return centered * (tf.math.rsqrt(variance + 1e-3) * GAMMA) + BETA


def by_squares(x):
    return (x - mean(x)) * tf.math.rsqrt(mean(x * x) - mean(x) ** 2 + 0.1)


def by_batch_norm(x):
    shape = tf.shape(x)
    rows = shape[0] * shape[1]
    ones, zeros = tf.fill([rows], 1.0), tf.fill([rows], 0.0)
    y = v1.nn.fused_batch_norm(tf.reshape(x, [1, rows, 6, 1]), ones, zeros, data_format="NCHW")[0]
    return tf.reshape(y, shape) * GAMMA + BETA


def bert_gelu(x):
    return x * (0.5 * (1.0 + tf.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * tf.pow(x, 3)))))


LAYERS = {
    "LayerNormalization": [by_moments, by_division, by_shifted_moments, by_squares, by_batch_norm],
    "Gelu": [
        tf.nn.gelu,
        bert_gelu,
        lambda x: tf.nn.gelu(x, approximate=True),
        lambda x: x * (tf.math.erf(x / tf.sqrt(2.0)) + 1) * 0.5,
    ],
    "HardSwish": [lambda x: x * tf.nn.relu6(x + 3) / 6, lambda x: x * (tf.nn.relu6(x + 3) / 6)],
    "HardSigmoid": [
        lambda x: tf.nn.relu6(x + 3) / 6,
        lambda x: tf.clip_by_value(x / 5 + 0.5, 0, 1),
    ],
    "PRelu": [
        lambda x: tf.nn.relu(x) + -GAMMA * tf.nn.relu(-x),
        lambda x: tf.nn.relu(x) + GAMMA * (x - abs(x)) * 0.5,
        lambda x: tf.maximum(0.0, x) + GAMMA * tf.minimum(0.0, x),
        lambda x: v1.where(x > 0, x, GAMMA * x),
        lambda x: tf.where(x <= 0, x * GAMMA, x),
    ],
}


@pytest.mark.parametrize(("op", "layer"), [(op, f) for op, forms in LAYERS.items() for f in forms])
def test_a_layer_is_one_node(op, layer, exported):
    assert exported(layer, SEQUENCE, dynamic=(0, 1)) == {op: 1}


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: (x - mean(x)) * tf.math.rsqrt(mean(x * x) + 0.1),
        lambda x: (x - mean(x)) * tf.math.rsqrt(mean(tf.square(x - mean(x)), 1) + 0.1),
        lambda x: (x - mean(x, 1)) * tf.math.rsqrt(mean(tf.square(x - mean(x, 1)), 1) + 0.1),
        lambda x: x * (tf.math.erf(x * 0.71) + 1) * 0.5,
        lambda x: x * (tf.math.erf(x * 0.5**0.5) + 2) * 0.5,
        lambda x: x * tf.nn.relu6(x + 2) / 7,
        lambda x: 2 * tf.nn.relu(x) - GAMMA * tf.nn.relu(-x),
        lambda x: tf.where(x > 1, x, GAMMA * x),
        lambda x: tf.where(x < 0, x, GAMMA * x),
        lambda x: tf.where(x > 0, x, GAMMA * x + 1),
    ],
)
def test_what_only_resembles_a_layer_stays(layer, exported):
    assert not set(exported(layer, SEQUENCE)) & set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS["Gelu"][:2])
def test_gelu_is_spelled_out_before_opset_20(layer, exported):
    counts = exported(layer, SEQUENCE, opset=17)
    assert counts["Erf"] + counts["Tanh"] == 1


@pytest.mark.parametrize("op", LAYERS)
def test_the_kernels_of_recognised_layers(op):
    model, x = model_of(LAYERS[op][0], SEQUENCE), random(*SEQUENCE)
    expected = run(model, "y:0", x=x)
    model.optimize(outputs=["y"], passes="optimize,recognise-layers")
    assert any(node.kind.name.startswith("_") for node in model.graph)
    (y,) = model.run({"x": x}, outputs=["y"]).values()
    close(y, expected, 1e-4)


def test_a_dense_layer_on_a_sequence_needs_no_reshapes(exported):
    counts = exported(lambda x: tf.tensordot(x, random(6, 3), 1), SEQUENCE, dynamic=(0, 1))
    assert counts == {"MatMul": 1}
