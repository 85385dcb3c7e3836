"""What `tfg info` offers as inputs and outputs, and the nodes that it lists."""

import numpy as np
import pytest
import tensorflow as tf
from support.freezing import save_module
from support.graphdefs import FLOAT, graph, node
from support.looking import from_text

import tfg_ir

v1 = tf.compat.v1


def dense(x, units, name=None):
    kernel = v1.Variable(np.ones((x.shape[-1], units), np.float32))
    return tf.add(tf.matmul(x, kernel), v1.Variable(np.zeros(units, np.float32)), name=name)


def placeholder(name, *shape, dtype=tf.float32):
    return v1.placeholder(dtype, shape, name)


def built(build):
    with tf.Graph().as_default() as made:
        build()
    return made.as_graph_def()


def likely(graph_def):
    """Return the inputs and the outputs, with a star after those that are only for training."""
    (info,) = tfg_ir.load(graph_def).info()["metagraphs"]
    return [
        " ".join(t["tensor"].removesuffix(":0") + "*" * t.get("training_only", 0) for t in side)
        for side in (info["likely_inputs"], info["likely_outputs"])
    ]


def train(errors, name="loss"):
    loss = tf.identity(tf.reduce_mean(errors), name)
    v1.train.MomentumOptimizer(0.1, 0.9).minimize(loss)
    return loss


def binary_cross_entropy(y, p):
    p = tf.clip_by_value(p, 1e-7, 1 - 1e-7)
    return -(y * tf.math.log(p) + (1 - y) * tf.math.log(1 - p))


LOSSES = {
    "squares": lambda y, p: tf.square(p - y),
    "absolute": lambda y, p: tf.abs(y - p),
    "mean squared error": v1.losses.mean_squared_error,
    "huber": v1.losses.huber_loss,
    "hinge": v1.losses.hinge_loss,
    "log loss": v1.losses.log_loss,
    "entropy": lambda y, p: -tf.reduce_sum(y * tf.math.log(p + 1e-9), 1),
    "binary entropy": binary_cross_entropy,
    "softmax": tf.nn.softmax_cross_entropy_with_logits,
    "sigmoid": tf.nn.sigmoid_cross_entropy_with_logits,
    "log-sum-exp": lambda y, p: tf.reduce_logsumexp(p, 1) - tf.reduce_sum(y * p, 1),
    "weight decay": lambda y, p: tf.square(p - y) + tf.nn.l2_loss(v1.trainable_variables()[0]),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_what_feeds_the_loss_comes_first(loss):
    def build():
        x, y = placeholder("x", None, 3), placeholder("y", None, 2)
        out = tf.sigmoid(dense(tf.nn.relu(dense(x, 4)), 2), name="out")
        best = tf.argmax(out, 1, name="best")
        tf.reduce_mean(tf.cast(tf.equal(best, tf.argmax(y, 1)), tf.float32), name="accuracy")
        v1.summary.scalar("shown", train(LOSSES[loss](y, out)))

    assert likely(built(build)) == ["x y*", "out best accuracy* loss*"]


def test_a_metrics_cast_and_an_unused_placeholder(tfg, tmp_path):
    def build():
        x, y = placeholder("x", None, 3), placeholder("y", None)
        placeholder("spare")
        out = dense(x, 2, "out")
        best = tf.cast(tf.argmax(out, 1, name="best"), tf.float32)
        tf.reduce_mean(tf.cast(tf.equal(best, y), tf.float32), name="accuracy")
        train(tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(y, tf.int32), out))

    graph_def = built(build)
    assert likely(graph_def) == ["x spare y*", "out best accuracy* loss*"]
    (tmp_path / "m.pb").write_bytes(graph_def.SerializeToString())
    lines = tfg("info", tmp_path / "m.pb").out.splitlines()
    assert [line.split()[0] for line in lines if line.endswith("unused")] == ["spare:0"]


def classifier():
    x, y = placeholder("x", None, 3), placeholder("y", None, dtype=tf.int32)
    hidden = tf.map_fn(tf.tanh, dense(x, 4))
    mean, average = tf.reduce_mean(hidden, 0), v1.Variable(tf.zeros(4), trainable=False)
    v1.assign(average, average * 0.9 + mean * 0.1)
    v1.assign_sub(average, (average - mean) * 0.1)
    hidden = tf.cond(placeholder("training", dtype=tf.bool), lambda: hidden * 2, lambda: hidden)
    v1.summary.scalar("sparsity", tf.nn.zero_fraction(hidden))
    v1.summary.histogram("hidden", hidden)
    logits = dense(hidden, 2, "logits")
    tf.argmax(tf.nn.softmax(logits, name="probabilities"), 1, name="classes")
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits), name="loss")
    optimizer = v1.train.AdamOptimizer(placeholder("rate"))
    pairs = optimizer.compute_gradients(loss)
    clipped, _ = tf.clip_by_global_norm([gradient for gradient, _ in pairs], 1.0)
    optimizer.apply_gradients(zip(clipped, [variable for _, variable in pairs]))
    v1.train.Saver(name="keeper")


@pytest.fixture(scope="module", params=["functional", "dataflow"])
def training_graph(request):
    if request.param == "dataflow":
        v1.disable_control_flow_v2()
    try:
        return built(classifier)
    finally:
        v1.enable_control_flow_v2()


EXPECTED = ["x training y* rate*", "logits probabilities classes loss*"]


def test_no_pieces_of_loops_averages_summaries_gradients_or_savers(training_graph):
    assert likely(training_graph) == EXPECTED


def test_the_names_of_scopes_do_not_matter(training_graph):
    model = tfg_ir.load(training_graph)
    scoped = [op.name for op in model.graph if "gradients" in op.name or "Initializer" in op.name]
    model.graph.rename_nodes({name: f"n{number}" for number, name in enumerate(scoped)})
    assert likely(model.to_bytes()) == EXPECTED


def test_towers_and_heads_that_a_dataset_feeds():
    def build():
        rows = np.zeros((8, 3), np.float32), np.zeros(8, np.int32), np.zeros((8, 1), np.float32)
        batches = tf.data.Dataset.from_tensor_slices(rows).batch(4)
        batch = v1.data.make_initializable_iterator(batches).get_next(name="batch")
        losses = []
        for i, (x, kind, size) in enumerate(zip(*(tf.split(part, 2) for part in batch))):
            hidden = dense(x, 4)
            logits = dense(hidden, 2, f"kind{i}")
            losses.append(v1.losses.sparse_softmax_cross_entropy(kind, logits))
            losses.append(tf.reduce_mean(tf.square(dense(hidden, 1, f"size{i}") - size)))
        train(tf.add_n(losses))

    assert likely(built(build)) == ["batch batch:1* batch:2*", "kind0 size0 kind1 size1 loss*"]


def test_features_and_labels_from_one_tensor_of_a_queue():
    def build():
        rows = v1.FIFOQueue(9, tf.float32, [4]).dequeue_many(2, name="rows")
        train(tf.square(dense(rows[:, :3], 1, "out") - rows[:, 3:]))

    assert likely(built(build)) == ["rows", "out loss*"]


@pytest.mark.parametrize("loss", ["squares", "sigmoid", "entropy"])
def test_an_autoencoder_has_its_input_for_labels(loss):
    def build():
        x = placeholder("x", None, 3)
        code = dense(x, 2)
        errors = LOSSES[loss](x, tf.sigmoid(dense(code, 3), name="decoded"))
        train(tf.reduce_mean(errors) + placeholder("beta") * tf.reduce_mean(tf.square(code)))

    assert likely(built(build)) == ["x beta*", "decoded loss*"]


def test_masks_and_chosen_actions_are_not_the_forward_pass():
    def build():
        values = dense(placeholder("state", None, 3), 2, "values")
        action = tf.one_hot(placeholder("action", None, dtype=tf.int32), 2)
        errors = tf.square(tf.reduce_sum(values * action, 1) - placeholder("target", None))
        train(errors * placeholder("mask", None))

    assert likely(built(build)) == ["state action* target* mask*", "values loss*"]


def test_a_graph_that_does_not_train_keeps_its_results():
    def build():
        x = placeholder("x", None, 3)
        energy = dense(x, 1)
        tf.negative(tf.gradients(energy, x)[0], name="force")
        tf.subtract(energy, placeholder("offset", None, 1), name="relative")

    assert likely(built(build)) == ["x offset", "force relative"]


def test_a_custom_op_at_the_end_is_offered():
    model = from_text(graph(node("x", "Placeholder", dtype=FLOAT), node("boxes", "Detect", "x")))
    assert likely(model.to_bytes()) == ["x", "boxes"]


def test_shapes_are_inferred_and_training_is_marked(tfg, training_graph, tmp_path):
    (tmp_path / "model.pb").write_bytes(training_graph.SerializeToString())
    lines = [" ".join(line.split()) for line in tfg("info", tmp_path / "model.pb").out.splitlines()]
    assert "logits:0 float32 [?, 2]" in lines
    assert "y:0 int32 [?] only for training" in lines


def test_nodes_of_loops_are_left_out(training_graph):
    model = tfg_ir.load(training_graph)
    assert model.list_nodes("*Tanh") == []
    assert model.list_nodes("logit?") == [
        {
            "name": "logits",
            "op": "AddV2",
            "function": None,
            "outputs": [{"tensor": "logits:0", "dtype": "float32", "shape": [None, 2]}],
        }
    ]


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    inner = tf.function(lambda x: tf.nn.relu(x, name="shared"), autograph=False)
    twice = tf.function(lambda x: tf.exp(x, name="repeated"), autograph=False)

    def serve(x):
        first, second = tf.split(tf.abs(x, name="shared"), 2, name="halves")
        return inner(first) + twice(twice(second))

    feeds = {"x": np.arange(4, dtype=np.float32)}
    return save_module(tmp_path_factory.mktemp("nested"), tf.Module(), serve, feeds)


def test_every_listed_name_can_be_cut_at(nested):
    model = tfg_ir.load(nested)
    inner = [each for each in model.list_nodes() if each["function"]]
    names = [each["name"].partition("@")[:2] for each in inner]
    assert names.count(("shared", "@")) == 2
    assert ("halves", "") in names
    assert "Exp" not in {each["op"] for each in inner}
    for each in inner:
        for name, tensor in zip([each["name"]], each["outputs"]):
            assert model.run({"x": np.ones(4, np.float32)}, [name])[name].dtype == tensor["dtype"]
        for tensor in each["outputs"]:
            model.extract(inputs={"cut": tensor["tensor"]}, outputs={"out": tensor["tensor"]})


def test_the_command_lists_nodes(tfg, nested):
    outcome = tfg("info", nested, "--nodes", "halves")
    assert [line.split()[:3] for line in outcome.out.splitlines()] == [
        ["halves:0", "Split", "float32"],
        ["halves:1", "Split", "float32"],
    ]
    everything = tfg("info", nested, "--nodes", "--json")
    assert everything.json == {"nodes": tfg_ir.load(nested).list_nodes()}
    assert "left out" in everything.err
    assert "'*halv*'" in tfg("info", nested, "--nodes", "halv").err
    assert tfg("info", nested, "--nodes", "--cost").status == 2
