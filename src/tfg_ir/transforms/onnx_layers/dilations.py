"""Dilated convolutions that the default pipeline leaves in blocks: those of dynamic sizes, and
those that TensorFlow cannot dilate on a CPU."""

from __future__ import annotations

from collections import Counter
from typing import TypeAlias

from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value
from tfg_ir.rewrite.patterns import P, Pattern
from tfg_ir.rewrite.rule import RuleBuilder, rule
from tfg_ir.transforms.rules.convolutions import dilated

Sum: TypeAlias = Counter[tuple[Value, tuple[int, ...]] | None]
"""Elements of tensors, each with its factor. `None` stands for 1."""

_DEPTH = 8


def _element(b: RuleBuilder, value: Value, index: tuple[int, ...], depth: int = _DEPTH) -> Sum:
    """Return one element of an integer tensor as a sum."""
    array = b.value_of(value)
    if (
        array is not None
        and array.ndim == len(index)
        and all(i < n for i, n in zip(index, array.shape))
    ):
        return Counter({None: int(array[index])})
    op = b.producer(value, "Pack", "Add", "AddV2", "StridedSlice") if depth else None
    if op is not None and op.is_a("Pack"):
        if index and op.attrs["axis"] == 0 and index[0] < len(op.inputs):
            return _element(b, op.inputs[index[0]], index[1:], depth - 1)
    elif op is not None and op.is_a("StridedSlice"):
        if (source := _sliced_index(b, op, index)) is not None:
            return _element(b, op.inputs[0], source, depth - 1)
    elif op is not None and all(v.shape is not None and v.shape == value.shape for v in op.inputs):
        first, second = (_element(b, v, index, depth - 1) for v in op.inputs)
        first.update(second)
        return first
    return Counter({(value, index): 1})


def _sliced_index(b: RuleBuilder, op: Operation, index: tuple[int, ...]) -> tuple[int, ...] | None:
    """Return where an element comes from, if a slice takes one row or a range of them."""
    begin, strides, attrs = b.value_of(op.inputs[1]), b.value_of(op.inputs[3]), op.attrs
    if begin is None or strides is None or strides.tolist() != [1] or begin.shape != (1,):
        return None
    start = 0 if attrs["begin_mask"] else int(begin[0])
    if start < 0 or attrs["ellipsis_mask"] or attrs["new_axis_mask"]:
        return None
    if attrs["shrink_axis_mask"]:
        return None if attrs["begin_mask"] else (start, *index)
    return (start + index[0], *index[1:]) if index else None


def _net_padding(b: RuleBuilder, pads: Value, crops: Value, axes: int) -> list[list[int]] | None:
    """Return how much more is padded than cropped, if that is constant and not negative."""
    amounts = []
    for index in ((axis, side) for axis in range(axes) for side in (0, 1)):
        net = _element(b, pads, index)
        net.subtract(_element(b, crops, index))
        amounts.append(net.pop(None, 0))
        if any(net.values()) or amounts[-1] < 0:
            return None
    return [amounts[i : i + 2] for i in range(0, len(amounts), 2)]


def _convolved(image: Pattern) -> Pattern:
    kinds = P.op("Conv2D", "Conv3D", "DepthwiseConv2dNative")
    return kinds(image, "kernel", padding="VALID").once().named("conv")


_BLOCKS = P.SpaceToBatchND("x", P.const("block"), "pads").once()
_ROW = P.Squeeze(_convolved(P.ExpandDims(_BLOCKS, P.const("axis")).once())).once().named("squeeze")


@rule(P.BatchToSpaceND(P.either(_convolved(_BLOCKS), _ROW), P.const("unblock"), "crops"))
def recognise_any_dilation(
    b: RuleBuilder,
    conv: Operation,
    x: Value,
    kernel: Value,
    block: Array,
    unblock: Array,
    pads: Value,
    crops: Value,
    axis: Array | None = None,
    squeeze: Operation | None = None,
) -> Value | None:
    """SpaceToBatchND, a convolution and BatchToSpaceND are a dilated convolution."""
    padding = _net_padding(b, pads, crops, min(block.size, 3))
    return dilated(b, conv, x, block, unblock, padding, axis, squeeze)
