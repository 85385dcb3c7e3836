"""Conditional constant propagation: small values that are known, and branches that are dead."""

from __future__ import annotations

from collections.abc import Callable, Container
from functools import cached_property
from typing import TYPE_CHECKING, Self

from tfg_ir.analysis.effects import is_simple_kind
from tfg_ir.dialect.calls import CASE, is_true, taken_branch
from tfg_ir.dialect.graphs import Graph
from tfg_ir.errors import EvaluationError, LimitError
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.traversal import is_back_edge, topological_order
from tfg_ir.ir.values import Value, constant_of

if TYPE_CHECKING:
    from tfg_ir.ops.kernels.trials import Estimate, Trials

_MAX_DEPTH = 24
_MAX_ELEMENTS = 1024


def taken_output(switch: Operation, selector: Array | None) -> int | None:
    """Return which output of a Switch is alive, given what is known of its second input."""
    count = len(switch.outputs)
    if selector is None or selector.shape != () or not count:
        return None
    if switch.is_a("_SwitchN"):
        return taken_branch(CASE, selector, count)
    return int(is_true(selector)) if count == 2 else None


class Constants:
    """The values that small tensors have whenever they are alive, worked out on demand.

    Nothing is assumed of `opaque` nodes. `known` adds what the caller knows by other means.
    """

    def __init__(
        self,
        opaque: Container[Operation] = (),
        known: Callable[[Value], Array | None] = lambda value: None,
    ) -> None:
        self.taken: dict[Operation, int] = {}
        """After `propagate`, the output that each Switch with a known predicate gives."""
        self.dead: set[Value] = set()
        """After `propagate`, the tensors and control tokens that are never alive."""
        self._opaque, self._known = opaque, known
        self._values: dict[Value, Array | None] = {}
        self._estimates: dict[Value, Estimate] = {}
        """For the floats that TensorFlow may round in another way."""
        self._alive_inputs: dict[Operation, int] = {}

    def propagate(self, graph: Graph) -> Self:
        """Find the Switches whose predicates are known, and all that is dead behind them."""
        blocks = {op.block: None for op in graph.regions[0].walk() if op.kind.has(Trait.SWITCH)}
        # In order, so that a Merge is known to have one live input before its value is asked for.
        for op in (op for block in blocks if block for op in topological_order(block)):
            if op.kind.has(Trait.SWITCH) and len(op.inputs) == 2 and op not in self._opaque:
                side = taken_output(op, self.value(op.inputs[1]))
                if side is not None:
                    self.taken[op] = side
                    for other in (value for value in op.outputs if value.index != side):
                        self._kill(other)
        return self

    @property
    def surviving_merges(self) -> list[Operation]:
        """The Merges that have a dead operand and a live input."""
        return [merge for merge, alive in self._alive_inputs.items() if alive]

    def _kill(self, side: Value) -> None:
        dead, alive_inputs = self.dead, self._alive_inputs
        pending = [] if side in dead else [side]
        dead.add(side)
        while pending:
            for user, slot in pending.pop().uses:
                if user in self._opaque or user.control in dead or user.is_a("ControlTrigger"):
                    continue
                if user.kind.has(Trait.MERGE):
                    if user not in alive_inputs:
                        alive_inputs[user] = sum(not is_back_edge(value) for value in user.inputs)
                    alive_inputs[user] -= slot >= 0 and not is_back_edge(user.inputs[slot])
                    if alive_inputs[user]:
                        continue
                pending += [value for value in user.results if value not in dead]
                dead.update(user.results)

    def value(self, value: Value, depth: int = 0) -> Array | None:
        """Return what a tensor is sure to hold, but for the rounding of floats."""
        if value not in self._values:
            self._values[value] = None  # a loop may lead back here
            self._values[value] = self._compute(value, depth + 1) if depth < _MAX_DEPTH else None
        return self._values[value]

    def _compute(self, value: Value, depth: int) -> Array | None:
        op = value.op
        if (given := self._known(value)) is not None or op is None or op in self._opaque:
            return given
        if (tensor := constant_of(value)) is not None:
            return tensor.numpy() if tensor.size <= _MAX_ELEMENTS else None
        if not op.inputs or op.is_a("PlaceholderWithDefault", "LoopCond"):
            return None
        if op.is_a("Identity", "Switch") or (op.is_a("Enter") and op.attrs["is_constant"]):
            return self._passed_on(op.inputs[0], value, depth)
        if op.kind.has(Trait.MERGE):
            alive = [given for given in op.inputs if given not in self.dead]
            is_known = len(alive) == 1 and not value.index
            return self._passed_on(alive[0], value, depth) if is_known else None
        return self._evaluate(op, value.index, depth) if is_simple_kind(op.kind) else None

    def _passed_on(self, source: Value, value: Value, depth: int) -> Array | None:
        array = self.value(source, depth)
        if source in self._estimates:
            self._estimates[value] = self._estimates[source]
        return array

    @cached_property
    def _trials(self) -> Trials:
        from tfg_ir.ops.kernels.trials import Trials

        return Trials()

    def _evaluate(self, op: Operation, index: int, depth: int) -> Array | None:
        arrays = []
        for operand in op.inputs:
            if (array := self.value(operand, depth)) is None:
                return None
            arrays.append(array)
        from tfg_ir.ops.kernels.trials import Estimate

        inputs = [self._estimates.get(v) or Estimate(x) for v, x in zip(op.inputs, arrays)]
        try:
            result = self._trials.evaluate(op.kind, inputs, op.attributes, _MAX_ELEMENTS)[index]
        except (EvaluationError, LimitError):
            return None
        if result.trials is not None:
            self._estimates[op.outputs[index]] = result
        return result.array
