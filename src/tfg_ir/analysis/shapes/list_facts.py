"""What holds for each value of a graph, given all that is written to its tensor lists."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from tfg_ir.analysis.shapes.inference import pinned_nodes
from tfg_ir.analysis.shapes.lists import (
    ITEM_WRITES,
    MAX_LIST_ROUNDS,
    ROW_WRITES,
    ListPropagation,
    is_list_op,
)
from tfg_ir.analysis.shapes.module_scan import ModuleScan
from tfg_ir.analysis.shapes.results import ShapeFacts
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.graphs import Graph
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.ir.values import Value
from tfg_ir.ops.shapes import Fact
from tfg_ir.ops.shapes.lists import content
from tfg_ir.ops.shapes.sizes import UNKNOWN, NoAnswerError, Shape, Size, Symbol, either, same_shape

_READS_SOME = ("TensorListGather", "TensorListConcat", "TensorListConcatV2")


class ListShape(NamedTuple):
    """What holds for a list, and for every list that is made from it or meets it."""

    length: Size
    element: Shape
    is_uniform: bool
    """Whether all its elements have one shape, or it is only stacked, which insists on that."""
    is_resized: bool = True
    item: Value | None = None
    """One of the values that are written to it."""


class ListFacts(ShapeFacts):
    def __init__(self, facts: dict[Value, Fact], lists: dict[Value, ListShape]) -> None:
        super().__init__(facts)
        self.lists = lists


def list_shape(facts: ShapeFacts, handle: Value) -> ListShape:
    """Return what is known of a list. Plain inference knows only its declared shape."""
    if isinstance(facts, ListFacts) and handle in facts.lists:
        return facts.lists[handle]
    element = content(facts.fact(handle))
    is_static = element is not None and all(isinstance(n, int) for n in element)
    return ListShape(UNKNOWN, element if is_static else None, is_static)


def follow_lists(graph: Graph, boundary: Boundary) -> ListFacts | None:
    """Return the facts about a run of the graph, or `None` if it has no lists to follow."""
    module = graph.ensure_module()
    if not any(map(is_list_op, module.walk())):
        return None
    scan = ModuleScan(module, boundary)
    ids: dict[Hashable, Fact] = {}
    with bulk_allocation():
        for _ in range(MAX_LIST_ROUNDS):
            propagation = _WholeRun(scan, graph, ids)
            if (root := propagation.settle(graph)) is None:
                break
            facts: dict[Value, Fact] = {}
            for _, activation in propagation.activations(graph, root):
                for value, fact in activation.facts.items():
                    facts[value] = propagation.join(facts.get(value, fact), fact).named(value)
            if not propagation.has_united:
                found = ((value, propagation.shape_of(fact)) for value, fact in facts.items())
                return ListFacts(facts, {value: each for value, each in found if each})
    return None


class _WholeRun(ListPropagation):
    """Takes two lists that meet for one, and keeps the sizes that a run computes only once."""

    def __init__(self, scan: ModuleScan, graph: Graph, ids: dict[Hashable, Fact]) -> None:
        super().__init__(scan, pinned_nodes(scan))
        self._graph, self._list_ids = graph, ids
        self._declared: dict[Fact, Fact] = {}
        self._items: dict[Fact, Value] = {}
        self._places: dict[Fact, dict[Operation, Size]] = defaultdict(dict)
        """The index that each op writes to."""
        self._updated: set[Fact] = set()
        self._read_in_part: set[Fact] = set()
        self.has_united = False
        """If so, what was found before that is incomplete."""

    def anywhere(self, symbol: Symbol) -> Size:
        return symbol if self._is_computed_once(symbol) else UNKNOWN

    def _is_computed_once(self, term: Hashable) -> bool:
        if isinstance(term, Symbol | frozenset):
            parts = term.terms if isinstance(term, Symbol) else term
            return all(map(self._is_computed_once, parts))
        owner = term[0] if isinstance(term, tuple) else None
        return isinstance(owner, Value) and owner.block is self._graph.body

    def join(self, a: Fact, b: Fact) -> Fact:
        if a is b or not (self.contents(a) and self.contents(b)) or a.held[-1] is b.held[-1]:
            return a.join(b)
        kept, other = sorted((a.held[-1], b.held[-1]), key=lambda fact: fact.integer)
        self._list_ids |= {key: kept for key, each in self._list_ids.items() if each is other}
        self.has_united = True
        return Fact(a.dtype, a.shape, held=(a.held[0].join(b.held[0]), kept))

    def _node(self, op: Operation, inputs: list[Fact]) -> list[Fact]:
        has_list = bool(inputs and self.contents(inputs[0]))
        if has_list and op.is_a("AddN", "ZerosLike"):
            return [reduce(self.join, inputs)]
        if has_list and op.is_a(*_READS_SOME):
            self._read_in_part.add(inputs[0].held[-1])
        found = super()._node(op, inputs)
        if is_list_op(op) and found and self.contents(found[0]):
            held, list_id = found[0].held
            held = held.substituted(self.anywhere)
            self._declared[list_id] = self._declared.get(list_id, held).join(held)
            if has_list or op.is_a("TensorListSplit"):
                self._updated.add(list_id)
        return found

    def _write(self, op: Operation, list_id: Fact, inputs: Sequence[Fact]) -> None:
        given, places = list(inputs), self._places[list_id]
        if op.is_a("TensorListSetItem") and inputs[1].is_constant and inputs[1].shape == ():
            places[op] = either(places.get(op, inputs[1].item), inputs[1].item)
        elif op.is_a("TensorListSetItem", "TensorListSplit", *ROW_WRITES):
            places[op] = UNKNOWN
        if slot := ITEM_WRITES.get(op.kind.name):
            self._items[list_id] = op.inputs[slot]
            with suppress(NoAnswerError):  # The kernel checks the item against what is declared.
                shapes = (
                    each.substituted(self.anywhere) for each in (given[0].held[0], given[slot])
                )
                given[slot] = Fact(given[slot].dtype, same_shape(*(each.shape for each in shapes)))
        super()._write(op, list_id, given)

    def shape_of(self, handle: Fact) -> ListShape | None:
        contents = self.contents(handle)
        if contents is None or (list_id := handle.held[-1]) not in self._declared:
            return None
        element = contents.element or self._declared[list_id]
        places = list(self._places[list_id].values())
        is_overwritten = len(places) > 1 and (UNKNOWN in places or len(set(places)) < len(places))
        is_stacked = not (
            contents.is_read_by_item or is_overwritten or list_id in self._read_in_part
        )
        is_uniform = is_stacked or not element.is_vague or list_id not in self._updated
        is_resized, item = list_id in self._resized, self._items.get(list_id)
        return ListShape(contents.length, element.shape, is_uniform, is_resized, item)
