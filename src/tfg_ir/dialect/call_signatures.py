"""Changing the signature of a call or a function, with the attributes that repeat it in step."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import TypeAlias

from tfg_ir.dialect.calls import CASE, FAMILIES, FUNCTIONAL_FORMS, IF, WHILE, passed_operands
from tfg_ir.dialect.graphs import Function
from tfg_ir.dialect.kinds import FULL_TYPE
from tfg_ir.dialect.queries import control_token_of
from tfg_ir.ir.attributes import (
    ArrayAttr,
    Attribute,
    DictAttr,
    FullTypeAttr,
    IntAttr,
    ShapeAttr,
    TypeAttr,
)
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import Type
from tfg_ir.ir.values import Value

Sources: TypeAlias = Sequence[int | None]
"""For each output or argument, the position that it had; `None` if it is new or has a new type."""

NODE_SHAPES = "_output_shapes"
CONTROL_FLOW_SHAPES = "output_shapes"
SIGNATURE_SHAPES = "tf._output_shapes"
INPUT_SHAPES = "tf._input_shapes"
HANDLE_DATA = "tfg.handle_data"
IS_REF = "tfg.is_ref"
READ_ONLY_INPUTS = "_read_only_resource_inputs"
RESOURCE_ALIASES = ("resource_arg_unique_ids_keys", "resource_arg_unique_ids_values")
"""On a function: which of its arguments are the same resource."""
TIES = (
    *("gradient", "tf.forward_function_name", "tf.backward_function_name"),
    *("tf.api_implements", "tf.api_preferred_device", "tf._implements"),
)
"""On a function: promises that another function has a matching signature."""

ABOUT_HANDLES = ("_handle_dtypes", "_handle_shapes")
_ABOUT_ONE_TYPE = (
    *(HANDLE_DATA, IS_REF, SIGNATURE_SHAPES, "tfg.experimental_full_type"),
    *(f"tf.{key}" for key in ABOUT_HANDLES),
)


def values_by_dtype_attribute(op: Operation) -> dict[str, Value | Sequence[Value]]:
    """Return the value, or the values, whose dtypes each of the op's attributes gives."""
    family, definition = FUNCTIONAL_FORMS.get(op.kind), op.kind.definition
    # The lists of a call give their own lengths, so they cannot be asked once those have changed.
    if family is not None and family.is_loop:
        return {"T": passed_operands(op)}
    if family is not None or op.kind.has(Trait.CALL):
        selector = {"Tcond": op.inputs[0]} if family is IF else {}
        return {**selector, "Tin": passed_operands(op), "Tout": op.outputs}
    found: dict[str, Value | Sequence[Value]] = {}
    if definition is not None:
        for args, values in ((definition.inputs, op.inputs), (definition.outputs, op.outputs)):
            for arg, span in zip(args, definition.spans(args, op.attributes).values()):
                group = values[span.start : span.stop]
                if arg.type_list_attr:
                    found.setdefault(arg.type_list_attr, group)
                elif arg.type_attr and group:
                    found.setdefault(arg.type_attr, group[0])
    return found


def declare_dtypes(op: Operation) -> None:
    """Set `T`, `Tin`, `Tout` and the like from the op's values, as far as those have dtypes."""
    changes: dict[str, Attribute | None] = {}
    for key, described in values_by_dtype_attribute(op).items():
        values = [described] if isinstance(described, Value) else described
        dtypes = [TypeAttr(value.dtype.base) for value in values if value.dtype is not None]
        if len(dtypes) == len(values):
            changes[key] = dtypes[0] if isinstance(described, Value) else ArrayAttr(dtypes)
    if any(op.attributes.get(key) not in (None, new) for key, new in changes.items()):
        changes[READ_ONLY_INPUTS] = None
    op.attributes = op.attributes.updated(changes)


def has_shapes_attribute(op: Operation) -> bool:
    """Return whether it is control flow whose definition has `output_shapes`."""
    return FAMILIES.get(op.kind) in (IF, CASE, WHILE)


def shapes_of(values: Iterable[Value]) -> ArrayAttr:
    return ArrayAttr(ShapeAttr(value.shape) for value in values)


def remap_outputs(op: Operation, sources: Sources, old_count: int) -> None:
    """Make the attributes that have an item for each output follow the op's new outputs."""
    attributes, shapes = op.attributes, shapes_of(op.outputs).items
    changes: dict[str, Attribute | None] = dict.fromkeys(ABOUT_HANDLES)
    changes[NODE_SHAPES] = _remapped(attributes.get(NODE_SHAPES), sources, old_count, shapes)
    if has_shapes_attribute(op) and (listed := attributes.get(CONTROL_FLOW_SHAPES)):
        changes[CONTROL_FLOW_SHAPES] = _remapped(listed, sources, old_count, shapes) or ArrayAttr()
    full_type, changes[FULL_TYPE] = attributes.typed(FULL_TYPE, FullTypeAttr), None
    if full_type and len(full_type.args) == old_count and any(s is not None for s in sources):
        parts = [FullTypeAttr(0) if old is None else full_type.args[old] for old in sources]
        changes[FULL_TYPE] = FullTypeAttr(full_type.type_id, parts, full_type.payload)
    if "_num_original_outputs" in attributes and len(sources) != old_count:
        # Outputs past this number get no gradient, and new ones may need one.
        changes["_num_original_outputs"] = IntAttr(len(sources))
    op.attributes = attributes.updated(changes)
    declare_dtypes(op)


def _remapped(
    listed: Attribute | None, sources: Sources, old_count: int, new: Sequence[Attribute]
) -> ArrayAttr | None:
    if not isinstance(listed, ArrayAttr) or len(listed.items) != old_count:
        return None
    return ArrayAttr(item if old is None else listed.items[old] for old, item in zip(sources, new))


def keep_outputs(op: Operation, kept: Sequence[int]) -> None:
    """Drop the other outputs, which must be unused, of a node whose attributes list them."""
    count = len(op.outputs)
    op.keep_outputs(kept)
    remap_outputs(op, kept, count)


def add_outputs(op: Operation, types: Sequence[Type]) -> Sequence[Value]:
    """Give a call or control flow further outputs, and return them."""
    count = len(op.outputs)
    op.add_outputs(types)
    remap_outputs(op, [*range(count), *[None] * len(types)], count)
    return op.outputs[count:]


def retype_outputs(op: Operation, changed: Container[Value]) -> None:
    """Bring a node's attributes in line with the new types of these inputs or outputs."""
    sources = [None if value in changed else value.index for value in op.outputs]
    remap_outputs(op, sources, len(sources))


def keep_arguments(function: Function, kept: Sequence[int]) -> None:
    """Drop the other arguments of a function, which must be unused, as must their tokens."""
    attributes, wanted = function.argument_attributes, set(kept)
    dropped = [value for index, value in enumerate(function.arguments) if index not in wanted]
    function.body.erase_arguments([*dropped, *map(control_token_of, dropped)])
    function.update_signature(arguments=[attributes[index] for index in kept])
    _remap_arguments(function, kept, len(attributes))


def keep_results(function: Function, kept: Sequence[int]) -> None:
    """Drop the other results of a function."""
    attributes, returned = function.result_attributes, function.returned
    function.terminator.set_inputs([returned[index] for index in kept])
    function.update_signature(results=[attributes[index] for index in kept])


def retype_function(function: Function, changed: Container[Value]) -> None:
    """Bring a function's attributes in line with the new types of these arguments or results."""

    def cleaned(values: Sequence[Value], given: list[DictAttr]) -> list[DictAttr]:
        return [a.without(*_ABOUT_ONE_TYPE) if v in changed else a for v, a in zip(values, given)]

    arguments = function.arguments
    function.update_signature(
        cleaned(arguments, function.argument_attributes),
        cleaned(function.returned, function.result_attributes),
    )
    sources = [None if value in changed else index for index, value in enumerate(arguments)]
    _remap_arguments(function, sources, len(sources))


def _remap_arguments(function: Function, sources: Sources, old_count: int) -> None:
    listed, shapes = function.attributes.get(INPUT_SHAPES), shapes_of(function.arguments).items
    function.set_attribute(INPUT_SHAPES, _remapped(listed, sources, old_count, shapes))
