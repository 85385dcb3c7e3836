"""Making variables again of the constants that a graph writes to.

TensorFlow's freezer makes a Const of every variable and leaves the writes in place, which gives a
graph that TensorFlow cannot import. As variables, they are treated like any others.
"""

from __future__ import annotations

from tfg_ir.analysis.effects import is_handle, is_update
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.resources import ResourceKey, resource_key
from tfg_ir.ir.attributes import ShapeAttr, TypeAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import RESOURCE, TensorType
from tfg_ir.ir.values import Use, Value, constant_of
from tfg_ir.ops.registry import op_kind
from tfg_ir.rewrite.rewriter import morph

_CONTAINER = "tfg.thawed"
_GATES = ("Switch", "Enter")
_HANDLE = TensorType(RESOURCE, ())


def thaw_written_constants(graph: Graph) -> dict[ResourceKey, Tensor]:
    """Make a variable of each Const that is used as one, and return the values of those."""
    values: dict[ResourceKey, Tensor] = {}
    wanted = {use: by_ref for op in graph for use, by_ref in _variable_inputs(op).items()}
    paths: dict[Operation, dict[Operation, None]] = {}
    by_reference: dict[Operation, bool] = {}
    for (op, slot), is_reference in wanted.items():
        *between, source = _path_back(op.inputs[slot], is_reference)
        if source.outputs and constant_of(source.outputs[0]) is not None:
            by_reference.setdefault(source, is_reference)
            paths.setdefault(source, {}).update(dict.fromkeys(between))
    for source, path in paths.items():
        tensor = source.attributes.typed("value", Tensor)
        assert tensor is not None
        kind = "VariableV2" if by_reference[source] else "VarHandleOp"
        held = {"dtype": tensor.dtype, "shape": ShapeAttr(tensor.shape)}
        morph(source, kind, (), **held, container=_CONTAINER, shared_name=source.name)
        values[resource_key(source)] = tensor
        if by_reference[source]:
            _pass_reference(source, path, tensor)
        else:
            _pass_handle(source, path, tensor, wanted)
    return values


def has_lost_order(variable: Operation) -> bool:
    """Return whether it is no longer known which of a variable's reads follow its writes.
    TensorFlow's freezer drops the control dependencies of each `ReadVariableOp`."""
    return variable.is_a("VarHandleOp") and resource_key(variable).container == _CONTAINER


def _variable_inputs(op: Operation) -> dict[Use, bool]:
    """Return the inputs that must be variables and are not, and whether each wants a reference."""
    definition = op.kind.definition
    if definition is None or not op.inputs or not definition.inputs:
        return {}
    first = definition.inputs[0]
    if not (first.is_ref or first.dtype is RESOURCE):
        return {}
    if not (is_update(op) or op.kind.has(Trait.READS_VARIABLE | Trait.DATAFLOW)):
        return {}
    return {
        (op, slot): dtype.is_ref
        for slot, (value, dtype) in enumerate(
            zip(op.inputs, definition.input_dtypes(op.attributes))
        )
        if (dtype.is_ref or dtype is RESOURCE) and value.op and not is_handle(value)
    }


def _path_back(value: Value, is_reference: bool) -> list[Operation]:
    """Return the nodes that pass a value on, and last the one that makes it."""
    passing = _GATES if is_reference else (*_GATES, "Identity")
    path: dict[Operation, None] = {}
    while (op := value.op) is not None and op not in path:
        path[op] = None
        if op.is_a(*passing) and op.inputs:
            value = op.inputs[0]
    return list(path)


def _pass_reference(variable: Operation, path: dict[Operation, None], tensor: Tensor) -> None:
    for op in path:
        op.kind = op_kind(f"Ref{op.kind.name}")
    for value in (value for op in (variable, *path) for value in op.outputs):
        value.type = TensorType(tensor.dtype.ref, tensor.shape)


def _pass_handle(
    variable: Operation, path: dict[Operation, None], tensor: Tensor, wanted: dict[Use, bool]
) -> None:
    """Send the handle to the nodes that want it, and give its other users a read."""
    handles = [variable.output]
    for handle in handles:
        handle.type = _HANDLE
        for user, slot in list(handle.uses):
            if slot == 0 and user in path:
                user.set_attribute("T", TypeAttr(RESOURCE))
                handles += user.outputs
            elif (user, slot) not in wanted:
                builder = Builder.beside(user)
                read = builder.ReadVariableOp(handle, dtype=tensor.dtype, after=user.controls)
                user.set_input(slot, read)
