"""The two forms that a tensor list takes in ONNX: one tensor, or else a sequence."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from tfg_ir.analysis.shapes.list_facts import ListShape
from tfg_ir.ir.types import BOOL, INT64, DType
from tfg_ir.onnx.builder import Step
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Composite, Int, OnnxValue, require
from tfg_ir.onnx.lowerings.indexing import scatter_rows
from tfg_ir.ops.shapes.sizes import known_sizes


@dataclass(frozen=True, eq=False)
class TensorList(Composite, ABC):
    """A `spec` is an `element_shape`: a vector with -1 for each unknown size, or a scalar -1."""

    b: Converter
    known: ListShape
    declared: OnnxValue | None
    """The spec that it was made with, unless control flow has lost it."""

    @property
    def element(self) -> tuple[int | None, ...] | None:
        return None if self.known.element is None else known_sizes(self.known.element)

    def joined(self, other: Composite) -> Self:
        require(type(other) is type(self), "it merges lists whose elements differ in shape")
        assert isinstance(other, TensorList)
        mine, theirs = self.declared, other.declared
        is_same = mine is not None and theirs is not None and mine.origin is theirs.origin
        return self if is_same else replace(self, declared=None)

    @abstractmethod
    def length(self) -> Int: ...

    @abstractmethod
    def get(self, index: Int, spec: OnnxValue) -> OnnxValue: ...

    @abstractmethod
    def set(self, index: Int, item: OnnxValue) -> Self: ...

    @abstractmethod
    def push(self, item: OnnxValue) -> Self: ...

    @abstractmethod
    def resized(self, length: Int) -> Self: ...

    @abstractmethod
    def stack(self, spec: OnnxValue, indices: OnnxValue | None = None) -> OnnxValue: ...

    @abstractmethod
    def concat(self, spec: OnnxValue) -> tuple[OnnxValue, OnnxValue]:
        """Return the elements joined along their first axis, and the length of each."""

    @abstractmethod
    def scatter(self, indices: OnnxValue, rows: OnnxValue) -> Self: ...

    @abstractmethod
    def add(self, other: Self) -> Self: ...

    @abstractmethod
    def zeros_like(self) -> Self: ...

    def grown(self, index: Int) -> Self:
        """Return the list with room for this index."""
        return self.resized(self.b.maximum(self.length(), index + 1))


def _blank_sizes(b: Converter, known: ListShape, spec: OnnxValue) -> list[Int] | OnnxValue:
    """Return the shape of an element that is not set, with 1 for each size that is yet unknown."""
    has_rank = spec.shape is not None and spec.rank == 1
    if known.element is None:
        return b.Abs(b.cast(spec, INT64)) if has_rank else []
    given = b.items(spec, len(known.element)) if has_rank else [-1] * len(known.element)
    return [n if isinstance(n, int) else _abs(b, m) for n, m in zip(known.element, given)]


def _abs(b: Converter, size: Int) -> Int:
    return abs(size) if isinstance(size, int) else b.Abs(size)


def reserved(b: Converter, known: ListShape, spec: OnnxValue, n: Int, dtype: DType) -> TensorList:
    """Return a list of `n` elements that are not set."""
    sizes = _blank_sizes(b, known, spec)
    if known.is_uniform and known.element is not None and isinstance(sizes, list):
        is_blank = not all(isinstance(size, int) for size in known.element)
        return DenseList(b, known, spec, b.zeros([n, *sizes], dtype), is_blank, n)
    blank = b.zeros(sizes, dtype)
    return SequenceList(
        b, known, spec, _tabulated(b, n, lambda _: blank, blank), b.zeros([n], BOOL)
    )


def from_rows(b: Converter, known: ListShape, spec: OnnxValue, rows: OnnxValue) -> TensorList:
    if known.is_uniform and known.element is not None:
        return DenseList(b, known, spec, rows, False, None)
    return from_items(b, known, spec, b.size(rows, 0), lambda i: b.Gather(rows, i), rows.dtype)


def from_items(
    b: Converter,
    known: ListShape,
    spec: OnnxValue,
    count: Int,
    item: Callable[[OnnxValue], OnnxValue],
    dtype: DType,
) -> SequenceList:
    items = _tabulated(b, count, item, b.zeros(_blank_sizes(b, known, spec), dtype))
    return SequenceList(b, known, spec, items, b.full([count], True, BOOL))


@dataclass(frozen=True, eq=False)
class DenseList(TensorList):
    """The elements as the rows of one tensor. Those that are not set are zeros."""

    rows: OnnxValue
    may_be_blank: bool
    """Until the first write, a size that only the elements will tell is 1, and is broadcast."""
    count: Int | None
    """The length, where that is at hand without measuring the rows."""

    def parts(self) -> Sequence[OnnxValue]:
        return [self.rows]

    def with_parts(self, parts: Sequence[OnnxValue]) -> Self:
        count = self.known.length if isinstance(self.known.length, int) else None
        return replace(self.holding(parts[0], count), may_be_blank=None in (self.element or ()))

    def holding(self, rows: OnnxValue, count: Int | None) -> Self:
        """Return a list of these rows, whose sizes are those of the elements."""
        length = count if isinstance(count, int) else self.known.length
        rows = rows.with_shape([length, *(self.element or ())])
        return replace(self, rows=rows, may_be_blank=False, count=count)

    def length(self) -> Int:
        return self.b.size(self.rows, 0) if self.count is None else self.count

    def fitted(self, like: OnnxValue) -> OnnxValue:
        """Return the rows, ready to be given those of `like`."""
        if not self.may_be_blank:
            return self.rows
        return self.b.Expand(self.rows, [1, *self.b.sizes(like)[1:]])

    def _as_row(self, item: OnnxValue) -> OnnxValue:
        return self.b.Unsqueeze(item.with_shape(item.shape or self.element), [0])

    def _read(self, rows: OnnxValue, spec: OnnxValue, axes: int) -> OnnxValue:
        """Apply the sizes that only the reader knows. They matter if nothing was written."""
        b, element = self.b, self.element or ()
        if spec.shape is None or spec.rank != 1 or None not in element:
            return rows
        given = [-1 if n is not None else m for n, m in zip(element, b.items(spec, len(element)))]
        if all(isinstance(n, int) and n < 0 for n in given):
            return rows
        if self.may_be_blank:
            return b.Expand(rows, [_abs(b, n) for n in given]).with_shape(
                [None] * axes + [*element]
            )
        sizes = b.sizes(rows)
        wanted = (b.where(n < 0, size, n) for n, size in zip(given, sizes[axes:]))
        return b.reshape(rows, [*sizes[:axes], *wanted])

    def get(self, index: Int, spec: OnnxValue) -> OnnxValue:
        item = self.b.Gather(self.rows, index)
        return self._read(item, spec, 0) if self.may_be_blank else item

    def set(self, index: Int, item: OnnxValue) -> Self:
        b, row = self.b, self._as_row(item)
        if isinstance(self.count, int) and self.count == 1:
            return self.holding(row, 1)
        position = b.reshape(b.tensor(index, INT64), [1, 1])
        return self.holding(b.ScatterND(self.fitted(row), position, row), self.count)

    def push(self, item: OnnxValue) -> Self:
        return self.extended(self._as_row(item))

    def extended(self, rows: OnnxValue) -> Self:
        if isinstance(self.count, int) and self.count == 0:
            return self.holding(rows, None)
        return self.holding(self.b.Concat(self.fitted(rows), rows, axis=0), None)

    def overwritten(self, rows: OnnxValue) -> Self:
        """Return the list with these in the place of its first rows."""
        if isinstance(self.count, int) and self.count == 0:
            return self.holding(rows, None)
        rest = self.b.slice(self.fitted(rows), 0, self.b.size(rows, 0))
        return self.holding(self.b.Concat(rows, rest, axis=0), None)

    def resized(self, length: Int) -> Self:
        b, added = self.b, self.b.maximum(length - self.length(), 0)
        rows = b.slice(self.rows, 0, 0, length)
        if not isinstance(added, int) or added:
            rows = b.Concat(rows, b.zeros([added, *b.sizes(rows)[1:]], rows.dtype), axis=0)
        return replace(self.holding(rows, length), may_be_blank=self.may_be_blank)

    def stack(self, spec: OnnxValue, indices: OnnxValue | None = None) -> OnnxValue:
        rows = self.rows if indices is None else self.b.Gather(self.rows, indices)
        return self._read(rows, spec, 1)

    def concat(self, spec: OnnxValue) -> tuple[OnnxValue, OnnxValue]:
        b, rows = self.b, self.stack(spec)
        require(rows.rank > 1, "its elements are scalars")
        count, each, *rest = b.sizes(rows)
        return b.reshape(rows, [count * each, *rest]), b.full([count], each, INT64)

    def scatter(self, indices: OnnxValue, rows: OnnxValue) -> Self:
        if indices.array is not None and indices.array.tolist() == [*range(indices.array.size)]:
            is_whole = isinstance(self.count, int) and self.count == indices.array.size
            return self.holding(rows, self.count) if is_whole else self.overwritten(rows)
        written = scatter_rows(self.b, self.fitted(rows), indices, rows, None)
        return self.holding(written, self.count)

    def add(self, other: Self) -> Self:
        total = self.holding(self.rows + other.rows, self.count)
        return replace(total, may_be_blank=self.may_be_blank and other.may_be_blank)

    def zeros_like(self) -> Self:
        return replace(self, rows=self.b.zeros(self.b.sizes(self.rows), self.rows.dtype))


def _tabulated(
    b: Converter, count: Int, item: Callable[[OnnxValue], OnnxValue], last: OnnxValue
) -> OnnxValue:
    """Return a sequence of the item for each index, and then `last`."""
    # After SequenceConstruct, ONNX's inference would take the first shape for that of every item.
    start = b.SequenceInsert(b.SequenceEmpty(dtype=last.dtype), last).with_shape(None)

    def step(i: OnnxValue, state: list[OnnxValue]) -> Step:
        return None, [b.SequenceInsert(state[0], item(i), i)], []

    return b.loop(count, None, [start], step)[0]


@dataclass(frozen=True, eq=False)
class SequenceList(TensorList):
    """The elements as a sequence, for those whose shapes may differ."""

    items: OnnxValue
    """A blank stands for each that is not set. One more is at the end, since ONNX cannot join an
    empty sequence."""
    is_set: OnnxValue

    def parts(self) -> Sequence[OnnxValue]:
        return self.items, self.is_set

    def with_parts(self, parts: Sequence[OnnxValue]) -> Self:
        items, is_set = parts
        return replace(self, items=items.with_shape(None), is_set=is_set.with_shape([None]))

    def length(self) -> Int:
        return self.b.size(self.is_set, 0)

    def _at(self, index: Int) -> OnnxValue:
        return self.b.SequenceAt(self.items, index).with_shape(self.element)

    def _filler(self, spec: OnnxValue, indices: OnnxValue | None = None) -> OnnxValue:
        """Return zeros for an element that is not set, shaped like the first that is."""
        b, marks = self.b, self.is_set
        marks = marks if indices is None else b.Gather(marks, indices)
        first = b.ArgMax(b.Concat(marks, [True], axis=0), keepdims=0)
        if indices is not None:
            first = b.Gather(b.Concat(b.cast(indices, INT64), [-1], axis=0), first)
        zeros = b.zeros(b.shape(self._at(first)), self.items.dtype)
        return b.Expand(zeros, b.tensor(_blank_sizes(b, self.known, spec), INT64))

    def _item(self, index: Int, filler: Callable[[], OnnxValue]) -> OnnxValue:
        is_set = self.b.Gather(self.is_set, index)
        (item,) = self.b.branch(is_set, lambda: [self._at(index)], lambda: [filler()])
        return item.with_shape(self.element)

    def get(self, index: Int, spec: OnnxValue) -> OnnxValue:
        b = self.b

        def filler() -> OnnxValue:
            # The other elements are asked only if what is declared leaves a size open.
            own = b.Expand(self._at(-1), b.tensor(_blank_sizes(b, self.known, spec), INT64))
            specs = [s for s in (spec, self.declared) if s is not None and s.shape != ()]
            is_full = b.const(False)
            for each in specs:
                least = b.ReduceMin(b.Concat(b.reshape(each, [-1]), [0], axis=0), keepdims=0)
                is_full |= least >= 0
            return b.branch(is_full, lambda: [own], lambda: [self._filler(spec)])[0]

        return self._item(index, filler)

    def set(self, index: Int, item: OnnxValue) -> Self:
        b = self.b
        items = b.SequenceInsert(b.SequenceErase(self.items, index), item, index)
        position = b.reshape(b.tensor(index, INT64), [1, 1])
        return self.with_parts([items, b.ScatterND(self.is_set, position, [True])])

    def push(self, item: OnnxValue) -> Self:
        items = self.b.SequenceInsert(self.items, item, self.length())
        return self.with_parts([items, self.b.Concat(self.is_set, [True], axis=0)])

    def resized(self, length: Int) -> Self:
        b, old = self.b, self.length()
        items = _tabulated(b, length, lambda i: self._at(b.minimum(i, old)), self._at(-1))
        marks = b.Concat(self.is_set, b.zeros([b.maximum(length - old, 0)], BOOL), axis=0)
        return self.with_parts([items, b.slice(marks, 0, 0, length)])

    def _filled(self, spec: OnnxValue, indices: OnnxValue | None) -> tuple[OnnxValue, OnnxValue]:
        """Return a sequence of the chosen elements and then a filler, and that filler."""
        b, filler = self.b, self._filler(spec, indices)

        def chosen(i: OnnxValue) -> OnnxValue:
            return self._item(i if indices is None else b.Gather(indices, i), lambda: filler)

        count = self.length() if indices is None else b.size(indices, 0)
        return _tabulated(b, count, chosen, filler), filler

    def stack(self, spec: OnnxValue, indices: OnnxValue | None = None) -> OnnxValue:
        b, element = self.b, self.element
        rows = b.ConcatFromSequence(self._filled(spec, indices)[0], axis=0, new_axis=1)
        return b.slice(rows, 0, 0, -1).with_shape(None if element is None else [None, *element])

    def concat(self, spec: OnnxValue) -> tuple[OnnxValue, OnnxValue]:
        b, (items, filler) = self.b, self._filled(spec, None)
        ended = b.SequenceInsert(b.SequenceErase(items), b.slice(filler, 0, 0, 0))
        joined = b.ConcatFromSequence(ended, axis=0)

        def step(i: OnnxValue, _: list[OnnxValue]) -> Step:
            return None, [], [b.tensor(b.size(b.SequenceAt(items, i), 0))]

        (lengths,) = b.loop(self.length(), None, [], step)
        return joined.with_shape(self.element and [None, *self.element[1:]]), lengths

    def scatter(self, indices: OnnxValue, rows: OnnxValue) -> Self:
        b = self.b

        def step(i: OnnxValue, state: list[OnnxValue]) -> Step:
            written = self.with_parts(state).set(b.Gather(indices, i), b.Gather(rows, i))
            return None, written.parts(), []

        state = self.with_parts(self.parts()).parts()
        return self.with_parts(b.loop(b.size(indices, 0), None, state, step))

    def add(self, other: Self) -> Self:
        items = _tabulated(
            self.b, self.length(), lambda i: self._at(i) + other._at(i), self._at(-1)
        )
        return self.with_parts([items, self.is_set | other.is_set])

    def zeros_like(self) -> Self:
        b, dtype = self.b, self.items.dtype
        items = _tabulated(
            b, self.length(), lambda i: b.zeros(b.shape(self._at(i)), dtype), self._at(-1)
        )
        return self.with_parts([items, self.is_set])
