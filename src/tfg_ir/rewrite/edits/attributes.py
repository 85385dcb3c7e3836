"""Setting a node's attributes, with its types kept in step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tfg_ir.analysis.definition_checks import DefinitionChecks
from tfg_ir.analysis.recorded import recorded_shape
from tfg_ir.dialect.call_signatures import NODE_SHAPES
from tfg_ir.dialect.graphs import Function, enclosing_graph, is_generic
from tfg_ir.dialect.names import split_tensor_name
from tfg_ir.errors import EditError, VerifyError
from tfg_ir.ir.attributes import Attribute, DictAttr, ShapeAttr, TypeAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.plain import REMOVED, attribute_for
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import DType, TensorType, as_dtype, takes_floats
from tfg_ir.ir.values import Value
from tfg_ir.rewrite.edits.editor import Editor
from tfg_ir.rewrite.edits.shape_hints import infer_from_records, shape_changed


def edit_attributes(op: Operation, changes: Mapping[str, Any]) -> None:
    """Set attributes from plain values, or remove those that are `REMOVED`."""
    graph, definition = enclosing_graph(op), op.kind.definition
    try:
        attributes = op.attributes.updated(_converted(op, changes))
    except EditError as error:
        raise EditError(error.message, node=op.name) from None
    in_generic = is_generic(graph)
    is_private = all(key.startswith("_") for key in changes)
    if graph is None or definition is None or in_generic or is_private or op.regions:
        for key in changes:
            op.set_attribute(key, attributes.get(key))
        if graph is not None:
            Editor.of(graph).colocations.add(op)
        return
    editor = Editor.of(graph)
    dtypes = _checked_dtypes(editor, op, attributes)
    shapes = [recorded_shape(value) for value in op.outputs]
    op.attributes = attributes
    editor.colocations.add(op)
    _retype(op, dtypes)
    if [value.shape for value in op.outputs] != shapes and NODE_SHAPES not in changes:
        op.set_attribute(NODE_SHAPES, None)
    for value, shape in zip(op.outputs, shapes):
        shape_changed(editor, value, shape)
    if isinstance(graph, Function) and [value.shape for value in op.outputs] != shapes:
        graph.update_signature()


def _converted(op: Operation, changes: Mapping[str, Any]) -> dict[str, Attribute | None]:
    definition = op.kind.definition
    entries = {
        key: None if value is REMOVED else attribute_for(definition, key, value)
        for key, value in changes.items()
    }
    tensor = entries.get("value", op.attributes.get("value"))
    if op.is_a("Const") and isinstance(tensor, Tensor) and {"value", "dtype"} & set(entries):
        asked, present = entries.get("dtype"), op.attributes.typed("dtype", TypeAttr)
        given = changes.get("value", tensor)
        if isinstance(asked, TypeAttr):
            tensor = Tensor.of(given, asked.value)
        elif present is not None and _fits(given, tensor.dtype, as_dtype(present.value)):
            tensor = Tensor.of(given, present.value)
        entries.update(value=tensor, dtype=TypeAttr(tensor.dtype))
    return entries


def _fits(given: object, natural: DType, present: DType) -> bool:
    """Return whether a new value can take the constant's dtype. A Python number does if it can; an
    array has a dtype of its own."""
    if hasattr(given, "dtype"):
        return present.category in ("qint", "quint") and natural.numpy == present.numpy
    if natural.is_integer:
        return present.is_integer or takes_floats(present)
    return natural.is_float and takes_floats(present)


def _checked_dtypes(editor: Editor, op: Operation, attributes: DictAttr) -> list[DType]:
    """Return the outputs' dtypes, or raise if the node or its readers cannot take these
    attributes."""
    definition, module = op.kind.definition, editor.graph.module
    assert definition is not None
    try:
        dtypes = definition.output_dtypes(attributes)
    except VerifyError as error:
        raise EditError(error.message, node=op.name) from None
    checks = DefinitionChecks(module.producer if module else 0)
    trial = Operation(op.kind, (), [TensorType(dtype) for dtype in dtypes], attributes, op.name)
    trial.inputs = op.inputs  # only looked at, so they must not gain a use
    known = {diagnostic.message for diagnostic in checks.diagnostics(op, definition, False)}
    for diagnostic in checks.diagnostics(trial, definition, False):
        if diagnostic.message not in known:
            raise EditError(diagnostic.message, node=op.name)
    for value in op.outputs:
        dtype = dtypes[value.index] if value.index < len(dtypes) else None
        is_kept = dtype and (value.dtype is None or value.dtype.enum == dtype.enum)
        if value.use_list and not is_kept:
            raise EditError(
                f"{value.users[0].name or 'the result'!r} reads {value.name!r} as {value.dtype!r},"
                f" which would become {dtype or 'nothing'!r}",
                node=op.name,
            )
    for found in editor.references(op):
        if len(dtypes) <= split_tensor_name(found.name)[1] < len(op.outputs):
            raise EditError(f"{found.place} names {found.name!r}", node=op.name)
    if op.kind.has(Trait.CALL):
        _check_callee(editor, op, attributes, dtypes)
    return dtypes


def _check_callee(
    editor: Editor, op: Operation, attributes: DictAttr, dtypes: Sequence[DType]
) -> None:
    module, target = editor.graph.module, attributes.get("f")
    if target is op.attributes.get("f") or module is None:
        return
    name = getattr(target, "name", "")
    callee = module.function(name)
    if callee is None:
        raise EditError(f"there is no function {name!r}", node=op.name)
    wanted = _bases(op.inputs), [dtype.base for dtype in dtypes]
    if not callee.is_generic and (_bases(callee.arguments), _bases(callee.returned)) != wanted:
        raise EditError(f"{name!r} takes or returns other dtypes than this call", node=op.name)


def _bases(values: Sequence[Value]) -> list[DType | None]:
    return [value.dtype and value.dtype.base for value in values]


def _retype(op: Operation, dtypes: Sequence[DType]) -> None:
    op.keep_outputs(range(min(len(dtypes), len(op.outputs))))
    for dtype in dtypes[len(op.outputs) :]:
        op.add_output(TensorType(dtype))
    declares_shape = op.kind.has(Trait.PLACEHOLDER) or op.is_a("VariableV2")
    declared = op.attribute("shape") if declares_shape else None
    for value, dtype in zip(op.outputs, dtypes):
        value.type = TensorType(dtype, declared.value if isinstance(declared, ShapeAttr) else None)
    infer_from_records([op])
