import numpy as np
import pytest
import tensorflow as tf
from support.optimizing import ops_of, optimized, weights

from tfg_ir import Error

AWKWARD = np.float32([[np.inf, -np.inf, np.nan], [-0.0, 1.0, -7.5]])


def cast(x, *dtypes):
    return cast(tf.cast(x, dtypes[0]), *dtypes[1:]) if dtypes else x


SIMPLIFIED = {
    "neutral": (lambda x: (x * 1.0 - 0.0) / tf.ones([3]), {}),
    "negations": (lambda x: tf.exp(x) + tf.negative(tf.negative(x * -1.0)), {"Exp": 1, "Sub": 1}),
    "transposes": (lambda x: tf.transpose(tf.tanh(tf.transpose(x))), {"Tanh": 1}),
    "reshapes": (
        lambda x: tf.reshape(tf.reshape(x[None], [6]), [3, 2]),
        {"StridedSlice": 1, "Reshape": 1},
    ),
    "axes": (lambda x: tf.squeeze(tf.expand_dims(x, 1), [1]), {}),
    "concats": (lambda x: tf.concat([tf.concat([x, x], -1), x], 1), {"ConcatV2": 1}),
    "crossed concats": (lambda x: tf.concat([tf.concat([x, x], 0)] * 2, 1), {"ConcatV2": 2}),
    "lossless cast": (lambda x: cast(x, "float64", "float32"), {}),
    "lossy cast": (lambda x: cast(x, "float16", "float32"), {"Cast": 2}),
    "activations": (lambda x: tf.minimum(tf.nn.relu(tf.nn.relu(x)), 6.0), {"Relu6": 1}),
    "leaky maximum": (lambda x: tf.maximum(0.2 * x, x), {"LeakyRelu": 1}),
    "leaky select": (lambda x: tf.where(x > 0, x, 0.2 * x), {"LeakyRelu": 1}),
    "leaky where": (lambda x: tf.where(x < 0, 0.2 * x, x), {"LeakyRelu": 1}),
    "leaky parts": (
        lambda x: tf.exp(tf.maximum(x, 0.0) + 0.2 * tf.minimum(0.0, x)),
        {"LeakyRelu": 1, "Exp": 1},
    ),
    "clip": (lambda x: tf.exp(tf.clip_by_value(x, 0, 6)), {"Relu6": 1, "Exp": 1}),
    "flat softmax": (
        lambda x: tf.reshape(tf.nn.softmax(tf.reshape(x, [1, 2, 3])), [2, 3]),
        {"Softmax": 1},
    ),
    "other softmax": (
        lambda x: tf.reshape(tf.nn.softmax(tf.reshape(x, [3, 2])), [2, 3]),
        {"Softmax": 1, "Reshape": 2},
    ),
    "flat maximum": (lambda x: tf.reduce_max(tf.reshape(x, [-1]), 0), {"Max": 1}),
    "steep maximum": (lambda x: tf.maximum(2 * x, x), {"Mul": 1, "Maximum": 1}),
    "slices": (
        lambda x: tf.tile(tf.pad(tf.slice(x[:, 0:], [0, 0], [-1, 3]), [[0, 0]] * 2), [1, 1]),
        {},
    ),
    "reversal": (lambda x: x[::-1], {"StridedSlice": 1}),
    "duplicates": (lambda x: (x * 2.0) - (2.0 * x), {"Mul": 1, "Sub": 1}),
    "zeros stay": (lambda x: 1 / (x + 0.0) + x * 0.0, {"AddV2": 2, "RealDiv": 1, "Mul": 1}),
    "epsilon stays": (lambda x: (1.0 - x) + 1e-9, {"Sub": 1, "AddV2": 1}),
    "broadcast stays": (lambda x: x * tf.ones([4, 2, 3]), {"Mul": 1}),
}


@pytest.mark.parametrize("case", SIMPLIFIED)
def test_exact_rules(case):
    build, left = SIMPLIFIED[case]
    assert ops_of(optimized(build, AWKWARD)) == left


def test_shape_arithmetic_resolves_beside_a_dynamic_batch():
    def build(x):
        shape = tf.shape(x)
        return tf.reshape(x, tf.stack([shape[0], shape[1] * shape[2]]))

    assert ops_of(optimized(build, weights(5, 2, 3), shapes=[[None, 2, 3]])) == {"Reshape": 1}


def test_an_empty_batch_still_reshapes():
    model = optimized(
        lambda x: tf.reshape(x, [tf.shape(x)[0], 0]), weights(4, 0, 3), shapes=[[None, 0, 3]]
    )
    assert "Shape" in ops_of(model)


def test_large_results_are_not_spelled_out():
    def build(x):
        wide = tf.tile(weights(1, 2048), [512, 1]) + tf.fill([512, 2048], 0.5)
        return tf.reduce_sum(wide * x + tf.cast(weights(512, 2048).astype("float16"), "float32"))

    assert len(optimized(build, weights(2048)).to_bytes()) < 2.1 * 2**20


def test_an_op_that_would_fail_is_left_alone():
    model = optimized(lambda x: tf.cond(x, lambda: tf.constant(1) // 0, lambda: 2), False)
    assert "FloorDiv" in ops_of(model)


def test_random_ops_stay_apart():
    model = optimized(
        lambda x: x * tf.random.uniform([4], seed=1) - tf.random.uniform([4], seed=1), weights(4)
    )
    assert ops_of(model)["RandomUniform"] == 2


def test_fast_math_is_opt_in_and_rules_can_be_skipped():
    def build(x):
        return ((x + 0.0) * 2.0) * 4.0

    x = weights(3)
    assert ops_of(optimized(build, x)) == {"AddV2": 1, "Mul": 2}
    assert ops_of(optimized(build, x, fast_math=True)) == {"Mul": 1}
    assert ops_of(optimized(build, x, fast_math=True, skip=["merge-constants"])) == {"Mul": 2}
    with pytest.raises(Error, match="did you mean 'merge-constants'"):
        optimized(build, x, skip=["merge-constant"])


@pytest.mark.parametrize(
    ("build", "left"),
    [
        (lambda x: x + x * 0.0 * 1.0 + (x - x), {}),
        (lambda x: tf.math.log(1 + x**2.0), {"Square": 1, "Log1p": 1}),
        (lambda x: 1 / (0 - (tf.exp(x) - 1)), {"Expm1": 1, "Neg": 1, "Reciprocal": 1}),
        (lambda x: tf.nn.relu(x) - 0.2 * tf.nn.relu(-x), {"LeakyRelu": 1}),
        (lambda x: x + tf.abs(x) + tf.sign(x), {"Abs": 1, "Sign": 1, "AddN": 1}),
    ],
)
def test_fast_math_rules(build, left):
    assert ops_of(optimized(build, weights(2, 3), fast_math=True, tolerance=1e-5)) == left


def test_a_convolution_that_underflows_keeps_the_sign_of_its_zero():
    def build(x):
        y = tf.nn.conv2d(x, np.full((1, 1, 1, 16), 1e-30, "float32"), 1, "SAME")
        return 1 / (tf.nn.relu(y) - 0.2 * tf.nn.relu(-y))

    assert "LeakyRelu" not in ops_of(optimized(build, np.full((1, 4, 4, 1), -1e-30, "float32")))
