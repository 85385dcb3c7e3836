"""Which graphs refer to which functions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from tfg_ir.dialect.calls import bindings
from tfg_ir.dialect.graphs import Function, Graph, Module
from tfg_ir.dialect.symbols import referenced_functions
from tfg_ir.ir.attributes import Attribute, DictAttr
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import post_order

_INTERFACE = "tf.api_implements"


class CallGraph:
    """Any reference counts as a call, a gradient's too. Each graph is read once, on first use."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._callees: dict[Operation, list[Function]] = {}
        self._named: dict[tuple[OpKind, int], tuple[list[Function], DictAttr]] = {}

    def named_by(self, ops: Iterable[Operation]) -> list[Function]:
        """Return the functions that these operations name, each once for each that names it."""
        found: list[Function] = []
        for op in ops:
            if op.kind.name == "Const":  # constants do not share attributes
                continue
            key = op.kind, id(op.attributes)
            if key not in self._named:
                # Holding the dictionary keeps its id from being used again.
                self._named[key] = referenced_functions([op], self._module), op.attributes
            found += self._named[key][0]
        return found

    def callees(self, graph: Operation) -> list[Function]:
        """Return what `named_by` does for an operation and all that is inside it."""
        if graph not in self._callees:
            self._callees[graph] = self.named_by(graph.walk())
        return self._callees[graph]

    @cached_property
    def references(self) -> Counter[Function]:
        """How many operations name each function, the module included."""
        inside = (function for graph in self._module.graphs for function in self.callees(graph))
        return Counter([*self.named_by([self._module]), *inside])

    @cached_property
    def call_sites(self) -> dict[Function, list[Operation]]:
        """For each function, the calls and control flow whose outputs are its results."""
        sites: dict[Function, list[Operation]] = {}
        for op in self._module.walk():
            for binding in bindings(op, self._module) if self.named_by([op]) else ():
                if binding.callee.gives_outputs:
                    sites.setdefault(binding.function, []).append(op)
        return sites

    @cached_property
    def callees_first(self) -> list[Graph]:
        """All graphs, each after those that it calls, as far as recursion allows."""
        return list(post_order(self._module.graphs, self.callees))

    @cached_property
    def recursive(self) -> set[Graph]:
        """The graphs that call themselves, or lead to one that does."""
        finite: set[Graph] = set()
        for graph in self.callees_first:
            if finite.issuperset(self.callees(graph)):
                finite.add(graph)
        return set(self.callees_first) - finite

    @cached_property
    def seeded(self) -> set[Graph]:
        """The graphs that lead to a seeded random op. Callers of one function may draw from its
        generator one after another, whereas copies of the function would repeat each other."""
        found: set[Graph] = set()
        for graph in self.callees_first:
            if not found.isdisjoint(self.callees(graph)) or any(map(is_seeded, graph.walk())):
                found.add(graph)
        return found

    def reachable(self, roots: Iterable[Operation], *, swaps: bool = False) -> list[Function]:
        """Return the functions among the roots, and all that the roots lead to.

        With `swaps`, also those that TensorFlow may run in the place of one, since they declare
        the same `api_implements`.
        """
        if len(self._module.body) == 1 and self._module.graph is not None:
            return []  # as in most frozen models, there are no functions
        found: dict[Function, None] = {}
        pending: list[Function] = []
        for root in roots:
            if isinstance(root, Function):
                pending.append(root)
            else:
                pending += self.callees(root) if root.regions else self.named_by([root])
        alternatives = self._implementations() if swaps else {}
        for function in pending:
            if function not in found:
                found[function] = None
                pending += self.callees(function)
                pending += alternatives.pop(function.attributes.get(_INTERFACE), ())
        return list(found)

    def _implementations(self) -> dict[Attribute | None, list[Function]]:
        found: dict[Attribute | None, list[Function]] = {}
        for function in filter(may_be_swapped, self._module.functions):
            found.setdefault(function.attributes[_INTERFACE], []).append(function)
        return found


def may_be_swapped(function: Function) -> bool:
    """Return whether TensorFlow may run the function for a call of another one, or the reverse."""
    return _INTERFACE in function.attributes


def is_seeded(op: Operation) -> bool:
    entries = op.attributes.entries
    return any(entries[name].plain() for name in ("seed", "seed2") if name in entries)
