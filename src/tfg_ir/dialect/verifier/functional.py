"""If, Case, While and For against the functions that they name and the dtypes that they list."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfg_ir.dialect.compatibility import Compatible
from tfg_ir.dialect.diagnostics import Diagnostic, note, op_error
from tfg_ir.dialect.graphs import enclosing_module
from tfg_ir.dialect.queries import FAMILY
from tfg_ir.ir.attributes import ArrayAttr, Attribute, FuncAttr, TypeAttr
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import BOOL, CONTROL, OPAQUE, DType, FunctionType, TensorType, Type

_SELECTORS = {"If": 1, "Case": 1, "While": 0, "For": 3}
"""How many inputs come before those that the list of dtypes describes."""


class _Call(NamedTuple):
    role: str
    target: Attribute
    arguments: Sequence[Type]
    results: Sequence[Type]


def call_fault(op: Operation, compatible: Compatible, strict: bool) -> Diagnostic | None:
    inputs = [value.type for value in op.inputs]
    outputs = [value.type for value in op.outputs]
    if CONTROL in inputs:
        return op_error(op, "not all control tokens come after non-control operands")
    if not strict and outputs == [OPAQUE]:
        # In a generic function, one value stands for a whole list of tensors.
        return None
    module, family = enclosing_module(op), FAMILY[op.kind.name]
    for call in _calls(op, inputs, outputs, strict):
        if module is None or not isinstance(call.target, FuncAttr):
            continue
        function = module.function(call.target.name)
        if function and (problem := _signature_problem(call, function, compatible)):
            reference = note(function, "see referenced function")
            return op_error(op, f"{call.role} function {problem}", [reference])
    keys = ("Tin", "Tout") if family in ("If", "Case") else ("T", "T")
    problem = _dtypes_problem(
        "argument", inputs[_SELECTORS[family] :], op.attributes.get(keys[0]), compatible
    ) or _dtypes_problem("result", outputs, op.attributes.get(keys[1]), compatible)
    return op_error(op, problem) if problem else None


def _calls(op: Operation, inputs: list[Type], outputs: list[Type], strict: bool) -> Iterator[_Call]:
    attributes = op.attributes
    match FAMILY[op.kind.name]:
        case "If":
            yield _Call("then", attributes["then_branch"], inputs[1:], outputs)
            yield _Call("else", attributes["else_branch"], inputs[1:], outputs)
        case "Case":
            for index, branch in enumerate(attributes["branches"].children()):
                yield _Call(f"branch #{index}", branch, inputs[1:], outputs)
        case "While":
            yield _Call(
                "cond", attributes["cond"], inputs, [TensorType(BOOL) if strict else OPAQUE]
            )
            yield _Call("body", attributes["body"], inputs, outputs)
        case "For":
            # The body gets the index, which has the type of the third input, the step.
            yield _Call("body", attributes["body"], inputs[2:], outputs)


def _signature_problem(call: _Call, function: Operation, compatible: Compatible) -> str | None:
    declared = function.attributes.typed("function_type", TypeAttr)
    if declared is None or not isinstance(declared.value, FunctionType):
        return None
    arguments, results = declared.value.inputs[::2], declared.value.results
    if len(arguments) != len(call.arguments):
        return f"has {len(arguments)} arguments but was provided {len(call.arguments)}"
    if len(results) != len(call.results):
        return f"has {len(results)} results but expected {len(call.results)}"
    if "generic" in function.attributes:
        return None
    for theirs, ours, wanted, given in (
        ("argument", "operand", arguments, call.arguments),
        ("result", "result", results, call.results),
    ):
        for index, (expected, actual) in enumerate(zip(wanted, given)):
            if not compatible(expected, actual):
                return (
                    f"{theirs} #{index} type '{expected.text}' is not compatible with "
                    f"corresponding {ours} type: '{actual.text}'"
                )
    return None


def _dtypes_problem(
    side: str, types: list[Type], listed: Attribute | None, compatible: Compatible
) -> str | None:
    if not isinstance(listed, ArrayAttr):
        return None
    if len(types) != len(listed.items):
        return f"has {len(types)} {side}s but {len(listed.items)} {side} types"
    for index, (type, item) in enumerate(zip(types, listed.items)):
        dtype = item.value if isinstance(item, TypeAttr) else None
        if isinstance(dtype, DType) and not compatible(type, TensorType(dtype)):
            return f"{side} #{index} is incompatible with dtype '{dtype.text}', got: '{type.text}'"
    return None
