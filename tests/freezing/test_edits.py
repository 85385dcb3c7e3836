"""Going from a training graph to a deployable one in one call."""

import pytest
import tensorflow as tf
from support.editing import close, kinds, random, run
from support.freezing import save_module, save_session
from support.sessions import v1

import tfg_ir
from tfg_ir.errors import EditError

X, W = random(1, 3), random(3, 2, seed=1)
FEEDS = {"x": X, "training": True}


def trained(x, training, mean):
    def update():
        with tf.control_dependencies([v1.assign_add(mean, x[0])]):
            return tf.identity(x)

    x = tf.cond(training, update, lambda: x - mean)
    return {"y": tf.reshape(tf.nn.dropout(x, 0.5) @ W, [1, 2, 1])}


@pytest.fixture(scope="module", params=["TensorFlow 1", "TensorFlow 2"])
def model(request, tmp_path_factory):
    path, root = tmp_path_factory.mktemp("trained") / "model", tf.Module()
    if request.param == "TensorFlow 1":

        def build(x, training):
            return trained(x, training, v1.Variable([1.0, 2, 3], use_resource=False))

        return tfg_ir.load(save_session(path, build, FEEDS))
    root.mean = tf.Variable([1.0, 2, 3])
    save_module(path, root, lambda x, training: trained(x, training, root.mean), FEEDS)
    return tfg_ir.load(path)


def frozen_for_serving(model, **options):
    return model.freeze(set={"training": "false"}, inference=True, **options)


@pytest.mark.parametrize(
    ("options", "rows", "limit"),
    [
        ({}, 1, "applied `inference=` to the original too"),
        ({"batch": "dynamic", "optimize": True}, 5, "only at sizes that the original"),
        ({"shape": {"x": [4, 3]}, "optimize": True}, 4, "before its inputs were resized"),
    ],
)
def test_the_edits_come_before_writes_are_judged(model, options, rows, limit):
    frozen, x = frozen_for_serving(model, check=True, **options), random(rows, 3)
    assert frozen.usage.inputs == {"x": "x:0"}
    assert list(frozen.signatures["serving_default"].inputs) == ["x"]
    close(run(frozen, "y:0", x=x), ((x - [1, 2, 3]) @ W)[..., None])
    assert any(limit in note for note in frozen.notes)


def test_names_are_those_of_the_original(model):
    x, training = (model.signatures["serving_default"].inputs[key].tensors[0] for key in FEEDS)
    frozen = model.freeze(set={training: False}, shape={x: [2, 3]}, inference=True)
    assert frozen.signatures["serving_default"].outputs["y"].shape == (2, 2, 1)


def test_an_input_that_is_not_named_can_be_set(model):
    assert list(frozen_for_serving(model, inputs=["x"]).usage.inputs) == ["x"]


def test_an_input_that_is_set_has_no_shape_to_change(model):
    with pytest.raises(EditError, match="'training' cannot be given a shape"):
        frozen_for_serving(model, shape={"training": []})


def test_skip_reaches_the_optimizer(model):
    plain, skipped = (
        kinds(frozen_for_serving(model, optimize=True, skip=skip))
        for skip in ([], "remove-identity")
    )
    assert skipped.count("Identity") > plain.count("Identity")
    with pytest.raises(EditError, match="`skip=` can only be used with `optimize=`"):
        frozen_for_serving(model, skip="inline")


def test_the_check_feeds_the_sizes_that_were_given(tmp_path):
    root = tf.Module()
    root.w = tf.Variable(random(12, 2))
    spec = tf.TensorSpec([None, None, 3], name="x")
    serve = tf.function(lambda x: {"y": tf.reshape(x, [1, 12]) @ root.w}, input_signature=[spec])
    tf.saved_model.save(root, str(tmp_path), serve)
    frozen = tfg_ir.load(tmp_path).freeze(shape={"x": [1, 4, 3]}, optimize=True, check=True)
    assert frozen.notes == [frozen.frozen.check]


@pytest.mark.parametrize(
    ("layer", "glob"), [("random_noise", "*/random_*"), ("noise", "model/noise")]
)
def test_the_refusal_of_a_seed_gives_the_glob_that_removes_its_layer(tmp_path, layer, glob):
    root = tf.Module()
    root.seed = tf.Variable([1, 2])

    def serve(x):
        with tf.name_scope("model"), tf.name_scope(layer):
            seed = root.seed.read_value()
            root.seed.assign(seed + 1)
            x += tf.random.stateless_normal(tf.shape(x), seed)
        return {"y": x @ W}

    model = tfg_ir.load(save_module(tmp_path / "model", root, serve, {"x": X}))
    with pytest.raises(EditError) as refusal:
        model.freeze()
    assert str(refusal.value).endswith(f"`bypass=` {glob!r}")
    close(run(model.freeze(bypass=glob, check=True), "y:0", x=X), X @ W)


@pytest.mark.parametrize("rows", [1, 5])
def test_the_check_takes_feeds_of_the_old_size_or_the_new(model, rows):
    name = model.signatures["serving_default"].inputs["x"].tensors[0]
    frozen = frozen_for_serving(model, batch="dynamic", check=True, feeds={name: random(rows, 3)})
    assert frozen.frozen.check.startswith("checked 1 output")
