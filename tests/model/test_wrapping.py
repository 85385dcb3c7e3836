"""A graph wrapped as a SavedModel must run under both of TensorFlow's loaders."""

import numpy as np
import pytest
import tensorflow as tf
from support.containers import v1

import tfg_ir
from tfg_ir.errors import EditError, NotFoundError


@pytest.fixture(scope="module")
def model():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 2], name="x")
        w = v1.Variable([1.0, 2.0], name="w", use_resource=False)
        hidden = tf.multiply(x, w, name="net/hidden")
        with v1.colocate_with(w), tf.control_dependencies([hidden]):
            tf.add(hidden, tf.constant(1.0, name="one"), name="y")
        left, right = tf.split(x, 2, axis=1, name="split")
        tf.subtract(left, right, name="difference")
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7]), -1)
        tf.identity(table.lookup(v1.placeholder(tf.string, [1], name="word")), name="index")
    return tfg_ir.load(graph.as_graph_def())


def run_both_ways(folder, **feeds):
    loaded = tf.saved_model.load(str(folder))
    call = loaded.signatures["serving_default"]
    eager = call(**{key: tf.constant(value) for key, value in feeds.items()})
    with v1.Session(graph=tf.Graph()) as session:
        signature = v1.saved_model.load(session, ["serve"], str(folder)).signature_def
        inputs, outputs = signature["serving_default"].inputs, signature["serving_default"].outputs
        results = session.run(
            {key: info.name for key, info in outputs.items()},
            {inputs[key].name: value for key, value in feeds.items()},
        )
    np.testing.assert_equal({key: value.numpy() for key, value in eager.items()}, results)
    return {key: value.tolist() for key, value in results.items()}


@pytest.mark.parametrize(
    ("inputs", "outputs", "feeds", "expected"),
    [
        (["net/hidden"], ["y"], {"net_hidden": [[1.0, 2.0]]}, {"y": [[2, 3]]}),
        (["x", "w"], {"a": "y:0"}, {"x": [[1.0, 2.0]], "w": [2.0, 2.0]}, {"a": [[3, 5]]}),
        ({"h": "net/hidden", "c": "one"}, ["y"], {"h": [[1.0, 2.0]], "c": 5.0}, {"y": [[6, 7]]}),
        (
            ["x", "split:0"],
            {"d": "difference", "s": "split:0"},
            {"x": [[1.0, 2.0]], "split": [[9.0]]},
            {"d": [[7]], "s": [[9]]},
        ),
        (None, ["index"], {"word": ["a"]}, {"index": [7]}),
    ],
    ids=["intermediate", "variable", "constant", "one of two outputs", "table"],
)
def test_any_tensor_may_be_an_input(model, tmp_path, inputs, outputs, feeds, expected):
    count = len(model.graph)
    model.with_signature(inputs=inputs, outputs=outputs).save(tmp_path / "out")
    assert run_both_ways(tmp_path / "out", **feeds) == expected
    assert len(model.graph) == count


def test_what_cannot_run_is_refused(model):
    with pytest.raises(EditError, match=r"node 'w'.*freeze\(\)"):
        model.with_signature(inputs=["x"], outputs=["y"])
    with pytest.raises(EditError, match="also need 'x'"):
        model.with_signature(inputs=["split:0"], outputs=["difference"])
    with pytest.raises(NotFoundError, match="did you mean 'difference'"):
        model.with_signature(outputs=["diference"])


def test_convert_wraps_a_graph(tfg, graph_file, tmp_path):
    status, _, err = tfg(
        "convert", graph_file, "-o", tmp_path / "out", "--inputs", "image=x:0", "--outputs", "y"
    )
    assert (status, err) == (0, "")
    assert run_both_ways(tmp_path / "out", image=[[1.0, 2.0]]) == {"y": [[2, 4]]}
    signature = tfg_ir.load(tmp_path / "out").signatures["serving_default"]
    assert signature.outputs["y"].shape == (None, 2)
    assert tfg("convert", graph_file, "-o", tmp_path / "a.pb", "--outputs", "y").status == 2


def test_a_signature_that_is_replaced_is_pointed_out(tfg, tf2_model, tmp_path):
    output = tfg_ir.load(tf2_model).signatures["serving_default"].outputs["y"].name
    status, _, err = tfg("convert", tf2_model, "-o", tmp_path / "out", "--outputs", f"z={output}")
    assert status == 0
    assert "replaced the signature 'serving_default'" in err
    assert list(tfg_ir.load(tmp_path / "out").signatures["serving_default"].outputs) == ["z"]
