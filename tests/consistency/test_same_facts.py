"""Commands that read or count the same thing must get the same result."""

import os
import zipfile

import numpy as np
import pytest
import tensorflow as tf
from support.sessions import new_session, v1

import tfg_ir

MISSING_INPUT = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "z" op: "Neg" input: "gone" attr { key: "T" value { type: DT_FLOAT } } }
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("version", [1, 2])
def test_either_kind_of_checkpoint_is_found_beside_a_meta_file(tfg, version):
    with new_session() as session:
        tf.multiply(v1.placeholder(tf.float32, [], "x"), v1.Variable(3.0, name="w"), "y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver(write_version=version).save(session, "./model.ckpt")
    model = tfg_ir.load("model.ckpt.meta")
    for result in (model, model.freeze(outputs="y"), model.extract(outputs="y")):
        assert result.run({"x": 2}, "y")["y"] == 6
    assert model.info()["variable_bytes"] > 0
    with pytest.raises(tfg_ir.EditError, match="cannot hold its variables"):
        model.join(model)


def test_a_missing_input_is_not_counted_as_a_node():
    model = tfg_ir.load(MISSING_INPUT)
    assert model.info()["metagraphs"][0]["nodes"] == 3
    assert model.extract(outputs="y").summary["nodes_before"] == 3


def test_two_handles_of_one_variable_are_listed_once():
    graph = tfg_ir.Graph()
    for name in ("first", "second"):
        graph.builder().VarHandleOp(dtype="float32", shape=[2], shared_name="w", name=name)
    model = tfg_ir.Model(graph)
    listed = [each["name"] for each in model.info()["metagraphs"][0]["variables"]]
    assert listed == list(model.weights()) == ["first"]


def test_an_archive_that_a_file_manager_packed_can_be_fed(tfg):
    tfg_ir.load(MISSING_INPUT).extract(outputs="y").save("model.pb")
    np.savez("feeds.npz", x=np.float32([1, 2]))
    with zipfile.ZipFile("feeds.npz", "a") as archive:
        archive.writestr("__MACOSX/._x.npy", b"resource fork")
    assert tfg("run", "model.pb", "--feed", "feeds.npz", "--json").json == {"y:0": [-1, -2]}


def test_the_size_of_a_saved_model_is_that_of_the_file_that_is_loaded(tfg):
    tfg_ir.load(MISSING_INPUT).extract(outputs="y", saved_model=True).save("model")
    for number in range(20):
        open(f"model/saved_model.pb.{number}", "w").close()
    report = tfg("optimize", "model", "-o", "small", "--json").json
    assert report["bytes_after"] == os.path.getsize("small/saved_model.pb")


def test_running_and_freezing_follow_the_same_loader():
    """With no init op, TensorFlow Serving leaves a local variable as the saver restored it."""
    with new_session() as session:
        count = v1.Variable(1.0, name="count", collections=[v1.GraphKeys.LOCAL_VARIABLES])
        tf.identity(count, "y")
        session.run(count.assign(5.0))
        builder = v1.saved_model.Builder("model")
        builder.add_meta_graph_and_variables(session, ["serve"], saver=v1.train.Saver([count]))
        builder.save()
    with new_session() as session:
        v1.saved_model.load(session, ["serve"], "model")
        assert session.run("y:0") == 5
    model = tfg_ir.load("model")
    assert model.freeze(outputs="y").run(outputs="y") == {"y": 5}
    assert model.run(outputs="y") == {"y": 5}
    assert model.diff_results(model.freeze(outputs="y"), outputs="y")["mismatch"] is None
