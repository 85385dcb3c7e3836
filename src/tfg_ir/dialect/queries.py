"""Questions about arguments, control flow and calls. All expect IR that verifies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tfg_ir.dialect.kinds import CONDITION, FUNC
from tfg_ir.dialect.symbols import called_function, is_legacy_call, may_be_call
from tfg_ir.errors import NotFoundError
from tfg_ir.ir.attributes import BoolAttr, StringAttr
from tfg_ir.ir.blocks import Block, Region
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import BOOL, INT32, DType
from tfg_ir.ir.values import Argument, Value

__all__ = [
    "Successor",
    "called_function",
    "constant_selector",
    "control_token_of",
    "control_tokens",
    "data_arguments",
    "data_value_of",
    "entry_operands",
    "is_legacy_call",
    "is_marked_for_compilation",
    "may_be_call",
    "region_successors",
    "terminator_operands",
]

FAMILY = {
    prefix + family + form: family
    for family in ("If", "Case", "While", "For")
    for prefix in (("",) if family == "For" else ("", "Stateless", "Stateful"))
    for form in ("", "Region")
}
"""`If`, `Case`, `While` or `For`, for the name of each control flow op."""

_COMPILATION_MARKS = ("_xla_compile_id", "_tpu_replicate", "_XlaMustCompile")


# Arguments


def data_arguments(block: Block) -> list[Argument]:
    """In a function each is followed by its token; in a loop region all the tokens come last."""
    arguments = block.arguments
    return arguments[::2] if _interleaves(block) else arguments[: len(arguments) // 2]


def control_tokens(block: Block) -> list[Argument]:
    """The token of each data argument."""
    arguments = block.arguments
    return arguments[1::2] if _interleaves(block) else arguments[len(arguments) // 2 :]


def control_token_of(argument: Value) -> Argument:
    """What to wait for in order to wait for a function's or a loop region's argument."""
    if not isinstance(argument, Argument) or argument.is_control:
        raise NotFoundError(f"{argument.name!r} is not a data argument")
    return argument.block.arguments[argument.index + _distance_to_token(argument.block)]


def data_value_of(token: Value) -> Argument:
    """The argument that a control token belongs to."""
    if not isinstance(token, Argument) or not token.is_control:
        raise NotFoundError(f"{token.name!r} is not the control token of an argument")
    return token.block.arguments[token.index - _distance_to_token(token.block)]


def _interleaves(block: Block) -> bool:
    return block.parent is not None and block.parent.kind is FUNC


def _distance_to_token(block: Block) -> int:
    return 1 if _interleaves(block) else len(block.arguments) // 2


# Region control flow


class Successor(NamedTuple):
    """Where control may go next."""

    region: Region | None
    """`None` means out of the op."""
    inputs: Sequence[Value]
    """The arguments, or the op's outputs, that receive the forwarded values."""


def region_successors(
    op: Operation, source: Region | None = None, selector: Tensor | None = None
) -> list[Successor]:
    """Where control may go on entering a region op or, with `source`, on leaving that region.

    `selector` is the value of the condition or branch index that decides, if the caller knows it:
    see `constant_selector`. An index out of range selects the last branch.
    """
    family, leave = _region_family(op), Successor(None, op.outputs)
    if family == "For":
        # Nothing is forwarded to the first argument, the loop's index.
        body = Successor(op.regions[0], data_arguments(op.regions[0].block)[1:])
        return [body] if source is None else [body, leave]
    if family == "While":
        condition, body = map(_entering, op.regions)
        if source is not condition.region:
            return [condition]
        truth = _scalar(selector, BOOL)
        return [body, leave] if truth is None else [body if truth else leave]
    if source is not None:
        return [leave]
    value = _scalar(selector, BOOL if family == "If" else INT32)
    if value is None or not op.regions:
        return [_entering(region) for region in op.regions]
    if family == "If":
        return [_entering(op.regions[0 if value else 1])]
    return [_entering(op.regions[value if 0 <= value < len(op.regions) else -1])]


def constant_selector(op: Operation, source: Region | None = None) -> Tensor | None:
    """The `Const` that decides `region_successors(op, source)`. Beware that it may be fed."""
    chooser = op if source is None else source.block.terminator
    decides = _region_family(op) in ("If", "Case") if source is None else _is_condition(chooser)
    producer = chooser.inputs[0].op if decides and chooser is not None else None
    if producer is None or not producer.is_a("Const"):
        return None
    return producer.attributes.typed("value", Tensor)


def entry_operands(op: Operation) -> Sequence[Value]:
    """The inputs that a region op forwards to the first region that it runs."""
    return {"While": op.inputs, "For": op.inputs[3:]}.get(_region_family(op), ())


def terminator_operands(terminator: Operation) -> Sequence[Value]:
    """The inputs that a `yield` or a `condition` forwards to its successor."""
    return terminator.inputs[1:] if _is_condition(terminator) else terminator.inputs


def _is_condition(op: Operation | None) -> bool:
    return op is not None and op.kind is CONDITION


def _region_family(op: Operation) -> str:
    if op.kind.name not in FAMILY or not op.kind.name.endswith("Region"):
        raise NotFoundError(f"{op.kind.name} is not region control flow", node=op.name or None)
    return FAMILY[op.kind.name]


def _entering(region: Region) -> Successor:
    return Successor(region, data_arguments(region.block))


def _scalar(tensor: Tensor | None, dtype: DType) -> int | None:
    if tensor is None or tensor.dtype is not dtype or tensor.size != 1:
        return None
    return int.from_bytes(bytes(tensor.data[: dtype.itemsize]), "little", signed=True)  # type: ignore[arg-type]


# Functions


def is_marked_for_compilation(function: Operation) -> bool:
    """Whether an attribute asks for the function to be compiled by XLA."""
    marks = map(function.attributes.get, _COMPILATION_MARKS)
    return any(isinstance(mark, BoolAttr | StringAttr) and mark.value for mark in marks)
