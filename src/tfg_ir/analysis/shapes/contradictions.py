"""The nodes that cannot run on the shapes that they get, and whether they are sure to be run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from tfg_ir.analysis.constants import taken_output
from tfg_ir.analysis.frames import Frames
from tfg_ir.analysis.shapes.inference import propagate
from tfg_ir.analysis.shapes.nodes import checked_node_facts, unknown
from tfg_ir.analysis.shapes.propagation import MAX_VISITS_PER_NODE, Propagation, fitted
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.calls import FAMILIES, FOR, WHILE, is_true, taken_branch
from tfg_ir.dialect.diagnostics import Diagnostic, error, warning
from tfg_ir.dialect.graphs import Function, Graph, Module, enclosing_graph
from tfg_ir.dialect.queries import data_arguments
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, bulk_allocation
from tfg_ir.ir.types import INT32
from tfg_ir.ir.values import Value
from tfg_ir.ops.shapes import Fact
from tfg_ir.ops.shapes.sizes import ContradictionError

_SHOWN_INPUTS = 4
_SHOWN_ELEMENTS = 8


class _Run(NamedTuple):
    """One way in which a graph may be run."""

    graph: Graph
    arguments: tuple[Fact, ...]
    roots: tuple[Operation, ...]
    """The nodes that are sure to be asked for."""


def shape_diagnostics(
    module: Module, boundary: Boundary, roots: Iterable[Operation]
) -> list[Diagnostic]:
    """Return a diagnostic for each node whose inputs contradict each other.

    It is an error if `roots` cannot be computed without the node. It is a warning if they do not
    need it, or only in a branch or a loop that may not be entered.
    """
    with bulk_allocation():
        propagation, facts = propagate(module, boundary)
        if not propagation.suspects:
            return []
        search = _Search(propagation)
        for op in propagation.suspects:
            search.check(op, facts, is_run=False)
        if module.graph is not None:
            search.follow(_Run(module.graph, (), tuple(roots)))
    return [search.found[op] for op in module.walk() if op in search.found]


class _Search:
    """Follows calls with their own arguments. The facts that all calls of a function share, or all
    iterations of a loop, may be too vague to contradict each other."""

    def __init__(self, propagation: Propagation) -> None:
        self.found: dict[Operation, Diagnostic] = {}
        self._propagation = propagation
        self._scan = scan = propagation.scan
        self._frames = Frames()
        self._suspects: dict[Graph | None, list[Operation]] = {}
        """For each graph that has suspects, or leads to one that has, its own."""
        for op in propagation.suspects:
            self._suspects.setdefault(enclosing_graph(op), []).append(op)
        for graph in reversed(scan.callers_first()):
            if any(map(self._leads_to_suspect, scan.sites[graph])):
                self._suspects.setdefault(graph, [])

    def check(self, op: Operation, facts: Mapping[Value, Fact], is_run: bool) -> None:
        if op in self.found and (not is_run or self.found[op].severity == "error"):
            return
        inputs = _inputs(op, facts)
        try:
            checked_node_facts(op, inputs, self._scan.module.producer)
        except ContradictionError as reason:
            shown = [
                *map(_described, inputs[:_SHOWN_INPUTS]),
                *["..."] * (len(inputs) > _SHOWN_INPUTS),
            ]
            message = f"{op.kind.name} cannot run on {', '.join(shown)}: {reason}"
            self.found[op] = (error if is_run else warning)(op, message)

    def follow(self, first: _Run) -> None:
        runs, seen = [first], {first}
        visits_left = MAX_VISITS_PER_NODE * self._scan.size
        for graph, arguments, roots in runs:
            if (visits_left := visits_left - len(graph.body)) < 0:
                return
            facts = self._first_facts(graph, arguments)
            needed = self._surely_run(roots, facts)
            for op in self._suspects.get(graph, ()):
                self.check(op, facts, op in needed)
            for op in filter(self._leads_to_suspect, self._scan.sites[graph]):
                for function, given, is_run in self._calls(op, _inputs(op, facts)):
                    asked = (
                        _asked_of(function, op, needed, roots) if is_run and op in needed else ()
                    )
                    if (run := _Run(function, given, asked)) not in seen:
                        seen.add(run)
                        runs.append(run)

    def _leads_to_suspect(self, call: Operation) -> bool:
        return any(callee in self._suspects for callee in self._scan.callees[call])

    def _first_facts(self, graph: Graph, arguments: tuple[Fact, ...]) -> Mapping[Value, Fact]:
        settled = self._propagation.activation(graph, arguments)
        in_loops = [op for op in self._scan.order[graph.body] if self._frames.after(op).loops]
        return self._propagation.first_iteration(settled, in_loops).facts

    def _surely_run(
        self, roots: Sequence[Operation], facts: Mapping[Value, Fact]
    ) -> set[Operation]:
        """Return what the roots need, without what is fed, may be dead or is in a region."""
        fed, frames = self._scan.fed, Frames(partial(_is_taken, facts))
        needed = backward_slice(roots, stop=lambda value: value.op in fed)
        return {op for op in needed if op not in fed and not frames.after(op).branches}

    def _calls(
        self, op: Operation, inputs: list[Fact]
    ) -> Iterator[tuple[Function, tuple[Fact, ...], bool]]:
        """Yield each function of an op, with its first arguments and whether it is sure to run."""
        functions, family = self._scan.callees[op], FAMILIES.get(op.kind)
        given = inputs[family.selectors :] if family else inputs
        if family is FOR:
            given = [Fact(INT32, ()), *given]
        arguments = [
            tuple(fact.substituted() for fact in fitted(given, data_arguments(function.body)))
            for function in functions
        ]
        certain = [0] if family in (None, WHILE) else []
        if family is WHILE:
            results = self._propagation.activation(functions[0], arguments[0]).results
            if results and (condition := results[0].value) is not None and is_true(condition):
                certain.append(1)
        elif family and not family.is_loop and inputs and (selector := inputs[0].value) is not None:
            certain += [] if selector.ndim else [taken_branch(family, selector, len(functions))]
        for index, function in enumerate(functions):
            yield function, arguments[index], index in certain


def _is_taken(facts: Mapping[Value, Fact], side: Value) -> bool:
    """Return whether a Switch is known to give this output. The output that leaves a loop never
    counts as taken, since its Exit closes the branch."""
    switch = side.op
    if switch is None or not switch.kind.has(Trait.SWITCH) or len(switch.inputs) != 2:
        return False
    predicate = switch.inputs[1]
    if predicate.op is not None and predicate.op.is_a("LoopCond") and predicate.op.inputs:
        if not side.index:
            return False
        predicate = predicate.op.inputs[0]
    return predicate in facts and taken_output(switch, facts[predicate].value) == side.index


def _asked_of(
    function: Function, call: Operation, needed: set[Operation], roots: Sequence[Operation]
) -> tuple[Operation, ...]:
    """Return the nodes that a call needs. TensorFlow prunes the results that nothing reads."""
    terminator = function.body.terminator
    if terminator is None:
        return ()
    values = list(terminator.inputs)
    if len(values) == len(call.outputs) and call not in roots:
        pairs = zip(values, call.outputs)
        values = [value for value, output in pairs if not needed.isdisjoint(output.users)]
    return tuple(dict.fromkeys(value.op for value in (*values, *terminator.controls) if value.op))


def _inputs(op: Operation, facts: Mapping[Value, Fact]) -> list[Fact]:
    return [facts.get(value) or unknown([value])[0] for value in op.inputs]


def _described(fact: Fact) -> str:
    def listed(sizes: Iterable[object]) -> str:
        return ",".join(str(n) if isinstance(n, int) else "?" for n in sizes)

    name = fact.dtype.name if fact.dtype else "?"
    text = name if fact.shape is None else f"{name}[{listed(fact.shape)}]"
    is_short = fact.elements and len(fact.elements) <= _SHOWN_ELEMENTS
    return f"{text} ({listed(fact.elements or ())})" if is_short else text
