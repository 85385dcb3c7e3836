"""Replacing one loop by the layers that it runs."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from tfg_ir.analysis.shapes import ShapeFacts
from tfg_ir.dialect.builder import Builder
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.transforms.recurrent.affine import Atom, Columns, NoMatchError, Sum, require
from tfg_ir.transforms.recurrent.body import Body, takes_last_row
from tfg_ir.transforms.recurrent.cells import Cell, find_cells
from tfg_ir.transforms.recurrent.op import RECURRENT, per_direction
from tfg_ir.transforms.recurrent.steps import Steps

_MAX_STATES = 64


def replace_loop(loop: Operation, rewriter: Rewriter, facts: ShapeFacts) -> None:
    """Replace a While, or raise `NoMatchError` and leave the graph as it was."""
    require(loop.block is not None and not rewriter.is_protected(loop))
    require(rewriter.is_rewritable(loop) and rewriter.effects.is_removable(loop))
    require(not rewriter.is_in_frame(loop))
    body = Body(loop, facts, rewriter.opaque)
    require(body.inputs and 0 < len(body.states) <= _MAX_STATES)
    with Builder.beside(loop) as b:
        layers = _Layers(body, b)
        results = [
            layers.result(loop, k) if y.use_list else None for k, y in enumerate(loop.outputs)
        ]
    bypassed = [
        op
        for old, new in zip(loop.outputs, results)
        if new in layers.lists
        for op in _read_directly(old, *layers.lists[new], body, rewriter)
    ]
    rewriter.replace(loop, results, b)
    rewriter.erase_dead(bypassed)


def _read_directly(
    items: Value, rows: Value, last: Value | None, body: Body, rewriter: Rewriter
) -> Iterator[Operation]:
    """Give the readers of a stacked list its rows, or the final state that is the last of them.
    Yield the nodes that this bypasses."""

    def is_plain(op: Operation) -> bool:
        return not op.controls and op not in rewriter.opaque

    for stack in list(items.users):
        if stack.is_a("TensorListStack") and is_plain(stack):
            for op in list(stack.output.users):
                if last is not None and takes_last_row(op, body.facts) and is_plain(op):
                    rewriter.redirect(op.output, last)
                    yield op
            rewriter.redirect(stack.output, rows)
            yield stack


class _Layers:
    """The nodes that compute what a loop's variables hold after it."""

    def __init__(self, body: Body, b: Builder) -> None:
        self._body, self._b = body, b
        self._following = dict(self._next_states())
        cells = list(find_cells(self._following))
        read = [x for cell in cells for x in cell.inputs if x.atom.kind == "Input"]
        require(read)
        sequence = _source(read[0].atom)
        self._dtype = sequence.dtype
        self._batch = self._find_batch(sequence)
        self._steps = Steps(body, sequence, b)
        self._outputs: dict[Columns, Value] = {}
        """The sequence of each hidden state."""
        self._finals: dict[Columns, Value] = {}
        self.lists: dict[Value, tuple[Value, Value | None]] = {}
        """The rows of each list that was made, and the last row if that is at hand."""
        while ready := [cell for cell in cells if all(map(self._is_at_hand, cell.inputs))]:
            for cell in ready:
                cells.remove(cell)
                self._add(cell)
        require(self._outputs)

    def _unmasked(self, x: Sum) -> tuple[Sum, Sum | None]:
        """Return what an example gets if it takes a step, and what it gets otherwise."""
        if (only := x.only) and only.atom.kind == "Select":
            taken, skipped = only.operands
            return taken, skipped
        return x, None

    def _next_states(self) -> Iterator[tuple[Columns, Sum]]:
        """Yield the next value of each state. One variable may hold several side by side."""
        body = self._body
        for k, state in body.states.items():
            whole = body.sums.get(body.resolved(body.following[k]))
            if whole is None or whole.width != state.width:
                continue
            for outer in _parts(state.whole, whole):
                taken, skipped = self._unmasked(whole.columns(outer.start, outer.stop))
                if skipped.equals(outer.sum) if skipped else body.mask is None:
                    for part in _parts(outer, taken):
                        yield part, taken.columns(part.start - outer.start, part.stop - outer.start)

    def _find_batch(self, sequence: Value) -> Hashable:
        """Return the size of the batch. Only an initial state may be broadcast to it."""
        body = self._body

        def batch_of(x: Value) -> Hashable:
            stated = body.dims(body.inputs[x])[0]
            return stated if isinstance(stated, int) else body.dims(x)[1]

        batch, whole = batch_of(sequence), [batch_of(x) for x in body.inputs]
        if body.mask is not None:
            whole += body.dims(body.mask.source)[:2][-1:]
        require(batch != 0 and (batch == 1 or 1 not in whole))
        states = [body.dims(_source(state))[0] for state in body.states.values()]
        require(batch != 1 or all(n == 1 for n in (*whole, *states, *body.batches)))
        return batch

    def _hidden_state(self, x: Sum) -> Columns | None:
        return next((h for h in self._outputs if self._following[h].equals(x)), None)

    def _is_at_hand(self, x: Columns) -> bool:
        return x.atom.kind == "Input" or self._layer_read(x) is not None

    def _layer_read(self, x: Columns) -> Columns | None:
        """Return the hidden state whose next value a later cell reads."""
        return self._hidden_state(self._unmasked(x.opened)[0])

    def _narrowed(self, whole: Value, x: Columns, rank: int) -> Any:
        if x == x.atom.whole:
            return whole
        return self._b.Slice(whole, [0] * (rank - 1) + [x.start], [-1] * (rank - 1) + [x.width])

    def _joined(self, parts: Sequence[Value]) -> Any:
        return parts[0] if len(parts) == 1 else self._b.ConcatV2(parts, -1)

    def _input(self, x: Columns) -> Any:
        if (h := self._layer_read(x)) is not None:
            return self._outputs[h]
        return self._narrowed(self._steps.given(_source(x.atom)), x, 3)

    def _initial(self, state: Columns) -> Any:
        b, body, source = self._b, self._body, _source(state.atom)
        # Keras gets its zeros from a trial step, which need not be kept for that.
        is_zero = self._starts_at_zero(state)
        initial = b.const(0, self._dtype) if is_zero else self._narrowed(source, state, 2)
        if is_zero or body.dims(source)[0] == 1 != self._batch:
            batch = b.GatherV2(b.Shape(next(iter(body.inputs))), 1, 0)
            return b.BroadcastTo(initial, b.Pack([batch, state.width]))
        return initial

    def _starts_at_zero(self, state: Columns) -> bool:
        return self._body.is_zeros(_source(state.atom))

    def _add(self, cell: Cell) -> None:
        b, (h, *_) = self._b, cell.states
        weights = [cell.matrix(cell.inputs), cell.matrix([h]), cell.bias(), cell.peepholes]
        w, r, bias, *peepholes = (b.const(x[None], self._dtype) for x in weights if x is not None)
        first_h, first_c, *_ = [
            [] if self._starts_at_zero(state) else [b.ExpandDims(self._initial(state), 0)]
            for state in cell.states
        ] + [[]]
        names, alphas = zip(*cell.activations)
        y, *_ = b.call(
            RECURRENT,
            self._joined([self._input(x) for x in cell.inputs]),
            *(w, r, bias, self._steps.lengths, first_h, first_c, peepholes),
            cell=cell.kind,
            direction="forward",
            activations=list(names),
            alphas=list(alphas),
            linear_before_reset=cell.reset_bias is not None,
        )
        ((self._outputs[h], *finals),) = per_direction(b, y.op)
        self._finals.update(zip(cell.states, finals))

    def result(self, loop: Operation, k: int) -> Any:
        """Return what a variable holds after the loop."""
        body, b, initial = self._body, self._b, loop.inputs[k]
        if body.variables[k] in body.unchanged:
            return initial
        if body.variables[k] in body.counters:
            require(not self._steps.may_stop_early and body.dims(initial) == ())
            return b.Cast(self._steps.total, DstT=initial.dtype)
        if k not in body.states:
            return self._list(initial, body.variables[k], body.following[k])
        parts = [part for part in self._following if part.atom is body.states[k]]
        require(sum(part.width for part in parts) == body.states[k].width)
        return self._joined([self._final(part) for part in parts])

    def _final(self, state: Columns) -> Any:
        """Return the last value of a cell's state, or of a variable that follows a hidden state."""
        if state in self._finals:
            return self._finals[state]
        h = self._hidden_state(self._following[state])
        if h is None:
            raise NoMatchError
        if self._starts_at_zero(h) and self._starts_at_zero(state):
            return self._finals[h]
        if self._body.mask is not None:
            return self._steps.last_or(self._finals[h], self._initial(state))
        has_run = self._b.Greater(self._steps.total, 0)
        return self._b.SelectV2(has_run, self._finals[h], self._initial(state))

    def _list(self, initial: Value, variable: Value, following: Value) -> Any:
        """Return a list that each iteration writes its own element of, or the only one."""
        body, b, steps = self._body, self._b, self._steps
        made = body.producer(initial, "TensorListReserve")
        write = body.producer(following, "TensorListSetItem")
        if made is None or write is None or body.resolved(write.inputs[0]) is not variable:
            raise NoMatchError
        index, length = write.inputs[1], steps.size(made.inputs[1])
        rows, last = self._written(body.sum_of(write.inputs[2]))
        if body.is_counter(index):
            is_empty = length == 0 and write.attrs["resize_if_index_out_of_bounds"]
            require(length == steps.count or (is_empty and not steps.may_stop_early))
        else:
            require(body.integer(index) == 0 and length == 1 and not steps.may_stop_early)
            # After no iteration the element is not set, and reads as zeros.
            if last is None:
                last = b.Sum(b.StridedSlice(rows, [-1], [0], [1], end_mask=1), 0)
            elif not self._is_blank_without_steps(write):
                last = b.SelectV2(b.Greater(steps.total, 0), last, b.const(0, self._dtype))
            rows = b.ExpandDims(last, 0)
        items = b.TensorListFromTensor(rows, made.inputs[0])
        self.lists[items] = rows, last
        return items

    def _is_blank_without_steps(self, write: Operation) -> bool:
        """Return whether the last row is zeros after no iteration, as an unset element is."""
        taken, skipped = self._unmasked(self._body.sum_of(write.inputs[2]))
        state = skipped.only if skipped else self._hidden_state(taken)
        return isinstance(self._steps.count, int) or bool(state and self._starts_at_zero(state))

    def _written(self, item: Sum) -> tuple[Value, Value | None]:
        """Return what every iteration writes, and the last of that if a final state holds it."""
        taken, skipped = self._unmasked(item)
        if (h := self._hidden_state(taken)) is None:
            raise NoMatchError
        y = self._outputs[h]
        if skipped is None:
            require(self._body.mask is None)
            return y, self._finals[h]
        if skipped.is_zero:
            return self._steps.with_zeros(y), None
        state = skipped.only
        if (
            state not in self._following
            or state is None
            or not self._following[state].equals(taken)
        ):
            raise NoMatchError
        return self._steps.with_repeats(y, self._initial(state)), self._final(state)


def _source(atom: Atom) -> Value:
    assert atom.source is not None
    return atom.source


def _parts(state: Columns, following: Sum) -> list[Columns]:
    """Split a state where its next value is a concatenation."""
    starts = sorted({0, *(term.offset for term in following.terms), state.width})
    return [state.narrowed(*span) for span in pairwise(starts)]
