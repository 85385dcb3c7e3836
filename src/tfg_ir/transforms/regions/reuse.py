"""Checking whether a region still equals the function that it came from."""

from __future__ import annotations

from collections.abc import Iterator

from tfg_ir.dialect.graphs import Function
from tfg_ir.dialect.kinds import CONDITION
from tfg_ir.dialect.queries import data_arguments, token_of
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value
from tfg_ir.transforms.regions.forms import terminator


def returned_by(block: Block) -> list[Value]:
    """Return the data that a region's function would return."""
    last = terminator(block)
    return list(last.inputs[:1] if last.kind is CONDITION else last.inputs)


def paired_values(block: Block, function: Function) -> list[tuple[Value, Value]] | None:
    """Return each result and operand of the region with its counterpart, if the nodes line up.

    Results come first.
    """
    mine, theirs = block.ops()[:-1], function.body.ops()[:-1]
    returned, controls = returned_by(block), terminator(block).controls
    if (
        len(mine) != len(theirs)
        or len(returned) != len(function.returned)
        or len(controls) != len(function.terminator.controls)
        or not all(map(_look_alike, mine, theirs))
    ):
        return None

    def pairs() -> Iterator[tuple[Value, Value]]:
        for op, other in zip(mine, theirs):
            yield from zip(op.results, other.results)
        for op, other in zip(mine, theirs):
            yield from zip(op.operands, other.operands)
        yield from zip([*returned, *controls], function.terminator.operands)

    return list(pairs())


def _look_alike(op: Operation, other: Operation) -> bool:
    return (
        op.kind is other.kind
        and not other.regions
        and (op.device, op.assigned_device) == (other.device, other.assigned_device)
        and bool(op.name) == bool(other.name)
        and len(op.inputs) == len(other.inputs)
        and len(op.controls) == len(other.controls)
        and len(op.outputs) == len(other.outputs)
        and op.attributes == other.attributes
    )


def types_agree(value: Value, other: Value) -> bool:
    if value.dtype is None or other.dtype is None:
        return value.type is other.type
    return value.dtype.base is other.dtype.base


def arguments_for(blocks: list[Block], functions: list[Function]) -> list[Value] | None:
    """Return what the functions must be given to do just what the regions do, if there is such a
    list.

    Loops must pass their variables and nothing else, so for them the list is empty.
    """
    if len({len(function.arguments) for function in functions}) != 1:
        return None
    given: dict[int, Value] = {}
    for block, function in zip(blocks, functions):
        pairs = paired_values(block, function)
        own = data_arguments(block)
        if pairs is None or (own and len(own) != len(function.arguments)):
            return None
        known: dict[Value, Value] = {}
        for argument, variable in zip(function.arguments, own):
            known[argument], known[token_of(argument)] = variable, token_of(variable)
        for value, other in pairs:
            if not types_agree(value, other) or known.setdefault(other, value) is not value:
                return None
        for argument in () if own else function.body.arguments:
            found = known.get(argument)
            if found is None:
                continue
            if found.block is block or given.setdefault(argument.index, found) is not found:
                return None
    if any(block.arguments for block in blocks):
        return []
    values = []
    for argument in functions[0].arguments:
        data, token = given.get(argument.index), given.get(token_of(argument).index)
        if data is None or (token is not None and token is not token_of(data)):
            return None
        values.append(data)
    return values
