"""Another batch size gives what the same code gives when it is traced for that size."""

import numpy as np
import pytest
import tensorflow as tf
from support.editing import built, close, placeholder, random, run
from support.sessions import v1

from tfg_ir import Graph, Model
from tfg_ir.errors import EditError

W, U = random(6, 6, seed=1), random(12, 6, seed=2)


def cell(x, state):
    return tf.tanh(tf.concat([x, state], 1) @ U)


def recurrent(x, n):
    steps = tf.TensorArray(tf.float32, 4).unstack(tf.transpose(x, [1, 0, 2]))

    def body(i, state, outputs):
        state = cell(steps.read(i), state)
        return i + 1, state, outputs.write(i, state)

    start = 0, tf.zeros([n, 6]), tf.TensorArray(tf.float32, 4, element_shape=[n, 6])
    _, state, outputs = tf.while_loop(lambda i, *_: i < 4, body, start)
    return tf.transpose(outputs.stack(), [1, 0, 2]) + state[:, None]


def padded_steps(x, n):
    padding = tf.zeros([n, 6])
    body = lambda i, state: (i + 1, tf.where(x[:, i] > 0, state + x[:, i], padding))  # noqa: E731
    return tf.while_loop(lambda i, _: i < 4, body, (0, padding))[1]


def unrolled(x, n):
    state = tf.tanh(tf.ones([n, 6]) @ W + random(6))
    for step in tf.unstack(x, axis=1):
        state = cell(step, state)
    return state


def reads_before_it_writes(x, n):
    def body(i, past):
        return i + 1, past.write(i + 1, tf.stack([past.read(i), x[:, i]])[0] + x[:, i])

    past = tf.TensorArray(tf.float32, 4, element_shape=[n, 6], clear_after_read=False)
    return tf.while_loop(lambda i, _: i < 3, body, (0, past))[1].read(3)


def bert_layer(x, n):
    types = tf.one_hot(tf.reshape(tf.zeros([n, 4], tf.int32), [-1]), 6) @ W
    rows = tf.reshape(x + tf.reshape(types, [n, 4, 6]), [-1, 6])
    mask = tf.ones([n, 4, 1]) * tf.reshape(tf.cast(x[:, :, 0] > 0, tf.float32), [n, 1, 4])
    heads = tf.transpose(tf.reshape(rows @ W, [n, 4, 2, 3]), [0, 2, 1, 3])
    scores = tf.nn.softmax(tf.matmul(heads, heads, transpose_b=True) + mask[:, None])
    rows += tf.reshape(tf.transpose(scores @ heads, [0, 2, 1, 3]), [n * 4, 6])
    return tf.squeeze(tf.reshape(rows, [n, 4, 6])[:, 0:1], 1)


def stacked_heads(x, n):
    heads = tf.concat(tf.split(x, 2, 2), 0)
    scores = tf.matmul(heads, heads, transpose_b=True) + tf.tile(x[:, :, :4], [2, 1, 1])
    return tf.concat(tf.split(tf.nn.softmax(scores) @ heads, 2, 0), 2)


def masked_positions(x, n):
    positions = tf.argmax(x[:, :, :2], 1, tf.int32)
    offsets = tf.reshape(tf.range(n) * 4, [-1, 1])
    return tf.gather(tf.reshape(x, [n * 4, 6]), tf.reshape(positions + offsets, [-1]))


def time_major(x, n):
    rows = tf.reshape(tf.transpose(x, [1, 0, 2]), [4 * n, 6])
    rows = tf.concat([rows, np.repeat(random(4, 6), n, 0)], 1) @ U
    return tf.transpose(tf.reshape(rows, [4, n, 6]), [1, 0, 2])


def shared_function(x, n):
    flatten = tf.function(lambda v: tf.reshape(v, [n, 24]))
    return flatten(x) + tf.reduce_max(flatten(tf.ones([n, 4, 6])))


REPAIRED = {
    "flatten": lambda x, n: tf.reshape(x, [n, 24]),
    "flatten all": lambda x, n: tf.reshape(x, [n * 24]),
    "flatten the rest": lambda x, n: tf.reshape(tf.reshape(x, [n, -1]), [n, 2, -1]),
    "dynamic already": lambda x, n: tf.reshape(x, [tf.shape(x)[0], 24]) + tf.reshape(x, [-1, 24]),
    "fold and unfold": lambda x, n: tf.reshape(tf.reshape(x, [n * 4, 6]) @ W, [n, 4, 6]),
    "time major": time_major,
    "weights": lambda x, n: x + tf.reshape(random(24), [1, 4, 6]),
    "in a function": lambda x, n: tf.function(lambda v: tf.reshape(v, [n, 24]))(x),
    "shared function": shared_function,
    "in a branch": lambda x, n: tf.cond(
        tf.size(x) > 0, lambda: tf.reshape(x, [n, 24]), lambda: tf.reshape(-x, [n, -1])
    ),
    "deconvolution": lambda x, n: tf.nn.conv2d_transpose(
        x[..., None], random(2, 2, 1, 1), [n, 8, 12, 1], 2
    ),
    "dilation": lambda x, n: tf.nn.atrous_conv2d(x[..., None], random(2, 2, 1, 1), 2, "SAME"),
    "slices": lambda x, n: tf.slice(x, [0, 0, 0], [n, 2, 6]) + x[:n, 2:] + x[..., :n, :2, :],
    "class token": lambda x, n: tf.concat([tf.tile(random(1, 1, 6), [n, 1, 1]), x], 1),
    "broadcast": lambda x, n: tf.broadcast_to(x[:, :1], [n, 3, 6]),
    "select": lambda x, n: v1.where(x > 0, x, tf.fill([n, 4, 6], 2.0)),
    "batched product": lambda x, n: tf.einsum("bij,bjk->bik", x, tf.broadcast_to(W, [n, 6, 6])),
    "declared": lambda x, n: v1.placeholder_with_default(tf.ensure_shape(x, [n, 4, 6]), [n, 4, 6]),
    "trigonometry": lambda x, n: tf.transpose(tf.sin(tf.transpose(x))),
    "fake quantization": lambda x, n: tf.quantization.quantize_and_dequantize_v2(
        x, -1.0, 1.0, range_given=True
    ),
    "loop invariant": padded_steps,
    "clamped": lambda x, n: x[
        ..., : tf.minimum(3, tf.maximum(3, tf.reduce_max(tf.cast(x, tf.int32))))
    ],
    "recurrent": recurrent,
    "stacked": lambda x, n: recurrent(recurrent(x, n), n),
    "unrolled": unrolled,
    "reads before it writes": reads_before_it_writes,
    "bert": bert_layer,
    "stacked heads": stacked_heads,
    "masked positions": masked_positions,
    "counted positions": lambda x, n: tf.gather(
        tf.reshape(x, [-1, 6]), tf.range(tf.raw_ops.Shape(input=x)[0]) * 4
    ),
    "last step": lambda x, n: tf.gather_nd(
        x, tf.stack([tf.range(n), tf.argmax(x[:, :, 0], 1, tf.int32)], 1)
    ),
}


def with_batch(body, n, **options):
    return built(lambda: tf.identity(body(placeholder("x", [n, 4, 6]), n), "y"), **options)


WITH_CONTROL_FLOW = ("in a branch", "recurrent", "stacked", "loop invariant")


@pytest.mark.parametrize("case", REPAIRED)
def test_batch(case):
    x = random(3, 4, 6)
    expected = run(with_batch(REPAIRED[case], 3, functional=True), "y:0", x=x)
    for functional in (True, False) if case in WITH_CONTROL_FLOW else (True,):
        for old, news in ((1, ("dynamic", 3)), (2, (3, "dynamic"))):
            model = with_batch(REPAIRED[case], old, shapes=True, functional=functional)
            close(run(model.edit(batch=news[0]), "y:0", x=x), expected, 1e-4)
            model.optimize(outputs=["y"])
            close(run(model.edit(batch=news[1]), "y:0", x=x), expected, 1e-4)


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("old", [1, 2])
def test_a_constant_branch_gets_the_batch(functional, old):
    def choose(x, n):
        return tf.cond(placeholder("flag", [], tf.bool), lambda: x + 1, lambda: tf.ones([n, 4, 6]))

    result, x = (
        with_batch(choose, old, functional=functional).edit(batch="dynamic"),
        random(3, 4, 6),
    )
    close(run(result, "y:0", x=x, flag=True), x + 1)
    close(run(result, "y:0", x=x, flag=False), np.ones_like(x))


REFUSED = {
    "Squeeze": lambda x, n: tf.squeeze(x),
    "concat": lambda x, n: tf.reshape(tf.concat([tf.reshape(x, [n, 24])] * 2, 0), [n, -1]),
    "unstack": lambda x, n: tf.unstack(x)[0],
    "strided_slice": lambda x, n: x[0][None],
    "Mean": lambda x, n: x - tf.reduce_mean(x),
    "Softmax": lambda x, n: tf.nn.softmax(tf.reshape(x, [24])),
    "Cumsum": lambda x, n: tf.cumsum(x),
    "ReverseV2": lambda x, n: tf.reverse(x, [0]),
    "Pad": lambda x, n: tf.pad(x, [[1, 0], [0, 0], [0, 0]]),
    "add": lambda x, n: x + random(5, 4, 6),
    "MatMul": lambda x, n: tf.matmul(x[:, 0], x[:, 1], transpose_b=True),
    "Where": lambda x, n: tf.where(x > 0),
    "FusedBatchNormV3": lambda x, n: v1.nn.fused_batch_norm(x[..., None], [1.0], [0.0])[0],
    "AssignVariableOp": lambda x, n: tf.Variable(tf.zeros([n, 4, 6])).assign(x),
    "Cast": lambda x, n: x / tf.cast(tf.raw_ops.Size(input=x), tf.float32),
    "range": lambda x, n: tf.reshape(tf.range(tf.raw_ops.Size(input=x)), [n, 24]),
    "Equal": lambda x, n: tf.equal(tf.raw_ops.Shape(input=x)[0], n),
}


@pytest.mark.parametrize("node", REFUSED)
def test_batch_names_what_it_cannot_repair(node):
    with pytest.raises(EditError) as refusal:
        with_batch(REFUSED[node], 1).edit(batch="dynamic")
    assert refusal.value.node == node


REFUSED_FOR_TWO = {
    "add": lambda x, n: x + random(n, 4, 6),
    "sub": lambda x, n: x - v1.placeholder_with_default(tf.zeros([n, 4, 6]), [n, 4, 6]),
    "Reshape": lambda x, n: tf.reshape(x, [3, 16]),
    "GatherV2": lambda x, n: tf.gather(x, [1, 0]),
    "Sum": lambda x, n: tf.reduce_sum(x * tf.fill([n, 4, 6], 1 / n), 0),
    "Slice": lambda x, n: tf.slice(x, [0, 0, 0], [1, 4, 6]),
}


@pytest.mark.parametrize("node", REFUSED_FOR_TWO)
def test_batch_refuses_what_tells_the_examples_apart(node):
    with pytest.raises(EditError) as refusal:
        with_batch(REFUSED_FOR_TWO[node], 2).edit(batch=4)
    assert refusal.value.node == node


def with_custom_op(after, batch):
    graph = Graph()
    b = graph.builder()
    x = b.Placeholder(dtype="float32", shape=[batch, 2, 3], name="x")
    rows = b.Reshape(x, [batch, 6], name="rows")
    b.Identity(after(b, b.op("Mystery", [rows], [rows.type], name="custom").output), name="y")
    return Model(graph)


def test_the_batch_passes_a_custom_op_that_only_layers_follow():
    model = with_custom_op(lambda b, h: b.Softmax(b.Relu(b.MatMul(b.Reshape(h, [-1, 6]), W))), 1)
    result = model.edit(batch=5)
    assert result.graph["rows"].output.shape == (5, 6)
    assert result.summary["notes"] == [
        "the custom op Mystery is assumed to work with any batch size"
    ]


@pytest.mark.parametrize(
    ("after", "batch"),
    [
        (lambda b, h: b.Reshape(h, [1, -1], name="baked"), 1),
        (lambda b, h: b.Mean(h, [0], name="baked"), 1),
        (lambda b, h: b.AddV2(h, random(4, 6), name="baked"), 4),
        (lambda b, h: b.op("Cell", [h, b.const(random(1, 6))], [h.type], name="baked").output, 1),
    ],
)
def test_a_custom_op_is_refused_if_the_old_batch_may_lie_behind_it(after, batch):
    with pytest.raises(EditError, match="'baked' may hold the old batch") as refusal:
        with_custom_op(after, batch).edit(batch=5)
    assert refusal.value.node == "custom"


def test_a_graph_that_combined_its_examples_still_does():
    result = with_batch(REFUSED["Mean"], 2).edit(batch=3)
    x = random(3, 4, 6)
    close(run(result, "y:0", x=x), x - x.mean())


@pytest.mark.parametrize("functional", [False, True])
def test_an_assertion_may_look_at_all_examples(functional):
    def checked(x, n):
        with tf.control_dependencies([tf.debugging.assert_less(x, 100.0)]):
            return tf.reshape(x, [n, 24])

    x = random(3, 4, 6)
    result = with_batch(checked, 1, functional=functional).edit(batch="dynamic")
    close(run(result, "y:0", x=x), x.reshape(3, 24))


@pytest.mark.parametrize("old", [1, 2])
def test_each_example_gets_its_own_noise(old):
    result = with_batch(lambda x, n: x + tf.random.normal([n, 4, 6]), old).edit(batch="dynamic")
    assert np.unique(run(result, "y:0", x=np.zeros((3, 4, 6)))).size == 72


def test_batch_passes_over_a_placeholder_that_nothing_reads():
    def build():
        placeholder("unused_control_flow_input", [6, 6])
        tf.reshape(placeholder("x", [1, 4, 6]), [1, 24], "y")

    x = random(3, 4, 6)
    close(run(built(build).edit(batch=3), "y:0", x=x), x.reshape(3, 24))


def test_a_squeeze_of_all_ones_keeps_a_batch_of_one():
    model = with_batch(lambda x, n: tf.squeeze(x[:, :1]), 2)
    x = random(1, 4, 6)
    for new in (1, "dynamic"):
        close(run(model.edit(batch=new), "y:0", x=x), x[:, 0])


def test_batch_beside_another_dynamic_size():
    def build():
        x = placeholder("x", [1, None, 6])
        rows = tf.reshape(x, [-1, 6]) @ W
        tf.reshape(rows, [1, tf.shape(x)[1], 6], "y")

    x = random(3, 5, 6)
    for new in (3, "dynamic"):
        close(run(built(build).edit(batch=new), "y:0", x=x), x @ W, 1e-4)


def test_batch_leaves_fixed_inputs_beside_a_dynamic_one():
    model = built(lambda: tf.add(placeholder("x", [None, 3]), placeholder("bias", [3]), "y"))
    result = model.edit(batch=2)
    assert [result.graph[name].attrs["shape"] for name in ("x", "bias")] == [(2, 3), (3,)]


def test_known_sizes_reach_element_shapes_and_loops():
    def dynamic(x, _):
        steps = tf.TensorArray(tf.float32, 4).unstack(tf.transpose(x, [1, 0, 2]))
        write = lambda i, outputs: (i + 1, outputs.write(i, steps.read(i) @ W))  # noqa: E731
        _, outputs = tf.while_loop(lambda i, _: i < 4, write, (0, tf.TensorArray(tf.float32, 4)))
        return tf.transpose(outputs.stack(), [1, 0, 2])

    model = with_batch(lambda x, n: dynamic(dynamic(x, n), n), None, functional=True)
    result = model.edit(batch=2)
    lists = [op for op in result.graph.find("TensorListReserve") if op.output.users]
    assert [op.inputs[0].numpy().tolist() for op in lists] == [[2, 6]] * 2
    x = random(2, 4, 6)
    close(run(result, "y:0", x=x), x @ W @ W, 1e-4)


def test_shape():
    model = with_batch(REPAIRED["flatten the rest"], 1, shapes=True)
    x = random(2, 8, 5)
    close(run(model.edit(shape={"x": [2, 8, None]}), "y:0", x=x), x.reshape(2, 2, 20))
    for case in ("flatten", "dynamic already"):
        with pytest.raises(EditError, match="Reshape"):
            with_batch(REPAIRED[case], 1).edit(shape={"x": [2, 8, 6]})


@pytest.mark.parametrize("case", ["flatten", "weights", "unrolled", "deconvolution"])
def test_a_size_that_a_constant_fixes_cannot_be_dynamic(case):
    with pytest.raises(EditError, match="baked in"):
        with_batch(REPAIRED[case], 1).edit(shape={"x": [1, None, 6]})


def test_the_first_size_of_a_shape_need_not_be_a_batch():
    model = built(lambda: tf.cumsum(placeholder("x", [8])[1:], name="y"))
    close(run(model.edit(shape={"x": [3]}), "y:0", x=[1, 2, 3]), [2, 5])
