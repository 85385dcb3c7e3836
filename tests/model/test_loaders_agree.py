"""After any edit, `tf.saved_model.load` and the session's loader give the same results."""

import numpy as np
import pytest
import tensorflow as tf
from support.freezing import run_saved_model, save_module

import tfg_ir

X = np.float32([[1, 2]])


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """y = x * scale + shift + offset + 1, from two variables, a constant and a vocabulary."""
    folder = tmp_path_factory.mktemp("loaders")
    (folder / "words.txt").write_text("a\nb\n")
    root = tf.Module()
    root.scale, root.shift = tf.Variable(2.0, name="scale"), tf.Variable(10.0, name="shift")
    words = tf.lookup.TextFileInitializer(str(folder / "words.txt"), tf.string, -2, tf.int64, -1)
    root.table = tf.lookup.StaticHashTable(words, -1)
    offset = tf.constant(np.full([200], 100, "f"))

    def serve(x):
        found = tf.cast(root.table.lookup(tf.constant("b")), tf.float32)
        return {"y": x * root.scale + root.shift + offset[0] + found}

    return save_module(folder / "m", root, serve, {"x": X})


def signature_call(model):
    return model.graph.tensor(model.signatures["serving_default"].outputs["y"].name).op


def halve_input(model):
    x = signature_call(model).inputs[0]
    x.replace_with(model.graph.builder().Mul(x, 0.5))


def negate_output(model):
    y = signature_call(model).output
    y.replace_with(model.graph.builder().Neg(y))


def swap_variables(model):
    call = signature_call(model)
    first, second = (model.graph[name].output for name in ("scale", "shift"))
    call.set_inputs([{first: second, second: first}.get(value, value) for value in call.inputs])


def replace_constant(model):
    call = signature_call(model)
    slot = next(i for i, value in enumerate(call.inputs) if value.shape == (200,))
    call.set_input(slot, model.graph.builder().const(np.zeros([200], "f")))


def restore_doubled(model):
    restore = next(f for name, f in model.functions.items() if "traced_restore" in name)
    for op in restore.find("AssignVariableOp"):
        op.set_input(1, restore.before(op).AddV2(op.inputs[1], op.inputs[1]))


def add_variable(model):
    b, y = model.graph.builder(), signature_call(model).output
    handle = b.VarHandleOp(dtype="float32", shape=[], shared_name="extra")
    model.graph["NoOp"].add_control(b.AssignVariableOp(handle, 1.0).token)
    y.replace_with(b.AddV2(y, b.ReadVariableOp(handle, dtype="float32")))


def edit_function(model):
    for function in model.functions.values():
        for op in function.find("Mul"):
            op.replace_with(function.before(op).AddV2(*op.inputs))


EDITS = {
    halve_input: ([112, 113], True),
    negate_output: ([-113, -115], True),
    swap_variables: ([113, 123], True),
    replace_constant: ([13, 15], True),
    restore_doubled: ([125, 129], False),
    add_variable: ([114, 116], False),
    edit_function: ([114, 115], True),
    tfg_ir.Model.optimize: ([113, 115], True),
}


def in_both_loaders(path, key="x", x=X):
    eager = tf.saved_model.load(str(path)).signatures["serving_default"](**{key: tf.constant(x)})
    (session,) = run_saved_model(path, [{key: x}])
    np.testing.assert_array_equal(eager["y"], session["y"])
    assert (path / "variables" / "variables.index").exists()
    return session["y"].tolist()


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit.__name__)
def test_an_edit_in_python(source, tmp_path, edit):
    model, (expected, can_follow) = tfg_ir.load(source), EDITS[edit]
    edit(model)
    notes = model.save(tmp_path / "out")
    assert in_both_loaders(tmp_path / "out") == [expected]
    assert any("left out the object graph" in note for note in notes) != can_follow
    assert hasattr(tf.saved_model.load(str(tmp_path / "out")), "scale") == can_follow
    assert model.bundle.metagraph().has_object_graph
