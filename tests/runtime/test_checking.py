"""The comparison of two models."""

import numpy as np
import pytest
import tensorflow as tf

import tfg_ir
from tfg_ir.check import comparison
from tfg_ir.check.comparison import OWN_RUNTIME
from tfg_ir.check.differences import difference
from tfg_ir.errors import EvaluationError
from tfg_ir.ir.plain import as_attribute
from tfg_ir.ops.dangers import OPS_BY_DANGER, Danger, dangers_of
from tfg_ir.ops.registry import op_kind, standard_op_names
from tfg_ir.runtime.feeds import RandomFill

v1, raw = tf.compat.v1, tf.raw_ops


@pytest.fixture(params=["TensorFlow", OWN_RUNTIME])
def runtime(request, monkeypatch):
    if request.param == OWN_RUNTIME:
        monkeypatch.setattr(comparison, "tensorflow", lambda: None)
    return request.param


def compare(before, after, **options):
    return comparison.compare(before.bundle, after.bundle, **options)


def check(before, after, **options):
    return comparison.check(before.bundle, after.bundle, **options)


def model_of(build, dtype="float32", shape=(None, 3)):
    with tf.Graph().as_default() as graph:
        tf.identity(build(v1.placeholder(dtype, shape, "x")), "y")
    return tfg_ir.load(graph.as_graph_def())


def layers(first=2.0, second=3.0, bias=1.0):
    def build(x):
        scaled = raw.Mul(x=raw.Mul(x=x, y=first, name="first"), y=second, name="second")
        chosen = v1.switch_case(tf.size(x), [lambda: -scaled, lambda: scaled])
        return tf.tanh(raw.AddV2(x=chosen, y=bias, name="biased"))

    return model_of(build)


def test_models_that_agree(runtime):
    report = check(layers(), layers(first=6.0, second=1.0), outputs=["y"])
    assert report.runtime.startswith(runtime)
    assert report.output_count == 1
    assert 0 <= report.largest_difference < 1e-6


def test_the_first_tensor_whose_difference_lasts_is_named(runtime):
    with pytest.raises(EvaluationError, match="'y' differs, first at 'biased:0': it is off by 1,"):
        check(layers(), layers(first=6.0, second=1.0, bias=2.0), outputs=["y"])
    assert compare(layers(), layers(first=1.0)).mismatch.tensor == "first:0"


def test_a_new_model_that_does_not_run_fails(runtime):
    broken = model_of(lambda x: tf.reshape(x, tf.shape(x) + 1))
    with pytest.raises(EvaluationError, match=r"the new model does not run.*Reshape"):
        check(model_of(tf.abs), broken, outputs=["y"])


def test_an_input_of_unknown_rank_is_a_scalar_if_that_runs(runtime):
    model = model_of(tf.abs, shape=None)
    assert "fed a scalar" in check(model, model, outputs=["y"]).notes[0]
    model = model_of(lambda x: raw.MatMul(a=x, b=x), shape=None)
    with pytest.raises(EvaluationError, match=r"(?s)no check was made.*MatMul.*'x:0' \[\]"):
        check(model, model, outputs=["y"])


def test_an_input_that_cannot_be_made_is_named():
    model = model_of(tf.identity, "string", [1])
    with pytest.raises(EvaluationError, match="cannot make a value for 'x:0'"):
        check(model, model, outputs=["y"])
    assert check(model, model, outputs=["y"], feeds={"x": RandomFill((1,))}).output_count == 1


def test_an_op_that_cannot_be_run_is_named():
    model = model_of(tf.math.digamma)
    with pytest.raises(EvaluationError, match=r"(?s)no check was made.*Digamma: tfg has no kernel"):
        check(model, model, outputs=["y"], use_tensorflow=False)


def test_our_evaluator_checks_what_tensorflow_cannot_run():
    def build(x):
        return tf.nn.avg_pool2d(x, 2, 2, "VALID", "NCHW")

    model = model_of(build, "float64", [1, 1, 4, 4])
    report = check(model, model, outputs=["y"])
    assert report.runtime == OWN_RUNTIME
    assert "cannot run the original" in report.notes[0]


def test_unseeded_random_ops(runtime):
    def noisy(name, scale=1.0):
        return model_of(lambda x: x + tf.random.normal([3], name=name) * scale)

    assert "without a seed" in check(noisy("a"), noisy("a"), outputs=["y"]).notes[0]
    assert compare(noisy("a"), noisy("a", 2.0), outputs=["y"]).mismatch
    with pytest.raises(EvaluationError, match=r"a/RandomStandardNormal'.*no check was made"):
        compare(noisy("a"), noisy("b"), outputs=["y"])


def test_a_model_that_writes_a_file_is_not_run(tmp_path):
    target = tmp_path / "written"

    @tf.function
    def writing(x):
        tf.io.write_file(str(target), "text", name="spill")
        return x

    harmless, harmful = model_of(tf.abs), model_of(tf.function(lambda x: writing(x)))
    for pair in ((harmless, harmful), (harmful, harmless)):
        with pytest.raises(EvaluationError, match=r"'spill': WriteFile in the .*it writes files"):
            check(*pair, outputs=["y"])
    assert not target.exists()


def test_only_what_the_outputs_reach_is_refused():
    model = model_of(lambda x: -tf.numpy_function(np.abs, [x], "float32", name="call"))
    with pytest.raises(EvaluationError, match="'call': PyFunc: it calls Python"):
        check(model, model, outputs=["y"])
    assert check(model, model, outputs=["y"], feeds={"call": [1.0]}).output_count == 1


def test_every_signature_of_a_saved_model(runtime, tmp_path):
    def saved(name, bias):
        module = tf.Module()
        module.weight, module.bias = tf.Variable(2.0), tf.Variable(bias)
        spec = [tf.TensorSpec([None], "float32", "x")]
        signatures = {
            "scale": tf.function(lambda x: {"scaled": x * module.weight}, input_signature=spec),
            "shift": tf.function(lambda x: {"shifted": x + module.bias}, input_signature=spec),
        }
        tf.saved_model.save(module, str(tmp_path / name), signatures)
        return tfg_ir.load(tmp_path / name)

    first, second = saved("first", 1.0), saved("second", 5.0)
    assert check(first, first.copy()).output_count == 2
    assert check(first, second, signature="scale").output_count == 1
    assert compare(first, second).mismatch.output == "shifted"
    with pytest.raises(EvaluationError, match="no signature has the input 'z'"):
        check(first, first, feeds={"z": 1.0})


@pytest.mark.parametrize(
    ("before", "after", "agree"),
    [
        ([1.0, np.nan, np.inf], [1.00001, np.nan, np.inf], True),
        ([1.0, np.nan], [1.0, 0.0], False),
        ([1.0, np.inf], [1.0, -np.inf], False),
        ([1e-9], [2e-9], False),
        ([1.0], [[1.0]], False),
        ([2**60], [2**60 + 1], False),
    ],
)
def test_what_counts_as_a_difference(before, after, agree):
    assert (not difference(np.array(before), np.array(after)).description) == agree


def test_the_table_of_dangers_covers_the_registry():
    listed = set().union(*OPS_BY_DANGER.values())
    assert listed <= set(standard_op_names())
    telling = {"filename", "filenames", "file_pattern", "path", "address", "server_address"}
    for name in standard_op_names():
        definition = op_kind(name).definition
        if telling & {*definition.attrs, *(arg.name for arg in definition.inputs)}:
            assert name in listed


@pytest.mark.parametrize(
    ("stream", "dangers"), [("stderr", ()), ("file://log.txt", (Danger.WRITES_FILES,))]
)
def test_an_attribute_can_make_an_op_a_danger(stream, dangers):
    assert dangers_of("PrintV2", as_attribute({"output_stream": stream})) == dangers


def read_in_a_function(path):
    return tf.function(lambda name: tf.io.read_file(name), autograph=False)(tf.constant(path))


URL = "nosuchscheme://x"
URL_READERS = {
    "constant": lambda x: tf.io.read_file(URL),
    "joined": lambda x: tf.io.read_file(tf.strings.join([URL[:12], URL[12:]])),
    "fed": lambda x: tf.io.read_file(x),
    "appended": lambda x: tf.io.read_file("nosuchscheme" + tf.as_string(tf.random.uniform([]))),
    "argument": lambda x: read_in_a_function(URL),
    "decoded": lambda x: tf.function(lambda: tf.io.read_file(tf.io.decode_base64("eA")))(),
    "from a file": lambda x: tf.io.read_file(tf.io.read_file("/name")),
    "dataset": lambda x: tf.data.TextLineDataset([URL]).take(1).get_single_element(),
}


@pytest.mark.parametrize("name", URL_READERS)
def test_a_path_that_is_not_known_to_be_local_is_refused(name, monkeypatch):
    monkeypatch.setattr(comparison, "tensorflow", lambda: None)
    model = model_of(URL_READERS[name], "string", ())
    with pytest.raises(EvaluationError, match=r"(network|a local one), so the model is not run"):
        check(model, model, outputs=["y"], feeds={"x": URL})


def test_local_paths_are_read(tmp_path):
    (tmp_path / "0").write_text("text")
    path = str(tmp_path / "0")

    def build(x):
        number = tf.as_string(tf.random.uniform([], 0, 1, tf.int32))
        names = [x, tf.strings.join([f"{tmp_path}/", number]), tf.strings.strip(f" {path}")]
        line = tf.data.TextLineDataset([path]).take(1).get_single_element()
        return tf.stack([*map(tf.io.read_file, names), read_in_a_function(path), line])

    model = model_of(build, "string", ())
    assert check(model, model, outputs=["y"], feeds={"x": path}).output_count == 1


@pytest.mark.parametrize("is_local", [True, False])
def test_paths_in_assets_and_in_variables(tmp_path, is_local):
    (tmp_path / "a").write_text("text")
    root = tf.Module()
    root.asset = tf.saved_model.Asset(str(tmp_path / "a"))
    root.path = tf.Variable(str(tmp_path / "a") if is_local else URL)
    read = tf.function(lambda: tf.io.read_file(root.asset) + tf.io.read_file(root.path))
    tf.saved_model.save(root, str(tmp_path / "m"), read.get_concrete_function())
    model = tfg_ir.load(tmp_path / "m")
    if is_local:
        assert check(model, model).output_count == 1
        return
    with pytest.raises(EvaluationError, match="over the network, so the model is not run"):
        check(model, model, use_tensorflow=False)
