"""Working out the facts about every value of a graph, without changing it."""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from tfg_ir.analysis.shapes.control_flow import through_control_flow
from tfg_ir.analysis.shapes.module_scan import ModuleScan
from tfg_ir.analysis.shapes.nodes import (
    CONST,
    checked_node_facts,
    constant_fact,
    hinted,
    retyped,
    unknown,
)
from tfg_ir.dialect.graphs import Function, Graph
from tfg_ir.dialect.queries import data_arguments
from tfg_ir.ir.attributes import DictAttr
from tfg_ir.ir.blocks import Block, Region
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import ancestor_in, is_back_edge
from tfg_ir.ir.types import Type
from tfg_ir.ir.values import Value
from tfg_ir.ops.shapes import Fact, has_rule
from tfg_ir.ops.shapes.sizes import UNKNOWN, ContradictionError, Size, Symbol

MAX_CALL_DEPTH = 32
"""The results of calls that are nested deeper are unknown."""

MAX_VISITS_PER_NODE = 20
"""On average over a module. After that, a call's results no longer depend on its arguments."""

_VISITS_FOR_ANY_MODULE = 50_000


@dataclass
class Activation:
    """One graph, for one set of facts about its arguments."""

    arguments: tuple[Fact, ...]
    facts: dict[Value, Fact] = field(default_factory=dict)
    passed: dict[tuple[Operation, int], Sequence[Fact]] = field(default_factory=dict)
    """The arguments that each call site gives to each of its callees."""
    loops: dict[Operation, list[Fact]] = field(default_factory=dict)
    results: Sequence[Fact] = ()


class ShapeCache:
    """The facts about nodes' outputs, by all that those follow from.

    It stays true whatever is edited, so inferences of one module may share it. A later one then
    runs shape rules only for the nodes that are new or whose inputs have other facts.
    """

    def __init__(self) -> None:
        self.facts: dict[Hashable, list[Fact]] = {}
        self.attributes: list[DictAttr] = []
        """Those whose ids are in the keys. Holding them keeps the ids from being used again."""


class Propagation:
    def __init__(
        self,
        scan: ModuleScan,
        pinned: dict[Operation, list[Fact]],
        reshaped: frozenset[Type],
        trust_hints: bool,
        cache: ShapeCache | None = None,
    ) -> None:
        self.scan = scan
        self.pinned = pinned
        """Nodes whose facts are given."""
        self.reshaped = reshaped
        """Handle arguments that declare these types are not trusted to keep their shapes."""
        self.declared: set[Type] = set()
        """What the handle arguments of open functions declare that they hold."""
        self.assignments: dict[tuple[Operation, Fact, Fact], None] = {}
        """Those that may change a variable's shape, with the facts about handle and value."""
        self.suspects: dict[Operation, None] = {}
        """The nodes whose inputs contradicted each other on some visit."""
        self.trust_hints = trust_hints
        self._producer = scan.module.producer
        self._cache = cache or ShapeCache()
        self._summaries: dict[tuple[Function, tuple[Fact, ...]], Sequence[Fact]] = {}
        self._latest: dict[Graph, Activation] = {}
        self._active: set[Graph] = set()
        self._visits_left = MAX_VISITS_PER_NODE * scan.size + _VISITS_FOR_ANY_MODULE

    def activation(self, graph: Graph, arguments: tuple[Fact, ...]) -> Activation:
        activation = self._latest.get(graph)
        if activation is None or activation.arguments != arguments:
            activation = Activation(arguments)
            self._active.add(graph)
            activation.results = self._region(activation, graph.regions[0], arguments)
            self._active.remove(graph)
            self._latest[graph] = activation
            for op in self.scan.assignments.get(graph, ()):
                self._note_assignment(op, *self._inputs(activation, op))
        return activation

    def _note_assignment(self, op: Operation, handle: Fact, value: Fact) -> None:
        is_static = all(isinstance(n, int) for n in value.shape or ()) and value.shape is not None
        if not (is_static and handle.held and handle.held[0].shape == value.shape):
            self.assignments[op, handle, Fact(value.dtype, value.shape).substituted()] = None

    def first_iteration(self, settled: Activation, in_loops: Iterable[Operation]) -> Activation:
        """Return the facts while each loop of Switch and Merge is in its first iteration.

        `in_loops` are the nodes of those loops, producers first.
        """
        activation = Activation(settled.arguments, dict(settled.facts))
        for op in in_loops:
            entering = [value for value in op.inputs if not is_back_edge(value)]
            if op.kind.has(Trait.MERGE) and len(entering) == 1 and op not in self.pinned:
                found = [activation.facts.get(entering[0]) or unknown(entering)[0]]
            else:
                found = [] if op.kind.has(Trait.EXIT) else self._visit(activation, op)
            activation.facts.update(zip(op.outputs, found))
        return activation

    def join(self, a: Fact, b: Fact) -> Fact:
        """Return what holds where two paths meet."""
        return a.join(b)

    def anywhere(self, symbol: Symbol) -> Size:
        """Return the size that a symbol implies outside its own function and iteration."""
        return UNKNOWN

    def _is_memoizable(self, op: Operation) -> bool:
        """Return whether every node of this kind, attributes and input facts has the same facts."""
        return not (
            op.regions or op in self.pinned or op in self.scan.callees or op in self.suspects
        )

    def _region(
        self, activation: Activation, region: Region, arguments: Sequence[Fact]
    ) -> list[Fact]:
        if len(region.blocks) != 1:
            return []
        block, facts = region.block, activation.facts
        parameters = data_arguments(block)
        for value, fact in zip(parameters, fitted(arguments, parameters)):
            facts[value] = fact.named(value)
        self._visits_left -= len(block)
        merges = self._sweep(activation, self.scan.order[block])
        if merges:
            self._settle(activation, block, merges)
        return self._inputs(activation, block.terminator) if block.terminator else []

    def _sweep(self, activation: Activation, ops: list[Operation]) -> list[Operation]:
        """Visit each operation once, and return the Merges, which may have inputs yet to come."""
        facts, memo, pinned, merges = activation.facts, self._cache.facts, self.pinned, []
        lookup = facts.get
        for op in ops:
            outputs = op.outputs
            if op.kind is CONST and not op.regions and op not in pinned and len(outputs) == 1:
                facts[outputs[0]] = constant_fact(op)  # no two have the same attributes
                continue
            if len(outputs) == 1:
                dtypes: Hashable = getattr(outputs[0].type, "dtype", None)
            else:
                dtypes = tuple([value.dtype for value in outputs])
            key = (op.kind, id(op.attributes), dtypes, *map(lookup, op.inputs))
            found = memo.get(key)
            if found is None or op in pinned:
                found = self._visit(activation, op)
                if op.kind.has(Trait.MERGE):
                    merges.append(op)
                elif self._is_memoizable(op):
                    memo[key] = found
                    self._cache.attributes.append(op.attributes)
            for value in outputs:
                fact = found[value.index]
                facts[value] = fact.named(value) if fact.is_vague else fact
        return merges

    def _settle(self, activation: Activation, block: Block, merges: list[Operation]) -> None:
        """Widen facts until the loops of Switch and Merge bring nothing new."""
        facts, ops = activation.facts, self.scan.order[block]
        position = {op: index for index, op in enumerate(ops)}
        # Earlier nodes are deferred to the next sweep, so a wide node is visited once in each.
        pending = [(0, position[op]) for op in merges]
        queued = set(merges)
        while pending:
            lap, index = heapq.heappop(pending)
            op = ops[index]
            queued.remove(op)
            for value, fact in zip(op.outputs, self._visit(activation, op)):
                widened = self.join(facts[value], fact.named(value)).named(value)
                if widened is facts[value]:
                    continue
                facts[value] = widened
                for user, _ in value.use_list or ():
                    outer = ancestor_in(user, block)
                    if outer is not None and outer not in queued:
                        queued.add(outer)
                        heapq.heappush(pending, (lap + (position[outer] <= index), position[outer]))

    def _inputs(self, activation: Activation, op: Operation) -> list[Fact]:
        return [activation.facts.get(value) or unknown([value])[0] for value in op.inputs]

    def _visit(self, activation: Activation, op: Operation) -> list[Fact]:
        inputs = self._inputs(activation, op)
        if op.kind.has(Trait.MERGE):
            # A back edge has no fact at first; `_settle` comes back for it.
            arrived = [activation.facts[value] for value in op.inputs if value in activation.facts]
            inputs = arrived + arrived[:1] * (len(inputs) - len(arrived)) or inputs
        if op.regions or op in self.scan.callees:
            found = fitted(self._control_flow(activation, op, inputs), op.outputs)
        else:
            found = self._node(op, inputs)
        return self.pinned.get(op, found)

    def _node(self, op: Operation, inputs: list[Fact]) -> list[Fact]:
        try:
            found = checked_node_facts(op, inputs, self._producer)
        except ContradictionError:
            self.suspects[op] = None
            return unknown(op.outputs)
        if self.trust_hints and not has_rule(op.kind) and op.kind is not CONST:
            return hinted(found, op.attributes)
        return found

    def distrusting(self, handle: Fact) -> Fact:
        """Return the fact about a handle, less any shape that an assignment contradicts."""
        self.declared.update(part.type for part in handle.held)
        is_reshaped = handle.held and handle.held[0].type in self.reshaped
        return holding_any_shape(handle) if is_reshaped else handle

    def _control_flow(
        self, activation: Activation, op: Operation, inputs: list[Fact]
    ) -> Sequence[Fact]:
        if not op.regions:
            callees = enumerate(self.scan.callees[op])
            bodies = [partial(self._call, activation, (op, i), callee) for i, callee in callees]
        elif op.kind.has(Trait.REGION_CONTROL_FLOW):
            bodies = [partial(self._region, activation, region) for region in op.regions]
        else:
            return ()
        return through_control_flow(op, inputs, bodies, activation.loops, self.join)

    def _call(
        self,
        activation: Activation,
        site: tuple[Operation, int],
        function: Function,
        given: Sequence[Fact],
    ) -> list[Fact]:
        parameters = data_arguments(function.body)
        given = fitted(given, parameters)
        arguments = activation.passed[site] = tuple(
            fact.substituted(self.anywhere) for fact in given
        )
        if self._visits_left < 0 and (function, arguments) not in self._summaries:
            arguments = tuple(unknown(parameters))
        results = self._summaries.get((function, arguments))
        if results is None:
            if function in self._active or len(self._active) > MAX_CALL_DEPTH:
                return []
            results = self._summaries[function, arguments] = self.activation(
                function, arguments
            ).results
        # The callee's symbols mean something here only if they are sizes of its arguments.
        sizes: dict[Size, Size] = {}
        for value, inner, outer in zip(parameters, arguments, given):
            if inner.is_vague:
                sizes.update(zip(inner.named(value).dims, outer.dims))

        def in_caller(symbol: Symbol) -> Size:
            return sizes.get(symbol, self.anywhere(symbol))

        return [fact.substituted(in_caller) for fact in results]


def holding_any_shape(handle: Fact) -> Fact:
    return Fact(handle.dtype, handle.shape, held=tuple(Fact(part.dtype) for part in handle.held))


def fitted(facts: Sequence[Fact], values: Sequence[Value]) -> list[Fact]:
    """Return the facts retyped for `values`, or unknown facts if they do not pair up."""
    return list(map(retyped, facts, values)) if len(facts) == len(values) else unknown(values)
