"""Nodes against the definitions of their ops, as TensorFlow checks them when it loads a graph."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tfg_ir.dialect.diagnostics import Diagnostic, Severity, error
from tfg_ir.dialect.kinds import EXTRA_PREFIX
from tfg_ir.errors import Error, suggest
from tfg_ir.ir.attributes import (
    UNIT,
    ArrayAttr,
    Attribute,
    DictAttr,
    PlaceholderAttr,
    TypeAttr,
)
from tfg_ir.ir.definitions import OpDef
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import DType
from tfg_ir.messages import counted


class _Verdict(NamedTuple):
    """What follows from an op and its attributes alone."""

    problems: list[tuple[Severity, str]]
    inputs: list[DType] | None = None
    outputs: list[DType] | None = None


class DefinitionChecks:
    """Checks nodes against their definitions, once for each distinct set of attributes. Nothing may
    be edited while this is in use."""

    def __init__(self, producer: int) -> None:
        self._producer = producer
        self._verdicts: dict[tuple[OpKind, int], _Verdict] = {}

    def diagnostics(self, op: Operation, definition: OpDef, is_generic: bool) -> list[Diagnostic]:
        key = op.kind, id(op.attributes)
        verdict = self._verdicts.get(key)
        if verdict is None:
            verdict = self._verdicts[key] = self._validate(definition, op.attributes)
        found = [Diagnostic(severity, text, op, op.location) for severity, text in verdict.problems]
        # In a generic function, one value may stand for a list of tensors.
        if verdict.inputs is not None and verdict.outputs is not None and not is_generic:
            found += _input_diagnostics(op, verdict.inputs)
            found += _output_diagnostics(op, verdict.outputs)
        return found

    def covers(self, op: Operation) -> bool:
        """Return whether `diagnostics` has seen the node, and found a definition for each
        output."""
        verdict = self._verdicts.get((op.kind, id(op.attributes)))
        outputs = verdict.outputs if verdict and not op.regions else None
        return outputs is not None and len(op.outputs) <= len(outputs)

    def _validate(self, definition: OpDef, attributes: DictAttr) -> _Verdict:
        # TensorFlow reads an attribute that has no value as an empty list.
        unset = [name for name, value in attributes.entries.items() if value is UNIT]
        lists = [n for n in unset if n in definition.attrs and definition.attrs[n].is_list]
        attributes = attributes.updated(dict.fromkeys(lists, ArrayAttr()))
        errors = list(_attribute_problems(definition, attributes))
        inputs = outputs = None
        try:
            inputs = definition.input_dtypes(attributes)
            outputs = definition.output_dtypes(attributes)
        except Error as failure:
            is_open = any(isinstance(a, PlaceholderAttr) for a in _flat(attributes))
            if not errors and not is_open:
                errors.append(failure.message)
        if definition.removed_in is not None and self._producer >= definition.removed_in:
            errors.append(
                f"{definition.name} was removed in GraphDef version {definition.removed_in}, "
                f"and this graph has version {self._producer}"
            )
        problems: list[tuple[Severity, str]] = [("error", text) for text in errors]
        problems += (("warning", text) for text in _unknown_attributes(definition, attributes))
        return _Verdict(problems, inputs, outputs)


def _attribute_problems(definition: OpDef, attributes: DictAttr) -> Iterator[str]:
    for name, declared in definition.attrs.items():
        found = attributes.get(name)
        if found is None:
            if declared.default is None:
                yield f"{definition.name} needs the attribute {name!r} ({declared.type})"
        elif problem := declared.problem_with(found):
            yield f"the attribute {name!r} of {definition.name} {problem}"
    value, dtype = attributes.typed("value", Tensor), attributes.typed("dtype", TypeAttr)
    if definition.name == "Const" and value and dtype and value.dtype is not dtype.value:
        yield f"Const has the dtype {dtype.value!r}, but its value is {value.dtype!r}"


def _unknown_attributes(definition: OpDef, attributes: DictAttr) -> Iterator[str]:
    for name in sorted(attributes):
        if name not in definition.attrs and not name.startswith(("_", EXTRA_PREFIX)):
            hint = suggest(name, definition.attrs)
            yield f"{definition.name} has no attribute {name!r}, so TensorFlow ignores it{hint}"


def _input_diagnostics(op: Operation, dtypes: list[DType]) -> list[Diagnostic]:
    if len(op.inputs) != len(dtypes):
        given = counted(len(op.inputs), "input")
        return [
            error(
                op,
                f"has {given}, but {op.kind.name} takes {len(dtypes)}",
            )
        ]
    found = []
    for index, value in enumerate(op.inputs):
        actual, wanted = value.dtype, dtypes[index]
        # A reference may be read as a value, but not the other way round.
        if actual is not wanted and actual is not None and actual.base is not wanted:
            message = f"input {index}, {value.name!r}, is {actual!r}, but must be {wanted!r}"
            found.append(error(op, message))
    return found


def _output_diagnostics(op: Operation, dtypes: list[DType]) -> list[Diagnostic]:
    found: list[Diagnostic] = []
    for index, value in enumerate(op.outputs):
        actual = value.dtype
        if index >= len(dtypes):
            count = f"{op.kind.name} has {counted(len(dtypes), 'output')}"
            found += (error(user, f"reads {value.name!r}, but {count}") for user in value.users)
        elif actual is not None and actual.base is not dtypes[index].base:
            found.append(error(op, f"output {index} is {actual!r}, but must be {dtypes[index]!r}"))
    return found


def _flat(attributes: DictAttr) -> Iterator[Attribute]:
    for value in attributes.entries.values():
        yield from value.items if isinstance(value, ArrayAttr) else (value,)
