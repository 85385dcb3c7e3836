"""`--raw-features`, against what TensorFlow computes from the Examples themselves."""

import json

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from support import example_models as models
from support.example_models import FEATURES, ROWS, graph_of, parse_single, parse_v1, parse_v2

import tfg_ir
from tfg_ir.transforms.raw_features.serialized import BatchShape

v1 = tf.compat.v1


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return models.save_every_kind(tmp_path_factory.mktemp("examples") / "model")


@pytest.fixture(scope="module")
def expected():
    return {k: v.numpy() for k, v in models.compute(tf.constant(models.serialized(ROWS))).items()}


@pytest.fixture(scope="module")
def features():
    parsed = tf.io.parse_example(models.serialized(ROWS), FEATURES)
    for key, parts in (("tags", "indices values dense_shape"), ("words", "values row_splits")):
        whole = parsed.pop(key)
        parsed.update({f"{key}/{part}": getattr(whole, part) for part in parts.split()})
    return {key: value.numpy() for key, value in parsed.items()}


def assert_same(results, expected):
    assert results.keys() == expected.keys()
    for key, value in expected.items():
        np.testing.assert_array_equal(results[key], value, key)


def freeze(build, shape=(None,), **options):
    model = tfg_ir.load(graph_of(build, shape))
    return model.freeze(outputs=["y"], raw_features=True, check=True, **options)


def input_shapes(frozen):
    return {key: info.shape for key, info in frozen.signatures["serving_default"].inputs.items()}


@pytest.mark.parametrize("optimize", [False, True])
def test_each_kind_of_feature_becomes_inputs(saved, features, expected, optimize):
    options = {"optimize": optimize, "check": True, "feeds": {"examples": ROWS}}
    frozen = tfg_ir.load(saved).freeze(raw_features=True, **options)
    inputs = frozen.usage.inputs
    assert inputs == {key: f"{key.replace(' ', '_')}:0" for key in features}
    assert not frozen.graph.find("ParseExampleV2")
    assert "these features are inputs, although nothing reads them: 'label'" in frozen.notes
    assert any(note.endswith("always be fed: 'grid', 'home town'") for note in frozen.notes)
    with v1.Session(graph=tf.Graph()) as session:
        tf.import_graph_def(frozen.to_proto(), name="")
        feeds = {inputs[key]: value for key, value in features.items() if key != "label"}
        assert_same(session.run(frozen.usage.outputs, feeds), expected)


def test_a_saved_model_loads_in_tensorflow(tfg, saved, features, expected, tmp_path):
    assert tfg("freeze", saved, "-o", tmp_path / "raw", "--raw-features", "--check").status == 0
    serve = tf.saved_model.load(str(tmp_path / "raw")).signatures["serving_default"]
    assert_same(serve(**{key: tf.constant(value) for key, value in features.items()}), expected)


def test_the_export_names_the_flag_and_then_works(tfg, saved, features, expected, tmp_path):
    line = "export", saved, "-o", tmp_path / "raw.onnx"
    assert "use --raw-features" in tfg(*line).err
    report = tfg(*line, "--raw-features", "--check", "--json").json
    feeds = {**features, "home town": np.array(["Köln", "?", "?"], object)}
    session = onnxruntime.InferenceSession(tmp_path / "raw.onnx")
    results = session.run(
        list(report["outputs"].values()), {report["inputs"][k]: x for k, x in feeds.items()}
    )
    assert_same(dict(zip(report["outputs"], results)), {**expected, "town": feeds["home town"]})


@pytest.mark.parametrize("options", [{"batch": 3}, {"shape": {"examples": [3]}}])
def test_a_batch_size_is_that_of_the_examples(saved, options):
    shapes = input_shapes(tfg_ir.load(saved).freeze(raw_features=True, check=True, **options))
    assert (shapes["grid"], shapes["steps"]) == ((3, 2, 2), (3, None, 2))
    assert (shapes["tags/indices"], shapes["words/row_splits"]) == ((None, 2), (4,))


def test_a_fixed_batch_can_be_opened():
    frozen = freeze(lambda s: parse_v2(s) * 2, [1], batch="dynamic")
    assert input_shapes(frozen) == {"x": (None, 2)}
    padded = {"x": tf.io.FixedLenSequenceFeature([], "float32", allow_missing=True)}
    with pytest.raises(tfg_ir.Error, match="is not known to keep the examples apart"):
        freeze(lambda s: tf.io.parse_example(s, padded)["x"], [1], batch="dynamic")


def test_the_export_advises_no_cut_at_a_feature(tmp_path):
    def build(s):
        parsed = tf.io.parse_example(s, {**models.X, "town": tf.io.FixedLenFeature([], "string")})
        bucket = tf.strings.to_hash_bucket_fast(parsed["town"], 8)
        return parsed["x"] * tf.cast(bucket, "float32")[:, None]

    with pytest.raises(tfg_ir.Error, match="StringToHashBucketFast") as raised:
        tfg_ir.load(graph_of(build)).export(tmp_path / "m.onnx", outputs=["y"], raw_features=True)
    assert "cut the model" not in str(raised.value)


def test_a_feature_can_be_given_a_shape(saved):
    model = tfg_ir.load(saved)
    frozen = model.freeze(raw_features=True, check=True, shape={"steps": [5, 4, 2]})
    assert input_shapes(frozen)["steps"] == (5, 4, 2)
    with pytest.raises(tfg_ir.Error, match="not an input; did you mean 'steps'"):
        model.freeze(raw_features=True, shape={"stepz": [1]})


def test_the_check_takes_examples_and_not_features(tfg, saved, tmp_path):
    line = "freeze", saved, "-o", tmp_path / "raw.pb", "--raw-features", "--check", "--feed"
    assert tfg(*line, f"examples={json.dumps(ROWS)}").status == 0
    assert "give them as JSON with --feed examples=FILE.json" in tfg(*line, "age=1").err


def test_the_check_sees_a_wrong_batch_size(saved, monkeypatch):
    monkeypatch.setattr(BatchShape, "build", lambda self, b: b.const([7], "int64"))
    with pytest.raises(tfg_ir.Error, match="the check failed"):
        tfg_ir.load(saved).freeze(raw_features=True, check=True)


def sized(parse):
    """Return a model that also reads the shape, the size and the rank of the Examples."""

    def build(s):
        ops = tf.raw_ops
        sizes = tf.concat([ops.Shape(input=s), [ops.Size(input=s), ops.Rank(input=s)]], 0)
        return tf.concat([tf.reshape(parse(s), [-1]), tf.cast(sizes, "float32")], 0)

    return build


def parse_in_a_function_that_stays_whole(s):
    return tf.function(parse_v2, experimental_attributes={"_noinline": True})(s)


def parse_after_a_control_edge(s):
    with tf.control_dependencies([tf.identity(s).op, s.op]):
        return parse_v2(tf.identity_n([s, tf.constant(1)])[0])


@pytest.mark.parametrize(
    ("parse", "shape", "expected"),
    [
        (parse_v1, [None], (None, 2)),
        (parse_single, [], (2,)),
        (parse_v2, [], (2,)),
        (parse_v2, None, None),
        (lambda s: tf.io.parse_single_example(s, models.X)["x"], None, None),
        (lambda s: parse_v2(tf.reshape(s, [-1])), [None, 3], (None, 2)),
        (lambda s: parse_v1(tf.expand_dims(s, 0)), [], (1, 2)),
        (lambda s: parse_v1(s) + parse_v2(s), [None], (None, 2)),
        (parse_in_a_function_that_stays_whole, [None], (None, 2)),
        (parse_after_a_control_edge, [None], (None, 2)),
    ],
)
def test_the_shape_of_the_examples_comes_from_a_feature(parse, shape, expected):
    assert input_shapes(freeze(sized(parse), shape)) == {"x": expected}


@pytest.mark.parametrize(
    "feature", [tf.io.VarLenFeature("float32"), tf.io.RaggedFeature("float32")]
)
def test_a_sparse_or_a_ragged_feature_tells_the_batch_size(feature):
    build = sized(lambda s: tf.io.parse_example(s, {"x": feature})["x"].values)
    frozen = freeze(build, feeds={"s": [{"x": [1, 2, 3, 4]}, {}, {}]})
    assert "s" not in frozen.usage.inputs


def test_examples_that_have_another_use_stay_an_input():
    frozen = freeze(lambda s: parse_v2(s)[:, 0] + tf.cast(tf.strings.length(s), "float32"))
    assert list(frozen.usage.inputs) == ["s", "x"]
    assert "'s' stays an input, since the serialized Examples have other uses" in frozen.notes


def test_parsers_with_other_defaults_share_no_input():
    def parse(s, default):
        return tf.io.parse_example(s, {"x": tf.io.FixedLenFeature([], "float32", default)})["x"]

    frozen = freeze(lambda s: parse(s, 1.0) - parse(s, 5.0), feeds={"s": {}})
    assert list(frozen.usage.inputs) == ["x", "x_1"]


def test_parsers_that_may_be_given_other_ranks_share_no_input():
    def build(s):
        return parse_v2(s)[None] + parse_v2(tf.expand_dims(s, 0))

    frozen = tfg_ir.load(graph_of(build, None)).freeze(outputs=["y"], raw_features=True)
    assert list(frozen.usage.inputs) == ["x", "x_1"]


def test_names_that_are_illegal_or_taken():
    names = ["_a:b", "a b", "a_b", "s", "y"]

    def build(s):
        spec = dict.fromkeys(names, tf.io.FixedLenFeature([], "float32"))
        parsed = tf.io.parse_example(s, spec)
        return tf.stack([parsed[name] for name in names])

    nodes = ["feature_a_b:0", "a_b_1:0", "a_b:0", "s:0", "y_1:0"]
    assert freeze(build).usage.inputs == dict(zip(names, nodes))


def test_two_inputs_that_have_the_same_feature():
    frozen = freeze(lambda s: parse_v2(s) - parse_v2(v1.placeholder("string", [None], "t")))
    assert frozen.usage.inputs == {"s/x": "s/x:0", "t/x": "t/x:0"}


def test_each_signature_gets_the_features_that_it_parsed(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        s = v1.placeholder("string", [None], "s")
        other = tf.io.parse_example(s, {"z": tf.io.FixedLenFeature([], "float32")})["z"]
        signatures = {
            "first": v1.saved_model.regression_signature_def(s, parse_v2(s)),
            "second": v1.saved_model.regression_signature_def(s, other),
            "echo": v1.saved_model.predict_signature_def({"s": s}, {"same": s}),
        }
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()
    model = tfg_ir.load(tmp_path / "model")
    frozen = model.freeze(raw_features=True, saved_model=True, check=True)
    keys = {key: list(signature.inputs) for key, signature in frozen.signatures.items()}
    assert keys == {"echo": ["s"], "first": ["x"], "second": ["z"]}
    assert frozen.signatures["first"].method == "tensorflow/serving/predict"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (models.parse_in_a_loop, "it is in a loop or a branch"),
        (lambda s: parse_v2(s[:1]), "does not parse all of 's:0'"),
        (models.parse_sequences, "it parses SequenceExamples"),
        (tf.strings.length, "has nothing to replace"),
    ],
)
def test_what_cannot_be_replaced_is_refused(build, message):
    with pytest.raises(tfg_ir.Error, match=message):
        freeze(build)
