"""The fused LSTM and GRU cells, and the greedy decoder of sequences of labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.messages import counted
from tfg_ir.ops.kernels.checks import (
    WORK_OF_A_STEP,
    ranked,
    require,
    require_no_nan,
    reserve_work,
    scalar,
    vector,
)
from tfg_ir.ops.kernels.elementwise import sigmoid
from tfg_ir.ops.kernels.linalg import matmul
from tfg_ir.ops.kernels.sparse import sparse_rows
from tfg_ir.ops.kernels.storage import zeros
from tfg_ir.ops.kernels.table import Mode, kernel

_LSTM_OUTPUTS = 7


def _require_shapes(**wanted: tuple[Array, tuple[int, ...]]) -> None:
    for name, (x, shape) in wanted.items():
        require(x.shape == shape, f"{name} must have shape {list(shape)}, not {list(x.shape)}")


def _dense(x: Array, h: Array, w: Array, b: Array) -> Any:
    return matmul(np.concatenate([x, h], 1), w, transpose_a=False, transpose_b=False) + b


def _check_lstm(x_shape: tuple[int, ...], *inputs: Array) -> None:
    cs, h, w, wci, wcf, wco, b = inputs
    (batch, width), units = x_shape, ranked(cs, 2, "cs_prev").shape[1]
    require(batch and width and units, "the input or the state is empty")
    _require_shapes(cs_prev=(cs, (batch, units)), h_prev=(h, (batch, units)))
    _require_shapes(w=(w, (width + units, 4 * units)), b=(b, (4 * units,)))
    _require_shapes(wci=(wci, (units,)), wcf=(wcf, (units,)), wco=(wco, (units,)))


def _lstm_step(
    x: Array, inputs: tuple[Array, ...], order: str, forget_bias: float, clip: float, peeps: bool
) -> tuple[Array, ...]:
    """Return i, cs, f, o, ci, co and h. `order` is that of the gates in the weights."""
    cs, h, w, wci, wcf, wco, b = inputs
    gates = dict(zip(order, np.split(_dense(x, h, w, b), 4, 1)))
    i = sigmoid(gates["i"] + cs * wci if peeps else gates["i"])
    f = sigmoid(gates["f"] + forget_bias + (cs * wcf if peeps else 0))
    ci = np.tanh(gates["c"])
    cs = ci * i + cs * f
    if clip > 0:
        cs = np.clip(cs, -clip, clip)
    o, co = sigmoid(gates["o"] + cs * wco if peeps else gates["o"]), np.tanh(cs)
    return i, cs, f, o, ci, co, o * co


@kernel("LSTMBlockCell", mode=Mode.NUMERIC)
def lstm_cell(
    x: Array, *inputs: Array, forget_bias: float, cell_clip: float, use_peephole: bool
) -> tuple[Array, ...]:
    _check_lstm(ranked(x, 2).shape, *inputs)
    return _lstm_step(x, inputs, "icfo", forget_bias, cell_clip, use_peephole)


@kernel("BlockLSTM", "BlockLSTMV2", mode=Mode.NUMERIC)
def lstm(
    limit: Array,
    x: Array,
    *inputs: Array,
    cell_clip: float,
    use_peephole: bool,
    forget_bias: float | None = None,
) -> list[Array]:
    """Run the cell over the first steps. Only the first version has a forget bias."""
    _check_lstm(ranked(x, 3).shape[1:], *inputs)
    steps, weights = scalar(limit, "seq_len_max"), inputs[2:]
    require(
        0 <= steps <= len(x), f"seq_len_max is {steps}, but the input has {counted(len(x), 'step')}"
    )
    reserve_work(steps, x.shape[1] * weights[0].size + 10 * WORK_OF_A_STEP)
    order = "ifco" if forget_bias is None else "icfo"
    outputs = zeros((_LSTM_OUTPUTS, len(x), *inputs[0].shape), x.dtype)
    for t in range(steps):
        outputs[:, t] = _lstm_step(x[t], inputs, order, forget_bias or 0, cell_clip, use_peephole)
        inputs = (outputs[1, t], outputs[-1, t], *weights)
    return list(outputs)


@kernel("GRUBlockCell", mode=Mode.NUMERIC)
def gru_cell(
    x: Array, h: Array, w_ru: Array, w_c: Array, b_ru: Array, b_c: Array
) -> tuple[Array, ...]:
    (batch, width), units = ranked(x, 2).shape, ranked(h, 2, "h_prev").shape[1]
    _require_shapes(h_prev=(h, (batch, units)), b_ru=(b_ru, (2 * units,)), b_c=(b_c, (units,)))
    _require_shapes(w_ru=(w_ru, (width + units, 2 * units)), w_c=(w_c, (width + units, units)))
    reset, update = np.split(sigmoid(_dense(x, h, w_ru, b_ru)), 2, 1)
    candidate = np.tanh(_dense(x, h * reset, w_c, b_c))
    return reset, update, candidate, update * (h - candidate) + candidate


@kernel("CTCGreedyDecoder", mode=Mode.NUMERIC)
def decode_greedily(
    logits: Array, lengths: Array, *, merge_repeated: bool, blank_index: int
) -> tuple[Array, ...]:
    steps, batch, classes = ranked(logits, 3).shape
    require(logits.size, "the input is empty")
    require(max(vector(lengths, "the lengths", batch)) <= steps, "a sequence is too long")
    require(-classes <= blank_index < classes, f"the blank index {blank_index} is out of range")
    require_no_nan(logits)
    labels, is_inside = logits.argmax(2).T, np.arange(steps) < lengths[:, None]
    kept = is_inside & (labels != blank_index % classes)
    if merge_repeated:
        kept[:, 1:] &= labels[:, 1:] != labels[:, :-1]
    indices, shape = sparse_rows(kept.sum(1))
    cost = np.where(is_inside, -logits.max(2).T, 0).sum(1, keepdims=True)
    return indices, labels[kept], shape, cost
