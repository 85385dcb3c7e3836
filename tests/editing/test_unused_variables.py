"""`tfg edit --drop-unused-variables`."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support.containers import snapshot
from support.variables import X, in_both_loaders, save_linear_tf1

import tfg_ir

v1 = tf.compat.v1
KERNEL = np.float32([[1, 2], [3, -4], [5, 6]])
SPEC = tf.TensorSpec([None, 3], name="x")
OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"


def keys(prefix):
    names = (name for name, _ in tf.train.list_variables(str(prefix)))
    return {name.removesuffix("/.ATTRIBUTES/VARIABLE_VALUE") for name in names}


def dropped(source, target):
    result = tfg_ir.load(source).edit(drop_unused_variables=True)
    assert result.save(target) == [] and tfg_ir.load(target).verify() == []
    return result


def saved_again(folder, prefix):
    """Run the model's own saver, and return the keys that it writes."""
    with v1.Session(graph=tf.Graph()) as session:
        saver = v1.saved_model.load(session, ["serve"], str(folder)).saver_def
        session.run(saver.save_tensor_name, {saver.filename_tensor_name: str(prefix)})
    return keys(prefix)


@pytest.mark.parametrize("use_resource", [True, False])
def test_tensorflow_1(tmp_path, use_resource):
    save_linear_tf1(tmp_path / "old", KERNEL, use_resource)
    result = dropped(tmp_path / "old", tmp_path / "new")
    assert keys(tmp_path / "new/variables/variables") == {"kernel"}
    assert saved_again(tmp_path / "new", tmp_path / "again") == {"kernel"}
    for tag in ("serve", "other"):
        np.testing.assert_allclose(in_both_loaders(tmp_path / "new", tag), X @ KERNEL)
        graph = result.select(tag).graph
        assert not graph.find(name="*Adam*") and not graph.find(name="global_step*")
        assert len(graph["init"].controls) == 2
    assert "'global_step', 'summaries', 'train_op'" in result.summary["notes"][0]


def test_no_variable_is_left(tmp_path):
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.float32, [None, 3], name="x")
        session.run(v1.Variable(1.0).initializer)
        v1.saved_model.simple_save(session, str(tmp_path / "old"), {"x": x}, {"y": -x})
    dropped(tmp_path / "old", tmp_path / "new")
    assert keys(tmp_path / "new/variables/variables") == set()
    np.testing.assert_array_equal(in_both_loaders(tmp_path / "new"), -X)


def test_what_loaders_and_other_metagraphs_need_stays(tmp_path):
    builder = v1.saved_model.Builder(str(tmp_path / "old"))
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.float32, [None, 3], name="x")
        first, at_init, elsewhere, _ = (v1.Variable(2.0, name=name) for name in "abcd")
        copy = v1.Variable(first.read_value(), name="copy")
        for variable in v1.global_variables():
            session.run(variable.initializer)
        serve, other = (
            {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": x * each})}
            for each in (copy, elsewhere)
        )
        init = tf.group(copy.assign_add(at_init))
        builder.add_meta_graph_and_variables(session, ["serve"], serve, main_op=init)
        v1.get_default_graph().clear_collection("saved_model_main_op")
        builder.add_meta_graph(["other"], other)
    builder.save()
    dropped(tmp_path / "old", tmp_path / "new")
    assert keys(tmp_path / "new/variables/variables") == {"a", "b", "c", "copy"}
    np.testing.assert_array_equal(in_both_loaders(tmp_path / "new"), 4 * X)
    np.testing.assert_array_equal(in_both_loaders(tmp_path / "new", "other"), 2 * X)


def test_functions_that_capture_a_dropped_variable(tmp_path):
    root = tf.train.Checkpoint()
    root.calls, root.kernel = tf.Variable(0, name="calls"), tf.Variable(KERNEL, name="kernel")
    root.variables, root.pair = [root.calls, root.kernel], [root.calls, root.kernel]
    root.table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
    root.table.insert(tf.constant([1], tf.int64), [5.0])

    @tf.function(autograph=False)
    def call(x, training):
        if training:
            root.calls.assign_add(1)
        return x @ root.kernel + root.table.lookup(tf.constant(1, tf.int64))

    root.call = call
    root.train = tf.function(lambda x: call(x, True), input_signature=[SPEC], autograph=False)
    serve = tf.function(lambda x: call(x, False), input_signature=[SPEC], autograph=False)
    tf.saved_model.save(root, str(tmp_path / "old"), serve)

    notes = dropped(tmp_path / "old", tmp_path / "new").summary["notes"]
    assert "left out 'train'" in notes[0] and "the traces of 'call'" in notes[1]
    np.testing.assert_allclose(in_both_loaders(tmp_path / "new"), X @ KERNEL + 5)
    loaded = tf.saved_model.load(str(tmp_path / "new"))
    np.testing.assert_allclose(loaded.call(X, False), X @ KERNEL + 5)
    assert not hasattr(loaded, "train") and not hasattr(loaded, "calls")
    assert [each.name for each in loaded.variables] == ["kernel:0"]
    assert loaded.pair[0] is None and loaded.pair[1] is loaded.kernel
    stored = keys(tmp_path / "new/variables/variables")
    assert "calls" not in stored and saved_again(tmp_path / "new", tmp_path / "again") == stored
    tf.train.Checkpoint(loaded).read(str(tmp_path / "again")).assert_consumed()
    tf.saved_model.save(loaded, str(tmp_path / "resaved"), loaded.signatures)


def test_keras_with_an_optimizer(tfg, tmp_path):
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(2), keras.layers.Dropout(0.5)])
    model.compile("adam", "mse")
    model.optimizer.build(model.trainable_variables)
    archive, folder = keras.export.ExportArchive(), tmp_path / "model"
    archive.track(model)
    archive.add_variable_collection("optimizer_variables", model.optimizer.variables)
    archive.add_endpoint("serve", model.call, [SPEC])
    archive.write_out(str(folder), verbose=False)
    wanted = in_both_loaders(folder)
    done = tfg("edit", folder, "-o", folder, "--drop-unused-variables", "--json")
    assert done.json["changes"]["variables dropped"] >= 6
    assert len(keys(folder / "variables/variables") - {OBJECT_GRAPH}) == 2
    np.testing.assert_array_equal(in_both_loaders(folder), wanted)
    before = snapshot(folder)
    assert (
        "every variable is needed"
        in tfg("edit", folder, "-o", folder, "--drop-unused-variables").err
    )
    assert snapshot(folder) == before


def test_slots_of_an_optimizer(tmp_path):
    root = tf.Module()
    root.kernel, root.optimizer = tf.Variable(KERNEL), v1.train.MomentumOptimizer(0.0, 0.9)
    root.optimizer.apply_gradients([(tf.ones([3, 2]), root.kernel)])
    serve = tf.function(lambda x: x @ root.kernel, input_signature=[SPEC], autograph=False)
    tf.saved_model.save(root, str(tmp_path / "old"), serve)
    assert any("OPTIMIZER_SLOT" in key for key in keys(tmp_path / "old/variables/variables"))
    dropped(tmp_path / "old", tmp_path / "new")
    assert keys(tmp_path / "new/variables/variables") == {"kernel", OBJECT_GRAPH}
    np.testing.assert_allclose(in_both_loaders(tmp_path / "new"), X @ KERNEL)


def test_with_a_dropped_signature(tmp_path):
    root = tf.Module()
    root.kernel, root.scale = tf.Variable(KERNEL), tf.Variable(2.0)
    bodies = {"serving_default": lambda x: x @ root.kernel, "scaled": lambda x: x * root.scale}
    traced = {k: tf.function(f, input_signature=[SPEC], autograph=False) for k, f in bodies.items()}
    tf.saved_model.save(root, str(tmp_path / "old"), traced)
    model = tfg_ir.load(tmp_path / "old")
    model.edit(drop_signature="scaled", drop_unused_variables=True).save(tmp_path / "new")
    assert keys(tmp_path / "new/variables/variables") == {"kernel", OBJECT_GRAPH}
    np.testing.assert_allclose(in_both_loaders(tmp_path / "new"), X @ KERNEL)


def test_a_model_without_signatures_is_refused():
    with pytest.raises(tfg_ir.EditError, match="no signature says which variables are used"):
        tfg_ir.Model().edit(drop_unused_variables=True)
