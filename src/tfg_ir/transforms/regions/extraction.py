"""The steps by which a region becomes a function."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from tfg_ir.dialect.calls import CASE, IF, REGION_FORMS
from tfg_ir.dialect.graphs import Function, Module, declared_name, return_op
from tfg_ir.dialect.kinds import CONDITION
from tfg_ir.dialect.queries import data_arguments, token_of
from tfg_ir.ir.attributes import EMPTY_DICT, ArrayAttr, DictAttr, StringAttr, TypeAttr
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import captures
from tfg_ir.ir.types import CONTROL, FunctionType, Type
from tfg_ir.ir.values import Argument, Value
from tfg_ir.transforms.regions.forms import (
    Origin,
    data_of,
    reindex_preserved,
    substitute,
    terminator,
)
from tfg_ir.transforms.regions.reuse import returned_by


def captured_by(op: Operation) -> list[Value]:
    """Return what the regions read from above, in order of first use."""
    return list({value: None for region in op.regions for value in captures(region)})


def isolate(op: Operation, values: Sequence[Value], types: Sequence[Type]) -> None:
    """Pass the values in as inputs and arguments; a loop carries them round unchanged."""
    is_loop = REGION_FORMS[op.kind].is_loop
    for region in op.regions:
        block = region.block
        data = [Argument(type_, block, 0) for type_ in types]
        tokens = [Argument(CONTROL, block, 0) for _ in types]
        middle = len(data_arguments(block))
        block.arguments = [*block.arguments[:middle], *data, *block.arguments[middle:], *tokens]
        for index, argument in enumerate(block.arguments):
            argument.index = index
        mapping: dict[Value, Value] = {}
        for value, argument, token in zip(values, data, tokens):
            mapping[value] = argument
            mapping.setdefault(token_of(value), token)
        substitute(block.ops(), mapping)
        if is_loop:
            terminator(block).set_inputs([*terminator(block).inputs, *data])
    if is_loop:
        reindex_preserved(op, range(len(op.outputs)), added=len(values))
        op.add_outputs(types)
    op.set_inputs([*op.inputs, *values])


def passed_values(op: Operation) -> list[Value]:
    """Return, for each argument of an isolated op's regions, the input that it starts from."""
    family = REGION_FORMS[op.kind]
    return [*op.inputs[: family.counters], *op.inputs[family.selectors :]]


def name_for(value: Value) -> str:
    """Return a name for an argument or a result that holds this value; nothing if none can be
    found."""
    while isinstance(value, Argument):
        data = (data_of(value) if value.is_control else None) or value
        owner = value.owner.parent
        if isinstance(owner, Function):
            listed = owner.attributes.typed("arg_attrs", ArrayAttr)
            found = listed.items[data.index] if listed and listed.items else None
            return declared_name(found) if isinstance(found, DictAttr) else ""
        if owner is None or owner.kind not in REGION_FORMS:
            return ""
        family = REGION_FORMS[owner.kind]
        skipped = 0 if data.index < family.counters else family.selectors - family.counters
        value = owner.inputs[data.index + skipped]
    return f"{value.op.name}_tfg_result_{value.index}" if value.op and value.op.name else ""


def with_name(attributes: DictAttr, name: str) -> DictAttr:
    return attributes.updated({"tfg.name": StringAttr(name) if name else None})


def preserved_signature(block: Block, origin: Origin) -> tuple[list[DictAttr], list[DictAttr]]:
    """Return the attributes of each argument and of each result."""

    def padded(listed: ArrayAttr | None, count: int) -> list[DictAttr]:
        items = [item for item in listed.items if isinstance(item, DictAttr)] if listed else []
        return items + [EMPTY_DICT] * (count - len(items))

    kept = origin.preserved
    return (
        padded(kept.arguments if kept else None, len(data_arguments(block))),
        padded(kept.results if kept else None, len(returned_by(block))),
    )


def function_name(op: Operation, index: int, origin: Origin) -> str:
    """Return what to call the function of a region, before that is made unique."""
    if origin.name and op.name:
        node = re.sub(rb"[^A-Za-z0-9]", b"_", op.name.encode("utf-8", "surrogateescape")).decode()
        return f"{origin.name}_tfg_region_specialized_{node}_{index}"
    if origin.name:
        return origin.name
    family = REGION_FORMS[op.kind]
    if family is CASE:
        return f"case_function_{index}"
    role = ("then", "else")[index] if family is IF else family.slots[index].callee
    return f"{family.name.lower()}_{role}_function"


def is_condition(block: Block) -> bool:
    return terminator(block).kind is CONDITION


def declare_results(function: Function, types: Iterable[Type]) -> None:
    signature = FunctionType(function.function_type.inputs, types)
    function.set_attribute("function_type", TypeAttr(signature))


def add_function(
    module: Module,
    name: str,
    block: Block,
    origin: Origin,
    arguments: Sequence[DictAttr],
    results: Sequence[DictAttr],
    control_results: Sequence[DictAttr],
) -> Function:
    """Add and return a function that takes over the nodes of an isolated region."""
    function = Function(name)
    function.location = block.parent.location if block.parent else None
    if origin.preserved is not None:
        kept = origin.preserved.attributes.without("sym_name", *function.attributes)
        function.attributes = kept.updated(function.attributes.entries)
    function.terminator.erase()
    body, last = function.body, terminator(block)
    for op in block.ops()[:-1]:
        body.append(op)
    body.append(return_op(returned_by(block), last.controls, control_results))
    function.terminator.location = last.location
    last.drop_operands()
    for argument in data_arguments(block):
        argument.replace_uses(body.add_argument(argument.type))
        token_of(argument).replace_uses(body.add_argument(CONTROL))
    function.update_signature(arguments, results)
    module.body.append(function)
    return function
