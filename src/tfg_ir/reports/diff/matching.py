"""Pairing the nodes and the functions of two models, whose names may differ.

Any pairing is sound, since all that is paired is then compared. A good one makes the diff short.
"""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain, islice
from typing import Generic, TypeAlias, TypeVar

from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.dialect.graphs import Function, Graph
from tfg_ir.dialect.kinds import MISSING
from tfg_ir.dialect.references import Holder, Role
from tfg_ir.dialect.symbols import referenced_functions
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import is_back_edge, post_order
from tfg_ir.ir.values import Value

_T = TypeVar("_T", bound=Operation)
_Key: TypeAlias = Callable[[_T], Hashable]

_OPERANDS_COMPARED = 8
_SERIAL = re.compile(
    r"(?:^|[_-])(?:[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|[0-9]+)(?![^\W_])"
    r"|(?<=key_value_init)[0-9]+"
)


def stem(name: str) -> str:
    """Return a name without the numbers and UUIDs with which TensorFlow makes names unique."""
    return _SERIAL.sub("", name)


class _Pairs(dict[_T, _T], Generic[_T]):
    """What of the old model stands for what of the new, one to one."""

    def __init__(self) -> None:
        self.taken: set[_T] = set()
        self.unvisited = deque[_T]()

    def add(self, old: _T, new: _T) -> None:
        if old not in self and new not in self.taken:
            self[old] = new
            self.taken.add(new)
            self.unvisited.append(old)

    def add_by(
        self, key: _Key[_T], olds: Iterable[_T], news: Iterable[_T], in_order: bool = False
    ) -> None:
        """Pair those that alone have some key, or all with one key in order. `None` is no key."""
        groups = defaultdict[Hashable, tuple[list[_T], list[_T]]](lambda: ([], []))
        for side, items, paired in ((0, olds, self), (1, news, self.taken)):
            for item in dict.fromkeys(items):
                if item not in paired and (found := key(item)) is not None:
                    groups[found][side].append(item)
        for first, second in groups.values():
            if in_order or len(first) == len(second) == 1:
                for old, new in zip(first, second):
                    self.add(old, new)

    def visit(self) -> Iterator[tuple[_T, _T]]:
        """Yield each pair once, also those that are added meanwhile."""
        while self.unvisited:
            old = self.unvisited.popleft()
            yield old, self[old]


def match(
    before: MetaGraph, after: MetaGraph, places: Mapping[Operation, Hashable]
) -> Iterator[tuple[Graph, Graph, Mapping[Operation, Operation]]]:
    """Yield the graphs and the functions that correspond, each with its nodes that do.

    `places` has what identifies some nodes of the main graphs besides their names.
    """
    old_module, new_module = before.module, after.module
    olds, news = old_module.functions, new_module.functions
    functions = _Pairs[Function]()
    all_agree = {f.name for f in olds} == {f.name for f in news}
    functions.add_by(lambda f: f.name if all_agree or f.name == stem(f.name) else None, olds, news)

    def visit(old: Graph, new: Graph) -> tuple[Graph, Graph, Mapping[Operation, Operation]]:
        nodes = _NodeMatcher(old, new, places).match(has_generated_names(old, before))
        for first, second in nodes.items() if len(functions) < len(olds) else ():
            callees = (
                referenced_functions([first], old_module),
                referenced_functions([second], new_module),
            )
            for one, other in zip(*callees):
                is_renamed = not (new_module.function(one.name) or old_module.function(other.name))
                if is_renamed or stem(one.name) == stem(other.name):
                    functions.add(one, other)
        return old, new, nodes

    if old_module.graph is not None and new_module.graph is not None:
        yield visit(old_module.graph, new_module.graph)
    yield from (visit(*pair) for pair in functions.visit())
    steps: list[tuple[_Key[Function], Iterable[Function], Iterable[Function]]] = [
        (_name_stem, _traced(before), _traced(after)),
        (_name, olds, news),
        (_name_stem, sorted(olds, key=_age), sorted(news, key=_age)),
    ]
    for step in steps:
        functions.add_by(*step, in_order=True)
        yield from (visit(*pair) for pair in functions.visit())


def has_generated_names(graph: Graph, metagraph: MetaGraph) -> bool:
    """Return whether TensorFlow named the graph's nodes, and no caller has a use for the names."""
    return isinstance(graph, Function) or metagraph.has_object_graph


def _traced(metagraph: MetaGraph) -> Iterator[Function]:
    """Yield the functions of the object graph, in the order of their objects."""
    for each in metagraph.references():
        if each.holder is Holder.OBJECT_GRAPH and each.role is Role.CALLED and each.rewrite:
            yield from filter(None, [metagraph.module.function(each.name)])


def _name(op: Operation) -> str | None:
    return op.name or None


def _name_stem(op: Operation) -> str:
    return stem(op.name)


def _age(function: Function) -> tuple[int, str]:
    return len(function.name), function.name


class _NodeMatcher:
    def __init__(self, old: Graph, new: Graph, places: Mapping[Operation, Hashable]) -> None:
        self.old, self.new = (
            [op for op in g.body.ops() if op.kind is not MISSING] for g in (old, new)
        )
        self.places = places
        self.pairs = _Pairs[Operation]()

    def match(self, by_structure_first: bool) -> Mapping[Operation, Operation]:
        if by_structure_first:
            self._add_by(self.places.get)
            self._add_by(self._ancestry)
            self._add_producers(lambda op: (self._ancestry(op), stem(op.name)))
        for key in (_name, self.places.get, self._ancestry):
            self._add_by(key)
            self._add_neighbours()
        self._add_by(lambda op: (self._ancestry(op), stem(op.name)), in_order=True)
        return self.pairs

    @property
    def _is_done(self) -> bool:
        return len(self.pairs) == min(len(self.old), len(self.new))

    def _add_by(self, key: _Key[Operation], in_order: bool = False) -> None:
        if not self._is_done:
            self.pairs.add_by(key, self.old, self.new, in_order)

    def _add_producers(self, key: _Key[Operation]) -> None:
        for old, new in self.pairs.visit():
            self._add_producers_of(old, new, key)
        self.pairs.unvisited.extend(self.pairs)

    def _add_producers_of(self, old: Operation, new: Operation, key: _Key[Operation]) -> None:
        """Pair what feeds the same input of two nodes, if it has the same key."""
        for one, other in zip(old.inputs, new.inputs):
            self.pairs.add_by(key, _producers([one]), _producers([other]))
        self.pairs.add_by(key, _producers(old.controls), _producers(new.controls))

    def _add_neighbours(self) -> None:
        """Pair the nodes of one op that stand in the same place beside two that are paired."""
        for old, new in self.pairs.visit():
            if self._is_done:
                return
            self._add_producers_of(old, new, lambda op: op.kind)
            olds, news = ([u for u in op.users if u.block is op.block] for op in (old, new))
            self.pairs.add_by(self._op_and_operands, olds, news)

    def _op_and_operands(self, op: Operation) -> Hashable:
        # No more than a few, or each operand of a wide node would cost as much as all.
        operands = islice(chain(op.inputs, op.controls), _OPERANDS_COMPARED)
        paired = (self.pairs.get(each, each) for each in _producers(operands))
        return op.kind, *(each for each in paired if each in self.pairs.taken)

    def _ancestry(self, op: Operation) -> int:
        return self._ancestries[op]

    @cached_property
    def _ancestries(self) -> dict[Operation, int]:
        """A number for each node, the same for those that are computed in the same way. Names and
        the values of constants do not count."""
        found: dict[Operation, int] = {}
        numbers: dict[Hashable, int] = {}

        def origin(value: Value) -> Hashable:
            if value.op is None or is_back_edge(value):
                return None, value.index
            return found.get(value.op), value.index

        def sources(op: Operation) -> Iterable[Operation]:
            return _producers(value for value in op.operands if not is_back_edge(value))

        for op in post_order([*self.old, *self.new], sources):
            value = op.attributes.typed("value", Tensor)
            key = (
                op.kind,
                self.places.get(op),
                value and (value.dtype, value.shape),
                tuple(map(origin, op.inputs)),
                frozenset(map(origin, op.controls)),
            )
            found[op] = numbers.setdefault(key, len(numbers))
        return found


def _producers(values: Iterable[Value]) -> list[Operation]:
    return [value.op for value in values if value.op is not None and value.op.kind is not MISSING]
