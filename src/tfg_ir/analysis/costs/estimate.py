"""Adding up the costs of nodes through calls, branches and loops."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TypeAlias

from tfg_ir.analysis.costs.bodies import Bodies, Body
from tfg_ir.analysis.costs.flops import flops, is_free, lacks_formula
from tfg_ir.analysis.costs.parameters import weights
from tfg_ir.analysis.costs.trip_counts import dataflow_trip_count
from tfg_ir.analysis.frames import Frames
from tfg_ir.dialect.calls import FAMILIES, is_loop, taken_branch
from tfg_ir.dialect.graphs import Graph, Module
from tfg_ir.ir.attributes import Attribute
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.ir.types import Shape, element_count
from tfg_ir.ir.values import Value

Scope: TypeAlias = tuple[str, ...]

MAX_SCOPE_DEPTH = 16
_MAX_RUNS = 10**30
"""Counts of runs stop here, since a small file can nest loops without end."""


@dataclass
class Cost:
    nodes: int = 0
    parameters: int = 0
    parameter_bytes: int = 0
    flops: int = 0
    output_bytes: int = 0

    def add(self, other: Cost) -> None:
        self.nodes += other.nodes
        self.parameters += other.parameters
        self.parameter_bytes += other.parameter_bytes
        self.flops += other.flops
        self.output_bytes += other.output_bytes


@dataclass
class Estimate:
    costs: defaultdict[tuple[Scope, str], Cost] = field(default_factory=lambda: defaultdict(Cost))
    """By name scope and op."""
    unknown_shapes: Counter[str] = field(default_factory=Counter)
    """By op, the nodes whose operations or bytes are left out for want of a size."""
    unknown_formulas: Counter[str] = field(default_factory=Counter)
    loops: dict[str, int | None] = field(default_factory=dict)
    """The trip count of each loop. An unknown one counts as one iteration."""
    choices: int = 0
    """Branches of which only the costliest is counted."""
    has_switches: bool = False
    """Whether there are branches of Switch and Merge, of which both sides are counted."""
    recursive_calls: int = 0


def estimate(
    module: Module, graph: Graph, outputs: Sequence[Value], fed: Mapping[Value, Shape]
) -> Estimate:
    """Return the cost of computing `outputs` from inputs of the shapes in `fed`. Changes
    nothing."""
    with bulk_allocation():
        return _Estimator(Bodies(module, graph, outputs, fed)).result


def _scope_of(op: Operation, prefix: Scope) -> Scope:
    return (*prefix, *op.name.split("/")[:-1])[:MAX_SCOPE_DEPTH]


class _Estimator:
    def __init__(self, bodies: Bodies) -> None:
        self.result = Estimate(recursive_calls=len(bodies.recursive))
        self._flops: dict[Body, int] = {}
        self._repeats: dict[Body, dict[Operation, int]] = {}
        self._entries: dict[Body, list[tuple[Operation, Body, int]]] = {}
        self._own: dict[Body, list[tuple[Operation, int | None]]] = {}
        for body in bodies.callees_first:
            self._measure(body)

        callers_first = bodies.callees_first[::-1]
        self._runs = Counter({bodies.root: 1})
        self._prefixes: dict[Body, Scope] = {bodies.root: ()}
        self._shared: set[Body] = set()
        for body in callers_first:
            self._charge(body)
        for held, body, reader in weights(callers_first):
            count = element_count(held.shape)
            self.result.unknown_shapes.update(["variable"] * (count is None))
            cost = self.result.costs[_scope_of(reader, self._prefixes[body]), reader.kind.name]
            cost.parameters += count or 0
            cost.parameter_bytes += (count or 0) * held.dtype.itemsize

    def _measure(self, body: Body) -> None:
        """Compute the cost of one run of a body, given those of the bodies that it enters."""
        repeats = self._repeats[body] = self._dataflow_repeats(body)
        own = self._own[body] = [
            (op, flops(op, body.shape)) for op in body.ops if op not in body.inner
        ]
        entries = self._entries[body] = [
            (op, inner, times * repeats.get(op, 1))
            for op in body.inner
            for inner, times in zip(body.inner[op], self._times(body, op))
        ]
        total = sum((count or 0) * repeats.get(op, 1) for op, count in own)
        total += sum(self._flops[inner] * times for _, inner, times in entries)
        self._flops[body] = min(total, _MAX_RUNS)

    def _dataflow_repeats(self, body: Body) -> dict[Operation, int]:
        """Return how often each node in one of TensorFlow 1's loops runs."""
        if not any(op.kind.has(Trait.ENTER) for op in body.ops):
            return {}
        frames = Frames()
        loops = {op: frames.after(op).loops for op in body.ops}
        trips = {
            loops[op]: dataflow_trip_count(op, body.integer) for op in loops if op.is_a("LoopCond")
        }
        runs: dict[tuple[object, ...], int] = {(): 1}
        for loop in loops.values():
            if loop not in runs:
                name = loop[-1].plain() if isinstance(loop[-1], Attribute) else None
                count = self._iterations(str(name), trips.get(loop))
                runs[loop] = min(runs.get(loop[:-1], 1) * count, _MAX_RUNS)
        return {op: runs[loop] for op, loop in loops.items()}

    def _iterations(self, name: str, trips: int | None) -> int:
        label, loops = name, self.result.loops
        if label in loops:
            label = f"{name} #{len(loops) + 1}"
        loops[label] = trips
        return 1 if trips is None else trips

    def _times(self, body: Body, op: Operation) -> list[int]:
        """Return how often one run of the op enters each of its bodies."""
        inner, family = body.inner[op], FAMILIES.get(op.kind)
        if is_loop(op):
            iterations = self._iterations(op.name or op.kind.name, body.trips(op))
            return [iterations + 1] * (len(inner) - 1) + [iterations]
        if family is None:
            return [1] * len(inner)
        selector = body.integer(op.inputs[0]) if op.inputs else None
        if selector is None:
            self.result.choices += 1
            chosen = max(range(len(inner)), key=lambda index: self._flops[inner[index]])
        else:
            chosen = taken_branch(family, selector, len(inner))
        return [int(index == chosen) for index in range(len(inner))]

    def _charge(self, body: Body) -> None:
        """Add a body's nodes to the totals, once all its callers are known."""
        result, runs, repeats = self.result, self._runs[body], self._repeats[body]
        if body in self._shared and body.block.parent is not None:
            self._prefixes[body] += (f"@{body.block.parent.name}",)
        prefix = self._prefixes[body]
        for op, inner, times in self._entries[body]:
            self._runs[inner] = min(self._runs[inner] + runs * times, _MAX_RUNS)
            self._enter(inner, _scope_of(op, prefix))
        for op, count in self._own[body] if runs else ():
            name, times = op.kind.name, runs * repeats.get(op, 1)
            size = 0 if is_free(op) else _output_bytes(op, body)
            cost = result.costs[_scope_of(op, prefix), name]
            cost.nodes += 1
            cost.flops += (count or 0) * times
            cost.output_bytes += (size or 0) * times
            if count is None or size is None:
                result.unknown_shapes[name] += 1
            if lacks_formula(op):
                result.unknown_formulas[name] += 1
            if op.kind.has(Trait.SWITCH) and len(op.inputs) == 2 and (chooser := op.inputs[1].op):
                result.has_switches |= not chooser.is_a("LoopCond")

    def _enter(self, body: Body, scope: Scope) -> None:
        """Record that a scope calls the body. With several callers, it is charged to their common
        prefix."""
        known = self._prefixes.setdefault(body, scope)
        if known != scope:
            common = takewhile(lambda pair: pair[0] == pair[1], zip(known, scope))
            self._prefixes[body] = tuple(part for part, _ in common)
            self._shared.add(body)


def _output_bytes(op: Operation, body: Body) -> int | None:
    total = 0
    for value in op.outputs:
        if value.dtype is not None and value.dtype.bits and (value.use_list or not value.index):
            count = element_count(body.shape(value))
            if count is None:
                return None
            total += count * value.dtype.itemsize
    return total
