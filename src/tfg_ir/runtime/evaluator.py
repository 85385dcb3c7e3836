"""Decides what each node does, and runs graphs and functions without recursing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tfg_ir.dialect.calls import (
    FUNCTIONAL_FORMS,
    REGION_FORMS,
    WHILE,
    callees,
    is_call_or_control_flow,
)
from tfg_ir.dialect.generic import instantiate
from tfg_ir.dialect.graphs import Function, Module
from tfg_ir.dialect.kinds import MISSING
from tfg_ir.dialect.queries import data_arguments
from tfg_ir.errors import Error, EvaluationError, LimitError
from tfg_ir.ir.attributes import DictAttr, FuncAttr
from tfg_ir.ir.blocks import Block, Region
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array, Tensor
from tfg_ir.ir.traversal import bulk_allocation, captures
from tfg_ir.ir.values import Value
from tfg_ir.limits import FREE_RUNS, MAX_CALL_DEPTH, MAX_EVALUATION_STEPS
from tfg_ir.messages import counted
from tfg_ir.ops.kernels import BoundKernel
from tfg_ir.ops.kernels.allowance import admit, extended
from tfg_ir.ops.kernels.checks import require
from tfg_ir.ops.kernels.table import find_kernel
from tfg_ir.runtime import (
    control_flow,
    kernels,  # noqa: F401  declares the stateful kernels
)
from tfg_ir.runtime.control_flow import Body
from tfg_ir.runtime.execution import DEAD, Execution, Task, dereferenced
from tfg_ir.runtime.plan import Plan, Step, captured_tensors
from tfg_ir.runtime.state import STATEFUL_KERNELS, Node, Resource, State

Action = Callable[[list[Any]], Any]
"""From a node's inputs to its outputs, or to a task that gives them."""

_STEPS_PER_BODY = 3
"""What entering a function or a region costs, in the time of one node."""

_PASSES_OVER_DATA = 8
"""How many loops over the data may share one body, as stacked recurrent layers do."""

_PASS_THROUGH = ("NoOp", "LoopCond", "RefIdentity")


class Evaluator:
    """Runs the graph of a module, which must not change meanwhile. State lasts between runs."""

    def __init__(self, module: Module, state: State | None = None) -> None:
        self._module = module
        self._state = state or State()
        self._plans: dict[Block, Plan] = {}
        self._kernels: dict[tuple[OpKind, DictAttr], BoundKernel] = {}
        self._instances: dict[FuncAttr, Function] = {}
        self._steps = self._excess_steps = 0

    def run(
        self,
        feeds: Mapping[Value, Array],
        outputs: Sequence[Value],
        targets: Iterable[Operation] = (),
    ) -> list[Array]:
        """Compute `outputs` and run `targets`, and nothing that they do not need.

        Any tensor may be fed. The results may be read-only, and may share memory with the feeds.
        """
        # A control dependency on a placeholder is met by its feed.
        tokens = [
            v.op.token for v in feeds if v.op is not None and v.op.kind.has(Trait.REQUIRED_INPUT)
        ]
        with bulk_allocation():
            plan = Plan([*feeds, *tokens], outputs, targets)
        self._steps = self._excess_steps = 0
        task = Execution(plan, self._perform).run([*feeds.values(), *[None] * len(tokens)])
        with np.errstate(all="ignore"):
            results = _complete(task)
        for value, result in zip(outputs, results):
            require(result is not DEAD, f"{value.name!r} is on a branch that is not taken")
        return results

    def _perform(self, step: Step, inputs: list[Any]) -> Any:
        step.runs += 1
        self._steps += 1
        if step.runs > FREE_RUNS:
            self._charge(step.runs, 1)
        if step.action is None:
            step.action = self._action(step)
        return step.action(inputs)

    def _charge(self, runs: int, steps: int) -> None:
        """Stop a run that is long, and largely of nodes that have used up their free runs.

        So a loop over the data may have a body of any size, but calls cannot multiply without end.
        """
        if runs > extended(FREE_RUNS, _PASSES_OVER_DATA):
            self._excess_steps += steps
            if min(self._steps, 2 * self._excess_steps) > MAX_EVALUATION_STEPS:
                raise LimitError(f"the run exceeds the limit of {MAX_EVALUATION_STEPS:,} steps")

    # What a node does

    def _action(self, step: Step) -> Action:
        kind = step.op.kind
        if kind.is_standard and kind.name in STATEFUL_KERNELS:
            return self._stateful_action(step.op)
        action = self._plain_action(step)
        if kind.name.startswith("Ref"):
            return action
        return lambda inputs: action(
            [x if type(x) is np.ndarray else dereferenced(x) for x in inputs]
        )

    def _plain_action(self, step: Step) -> Action:
        op = step.op
        name, attributes = op.kind.name, op.attributes
        if find_kernel(op.kind):
            return self._kernel(op.kind, attributes)
        if op.is_a("Const", "HostConst"):
            value = attributes.typed("value", Tensor)
            if value is None:
                raise EvaluationError("constants of this kind are not supported")
            outputs = [admit(value)]
            return lambda inputs: outputs
        if step.route or name in _PASS_THROUGH:
            return list
        if op.is_a("Switch", "RefSwitch"):
            return control_flow.switch
        if name == "_SwitchN":
            return partial(control_flow.switch_among, len(op.outputs))
        if op.kind.has(Trait.REGION_CONTROL_FLOW):
            return partial(self._run_regions, op, captured_tensors(op))
        if is_call_or_control_flow(op, self._module):
            bodies = [self._callee(callee.target) for callee in callees(op, self._module)]
            family = FUNCTIONAL_FORMS.get(op.kind)
            return partial(
                control_flow.RUNNERS[family] if family else control_flow.run_call, bodies
            )
        raise EvaluationError(_why_not(op))

    def _kernel(self, kind: OpKind, attributes: DictAttr) -> BoundKernel:
        known = self._kernels.get((kind, attributes))
        if known is None:
            kernel = STATEFUL_KERNELS.get(kind.name) or find_kernel(kind)
            assert kernel is not None
            known = self._kernels[kind, attributes] = BoundKernel(kind, attributes, kernel)
        return known

    def _stateful_action(self, op: Operation) -> Action:
        """Return the action of a stateful node. Kernels take and give references as handles."""
        kernel, node, definition = (
            self._kernel(op.kind, op.attributes),
            Node(op, self._state),
            op.kind.definition,
        )
        assert definition is not None
        takes_reference = bool(definition.inputs) and definition.inputs[0].is_ref
        gives_reference = bool(definition.outputs) and definition.outputs[0].is_ref

        def run(inputs: list[Any]) -> list[Any]:
            if takes_reference and inputs and isinstance(inputs[0], Resource):
                inputs = [inputs[0].handle(), *inputs[1:]]
            outputs = kernel([dereferenced(x) for x in inputs], node)
            return [outputs[0].item()] if gives_reference else outputs

        return run

    # Functions and regions

    def _callee(self, target: FuncAttr | None) -> Body:
        if target is None:
            raise EvaluationError("it does not name its functions")
        function = self._module.function(target.name)
        if function is None:
            raise EvaluationError(f"there is no function {target.name!r}")
        if function.is_generic:
            if target not in self._instances:
                self._instances[target] = instantiate(function, target.attributes)
            function = self._instances[target]
        return partial(self._run_block, function.body, ())

    def _run_regions(self, op: Operation, captured: list[Value], inputs: list[Any]) -> Task:
        own, outer = inputs[: len(op.inputs)], dict(zip(captured, inputs[len(op.inputs) :]))

        def body(region: Region) -> Body:
            plan = self._plan(region.block)
            return partial(
                self._run_block, region.block, [outer[v] for v in plan.given if v in outer]
            )

        bodies, family = list(map(body, op.regions)), REGION_FORMS[op.kind]
        if family is WHILE:
            return control_flow.run_while(bodies, own, forwards=True)
        return control_flow.RUNNERS[family](bodies, own)

    def _run_block(self, block: Block, captured: Sequence[Any], arguments: list[Any]) -> Task:
        plan, count = self._plan(block), len(data_arguments(block))
        require(
            len(arguments) == count,
            f"the body takes {counted(count, 'value')}, not {len(arguments)}",
        )
        given = [*arguments, *captured]
        given += [None] * (len(plan.given) - len(given))
        plan.runs += 1
        self._steps += _STEPS_PER_BODY
        self._charge(plan.runs, _STEPS_PER_BODY)
        results = yield from Execution(plan, self._perform).run(given)
        require(not any(x is DEAD for x in results), "a result is on a branch that is not taken")
        return results

    def _plan(self, block: Block) -> Plan:
        """Return a body's plan. Its given values are the arguments, the captured tensors, and then
        all the tokens."""
        plan = self._plans.get(block)
        if plan is None:
            end = block.terminator
            if end is None or block.region is None:
                raise EvaluationError("the body does not end in a return")
            outer = [] if isinstance(block.parent, Function) else captures(block.region)
            tensors = [*data_arguments(block), *(v for v in outer if not v.is_control)]
            tokens = [v for v in (*block.arguments, *outer) if v.is_control]
            # TensorFlow runs a function's stateful nodes whether or not its results need them.
            targets = [token.op for token in end.controls if token.op and token.block is block]
            targets += [op for op in block.ops() if op.kind.has(Trait.STATEFUL)]
            plan = Plan([*tensors, *tokens], end.inputs, targets)
            self._plans[block] = plan
        return plan


def _complete(root: Task) -> list[Any]:
    """Run a task, and those that it calls, on a stack of our own."""
    stack = [root]
    outcome: Any = None
    while stack:
        try:
            task = stack[-1]
            called = task.throw(outcome) if isinstance(outcome, Error) else task.send(outcome)
        except StopIteration as stop:
            outcome = stop.value
            stack.pop()
        except Error as error:
            outcome = error.with_traceback(None)
            stack.pop()
        else:
            if len(stack) > MAX_CALL_DEPTH:
                outcome = LimitError(f"calls are nested past the limit of {MAX_CALL_DEPTH:,}")
            else:
                outcome = None
                stack.append(called)
    if isinstance(outcome, Error):
        raise outcome
    return list(outcome)


def _why_not(op: Operation) -> str:
    if op.kind.has(Trait.REQUIRED_INPUT):
        return "it must be fed"
    if op.kind is MISSING:
        return "an input names this node, but the graph lacks it"
    if op.kind.definition is None:
        return "this is neither a TensorFlow op nor a function in the model"
    if not op.kind.is_standard:
        return "tfg has no kernel for this op; declare one with `@tfg_ir.kernel`"
    return "tfg has no kernel for this op"
