"""Evaluating a loop's body into sums over its inputs and states."""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from contextlib import suppress
from functools import reduce
from itertools import accumulate, pairwise
from operator import add
from typing import NamedTuple

import numpy as np

from tfg_ir.analysis.costs.trip_counts import source_of, step_of
from tfg_ir.analysis.shapes import ShapeFacts
from tfg_ir.dialect.queries import data_arguments
from tfg_ir.errors import EvaluationError
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array, Tensor
from tfg_ir.ir.traversal import topological_order
from tfg_ir.ir.types import BOOL, FLOAT16, FLOAT32, INT32
from tfg_ir.ir.values import Value, behind_identities, constant_of
from tfg_ir.ops.callbacks import attribute_arguments
from tfg_ir.ops.kernels.slicing import strided_slice, take_slice
from tfg_ir.rewrite.budget import is_readable
from tfg_ir.transforms.recurrent.affine import Atom, NoMatchError, Sum, require
from tfg_ir.transforms.regions.forms import terminator
from tfg_ir.transforms.rules.shared import holds_only

_ANY_BATCH = 2**30 + 1
# Which operand is the counter, and whether the result is true past an example's length.
_COMPARISONS = {
    "Less": (0, False),
    "Greater": (1, False),
    "GreaterEqual": (0, True),
    "LessEqual": (1, True),
}


class Mask(NamedTuple):
    """Which examples take a step."""

    source: Value
    """The length of each example, or a sequence of flags."""
    is_inverted: bool
    rank: int


def producer(value: Value, opaque: Container[Operation], *kinds: str) -> Operation | None:
    """Return the node that computes a value, if it is one of these ops."""
    op = behind_identities(value, opaque).op
    return op if op is not None and op.is_a(*kinds) and op not in opaque else None


def _takes_one_row(op: Operation) -> bool:
    """Return whether the node is `x[i]`, for the `i` that its second input holds."""
    if not op.is_a("StridedSlice") or op.attrs["shrink_axis_mask"] != 1:
        return False
    strides = constant_of(op.inputs[3])
    if strides is None or op.attrs["ellipsis_mask"] or op.attrs["new_axis_mask"]:
        return False
    rest = 2**strides.size - 2
    is_whole = all(op.attrs[mask] & rest == rest for mask in ("begin_mask", "end_mask"))
    return is_whole and not op.attrs["begin_mask"] & 1 and bool((strides.numpy() == 1).all())


def takes_last_row(op: Operation, facts: ShapeFacts) -> bool:
    """Return whether the node is `x[-1]`."""
    return _takes_one_row(op) and (facts.elements(op.inputs[1]) or ())[:1] == (-1,)


class Body:
    """What is known of one iteration of a While in region form."""

    def __init__(self, loop: Operation, facts: ShapeFacts, opaque: Container[Operation]) -> None:
        self.facts, self.opaque = facts, opaque
        self.condition, self.block = (region.block for region in loop.regions)
        self.variables, self.tested = data_arguments(self.block), data_arguments(self.condition)
        self.following = terminator(self.block).inputs
        require(terminator(self.condition).inputs[1:] in ([], (), self.tested))
        self.unchanged: dict[Value, Value] = {}
        self.counters: set[Value] = set()
        """Those that hold the iteration's number, in the condition and in the body."""
        self.sums: dict[Value, Sum] = {}
        self.states: dict[int, Atom] = {}
        self.mask: Mask | None = None
        """The one that every Select follows."""
        self.batches: list[Hashable] = []
        """The number of rows of each matrix that is not a state or a step of an input."""
        self.inputs: dict[Value, Value] = {}
        """The step that the body reads of each sequence."""
        self._masks: dict[Value, Mask] = {}
        for k, initial in enumerate(loop.inputs):
            self._add_variable(k, initial)
        for op in topological_order(self.block):
            with suppress(NoMatchError, EvaluationError):
                self._evaluate(op)

    def _add_variable(self, k: int, initial: Value) -> None:
        variable, following = self.variables[k], self.following[k]
        if source_of(following) is variable:
            self.unchanged |= {variable: initial, self.tested[k]: initial}
        elif self.integer(initial) == 0 and step_of(variable, following, self.integer) == 1:
            self.counters |= {variable, self.tested[k]}
        elif initial.dtype in (FLOAT16, FLOAT32):
            width = self._width(initial) or self._width(following)
            if width and len(self.dims(initial)) == 2:
                self.states[k] = Atom("State", width, source=initial)
                self.sums[variable] = self.states[k].whole.sum

    # Values from outside

    def dims(self, value: Value) -> tuple[Hashable, ...]:
        return self.facts.dims(value) or ()

    def _width(self, value: Value) -> int | None:
        dims = self.dims(value)
        return dims[1] if len(dims) == 2 and isinstance(dims[1], int) else None

    def integer(self, value: Value) -> int | None:
        fact = self.facts.fact(value)
        return fact.integer if fact.shape == () and fact.is_constant else None

    def resolved(self, value: Value) -> Value:
        value = behind_identities(value, self.opaque)
        return behind_identities(self.unchanged.get(value, value), self.opaque)

    def is_outside(self, value: Value) -> bool:
        return value.block not in (self.block, self.condition)

    def producer(self, value: Value, *kinds: str) -> Operation | None:
        return producer(self.resolved(value), self.opaque, *kinds)

    def is_counter(self, value: Value) -> bool:
        return self.resolved(value) in self.counters

    def _tensor(self, value: Value) -> Tensor | None:
        return constant_of(self.resolved(value), self.opaque)

    def constant(self, value: Value) -> Array:
        tensor = self._tensor(value)
        if tensor is None or not is_readable(tensor):
            raise NoMatchError
        return tensor.numpy()

    def is_zeros(self, value: Value) -> bool:
        return holds_only(value, 0, self.producer, self._tensor)

    def _sequence(self, op: Operation) -> Value | None:
        """Return the tensor from outside of which the node takes the iteration's row."""
        if op.is_a("TensorListGetItem") and self.is_counter(op.inputs[1]):
            made = self.producer(op.inputs[0], "TensorListFromTensor")
            return made.inputs[0] if made and self.is_outside(made.output) else None
        if op.is_a("GatherV2") and self.is_counter(op.inputs[1]):
            is_row = self.integer(op.inputs[2]) == 0
        else:
            begin = self.producer(op.inputs[1], "Pack") if _takes_one_row(op) else None
            is_row = begin is not None and self.is_counter(begin.inputs[0])
        source = self.resolved(op.inputs[0]) if is_row else None
        return source if source is not None and self.is_outside(source) else None

    # Values inside

    def sum_of(self, value: Value) -> Sum:
        if (found := self.sums.get(self.resolved(value))) is None:
            raise NoMatchError
        return found

    def _operands(self, values: Sequence[Value]) -> list[Sum]:
        """Return the operands of an elementwise op. A constant must be the same in every row."""
        known = [self.sums.get(self.resolved(value)) for value in values]
        widths = {each.width for each in known if each}
        require(len(widths) == 1)
        (width,) = widths
        return [each or self._row(value, width) for each, value in zip(known, values)]

    def _row(self, value: Value, width: int) -> Sum:
        dims = self.facts.dims(value)
        require(dims is not None and len(dims) <= 2 and dims[-1:] in ((), (1,), (width,)))
        self.batches += self.dims(value)[:-1]
        if self.is_zeros(value):
            return Sum.filled(width, 0)
        rows = np.atleast_2d(self.constant(value))
        require(rows.size and (rows == rows[0]).all() and np.isfinite(rows[0]).all())
        return Sum.filled(width, rows[0])

    def _matrix(self, value: Value) -> Array:
        return self.constant(value).astype(np.float32, copy=False)

    def _evaluate(self, op: Operation) -> None:
        if (sequence := self._sequence(op)) is not None:
            self._read(sequence, op.output)
        elif op.outputs and op.outputs[0].dtype is BOOL:
            self._masks[op.outputs[0]] = self._mask(op)
        else:
            self.sums.update(zip(op.outputs, self._sums(op)))

    def _read(self, sequence: Value, step: Value) -> None:
        dims = self.dims(sequence)
        if step.dtype is BOOL:
            require(len(dims) == 2 or dims[2:] == (1,))
            self.batches.append(dims[1])
            self._masks[step] = Mask(sequence, False, len(dims) - 1)
        elif step.dtype in (FLOAT16, FLOAT32) and len(dims) == 3 and (width := self._width(step)):
            self.inputs[sequence] = step
            self.sums[step] = Atom("Input", width, source=sequence).whole.sum

    def _mask_of(self, value: Value) -> Mask:
        if (found := self._masks.get(self.resolved(value))) is None:
            raise NoMatchError
        return found

    def _mask(self, op: Operation) -> Mask:
        if op.kind.name in _COMPARISONS:
            slot, is_inverted = _COMPARISONS[op.kind.name]
            lengths = self.resolved(op.inputs[1 - slot])
            require(self.is_counter(op.inputs[slot]) and lengths.dtype is INT32)
            require(len(self.dims(lengths)) == 1)
            require(self.is_outside(lengths) or constant_of(lengths) is not None)
            return Mask(lengths, is_inverted, 1)
        require(op.inputs)
        mask = self._mask_of(op.inputs[0])
        if op.is_a("LogicalNot"):
            return mask._replace(is_inverted=not mask.is_inverted)
        if op.is_a("Tile"):
            require(mask.rank == 2 and (self.facts.elements(op.inputs[1]) or ())[:1] == (1,))
        else:
            require(op.is_a("ExpandDims", "Reshape") and mask.rank == 1)
            require(self._width(op.output) == 1)
        return mask._replace(rank=2)

    def _sums(self, op: Operation) -> list[Sum]:
        name, inputs = op.kind.name, op.inputs
        match name:
            case "Add" | "AddV2" | "AddN" | "BiasAdd":
                return [reduce(add, self._operands(inputs))]
            case "Sub" | "Mul" | "RealDiv":
                x, y = self._operands(inputs)
                if name == "RealDiv":
                    require(not y.terms and y.bias.all())
                    return [x.scaled(1 / y.bias)]
                return [x - y if name == "Sub" else x * y]
            case "Neg":
                return [self.sum_of(inputs[0]).scaled(-1)]
            case "MatMul":
                x, matrix = self.sum_of(inputs[0]), self._matrix(inputs[1])
                require(not op.attrs["transpose_a"])
                return [x @ (matrix.T if op.attrs["transpose_b"] else matrix)]
            case "Elu" | "Relu" | "Sigmoid" | "Softsign" | "Tanh":
                return [self.sum_of(inputs[0]).through(name)]
            case "LeakyRelu":
                return [self.sum_of(inputs[0]).through(name, op.attrs["alpha"])]
            case "_HardSigmoid":
                x = self.sum_of(inputs[0]).scaled(op.attrs["alpha"])
                return [_clipped(x + Sum.filled(x.width, op.attrs["beta"]), 1)]
            case "Relu6":
                return [_clipped(self.sum_of(inputs[0]), 6)]
            case "Minimum" | "Maximum":
                return [_bounded(name, *sorted(self._operands(inputs), key=lambda x: not x.terms))]
            case "ClipByValue":
                x, low, high = self._operands(inputs)
                return [_bounded("Maximum", _bounded("Minimum", x, high), low)]
            case "Select" | "SelectV2":
                return [self._selected(op)]
            case "ConcatV2":
                require(self.integer(inputs[-1]) in (1, -1))
                return [Sum.concatenated([self.sum_of(value) for value in inputs[:-1]])]
            case "Split" | "SplitV":
                whole, axis = (inputs[1], inputs[0]) if name == "Split" else (inputs[0], inputs[2])
                require(self.integer(axis) in (1, -1))
                return _split(self.sum_of(whole), [self._width(y) or 0 for y in op.outputs])
            case "Slice" | "StridedSlice":
                return [self._sliced(op)]
            case "LSTMBlockCell":
                return self._lstm_cell(op)
            case "GRUBlockCell":
                return self._gru_cell(op)
        raise NoMatchError

    def _selected(self, op: Operation) -> Sum:
        """Return a `Select` of what an example gets if it takes the step, and if it does not."""
        mask, operands = self._mask_of(op.inputs[0]), self._operands(op.inputs[1:])
        # Select applies a vector to the rows, and SelectV2 to the columns.
        require(mask.rank == 2 or op.is_a("Select"))
        require(self._width(op.output) == operands[0].width)
        require(self.mask is None or self.mask.source is mask.source)
        self.mask = mask
        return Atom(
            "Select", operands[0].width, operands[:: -1 if mask.is_inverted else 1]
        ).whole.sum

    def _sliced(self, op: Operation) -> Sum:
        """Apply a slice to the numbers of the columns, to see which it takes."""
        x, bounds = self.sum_of(op.inputs[0]), [self.constant(value) for value in op.inputs[1:]]
        rows = next((n for n in self.dims(op.inputs[0])[:1] if isinstance(n, int)), _ANY_BATCH)
        numbers = np.broadcast_to(np.arange(x.width), (rows, x.width))
        if op.is_a("Slice"):
            taken = take_slice(numbers, *bounds)
        else:
            require((bounds[2] == 1).all() and not op.attrs["new_axis_mask"])
            masks = attribute_arguments(strided_slice, op.attrs.__getitem__)
            taken = strided_slice(numbers, *bounds, **masks)
        require(taken.ndim == 2 and len(taken) == rows and taken.size)
        return x.columns(int(taken[0, 0]), int(taken[0, -1]) + 1)

    def _dense(self, x: Sum, h: Sum, weights: Value, bias: Value) -> Sum:
        product = Sum.concatenated([x, h]) @ self._matrix(weights)
        return product + self._row(bias, product.width)

    def _lstm_cell(self, op: Operation) -> list[Sum]:
        x, c, h = map(self.sum_of, op.inputs[:3])
        require(op.attrs["cell_clip"] <= 0)
        i, g, f, o = _split(self._dense(x, h, op.inputs[3], op.inputs[7]), [h.width] * 4)
        wci, wcf, wco = (
            self._row(value, h.width) if op.attrs["use_peephole"] else Sum.filled(h.width, 0)
            for value in op.inputs[4:7]
        )
        f += Sum.filled(h.width, op.attrs["forget_bias"])
        i, f, g = (
            (i + c * wci).through("Sigmoid"),
            (f + c * wcf).through("Sigmoid"),
            g.through("Tanh"),
        )
        c = i * g + f * c
        o, activated = (o + c * wco).through("Sigmoid"), c.through("Tanh")
        return [i, c, f, o, g, activated, o * activated]

    def _gru_cell(self, op: Operation) -> list[Sum]:
        x, h = map(self.sum_of, op.inputs[:2])
        gates = self._dense(x, h, op.inputs[2], op.inputs[4]).through("Sigmoid")
        reset, update = _split(gates, [h.width] * 2)
        candidate = self._dense(x, reset * h, op.inputs[3], op.inputs[5]).through("Tanh")
        return [reset, update, candidate, update * (h - candidate) + candidate]


def _split(x: Sum, widths: Sequence[int]) -> list[Sum]:
    require(sum(widths) == x.width)
    return [x.columns(*span) for span in pairwise(accumulate(widths, initial=0))]


def _clipped(x: Sum, limit: float) -> Sum:
    return x.scaled(1 / limit).through("HardSigmoid").scaled(limit)


def _bounded(kind: str, x: Sum, bound: Sum) -> Sum:
    """Return a Minimum or a Maximum with a number. The pair that clips from 0 is a HardSigmoid."""
    require(not bound.terms and (bound.bias == bound.bias[0]).all())
    number, inner = float(bound.bias[0]), x.only
    if kind == "Minimum":
        is_clip = inner and inner.atom.kind == "Relu" and number > 0
        return _clipped(inner.operands[0], number) if inner and is_clip else x.through(kind, number)
    require(number == 0)
    if inner and inner.atom.kind == "Minimum" and inner.atom.alpha > 0:
        return _clipped(inner.operands[0], inner.atom.alpha)
    return x.through("Relu")
