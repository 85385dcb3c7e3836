"""Padding and dilation that belong inside a convolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value
from tfg_ir.rewrite.patterns import P
from tfg_ir.rewrite.rule import RuleBuilder, rule

_ZERO_PAD = P.either(
    P.Pad("x", P.const("pads")).once(), P.PadV2("x", P.const("pads"), P.full(0)).once()
)
_UNIT = [1, 1, 1, 1]
_HUGE = np.float64(1e30)


@rule(P.op("Conv2D", "DepthwiseConv2dNative", "Conv3D")(_ZERO_PAD, "kernel", padding="VALID"))
def pad_into_convolution(
    b: RuleBuilder, op: Operation, x: Value, pads: Array, kernel: Value
) -> Value | None:
    """Zeros around the image become the convolution's own padding."""
    layout = op.attrs["data_format"]
    if pads.shape != (len(layout), 2) or (pads < 0).any():
        return None
    if pads[layout.index("N")].any() or pads[layout.index("C")].any():
        return None
    if kernel.shape is None or not _is_finite(b, kernel):
        return None
    spatial = [pads[axis].tolist() for axis, letter in enumerate(layout) if letter not in "NC"]
    padding = _padding(op, x, kernel.shape, spatial, op.attrs["dilations"])
    return None if padding is None else b.like(op, [x, kernel], **padding)


def _is_finite(b: RuleBuilder, kernel: Value) -> bool:
    """A convolution may pad by leaving products out, and 0 * inf is not nothing."""
    decoder = b.producer(kernel, "Dequantize", "Cast")
    arrays = [b.value_of(value) for value in (decoder.inputs if decoder else [kernel])]
    is_float32 = kernel.dtype is not None and kernel.dtype.name == "float32"
    return is_float32 and all(a is not None and np.abs(a).max(initial=0) < _HUGE for a in arrays)


def _padding(
    conv: Operation,
    x: Value,
    kernel_shape: Sequence[int | None],
    pads: list[list[int]],
    dilations: list[int],
) -> dict[str, Any] | None:
    """The attributes that say `pads`, in the words that most runtimes know."""
    layout, strides = conv.attrs["data_format"], conv.attrs["strides"]
    if not len(layout) == len(strides) == len(dilations) == len(kernel_shape):
        return None
    if not any(map(any, pads)):
        return {"padding": "VALID"}
    axes = [axis for axis, letter in enumerate(layout) if letter not in "NC"]
    sizes = x.shape if x.shape and len(x.shape) == len(layout) else [None] * len(layout)
    same = [
        _same_padding(sizes[axis], window, strides[axis], dilations[axis])
        for axis, window in zip(axes, kernel_shape)
    ]
    if same == pads:
        return {"padding": "SAME"}
    # Converters take explicit padding only on Conv2D.
    if not conv.is_a("Conv2D"):
        return None
    by_axis = dict(zip(axes, pads))
    explicit = [size for axis in range(len(layout)) for size in by_axis.get(axis, [0, 0])]
    return {"padding": "EXPLICIT", "explicit_paddings": explicit}


def _same_padding(
    size: int | None, window: int | None, stride: int, dilation: int
) -> list[int] | None:
    if window is None or stride < 1 or (size is None and stride > 1):
        return None
    total = max((window - 1) * dilation + 1 - ((size or 0) % stride or stride), 0)
    return [total // 2, total - total // 2]


_BATCHED = P.SpaceToBatchND("x", P.const("block"), P.const("pads")).once()
_PLAIN = {"padding": "VALID", "data_format": "NHWC", "strides": _UNIT, "dilations": _UNIT}


# On a CPU, TensorFlow's depthwise kernel ignores dilation and its 3-D kernel refuses it.
@rule(
    P.BatchToSpaceND(
        P.Conv2D(_BATCHED, "kernel", **_PLAIN).once().named("conv"),
        P.const("unblock"),
        P.const("crops"),
    )
)
def recognise_dilation(
    b: RuleBuilder,
    conv: Operation,
    x: Value,
    kernel: Value,
    block: Array,
    unblock: Array,
    pads: Array,
    crops: Array,
) -> Value | None:
    """SpaceToBatchND, Conv2D and BatchToSpaceND are a dilated Conv2D."""
    if block.shape != (2,) or block.tolist() != unblock.tolist() or (block < 1).any():
        return None
    if (
        pads.shape != (2, 2)
        or crops.shape != (2, 2)
        or not kernel.shape
        or not _is_finite(b, kernel)
    ):
        return None
    left = pads - crops
    if (left < 0).any() or (crops < 0).any():
        return None
    dilations = [1, *block.tolist(), 1]
    padding = _padding(conv, x, kernel.shape, left.tolist(), dilations)
    return None if padding is None else b.like(conv, [x, kernel], dilations=dilations, **padding)
