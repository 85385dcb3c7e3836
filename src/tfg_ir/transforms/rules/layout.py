"""Transposes, reshapes, concatenations and casts that can be one, or none."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType
from tfg_ir.ir.values import Value
from tfg_ir.ops.kernels.signatures import MAX_PORTABLE_RANK
from tfg_ir.ops.traits import ops_with
from tfg_ir.rewrite.patterns import P
from tfg_ir.rewrite.rule import RuleBuilder
from tfg_ir.transforms.rules.shared import have_same_shape, leaves_of_tree, rule

_CONCATS = ("Concat", "ConcatV2")
_RESHAPES = ops_with(Trait.RESHAPES)
_PER_CHANNEL = ("BiasAdd", *ops_with(Trait.BATCH_NORM))
_TRANSPOSABLE = (*ops_with(Trait.ELEMENTWISE), *_PER_CHANNEL, "Pad")
_TRANSPOSED_DEPTH = 6
# Bits of the significand and of the exponent
_FLOATS = {"float16": (11, 5), "bfloat16": (8, 8), "float32": (24, 8), "float64": (53, 11)}


def _is_permutation(order: Array) -> bool:
    return (
        order.ndim == 1 and order.size < 256 and sorted(order.tolist()) == list(range(order.size))
    )


@rule(P.Transpose("x", P.const("order")))
def remove_transpose(b: RuleBuilder, x: Value, order: Array) -> Value | None:
    """Remove a transpose that moves nothing."""
    return x if _is_permutation(order) and (order == np.arange(order.size)).all() else None


@rule(P.Transpose(P.Transpose("x", P.const("inner")), P.const("outer")))
def merge_transposes(b: RuleBuilder, x: Value, inner: Array, outer: Array) -> Value | None:
    """Two transposes in a row are one."""
    if not (_is_permutation(inner) and _is_permutation(outer) and inner.size == outer.size):
        return None
    return b.Transpose(x, b.const(inner[outer]))


@rule(P.Transpose(P.op(*_TRANSPOSABLE)(...).once().named("between"), P.const("order")))
def cancel_transposes(b: RuleBuilder, between: Operation, order: Array) -> Value | None:
    """A transpose and its inverse cancel across a few elementwise ops, biases and pads."""
    if not _is_permutation(order):
        return None
    cancelled: list[Operation] = []
    result = _transposed(b, between.output, order, cancelled)
    return result if cancelled else None


def _transposed(
    b: RuleBuilder, value: Value, order: Array, cancelled: list[Operation], depth: int = 0
) -> Value | None:
    """Return `value` transposed, if that takes no further node."""
    if value.shape == ():
        return value
    if (array := b.value_of(value)) is not None and array.ndim <= order.size:
        padded = array.reshape((1,) * (order.size - array.ndim) + array.shape)
        return b.const(padded.transpose(order), value.dtype)
    if transpose := b.producer(value, "Transpose"):
        inner = b.value_of(transpose.inputs[1])
        cancelled.append(transpose)
        is_inverse = inner is not None and np.array_equal(inner, np.argsort(order))
        return transpose.inputs[0] if is_inverse else None
    op = b.producer(value, *_TRANSPOSABLE)
    if op is None or depth == _TRANSPOSED_DEPTH or not b.rewriter.is_used_once(value):
        return None
    inputs = []
    for operand in op.inputs if op.kind.has(Trait.ELEMENTWISE) else op.inputs[:1]:
        if (moved := _transposed(b, operand, order, cancelled, depth + 1)) is None:
            return None
        inputs.append(moved)
    if op.kind.has(Trait.ELEMENTWISE):
        # In another order, a broadcast may have more axes than a kernel takes.
        shapes = [operand.shape for operand in inputs if operand.shape != ()]
        is_unsure = order.size > MAX_PORTABLE_RANK and len(shapes) > 1 and None in shapes
        return None if is_unsure else b.like(op, inputs)
    if op.is_a("Pad"):
        pads = b.value_of(op.inputs[1])
        fits = pads is not None and pads.shape == (order.size, 2)
        return b.like(op, [*inputs, b.const(pads[order])]) if pads is not None and fits else None
    # Only towards channels last, which every runtime has.
    is_inference = not op.attrs.get("is_training")
    if is_inference and op.attrs["data_format"] == "NCHW" and order.tolist() == [0, 2, 3, 1]:
        return b.like(op, [*inputs, *op.inputs[1:]], data_format="NHWC")
    return None


_PRODUCT = P.op("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")


@rule(_PRODUCT(P.Transpose(...), "_"), _PRODUCT("_", P.Transpose(...)))
def transpose_into_matmul(b: RuleBuilder, op: Operation) -> Value | None:
    """Fold a transposed operand into the attributes of a matrix product."""
    flags = ("transpose_a", "transpose_b") if op.is_a("MatMul") else ("adj_x", "adj_y")
    for index, (value, flag) in enumerate(zip(op.inputs, flags)):
        transpose = b.producer(value, "Transpose")
        order = b.value_of(transpose.inputs[1]) if transpose else None
        if transpose is None or order is None or not (value.dtype and value.dtype.is_float):
            continue
        if order.tolist() == [*range(order.size - 2), order.size - 1, order.size - 2]:
            inputs = list(op.inputs)
            inputs[index] = transpose.inputs[0]
            return b.like(op, inputs, **{flag: not op.attrs[flag]})
    return None


@rule(P.Reshape(P.op(*_RESHAPES)("x", ...), "target"))
def merge_reshapes(b: RuleBuilder, op: Operation, x: Value, target: Value) -> Value:
    """Keep only the last of several reshapes."""
    return b.like(op, [x, target])


@rule(P.op("Squeeze", "ExpandDims")(P.op(*_RESHAPES)("x", ...).named("inner"), ...))
def merge_into_reshape(b: RuleBuilder, op: Operation, inner: Operation, x: Value) -> Value | None:
    """Adding or removing axes after a reshape is one reshape, or none."""
    sizes = op.output.shape
    if sizes is None or 0 in sizes:
        return None
    # Neither op reorders sizes, so without a Reshape equal shapes mean equal tensors.
    if sizes == x.shape and (sizes.count(None) <= 1 or not inner.is_a("Reshape")):
        return x
    if sizes.count(None) > 1 or not b.rewriter.is_used_once(inner.output):
        return None
    listed = [-1 if size is None else size for size in sizes]
    return b.Reshape(x, b.const(listed, _index_dtype(listed)))


_ROWS = P.Reshape("x", "_").once().named("rows")


@rule(P.Reshape(P.op("Softmax", "LogSoftmax")(_ROWS).once().named("softmax"), "target"))
def unflatten_softmax(
    b: RuleBuilder, op: Operation, softmax: Operation, rows: Operation, x: Value, target: Value
) -> Value | None:
    """Remove the reshapes around a softmax, which works on the last axis of any rank."""
    if not x.shape or not rows.output.shape or x.shape[-1] is None:
        return None
    is_restored = have_same_shape(b, x, op.output) or (
        (shape := b.producer(target, "Shape")) is not None and shape.inputs[0] is x
    )
    return b.like(softmax, [x]) if is_restored and x.shape[-1] == rows.output.shape[-1] else None


@rule(P.op("Min", "Max", "All", "Any")(P.Reshape("x", "_"), P.const("axes"), keep_dims=False))
def unflatten_reduction(b: RuleBuilder, op: Operation, x: Value, axes: Array) -> Value | None:
    """Remove a reshape before a reduction of all elements."""
    if not x.shape or op.output.shape != ():
        return None
    return b.like(op, [x, b.const(np.arange(len(x.shape), dtype=axes.dtype))])


def _index_dtype(sizes: list[int]) -> str:
    return "int32" if max(sizes, default=0) < 2**31 else "int64"


@rule(P.op(*_CONCATS)(...))
def merge_concats(b: RuleBuilder, op: Operation) -> Value | None:
    """A concatenation of concatenations along one axis is one."""

    def is_part(inner: Operation, outer: Operation) -> bool:
        axis = _axis(b, outer)
        return axis is not None and _axis(b, inner) == axis

    parts = leaves_of_tree(b, op, _CONCATS, _parts, is_part)
    if parts is None:
        return None
    inputs = [op.inputs[0], *parts] if op.is_a("Concat") else [*parts, op.inputs[-1]]
    return b.like(op, inputs, N=len(parts))


def _parts(concat: Operation) -> Sequence[Value]:
    return concat.inputs[1:] if concat.is_a("Concat") else concat.inputs[:-1]


def _axis(b: RuleBuilder, concat: Operation) -> int | None:
    axis = b.value_of(concat.inputs[0 if concat.is_a("Concat") else -1])
    shape = concat.output.shape
    if axis is None or axis.size != 1:
        return None
    number: int = axis.item()
    return number + len(shape) if number < 0 and shape else number


@rule(P.Cast(P.Cast("x").named("inner"), Truncate=False))
def merge_casts(b: RuleBuilder, op: Operation, inner: Operation, x: Value) -> Value | None:
    """Remove a lossless cast before another cast."""
    source, middle, target = x.dtype, inner.output.dtype, op.output.dtype
    if not (source and middle and target and _holds_all_of(middle, source)):
        return None
    if target is source:
        return x
    is_same = _holds_all_of(target, source) and _holds_all_of(target, middle)
    return b.like(op, [x], SrcT=source) if is_same else None


def _holds_all_of(wide: DType, narrow: DType) -> bool:
    if narrow.name in _FLOATS:
        return wide.name in _FLOATS and all(
            a >= b for a, b in zip(_FLOATS[wide.name], _FLOATS[narrow.name])
        )
    if narrow.category != "bool" and not (narrow.is_integer and narrow.bits >= 8):
        return False
    magnitude = narrow.bits - (narrow.category == "int")
    if wide.name in _FLOATS:
        return magnitude <= _FLOATS[wide.name][0]
    keeps_sign = wide.category == "int" or (wide.category == "uint" and narrow.category != "int")
    return keeps_sign and wide.bits >= 8 and wide.bits - (wide.category == "int") >= magnitude
