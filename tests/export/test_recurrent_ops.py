"""The block cells against TensorFlow, and cuDNN's ops against Keras's use of them and NumPy."""

import numpy as np
import pytest
import tensorflow as tf
from support.exporting import STATIC, assert_close, check_lowering, export_and_run, run_exported
from support.op_cases import case
from support.sessions import run_graph

import tfg_ir
from tfg_ir.errors import ExportError

v1, raw = tf.compat.v1, tf.raw_ops
STEPS, BATCH, WIDTH, UNITS = 4, 3, 2, 5


def normal(seed):
    rng = np.random.default_rng(seed)
    return lambda *shape: rng.normal(0, 0.6, shape).astype("float32")


def lstm_inputs(draw, *leading):
    states = draw(BATCH, UNITS), draw(BATCH, UNITS)
    weights = draw(WIDTH + UNITS, 4 * UNITS), draw(UNITS), draw(UNITS), draw(UNITS), draw(4 * UNITS)
    return draw(*leading, BATCH, WIDTH), *states, *weights


def lstm_attributes(op, seed):
    attributes = {"cell_clip": [-1.0, 0.0, 0.4][seed % 3], "use_peephole": seed % 2 == 1}
    return attributes if op == "BlockLSTMV2" else {**attributes, "forget_bias": seed / 2}


def test_lstm_block_cell():
    op = "LSTMBlockCell"
    check_lowering(op, draw=lambda n: case(op, *lstm_inputs(normal(n)), **lstm_attributes(op, n)))


def test_gru_block_cell():
    def draw(seed):
        d, rows = normal(seed), WIDTH + UNITS
        weights = d(rows, 2 * UNITS), d(rows, UNITS), d(2 * UNITS), d(UNITS)
        return case("GRUBlockCell", d(BATCH, WIDTH), d(BATCH, UNITS), *weights)

    check_lowering("GRUBlockCell", draw=draw)


@pytest.mark.parametrize(
    ("op", "limit", "wanted"),
    [
        ("BlockLSTM", STEPS, None),
        ("BlockLSTM", 2, [6]),
        ("BlockLSTMV2", STEPS, [6]),
        ("BlockLSTMV2", 2, [1, 6]),
    ],
)
def test_block_lstm(op, limit, wanted):
    def draw(n):
        return case(op, np.int64(limit), *lstm_inputs(normal(n), STEPS), **lstm_attributes(op, n))

    check_lowering(op, draw=draw, wanted=wanted)


def test_a_fused_cell_with_its_final_states_is_one_node(tmp_path):
    data, c, h, w, wci, wcf, wco, bias = lstm_inputs(normal(0), STEPS)
    with tf.Graph().as_default() as graph:
        x = v1.placeholder("float32", [None, BATCH, WIDTH], "x")
        weights = {"w": w, "wci": wci, "wcf": wcf, "wco": wco, "b": bias}
        steps = tf.cast(tf.shape(x)[0], "int64")
        found = raw.BlockLSTM(
            seq_len_max=steps, x=x, cs_prev=c, h_prev=h, cell_clip=-1, use_peephole=True, **weights
        )
        names = [y.name for y in (found.h, found.cs[-1], found.h[-1])]
    model, path = tfg_ir.load(graph.as_graph_def()), tmp_path / "model.onnx"
    got, counts = export_and_run(model, path, {"x": data}, inputs=["x"], outputs=names)
    (expected,) = run_graph(graph.as_graph_def(), [(names, {"x:0": data})])
    for want, y in zip(expected, got.values(), strict=True):
        np.testing.assert_allclose(y, want, 1e-4, 1e-5)
    assert (counts["LSTM"], counts["Loop"]) == (1, 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def cudnn_step(mode, given, recurrent, h, c):
    """One step by the equations of cuDNN's manual, with the gates in its order."""
    if mode == "lstm":
        i, f, g, o = np.split(given + recurrent, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(c), c
    if mode == "gru":
        reset, update, _ = np.split(sigmoid(given + recurrent), 3)
        candidate = np.tanh(given[-UNITS:] + reset * recurrent[-UNITS:])
        return update * h + (1 - update) * candidate, c
    return np.tanh(given + recurrent) if mode == "rnn_tanh" else (given + recurrent).clip(0), c


def cudnn_reference(mode, directions, x, h, c, lengths, draw):
    """Return the parameters, which it draws, and the three outputs."""
    rows = {"lstm": 4, "gru": 3}.get(mode, 1) * UNITS
    matrices, biases, h, c = [], [], h.copy(), c.copy()
    for first in range(0, len(h), directions):
        y = np.zeros((STEPS, BATCH, directions, UNITS), "float32")
        for d in range(directions):
            w, r, bw, br = draw(rows, x.shape[2]), draw(rows, UNITS), draw(rows), draw(rows)
            matrices += [w.ravel(), r.ravel()]
            biases += [bw, br]
            for n, length in enumerate(lengths):
                at = first + d, n
                for t in range(length)[:: -1 if d else 1]:
                    h[at], c[at] = cudnn_step(mode, w @ x[t, n] + bw, r @ h[at] + br, h[at], c[at])
                    y[t, n, d] = h[at]
        x = y.reshape(STEPS, BATCH, -1)
    return np.concatenate(matrices + biases), [x, h, c]


@pytest.mark.parametrize("mode", ["lstm", "gru", "rnn_tanh", "rnn_relu"])
@pytest.mark.parametrize(
    ("op", "directions", "layers"),
    [("CudnnRNN", 1, 1), ("CudnnRNNV2", 2, 2), ("CudnnRNNV3", 1, 3), ("CudnnRNNV3", 2, 2)],
)
def test_cudnn_rnn(op, mode, directions, layers):
    draw, has_lengths = normal(0), op == "CudnnRNNV3"
    x, (h, c) = draw(STEPS, BATCH, WIDTH), draw(2, directions * layers, BATCH, UNITS)
    lengths = np.array([2, STEPS, 0] if has_lengths else [STEPS] * BATCH, "int32")
    params, expected = cudnn_reference(mode, directions, x, h, c, lengths, draw)
    direction = ["unidirectional", "bidirectional"][directions - 1]
    call = case(op, x, h, c, params, *[lengths] * has_lengths, rnn_mode=mode, direction=direction)
    for want, got in zip(expected, run_exported(call, STATIC, 20, range(2 + (mode == "lstm")))):
        assert_close(want, got, call)


@pytest.mark.parametrize("mode", ["lstm", "gru"])
def test_cudnn_rnn_with_the_parameters_that_keras_gives_it(mode, tmp_path, monkeypatch):
    from keras.src.backend.tensorflow import rnn

    # Keras puts the gates in cuDNN's order only if TensorFlow was built for CUDA.
    build = {"is_cuda_build": True, "is_rocm_build": False}
    monkeypatch.setattr(tf.sysconfig, "get_build_info", lambda: build)
    draw, layer = normal(1), getattr(tf.keras.layers, mode.upper())(UNITS, return_sequences=True)
    data, mask = draw(BATCH, STEPS, WIDTH), np.arange(STEPS) < np.array([[2], [STEPS], [1]])
    layer.build(data.shape)
    weights = [draw(*w.shape) for w in layer.weights]
    layer.set_weights(weights)
    with tf.Graph().as_default() as graph:
        x, zeros = v1.placeholder("float32", [BATCH, None, WIDTH], "x"), tf.zeros([BATCH, UNITS])
        states = [zeros] * (2 if mode == "lstm" else 1)
        run = getattr(rnn, f"_cudnn_{mode}")
        y = run(x, *states, *map(tf.constant, weights), tf.constant(mask), False, False, True)[1]
    model, path = tfg_ir.load(graph.as_graph_def()), tmp_path / "model.onnx"
    got, counts = export_and_run(model, path, {"x": data}, inputs=["x"], outputs={"y": y.name})
    np.testing.assert_allclose(got["y"], layer(data) * mask[..., None], 1e-4, 1e-5)
    assert counts[mode.upper()] == 1


@pytest.mark.parametrize(
    ("attributes", "size", "reason"),
    [
        ({"num_proj": 2}, 1000, "no projection"),
        ({"input_mode": "skip_input"}, 1000, "skips its input's weights"),
        ({"dropout": 0.5}, 1000, "applies dropout"),
        ({}, 10, "needs 420 parameters"),
    ],
)
def test_cudnn_rnn_that_is_refused(attributes, size, reason):
    draw = normal(0)
    inputs = draw(STEPS, BATCH, WIDTH), *draw(2, 2, BATCH, UNITS), draw(size), [STEPS] * BATCH
    with pytest.raises(ExportError, match=reason):
        run_exported(case("CudnnRNNV3", *inputs, **attributes), STATIC, 20, [0])


@pytest.mark.parametrize("op", ["CudnnRNNCanonicalToParams", "CudnnRNNCanonicalToParamsV2"])
@pytest.mark.parametrize("is_fed", [False, True])
def test_cudnn_rnn_with_canonical_weights(op, is_fed, tmp_path):
    draw, graph, feeds = normal(0), tfg_ir.Graph(), {}
    b = graph.builder()

    def tensor(x, is_fed=is_fed):
        if not is_fed:
            return b.const(x)
        feeds[name := f"x{len(feeds)}"] = x
        return b.Placeholder(dtype="float32", shape=x.shape, name=name)

    x, h = draw(STEPS, BATCH, WIDTH), draw(1, BATCH, UNITS)
    w, r, bw, br = draw(UNITS, WIDTH), draw(UNITS, UNITS), draw(UNITS), draw(UNITS)
    weights, biases = [tensor(w), tensor(r)], [tensor(bw), tensor(br)]
    params = getattr(b, op)(1, UNITS, WIDTH, weights, biases, rnn_mode="rnn_tanh")
    y = b.CudnnRNN(tensor(x, True), h, h, params, rnn_mode="rnn_tanh", is_training=False)[0]
    got, _ = export_and_run(tfg_ir.Model(graph), tmp_path / "m.onnx", feeds, outputs={"y": y.name})
    for step, found in zip(x, got["y"], strict=True):
        h = np.tanh(step @ w.T + bw + h @ r.T + br)
        np.testing.assert_allclose(found, h[0], 1e-4, 1e-5)


def test_canonical_weights_with_a_projection_are_refused():
    draw = normal(0)
    weights, biases = [draw(UNITS, WIDTH)] * 9, [draw(UNITS)] * 8
    call = case("CudnnRNNCanonicalToParamsV2", 1, UNITS, WIDTH, weights, biases, num_proj=2)
    with pytest.raises(ExportError, match="no projection"):
        run_exported(call, STATIC, 20)
