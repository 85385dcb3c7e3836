"""Which resource variables may come to hold a value of another shape than they declare."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.analysis.shapes.module_scan import ModuleScan
from tfg_ir.analysis.shapes.nodes import dtype_of, node_facts
from tfg_ir.dialect.calls import bindings
from tfg_ir.dialect.graphs import Function, enclosing_graph
from tfg_ir.dialect.resources import resource_key
from tfg_ir.errors import VerifyError
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import post_order
from tfg_ir.ir.types import RESOURCE
from tfg_ir.ir.values import Value
from tfg_ir.ops.shapes import Fact


def is_sure_to_fit(value: Fact, held: Fact) -> bool:
    """Return whether every tensor that `value` allows has a shape that `held` allows."""
    if held.shape is None:
        return True
    if value.shape is None or len(value.shape) != len(held.shape):
        return False
    return all(n == given for n, given in zip(held.shape, value.shape) if isinstance(n, int))


class ResourceVariables:
    """The variables of a module, and the ways that their handles take to an assignment."""

    def __init__(self, scan: ModuleScan) -> None:
        self._scan = scan

    def reshaped_by(self, assignments: Iterable[tuple[Operation, Fact, Fact]]) -> list[Operation]:
        """Return the `VarHandleOp`s whose declared shapes do not outlast these assignments, each of
        which comes with the facts about its handle and its value."""
        targets: dict[Fact, list[Value]] = defaultdict(list)
        for op, handle, value in assignments:
            targets[value] += op.inputs[:1] if handle.held else self._captured_for(op)
        keys = {
            resource_key(variable)
            for value, handles in targets.items()
            for source in post_order(handles, self._sources)
            if (variable := source.op) and variable.is_a("VarHandleOp")
            if any(
                held.dtype is value.dtype and not is_sure_to_fit(value, held)
                for held in _held(variable)
            )
        }
        return [op for op in self._scan.handles if resource_key(op) in keys] if keys else []

    def _captured_for(self, assignment: Operation) -> list[Value]:
        """Return the handles that datasets and the like capture for the assignment's function."""
        return self._captures.get(enclosing_graph(assignment), [])

    @cached_property
    def _captures(self) -> dict[Operation | None, list[Value]]:
        calls = CallGraph(self._scan.module)
        found: dict[Operation | None, list[Value]] = defaultdict(list)
        for op in self._scan.referrers:
            if handles := _handles(op.inputs):
                for function in calls.reachable([op]):
                    found[function] += handles
        return found

    @cached_property
    def _passed(self) -> dict[Value, list[Value]]:
        """The handles that each argument of a function, and each output of a call, may be."""
        found: dict[Value, list[Value]] = defaultdict(list)
        for op in (*self._scan.callees, *self._scan.referrers):
            try:
                bound = bindings(op, self._scan.module)
            except VerifyError:  # a dataset that lacks its attributes
                continue
            for binding in bound:
                for value, source in binding.flows(op):
                    if dtype_of(value) is RESOURCE:
                        found[value].append(source)
        return found

    def _sources(self, handle: Value) -> Iterator[Value]:
        """Yield the values that a handle may have come from, one step back."""
        op = handle.op or (handle.block and handle.block.parent)
        if isinstance(op, Function) or op in self._scan.callees:
            yield from self._passed.get(handle, ())
        elif op:
            terminators = (block.terminator for region in op.regions for block in region.blocks)
            for source in (op, *filter(None, terminators)):
                yield from _handles(source.inputs)


def _handles(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if dtype_of(value) is RESOURCE]


def _held(variable: Operation) -> list[Fact]:
    return [held for fact in node_facts(variable, [], 0) for held in fact.held]
