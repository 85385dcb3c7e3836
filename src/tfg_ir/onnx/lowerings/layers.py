"""Biases, normalizations and losses."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from tfg_ir.ir.types import FLOAT32, INT64
from tfg_ir.ir.values import Value
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import OnnxValue, require
from tfg_ir.onnx.lowerings.convolution import convolve
from tfg_ir.onnx.lowerings.windows import (
    from_channels_first,
    padded,
    to_channels_first,
)
from tfg_ir.onnx.table import Operands, find_lowering, lowers
from tfg_ir.ops.kernels.fused import require_known_fusion
from tfg_ir.ops.kernels.windows import data_format_of, is_channels_first

# Biases


def _with_bias(b: Converter, x: OnnxValue, bias: OnnxValue, axis: int) -> OnnxValue | None:
    """Return the product that made `x` with a bias along an axis, if its op takes one there."""
    node = x.node
    if node is None or x.shape is None or not x.dtype.is_float:
        return None
    first, second, *rest = (*node.inputs, None)
    if first is None or first.shape is None or first.dtype is not x.dtype:
        return None
    axis %= x.rank
    if node.op == "Transpose":
        order = node.attributes["perm"]
        y = _with_bias(b, first, bias, order[axis])
        return None if y is None else b.transpose(y, order)
    if second is None or rest != [None]:
        return None
    if node.op == "Squeeze" and second.array is not None and second.array.min() > axis:
        y = _with_bias(b, first, bias, axis)
        return None if y is None else b.Squeeze(y, second)
    if axis == 1 and node.op in ("Conv", "ConvTranspose", "Gemm"):
        return b.op(node.op, first, second, bias, **node.attributes)
    if axis == 1 and node.op == "MatMul" and first.rank == len(second.shape or ()) == 2:
        return b.Gemm(first, second, bias)
    return None


def _is_read_once(b: Converter, value: Value) -> bool:
    """Return whether nothing else needs a product, so that adding a bias does not repeat it."""
    op = value.op
    if op is None or op.block is not b.node.block or value.use_count != 1:
        return False
    return not op.is_a("Squeeze", "Transpose", "Identity") or op.inputs[0].use_count == 1


def _along(b: Converter, vector: OnnxValue, x: OnnxValue) -> OnnxValue:
    """Return a vector that broadcasts along the second axis of `x`."""
    return vector if x.rank == 2 else b.Unsqueeze(vector, list(range(1, x.rank - 1)))


@lowers("BiasAdd BiasAddV1")
def bias_add(
    b: Converter, x: OnnxValue, bias: OnnxValue, *, data_format: str = "NHWC"
) -> OnnxValue:
    axis = 1 if is_channels_first(data_format) else -1
    y = _with_bias(b, x, bias, axis) if _is_read_once(b, b.node.inputs[0]) else None
    return x + (bias if axis == -1 else _along(b, bias, x)) if y is None else y


@lowers("BiasAddGrad")
def bias_gradient(b: Converter, dy: OnnxValue, *, data_format: str) -> OnnxValue:
    kept = 1 if is_channels_first(data_format) else dy.rank - 1
    return b.ReduceSum(dy, [axis for axis in range(dy.rank) if axis != kept], keepdims=0)


def _finish(
    b: Converter, y: OnnxValue, args: list[OnnxValue], ops: list[str], epsilon: float, alpha: float
) -> OnnxValue:
    """Apply what a fused op does after its product, whose channels are first."""
    require_known_fusion(ops, len(args))
    if ops[0] == "FusedBatchNorm":
        y = b.BatchNormalization(y, *args, epsilon=epsilon)
    else:
        biased = _with_bias(b, y, args[0], 1)
        y = y + _along(b, args[0], y) if biased is None else biased
    if ops[1:] == ["LeakyRelu"]:
        return b.LeakyRelu(y, alpha=alpha)
    for name in ops[1:]:
        activation = find_lowering(name, Operands.TENSORS)
        assert activation is not None
        y = activation(b, y)
    return y


@lowers("_FusedMatMul")
def fused_matmul(
    b: Converter,
    x: OnnxValue,
    weights: OnnxValue,
    args: list[OnnxValue],
    *,
    transpose_a: bool,
    transpose_b: bool,
    fused_ops: list[str],
    epsilon: float,
    leakyrelu_alpha: float,
) -> OnnxValue:
    y = b.Gemm(x, weights, transA=int(transpose_a), transB=int(transpose_b))
    return _finish(b, y, args, fused_ops, epsilon, leakyrelu_alpha)


@lowers("_FusedConv2D")
def fused_convolution(
    b: Converter,
    x: OnnxValue,
    filters: OnnxValue,
    args: list[OnnxValue],
    host_args: list[OnnxValue],
    *,
    strides: list[int],
    padding: str,
    explicit_paddings: list[int],
    data_format: str,
    filter_format: str,
    dilations: list[int],
    fused_ops: list[str],
    epsilon: float,
    leakyrelu_alpha: float,
) -> OnnxValue:
    is_plain = filter_format == "HWIO" and x.dtype.is_float and not host_args
    require(is_plain, "it is exported only for floats and HWIO filters")
    y = convolve(
        b,
        x,
        filters,
        strides=strides,
        padding=padding,
        data_format=data_format,
        dilations=dilations,
        explicit_paddings=explicit_paddings,
    )
    y = _finish(b, to_channels_first(b, y, data_format), args, fused_ops, epsilon, leakyrelu_alpha)
    return from_channels_first(b, y, data_format)


# Normalizations


@lowers("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(
    b: Converter,
    x: OnnxValue,
    scale: OnnxValue,
    offset: OnnxValue,
    mean: OnnxValue,
    variance: OnnxValue,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> Sequence[OnnxValue]:
    if x.shape is not None and x.rank in (4, 5):  # its kernels take either rank with any format
        data_format = data_format_of(x.rank, is_channels_first(data_format))
    image, running = b.cast(to_channels_first(b, x, data_format), scale.dtype), [mean, variance]
    if is_training:
        axes = [0, *range(2, image.rank)]
        mean = b.ReduceMean(image, axes=axes, keepdims=0)
        centered = image - _along(b, mean, image)
        variance = b.ReduceMean(centered * centered, axes=axes, keepdims=0)
        count = b.tensor(prod(b.size(image, axis) for axis in axes), scale.dtype)
        latest = [mean, variance * (count / b.Max(count - 1, 1))]
        rate = exponential_avg_factor
        running = (
            latest
            if rate == 1
            else [old * (1 - rate) + new * rate for old, new in zip(running, latest)]
        )
    y = b.BatchNormalization(image, scale, offset, mean, variance, epsilon=epsilon)
    y = from_channels_first(b, b.cast(y, x.dtype), data_format)
    return [y, *running, mean, variance, b.const(0, FLOAT32)][: len(b.node.outputs)]


@lowers("BatchNormWithGlobalNormalization")
def global_batch_norm(
    b: Converter,
    x: OnnxValue,
    mean: OnnxValue,
    variance: OnnxValue,
    offset: OnnxValue,
    scale: OnnxValue,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> OnnxValue:
    scale = scale if scale_after_normalization else b.full(b.shape(mean), 1, mean.dtype)
    image = to_channels_first(b, x)
    y = b.BatchNormalization(image, scale, offset, mean, variance, epsilon=variance_epsilon)
    return from_channels_first(b, y)


@lowers("LRN")
def local_response_normalization(
    b: Converter, x: OnnxValue, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> OnnxValue:
    x, size = to_channels_first(b, x), 2 * depth_radius + 1
    if alpha > 0 and beta > 0:  # which ONNX Runtime insists on
        y = b.LRN(x, size=size, bias=bias, alpha=alpha * size, beta=beta)
    else:
        squares = b.Unsqueeze(padded(b, x * x, [(depth_radius, depth_radius)], first=1), [1])
        means = b.Squeeze(b.AveragePool(squares, kernel_shape=[size, 1, 1]), [1])
        y = x * b.Pow(means * (alpha * size) + bias, b.const(-beta, x.dtype))
    return from_channels_first(b, y)


@lowers("Softmax LogSoftmax")
def softmax(b: Converter, x: OnnxValue) -> OnnxValue:
    op, node = b.node.kind.name, x.node
    readers = b.node.output.users
    if node is not None and node.op == "Transpose" and any(r.is_a("Transpose") for r in readers):
        # This is how TensorFlow works along another axis. The transposes now meet, and merge.
        order = node.attributes["perm"]
        return b.transpose(b.op(op, node.inputs[0], axis=order[-1]), order)
    return b.op(op, x, axis=-1)


# Losses


@lowers("SoftmaxCrossEntropyWithLogits")
def cross_entropy(b: Converter, logits: OnnxValue, labels: OnnxValue) -> tuple[OnnxValue, ...]:
    if logits.shape is None or logits.shape != labels.shape:
        logits = b.Expand(logits, b.shape(labels))
    losses = -b.ReduceSum(labels * b.LogSoftmax(logits, axis=-1), [-1], keepdims=0)
    return losses, b.Softmax(logits, axis=-1) - labels


@lowers("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(
    b: Converter, logits: OnnxValue, labels: OnnxValue
) -> tuple[OnnxValue, ...]:
    column = b.Unsqueeze(b.cast(labels, INT64), [1])
    losses = -b.Squeeze(b.GatherElements(b.LogSoftmax(logits, axis=-1), column, axis=1), [1])
    is_label = b.Equal(column, b.Range(0, b.size(logits, 1), 1))
    return losses, b.Softmax(logits, axis=-1) - b.cast(is_label, logits.dtype)


@lowers("L2Loss")
def l2_loss(b: Converter, x: OnnxValue) -> OnnxValue:
    return b.ReduceSum(x * x, keepdims=0) * 0.5
