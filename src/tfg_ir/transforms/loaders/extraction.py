"""Making a function of the nodes that a signature runs in the main graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tfg_ir.analysis.effects import Effects
from tfg_ir.analysis.initializers import is_source
from tfg_ir.analysis.recorded import recorded_shape
from tfg_ir.bundle.object_graph import USER_NAME, Capture
from tfg_ir.bundle.traced_signatures import NewSignature, in_calling_order
from tfg_ir.dialect import colocation
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.call_signatures import HANDLE_DATA, SIGNATURE_SHAPES
from tfg_ir.dialect.graphs import Function, Graph, named
from tfg_ir.dialect.kinds import MISSING
from tfg_ir.dialect.memory_effects import is_stateful
from tfg_ir.dialect.names import argument_name
from tfg_ir.dialect.resources import declared_type, resource_key
from tfg_ir.errors import EditError
from tfg_ir.ir.attributes import UNIT, ArrayAttr, DictAttr, ShapeAttr, StringAttr, TypeAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.names import NameAllocator
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, clone_all, topological_order
from tfg_ir.ir.types import CONTROL, Shape, TensorType
from tfg_ir.ir.values import Value
from tfg_ir.rewrite.rewriter import dtype_as_read, forward
from tfg_ir.transforms.loaders.objects import Objects


class _Argument(NamedTuple):
    value: Value
    """The tensor of the main graph that it takes the place of."""
    label: str
    shape: Shape


def extract_signature(objects: Objects, key: str, name: str) -> tuple[Function, NewSignature]:
    """Return a function, in no module, that does what a signature does, and how it is called.

    The model does not change. Raises `EditError` if the signature needs a node that no function
    can hold and no object stands for.
    """
    graph, signature = objects.metagraph.graph, objects.metagraph.signatures[key]
    arguments, shapes = list[_Argument](), dict[str, Shape]()
    for label in in_calling_order(signature.inputs):
        info = signature.inputs[label]
        for value in map(graph.tensor, info.tensors):
            shape = recorded_shape(value)
            if info.name:
                is_declared = value.op is not None and value.op.kind.has(Trait.PLACEHOLDER)
                shape = shapes[label] = shape if is_declared else info.shape
            arguments.append(_Argument(value, label, shape))
    outputs = (signature.outputs[label] for label in sorted(signature.outputs))
    fetched = [graph.tensor(tensor) for info in outputs for tensor in info.tensors]
    ops, captures = _needed(objects, {argument.value for argument in arguments}, fetched)
    for op, capture in captures.items():
        label = resource_key(op).name if is_source(op) else capture.kind
        arguments.append(_Argument(op.output, label, recorded_shape(op.output)))
    function = _build(name, arguments, ops, fetched, Effects(graph.module))
    return function, NewSignature(name, key, shapes, list(captures.values()))


def _needed(
    objects: Objects, fed: set[Value], fetched: Sequence[Value]
) -> tuple[list[Operation], dict[Operation, Capture]]:
    """Return the nodes to copy, producers first, and those that objects stand for."""
    graph, captures = objects.metagraph.graph, dict[Operation, Capture | None]()
    # As in a session, a node that is fed still runs for its dependents, unless it is a placeholder.
    given = fed | {v.op.token for v in fed if v.op and v.op.kind.has(Trait.PLACEHOLDER)}

    def is_given(value: Value) -> bool:
        if value in given or value.op is None:
            return True
        if value.op not in captures:
            captures[value.op] = objects.capture_for(value.op)
        return captures[value.op] is not None

    needed = backward_slice([v.op for v in fetched if v.op and not is_given(v)], is_given)
    for op in needed:
        if op.kind is MISSING or op.kind.has(Trait.REQUIRED_INPUT):
            raise EditError(f"it needs {op.name!r}, which is not one of its inputs")
        if op.kind.has(Trait.DATAFLOW):
            raise EditError(f"{op.name!r} is TensorFlow 1 control flow")
        if op.kind.has(Trait.VARIABLE | Trait.TABLE) or (is_source(op) and op.output.dtype):
            raise EditError(f"the object graph has no object for the state of {op.name!r}")
    ordered = topological_order(graph.body)
    found = {op: capture for op in ordered if (capture := captures.get(op))}
    return [op for op in ordered if op in needed], found


def _build(
    name: str,
    arguments: Sequence[_Argument],
    ops: Sequence[Operation],
    fetched: Sequence[Value],
    effects: Effects,
) -> Function:
    function, mapping, attributes = Function(name), dict[Value, Value](), list[DictAttr]()
    names = NameAllocator({op.name for op in ops})
    for value, label, shape in arguments:
        dtype = value.dtype or dtype_as_read(value)
        if dtype is None or value.op is None:
            raise EditError(f"the dtype of {value.name!r} is unknown")
        mapping[value] = function.body.add_argument(TensorType(dtype.base, None))
        mapping[value.op.token] = function.body.add_argument(CONTROL)
        about = {USER_NAME: StringAttr(label), SIGNATURE_SHAPES: ArrayAttr([ShapeAttr(shape)])}
        if value.op.kind.has(Trait.VARIABLE):
            about[HANDLE_DATA] = ArrayAttr([TypeAttr(declared_type(value.op))])
        attributes.append(named(names.claim(argument_name(label))).updated(about))
    function.update_signature(arguments=attributes)

    given = {value: mapping[value] for value, _, _ in arguments}
    copies, builder = clone_all(ops, mapping), Builder.before(function.terminator)
    for copy in copies:
        builder.insert(copy)
    for value, argument in given.items():  # a node may be needed though one of its outputs is fed
        if mapping[value] is not argument:
            mapping[value].replace_uses(argument)
    mapping.update(given)
    colocation.drop_stale(function.body)

    results = NameAllocator()
    function.terminator.set_inputs([forward(builder, [mapping[v]]).output for v in fetched])
    function.update_signature(results=[named(results.claim("identity")) for _ in fetched])
    function.set_control_results([op.token for op in copies if not effects.is_removable(op)])
    if any(map(is_stateful, copies)):
        function.set_attribute("is_stateful", UNIT)
    return function


def is_same_function(a: Function, b: Function) -> bool:
    """Return whether two functions have the same arguments and the same nodes in the same order."""
    return a.argument_attributes == b.argument_attributes and _outline(a) == _outline(b)


def _outline(graph: Graph) -> list[object]:
    ops = graph.body.ops()
    values = [*graph.body.arguments, *(value for op in ops for value in op.results)]
    numbers = {value: number for number, value in enumerate(values)}
    return [
        (op.kind, op.name, op.device, op.attributes, [numbers[value] for value in op.operands])
        for op in ops
    ]
