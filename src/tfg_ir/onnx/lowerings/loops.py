"""While and For, as a Loop with a trip count and scan outputs wherever it can have them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

from tfg_ir.analysis.costs.trip_counts import Bound, bounds_of, source_of, step_of
from tfg_ir.analysis.effects import is_simple_kind
from tfg_ir.dialect.calls import FOR, WHILE, passed_operands
from tfg_ir.dialect.queries import data_arguments
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.traversal import backward_slice
from tfg_ir.ir.types import INT32, INT64
from tfg_ir.ir.values import Value
from tfg_ir.onnx.builder import Step
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import (
    Composite,
    Int,
    Lowered,
    OnnxValue,
    joined,
    parts_of,
    require,
    with_parts,
)
from tfg_ir.onnx.lowerings.complex import Complex
from tfg_ir.onnx.lowerings.control_flow import forms_of, truth
from tfg_ir.onnx.lowerings.list_forms import DenseList
from tfg_ir.onnx.lowerings.lists import last_index
from tfg_ir.onnx.table import Operands, lowers
from tfg_ir.ops.shapes.sizes import known_sizes
from tfg_ir.transforms.regions.forms import terminator

_WRITES = ("TensorListSetItem", "TensorListPushBack")
_NO_LIMIT = 2**62
"""A limit this large means "for ever", and the distance to it may overflow."""


@dataclass(eq=False)
class _Scan(Composite):
    """Stands in the body for a list that it only writes to, once, and keeps what it is given."""

    index: Int | None = None
    item: OnnxValue | None = None
    grows: bool = False
    is_in_order: bool = False
    """Whether the index is the iteration's number."""

    def set(self, index: Int, item: OnnxValue) -> Self:
        self.index, self.item = index, item
        return self

    def push(self, item: OnnxValue) -> Self:
        self.item = item
        return self

    def grown(self, index: Int) -> Self:
        self.grows = True
        return self


class _Loop:
    """Sorts a loop's variables into those that never change, counters, lists that become scan
    outputs, and the state that is carried."""

    def __init__(self, b: Converter, body: Block, condition: Block | None = None) -> None:
        self.b, self.body, self.condition = b, body, condition
        self.results = b.node.outputs
        self.initial = [b.lowered(value) for value in passed_operands(b.node)]
        arguments = data_arguments(body)
        self.variables: Sequence[Value] = arguments[len(arguments) - len(self.initial) :]
        self.tested: Sequence[Value] = data_arguments(condition) if condition else ()
        following = terminator(body).inputs
        self.unchanged = {k for k, x in enumerate(self.variables) if source_of(following[k]) is x}
        self.steps = {
            k: step
            for k, (x, start) in enumerate(zip(self.variables, self.initial))
            if isinstance(start, OnnxValue) and start.dtype in (INT32, INT64) and start.shape == ()
            if (step := step_of(x, following[k], self._integer))
        }
        self.scans = {k: _Scan() for k in range(len(self.initial)) if self._is_only_written(k)}

    def _integer(self, value: Value) -> int | None:
        fact = self.b.facts.fact(value)
        return fact.integer if fact.shape == () and fact.is_constant else None

    def _is_only_written(self, k: int) -> bool:
        last = terminator(self.body)
        if not isinstance(self.initial[k], DenseList):
            return False
        # A condition region hands each variable on, which is one use.
        if self.condition and self.tested[k].use_count > len(
            terminator(self.condition).inputs[1:2]
        ):
            return False
        value = self.variables[k]
        writes: list[Value] = []
        while value.use_count == 1:
            ((op, slot),) = value.uses
            if op is last:
                # Of writes to one place, only the last is worth keeping.
                return slot == k and len(writes) == 1 and self._integer(writes[0]) is None
            if slot == 0 and op.block is self.body and op.is_a(*_WRITES):
                writes.append(op.inputs[1] if op.is_a("TensorListSetItem") else value)
            elif not op.is_a("Identity") or op.block is not self.body:
                break
            value = op.output
        return False

    def is_fixed_limit(self, value: Value) -> bool:
        """Return whether a limit is the same in every iteration, and can give a trip count."""
        if (number := self._integer(value)) is not None:
            return abs(number) < _NO_LIMIT
        if value.block is not self.condition:
            return True
        roots = [value.op] if value.op else []
        ops = backward_slice(roots, lambda x: x.is_control or x.block is not self.condition)
        changing = {x for k, x in enumerate(self.tested) if k not in self.unchanged}
        read = [value, *(x for op in ops for x in op.inputs)]
        return changing.isdisjoint(read) and all(is_simple_kind(op.kind) for op in ops)

    def trip_count(self, bound: Bound) -> Int:
        """Return the iterations that one clause allows. It is negative if it is long past."""
        b, start = self.b, self.initial[self.tested.index(bound.counter)]
        limit = b.lowered(bound.limit)
        assert isinstance(start, OnnxValue)
        assert isinstance(limit, OnnxValue)
        (first,), (last,) = b.items(start), b.items(limit)
        distance = last - first if bound.step > 0 else first - last
        return (distance + (bound.is_inclusive + abs(bound.step) - 1)) // abs(bound.step)

    def _counter(self, k: int, number: Int) -> OnnxValue:
        b, start = self.b, self.initial[k]
        assert isinstance(start, OnnxValue)
        offset = b.tensor(number * self.steps[k], start.dtype)
        return offset + (start if start.array is None else int(start.array))

    def _widened(self, k: int) -> Lowered:
        """Return an initial value with only the sizes that hold in every iteration."""
        x, dims = self.initial[k], self.b.facts.fact(self.variables[k]).shape
        shape = None if dims is None else known_sizes(dims)
        if isinstance(x, OnnxValue):
            return x.with_shape(shape)
        if isinstance(x, Complex):
            return x.with_parts([part.with_shape(shape) for part in x.parts()])
        return x.with_parts([part.with_shape(None) for part in x.parts()])

    def run(
        self,
        count: Int | None,
        going: OnnxValue | None,
        leading: Callable[[OnnxValue], Sequence[OnnxValue]] = lambda number: (),
    ) -> list[Lowered]:
        """Add the Loop. With `going`, which is the first value of the condition, it tests that."""
        b, results = self.b, list(self.initial)
        if (isinstance(count, int) and count <= 0) or (going is not None and _is_false(going)):
            return results
        counters = [k for k in self.steps if going is None or not self.results[k].use_list]
        others = {*self.unchanged, *counters, *self.scans}
        carried = [k for k in range(len(results)) if k not in others]
        start = [self._widened(k) for k in carried]
        state, final = parts_of(start), list(start)

        def step(number: OnnxValue, parts: list[OnnxValue]) -> Step:
            given = dict(enumerate(self.initial)) | self.scans
            given |= zip(carried, with_parts(start, parts))
            given |= {k: self._counter(k, number) for k in self.steps}
            following = b.lower_body(self.body, [*leading(number), *given.values()])
            final[:] = joined(start, [following[k] for k in carried])
            goes_on = None
            if going is not None and self.condition is not None:
                goes_on = truth(b, b.lower_body(self.condition, following)[0])
            rows = [row for k in self.scans for row in self._rows(k, number)]
            passed = parts_of(joined([following[k] for k in carried], start))
            require(len(passed) == len(parts), "an optional gets its first value in its body")
            return goes_on, passed, rows

        outputs = b.loop(count, going, state, step)
        for k, value in zip(carried, with_parts(final, outputs[: len(state)])):
            results[k] = value
        exact = count if going is None else None
        if exact is not None:
            for k in counters:
                results[k] = self._counter(k, b.maximum(exact, 0))
        scanned = iter(outputs[len(state) :])
        for k in self.scans:
            results[k] = self._written(k, scanned, exact)
        return results

    def _rows(self, k: int, number: OnnxValue) -> list[OnnxValue]:
        """Return the scan outputs of a list: its item, and the index unless that is implied."""
        b, scan, items = self.b, self.scans[k], self.initial[k]
        assert isinstance(items, DenseList)
        assert scan.item is not None
        item = scan.item.with_shape(items.element)
        if scan.index is None:
            return [item]
        numbers = (number, b.cast(b.cast(number, INT32), INT64))
        scan.is_in_order = any(_is_same(scan.index, each) for each in numbers)
        return [item] if scan.is_in_order else [item, b.tensor(scan.index, INT64)]

    def _written(self, k: int, scanned: Iterator[OnnxValue], count: Int | None) -> DenseList:
        """Return a list with the scan outputs written to it."""
        b, scan, items, rows = self.b, self.scans[k], self.initial[k], next(scanned)
        assert isinstance(items, DenseList)
        is_whole = scan.is_in_order and _is_same(count, items.count)
        is_declared = items.declared is None or items.declared.array is None
        may_be_blank = None in (items.element or ()) and not isinstance(count, int)
        if may_be_blank and (not is_whole or is_declared or items.known.is_resized):
            # After no iteration, ONNX Runtime gives 0 for each size that it does not know.
            sizes = b.Where(b.tensor(b.size(rows, 0)) > 0, b.shape(rows), b.shape(items.rows))
            sizes = b.Concat([b.size(rows, 0)], b.slice(sizes, 0, 1), axis=0)
            rows = b.reshape(rows, sizes).with_shape([None, *(items.element or ())])
        else:
            may_be_blank = False
        if scan.index is None:
            written = items.extended(rows)
        elif scan.is_in_order:
            written = items.holding(rows, items.count) if is_whole else items.overwritten(rows)
        else:
            indices = next(scanned)
            written = (items.grown(last_index(b, indices)) if scan.grows else items).scatter(
                indices, rows
            )
        return replace(written, may_be_blank=may_be_blank and items.may_be_blank)


def _is_false(x: OnnxValue) -> bool:
    return x.array is not None and not x.array


def _is_same(x: Int | None, y: Int | None) -> bool:
    if isinstance(x, OnnxValue) and isinstance(y, OnnxValue):
        return x.origin is y.origin
    return isinstance(x, int) and isinstance(y, int) and x == y


@lowers(*forms_of(WHILE), of=Operands.ANY)
def while_(b: Converter, *_: object) -> list[Lowered]:
    condition, body = b.bodies()
    loop = _Loop(b, body, condition)
    predicate, *forwarded = terminator(condition).inputs
    require(forwarded in ([], [*loop.tested]), "its condition changes the loop's variables")
    going = truth(b, b.lower_body(condition, loop.initial)[0])
    steps = {loop.tested[k]: step for k, step in loop.steps.items()}
    clauses = bounds_of(predicate, steps.get) if b.facts.fact(predicate).shape == () else [None]
    bounds = [bound for bound in clauses if bound and loop.is_fixed_limit(bound.limit)]
    counts: list[Int] = []
    for count in map(loop.trip_count, bounds):
        if not any(_is_same(count, other) for other in counts):
            counts.append(count)
    least = reduce(b.minimum, counts) if counts else None
    return loop.run(least, None if len(bounds) == len(clauses) else going)


@lowers(*forms_of(FOR), of=Operands.ANY)
def for_(
    b: Converter, start: OnnxValue, limit: OnnxValue, delta: OnnxValue, *_: object
) -> list[Lowered]:
    (first,), (last,), (step,) = (b.items(x, 1) for x in (start, limit, delta))
    distance, stride = b.where(step < 0, first - last, last - first), b.maximum(step, 0 - step)
    count = (distance + stride - 1) // b.maximum(stride, 1)
    loop = _Loop(b, b.bodies()[0])
    return loop.run(count, None, lambda number: [b.cast(number * step + first, INT32)])
