"""Keeping recorded shapes true. TensorFlow refuses a graph whose `_output_shapes` are wrong."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tfg_ir.analysis.effects import takes_functions
from tfg_ir.analysis.recorded import recorded_shape
from tfg_ir.analysis.shapes import infer_node
from tfg_ir.dialect.call_signatures import (
    CONTROL_FLOW_SHAPES,
    NODE_SHAPES,
    has_shapes_attribute,
    retype_function,
    shapes_of,
)
from tfg_ir.dialect.calls import REGION_FORMS
from tfg_ir.dialect.compatibility import shapes_agree
from tfg_ir.dialect.graphs import Function, Module
from tfg_ir.dialect.symbols import referenced_functions
from tfg_ir.ir.attributes import ArrayAttr, ShapeAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import Shape, TensorType
from tfg_ir.ir.values import Value
from tfg_ir.rewrite.edits.editor import Editor


def set_shape(value: Value, shape: Shape) -> None:
    if isinstance(value.type, TensorType):
        value.type = TensorType(value.type.dtype, shape)


def infer_from_records(ops: Sequence[Operation]) -> None:
    """Refine these nodes, in order, believing what the file says of the shapes of their inputs."""
    for op in ops:
        types = {value: value.type for value in op.inputs}
        for value in types:
            set_shape(value, recorded_shape(value))
        infer_node(op)
        for value, type in types.items():
            value.type = type


def shape_changed(
    editor: Editor, value: Value, old: Shape, readers: Iterable[Operation] | None = None
) -> None:
    """Update recorded shapes, now that `value` stands where a tensor of the shape `old` stood, for
    these or all its readers."""
    new = recorded_shape(value)
    editor.describe(value, lambda given: given if shapes_agree(given, new) else new)
    # Small integers may be the shape of something else.
    is_sizes = value.dtype is not None and value.dtype.is_integer and len(new or ()) <= 2
    if new != old or is_sizes:
        forget_shapes(editor, value.users if readers is None else readers)


def forget_shapes(editor: Editor, roots: Iterable[Operation]) -> None:
    """Drop what is recorded of these nodes and all that they feed, in called functions too."""
    pending = [(editor, op) for op in roots]
    while pending:
        space, op = pending.pop()
        if op.kind.has(Trait.TERMINATOR) and op.parent and op.parent.kind in REGION_FORMS:
            op = op.parent
        has_records = NODE_SHAPES in op.attributes or any(v.shape is not None for v in _tensors(op))
        if op in space.shapeless and not has_records:
            continue
        space.shapeless.add(op)
        _forget(op)
        pending += [(space, user) for value in op.outputs for user in value.users]
        inside = (inner for region in op.regions for inner in region.block.ops())
        pending += [(space, inner) for inner in inside if inner.inputs]
        module = space.graph.module
        if module is not None and takes_functions(op.kind):
            for function in referenced_functions([op], module):
                pending += _forget_arguments(function)
        if op.control is None and isinstance(space.graph, Function):
            space.graph.update_signature()


def _tensors(op: Operation) -> Sequence[Value]:
    """Return the outputs, and the arguments of the regions."""
    return [*op.outputs, *(value for region in op.regions for value in region.block.arguments)]


def _forget(op: Operation) -> None:
    op.set_attribute(NODE_SHAPES, None)
    for value in _tensors(op):
        set_shape(value, None)
    if has_shapes_attribute(op) and op.attrs.get(CONTROL_FLOW_SHAPES):
        op.set_attribute(CONTROL_FLOW_SHAPES, shapes_of(op.outputs))


def _forget_arguments(function: Function) -> list[tuple[Editor, Operation]]:
    """Drop the recorded shapes of a function's arguments, and return their readers."""
    space = Editor.of(function)
    tensors = [v for v in function.arguments if not (v.dtype and v.dtype.category == "resource")]
    if function.is_generic or (
        function in space.shapeless and all(v.shape is None for v in tensors)
    ):
        return []
    space.shapeless.add(function)
    for value in tensors:
        set_shape(value, None)
    retype_function(function, set(tensors))
    return [(space, user) for value in tensors for user in value.users]


def drop_stale_shape_hints(module: Module) -> None:
    """Drop the `_output_shapes` that contradict the values' shapes, which must have been inferred.
    TensorFlow refuses such hints, and it infers more from a simpler graph."""
    for op in module.walk():
        hints = op.attributes.entries.get(NODE_SHAPES)
        if isinstance(hints, ArrayAttr) and any(
            isinstance(hint, ShapeAttr) and not shapes_agree(hint.value, value.shape)
            for hint, value in zip(hints.items, op.outputs)
        ):
            op.set_attribute(NODE_SHAPES, None)
