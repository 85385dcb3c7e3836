"""The dtypes and shapes that a file records for its tensors, with no inference."""

from __future__ import annotations

from tfg_ir.dialect.call_signatures import NODE_SHAPES
from tfg_ir.dialect.graphs import Module, enclosing_module
from tfg_ir.ir.attributes import ArrayAttr, ShapeAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import DType, Shape
from tfg_ir.ir.values import Value
from tfg_ir.ops.registry import SCALAR_PLACEHOLDERS_SINCE


def recorded_type(value: Value) -> tuple[DType | None, Shape]:
    """Return the dtype and the shape that the file gives a tensor."""
    return value.dtype and value.dtype.base, recorded_shape(value)


def recorded_shape(value: Value) -> Shape:
    """Return a tensor's own shape, or else its placeholder's, or else that in `_output_shapes`."""
    op, shape = value.op, value.shape
    if op is not None and shape is None:
        shape = _declared_shape(op)
        listed = op.attributes.typed(NODE_SHAPES, ArrayAttr)
        if shape is None and listed is not None and value.index < len(listed.items):
            item = listed.items[value.index]
            shape = item.value if isinstance(item, ShapeAttr) else None
    return shape


def may_mean_scalar(placeholder: Operation, module: Module) -> bool:
    """Return whether it has the empty shape with which TensorFlow, before 1.2, declared both a
    scalar and a tensor of unknown rank."""
    is_old = module.producer < SCALAR_PLACEHOLDERS_SINCE
    return is_old and placeholder.is_a("Placeholder") and placeholder.attrs["shape"] == ()


def _declared_shape(op: Operation) -> Shape:
    declared = op.attributes.typed("shape", ShapeAttr)
    if declared is None or not op.kind.has(Trait.PLACEHOLDER):
        return None
    module = enclosing_module(op) if declared.value == () else None
    return None if module is not None and may_mean_scalar(op, module) else declared.value
