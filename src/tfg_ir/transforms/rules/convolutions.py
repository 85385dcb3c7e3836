"""Padding and dilation that belong inside a convolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value
from tfg_ir.ops.kernels.windows import same_padding
from tfg_ir.rewrite.patterns import P, Pattern
from tfg_ir.rewrite.rule import RuleBuilder
from tfg_ir.transforms.rules.shared import rule

Pads: TypeAlias = list[list[int]]
"""Before and after, for each spatial axis."""

_ZERO_PAD = P.either(
    P.Pad("x", P.const("pads")).once(), P.PadV2("x", P.const("pads"), P.full(0)).once()
)
_HUGE = np.float64(1e30)


@rule(P.op("Conv2D", "DepthwiseConv2dNative", "Conv3D")(_ZERO_PAD, "_"))
def pad_into_convolution(b: RuleBuilder, op: Operation, x: Value, pads: Array) -> Value | None:
    """Fold zeros around the image into the convolution's own padding."""
    return _padded(b, op, x, pads)


@rule(P.Conv2D(P.ExpandDims(_ZERO_PAD, P.const("axis")).once().named("lift"), "_"))
def pad_into_1d_convolution(
    b: RuleBuilder, op: Operation, lift: Operation, x: Value, pads: Array, axis: Array
) -> Value | None:
    """Fold zeros into the padding of a 1-D convolution, which is a Conv2D on an image of one
    row."""
    if pads.shape != (3, 2) or axis.size != 1 or not -4 <= axis.item() < 4:
        return None
    row = b.like(lift, [x, lift.inputs[1]])
    return _padded(b, op, row, np.insert(pads, axis.item() % 4, 0, axis=0))


def _padded(b: RuleBuilder, conv: Operation, x: Value, pads: Array) -> Value | None:
    layout, dilations, kernel = conv.attrs["data_format"], conv.attrs["dilations"], conv.inputs[1]
    if pads.shape != (len(layout), 2) or (pads < 0).any():
        return None
    if pads[layout.index("N")].any() or pads[layout.index("C")].any():
        return None
    if kernel.shape is None or not _is_finite(b, kernel):
        return None
    if not conv.is_a("Conv2D") and set(dilations) != {1}:
        return None
    if (own := _own_padding(conv, kernel.shape)) is None:
        return None
    total = (pads[_spatial_axes(conv)] + own).tolist()
    padding = _padding(conv, x, kernel.shape, total, dilations)
    return None if padding is None else b.like(conv, [x, kernel], **padding)


def _spatial_axes(conv: Operation) -> list[int]:
    return [axis for axis, letter in enumerate(conv.attrs["data_format"]) if letter not in "NC"]


def _own_padding(conv: Operation, kernel_shape: Sequence[int | None]) -> Pads | None:
    attrs, axes = conv.attrs, _spatial_axes(conv)
    if attrs["padding"] == "SAME":
        return _same_padding(conv, conv.inputs[0], kernel_shape, attrs["dilations"])
    if attrs["padding"] == "VALID":
        return [[0, 0] for _ in axes]
    listed = attrs["explicit_paddings"]
    is_whole = len(listed) == 2 * len(attrs["data_format"])
    return [listed[2 * axis : 2 * axis + 2] for axis in axes] if is_whole else None


def _is_finite(b: RuleBuilder, kernel: Value) -> bool:
    """Return whether all weights are finite. A convolution may pad by leaving products out, and 0 *
    inf is NaN."""
    factors = [kernel]
    if (scaled := b.producer(kernel, "Mul")) and b.producer(scaled.inputs[0], "Cast"):
        factors = list(scaled.inputs)  # stored as int8, with a step
    decoders = [(factor, b.producer(factor, "Dequantize", "Cast")) for factor in factors]
    arrays = [b.value_of(v) for factor, op in decoders for v in (op.inputs if op else [factor])]
    most = _HUGE ** (1 / len(factors))
    is_float32 = kernel.dtype is not None and kernel.dtype.name == "float32"
    return is_float32 and all(a is not None and np.abs(a).max(initial=0) < most for a in arrays)


def _padding(
    conv: Operation,
    x: Value,
    kernel_shape: Sequence[int | None],
    pads: Pads,
    dilations: list[int],
) -> dict[str, Any] | None:
    """Return the attributes for this padding, in the form that most runtimes support."""
    unset: dict[str, Any] = {"explicit_paddings": []} if conv.attrs["padding"] == "EXPLICIT" else {}
    if not any(map(any, pads)):
        return {"padding": "VALID", **unset}
    if pads == _same_padding(conv, x, kernel_shape, dilations):
        return {"padding": "SAME", **unset}
    # Converters take explicit padding only on Conv2D.
    if not conv.is_a("Conv2D"):
        return None
    by_axis = dict(zip(_spatial_axes(conv), pads))
    explicit = [size for axis in range(4) for size in by_axis.get(axis, [0, 0])]
    return {"padding": "EXPLICIT", "explicit_paddings": explicit}


def _same_padding(
    conv: Operation, x: Value, kernel_shape: Sequence[int | None], dilations: list[int]
) -> Pads | None:
    """Return what `SAME` would put around `x`."""
    rank, strides = len(conv.attrs["data_format"]), conv.attrs["strides"]
    if not rank == len(strides) == len(dilations) == len(kernel_shape):
        return None
    sizes = x.shape if x.shape and len(x.shape) == rank else [None] * rank
    pads = []
    for axis, window in zip(_spatial_axes(conv), kernel_shape):
        size, stride = sizes[axis], strides[axis]
        if window is None or stride < 1 or (size is None and stride > 1):
            return None
        span = (window - 1) * dilations[axis] + 1
        if (pair := same_padding(size or 0, span, stride, rank - 2)) is None:
            return None
        pads.append(list(pair))
    return pads


_BLOCKS = "x", P.const("block"), P.const("pads")
_UNBLOCKS = P.const("unblock"), P.const("crops")


def _convolved(image: Pattern) -> Pattern:
    return P.Conv2D(image, "kernel", padding="VALID").once().named("conv")


# On a CPU, TensorFlow's depthwise kernel ignores dilation and its 3-D kernel refuses it.
@rule(
    P.BatchToSpaceND(_convolved(P.SpaceToBatchND(*_BLOCKS).once()), *_UNBLOCKS),
    P.BatchToSpace(
        _convolved(P.SpaceToBatch("x", P.const("pads")).once().named("batch")), P.const("crops")
    ),
)
def recognise_dilation(
    b: RuleBuilder,
    op: Operation,
    conv: Operation,
    x: Value,
    pads: Array,
    crops: Array,
    block: Array | None = None,
    unblock: Array | None = None,
    batch: Operation | None = None,
) -> Value | None:
    """SpaceToBatchND, Conv2D and BatchToSpaceND are a dilated Conv2D."""
    if batch is not None:
        block, unblock = (np.full(2, node.attrs["block_size"]) for node in (batch, op))
    if block is None or unblock is None:
        return None
    return dilated(b, conv, x, block, unblock, _net_padding(pads, crops))


_LIFTED = P.ExpandDims(P.SpaceToBatchND(*_BLOCKS).once(), P.const("axis")).once()


@rule(P.BatchToSpaceND(P.Squeeze(_convolved(_LIFTED)).once().named("squeeze"), *_UNBLOCKS))
def recognise_1d_dilation(
    b: RuleBuilder,
    conv: Operation,
    squeeze: Operation,
    x: Value,
    axis: Array,
    block: Array,
    unblock: Array,
    pads: Array,
    crops: Array,
) -> Value | None:
    """Recognise a dilated 1-D convolution, which is a Conv2D on an image of one row."""
    return dilated(b, conv, x, block, unblock, _net_padding(pads, crops), axis, squeeze)


def _net_padding(pads: Array, crops: Array) -> Pads | None:
    """Return how much more is padded than cropped, if that is not negative."""
    if pads.shape[1:] != (2,) or pads.shape != crops.shape:
        return None
    return (pads - crops).tolist() if ((crops >= 0) & (crops <= pads)).all() else None


def dilated(
    b: RuleBuilder,
    conv: Operation,
    x: Value,
    block: Array,
    unblock: Array,
    pads: Pads | None,
    axis: Array | None = None,
    squeeze: Operation | None = None,
) -> Value | None:
    """Return the dilated convolution of `x` that a VALID one of its blocks stands for.

    `pads` is how much more the SpaceToBatch pads than the BatchToSpace crops. A 1-D convolution
    lies between an ExpandDims at `axis` and `squeeze`.
    """
    attrs, kernel, rates = conv.attrs, conv.inputs[1], block.tolist()
    layout = attrs["data_format"]
    unit, axes = [1] * len(layout), len(layout) - 2 - (squeeze is not None)
    if layout[-1] != "C" or attrs["strides"] != unit or attrs["dilations"] != unit:
        return None
    if block.shape != (axes,) or rates != unblock.tolist() or min(rates) < 1:
        return None
    if pads is None or len(pads) != axes or not kernel.shape or not _is_finite(b, kernel):
        return None
    if squeeze is not None and axis is not None:
        if axis.tolist() not in (1, -3) or squeeze.attrs["squeeze_dims"] not in ([1], [-3]):
            return None
        x, rates, pads = b.ExpandDims(x, 1), [1, *rates], [[0, 0], *pads]
    dilations, kernel_shape = [1, *rates, 1], kernel.shape
    if conv.is_a("DepthwiseConv2dNative"):  # whose dilations some kernels ignore
        weights = b.value_of(kernel)
        if weights is None or weights.ndim != 4 or (x.shape or ())[3:] != weights.shape[2:3]:
            return None
        kernel = b.const(weights.reshape(*weights.shape[:2], 1, -1))
        b.Conv2D(x, kernel, strides=unit, padding="VALID")
        conv = b.created[-1]
    if (padding := _padding(conv, x, kernel_shape, pads, dilations)) is None:
        return None
    y = b.like(conv, [x, kernel], dilations=dilations, **padding)
    return y if squeeze is None else b.like(squeeze, [y])
