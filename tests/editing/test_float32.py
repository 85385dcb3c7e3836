"""Widening models that compute in 16 bits."""

import numpy as np
import pytest
import tensorflow as tf
from support.editing import built, close, kinds, placeholder, random, run, serve
from support.freezing import run_saved_model, save_module

import tfg_ir

X, W = random(2, 3), random(3, 3, seed=1)


def scan(x):
    return tf.scan(lambda total, row: total * 0.5 + row, x)


LAYERS = {
    "dense": lambda x: tf.nn.relu(x @ tf.constant(W, x.dtype) + tf.ones([2, 3], x.dtype)),
    "call": tf.function(lambda x: tf.tanh(x) * 3),
    "branch": lambda x: tf.cond(tf.size(x) > 0, lambda: x * x, lambda: x),
    "loop with a list": scan,
    "check": lambda x: tf.debugging.check_numerics(x, "x"),
}


def narrow_nodes(model):
    ops = model.module.walk()
    return [op for op in ops if any(v.dtype and "float16" in v.dtype.name for v in op.outputs)]


@pytest.mark.parametrize(("dtype", "functional"), [(tf.float16, False), (tf.bfloat16, True)])
@pytest.mark.parametrize("layer", LAYERS)
def test_it_computes_what_the_same_model_in_float32_does(layer, dtype, functional):
    def model(dtype):
        def build():
            x = tf.cast(placeholder("x", [2, 3]), dtype)
            tf.identity(tf.cast(LAYERS[layer](x), tf.float32), "y")

        return built(build, functional=functional, shapes=True)

    result = model(dtype).edit(float32=True)
    assert narrow_nodes(result) == [] and "Cast" not in kinds(result)
    close(run(result, "y:0", x=X), run(model(tf.float32), "y:0", x=X), 1e-2 * (layer == "dense"))


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: tf.cast(tf.bitcast(x, tf.int16), tf.float16),
        lambda x: x + tf.random.stateless_uniform([2, 3], [1, 2], dtype=tf.float16),
        lambda x: tf.data.Dataset.from_tensors(x).map(lambda v: v * 2).get_single_element(),
    ],
)
def test_an_op_whose_results_depend_on_the_dtype_keeps_it(layer):
    model = built(lambda: tf.identity(layer(placeholder("x", [2, 3], tf.float16)), "y"))
    result, x = model.edit(float32=True), X.astype(np.float16)
    assert any("keeps its 16 bits" in note for note in result.summary["notes"])
    widened = run(result, "y:0", x=x)
    assert widened.dtype == np.float32
    close(widened, run(model, "y:0", x=x), 1e-3)


def test_variables_and_traced_functions_keep_their_dtypes_until_frozen(tmp_path):
    root, x = tf.Module(), X.astype(np.float16)
    root.w, offset = tf.Variable(W.astype(np.float16)), tf.constant(np.float16([1, 2, 3]))
    path = save_module(tmp_path / "m", root, lambda x: {"y": scan(x @ root.w + offset)}, {"x": x})
    expected = serve(path, x)

    tfg_ir.load(path).edit(float32=True).save(tmp_path / "wide")
    for result in (
        serve(tmp_path / "wide", x),
        run_saved_model(tmp_path / "wide", [{"x": x}])[0]["y"],
    ):
        assert result.dtype == np.float16
        close(result, expected, 1e-2)

    frozen = tfg_ir.load(path).freeze(float32=True, saved_model=True, check=True)
    assert narrow_nodes(frozen) == [] and any("converted to float32" in n for n in frozen.notes)
    frozen.save(tmp_path / "frozen")
    close(serve(tmp_path / "frozen", x.astype(np.float32)), expected, 1e-2)
