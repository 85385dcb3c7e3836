"""Convolutions, pooling, normalization, losses and quantization."""

from __future__ import annotations

from collections.abc import Sequence

from tfg_ir.messages import counted
from tfg_ir.ops.data_formats import has_channels_first
from tfg_ir.ops.shapes.arithmetic import binary
from tfg_ir.ops.shapes.facts import Fact
from tfg_ir.ops.shapes.rules import Outputs, fixed, like_input, shape
from tfg_ir.ops.shapes.sizes import (
    UNKNOWN,
    Dims,
    Shape,
    Size,
    ceil_div,
    exact_div,
    insist,
    product,
    replaced,
    require,
    same,
    same_shape,
)

like_input(
    0,
    "Elu LeakyRelu Relu Relu6 Selu Softplus Softsign Softmax LogSoftmax LRN LRNGrad",
    "MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad MaxPoolGradWithArgmax Dilation2DBackpropInput",
    "BatchNormWithGlobalNormalization DataFormatDimMap DataFormatVecPermute Dequantize",
    "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVars",
    "FakeQuantWithMinMaxVarsPerChannel QuantizeAndDequantize QuantizeAndDequantizeV2",
    "QuantizeAndDequantizeV3 QuantizeAndDequantizeV4",
)
like_input(1, "Dilation2DBackpropFilter")
fixed((), "L2Loss RequantizationRange")


@shape("EluGrad LeakyReluGrad ReluGrad Relu6Grad SeluGrad SoftplusGrad SoftsignGrad")
def activation_gradient(gradient: Fact, features: Fact) -> Shape:
    return same_shape(gradient.shape, features.shape)


def _require_plain(data_format: str) -> None:
    require(data_format != "NCHW_VECT_C")


def _channel_axis(data_format: str) -> int:
    _require_plain(data_format)
    return 1 if has_channels_first(data_format) else -1


def _spatial(sizes: Sequence[Size], data_format: str) -> Dims:
    return replaced(tuple(sizes), _channel_axis(data_format))[1:]


def _image(batch: Size, space: Sequence[Size], channels: Size, data_format: str) -> Dims:
    if _channel_axis(data_format) == 1:
        return (batch, channels, *space)
    return (batch, *space, channels)


def windowed(size: Size, window: Size, stride: Size, padding: str, extra: Size = 0) -> Size:
    """Return how many windows fit along an axis that has `extra` elements of explicit padding."""
    insist(not isinstance(stride, int) or stride > 0, "each stride must be positive")
    if padding == "SAME":
        return ceil_div(size, stride)
    require(padding in ("VALID", "EXPLICIT"))
    span = size + (extra - window + 1)
    # The kernels divide toward zero, so a window that is far too large still gives 0.
    return 0 if isinstance(span, int) and span <= 0 else ceil_div(span, stride)


def _slid(
    dims: Dims,
    window: Dims,
    strides: Sequence[Size],
    padding: str,
    explicit: Sequence[int] = (),
) -> Dims:
    """Return the shape after sliding a window. All arguments cover every axis, batch and channels
    too."""
    insist(len(dims) == len(window) == len(strides), "each axis needs a window size and a stride")
    extra = [0] * len(dims)
    if padding == "EXPLICIT":
        insist(len(explicit) == 2 * len(dims), "each axis needs two explicit paddings")
        extra = [before + after for before, after in zip(explicit[::2], explicit[1::2])]
    axes = zip(dims, window, strides, extra, strict=True)
    return tuple(windowed(n, k, stride, padding, more) for n, k, stride, more in axes)


def _convolved(
    x: Fact,
    kernel: Dims,
    channels: Size,
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int] = (),
    explicit: Sequence[int] = (),
) -> Dims:
    dims = x.ranked(len(kernel) + 2)
    rates = _spatial(dilations or [1] * len(dims), data_format)
    window = _image(1, [(k - 1) * r + 1 for k, r in zip(kernel, rates)], 1, data_format)
    slid = _slid(dims, window, strides, padding, explicit)
    return _image(dims[0], _spatial(slid, data_format), channels, data_format)


@shape("Conv2D Conv3D _FusedConv2D")
def convolution(
    x: Fact,
    filter: Fact,
    *_: object,
    strides: list[int],
    padding: str,
    data_format: str = "NHWC",
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
    filter_format: str = "HWIO",
) -> Shape:
    axis = _channel_axis(data_format)
    require(filter_format == "HWIO" and len(strides) > 2)
    *kernel, inputs, outputs = filter.ranked(len(strides))
    channels = x.ranked(len(strides))[axis]
    if isinstance(channels, int) and isinstance(inputs, int) and channels and inputs:
        reason = f"the input has {counted(channels, 'channel')}, but the filter takes {inputs}"
        insist(channels % inputs == 0, reason)
    return _convolved(
        x, tuple(kernel), outputs, strides, padding, data_format, dilations, explicit_paddings
    )


@shape("Conv")
def general_convolution(
    x: Fact,
    filter: Fact,
    *,
    strides: list[int],
    padding: str,
    explicit_paddings: list[int],
    data_format: str,
    dilations: list[int],
    batch_dims: int,
) -> Shape:
    require(batch_dims > 0 and len(strides) in (4, 5) and len(dilations) in (0, len(strides)))
    dims = x.ranked(batch_dims + len(strides) - 1)
    *kernel, _, outputs = filter.ranked(len(strides))
    image = Fact(x.dtype, dims[batch_dims - 1 :])
    layout = "NCHW" if has_channels_first(data_format) else "NHWC"
    options = strides, padding, layout, dilations, explicit_paddings
    return (*dims[: batch_dims - 1], *_convolved(image, tuple(kernel), outputs, *options))


@shape("DepthwiseConv2dNative _FusedDepthwiseConv2dNative")
def depthwise_convolution(
    x: Fact,
    filter: Fact,
    *_: object,
    strides: list[int],
    padding: str,
    data_format: str,
    dilations: list[int],
    explicit_paddings: Sequence[int] = (),
) -> Shape:
    height, width, inputs, multiplier = filter.ranked(4)
    channels = same(inputs, x.dim(_channel_axis(data_format))) * multiplier
    options = channels, strides, padding, data_format
    dilated = _convolved(x, (height, width), *options, dilations, explicit_paddings)
    # Some of TensorFlow's kernels for this op ignore `dilations`.
    plain = _convolved(x, (height, width), *options, (), explicit_paddings)
    return tuple(a if a == b else UNKNOWN for a, b in zip(dilated, plain))


@shape("Dilation2D")
def dilation(x: Fact, filter: Fact, *, strides: list[int], rates: list[int], padding: str) -> Shape:
    height, width, depth = filter.ranked(3)
    return _convolved(x, (height, width), same(depth, x.dim(3)), strides, padding, "NHWC", rates)


@shape("Conv2DBackpropInput")
def convolution_input(sizes: Fact, filter: Fact, gradient: Fact, *, data_format: str) -> Shape:
    batch = gradient.ranked(4)[0]
    if sizes.size == 2:
        return _image(batch, sizes.items, filter.dim(2), data_format)
    return replaced(sizes.vector(4), 0, same(batch, sizes.vector(4)[0]))


@shape("Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput AvgPoolGrad AvgPool3DGrad")
def gradient_of_input(sizes: Fact, *_: Fact, strides: list[int]) -> Shape:
    return sizes.vector(len(strides))


@shape("Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter")
def gradient_of_filter(x: Fact, sizes: Fact, gradient: Fact, *, strides: list[int]) -> Shape:
    return sizes.vector(len(strides))


@shape("AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolWithArgmax")
def pool(
    x: Fact,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    data_format: str = "NHWC",
    explicit_paddings: Sequence[int] = (),
) -> Shape:
    _require_plain(data_format)
    return _slid(x.ranked(len(ksize)), tuple(ksize), strides, padding, explicit_paddings)


@shape("MaxPoolV2")
def pool_v2(x: Fact, ksize: Fact, strides: Fact, *, padding: str, data_format: str) -> Shape:
    _require_plain(data_format)
    return _slid(x.ranked(4), ksize.vector(4), strides.vector(4), padding)


@shape("ExtractImagePatches ExtractVolumePatches")
def patches(
    x: Fact, *, ksizes: list[int], strides: list[int], rates: Sequence[int] = (), padding: str
) -> Shape:
    kernel = tuple(ksizes[1:-1])
    return _convolved(x, kernel, x.dim(-1) * product(kernel), strides, padding, "NHWC", rates)


@shape("SpaceToDepth")
def space_to_depth(x: Fact, *, block_size: int, data_format: str) -> Shape:
    _require_plain(data_format)
    dims = x.ranked(4)
    space = [exact_div(n, block_size) for n in _spatial(dims, data_format)]
    return _image(dims[0], space, dims[_channel_axis(data_format)] * block_size**2, data_format)


@shape("DepthToSpace")
def depth_to_space(x: Fact, *, block_size: int, data_format: str) -> Shape:
    _require_plain(data_format)
    dims = x.ranked(4)
    space = [n * block_size for n in _spatial(dims, data_format)]
    channels = exact_div(dims[_channel_axis(data_format)], block_size**2)
    return _image(dims[0], space, channels, data_format)


@shape("BiasAdd BiasAddV1")
def bias_add(x: Fact, bias: Fact, *, data_format: str = "NHWC") -> Shape:
    axis = _channel_axis(data_format)
    return replaced(x.dims, axis, same(x.dim(axis), bias.ranked(1)[0]))


@shape("BiasAddGrad")
def bias_add_grad(x: Fact, *, data_format: str) -> Shape:
    return (x.dim(_channel_axis(data_format)),)


@shape("FusedBatchNorm FusedBatchNormV2")
def batch_norm(x: Fact, scale: Fact, *_: object, data_format: str) -> Outputs:
    # The kernels take either rank with any format.
    require(x.rank not in (4, 5) or x.rank == len(data_format))
    dims, axis = x.ranked(len(data_format)), _channel_axis(data_format)
    channels = same(dims[axis], scale.ranked(1)[0])
    return [replaced(dims, axis, channels), *[(channels,)] * 4]


@shape("FusedBatchNormV3 _FusedBatchNormEx")
def batch_norm_v3(x: Fact, scale: Fact, *_: object, data_format: str) -> Outputs:
    return [*batch_norm(x, scale, data_format=data_format), None]


@shape("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def batch_norm_grad(gradient: Fact, x: Fact, scale: Fact, *_: Fact, data_format: str) -> Outputs:
    both = Fact(x.dtype, same_shape(gradient.shape, x.shape))
    return [*batch_norm(both, scale, data_format=data_format)[:3], (0,), (0,)]


@shape("SoftmaxCrossEntropyWithLogits")
def cross_entropy(logits: Fact, labels: Fact) -> Outputs:
    batch, classes = Fact(None, binary(logits, labels)).ranked(2)
    return [(batch,), (batch, classes)]


@shape("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(logits: Fact, labels: Fact) -> Outputs:
    batch = same(logits.ranked(2)[0], labels.ranked(1)[0])
    return [(batch,), (batch, logits.dim(1))]


@shape("InTopK InTopKV2")
def in_top_k(predictions: Fact, targets: Fact, *_: Fact) -> Shape:
    return (same(predictions.ranked(2)[0], targets.ranked(1)[0]),)


@shape("TopK")
def top_k(x: Fact, *, k: int) -> Shape:
    return replaced(x.dims, -1, k)


@shape("TopKV2")
def top_k_v2(x: Fact, k: Fact) -> Shape:
    return replaced(x.dims, -1, k.item)


@shape("NthElement")
def nth_element(x: Fact, n: Fact) -> Shape:
    return replaced(x.dims, -1)


@shape("CTCLoss")
def ctc_loss(logits: Fact, *_: Fact) -> Outputs:
    return [(logits.dim(1),), logits.ranked(3)]


@shape("CTCGreedyDecoder")
def ctc_greedy_decoder(logits: Fact, lengths: Fact) -> Outputs:
    return [(UNKNOWN, 2), (UNKNOWN,), (2,), (logits.dim(1), 1)]


@shape("LSTMBlockCell GRUBlockCell")
def block_cell(x: Fact, state: Fact, *_: Fact) -> Shape:
    return same(x.dim(0), state.dim(0)), state.dim(1)


@shape("BlockLSTM BlockLSTMV2")
def block_lstm(limit: Fact, x: Fact, state: Fact, *_: Fact) -> Shape:
    return x.dim(0), same(x.dim(1), state.dim(0)), state.dim(1)


@shape("CudnnRNN")
def cudnn_rnn(x: Fact, h: Fact, c: Fact, params: Fact, *, direction: str, rnn_mode: str) -> Outputs:
    width = h.dim(2) * (2 if direction == "bidirectional" else 1)
    state = h.ranked(3)
    return [(*x.ranked(3)[:2], width), state, state if rnn_mode == "lstm" else None, None]


@shape("CudnnRNNBackprop")
def cudnn_rnn_backprop(x: Fact, h: Fact, c: Fact, params: Fact, *_: Fact, rnn_mode: str) -> Outputs:
    return [x.shape, h.shape, c.shape if rnn_mode == "lstm" else None, params.shape]


@shape("QuantizeV2")
def quantize(x: Fact, low: Fact, high: Fact, *, axis: int) -> Outputs:
    bounds = () if axis == -1 else (x.dim(axis),)
    return [x.shape, bounds, bounds]


@shape("QuantizedRelu QuantizedRelu6 QuantizedBiasAdd Requantize QuantizeDownAndShrinkRange")
def quantized_elementwise(x: Fact, *_: Fact) -> Outputs:
    return [x.shape, (), ()]


@shape("QuantizedAdd QuantizedMul")
def quantized_binary(x: Fact, y: Fact, *_: Fact) -> Outputs:
    return [binary(x, y), (), ()]


@shape("QuantizedConv2D")
def quantized_convolution(
    x: Fact, filter: Fact, *_: Fact, strides: list[int], padding: str, dilations: list[int]
) -> Outputs:
    return [convolution(x, filter, strides=strides, padding=padding, dilations=dilations), (), ()]


@shape("QuantizedAvgPool QuantizedMaxPool")
def quantized_pool(
    x: Fact, *_: Fact, ksize: list[int], strides: list[int], padding: str
) -> Outputs:
    return [pool(x, ksize=ksize, strides=strides, padding=padding), (), ()]


@shape("FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannelGradient")
def fake_quant_gradient(gradient: Fact, x: Fact, low: Fact, high: Fact) -> Outputs:
    return [x.shape, low.shape, high.shape]
