"""Biases, normalizations and losses."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import (
    broadcast_shape,
    in_range,
    min_rank,
    ranked,
    require,
    reserve,
    reserve_work,
)
from tfg_ir.ops.kernels.table import Mode, kernel
from tfg_ir.ops.kernels.windows import from_channels_last, to_channels_last


def _per_channel(x: Array, parameter: Array, what: str) -> Array:
    fits = parameter.shape == x.shape[-1:]
    require(fits, f"{what} has shape {list(parameter.shape)}, for {x.shape[-1]} channels")
    return parameter


@kernel("BiasAdd", "BiasAddV1", mode=Mode.NUMERIC)
def bias_add(x: Array, bias: Array, *, data_format: str = "NHWC") -> Array:
    x = to_channels_last(min_rank(x, 2), data_format)
    return from_channels_last(x + _per_channel(x, bias, "the bias"), data_format)


@kernel("BiasAddGrad", mode=Mode.NUMERIC)
def bias_gradient(dy: Array, *, data_format: str) -> Any:
    dy = to_channels_last(min_rank(dy, 2), data_format)
    reserve(dy.shape[-1:], dy.dtype)
    return dy.sum(tuple(range(dy.ndim - 1)), dy.dtype)


def _shifted(logits: Array) -> Any:
    if not min_rank(logits, 1, "the logits").size:
        return logits
    return logits - logits.max(-1, keepdims=True)


@kernel("Softmax", mode=Mode.NUMERIC)
def softmax(logits: Array) -> Any:
    powers = np.exp(_shifted(logits))
    return powers / powers.sum(-1, keepdims=True) if logits.size else logits


@kernel("LogSoftmax", mode=Mode.NUMERIC)
def log_softmax(logits: Array) -> Any:
    shifted = _shifted(logits)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)) if logits.size else logits


@kernel("SoftmaxCrossEntropyWithLogits", mode=Mode.NUMERIC)
def cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    shape = reserve(broadcast_shape([logits.shape, labels.shape]), logits.dtype)
    logits = ranked(np.broadcast_to(logits, shape), 2, "the logits")
    require(shape[1], "there are no classes")
    return -(labels * log_softmax(logits)).sum(-1), softmax(logits) - labels


@kernel("SparseSoftmaxCrossEntropyWithLogits", mode=Mode.NUMERIC)
def sparse_cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    rows, classes = ranked(logits, 2, "the logits").shape
    require(labels.shape == (rows,) and classes, "there must be a label for each row")
    is_label = in_range(labels, classes, "label")[:, None] == np.arange(classes if rows else 1)
    return -log_softmax(logits)[np.arange(rows), labels], softmax(logits) - is_label


@kernel("L2Loss", mode=Mode.NUMERIC)
def l2_loss(x: Array) -> Any:
    return (x * x).sum() / 2


@kernel("LRN", mode=Mode.NUMERIC)
def local_response_normalization(
    x: Array, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Any:
    require(0 <= depth_radius < 2**30, "the radius is out of range")
    require(np.isfinite(ranked(x, 4)).all(), "the result for infinities depends on the platform")
    radius = min(depth_radius, x.shape[3]) if x.size else 0
    reserve_work(x.size, radius, 20)
    squares = x * x
    totals = squares.copy()
    for distance in range(1, radius + 1):
        totals[..., distance:] += squares[..., :-distance]
        totals[..., :-distance] += squares[..., distance:]
    return x * (bias + alpha * totals) ** -beta


@kernel("BatchNormWithGlobalNormalization", mode=Mode.NUMERIC)
def global_batch_norm(
    x: Array, *parameters: Array, variance_epsilon: float, scale_after_normalization: bool
) -> Any:
    mean, variance, offset, scale = (
        _per_channel(ranked(x, 4), parameter, "a parameter") for parameter in parameters
    )
    factor = 1 / np.sqrt(variance + variance_epsilon)
    return (x - mean) * (factor * scale if scale_after_normalization else factor) + offset


@kernel("FusedBatchNorm", "FusedBatchNormV2", mode=Mode.NUMERIC)
def batch_norm(
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> tuple[Array, ...]:
    x = to_channels_last(ranked(x, len(data_format)), data_format)
    require(x.size, "the statistics of an empty input are not defined")
    _per_channel(x, scale, "the scale")
    _per_channel(x, offset, "the offset")
    rate = exponential_avg_factor
    for what, statistic in (("the mean", mean), ("the variance", variance)):
        ranked(statistic, 1, what)
        if not is_training or rate != 1:
            _per_channel(x, statistic, what)
    running = mean, variance
    if is_training:
        rows = x.reshape(-1, x.shape[-1])
        mean, variance = (f(rows, 0, np.float64).astype(x.dtype) for f in (np.mean, np.var))
        latest = mean, variance * (len(rows) / max(len(rows) - 1, 1))
        if rate != 1:
            latest = (
                (1 - rate) * running[0] + rate * mean,
                (1 - rate) * running[1] + rate * latest[1],
            )
        running = latest
    y = (x - mean) * (scale / np.sqrt(variance + epsilon)) + offset
    return from_channels_last(y, data_format), *running, mean, variance


@kernel("FusedBatchNormV3", mode=Mode.NUMERIC)
def batch_norm_with_reserve(
    *inputs: Array,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> tuple[Any, ...]:
    results = batch_norm(
        *inputs,
        epsilon=epsilon,
        exponential_avg_factor=exponential_avg_factor,
        data_format=data_format,
        is_training=is_training,
    )
    return *results, 0.0
