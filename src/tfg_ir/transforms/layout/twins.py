"""Tensors that have a twin with the same elements and another order of axes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tfg_ir.analysis.effects import is_ref
from tfg_ir.dialect.builder import Builder
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import Shape
from tfg_ir.ir.values import Value, behind_identities
from tfg_ir.rewrite.budget import is_readable
from tfg_ir.rewrite.rewriter import Rewriter, add_copy, forward
from tfg_ir.transforms.layout.orders import Order, inverse, is_sorted, moves_nothing, without


class Layout(NamedTuple):
    """Where the channels are to go."""

    name: str
    order: Callable[[int], Order]
    """The transpose that puts them there, for a rank."""


class Twin(NamedTuple):
    value: Value
    order: Order


class Twins:
    """Makes the twins of one graph's tensors, and puts nodes on twins in the place of others."""

    def __init__(self, rewriter: Rewriter, layout: Layout) -> None:
        self.rewriter, self.layout = rewriter, layout
        self.moved: dict[Value, Twin] = {}
        """The tensors that are now transposes of their twins."""
        self._entering: dict[tuple[Value, Order], Value] = {}
        """The twins that are transposes."""
        self._spare: list[Operation | None] = []

    def finish(self) -> None:
        self.rewriter.erase_dead(self._spare)
        self.rewriter.finish()

    def array(self, value: Value) -> Array | None:
        """Return what a constant holds, behind any Identities, unless it is a huge splat."""
        tensor = self.rewriter.constant(behind_identities(value, self.rewriter.opaque))
        return tensor.numpy() if tensor is not None and is_readable(tensor) else None

    def is_plain(self, op: Operation) -> bool:
        """Return whether a reader of the node may read its inputs instead."""
        return not op.controls and self.rewriter.is_rewritable(op)

    # Inputs

    def of(self, value: Value, builder: Builder, order: Order) -> Value:
        """Return a tensor's twin in this order."""
        moved = self.moved.get(value)
        if moved is not None and moved.order == order:
            return moved.value
        twin = self._entering.get((value, order))
        if twin is None and moved is not None and len(moved.order) == len(order):
            further = tuple(inverse(moved.order)[axis] for axis in order)
            twin = self.transposed(
                moved.value, builder, further, _permuted(value.shape, moved.order)
            )
        twin = twin or self._stacked(value, builder, order)
        twin = twin or self.transposed(value, builder, order, value.shape)
        if not is_ref(value):
            self._entering[value, order] = twin
        return twin

    def _stacked(self, value: Value, builder: Builder, order: Order) -> Value | None:
        """Return the twin of a stack, if stacking along another axis gives it."""
        op = value.op
        if op is None or not op.is_a("Pack") or not self.is_plain(op) or value.use_count > 1:
            return None
        axis = op.attrs["axis"] % len(order)
        if not is_sorted(without(order, [axis])):
            return None
        return self.copy(op, builder, op.inputs, axis=order.index(axis)).output

    def broadcasts(self, value: Value, order: Order) -> bool:
        """Return whether an elementwise op keeps the order's rank, with this as an operand."""
        rank, shape = len(order), value.shape
        if (value in self.moved and len(self.moved[value].order) == rank) or shape == ():
            return True
        if shape is None:
            return (value, order) in self._entering
        return len(shape) == rank or (len(shape) < rank and None not in shape)

    def operand(self, value: Value, builder: Builder, order: Order) -> Value:
        """Return the twin of a tensor that `broadcasts`."""
        shape, rank = value.shape, len(order)
        if shape is None or (value in self.moved and len(self.moved[value].order) == rank):
            return self.of(value, builder, order)
        if all(size == 1 for size in shape):
            return value
        padded = [1] * (rank - len(shape)) + [size or 0 for size in shape]
        if (array := self.array(value)) is not None:
            return const_instead(value, builder, array.reshape(padded).transpose(order))
        if len(shape) == rank:
            return self.of(value, builder, order)
        if moves_nothing(tuple(padded), order):
            return self.reshaped(value, builder, [padded[axis] for axis in order])
        return self.of(self.reshaped(value, builder, padded), builder, order)

    def picked(self, value: Value, builder: Builder, rows: Sequence[int]) -> Value:
        """Return these rows of a tensor that has one for each axis."""
        array = self.array(value)
        if array is not None and array.ndim and len(array) > max(rows):
            return const_instead(value, builder, array[list(rows)])
        result: Value = builder.Gather(value, self.rewriter.const_near(value, builder, list(rows)))
        return result

    def reshaped(self, value: Value, builder: Builder, sizes: Sequence[int | None]) -> Value:
        """Return a tensor in a shape of which at most one size is unknown."""
        op = value.op
        if op is not None and op.is_a("Reshape") and self.is_plain(op):
            self._spare.append(op)
            value = op.inputs[0]
        listed = [-1 if size is None else size for size in sizes]
        result: Value = builder.Reshape(value, self.rewriter.const_near(value, builder, listed))
        return result

    def transposed(
        self, value: Value, builder: Builder, order: Order, shape: Shape = None
    ) -> Value:
        """Return a transpose, or a reshape if a tensor of this shape needs no more."""
        sizes = _permuted(shape, order)
        if sizes and moves_nothing(shape, order) and sizes.count(None) < 2 and 0 not in sizes:
            return self.reshaped(value, builder, sizes)
        listed = self.rewriter.const_near(value, builder, list(order))
        result: Value = builder.Transpose(value, listed)
        return result

    # Nodes

    def copy(
        self, op: Operation, builder: Builder, inputs: Sequence[Value], **attrs: Any
    ) -> Operation:
        return add_copy(builder, op, inputs, attrs, name=f"{builder.scope}{self.layout.name}")

    def replace(
        self,
        op: Operation,
        builder: Builder,
        inputs: Sequence[Value],
        order: Order = (),
        images: int = 1,
        attrs: Mapping[str, Any] | None = None,
    ) -> None:
        """Put a copy with these inputs in its place. Its first `images` outputs are twins."""
        self.hand_over(op, builder, self.copy(op, builder, inputs, **attrs or {}), order, images)

    def hand_over(
        self, op: Operation, builder: Builder, copy: Operation, order: Order = (), images: int = 1
    ) -> None:
        """Put a new node in its place, whose first `images` outputs are twins in this order."""
        rewriter, images = self.rewriter, 0 if is_sorted(order) else images
        is_exposed = not op.is_used or rewriter.is_protected(op)
        is_open = op not in rewriter.opaque
        for token in op.controls:
            copy.add_control(token)
        results = list(copy.outputs)
        for index, twin in enumerate(copy.outputs[:images]):
            # A reshape could not stand for a node that is fed a tensor of another shape.
            shape = _permuted(op.outputs[index].shape, order) if is_open else None
            results[index] = self.transposed(twin, builder, inverse(order), shape)
            if is_open:
                self.moved[results[index]] = Twin(twin, order)
        # Under its old name, a tensor has its old layout.
        bearer = copy if not images else results[0].op if len(results) == 1 else None
        if bearer is None and is_exposed:
            bearer = forward(builder, results)
            results = results if is_open else list(bearer.outputs)
        for old, new in zip(op.outputs, results):
            new.type = old.type
        self._spare += [value.op for value in op.inputs]
        self._spare += [v.op for v in results if not (is_exposed and v.op is bearer)]
        rewriter.substitute(op, results, copy.token, bearer)

    def surround(self, op: Operation, builder: Builder, order: Order) -> None:
        """Leave a node in its layout, but give its outputs twins, so that their readers move."""
        copy = self.copy(op, builder, op.inputs)
        twins = [self.transposed(value, builder, order) for value in copy.outputs]
        self.hand_over(op, builder, forward(builder, twins), order, len(twins))


def _permuted(shape: Shape, order: Order) -> Shape:
    fits = shape is not None and len(shape) == len(order)
    return tuple(shape[axis] for axis in order) if shape is not None and fits else None


def const_instead(old: Value, builder: Builder, value: object) -> Value:
    """Return a constant with the control inputs of `old`, which is a Const behind Identities."""
    constant, op = builder.const(value, old.dtype), old.op
    while op is not None and constant.op is not None:
        for token in op.controls:
            constant.op.add_control(token)
        op = op.inputs[0].op if op.inputs else None
    return constant
