"""Which variable, table or queue a node stands for."""

from __future__ import annotations

from typing import NamedTuple

from tfg_ir.errors import VerifyError
from tfg_ir.ir.attributes import BoolAttr, ShapeAttr, StringAttr, TypeAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import DType, TensorType

ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The shared name with which TensorFlow asks for a resource that is not shared."""


_DEFAULT_CONTAINER = "localhost"
"""What an empty `container` stands for: the name of the job, which is this in a local session."""


class ResourceKey(NamedTuple):
    """Nodes with the same key stand for the same variable or table."""

    family: str
    container: str
    name: str


def resource_key(op: Operation) -> ResourceKey:
    """Return the identity of the node's resource. One that is not shared goes by its node."""
    family = "table" if op.kind.has(Trait.TABLE) else op.kind.name.removesuffix("V2")
    if op.kind.has(Trait.STAGING):
        family = "staging area"
    name, given = state_name(op), op.attributes.typed("container", StringAttr)
    container = given.value if given and given.value != _DEFAULT_CONTAINER else ""
    if name == ANONYMOUS:
        return ResourceKey(family, ANONYMOUS, op.name)
    return ResourceKey(family, container, name or op.name)


def state_attribute(op: Operation) -> str:
    """Return the attribute that names the state which it shares with other nodes."""
    return "var_name" if op.kind.name.endswith("TemporaryVariable") else "shared_name"


def state_name(op: Operation) -> str:
    """Return the name of the variable, table or queue that it stands for; empty if that is
    private."""
    given = op.attributes.typed(state_attribute(op), StringAttr)
    if given is not None and given.data:
        return given.value
    is_implied = op.kind.has(Trait.VARIABLE | Trait.STAGING) or op.is_a("TemporaryVariable")
    is_asked = op.attributes.get("use_node_name_sharing") is BoolAttr(True)
    return op.name if is_implied or is_asked else ""


def pin_state(op: Operation) -> None:
    """Spell out a name that the node's own implies, which is also its key in a checkpoint."""
    if op.name and state_name(op) == op.name and op.block is not None:
        op.set_attribute(state_attribute(op), StringAttr(op.name))
        op.block.reserved.add(op.name)


def is_named_resource(op: Operation) -> bool:
    """Return whether other nodes may stand for the same resource."""
    return op.kind.has(Trait.VARIABLE | Trait.TABLE) or bool(op.attrs.get("shared_name"))


def is_read_only_table(op: Operation) -> bool:
    """Return whether it is a table that is filled once, and cannot be read before that."""
    return op.is_a("HashTable", "HashTableV2")


def declared_type(variable: Operation) -> TensorType:
    """Return what a variable op says that it holds."""
    dtype = variable.attributes.typed("dtype", TypeAttr)
    if dtype is None or not isinstance(dtype.value, DType):
        raise VerifyError("the variable has no dtype", node=variable.name)
    declared = variable.attributes.typed("shape", ShapeAttr)
    shape = declared.value if declared else None
    # The oldest op spells an unknown shape as it does a scalar's.
    is_ambiguous = variable.is_a("Variable") and shape == ()
    return TensorType(dtype.value.base, None if is_ambiguous else shape)


def takes_reference(op: Operation, slot: int) -> bool:
    """Return whether the op takes that input as a reference, or might as far as is known."""
    definition = op.kind.definition
    if definition is None:
        return True
    if not any(arg.is_ref for arg in definition.inputs):
        return False
    dtypes = definition.input_dtypes(op.attributes)
    return slot >= len(dtypes) or dtypes[slot].is_ref
