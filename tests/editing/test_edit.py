import tracemalloc

import numpy as np
import pytest
import tensorflow as tf
from support.editing import built, close, kinds, placeholder, random, run
from support.sessions import v1

from tfg_ir.errors import EditError
from tfg_ir.ops.registry import op_kind, standard_op_names
from tfg_ir.transforms.layout import formats


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("in_function", [False, True])
def test_set_removes_dead_branches(functional, in_function):
    def choose(flag, x):
        return tf.cond(flag, lambda: tf.nn.dropout(tf.exp(x), 0.5), lambda: -x)

    def build():
        flag = v1.placeholder_with_default(True, [], "training")
        tf.identity(
            (tf.function(choose) if in_function else choose)(flag, placeholder("x", [2])), "y"
        )

    result = built(build, functional=functional).edit(set={"training": "False"})
    assert not {"Exp", "Switch", "Merge", "If", "RandomUniform"} & set(kinds(result))
    close(run(result, "y:0", x=[1, 2]), [-1, -2])


@pytest.mark.parametrize("value", ["1.5", "maybe", "1,2,3", "1e30"])
def test_set_refuses_what_does_not_fit(value):
    with pytest.raises(EditError, match="'n'"):
        built(lambda: placeholder("n", [2], tf.int32)).edit(set={"n": value})


@pytest.mark.parametrize(
    ("text", "dtype", "expected"),
    [
        ("true,FALSE", tf.bool, [True, False]),
        ("[.5, 1.]", tf.float32, [0.5, 1]),
        ("1+2j", tf.complex64, [1 + 2j] * 2),
        ("3,4", tf.int32, [3, 4]),
        ('["a","b"]', tf.string, [b"a", b"b"]),
        ("[UNK]", tf.string, [b"[UNK]"] * 2),
        ("-inf", tf.float32, [-np.inf] * 2),
    ],
)
def test_set_reads_literals_as_a_feed_does(text, dtype, expected):
    model = built(lambda: placeholder("n", [2], dtype)).edit(set={"n": text})
    assert model.graph["n"].output.numpy().tolist() == expected


def noise(x):
    return tf.random.uniform(tf.shape(x))


DROPOUTS = {
    "floor": lambda x, p: tf.realdiv(x, p) * tf.floor(p + (noise(x) * (tf.constant(1.0) - 0) + 0)),
    "cast": lambda x, p: x * (1 / (1 - p)) * tf.cast(noise(x) >= p, tf.float32),
    "scaled last": lambda x, p: x * tf.cast(noise(x) < p, tf.float32) / p,
    "constant rate": lambda x, p: tf.nn.dropout(x, 0.3),
    "fed rate": lambda x, p: tf.nn.dropout(x, p, noise_shape=[1]),
    "keep_prob": lambda x, p: v1.nn.dropout(x, keep_prob=p),
    "stateless": lambda x, p: tf.nn.experimental.stateless_dropout(x, 0.3, [1, 2]),
    "keras": lambda x, p: tf.function(lambda v: tf.keras.random.dropout(v, 0.4, seed=1))(x),
    "in a loop": lambda x, p: tf.while_loop(
        lambda i, v: i < 2, lambda i, v: (i + 1, tf.nn.dropout(v, p)), [0, x]
    )[1],
}


@pytest.mark.parametrize("case", DROPOUTS)
def test_inference_strips_dropout(case):
    model = built(
        lambda: tf.negative(DROPOUTS[case](placeholder("x", [9]), placeholder("p", [])), "y")
    )
    result = model.edit(inference=True)
    assert not [kind for kind in kinds(result) if "RandomUniform" in kind]
    close(run(result, "y:0", x=random(9), p=0.5), -random(9))


def test_inference_leaves_other_random_masks():
    def build():
        x = placeholder("x", [9])
        return x * 3.0 * tf.cast(noise(x) >= 0.5, tf.float32)

    assert "RandomUniform" in kinds(built(build).edit(inference=True))


@pytest.mark.parametrize("functional", [False, True])
def test_inference_strips_checks_and_keeps_effects(functional):
    def body(i, x):
        with tf.control_dependencies([tf.debugging.assert_positive(x), tf.print(x)]):
            return i + 1, v1.Print(tf.debugging.check_numerics(x + 1, "bad"), [i])

    def build():
        x = placeholder("x", [2])
        counter = tf.raw_ops.VariableV2(shape=[], dtype=tf.float32)
        with tf.control_dependencies([tf.Assert(v1.assign(counter, 5.0) < 0, [x])]):
            x += tf.identity(counter)
        y = tf.identity(tf.while_loop(lambda i, x: i < 2, body, [0, x])[1], "y")
        v1.summary.merge([v1.summary.histogram("h", y), v1.summary.scalar("s", y[0])])

    result = built(build, functional=functional).edit(inference=True)
    gone = {"Assert", "Print", "PrintV2", "CheckNumerics", "HistogramSummary", "MergeSummary"}
    assert not gone & set(kinds(result))
    close(run(result, "y:0", x=[-9, np.inf]), [-2, np.inf])


def residual_network(layout):
    """The same function of an NCHW input, computed in either layout."""
    first = layout == "NCHW"

    def axes(n, c, h, w):
        return [n, c, h, w] if first else [n, h, w, c]

    def conv(x, seed, strides=(1, 1), padding="SAME"):
        x = tf.nn.conv2d(
            x, random(3, 3, 4, 4, seed=seed) / 6, axes(1, 1, *strides), padding, layout
        )
        x = tf.nn.bias_add(x, random(4), layout)
        moments = {"mean": random(4), "variance": random(4) ** 2 + 1, "is_training": False}
        return v1.nn.fused_batch_norm(x, random(4), random(4), data_format=layout, **moments)[0]

    x = placeholder("x", [None, 4, 8, 10])
    x = x if first else tf.transpose(x, [0, 2, 3, 1])
    x = tf.nn.relu(conv(x, 1) + x)
    x = tf.pad(x, axes([0, 0], [0, 0], [1, 0], [0, 2]))
    x = conv(x, 2, (2, 1), axes([0, 0], [0, 0], [1, 2], [0, 1]))
    x *= tf.sigmoid(tf.reduce_mean(x, [2, 3] if first else [1, 2], keepdims=True))
    x += random(4).reshape(axes(1, 4, 1, 1)[1:])
    x = tf.concat(tf.split(x, 2, 1 if first else 3)[::-1], -3 if first else 3)
    x = tf.nn.max_pool2d(x, axes(1, 1, 2, 3), axes(1, 1, 1, 2), "SAME", layout)
    x = tf.nn.relu(conv(x, 3) + x)
    tf.reduce_mean(x, [2, 3] if first else [1, 2], name="pooled")
    return tf.identity(x if first else tf.transpose(x, [0, 3, 1, 2]), "y")


def test_nhwc_leaves_transposes_only_at_the_edges():
    result = built(lambda: residual_network("NCHW"), shapes=True).edit(nhwc=True)
    assert kinds(result).count("Transpose") == 2
    assert "NCHW" not in str(result.graph)
    expected, x = built(lambda: residual_network("NHWC")), random(2, 4, 8, 10)
    for fetch in ("y:0", "pooled:0"):
        close(run(result, fetch, x=x), run(expected, fetch, x=x), 1e-4)


@pytest.mark.parametrize("functional", [False, True])
def test_nhwc_in_a_loop(functional):
    def build():
        def body(i, x):
            return i + 1, tf.nn.avg_pool2d(x, 2, 1, "SAME", "NCHW") * random(3, 1, 1)

        x = placeholder("x", [1, 3, 4, 5])
        tf.identity(tf.while_loop(lambda i, x: i < 2, body, [0, x])[1], "y")

    x = random(1, 4, 5, 3)
    expected = tf.nn.avg_pool2d(tf.nn.avg_pool2d(x, 2, 1, "SAME"), 2, 1, "SAME") * random(3) ** 2
    result = built(build, functional=functional).edit(nhwc=True)
    close(run(result, "y:0", x=x.transpose(0, 3, 1, 2)), expected.numpy().transpose(0, 3, 1, 2))


@pytest.mark.parametrize(("dtype", "ratio"), [("float16", 0.52), ("int8", 0.3)])
@pytest.mark.parametrize("width", [64, 256])
def test_weights_shrink_with_the_reported_error_and_stay_small(dtype, ratio, width):
    weights = random(128, width) * np.arange(width, dtype=np.float32)
    model = built(lambda: tf.matmul(placeholder("x", [128, 128]), weights, name="y"))
    result = model.edit(weights=dtype)
    result.optimize()
    assert len(result.to_bytes()) < ratio * len(model.to_bytes())
    error = np.abs(run(result, "y:0", x=np.eye(128)) - weights).max()
    assert error == pytest.approx(result.summary["weights"]["max_error"], rel=1e-3)
    assert 0 < result.summary["weights"]["max_relative_error"] < 0.01


def test_weights_that_do_not_fit_stay():
    result = built(lambda: tf.constant(random(64, 64) * 1e6)).edit(weights="float16")
    assert result.summary["weights"]["tensors"] == 0


def test_devices_and_defaults_go_in_functions_too():
    def build():
        with tf.device("/gpu:3"):
            x = placeholder("x", [1, 1])
            tf.identity(tf.cond(x[0, 0] > 0, lambda: x @ x, lambda: x), "y")

    result = built(build, functional=True).edit(clear_devices=True, strip_default_attrs=True)
    proto = result.to_proto()
    nodes = [*proto.node, *(node for f in proto.library.function for node in f.node_def)]
    assert not any(node.device or "transpose_a" in node.attr for node in nodes)
    close(run(result, "y:0", x=[[3]]), [[9]])


def test_inference_stops_drawing_seeds_for_dropout():
    def build():
        generator = tf.random.Generator.from_seed(1)

        def layer(x):
            with tf.name_scope("dropout"):
                return tf.nn.experimental.stateless_dropout(x, 0.5, generator.make_seeds(1)[:, 0])

        tf.identity(tf.function(layer)(placeholder("x", [9])), "y")

    result = built(build).edit(inference=True)
    assert "RngReadAndSkip" not in kinds(result)
    close(run(result, "y:0", x=random(9)), random(9))


def test_nhwc_cancels_the_transposes_that_the_graph_has():
    def build():
        x = tf.pad(tf.transpose(placeholder("x", None), [0, 3, 1, 2]), [[0, 0]] * 3 + [[1, 0]])
        tf.transpose(tf.nn.max_pool2d(x, 2, 1, "SAME", "NCHW"), [0, 2, 3, 1], name="y")

    result, x = built(build).edit(nhwc=True), random(1, 3, 4, 2)
    assert "Transpose" not in kinds(result)
    padded = np.pad(x, [[0, 0], [0, 0], [1, 0], [0, 0]])
    close(run(result, "y:0", x=x), tf.nn.max_pool2d(padded, 2, 1, "SAME").numpy())


AFTER_POOLING = {
    "squeeze one": lambda x: tf.squeeze(x, [2]),
    "squeeze both": lambda x: tf.squeeze(x, [2, -1]),
    "flatten": lambda x: tf.reshape(x, [2, -1]),
    "reduce channels": lambda x: tf.reduce_sum(x, 1),
    "reduce height": lambda x: tf.reduce_sum(x, 2),
    "along the width": lambda x: x + random(5),
    "higher rank": lambda x: x + random(2, 1, 1, 1, 1),
    "computed operand": lambda x: x * tf.abs(random(3, 2, 2)),
    "slice": lambda x: tf.slice(tf.tile(x, [1, 2, 3, 4]), [0, 1, 2, 1], [1, 3, -1, 2]),
    "shape": lambda x: tf.raw_ops.Shape(input=x),
    "transpose": lambda x: tf.transpose(x, [1, 0, 3, 2]),
}


@pytest.mark.parametrize("case", AFTER_POOLING)
def test_nhwc_keeps_what_readers_see(case):
    def build():
        pooled = tf.nn.max_pool2d(placeholder("x", [2, 3, 4, 5]), [4, 5], 1, "VALID", "NCHW")
        tf.identity(AFTER_POOLING[case](pooled), "y")

    x = random(2, 3, 4, 5)
    expected = AFTER_POOLING[case](tf.constant(x.max((2, 3), keepdims=True))).numpy()
    close(run(built(build).edit(nhwc=True), "y:0", x=x), expected)


def test_inference_leaves_a_scaled_mask_that_has_no_data():
    def build():
        keep = placeholder("p", [])
        return tf.where(noise(placeholder("x", [9])) < keep, 1.0 / keep, 0.0)

    assert "RandomUniform" in kinds(built(build).edit(inference=True))


def old_dropout(x, shape, keep=0.8):
    return x / keep * tf.floor(0.8 + tf.random.uniform(shape))


@pytest.mark.parametrize(
    ("declared", "dropout", "shape"),
    [
        ([1, 3], lambda x: old_dropout(x, [4, 1]), (4, 3)),
        (None, lambda x: old_dropout(x, [2, 1, 1]), (2, 1, 3)),
        ([None, 3], lambda x: old_dropout(x, [tf.size(x), 1]), (3, 3)),
        ([1, 3], lambda x: old_dropout(x, [3], tf.fill([5, 1], 0.8)), (5, 3)),
        ([1, 3], lambda x: tf.where(tf.random.uniform([4, 3]) >= 0.5, x * 2, 0.0), (4, 3)),
        (None, lambda x: old_dropout(x, tf.shape(x)), (1, 3)),
        (None, lambda x: tf.nn.dropout(x, 0.5), (1, 3)),
        ([None, 3], lambda x: tf.nn.dropout(x, 0.5, noise_shape=[tf.shape(x)[0], 1]), (1, 3)),
    ],
)
def test_a_dropout_still_broadcasts_its_data_if_its_mask_did(declared, dropout, shape):
    model = built(lambda: tf.identity(dropout(placeholder("x", declared)), "y"))
    result, x = model.edit(inference=True), random(1, 3)
    close(run(result, "y:0", x=x), np.broadcast_to(x, shape))
    assert "RandomUniform" not in kinds(result)
    assert ("BroadcastTo" in kinds(result)) == (shape != x.shape)


@pytest.mark.parametrize(("batch", "strides"), [([1], [1, 2]), ([2, 3], [2, 1]), ([1], [1, 2, 1])])
def test_nhwc_moves_the_general_convolution(batch, strides):
    x = random(*batch, *[4] * len(strides), 2)
    options = {
        "filter": random(*[2] * len(strides), 2, 3),
        "padding": "SAME",
        "batch_dims": len(batch),
    }
    first = np.moveaxis(x, -1, len(batch))

    def build():
        image = placeholder("x", first.shape)
        y = tf.raw_ops.Conv(
            input=image, strides=[1, 1, *strides], data_format="CHANNELS_FIRST", **options
        )
        tf.nn.relu(y, "y")

    expected = tf.nn.relu(tf.raw_ops.Conv(input=x, strides=[1, *strides, 1], **options))
    result = built(build, shapes=True).edit(nhwc=True)
    close(run(result, "y:0", x=first), np.moveaxis(expected, -1, len(batch)))


def test_nhwc_knows_every_op_that_has_a_layout():
    kinds = [op_kind(name) for name in standard_op_names() if not name.startswith(("_", "Risc"))]
    assert {k.name for k in kinds if "data_format" in k.definition.attrs} <= set(formats._ROLES)


@pytest.mark.parametrize("dtype", ["float16", "int8"])
@pytest.mark.parametrize("shape", [(2048, 2048), (8, 2**19), (2, 2**21, 1)])
def test_weights_shrink_in_blocks(dtype, shape):
    weights = random(*shape)
    model = built(lambda: tf.constant(weights, name="w"))
    tracemalloc.start()
    result = model.edit(weights=dtype)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.3 * weights.nbytes
    errors, report = run(result, "w:0") - weights, result.summary["weights"]
    assert np.abs(errors).max() == pytest.approx(report["max_error"], rel=1e-3)
    relative = np.linalg.norm(errors) / np.linalg.norm(weights)
    assert relative == pytest.approx(report["max_relative_error"], rel=1e-2)


def test_int8_weights_convert_to_tflite(tmp_path):
    weights = random(256, 128)
    model = built(lambda: tf.matmul(placeholder("x", [1, 256]), weights, name="y"))
    model.edit(weights="int8").save(tmp_path / "small.pb")
    lite = v1.lite.TFLiteConverter.from_frozen_graph(str(tmp_path / "small.pb"), ["x"], ["y"])
    assert len(lite.convert()) < weights.nbytes / 3
