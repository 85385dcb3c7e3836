"""The attributes that duplicate types, and shape inference as a pass."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tfg_ir.analysis.shapes import infer_shapes
from tfg_ir.dialect.call_signatures import (
    CONTROL_FLOW_SHAPES,
    HANDLE_DATA,
    INPUT_SHAPES,
    IS_REF,
    NODE_SHAPES,
    SIGNATURE_SHAPES,
    has_shapes_attribute,
    shapes_of,
    values_by_dtype_attribute,
)
from tfg_ir.dialect.calls import FUNCTIONAL_FORMS
from tfg_ir.dialect.diagnostics import op_error
from tfg_ir.dialect.graphs import Function, Graph, Module, data_types, is_generic
from tfg_ir.errors import PassError
from tfg_ir.ir.attributes import UNIT, ArrayAttr, Attribute, DictAttr, ShapeAttr, TypeAttr
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import RESOURCE, TensorType, Type
from tfg_ir.ir.values import Value
from tfg_ir.passes.context import PassContext

HAD_OUTPUT_SHAPES = "tfg.regenerate_output_shapes"
HAD_INPUT_SHAPES = "tfg.regenerate_input_shapes"


def shape_inference(module: Module, context: PassContext, *, graph_version: int = 0) -> bool:
    """Refine the types of results, and the result types of functions."""
    before = [(value, value.type) for op in module.walk() for value in op.outputs]
    infer_shapes(module, context.boundary)
    return any(value.type is not type for value, type in before)


def consolidate_attrs(graph: Graph, context: PassContext) -> bool:
    """Do nothing: TensorFlow's formats need the attributes that upstream's pass drops.

    The shapes that a file records may also be stale. `tfg-shape-inference` finds true ones.
    """
    context.note("tfg-consolidate-attrs did nothing: a model needs the attributes that it drops")
    return False


def prepare_attrs_export(graph: Graph) -> bool:
    """Spell out, from types, the attributes that upstream's `tfg-consolidate-attrs` dropped."""
    if is_generic(graph):
        return False
    for op in graph.regions[0].walk():
        if op.control is not None:
            _prepare_node(op)
    if isinstance(graph, Function):
        _prepare_signature(graph)
    return True


def _prepare_node(op: Operation) -> None:
    attributes = op.attributes
    changes: dict[str, Attribute | None] = {}
    described = values_by_dtype_attribute(op) if op.kind in FUNCTIONAL_FORMS else {}
    if any(key not in attributes for key in described):
        changes |= {key: _dtypes(op, values) for key, values in described.items()}
    if changes and has_shapes_attribute(op) and CONTROL_FLOW_SHAPES not in attributes:
        changes[CONTROL_FLOW_SHAPES] = shapes_of(op.outputs)
    if HAD_OUTPUT_SHAPES in attributes and NODE_SHAPES not in attributes:
        changes[NODE_SHAPES] = shapes_of(op.outputs)
        changes[HAD_OUTPUT_SHAPES] = None
    op.attributes = attributes.updated(changes)


def _prepare_signature(function: Function) -> None:
    signature = function.function_type
    if HAD_INPUT_SHAPES in function.attributes:
        changes = {HAD_INPUT_SHAPES: None, INPUT_SHAPES: _shapes(data_types(signature))}
        function.attributes = function.attributes.updated(changes)
    for key, types in (("arg_attrs", signature.inputs), ("res_attrs", signature.results)):
        listed = function.attributes.typed(key, ArrayAttr) or ArrayAttr()
        prepared = (
            _prepare_argument_or_result(type, item) if isinstance(item, DictAttr) else item
            for type, item in zip(types, listed.items)
        )
        function.set_attribute(key, ArrayAttr(prepared))


def _prepare_argument_or_result(type: Type, attributes: DictAttr) -> DictAttr:
    if not isinstance(type, TensorType):
        return attributes
    changes: dict[str, Attribute | None] = {}
    if HAD_OUTPUT_SHAPES in attributes:
        changes |= {HAD_OUTPUT_SHAPES: None, SIGNATURE_SHAPES: _shapes([type])}
    holds_data = type.dtype.base is RESOURCE and type.dtype.subtypes
    if holds_data and HANDLE_DATA not in attributes:
        changes[HANDLE_DATA] = ArrayAttr(map(TypeAttr, type.dtype.subtypes))
    if type.dtype.is_ref:
        changes[IS_REF] = UNIT
    return attributes.updated(changes)


def _shapes(types: Iterable[Type]) -> ArrayAttr:
    return ArrayAttr(ShapeAttr(t.shape if isinstance(t, TensorType) else None) for t in types)


def _dtypes(op: Operation, values: Value | Sequence[Value]) -> Attribute:
    if not isinstance(values, Value):
        return ArrayAttr(_dtypes(op, value) for value in values)
    if values.dtype is None:
        raise op_error(op, f"has {values.name!r}, whose dtype is unknown").as_error(PassError)
    return TypeAttr(values.dtype)
