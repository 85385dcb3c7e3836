"""The features of tf.Example that `tfg info` lists."""

import pytest
import tensorflow as tf
from support import example_models as models
from support.example_models import graph_of

import tfg_ir

v1 = tf.compat.v1


def features(build, shape=(None,)):
    (listed, *_) = tfg_ir.load(graph_of(build, shape)).info()["metagraphs"][0]["likely_inputs"]
    return listed.get("features")


def test_each_kind_of_feature_inside_a_function(tfg, tmp_path):
    saved = models.save_every_kind(tmp_path / "model")
    lines = [" ".join(line.split()) for line in tfg("info", saved).out.splitlines()]
    start = lines.index("the input examples is parsed as tf.Example, with these features:")
    assert lines[start + 1 : start + 8] == [
        "age float32 [1] required",
        "grid int64 [2, 2] default [[1, 2], [3, 4]]",
        'home town string [] default "?"',
        "label int64 [] default 0",
        "steps float32 [?, 2] padded with -1.0",
        "tags int64 [?] sparse",
        "words float32 [?] ragged",
    ]
    report = tfg("info", saved, "--json").json
    assert report == tfg_ir.load(saved).info()
    listed = report["metagraphs"][0]["signatures"]["serving_default"]["inputs"]["examples"]
    assert listed["features"][3] == {
        "name": "label",
        "kind": "dense",
        "dtype": "int64",
        "shape": [],
        "required": False,
        "default": 0,
        "feature_list": False,
    }


def parse_in_a_branch(s):
    return tf.cond(tf.size(s) > 0, lambda: models.parse_v2(s), lambda: tf.zeros([0, 2]))


def parse_what_a_function_returns(s):
    return models.parse_v2(tf.function(lambda batch: batch[1:])(s))


@pytest.mark.parametrize(
    "build",
    [models.parse_v1, models.parse_in_a_loop, parse_in_a_branch, parse_what_a_function_returns],
)
@pytest.mark.parametrize("is_functional", [True, False])
def test_a_parser_is_found_through_control_flow(build, is_functional, monkeypatch):
    from tensorflow.python.ops import control_flow_util

    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", is_functional)
    assert [(f["name"], f["shape"], f["required"]) for f in features(build)] == [("x", [2], True)]


def test_strings_that_are_changed_first_have_no_features():
    assert features(lambda s: models.parse_v2(tf.io.decode_base64(s))) is None


def test_a_default_that_a_call_passes():
    def parse(s, default):
        return tf.io.parse_example(s, {"x": tf.io.FixedLenFeature([], "float32", default)})["x"]

    assert features(lambda s: tf.function(parse)(s, tf.constant(2.5)))[0]["default"] == 2.5


@pytest.mark.parametrize("is_single", [False, True])
def test_the_feature_lists_of_a_sequence_example(is_single):
    lists = {
        "frames": tf.io.FixedLenSequenceFeature([3], "int64"),
        "marks": tf.io.FixedLenSequenceFeature([], "int64", allow_missing=True),
        "words": tf.io.RaggedFeature("string"),
    }
    parse = tf.io.parse_single_sequence_example if is_single else tf.io.parse_sequence_example
    listed = features(lambda s: parse(s, models.X, lists)[0]["x"], [] if is_single else [None])
    assert [(f["name"], f["shape"], f["required"], f["feature_list"]) for f in listed] == [
        ("x", [2], True, False),
        ("frames", [None, 3], True, True),
        ("marks", [None], False, True),
        ("words", [None, None], False, True),
    ]


def test_keys_that_are_not_constants(tfg, tmp_path):
    graph = graph_of(models.parse_v2)
    keys = next(node for node in graph.node if node.name.endswith("dense_keys"))
    keys.op = "Placeholder"
    del keys.attr["value"]
    (tmp_path / "graph.pb").write_bytes(graph.SerializeToString())
    assert "with keys that are not constants" in tfg("info", tmp_path / "graph.pb").out
