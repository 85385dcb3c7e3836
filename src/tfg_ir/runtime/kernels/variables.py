"""Resource variables and reference variables. Their values are replaced, never written to."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfg_ir.dialect.resources import declared_type
from tfg_ir.errors import Error, EvaluationError
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType, Shape, is_compatible
from tfg_ir.ops.kernels.allowance import admit
from tfg_ir.ops.kernels.array import shape_of
from tfg_ir.ops.kernels.checks import in_range, min_rank, require, reserve, same_shape
from tfg_ir.ops.kernels.indexing import gather_along, gather_nd, scattered
from tfg_ir.ops.kernels.lists import unwrapped
from tfg_ir.ops.kernels.slicing import strided_slice_update
from tfg_ir.ops.kernels.storage import computable, converted
from tfg_ir.ops.slices import SliceMasks
from tfg_ir.runtime.state import Node, Resource, stateful


class Variable(Resource):
    def __init__(self, node: Node, dtype: DType, shape: Shape) -> None:
        self.op, self.dtype, self.shape = node.op, dtype, shape
        self._initial = node.state.variables
        self._value: Array | None = None

    @property
    def is_initialized(self) -> bool:
        return self._value is not None or self.op in self._initial

    def dereferenced(self) -> Array:
        if self._value is None:
            try:
                self._value = admit(self._initial[self.op])
            except KeyError as error:
                if isinstance(error, Error):
                    raise  # it says why
                raise EvaluationError(f"the variable {self.op.name!r} has no value") from None
        return self._value

    def assign(self, value: Array) -> Variable:
        fits = value.dtype == self.dtype.numpy
        require(fits, f"the variable {self.op.name!r} is {self.dtype.name}, not {value.dtype}")
        self._value = value
        return self


def _read(handle: Array, dtype: DType | None = None) -> Array:
    variable = unwrapped(handle, Variable)
    require(dtype in (None, variable.dtype), f"the variable is {variable.dtype}, not {dtype}")
    return variable.dereferenced()


def _whole(handle: Array, dtype: DType | None = None) -> Array:
    """Return the variable's value, checking that it is small enough to materialize."""
    value = _read(handle, dtype)
    reserve(value.shape, value.dtype)
    return value


@stateful("VarHandleOp", "Variable", "VariableV2")
def variable(node: Node) -> Resource:
    held = declared_type(node.op)
    return node.shared(lambda: Variable(node, held.dtype, held.shape))


@stateful("ReadVariableOp")
def read(node: Node, handle: Array, *, dtype: DType) -> Array:
    return _read(handle, dtype)


@stateful("_ReadVariablesOp")
def read_several(node: Node, handles: list[Array], *, dtypes: list[DType]) -> list[Array]:
    require(len(handles) == len(dtypes), "there must be a dtype for each variable")
    return list(map(_read, handles, dtypes))


@stateful("VarIsInitializedOp", "IsVariableInitialized")
def is_initialized(node: Node, handle: Array) -> bool:
    return unwrapped(handle, Variable).is_initialized


@stateful("VariableShape")
def variable_shape(node: Node, handle: Array, *, out_type: DType) -> Array:
    return shape_of(_read(handle), out_type=out_type)


@stateful("DisableCopyOnRead")
def disable_copy_on_read(node: Node, handle: Array) -> None:
    unwrapped(handle, Variable)


@stateful("ResourceGather")
def gather(node: Node, handle: Array, indices: Array, *, dtype: DType, batch_dims: int) -> Array:
    require(batch_dims >= 0, "batch_dims must not be negative")
    return gather_along(
        min_rank(_whole(handle, dtype), batch_dims + 1), indices, batch_dims, batch_dims
    )


@stateful("ResourceGatherNd")
def gather_coordinates(node: Node, handle: Array, indices: Array, *, dtype: DType) -> Array:
    return gather_nd(_whole(handle, dtype), indices)


def _stored(node: Node, handle: Array, value: Array) -> Variable | None:
    """Assign to the variable, and return it if the op gives its reference back."""
    target = unwrapped(handle, Variable).assign(value)
    definition = node.op.kind.definition
    return target if definition and definition.outputs else None


@stateful("Assign", "AssignVariableOp")
def assign(node: Node, handle: Array, value: Array, *, validate_shape: bool) -> Variable | None:
    target = unwrapped(handle, Variable)
    if validate_shape and target.is_initialized:
        same_shape(target.dereferenced(), value)
    elif validate_shape and node.op.is_a("Assign"):
        require(is_compatible(target.shape, value.shape), f"the variable has shape {target.shape}")
    return _stored(node, handle, value)


def _current(handle: Array, change: Array) -> Array:
    value = _whole(handle)
    require(value.dtype == change.dtype, f"the variable is {value.dtype}, not {change.dtype}")
    return value


def _update(combine: Any) -> Any:
    def run(node: Node, handle: Array, change: Array) -> Variable | None:
        value = _current(handle, change)
        same_shape(value, change)
        require(value.dtype.kind not in "Ob", "only numbers can be added")
        result = np.asarray(combine(computable(value), computable(change)))
        return _stored(node, handle, converted(result, value.dtype))

    return run


stateful("AssignAdd", "AssignAddVariableOp")(_update(np.add))
stateful("AssignSub", "AssignSubVariableOp")(_update(np.subtract))


def _scatter(combine: Any, by_rows: bool) -> Any:
    def run(
        node: Node, handle: Array, indices: Array, updates: Array, *, bad_indices_policy: str = ""
    ) -> Variable | None:
        value = min_rank(_current(handle, updates), 1)
        if not by_rows:
            changed = scattered(value, indices, updates, combine, bad_indices_policy)
            return _stored(node, handle, changed)
        shape = reserve(indices.shape + value.shape[1:], value.dtype)
        require(updates.shape in ((), shape), f"the updates must have shape {list(shape)}")
        require(combine is None or value.dtype.kind not in "Ob", "only numbers can be combined")
        result = value.copy()
        rows = in_range(indices, len(value))
        if combine is None:
            result[rows] = updates
        else:
            combine.at(result, rows, updates)
        return _stored(node, handle, result)

    return run


for _name, _combine in {
    "Update": None,
    "Add": np.add,
    "Sub": np.subtract,
    "Min": np.minimum,
    "Max": np.maximum,
}.items():
    stateful(f"Scatter{_name}", f"ResourceScatter{_name}")(_scatter(_combine, by_rows=True))
    stateful(f"ScatterNd{_name}", f"ResourceScatterNd{_name}")(_scatter(_combine, by_rows=False))
stateful("ScatterMul", "ResourceScatterMul")(_scatter(np.multiply, by_rows=True))


@stateful("StridedSliceAssign", "ResourceStridedSliceAssign")
def assign_slice(node: Node, handle: Array, *inputs: Array) -> Variable | None:
    masks = {name: node.op.attrs[name] for name in SliceMasks._fields}
    return _stored(
        node, handle, strided_slice_update(_current(handle, inputs[3]), *inputs, **masks)
    )
