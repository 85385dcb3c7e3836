"""Turning TensorArrays into tensor lists: the flow of an array becomes the list."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce

from tfg_ir.analysis.shapes.results import ShapeFacts
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.call_signatures import retype_outputs
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import INT32, VARIANT, DType, TensorType
from tfg_ir.ir.values import Value, behind_identities
from tfg_ir.ops.shapes.sizes import (
    UNKNOWN,
    NoAnswerError,
    Shape,
    declared,
    either_shape,
    same_shape,
)
from tfg_ir.rewrite.rewriter import Rewriter, morph
from tfg_ir.transforms.functionalize.tensor_arrays import TensorArray

_LIST = TensorType(VARIANT, ())


class ListConversion:
    """Takes all that it needs from the facts before any array changes."""

    def __init__(self, array: TensorArray, facts: ShapeFacts, rewriter: Rewriter) -> None:
        self._array, self._facts, self._rewriter = array, facts, rewriter
        self._dtype = array.source.attrs["dtype"]
        self._grows = array.source.attrs["dynamic_size"]
        written = [self._written_shape(op) for op in array.writes]
        self._shape = _refined(
            declared(array.source.attrs["element_shape"]),
            reduce(either_shape, written) if written else None,
        )
        self.dropped: list[Value] = []
        """The indices that an access to the whole list no longer reads."""
        self._in_order = set(filter(self._is_in_order, array.accesses))
        self._whole = set(filter(self._reaches_the_end, self._in_order))

    def run(self) -> None:
        array, rewriter = self._array, self._rewriter
        source, (size,) = array.source, array.source.inputs
        builder = Builder.beside(source)
        # The nodes that passed the handle on will pass the size, for their control tokens alone.
        source.outputs[0].type = TensorType(INT32, ())
        for value in (source.outputs[1], *(op.output for op in array.writes)):
            value.type = _LIST
        _retype(array.handles, INT32)
        _retype(array.flows, VARIANT)
        for op in array.accesses:
            self._convert(op)
        shape = self._shape_near(size, builder, self._shape)
        reserved = builder.TensorListReserve(
            shape, size, element_dtype=self._dtype, after=source.controls
        )
        reserved.type = _LIST
        assert reserved.op is not None
        rewriter.substitute(source, [size, reserved], reserved.op.token, reserved.op)

    def _convert(self, op: Operation) -> None:
        handle, *operands = op.inputs
        builder, dtype = Builder.beside(op), {"element_dtype": self._dtype}
        shaped = {**dtype, "shape_type": INT32}
        if op.is_a("TensorArrayCloseV3") or handle.op is not self._array.source:
            op.add_control(self._rewriter.token_for(handle, builder))
        if op.is_a("TensorArrayCloseV3"):
            morph(op, "NoOp", ())
            return
        items = operands.pop()

        def shape(given: Shape = None) -> Value:
            return self._shape_near(items, builder, _refined(self._shape, given))

        if op in self._whole:
            self.dropped.append(operands.pop(0))
            self._rewriter.keep_dependencies(op, self.dropped[-1:])
        match op.kind.name.removeprefix("TensorArray").removesuffix("V3"):
            case "Read":
                morph(op, "TensorListGetItem", [items, *operands, shape()], **dtype)
            case "Size":
                morph(op, "TensorListLength", [items])
            case "Gather":
                kind = "TensorListStack" if op in self._whole else "TensorListGather"
                morph(
                    op,
                    kind,
                    [items, *operands, shape(declared(op.attrs["element_shape"]))],
                    **dtype,
                )
            case "Concat":
                rest = declared(op.attrs["element_shape_except0"])
                element = shape(None if rest is None else (UNKNOWN, *rest))
                lengths = self._rewriter.const_near(items, builder, [], "int64")
                morph(op, "TensorListConcatV2", [items, element, lengths], **shaped)
            case "Write":
                growth = {"resize_if_index_out_of_bounds": True} if self._grows else {}
                morph(op, "TensorListSetItem", [items, *operands], **dtype, **growth)
            case "Scatter" if op not in self._whole:
                if self._grows and op not in self._in_order:
                    items = self._grown(items, operands[0], builder)
                morph(op, "TensorListScatterIntoExistingList", [items, *operands[::-1]], **dtype)
            case name:
                kind = "TensorListSplit" if name == "Split" else "TensorListFromTensor"
                morph(op, kind, [operands[0], shape(), *operands[1:]], **shaped)
                op.add_control(self._rewriter.token_for(items, builder))

    def _grown(self, items: Value, indices: Value, b: Builder) -> Value:
        """Return the list, long enough for these indices. Where a scatter itself extends a list,
        TensorFlow leaves empty tensors in the gaps, which a later gather does not make zeros."""
        zero, one = (self._rewriter.const_near(items, b, number) for number in (0, 1))
        length = b.Maximum(b.TensorListLength(items), b.AddV2(b.Max(indices, zero), one))
        grown: Value = b.TensorListResize(items, length)
        return grown

    def _written_shape(self, write: Operation) -> Shape:
        is_split = write.is_a("TensorArraySplitV3")
        shape = declared(self._facts.shape(write.inputs[1 if is_split else 2]))
        if write.is_a("TensorArrayWriteV3") or not shape:
            return shape
        return (UNKNOWN, *shape[1:]) if is_split else shape[1:]

    def _is_in_order(self, op: Operation) -> bool:
        """Return whether it gathers or scatters the elements 0, 1, 2 and so on."""
        if not op.is_a("TensorArrayGatherV3", "TensorArrayScatterV3"):
            return False
        facts, indices = self._facts, op.inputs[1].op
        if (known := facts.constant(op.inputs[1])) is not None:
            return bool(known.tolist() == list(range(known.size)))
        if indices is None or not indices.is_a("Range") or indices in self._rewriter.opaque:
            return False
        start, _, step = map(facts.elements, indices.inputs)
        return (start, step) == ((0,), (1,))

    def _reaches_the_end(self, op: Operation) -> bool:
        """Return whether an access that is in order takes every element."""
        facts, opaque, indices = self._facts, self._rewriter.opaque, op.inputs[1]
        size = None if self._grows else facts.elements(self._array.source.inputs[0])
        if (known := facts.constant(indices)) is not None:
            return size == (known.size,)
        assert indices.op is not None
        limit = indices.op.inputs[1]
        counter = behind_identities(limit, opaque).op
        if counter and counter.is_a("TensorArraySizeV3") and counter not in opaque:
            return counter.inputs[-1] is op.inputs[-1]
        return size is not None and facts.elements(limit) == size

    def _shape_near(self, near: Value, builder: Builder, shape: Shape) -> Value:
        sizes = -1 if shape is None else [n if isinstance(n, int) else -1 for n in shape]
        return self._rewriter.const_near(near, builder, sizes, "int32")


def _refined(shape: Shape, other: Shape) -> Shape:
    """Return what is known of a shape that fits both. If none does, a kernel will say so."""
    with suppress(NoAnswerError):
        return same_shape(shape, other)
    return shape


def _retype(ops: Iterable[Operation], dtype: DType) -> None:
    ops = list(ops)
    passed = [v for op in ops for v in (op.outputs[:1] if op.kind.has(Trait.MERGE) else op.outputs)]
    for value in passed:
        value.type = TensorType(dtype, ())
    changed = set(passed)
    for op in ops:
        retype_outputs(op, changed)
