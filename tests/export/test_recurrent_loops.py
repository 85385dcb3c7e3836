"""Recurrent loops become one node for each layer, other loops stay, and both keep their results."""

import numpy as np
import pytest
import tensorflow as tf
from support.exporting import export_and_run
from support.sessions import control_flow, run_graph

import tfg_ir
from tfg_ir.onnx.files import open_session

v1, raw, layers = tf.compat.v1, tf.raw_ops, tf.keras.layers
WIDTH, UNITS = 3, 4
PASSES = (
    "functionalize,optimize,tfg-functional-to-region,tfg-eliminate-passthrough-iter-args,"
    "recognise-recurrent"
)


def weight(seed, *shape):
    return np.random.default_rng(seed).normal(0, 0.6, shape).astype("float32")


def feeds_of(steps, lengths):
    batch = len(lengths)
    return {
        "x": weight(steps, steps, batch, WIDTH) * 2,
        "first": weight(9, batch, 2 * UNITS),
        "lengths": np.array(lengths, "int32"),
        "flags": (weight(steps, steps, batch) > -0.1) & (np.array(lengths) > 0),
    }


FEEDS = [feeds_of(6, [6, 0, 2, 5]), feeds_of(5, [2, 3]), feeds_of(1, [1]), feeds_of(3, [0, 0])]


def layer_counts(counts):
    return {op: counts[op] for op in ("LSTM", "GRU", "RNN", "Loop") if counts[op]}


@pytest.fixture
def exported(tmp_path):
    """Compares ONNX Runtime with TensorFlow, and also the evaluator after the pass alone."""

    def compare(build, functional=True, feeds=FEEDS):
        with control_flow(functional), tf.Graph().as_default() as graph:
            shapes = [None, None, WIDTH], [None, 2 * UNITS], [None], [None, None]
            given = zip(feeds[0].items(), shapes)
            inputs = {key: v1.placeholder(x.dtype, shape, key) for (key, x), shape in given}
            outputs = [tf.identity(y).name for y in tf.nest.flatten(build(**inputs))]
        graph_def, path = graph.as_graph_def(), tmp_path / "model.onnx"
        names = {f"y{index}": name for index, name in enumerate(outputs)}
        model = tfg_ir.load(graph_def)
        _, counts = export_and_run(model, path, feeds[0], inputs=list(inputs), outputs=names)
        if not counts["Loop"]:
            model.optimize(passes=PASSES, inputs=list(inputs), outputs=outputs)
        steps = [(outputs, {f"{key}:0": x for key, x in each.items()}) for each in feeds]
        session = open_session(str(path))
        for each, expected in zip(feeds, run_graph(graph_def, steps)):
            for found in (session.run(list(names), each), model.run(each, outputs).values()):
                for want, got in zip(expected, found, strict=True):
                    np.testing.assert_allclose(got, want, 1e-4, 2e-5, strict=True)
        return counts

    return compare


def dense(x, width, seed):
    return tf.matmul(x, weight(seed, x.shape[1], width)) + weight(seed + 1, width)


def hard_sigmoid(x):
    return tf.clip_by_value(0.2 * x + 0.5, 0.0, 1.0)


def lstm(gate=tf.sigmoid, activation=tf.tanh, seed=0, peepholes=None, after=lambda c: c):
    def cell(x, h, c):
        i, g, f, o = tf.split(dense(tf.concat([x, h], 1), 4 * UNITS, seed), 4, 1)
        if peepholes:
            i, f = i + c * weight(2, UNITS), f + weight(3, UNITS) * c
        new = after(gate(f + 1.0) * c + gate(i) * activation(g))
        if peepholes:
            o += (new if peepholes == "new" else c) * weight(4, UNITS)
        return gate(o) * activation(new), new

    return cell


def coupled_lstm(x, h, c):
    i, g, o = (dense(x, UNITS, k) + dense(h, UNITS, k + 5) for k in range(3))
    i = tf.sigmoid(i)
    c = (1 - i) * c + i * tf.tanh(g)
    return tf.tanh(c) * tf.sigmoid(o), c


def gru(mix=lambda z, h, n: z * h + (1 - z) * n, resets_after=False, gate=tf.sigmoid, seed=0):
    def cell(x, h):
        gates = gate(dense(tf.concat([h, x], 1), 2 * UNITS, seed))
        r, z = gates[:, :UNITS], gates[:, UNITS:]
        kept = r * dense(h, UNITS, 2) if resets_after else dense(r * h, UNITS, 2)
        return (mix(z, h, tf.tanh(dense(x, UNITS, 4) + kept)),)

    return cell


def simple(activation):
    return lambda x, h: (activation(dense(x, UNITS, 0) + dense(h, UNITS, 2)),)


def stacked(x, h, c, top):
    h, c = lstm()(x, h, c)
    return *gru()(h, top), h, c


def recur(cell, x, states, lengths=None, flags=None, skipped="zeros", limit=None):
    """A loop as `dynamic_rnn` builds it, or with `flags` as Keras 2 does. The cell's first state is
    its output."""
    steps = tf.shape(x)[0]
    inputs = tf.TensorArray(x.dtype, steps).unstack(x)
    masks = flags if flags is None else tf.TensorArray("bool", steps).unstack(flags[..., None])
    if limit is None:
        limit = (
            steps if lengths is None else tf.minimum(steps, tf.maximum(1, tf.reduce_max(lengths)))
        )

    def body(t, outputs, *old):
        new = cell(inputs.read(t), *old)
        y = new[0]
        if lengths is not None or flags is not None:
            is_done = t >= lengths if flags is None else ~tf.tile(masks.read(t), [1, UNITS])
            new = [v1.where(is_done, before, after) for before, after in zip(old, new)]
            y = {"zeros": v1.where(is_done, tf.zeros_like(y), y), "state": new[0], "new": y}[
                skipped
            ]
        return t + 1, outputs.write(t, y), *new

    outputs = tf.TensorArray(x.dtype, steps, element_shape=[None, UNITS])
    _, outputs, *last = tf.while_loop(lambda t, *_: t < limit, body, [0, outputs, *states])
    return outputs.stack(), *last


def states_of(first, count):
    return [first[:, :UNITS], first[:, UNITS:], -first[:, :UNITS]][:count]


CELLS = {
    "lstm": (lstm(), 2, "LSTM"),
    "peepholes": (lstm(peepholes="new"), 2, "LSTM"),
    "hard sigmoid": (lstm(hard_sigmoid, tf.nn.softsign), 2, "LSTM"),
    "leaky": (lstm(hard_sigmoid, lambda x: tf.nn.leaky_relu(x, 0.3)), 2, "LSTM"),
    "elu": (lstm(activation=tf.nn.elu), 2, "LSTM"),
    "linear": (lstm(activation=lambda x: x), 2, "LSTM"),
    "coupled gates": (coupled_lstm, 2, "LSTM"),
    "gru": (gru(), 1, "GRU"),
    "reset after": (gru(lambda z, h, n: n + z * (h - n), resets_after=True), 1, "GRU"),
    "mirrored update": (gru(lambda z, h, n: (1 - z) * h + z * n, gate=hard_sigmoid), 1, "GRU"),
    "tanh": (simple(tf.tanh), 1, "RNN"),
    "relu": (simple(tf.nn.relu), 1, "RNN"),
    # Near misses
    "peephole on the old state": (lstm(peepholes="old"), 2, "Loop"),
    "clipped state": (lstm(after=lambda c: tf.clip_by_value(c, -0.5, 0.5)), 2, "Loop"),
    "decaying state": (lstm(after=lambda c: c * 0.999), 2, "Loop"),
    "swapped states": (lambda x, h, c: lstm()(x, h, c)[::-1], 2, "Loop"),
    "rows mixed": (lambda x, h, c: lstm()(x, h[::-1], c), 2, "Loop"),
    "columns mixed": (lambda x, h, c: lstm()(x, h, c[:, ::-1]), 2, "Loop"),
    "residual": (lambda x, h: (gru()(x, h)[0] + h,), 1, "Loop"),
    "unbalanced update": (gru(lambda z, h, n: z * h + (0.9 - z) * n), 1, "Loop"),
    "sine": (simple(tf.sin), 1, "Loop"),
}


@pytest.mark.parametrize("name", CELLS)
def test_cells(exported, name):
    cell, count, op = CELLS[name]
    counts = exported(lambda x, first, **_: recur(cell, x, states_of(first, count)))
    assert layer_counts(counts) == {op: 1}


@pytest.mark.parametrize(("name", "functional"), [("lstm", False), ("gru", True), ("tanh", False)])
def test_lengths_out_of_range_and_of_zero(exported, name, functional):
    cell, count, op = CELLS[name]
    counts = exported(
        lambda x, first, lengths, **_: recur(cell, x, states_of(first, count), lengths),
        functional,
        [*FEEDS, feeds_of(3, [7, -1, 2])],
    )
    assert layer_counts(counts) == {op: 1}


@pytest.mark.parametrize(("skipped", "op"), [("zeros", "LSTM"), ("state", "LSTM"), ("new", "Loop")])
def test_any_mask(exported, skipped, op):
    def build(x, first, flags, **_):
        return recur(lstm(), x, states_of(first, 2), flags=flags, skipped=skipped)

    assert layer_counts(exported(build)) == {op: 1}


@pytest.mark.parametrize(("stops_early", "op"), [(False, "GRU"), (True, "Loop")])
def test_lengths_with_the_output_repeated(exported, stops_early, op):
    def build(x, first, lengths, **_):
        limit = None if stops_early else tf.shape(x)[0]
        return recur(gru(), x, states_of(first, 1), lengths, skipped="state", limit=limit)

    assert layer_counts(exported(build)) == {op: 1}


def test_a_loop_that_stops_short(exported):
    def build(x, first, lengths, **_):
        limit = tf.maximum(tf.shape(x)[0] - 2, 1)
        y, _ = recur(gru(), x, states_of(first, 1), limit=limit)
        return y, recur(lstm(), x, states_of(first, 2), limit=limit)[1:]

    assert layer_counts(exported(build)) == {"Loop": 1, "LSTM": 1}


def test_no_step_keeps_the_initial_state(exported):
    def build(x, first, **_):
        return recur(lstm(), x, states_of(first, 2))[1:]

    assert layer_counts(exported(build, feeds=[feeds_of(0, [0, 0])])) == {"LSTM": 1}


@pytest.mark.parametrize("is_masked", [False, True])
def test_no_step_leaves_the_only_element_of_a_list_unset(exported, is_masked):
    def build(x, first, lengths, **_):
        def body(t, h, kept):
            y = new = simple(tf.tanh)(x[t], h)[0]
            if is_masked:
                y, new = v1.where(t < lengths, y, tf.zeros_like(y)), v1.where(t < lengths, y, h)
            return t + 1, new, kept.write(0, y)

        steps, kept = tf.shape(x)[0], tf.TensorArray("float32", 1, element_shape=[2, UNITS])
        start = [0, tf.ensure_shape(first[:, :UNITS], [2, UNITS]), kept]
        shapes = [tf.TensorShape([]), tf.TensorShape([None, UNITS]), None]
        rows = tf.while_loop(lambda t, *_: t < steps, body, start, shapes)[2].stack()
        return rows, rows[-1]

    counts = exported(build, True, [feeds_of(0, [0, 0]), feeds_of(3, [3, 1])])
    assert layer_counts(counts) == {"RNN": 1}


def test_stacked_cells(exported):
    def cell(x, top, h, c):
        return stacked(x, h, c, top)

    counts = exported(lambda x, first, lengths, **_: recur(cell, x, states_of(first, 3), lengths))
    assert layer_counts(counts) == {"LSTM": 1, "GRU": 1}


def test_a_loop_that_indexes_its_input_and_packs_its_states(exported):
    def build(x, first, **_):
        squares = x * x

        def body(t, state):
            inputs = tf.concat([x[t], tf.gather(squares, t)[:, 1:]], 1)
            return t + 1, tf.concat(lstm()(inputs, *tf.split(state, 2, 1)), 1)

        steps = tf.shape(x)[0]
        return tf.while_loop(lambda t, _: t < steps, body, [0, first])

    assert layer_counts(exported(build)) == {"LSTM": 1}


def test_an_initial_state_that_is_broadcast(exported):
    def build(x, **_):
        def body(t, h):
            return t + 1, *simple(tf.tanh)(x[t], h)

        steps, shapes = tf.shape(x)[0], [tf.TensorShape([]), tf.TensorShape([None, UNITS])]
        start = [0, tf.constant(weight(0, 1, UNITS))]
        return tf.while_loop(lambda t, _: t < steps, body, start, shapes)[1]

    assert layer_counts(exported(build)) == {"RNN": 1}


def test_half_precision(tmp_path):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder("float16", [None, 2, WIDTH], "x")
        w = weight(0, WIDTH + UNITS, UNITS).astype("float16")
        start = tf.ones([2, UNITS], "float16")
        y, _ = recur(lambda x, h: [tf.tanh(tf.concat([x, h], 1) @ w)], x, [start])
    model, data = tfg_ir.load(graph.as_graph_def()), FEEDS[1]["x"].astype("float16")
    path = tmp_path / "model.onnx"
    got, counts = export_and_run(model, path, {"x": data}, inputs=["x"], outputs={"y": y.name})
    ((want,),) = run_graph(graph.as_graph_def(), [([y.name], {"x:0": data})])
    np.testing.assert_allclose(got["y"], want, atol=1e-2, strict=True)
    assert layer_counts(counts) == {"RNN": 1}


def test_a_layer_in_a_branch(exported):
    def build(x, first, lengths, **_):
        h = first[:, :UNITS]
        return tf.cond(lengths[0] > 1, lambda: recur(gru(), x, [h])[1], lambda: h)

    assert layer_counts(exported(build)) == {"GRU": 1}


def reversed_in_time(x, lengths):
    return tf.reverse(x, [0]) if lengths is None else tf.reverse_sequence(x, lengths, 0, 1)


@pytest.mark.parametrize(
    ("name", "has_lengths"),
    [("peepholes", True), ("leaky", False), ("reset after", True), ("relu", True)],
)
def test_both_directions(exported, name, has_lengths):
    cell, count, op = CELLS[name]

    def build(x, first, lengths, **_):
        lengths, states = lengths if has_lengths else None, states_of(first, count)
        y, *last = recur(cell, x, [tf.zeros([tf.shape(x)[1], UNITS])] * count, lengths)
        back, *earliest = recur(
            lambda x, *s: cell(x * 0.5, *s), reversed_in_time(x, lengths), states, lengths
        )
        return tf.concat([y, reversed_in_time(back, lengths)], 2), last, earliest

    counts = exported(build)
    assert layer_counts(counts) == {op: 1}
    assert not counts["ReverseSequence"]


def test_directions_that_cannot_be_joined(exported):
    def build(x, first, lengths, **_):
        h = states_of(first, 1)
        y, last = recur(gru(), x, h)
        from_last = recur(gru(seed=1), tf.reverse(x, [0]), [last])
        padding_first = recur(gru(seed=2), tf.reverse(x, [0]), h, lengths)
        other_axis = recur(gru(seed=3), tf.reverse(x, [1]), h)
        return y, from_last, padding_first, other_axis

    assert layer_counts(exported(build)) == {"GRU": 4}


@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
def test_keras_layers(tmp_path):
    tf.keras.utils.set_random_seed(0)
    tokens = tf.keras.Input((None,), dtype="int32", name="x")
    x, masked = (layers.Embedding(4, WIDTH, "normal", mask_zero=m)(tokens) for m in (False, True))
    both = layers.Bidirectional(layers.LSTM(UNITS, return_sequences=True))(x)
    outputs = [
        layers.Bidirectional(layers.GRU(UNITS))(both),
        layers.GRU(UNITS, reset_after=False, recurrent_activation="hard_sigmoid")(x),
        layers.SimpleRNN(UNITS, go_backwards=True, return_sequences=True)(x),
        *layers.LSTM(UNITS, return_sequences=True, return_state=True)(masked),
        layers.Bidirectional(layers.GRU(UNITS))(masked),
    ]
    original = tf.keras.Model(tokens, {f"y{index}": y for index, y in enumerate(outputs)})
    original.set_weights([weight(n, *w.shape) for n, w in enumerate(original.weights)])
    original.export(tmp_path / "saved", verbose=False)
    data = np.array([[1, 0, 2, 3, 0], [0, 0, 0, 0, 0], [0, 3, 3, 1, 2]], "int32")
    got, counts = export_and_run(tfg_ir.load(tmp_path / "saved"), tmp_path / "m.onnx", {"x": data})
    for key, want in original(data).items():
        np.testing.assert_allclose(got[key], want, 1e-4, 1e-5, err_msg=key)
    assert layer_counts(counts) == {"LSTM": 2, "GRU": 4, "RNN": 1}
