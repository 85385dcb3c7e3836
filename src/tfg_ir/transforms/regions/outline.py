"""Turning regions back into functions, such that TensorFlow runs the result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.dialect import colocation
from tfg_ir.dialect.call_signatures import (
    CONTROL_FLOW_SHAPES,
    HANDLE_DATA,
    INPUT_SHAPES,
    READ_ONLY_INPUTS,
    RESOURCE_ALIASES,
    declare_dtypes,
    has_shapes_attribute,
    remap_outputs,
    shapes_of,
)
from tfg_ir.dialect.calls import FUNCTIONAL_FORMS, REGION_FORMS
from tfg_ir.dialect.graphs import Function, Graph, Module, declared_name, named
from tfg_ir.dialect.names import argument_name
from tfg_ir.dialect.queries import data_arguments, token_of
from tfg_ir.errors import PassError
from tfg_ir.ir.attributes import (
    UNIT,
    ArrayAttr,
    Attribute,
    DictAttr,
    TypeAttr,
)
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.names import NameAllocator
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import post_order
from tfg_ir.ir.types import RESOURCE, DType, TensorType
from tfg_ir.ir.values import Argument, Value
from tfg_ir.ops.registry import op_kind
from tfg_ir.passes.context import PassContext
from tfg_ir.transforms.regions import extraction
from tfg_ir.transforms.regions.forms import (
    Origin,
    morph_to_functional_form,
    original_name,
    origins_of,
    region_ops_inside_out,
    terminator,
)
from tfg_ir.transforms.regions.reuse import arguments_for, returned_by


def regions_to_functions(
    module: Module, context: PassContext, *, force_control_capture: bool = False
) -> bool:
    """Turn the regions of If, Case, While and For into functions.

    What a region captures becomes an argument, and the op depends on the control tokens that it
    captures. A region that still equals the function that it came from calls that again. Functions
    that new ones have replaced are removed, unless the model still names them.
    """
    pending = {graph: list(region_ops_inside_out(graph)) for graph in module.graphs}
    ops = _callees_first(module, {graph: found for graph, found in pending.items() if found})
    replaced: dict[str, None] = {}
    for op in ops:
        _check_conditions(op)
        origins = origins_of(op)
        if not _reuse(op, origins, module):
            _outline(op, origins, module)
            replaced.update((origin.name, None) for origin in origins)
        _declare_types(op)
    if replaced:
        outside = context.boundary.fixed_functions
        _drop_unreferenced(module, [name for name in replaced if name not in outside])
    return bool(ops)


def _callees_first(module: Module, pending: dict[Graph, list[Operation]]) -> list[Operation]:
    """Return the region ops, callees first: a region can equal its function only once that has no
    regions left."""

    def sources(graph: Graph) -> Iterator[Function]:
        names = (origin.name for op in pending.get(graph, ()) for origin in origins_of(op))
        return filter(None, map(module.function, names))

    return [op for graph in post_order(pending, sources) for op in pending.get(graph, ())]


def _check_conditions(op: Operation) -> None:
    block = op.regions[0].block
    forwarded = list(terminator(block).inputs[1:])
    if extraction.is_condition(block) and forwarded != data_arguments(block):
        message = "a loop's condition must pass its arguments on unchanged to become a function"
        raise PassError(message, node=op.name)


def _reuse(op: Operation, origins: list[Origin], module: Module) -> bool:
    found = [module.function(origin.name) for origin in origins]
    functions = [function for function in found if function and not function.is_generic]
    if len(functions) != len(found):
        return False
    arguments = arguments_for([region.block for region in op.regions], functions)
    if arguments is None or (arguments and REGION_FORMS[op.kind].is_loop):
        return False
    op.set_inputs([*op.inputs, *arguments])
    morph_to_functional_form(op, [function.name for function in functions])
    return True


def _outline(op: Operation, origins: list[Origin], module: Module) -> None:
    captured = extraction.captured_by(op)
    values = [value for value in captured if not value.is_control]
    types = [TensorType(_dtype(value, op), value.shape) for value in values]
    _check_references(op, values)
    _hoist_controls(op, [value for value in captured if value.is_control], values)
    op.set_attribute(READ_ONLY_INPUTS, None)
    count = len(op.outputs)
    extraction.isolate(op, values, types)
    if len(op.outputs) > count:
        remap_outputs(op, [*range(count), *[None] * len(values)], count)
    functions = [_extract(op, index, origin, module) for index, origin in enumerate(origins)]
    morph_to_functional_form(op, [function.name for function in functions])
    if any(_has_stateful_node(function) for function in functions):
        op.kind = op_kind(FUNCTIONAL_FORMS[op.kind].name)


def _check_references(op: Operation, captured: Sequence[Value]) -> None:
    references = {value for value in captured if value.dtype and value.dtype.is_ref}
    for user in list(op.walk())[1:] if references else ():
        definition = user.kind.definition
        needs_one = definition and any(argument.is_ref for argument in definition.inputs)
        if needs_one and not references.isdisjoint(user.inputs):
            message = "a function cannot be given the reference variable that this node needs"
            raise PassError(message, node=user.name)


def _hoist_controls(op: Operation, tokens: Sequence[Value], captured: Sequence[Value]) -> None:
    """Make the op depend on the captured tokens that none of its function's arguments will
    bring."""
    brought = {token_of(value) for value in captured}
    outside = {token: None for token in tokens if token not in brought}
    op.set_controls(dict.fromkeys([*op.controls, *outside]))
    for region in op.regions:
        block = region.block
        for inner in block.ops():
            if inner.controls:
                inner.set_controls([token for token in inner.controls if token not in outside])
        # A control result must be a node of the function.
        last = terminator(block)
        last.set_controls({t: None for t in last.controls if t.op and t.block is block})


def _extract(op: Operation, index: int, origin: Origin, module: Module) -> Function:
    block = op.regions[index].block
    arguments, results = extraction.preserved_signature(block, origin)
    passed = extraction.passed_values(op)
    nodes = NameAllocator(first=0)
    for inner in block.ops():
        if inner.control is not None:
            inner.set_name(nodes.claim(original_name(inner) or inner.kind.name))
    arguments = [
        extraction.with_name(kept or _described(value), nodes.claim(_legal_name(kept, value)))
        for kept, value in zip(arguments, passed)
    ]
    signature_names = NameAllocator(set(map(declared_name, arguments)), first=0)
    results = [
        extraction.with_name(kept, signature_names.claim(_legal_name(kept, value)))
        for kept, value in zip(results, returned_by(block))
    ]
    controls = [named(token.op.name) for token in terminator(block).controls if token.op]
    declared = [] if extraction.is_condition(block) else op.outputs
    types = [
        TensorType(_dtype(value if value.dtype else fallback, op), value.shape)
        for value, fallback in zip(returned_by(block), declared or returned_by(block))
    ]
    for argument, value in zip(data_arguments(block), passed):
        argument.type = TensorType(
            _dtype(argument if argument.dtype else value, op), argument.shape
        )
    name = extraction.function_name(op, index, origin)
    function = extraction.add_function(
        module, module.body.unique_name(name), block, origin, arguments, results, controls
    )
    extraction.declare_results(function, types)
    function.attributes = function.attributes.without(INPUT_SHAPES, *RESOURCE_ALIASES)
    if _has_stateful_node(function):
        function.set_attribute("is_stateful", UNIT)
    # A resource that a node was colocated with, under its old name, still pulls it along.
    colocation.drop_stale(function.body)
    return function


def _legal_name(preserved: DictAttr, value: Value) -> str:
    return declared_name(preserved) or argument_name(extraction.name_for(value))


def _described(value: Value) -> DictAttr:
    """Return the attributes of a new argument: for a resource, what it holds."""
    if value.dtype is None or value.dtype.base is not RESOURCE:
        return DictAttr()
    held = value.dtype.subtypes
    while isinstance(value, Argument):
        owner = value.owner.parent
        if isinstance(owner, Function):
            known = owner.attributes.typed("arg_attrs", ArrayAttr)
            return _handle_data(known.items[value.index] if known else None, held)
        assert owner is not None and value.owner.region is not None
        kept = origins_of(owner)[value.owner.region.index].preserved
        if kept and (found := _handle_data(kept.arguments.items[value.index], held)):
            return found
        value = extraction.passed_values(owner)[value.index]
    if value.op is not None and value.op.is_a("VarHandleOp"):
        dtype, shape = value.op.attrs["dtype"], value.op.attrs["shape"]
        held = (TensorType(dtype, shape),) if isinstance(dtype, DType) else held
    return _handle_data(None, held)


def _handle_data(source: Attribute | None, held: Sequence[TensorType]) -> DictAttr:
    key = HANDLE_DATA
    if isinstance(source, DictAttr) and key in source:
        return DictAttr({key: source[key]})
    return DictAttr({key: ArrayAttr(map(TypeAttr, held))} if held else {})


def _dtype(value: Value, op: Operation) -> DType:
    if value.dtype is None:
        message = f"control flow cannot pass {value.name!r} to a function: its dtype is unknown"
        raise PassError(message, node=op.name)
    return value.dtype.base if value.dtype.is_ref else value.dtype


def _has_stateful_node(function: Function) -> bool:
    module = function.module
    for op in function:
        callee = module.function(op.kind.name) if module and not op.kind.is_standard else None
        if "is_stateful" in callee.attributes if callee else op.kind.has(Trait.STATEFUL):
            return True
    return False


def _declare_types(op: Operation) -> None:
    family = FUNCTIONAL_FORMS[op.kind]
    if op.kind.definition is None:
        op.kind = op_kind(family.name)  # TensorFlow has no `StatefulIf` or the like

    for value in (*op.inputs, *op.outputs):
        _dtype(value, op)
    declare_dtypes(op)
    if has_shapes_attribute(op) and CONTROL_FLOW_SHAPES not in op.attributes:
        op.set_attribute(CONTROL_FLOW_SHAPES, shapes_of(op.outputs))


def _drop_unreferenced(module: Module, names: list[str]) -> None:
    """Drop those of these functions that nothing mentions, and then those that only they did."""
    candidates = {function: None for function in map(module.function, names) if function}
    calls = CallGraph(module)
    counts = calls.references
    pending = [function for function in candidates if not counts[function]]
    while pending:
        function = pending.pop()
        counts.subtract(calls.callees(function))
        function.erase()
        pending += [f for f in calls.callees(function) if f in candidates and not counts[f]]
