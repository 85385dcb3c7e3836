"""Moving the nodes that work in any layout, once a tensor that they read has moved."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tfg_ir.dialect.builder import Builder
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value
from tfg_ir.ops.kernels.signatures import MAX_PORTABLE_RANK
from tfg_ir.ops.slices import SliceMasks
from tfg_ir.ops.traits import ops_with
from tfg_ir.rewrite.rewriter import forward
from tfg_ir.transforms.layout.orders import (
    Order,
    completed,
    inverse,
    is_sorted,
    moves_nothing,
    reshaped,
    without,
)
from tfg_ir.transforms.layout.twins import Twin, Twins, const_instead

SAME_SHAPE_OPS = ("AddN", "ClipByValue", "ReluGrad", "Relu6Grad")
"""Elementwise too, though their inputs do not broadcast."""
PER_TENSOR_OPS = (
    *("CheckNumerics", "CheckNumericsV2", "Dequantize"),
    *("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars"),
    *(f"QuantizeAndDequantize{version}" for version in ("", "V2", "V3", "V4")),
)
"""Elementwise in their first input, but for an attribute `axis` that is not -1."""
_AXIS_INPUT = {"ConcatV2": -1, "Concat": 0, "Split": 0, "SplitV": 2}

Follower: TypeAlias = Callable[[Twins, Operation, Builder, Twin], None]
"""Moves a node if it can, given the twin of its first input."""
_FOLLOWERS: dict[str, Follower] = {}


def _follows(*names: str) -> Callable[[Follower], Follower]:
    def declare(follower: Follower) -> Follower:
        _FOLLOWERS.update(dict.fromkeys(names, follower))
        return follower

    return declare


def follow(twins: Twins, op: Operation) -> None:
    """Move a node that reads a moved tensor, if it can work in that layout."""
    builder, kind = Builder.beside(op), op.kind.name
    orders = [twins.moved[value].order for value in op.inputs if value in twins.moved]
    order = max(orders, key=len)
    # A vector as the condition of a Select chooses whole rows.
    is_plain_select = kind == "Select" and len(op.inputs[0].shape or ()) != 1
    if op.kind.has(Trait.ELEMENTWISE) or kind in SAME_SHAPE_OPS or is_plain_select:
        if kind == "AddN" or all(twins.broadcasts(value, order) for value in op.inputs):
            twins.replace(op, builder, [twins.operand(v, builder, order) for v in op.inputs], order)
    elif kind in _AXIS_INPUT:
        _join_or_split(twins, op, builder, order)
    elif kind in _FOLLOWERS and op.inputs[0] in twins.moved:
        _FOLLOWERS[kind](twins, op, builder, twins.moved[op.inputs[0]])


def _axes(twins: Twins, value: Value, rank: int) -> Array | None:
    """Return constant axes, counted from the front."""
    axes = twins.array(value)
    if axes is None or axes.size > rank or ((axes < -rank) | (axes >= rank)).any():
        return None
    return np.asarray(axes % rank)


def _renumbered(old: Value, builder: Builder, axes: Array, order: Order) -> Value:
    """Return a constant of these axes as the twin numbers them."""
    return const_instead(old, builder, np.asarray(np.array(inverse(order))[axes]))


def _join_or_split(twins: Twins, op: Operation, builder: Builder, order: Order) -> None:
    slot = _AXIS_INPUT[op.kind.name] % len(op.inputs)
    if (axis := _axes(twins, op.inputs[slot], len(order))) is not None:
        others = {slot, 1} if op.is_a("SplitV") else {slot}
        new = [v if i in others else twins.of(v, builder, order) for i, v in enumerate(op.inputs)]
        new[slot] = _renumbered(op.inputs[slot], builder, axis, order)
        twins.replace(op, builder, new, order, images=len(op.outputs))


@_follows(*PER_TENSOR_OPS)
def _per_tensor(twins: Twins, op: Operation, builder: Builder, twin: Twin) -> None:
    axis = op.attrs.get("axis", -1)
    if -1 <= axis < len(twin.order):
        attrs = {} if axis == -1 else {"axis": twin.order.index(axis)}
        twins.replace(op, builder, [twin.value, *op.inputs[1:]], twin.order, attrs=attrs)


@_follows("BiasAdd")
def _bias(twins: Twins, op: Operation, builder: Builder, twin: Twin) -> None:
    last = len(twin.order) - 1
    place = twin.order.index(last if op.attrs["data_format"] == "NHWC" else 1)
    if place == last or (place == 1 and twins.layout.name == "nchw"):
        attrs = {"data_format": "NHWC" if place == last else "NCHW"}
        twins.replace(op, builder, [twin.value, op.inputs[1]], twin.order, attrs=attrs)


@_follows("Pad", "PadV2", "MirrorPad", "Tile", "Slice")
def _per_axis(twins: Twins, op: Operation, builder: Builder, twin: Twin) -> None:
    count = 3 if op.is_a("Slice") else 2
    lists = [twins.picked(value, builder, twin.order) for value in op.inputs[1:count]]
    twins.replace(op, builder, [twin.value, *lists, *op.inputs[count:]], twin.order)


@_follows(*ops_with(Trait.REDUCTION), "ArgMax", "ArgMin", "ReverseV2", "Cumsum", "Cumprod")
def _along_axes(twins: Twins, op: Operation, builder: Builder, twin: Twin) -> None:
    if (axes := _axes(twins, op.inputs[1], len(twin.order))) is not None:
        keeps = op.attrs.get("keep_dims", not op.is_a("ArgMax", "ArgMin"))
        inputs = [twin.value, _renumbered(op.inputs[1], builder, axes, twin.order)]
        twins.replace(
            op, builder, inputs, without(twin.order, () if keeps else axes.ravel().tolist())
        )


@_follows("GatherV2")
def _gather(twins: Twins, op: Operation, builder: Builder, twin: Twin) -> None:
    _, indices, given = op.inputs
    axis, shape = _axes(twins, given, len(twin.order)), indices.shape
    if axis is not None and shape is not None and len(shape) < 2 and not op.attrs["batch_dims"]:
        inputs = [twin.value, indices, _renumbered(given, builder, axis, twin.order)]
        twins.replace(
            op, builder, inputs, without(twin.order, () if shape else axis.ravel().tolist())
        )


@_follows("StridedSlice")
def _strided_slice(twins: Twins, op: Operation, builder: Builder, twin: Twin) -> None:
    _, begin, end, strides = op.inputs
    steps, masks, rank = twins.array(strides), SliceMasks.of(op.attrs), len(twin.order)
    if steps is None or steps.ndim != 1 or not steps.size or masks.new_axis_mask:
        return
    if masks.ellipsis_mask.bit_count() > 1 or masks.indexed_axes(steps.size) > rank:
        return
    entries = list(masks.entries(steps.size, rank))
    moved = [entries[axis] for axis in twin.order]
    attrs = {
        "begin_mask": sum((not entry.has_start) << n for n, entry in enumerate(moved)),
        "end_mask": sum((not entry.has_stop) << n for n, entry in enumerate(moved)),
        "shrink_axis_mask": sum(entry.is_index << n for n, entry in enumerate(moved)),
        "ellipsis_mask": 0,
    }
    rows = [entry.position for entry in moved]
    bounds = [twins.picked(value, builder, [i or 0 for i in rows]) for value in (begin, end)]
    strides = const_instead(strides, builder, [1 if i is None else int(steps[i]) for i in rows])
    order = without(twin.order, [axis for axis, entry in enumerate(entries) if entry.is_index])
    twins.replace(op, builder, [twin.value, *bounds, strides], order, attrs=attrs)


@_follows("Transpose")
def _transpose(twins: Twins, op: Operation, builder: Builder, twin: Twin) -> None:
    axes, rank = _axes(twins, op.inputs[1], len(twin.order)), len(twin.order)
    if axes is None or axes.ndim != 1 or sorted(axes.tolist()) != list(range(rank)):
        return
    places = inverse(twin.order)
    merged = [places[axis] for axis in axes.tolist()]
    if is_sorted(merged):
        twins.hand_over(op, builder, forward(builder, [twin.value]))
        return
    # One that swaps neighbours, as a shuffle of the channels does, leaves the layout as it is.
    changed = [places[axis] for axis in range(rank) if axes[axis] != axis]
    is_local = not changed or changed == list(range(changed[0], changed[-1] + 1))
    order = twin.order if is_local else tuple(range(rank))
    listed = const_instead(op.inputs[1], builder, [merged[axis] for axis in order])
    twins.replace(op, builder, [twin.value, listed], order)


@_follows("Reshape")
def _reshape(twins: Twins, op: Operation, builder: Builder, twin: Twin) -> None:
    old, new = op.inputs[0].shape, op.output.shape
    if moves_nothing(old, twin.order):
        twins.replace(op, builder, [twin.value, op.inputs[1]])
    elif new and len(new) <= MAX_PORTABLE_RANK and (axes := reshaped(twin.order, old, new)):
        order = completed(axes, twins.layout.order(len(new)))
        sizes = [new[axis] or -1 for axis in order]
        target = twins.rewriter.const_near(op.inputs[1], builder, sizes, op.inputs[1].dtype)
        twins.replace(op, builder, [twin.value, target], order)


@_follows("Squeeze")
def _squeeze(twins: Twins, op: Operation, builder: Builder, twin: Twin) -> None:
    shape, rank, given = op.inputs[0].shape, len(twin.order), op.attrs["squeeze_dims"]
    if not given and moves_nothing(shape, twin.order):
        twins.replace(op, builder, [twin.value])
        return
    if not given and shape is not None and None not in shape:
        given = [axis for axis, size in enumerate(shape) if size == 1]
    if given and all(-rank <= axis < rank for axis in given):
        axes = [axis % rank for axis in given]
        attrs = {"squeeze_dims": [twin.order.index(axis) for axis in axes]}
        twins.replace(op, builder, [twin.value], without(twin.order, axes), attrs=attrs)


@_follows("Unpack")
def _unpack(twins: Twins, op: Operation, builder: Builder, twin: Twin) -> None:
    axis, rank = op.attrs["axis"], len(twin.order)
    if -rank <= axis < rank:
        order, attrs = without(twin.order, [axis % rank]), {"axis": twin.order.index(axis % rank)}
        twins.replace(op, builder, [twin.value], order, len(op.outputs), attrs)


def _with_axis(twins: Twins, order: Order, new: int) -> Order:
    axes = [axis + (axis >= new) for axis in order]
    return completed(axes, twins.layout.order(len(order) + 1))


@_follows("ExpandDims")
def _expand_dims(twins: Twins, op: Operation, builder: Builder, twin: Twin) -> None:
    axis = _axes(twins, op.inputs[1], len(twin.order) + 1)
    if axis is not None and axis.size == 1 and len(twin.order) < MAX_PORTABLE_RANK:
        order = _with_axis(twins, twin.order, axis.item())
        inputs = [twin.value, _renumbered(op.inputs[1], builder, axis, order)]
        twins.replace(op, builder, inputs, order)


@_follows("Pack")
def _pack(twins: Twins, op: Operation, builder: Builder, twin: Twin) -> None:
    axis, rank = op.attrs["axis"], len(twin.order) + 1
    if -rank <= axis < rank <= MAX_PORTABLE_RANK:
        order = _with_axis(twins, twin.order, axis % rank)
        inputs = [twins.of(value, builder, twin.order) for value in op.inputs]
        twins.replace(op, builder, inputs, order, attrs={"axis": order.index(axis % rank)})


@_follows("Shape")
def _shape(twins: Twins, op: Operation, builder: Builder, twin: Twin) -> None:
    twins.picked(twins.copy(op, builder, [twin.value]).output, builder, inverse(twin.order))
    twins.hand_over(op, builder, builder.created[-1])


@_follows("Size", "Rank")
def _count(twins: Twins, op: Operation, builder: Builder, twin: Twin) -> None:
    twins.replace(op, builder, [twin.value])
