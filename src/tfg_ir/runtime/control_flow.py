"""Branches and loops, whose bodies are functions or regions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfg_ir.dialect.calls import CASE, FOR, IF, WHILE, Family, is_true, taken_branch
from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import require, scalar
from tfg_ir.runtime.execution import DEAD, Task, dereferenced, most_iterations, too_many_iterations

Body = Callable[[list[Any]], Task]


def _integer(x: Array, what: str) -> int:
    require(x.dtype == np.int32, f"{what} must be int32, not {x.dtype}")
    return int(scalar(x, what))


def run_call(bodies: Sequence[Body], inputs: list[Any]) -> Task:
    require(len(bodies) == 1, "it needs one function")
    return (yield bodies[0](inputs))


def run_if(bodies: Sequence[Body], inputs: list[Any]) -> Task:
    require(inputs and len(bodies) == 2, "it needs a condition and two branches")
    return (yield bodies[taken_branch(IF, inputs[0], 2)](inputs[1:]))


def run_case(bodies: Sequence[Body], inputs: list[Any]) -> Task:
    require(inputs and bodies, "it needs an index and a branch")
    index = _integer(inputs[0], "the index")
    return (yield bodies[taken_branch(CASE, index, len(bodies))](inputs[1:]))


def run_while(bodies: Sequence[Body], values: list[Any], forwards: bool = False) -> Task:
    """Run a While. With `forwards`, the condition gives the values to go on with, as a region
    does."""
    require(len(bodies) == 2, "it needs a condition and a body")
    iterations = 0
    while iterations <= most_iterations():
        iterations += 1
        verdict = yield bodies[0](values)
        require(verdict and (forwards or len(verdict) == 1), "the condition must give one value")
        values = verdict[1:] if forwards else values
        if not is_true(verdict[0]):
            return values
        values = yield bodies[1](values)
    raise too_many_iterations()


def run_for(bodies: Sequence[Body], inputs: list[Any]) -> Task:
    require(len(inputs) >= 3 and len(bodies) == 1, "it needs three bounds and a body")
    start, limit, delta = (_integer(x, "a bound") for x in inputs[:3])
    require(start == limit or (limit - start) * delta > 0, "the step leads away from the limit")
    indices, values = range(start, limit, delta or 1), inputs[3:]
    if len(indices) > most_iterations():
        raise too_many_iterations()
    for index in indices:
        values = yield bodies[0]([np.array(index, np.int32), *values])
    return values


RUNNERS: dict[Family, Callable[[Sequence[Body], list[Any]], Task]] = {
    IF: run_if,
    CASE: run_case,
    WHILE: run_while,
    FOR: run_for,
}


def switch(inputs: list[Any]) -> list[Any]:
    require(len(inputs) == 2, "it needs a value and a condition")
    value, condition = inputs[0], dereferenced(inputs[1])
    require(condition.dtype == bool, f"the condition must be bool, not {condition.dtype}")
    return [DEAD, value] if scalar(condition, "the condition") else [value, DEAD]


def switch_among(count: int, inputs: list[Any]) -> list[Any]:
    require(len(inputs) == 2, "it needs a value and an index")
    index = _integer(inputs[1], "the index")
    chosen = taken_branch(CASE, index, count)
    return [inputs[0] if i == chosen else DEAD for i in range(count)]
