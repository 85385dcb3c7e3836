"""Ops that give back their input."""

from __future__ import annotations

from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import is_compatible
from tfg_ir.ir.values import Value
from tfg_ir.ops.traits import ops_with
from tfg_ir.rewrite.patterns import P
from tfg_ir.rewrite.rule import RuleBuilder
from tfg_ir.transforms.rules.shared import are_same_sizes, have_same_shape, is_static, rule


@rule(P.op("StopGradient", "PreventGradient", "IdentityN")(...))
def remove_gradient_marks(b: RuleBuilder, op: Operation) -> list[Value | None] | None:
    """Remove StopGradient and custom gradients' marks, in a model that has no variables to
    train."""
    return _passed_on(b, op)


@rule(P.IdentityN(...))
def remove_identity_n(b: RuleBuilder, op: Operation) -> list[Value | None] | None:
    """Remove an IdentityN that marks no custom gradient."""
    return None if "_gradient_op_type" in op.attributes else _passed_on(b, op)


def _passed_on(b: RuleBuilder, op: Operation) -> list[Value | None] | None:
    """Return the op's inputs as its outputs, unless several outputs would each need a node to
    depend on the others' inputs."""
    if b.rewriter.is_protected(op):
        return list(op.inputs) if len(op.inputs) == 1 else None
    values = [new if old.use_list else None for old, new in zip(op.outputs, op.inputs)]
    is_effect_free = all(map(b.rewriter.dependencies.is_effect_free, op.operands))
    return values if is_effect_free or len(values) - values.count(None) == 1 else None


@rule(P.op("Reshape", "BroadcastTo")("x", "target"))
def remove_same_shape(b: RuleBuilder, op: Operation, x: Value, target: Value) -> Value | None:
    """Remove a reshape or a broadcast to the shape that a tensor already has."""
    before, after = x.shape, op.output.shape
    # A reshape keeps the number of elements, so it keeps one unknown size too.
    if op.is_a("Reshape") and before and before.count(None) == 1 and 0 not in before:
        return x if before == after else None
    if is_static(before):
        return x if before == after else None
    is_same = b.facts is not None and are_same_sizes(b.facts.dims(x), b.facts.elements(target))
    return x if is_same else None


@rule(P.Squeeze("x"), P.op("Slice", "Pad", "PadV2", "MirrorPad", "Tile")("x", ...))
def remove_same_size(b: RuleBuilder, op: Operation, x: Value) -> Value | None:
    """Remove a squeeze, slice, pad or tile whose result is as large as its input."""
    if op.is_a("Tile"):
        multiples = b.value_of(op.inputs[1])
        return x if multiples is not None and (multiples == 1).all() else None
    if "Pad" in op.kind.name:
        paddings = b.value_of(op.inputs[1])
        return x if paddings is not None and not paddings.any() else None
    if op.is_a("Slice"):
        begin, size = map(b.value_of, op.inputs[1:])
        if begin is not None and size is not None and not begin.any() and (size == -1).all():
            return x
    return x if have_same_shape(b, x, op.output) else None


@rule(P.StridedSlice("x", P.const("begin"), "_", P.full(1), new_axis_mask=0, shrink_axis_mask=0))
def remove_whole_slice(b: RuleBuilder, op: Operation, x: Value, begin: Array) -> Value | None:
    """Remove a strided slice that takes everything, in order."""
    if have_same_shape(b, x, op.output):
        return x
    attrs = op.attrs
    starts = attrs["begin_mask"] | sum(1 << i for i, first in enumerate(begin.ravel()) if not first)
    whole = attrs["ellipsis_mask"] | (starts & attrs["end_mask"])
    everything = (1 << begin.size) - 1
    return x if whole & everything == everything and x.shape is not None else None


@rule(P.EnsureShape("x"))
def remove_known_shape_check(b: RuleBuilder, op: Operation, x: Value) -> Value | None:
    """Remove a check of a shape that is known to pass."""
    return x if is_compatible(op.attrs["shape"], x.shape) else None


@rule(P.Snapshot("x"))
def remove_snapshot(b: RuleBuilder, x: Value) -> Value:
    """Remove a copy of a tensor that nothing writes to."""
    return x


@rule(P.AddN("x"), P.ConcatV2("x", P.const()), P.Split(P.const(), "x", num_split=1))
def remove_single(b: RuleBuilder, x: Value) -> Value:
    """Remove the sum, the concatenation or the split of one tensor."""
    return x


@rule(P.op(*ops_with(Trait.REDUCTION))("x", P.const("axes")), P.ReverseV2("x", P.const("axes")))
def remove_no_axes(b: RuleBuilder, x: Value, axes: Array) -> Value | None:
    """Remove a reduction or a reversal along no axis."""
    return None if axes.size else x


@rule(P.op("Cast", "Bitcast")("x"))
def remove_same_dtype(b: RuleBuilder, op: Operation, x: Value) -> Value | None:
    """Remove a cast to the dtype that a tensor has."""
    return x if x.dtype is not None and x.dtype is op.output.dtype else None
