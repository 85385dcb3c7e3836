"""Convolutions, and their transposes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import prod

from tfg_ir.errors import ExportError
from tfg_ir.messages import counted
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, OnnxValue, require
from tfg_ir.onnx.lowerings.windows import (
    Sliding,
    from_channels_first,
    padded,
    to_channels_first,
    with_rank,
    zero_padding,
)
from tfg_ir.onnx.table import lowers
from tfg_ir.ops.data_formats import has_channels_first
from tfg_ir.ops.kernels.windows import channels_first_order, data_format_of, is_channels_first
from tfg_ir.ops.shapes.sizes import Size

SlidingMaker = Callable[[Sequence[Int]], Sliding]

_DECODING = ("Cast", "QuantizeLinear", "DequantizeLinear", "Add", "Sub", "Mul", "Clip")
_MAX_DECODING = 6


def _convolution(*names: str) -> Callable[[Callable[..., OnnxValue]], Callable[..., OnnxValue]]:
    """Declare a convolution's lowering. The function gets the data format, a factory of the
    sliding for a window's sizes, and then the inputs."""

    def declare(function: Callable[..., OnnxValue]) -> Callable[..., OnnxValue]:
        @lowers(*names)
        def lower(
            b: Converter,
            *inputs: OnnxValue,
            strides: list[int],
            padding: str,
            data_format: str,
            dilations: list[int],
            explicit_paddings: Sequence[int] = (),
        ) -> OnnxValue:
            def sliding_for(size: Sequence[Int]) -> Sliding:
                return Sliding.of(size, strides, padding, data_format, dilations, explicit_paddings)

            return function(b, data_format, sliding_for, *inputs)

        return lower

    return declare


def _weights(b: Converter, filters: OnnxValue, rank: int) -> OnnxValue:
    """Return a filter with its axes in ONNX's order: outputs, inputs, then the window."""
    return _reordered(b, with_rank(filters, rank), [rank - 1, rank - 2, *range(rank - 2)])


def _reordered(b: Converter, weights: OnnxValue, order: list[int], depth: int = 0) -> OnnxValue:
    """Transpose weights. Those that are decoded on each run are stored transposed instead."""
    node = weights.node
    if node is None or node.op not in _DECODING or depth > _MAX_DECODING:
        return b.transpose(weights, order)
    stored, *rest = node.inputs
    attributes, is_quantized = dict(node.attributes), node.op.endswith("Linear")
    if stored is None or stored.shape is None or stored.rank != len(order):
        return b.transpose(weights, order)
    for index, other in enumerate(rest):
        if other is None or other.shape == ():
            continue
        if is_quantized and len(other.shape or ()) == 1:
            attributes["axis"] = order.index(node.attributes.get("axis", 1) % len(order))
        elif is_quantized or other.array is None:
            return b.transpose(weights, order)
        else:
            sizes = [*[1] * (len(order) - other.rank), *b.sizes(other)]
            rest[index] = b.transpose(b.reshape(other, sizes), order)
    return b.op(node.op, _reordered(b, stored, order, depth + 1), *rest, **attributes)


def _depthwise_weights(b: Converter, filters: OnnxValue) -> OnnxValue:
    height, width, depth, multiplier = b.sizes(with_rank(filters, 4))
    if multiplier == 1:
        return _reordered(b, with_rank(filters, 4), [2, 3, 0, 1])
    return _weights(b, b.reshape(filters, [height, width, 1, depth * multiplier]), 4)


def _groups(channels: object, depth: Size) -> int:
    """Return how many groups there are. If that is unknown, a run refuses any number but 1."""
    if not isinstance(channels, int) or not isinstance(depth, int):
        return 1
    require(
        depth and channels % depth == 0, f"its filter does not fit {counted(channels, 'channel')}"
    )
    return channels // depth


def _depth(*sizes: object) -> int:
    for size in sizes:
        if isinstance(size, int):
            return size
    raise ExportError("ONNX needs the number of its channels to be constant")


def _convolve(
    b: Converter, x: OnnxValue, weights: OnnxValue, sliding_for: SlidingMaker, groups: int
) -> OnnxValue:
    sliding = sliding_for(b.sizes(weights)[2:])
    if sliding.explicit is not None and (found := zero_padding(x)):
        x, more = found
        total = [(p + q, r + s) for (p, r), (q, s) in zip(sliding.explicit, more)]
        sliding = replace(sliding, explicit=total)
    attributes, pads = sliding.attributes(b, x)
    return with_rank(b.Conv(padded(b, x, pads), weights, group=groups, **attributes), x.rank)


@_convolution("Conv2D Conv3D")
def convolve(
    b: Converter, data_format: str, sliding_for: SlidingMaker, x: OnnxValue, filters: OnnxValue
) -> OnnxValue:
    x = to_channels_first(b, x, data_format)
    weights = _weights(b, filters, x.rank)
    y = _convolve(b, x, weights, sliding_for, _groups(x.dims[1], weights.dims[1]))
    return from_channels_first(b, y, data_format)


@_convolution("DepthwiseConv2dNative")
def convolve_depthwise(
    b: Converter, data_format: str, sliding_for: SlidingMaker, x: OnnxValue, filters: OnnxValue
) -> OnnxValue:
    x = to_channels_first(b, x, data_format)
    groups = _depth(with_rank(filters, 4).dims[2], x.dims[1])
    y = _convolve(b, x, _depthwise_weights(b, filters), sliding_for, groups)
    return from_channels_first(b, y, data_format)


@lowers("Conv")
def convolve_batches(
    b: Converter,
    x: OnnxValue,
    filters: OnnxValue,
    *,
    strides: list[int],
    padding: str,
    explicit_paddings: list[int],
    data_format: str,
    dilations: list[int],
    batch_dims: int,
    groups: int,
) -> OnnxValue:
    rank = len(strides)
    require(rank in (4, 5), "it must have 2 or 3 spatial axes")
    layout = data_format_of(rank, has_channels_first(data_format))
    sliding_for = partial(
        Sliding.of,
        strides=strides,
        padding=padding,
        data_format=layout,
        dilations=dilations,
        explicit_paddings=explicit_paddings,
    )
    sizes = b.sizes(with_rank(x, rank - 1 + batch_dims))
    if batch_dims != 1:
        x = b.reshape(x, [prod(sizes[:batch_dims]), *sizes[batch_dims:]])
    y = _convolve(
        b, to_channels_first(b, x, layout), _weights(b, filters, rank), sliding_for, groups
    )
    y = from_channels_first(b, y, layout)
    return y if batch_dims == 1 else b.reshape(y, [*sizes[:batch_dims], *b.sizes(y)[1:]])


# Transposed


def _wanted(b: Converter, sizes: OnnxValue, data_format: str) -> tuple[list[Int], list[Size]]:
    """Return the channels and the spatial sizes of the output, as values and as inference has
    them. If only the spatial sizes are given, the values lack the channels."""
    rank = len(data_format)
    order = range(1, rank) if is_channels_first(data_format) else channels_first_order(rank)[1:]
    inferred = with_rank(sizes.with_shape(b.expected()), rank).dims
    given = b.items(sizes, 2 if sizes.shape == (2,) else rank)
    values = given if len(given) == 2 else [given[axis] for axis in order]
    return values, [inferred[axis] for axis in order]


def _spread(
    b: Converter,
    dy: OnnxValue,
    weights: OnnxValue,
    sliding: Sliding,
    groups: int,
    wanted: Sequence[Int],
    inferred: Sequence[Size],
) -> OnnxValue:
    """Return the transposed convolution, in the spatial sizes that are wanted."""
    attributes = {"strides": sliding.strides, "dilations": sliding.dilations, "group": groups}
    if all(isinstance(n, int) for n in sliding.size):
        attributes["kernel_shape"] = sliding.size
    # Where an output is as many strides long as the input has elements, one element tells it all.
    ratios = zip(b.sizes(dy)[2:], wanted, dy.dims[2:], inferred, sliding.strides)
    counts, sizes = zip(
        *((1, step) if new == old * step else (n, size) for n, size, old, new, step in ratios)
    )
    starts = [before for before, _ in sliding.pads(b, sizes)]
    axes = zip(counts, sliding.strides, sliding.spans, starts, sizes)
    spare = [(n - 1) * step + span - start - size for n, step, span, start, size in axes]
    if all(isinstance(n, int) for n in (*starts, *spare)):
        pads = [*starts, *(b.maximum(n, 0) for n in spare)]
        missing = [b.maximum(-n, 0) for n in spare]
        return b.ConvTranspose(dy, weights, pads=pads, output_padding=missing, **attributes)
    longest = [step - 1 for step in sliding.strides]
    whole = b.ConvTranspose(dy, weights, output_padding=longest, **attributes)
    stops = [start + size for start, size in zip(starts, wanted)]
    return b.Slice(whole, starts, stops, list(range(2, dy.rank))).with_shape(
        [dy.dims[0], *[None] * (dy.rank - 1)]
    )


@_convolution("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def convolve_transposed(
    b: Converter,
    data_format: str,
    sliding_for: SlidingMaker,
    sizes: OnnxValue,
    filters: OnnxValue,
    dy: OnnxValue,
) -> OnnxValue:
    dy = to_channels_first(b, dy, data_format)
    wanted, (channels, *inferred) = _wanted(b, sizes, data_format)
    if b.node.is_a("DepthwiseConv2dNativeBackpropInput"):
        weights = _depthwise_weights(b, filters)
        groups = _depth(with_rank(filters, 4).dims[2], channels)
    else:
        weights = _weights(b, filters, dy.rank)
        groups = _groups(channels, weights.dims[1])
    sliding = sliding_for(b.sizes(weights)[2:])
    y = _spread(b, dy, weights, sliding, groups, wanted[-len(inferred) :], inferred)
    return from_channels_first(b, y, data_format)


@_convolution("Conv2DBackpropFilter Conv3DBackpropFilterV2")
def filter_gradient(
    b: Converter,
    data_format: str,
    sliding_for: SlidingMaker,
    x: OnnxValue,
    sizes: OnnxValue,
    dy: OnnxValue,
) -> OnnxValue:
    """Convolve the image with the gradient, summing over the batch in the place of the channels."""
    x, dy = (to_channels_first(b, image, data_format) for image in (x, dy))
    *window, depth, _ = b.items(sizes, x.rank)
    require(
        not isinstance(depth, int) or _groups(x.dims[1], depth) == 1,
        "the filter gradient of a grouped convolution is not exported",
    )
    sliding, space = sliding_for(window), list(range(2, x.rank))
    x = padded(b, x, sliding.pads(b, b.sizes(x)[2:]))
    x, dy = (b.transpose(image, [1, 0, *space]) for image in (x, dy))
    whole = b.Conv(x, dy, strides=sliding.dilations, dilations=sliding.strides)
    return b.transpose(b.Slice(whole, [0] * len(space), window, space), [*space, 0, 1])
