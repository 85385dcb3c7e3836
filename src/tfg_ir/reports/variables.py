"""The variables of a graph, as data that JSON can hold."""

from __future__ import annotations

from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.dialect.resources import ResourceKey, declared_type, resource_key
from tfg_ir.errors import VerifyError
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import DType, Shape, element_count
from tfg_ir.reports.schema import VariableReport


def list_variables(metagraph: MetaGraph) -> list[VariableReport]:
    """Return the variables as the graph declares them. No checkpoint is read."""
    return [_declared(op) for op in distinct_variables(metagraph)]


def distinct_variables(metagraph: MetaGraph) -> list[Operation]:
    """Return one node for each variable of the main graph. Several nodes may share a variable."""
    found: dict[ResourceKey, Operation] = {}
    for op in metagraph.module.graph or ():
        if op.kind.has(Trait.VARIABLE):
            found.setdefault(resource_key(op), op)
    return list(found.values())


def byte_size(dtype: DType, shape: Shape) -> int | None:
    """Return the size of a tensor, if its dtype and its shape settle that."""
    count = element_count(shape)
    return count * dtype.itemsize if count is not None and dtype.bits else None


def _declared(op: Operation) -> VariableReport:
    try:
        held = declared_type(op)
    except VerifyError:  # `verify` says so; the rest of an invalid model is still worth showing
        return {"name": op.name, "dtype": None, "shape": None, "bytes": None}
    dtype, shape = held.dtype, held.shape
    return {
        "name": op.name,
        "dtype": dtype.name,
        "shape": None if shape is None else list(shape),
        "bytes": byte_size(dtype, shape),
    }
