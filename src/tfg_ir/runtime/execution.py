"""One run of a plan. Values travel along edges, and are let go once their readers have run.

TensorFlow 1's control flow is part of this: a value may be dead, and each belongs to one
iteration of one loop frame.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Sequence
from types import GeneratorType
from typing import Any, TypeAlias

import numpy as np

from tfg_ir.dialect.graphs import function_name
from tfg_ir.errors import Error, EvaluationError, LimitError
from tfg_ir.ir.traversal import is_back_edge
from tfg_ir.limits import MAX_LOOP_ITERATIONS
from tfg_ir.messages import counted
from tfg_ir.ops.kernels.allowance import extended
from tfg_ir.runtime.plan import CONTROL_SLOT, Plan, Step, frame_name

DEAD: Any = object()
"""What the side of a `Switch` that is not taken gives."""

Task: TypeAlias = "Generator[Task, list[Any], list[Any]]"
"""Work that gives a list of values. To call a function it yields that function's task."""


class Frame:
    """One execution of a loop."""

    def __init__(self, parent: Iteration, enter_count: int) -> None:
        self.parent = parent
        self.depth: int = parent.frame.depth + 1 if parent.frame else 1
        self.missing_enters = enter_count
        self.constants: list[tuple[Step, list[Any] | None]] = []
        self.first: Iteration | None = Iteration(self, 0)
        """Dropped after the last `Enter`, so that finished iterations are freed."""
        self.is_dead: dict[Step, bool] = {}
        """For each `Exit` that has run, whether it has never been live."""


class Iteration:
    __slots__ = ("frame", "loops", "next", "number", "pending")

    def __init__(self, frame: Frame | None, number: int) -> None:
        self.frame, self.number = frame, number
        self.pending: dict[Step, _Arrivals] = {}
        self.loops: dict[object, Frame] = {}
        self.next: Iteration | None = None


class _Arrivals:
    __slots__ = ("dead", "inputs", "missing")

    def __init__(self, step: Step) -> None:
        self.inputs: list[Any] = [None] * len(step.inputs)
        self.missing = step.operand_count
        self.dead = 0
        if step.route == "Merge":
            # It needs its control inputs and one value, or all of them to be dead.
            self.missing -= len(step.inputs) - 1
            self.dead = -sum(not is_back_edge(v) for v in step.inputs)


class Execution:
    def __init__(self, plan: Plan, perform: Callable[[Step, list[Any]], Any]) -> None:
        """Prepare a run of a plan. `perform` gives the outputs of a step, or a task that will."""
        self._plan, self._perform = plan, perform
        self._ready: list[tuple[Step, Iteration, list[Any] | None]] = []
        self._next_iterations: deque[tuple[Step, Iteration, list[Any]]] = deque()
        self._with_dead_exits: dict[Frame, None] = {}
        self._results: dict[Step, Any] = {}
        self._unfinished = dict.fromkeys(plan.targets)

    def run(self, given: Sequence[Any]) -> Task:
        """Run the plan and return its results, which may be `DEAD`. `given` is in the plan's
        order."""
        plan, ready, root = self._plan, self._ready, Iteration(None, 0)
        ready += [(step, root, []) for step in plan.starts]
        for edges, value in zip(plan.given.values(), given, strict=True):
            for reader, slot in edges:
                self._deliver(reader, slot, value, root)
        while ready or self._advance():
            if not ready:
                continue
            step, iteration, inputs = ready.pop()
            if step.route == "Result":
                self._keep(step, iteration, inputs)
                continue
            try:
                outputs = None if inputs is None else self._perform(step, inputs)
                if type(outputs) is GeneratorType:
                    outputs = yield from outputs
                del inputs
                self._finish(step, iteration, outputs)
            except Error as error:
                raise _with_error_context(error, step) from None
        return self._collected()

    def _keep(self, sink: Step, iteration: Iteration, inputs: list[Any] | None) -> None:
        if iteration.frame is not None:
            raise EvaluationError(
                f"{sink.inputs[0].name!r} is inside a loop, so it has no single value"
            )
        self._results[sink] = DEAD if inputs is None else inputs[0]

    def _collected(self) -> list[Any]:
        stuck = [sink.inputs[0].name for sink in self._plan.sinks if sink not in self._results]
        stuck += [step.op.name for step in self._unfinished]
        if stuck:
            raise EvaluationError(f"{stuck[0]!r} never gets its inputs: a cycle or a broken loop")
        values = (self._results[sink] for sink in self._plan.sinks)
        return list(map(dereferenced, values))

    def _finish(self, step: Step, iteration: Iteration, outputs: list[Any] | None) -> None:
        """Send a step's outputs to its readers. `outputs` is `None` if the step is dead."""
        if outputs is not None and len(outputs) < len(step.readers):
            raise EvaluationError(
                f"it gives {counted(len(outputs), 'output')}, not {len(step.readers)}"
            )
        if self._unfinished:
            self._unfinished.pop(step, None)
        route, frame = step.route, iteration.frame
        if route == "Enter":
            self._enter(step, iteration, outputs)
        elif route not in ("Exit", "NextIteration"):
            self._send(step, iteration, outputs)
        elif frame is None:
            raise EvaluationError("it is not inside a loop")
        elif route == "Exit":
            self._exit(step, frame, outputs)
        elif outputs is not None:
            self._next_iterations.append((step, iteration, outputs))

    def _send(self, step: Step, iteration: Iteration, outputs: list[Any] | None) -> None:
        for index, edges in enumerate(step.readers):
            value = DEAD if outputs is None else outputs[index]
            for reader, slot in edges:
                self._deliver(reader, slot, value, iteration)
        for follower, slot in step.followers:
            self._deliver(follower, slot, DEAD if outputs is None else None, iteration)

    def _deliver(self, step: Step, slot: int, value: Any, iteration: Iteration) -> None:
        arrivals = iteration.pending.get(step)
        if arrivals is None:
            arrivals = iteration.pending[step] = _Arrivals(step)
        if step.route == "Merge":
            self._deliver_to_merge(step, slot, value, iteration, arrivals)
            return
        if value is DEAD:
            arrivals.dead += step.route != "ControlTrigger"
        elif slot != CONTROL_SLOT:
            arrivals.inputs[slot] = value
        arrivals.missing -= 1
        if not arrivals.missing:
            del iteration.pending[step]
            self._ready.append((step, iteration, None if arrivals.dead else arrivals.inputs))

    def _deliver_to_merge(
        self, step: Step, slot: int, value: Any, iteration: Iteration, arrivals: _Arrivals
    ) -> None:
        if slot != CONTROL_SLOT:
            if not arrivals.inputs or arrivals.inputs[0] is not None:
                return  # it is decided
            arrivals.dead += value is DEAD
            if value is DEAD and arrivals.dead < 0:
                return
            arrivals.inputs = [] if value is DEAD else [value, np.array(slot, np.int32)]
        arrivals.missing -= 1
        if not arrivals.missing:
            self._ready.append((step, iteration, arrivals.inputs or None))
            arrivals.inputs = []

    def _enter(self, step: Step, outer: Iteration, outputs: list[Any] | None) -> None:
        name = frame_name(step)
        if name not in outer.loops:
            outer.loops[name] = Frame(outer, self._plan.enter_counts[name])
        frame = outer.loops[name]
        is_constant = step.op.attrs["is_constant"]
        if is_constant:
            frame.constants.append((step, outputs))
        iteration = frame.first
        while iteration is not None:
            self._send(step, iteration, outputs)
            iteration = iteration.next if is_constant else None
        frame.missing_enters -= 1
        if not frame.missing_enters:
            frame.first = None
            del outer.loops[name]

    def _exit(self, step: Step, frame: Frame, outputs: list[Any] | None) -> None:
        """Send a live `Exit`'s outputs out of the loop. It is dead on every iteration but the last,
        so it counts as dead only once the loop ends."""
        if outputs is None:
            if frame.is_dead.setdefault(step, True):
                self._with_dead_exits[frame] = None
        elif frame.is_dead.get(step, True):
            frame.is_dead[step] = False
            if not any(reversed(frame.is_dead.values())):
                self._with_dead_exits.pop(frame, None)
            self._send(step, frame.parent, outputs)

    def _advance(self) -> bool:
        """Start a loop's next iteration, or else end the innermost finished loops. Called when no
        step is ready."""
        if self._next_iterations:
            step, iteration, outputs = self._next_iterations.popleft()
            self._send(step, iteration.next or self._follow(iteration, step), outputs)
            return True
        over = [frame for frame in self._with_dead_exits if not frame.missing_enters]
        deepest = max((frame.depth for frame in over), default=0)
        for frame in over:
            if frame.depth == deepest:
                del self._with_dead_exits[frame]
                for step, is_dead in frame.is_dead.items():
                    if is_dead:
                        self._send(step, frame.parent, None)
        return bool(over)

    def _follow(self, iteration: Iteration, step: Step) -> Iteration:
        assert iteration.frame is not None
        if iteration.number >= most_iterations():
            raise _with_error_context(too_many_iterations(), step)
        iteration.next = Iteration(iteration.frame, iteration.number + 1)
        for enter, outputs in iteration.frame.constants:
            self._send(enter, iteration.next, outputs)
        return iteration.next


def dereferenced(value: Any) -> Any:
    """Return the array that a reference variable holds, or any other value as it is."""
    return value.dereferenced() if hasattr(value, "dereferenced") else value


def most_iterations() -> int:
    return extended(MAX_LOOP_ITERATIONS)


def too_many_iterations() -> LimitError:
    return LimitError(f"the loop exceeds the limit of {most_iterations():,} iterations")


def _with_error_context(error: Error, step: Step) -> Error:
    """Return the error, naming the innermost node that it came from."""
    if error.node is not None:
        return error
    op, function = step.op, function_name(step.op)
    place = f" in the function {function!r}" if function else ""
    cls = LimitError if isinstance(error, LimitError) else EvaluationError
    return cls(f"{op.kind.name}{place}: {error.message}", file=error.file, node=op.name)
