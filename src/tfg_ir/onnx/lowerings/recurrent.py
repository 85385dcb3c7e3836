"""Recurrent layers: the block cells, cuDNN's, and those that were recognised in loops."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfg_ir.errors import ExportError
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import FLOAT64, INT32
from tfg_ir.messages import option
from tfg_ir.onnx.builder import Step
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, OnnxValue, require
from tfg_ir.onnx.table import lowers
from tfg_ir.transforms.recurrent.body import takes_last_row

_DEFAULT_ACTIVATIONS = {
    "LSTM": ["Sigmoid", "Tanh", "Tanh"],
    "GRU": ["Sigmoid", "Tanh"],
    "RNN": ["Tanh"],
}
_HAVE_BETA = ("Affine", "HardSigmoid")
_HAVE_ALPHA = (*_HAVE_BETA, "Elu", "LeakyRelu")
# The cell, where cuDNN keeps each of ONNX's gates, and the activations.
_CUDNN_MODES: dict[str, tuple[str, list[int], list[str]]] = {
    "lstm": ("LSTM", [0, 3, 1, 2], []),
    "gru": ("GRU", [1, 0, 2], []),
    "rnn_tanh": ("RNN", [0], []),
    "rnn_relu": ("RNN", [0], ["Relu"]),
}


@lowers("_Recurrent")
def layer(
    b: Converter,
    x: OnnxValue,
    w: OnnxValue,
    r: OnnxValue,
    bias: OnnxValue,
    lengths: Sequence[OnnxValue] = (),
    h: Sequence[OnnxValue] = (),
    c: Sequence[OnnxValue] = (),
    peepholes: Sequence[OnnxValue] = (),
    *,
    cell: str,
    direction: str = "forward",
    activations: Sequence[str] = (),
    alphas: Sequence[float] = (),
    linear_before_reset: bool = False,
) -> list[OnnxValue]:
    """Add an LSTM, a GRU or an RNN. Return its sequence, and then its final states."""
    # It has kernels for these, which do nothing but fail.
    require(x.dtype is not FLOAT64, f"ONNX Runtime has no {cell} of float64")
    steps, (directions, _, units) = b.size(x, 0), b.sizes(r)
    assert isinstance(directions, int)
    names = list(activations or _DEFAULT_ACTIVATIONS[cell]) * directions
    slopes = [alpha for name, alpha in zip(names, [*alphas] * directions) if name in _HAVE_ALPHA]
    counts = [b.Min(b.Max(n, 0), b.tensor(steps, INT32)) for n in lengths]
    initial = [[s for s in state if s.array is None or s.array.any()] for state in (h, c)]
    y, *final = b.op_outputs(
        cell,
        3 if cell == "LSTM" else 2,
        *(x, w, r, bias),
        *(given[0] if given else None for given in (counts, *initial, peepholes)),
        hidden_size=units,
        direction=None if direction == "forward" else direction,
        activations=None if names == _DEFAULT_ACTIVATIONS[cell] * directions else names,
        activation_alpha=slopes or None,
        activation_beta=[0.0 for name in names if name in _HAVE_BETA] or None,
        linear_before_reset=1 if linear_before_reset and cell == "GRU" else None,
    )
    # After no step, ONNX Runtime gives zeros and not the initial state.
    has_run = b.Unsqueeze(counts[0] > 0, [1]) if counts else b.tensor(steps) > 0
    if has_run.array is None or not has_run.array.all():
        final = [b.Where(has_run, s, *first) if first else s for s, first in zip(final, initial)]
    return [y, *final]


def _taken(b: Converter, x: OnnxValue, indices: Array) -> OnnxValue:
    """Return the weights at these flat indices, as a constant if they are one."""
    if x.array is not None:
        return b.const(x.array.ravel()[indices], x.dtype)
    return b.Gather(b.reshape(x, [-1]), indices)


def _gates(b: Converter, x: OnnxValue, count: int) -> list[OnnxValue]:
    return b.op_outputs("Split", count, x, axis=1, num_outputs=count if b.opset >= 18 else None)


def _dense(b: Converter, x: OnnxValue, h: OnnxValue, w: OnnxValue, bias: OnnxValue) -> OnnxValue:
    return b.Gemm(b.Concat(x, h, axis=1), w, bias)


@lowers("GRUBlockCell")
def gru_cell(
    b: Converter,
    x: OnnxValue,
    h: OnnxValue,
    gate_weights: OnnxValue,
    weights: OnnxValue,
    gate_bias: OnnxValue,
    bias: OnnxValue,
) -> tuple[OnnxValue, ...]:
    reset, update = _gates(b, b.Sigmoid(_dense(b, x, h, gate_weights, gate_bias)), 2)
    candidate = b.Tanh(_dense(b, x, reset * h, weights, bias))
    return reset, update, candidate, update * (h - candidate) + candidate


@lowers("LSTMBlockCell")
def lstm_cell(
    b: Converter,
    x: OnnxValue,
    c: OnnxValue,
    h: OnnxValue,
    w: OnnxValue,
    wci: OnnxValue,
    wcf: OnnxValue,
    wco: OnnxValue,
    bias: OnnxValue,
    *,
    cell_clip: float,
    use_peephole: bool,
    forget_bias: float = 0.0,
) -> tuple[OnnxValue, ...]:
    parts = _gates(b, _dense(b, x, h, w, bias), 4)
    i, o, f, g = (parts[k] for k in _block_gate_order(b))
    f = f + forget_bias if forget_bias else f
    if use_peephole:
        i, f = i + c * wci, f + c * wcf
    i, f, g = b.Sigmoid(i), b.Sigmoid(f), b.Tanh(g)
    c = i * g + f * c
    c = b.Clip(c, -cell_clip, cell_clip) if cell_clip > 0 else c
    o, activated = b.Sigmoid(o + c * wco if use_peephole else o), b.Tanh(c)
    return i, c, f, o, g, activated, o * activated


def _block_gate_order(b: Converter) -> list[int]:
    """Return where the node keeps the input, output and forget gates, and the candidate."""
    return [0, 3, 1, 2] if b.node.is_a("BlockLSTMV2") else [0, 3, 2, 1]


@lowers("BlockLSTM BlockLSTMV2")
def block_lstm(
    b: Converter,
    limit: OnnxValue,
    x: OnnxValue,
    c: OnnxValue,
    h: OnnxValue,
    *weights: OnnxValue,
    cell_clip: float,
    use_peephole: bool,
    forget_bias: float = 0.0,
) -> list[OnnxValue | None]:
    """Past the limit, TensorFlow gives zeros for the two states and leaves the gates unset."""
    (count,), steps = b.items(limit, 1), b.size(x, 0)
    is_whole = b.facts.elements(b.node.inputs[0]) == x.dims[:1]

    def step(number: OnnxValue, state: list[OnnxValue]) -> Step:
        found = lstm_cell(
            b,
            b.Gather(x, number),
            *state,
            *weights,
            cell_clip=cell_clip,
            use_peephole=use_peephole,
            forget_bias=forget_bias,
        )
        rows = [y if is_whole else b.Where(number < count, y, 0) for y in found]
        return None, [found[1], found[6]], [rows[k].with_shape(h.shape) for k in wanted]

    wanted = [k for k, y in enumerate(b.node.outputs) if y.use_list] or [*range(7)]
    # ONNX's `clip` bounds the gates and not the cell, and its LSTM gives no other sequence.
    needs_last = is_whole and all(takes_last_row(op, b.facts) for op in b.node.outputs[1].users)
    is_plain = set(wanted) <= ({1, 6} if needs_last else {6})
    is_plain &= cell_clip <= 0 and 0 not in (*x.dims, *h.dims)
    if is_plain and all(isinstance(n, int) for n in weights[0].dims):
        lengths = [] if is_whole else [b.full([b.size(x, 1)], count, INT32)]
        w, r, bias, peepholes = _block_weights(b, weights, forget_bias)
        optional = [b.Unsqueeze(h, [0])], [b.Unsqueeze(c, [0])], [peepholes] * use_peephole
        y, _, last = layer(b, x, w, r, bias, lengths, *optional, cell="LSTM")
        return [None, b.Expand(last, [steps, 1, 1]), *[None] * 4, b.Squeeze(y, [1])]
    scanned = dict(zip(wanted, b.loop(steps, None, [c, h], step)[2:]))
    sizes: list[Int] = [steps, *b.sizes(h)]
    return [b.reshape(scanned[k], sizes) if k in scanned else None for k in range(7)]


def _block_weights(
    b: Converter, weights: Sequence[OnnxValue], forget_bias: float
) -> list[OnnxValue]:
    """Return the W, R, B and P of ONNX's LSTM."""
    w, wci, wcf, wco, bias = weights
    rows, columns = (n or 0 for n in w.static_shape or ())
    units = columns // 4
    order = np.arange(columns).reshape(4, units)[_block_gate_order(b)].reshape(1, -1)
    indices = order[..., None] + np.arange(rows) * columns
    # ONNX adds a second bias, which can hold the forget gate's.
    second = np.repeat([[0, 0, forget_bias, 0]], units, 1)
    return [
        _taken(b, w, indices[..., : rows - units]),
        _taken(b, w, indices[..., rows - units :]),
        b.Concat(_taken(b, bias, order), second, axis=1),
        b.Unsqueeze(b.Concat(wci, wco, wcf, axis=0), [0]),
    ]


@lowers("CudnnRNN CudnnRNNV2 CudnnRNNV3")
def cudnn_rnn(
    b: Converter,
    x: OnnxValue,
    h: OnnxValue,
    c: OnnxValue,
    params: OnnxValue,
    *lengths: OnnxValue,
    rnn_mode: str,
    input_mode: str,
    direction: str,
    dropout: float,
    is_training: bool,
    num_proj: int = 0,
    time_major: bool = True,
) -> list[OnnxValue]:
    """The parameters are every layer's matrices and then every layer's biases. Within a layer they
    go by direction, then by input or recurrent, then by gate."""
    cell, order, activations = _CUDNN_MODES[rnn_mode]
    directions, gates = 2 if direction == "bidirectional" else 1, len(order)
    states = [h, c] if cell == "LSTM" else [h]
    require(all(each.rank == 3 for each in (x, *states)), "its input and states must have rank 3")
    width, stacked, units = x.dims[2], h.dims[0 if time_major else 1], h.dims[2]
    if not (isinstance(width, int) and isinstance(stacked, int) and isinstance(units, int)):
        raise ExportError(f"its layers or widths are unknown; give them with {option('shape')}")
    require(not num_proj, "ONNX's LSTM has no projection")
    is_linear = input_mode == "linear_input" or (input_mode == "auto_select" and width != units)
    require(is_linear, "it skips its input's weights, and cuDNN's layout for that is not public")
    widths = [width, *[directions * units] * (stacked // directions - 1)]
    require(not (is_training and dropout and widths[1:]), "it applies dropout between its layers")
    ends = np.cumsum([0, *(directions * gates * units * (n + units) for n in widths)])
    biases = np.arange(2 * stacked * gates * units).reshape(-1, directions, 2, gates, units)
    needed, (given,) = ends[-1] + biases.size, b.reshape(params, [-1]).dims
    require(not isinstance(given, int) or given >= needed, f"it needs {needed:,} parameters")
    if not time_major:
        # TensorFlow hands cuDNN the states as they lie, without transposing them.
        x = b.transpose(x, [1, 0, 2])
        states = [b.reshape(state, [stacked, b.size(x, 1), units]) for state in states]
    finals = []
    for k, n in enumerate(widths):
        matrices = np.arange(ends[k], ends[k + 1]).reshape(directions, -1)
        w, r = (
            part.reshape(directions, gates, -1)[:, order].reshape(directions, gates * units, -1)
            for part in np.split(matrices, [gates * units * n], 1)
        )
        bias = ends[-1] + biases[k][:, :, order].reshape(directions, -1)
        first = k * directions
        own = [b.slice(s, 0, first, first + directions) if widths[1:] else s for s in states]
        y, *final = layer(
            b,
            *(x, _taken(b, params, w), _taken(b, params, r), _taken(b, params, bias)),
            *(lengths, own[:1], own[1:]),
            cell=cell,
            direction="bidirectional" if directions == 2 else "forward",
            activations=activations,
            linear_before_reset=True,
        )
        finals.append(final)
        if directions == 1:
            x = b.Squeeze(y, [1])
        else:
            x = b.Reshape(b.transpose(y, [0, 2, 1, 3]), [0, 0, 2 * units])
    states = [b.Concat(*each, axis=0) if widths[1:] else each[0] for each in zip(*finals)]
    if time_major:
        return [x, *states]
    return [b.transpose(x, [1, 0, 2]), *(b.reshape(state, b.sizes(h)) for state in states)]


@lowers("CudnnRNNCanonicalToParams CudnnRNNCanonicalToParamsV2")
def cudnn_params(
    b: Converter,
    layers: OnnxValue,
    units: OnnxValue,
    width: OnnxValue,
    weights: list[OnnxValue],
    biases: list[OnnxValue],
    *,
    num_proj: int = 0,
) -> OnnxValue:
    require(not num_proj, "ONNX's LSTM has no projection")
    parts = [b.reshape(part, [-1]) for part in (*weights, *biases)]
    arrays = [part.array for part in parts if part.array is not None]
    if len(arrays) == len(parts):
        return b.const(np.concatenate(arrays), parts[0].dtype)
    return b.Concat(*parts, axis=0)
