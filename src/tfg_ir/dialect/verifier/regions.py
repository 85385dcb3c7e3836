"""Rules for control flow in region form."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tfg_ir.dialect.calls import FAMILIES, is_loop
from tfg_ir.dialect.compatibility import Compatible
from tfg_ir.dialect.diagnostics import Diagnostic, note, op_error
from tfg_ir.dialect.kinds import CONDITION, YIELD
from tfg_ir.dialect.queries import (
    Successor,
    data_arguments,
    entry_operands,
    region_successors,
    terminator_operands,
)
from tfg_ir.ir.attributes import ArrayAttr, Attribute, RegionAttr
from tfg_ir.ir.blocks import Region
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import CONTROL, INT32
from tfg_ir.ir.values import Value


def region_op_error(op: Operation) -> Diagnostic | None:
    problem = token_count_problem(op) or next(_problems(op), None)
    return op_error(op, problem) if problem else None


def token_count_problem(op: Operation) -> str | None:
    for index, region in enumerate(op.regions):
        tokens = sum(argument.type is CONTROL for argument in region.block.arguments)
        data = len(region.block.arguments) - tokens
        if data != tokens:
            return (
                f"region #{index} expected same number of data values and control tokens "
                f"({data} vs. {tokens})"
            )
    return None


def _problems(op: Operation) -> Iterator[str]:
    """Yield the op's problems. Only the first may be asked for: each rule relies on those before
    it."""
    family = FAMILIES[op.kind].name
    yield from _terminator_problems(op, family)
    if family == "For":
        arguments = op.regions[0].block.arguments
        if not arguments:
            yield "expected the body block to have at least have the loop index as an argument"
        if arguments[0].dtype is not INT32:
            yield "expected first body block argument to be an i32 tensor"
    for index, region in enumerate(op.regions):
        for argument in data_arguments(region.block):
            if argument.type is CONTROL:
                yield f"region #{index} argument #{argument.index} should not be a control token"
    preserved: Sequence[Attribute | None]
    if family == "Case":
        count = len(op.regions)
        calls = op.attributes.typed("branch_attrs", ArrayAttr)
        if calls and len(calls.items) != count:
            yield f"has {count} regions but {len(calls.items)} branch function attributes"
        listed = op.attributes.typed("region_attrs", ArrayAttr)
        if listed and len(listed.items) != count:
            yield f"expected {count} region attribute(s) but got {len(listed.items)}"
        preserved = listed.items if listed else ()
    else:
        preserved = [op.attributes.get(slot.preserved) for slot in FAMILIES[op.kind].slots]
    for index, (region, attributes) in enumerate(zip(op.regions, preserved)):
        if isinstance(attributes, RegionAttr):
            for problem in _preserved_problems(region, attributes):
                yield f"region #{index} {problem}"


def _terminator_problems(op: Operation, family: str) -> Iterator[str]:
    for index, region in enumerate(op.regions):
        kind = _last(region).kind
        if family == "While" and index == 0:
            if kind is not CONDITION:
                yield "condition region must be terminated by a 'tfg.condition' op"
        elif kind is YIELD:
            continue
        elif family == "If":
            yield f"{'else' if index else 'then'} region must be terminated by a 'tfg.yield'"
        elif family == "Case":
            yield f"branch region #{index} is not terminated by a 'tfg.yield' op"
        else:
            yield "body region must be terminated by a 'tfg.yield' op"


def _preserved_problems(region: Region, preserved: RegionAttr) -> Iterator[str]:
    last = _last(region)
    results = 1 if last.kind is CONDITION else len(last.inputs)
    for side, count, listed in (
        ("argument", len(data_arguments(region.block)), preserved.arguments),
        ("result", results, preserved.results),
    ):
        if count != len(listed.items):
            yield f"has {count} {side}(s) but preserved attributes has {len(listed.items)}"


def edge_error(op: Operation, compatible: Compatible) -> Diagnostic | None:
    """Return an error if, along an edge between the op and its regions, what is sent does not fit
    what receives it."""
    for source in (None, *op.regions):
        sender = op if source is None else _last(source)
        sent = entry_operands(op) if source is None else terminator_operands(sender)
        for successor in region_successors(op, source):
            if source is None and not is_loop(op):
                continue
            if problem := _edge_problem(sent, successor, compatible):
                start = "parent" if source is None else f"Operation {sender.kind.full_name}"
                region = successor.region
                end = f"Region #{region.index}" if region else f"Operation {op.kind.full_name}"
                message = f"along control flow edge from {start} to {end}: {problem}"
                return op_error(op, message, [note(sender, "region branch point")])
    return None


def _edge_problem(
    sent: Sequence[Value], successor: Successor, compatible: Compatible
) -> str | None:
    if len(sent) != len(successor.inputs):
        return (
            f"region branch point has {len(sent)} operands, "
            f"but region successor needs {len(successor.inputs)} inputs"
        )
    for index, (value, receiver) in enumerate(zip(sent, successor.inputs)):
        if not compatible(value.type, receiver.type):
            return (
                f"successor operand type #{index} '{value.type.text}' should match "
                f"successor input type #{index} '{receiver.type.text}'"
            )
    return None


def _last(region: Region) -> Operation:
    assert region.block.last is not None
    return region.block.last
