"""Giving inputs other shapes or another batch size."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType

from tfg_ir.analysis.inputs_outputs import likely_inputs
from tfg_ir.analysis.recorded import recorded_shape
from tfg_ir.analysis.shapes import ShapeFacts, analyze_shapes, infer_shapes
from tfg_ir.bundle.endpoints import Resolver
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.dialect.call_signatures import (
    CONTROL_FLOW_SHAPES,
    NODE_SHAPES,
    has_shapes_attribute,
    shapes_of,
)
from tfg_ir.dialect.graphs import Module
from tfg_ir.dialect.names import node_name
from tfg_ir.errors import EditError
from tfg_ir.ir.attributes import ShapeAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.plain import as_attribute
from tfg_ir.ir.traversal import backward_slice, forward_slice, topological_order
from tfg_ir.ir.types import Shape, is_compatible, parse_shape
from tfg_ir.ir.values import constant_of
from tfg_ir.messages import option
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.edits.editor import Editor
from tfg_ir.rewrite.edits.shape_hints import forget_shapes
from tfg_ir.transforms.edits.batch.checks import OpaqueBatchError
from tfg_ir.transforms.edits.batch.repair import change_batch, check_batch
from tfg_ir.transforms.edits.element_shapes import fix_element_shapes
from tfg_ir.transforms.edits.resize_checks import check_resized
from tfg_ir.transforms.edits.shared import by_input, metagraph_of, unshare_functions


def resize_inputs(
    module: Module,
    context: PassContext,
    *,
    shapes: Mapping[str, str | Iterable[int | None] | None] = MappingProxyType({}),
    batch: str | int = "",
) -> bool:
    """Give inputs other shapes, such as `x=1x?x3`, or a batch size: a number or `dynamic`.

    Constants that have the old batch size baked in are patched.
    """
    metagraph = metagraph_of(module, context)
    given = {
        op: as_attribute(parse_shape(shape) if isinstance(shape, str) else shape, "shape").plain()
        for op, shape in by_input(metagraph, shapes, context).items()
    }
    if batch != "":
        if batch != "dynamic" and not (str(batch).isdecimal() and int(batch)):
            raise EditError(f"a batch size is a positive number or 'dynamic', not {batch!r}")
        size = None if batch == "dynamic" else int(batch)
        given.update(_batch_shapes(metagraph, size, given, context))
    if given:
        _resize(metagraph, given, context, is_batch=batch != "")
    return bool(given)


def _batch_shapes(
    metagraph: MetaGraph, batch: int | None, given: Mapping[Operation, Shape], context: PassContext
) -> dict[Operation, Shape]:
    """Return the inputs' shapes with a new first size, apart from those that are given."""
    shapes = {
        value.op: shape
        for value in likely_inputs(metagraph.graph)
        if value.op and value.op not in given and (shape := recorded_shape(value))
    }
    groups = _by_signature(metagraph, shapes) or [list(shapes)]
    signatures = metagraph.callable_signatures.values()
    alone = {node_name(i.name) for s in signatures if len(s.inputs) == 1 for i in s.inputs.values()}
    for op in [op for op in shapes if op.is_a("PlaceholderWithDefault")]:
        if op.name in alone and _default_fits(op, (batch, *shapes[op][1:])):
            continue
        if any(op in group for group in groups):
            context.note(f"{op.name!r} has a default, so it keeps its shape")
        del shapes[op]
    if not shapes and not given:
        raise EditError(
            f"no input has a known rank above 0; give one a shape with {option('shape')}"
        )
    if not metagraph.has_traced_functions:
        groups = _merged(groups, {op: shape[0] for op, shape in shapes.items()})
    firsts = ({op: shapes[op][0] for op in group if op in shapes} for group in groups)
    return {op: (batch, *shapes[op][1:]) for each in firsts for op in _with_batch(each, context)}


def _by_signature(metagraph: MetaGraph, inputs: Collection[Operation]) -> list[list[Operation]]:
    """Return the inputs that may share a batch: a signature's, and those that meet them."""
    graph, resolver, groups = metagraph.graph, Resolver(metagraph), []
    for key in resolver.signatures:
        fed = (graph[e.node] for e in resolver.declared("inputs", key) if e.node in graph)
        related = backward_slice(forward_slice(fed))
        groups.append([op for op in inputs if op in related])
    return groups if any(groups) else []


def _merged(
    groups: list[list[Operation]], firsts: Mapping[Operation, int | None]
) -> list[list[Operation]]:
    """Return one group for a whole TensorFlow 1 graph, unless its fixed first sizes differ.

    An input outside the signatures is left out if it takes any size already, or fills a variable or
    a table.
    """
    inside = {op: firsts[op] for group in groups for op in group if op in firsts}
    if None in inside.values():
        return [list(inside)]
    if len(set(inside.values())) != 1:
        return groups

    def is_data(op: Operation) -> bool:
        kinds = {each.kind for each in forward_slice([op])}
        return not any(k.has(Trait.ASSIGNS) or k.has(Trait.TABLE_INITIALIZER) for k in kinds)

    (size,) = set(inside.values())
    return [[op for op in firsts if op in inside or (firsts[op] == size and is_data(op))]]


def _with_batch(firsts: Mapping[Operation, int | None], context: PassContext) -> list[Operation]:
    """Return the inputs whose first size is the batch, of some that are fed together."""
    # TensorFlow's freezer leaves Placeholders that nothing reads in the place of variables.
    if read := {size for op, size in firsts.items() if op.output.users}:
        firsts = {op: size for op, size in firsts.items() if size in read}
    if None in firsts.values():
        for op in (op for op, size in firsts.items() if size is not None):
            context.note(f"{op.name!r} keeps its shape, since another input has the dynamic batch")
        return [op for op, size in firsts.items() if size is None]
    names = {size: op.name for op, size in firsts.items()}
    if len(names) > 1:
        listed = " and ".join(f"{name!r} has {size}" for size, name in names.items())
        raise EditError(
            f"the inputs disagree on the batch size: {listed}; use {option('shape')} for those"
        )
    return list(firsts)


def _resize(
    metagraph: MetaGraph, shapes: Mapping[Operation, Shape], context: PassContext, *, is_batch: bool
) -> None:
    module, editor, boundary = metagraph.module, Editor.of(metagraph.graph), context.boundary
    for op, shape in shapes.items():
        if op.is_a("PlaceholderWithDefault"):
            if not _default_fits(op, shape):
                raise EditError("its default would not have the new shape", node=op.name)
        elif not op.kind.has(Trait.REQUIRED_INPUT):
            problem = f"only a Placeholder can be given a shape, and this is {op.kind.name}"
            raise EditError(problem, node=op.name)
    only_narrows = all(is_compatible(recorded_shape(op.output), new) for op, new in shapes.items())
    unshare_functions(metagraph, shapes, context, copies_swappable=not only_narrows)
    hinted = [op for op in module.walk() if NODE_SHAPES in op.attributes]
    for op in shapes:
        op.set_attribute("shape", ShapeAttr(recorded_shape(op.output)))
    original = analyze_shapes(module, boundary)
    has_new_batch = _change_first_sizes(module, shapes, context, is_batch=is_batch)
    forget_shapes(editor, shapes)

    if any(op.attrs["shape"] != shape for op, shape in shapes.items()):
        before = analyze_shapes(module, boundary) if has_new_batch else original
        for op, shape in shapes.items():
            op.set_attribute("shape", ShapeAttr(shape))
        ordered = [op for graph in module.graphs for op in topological_order(graph.body)]
        check_resized(ordered, before, analyze_shapes(module, boundary))
    context.statistics["element shapes fixed"] += fix_element_shapes(module, boundary)
    infer_shapes(module, boundary)
    _record(module, editor, hinted, original)
    context.statistics["inputs reshaped"] += len(shapes)


def _default_fits(op: Operation, shape: Shape) -> bool:
    """Return whether the default of a Placeholder is known to have this shape."""
    default = constant_of(op.inputs[0]) if op.inputs else None
    return is_compatible(shape, recorded_shape(op.output) if default is None else default.shape)


def _change_first_sizes(
    module: Module, shapes: Mapping[Operation, Shape], context: PassContext, *, is_batch: bool
) -> bool:
    """Repair the graph for a fixed batch size that changes. Returns whether it did.

    Unless `is_batch`, the first size of a shape may be something else, such as a signal's length.
    """
    changes = defaultdict[tuple[int, int | None], list[Operation]](list)
    for op, new in shapes.items():
        old = op.attrs["shape"]
        if old and new and len(old) == len(new) and old[0] and old[0] != new[0]:
            changes[old[0], new[0]].append(op)
    # Signatures may each have a batch of their own, but inputs that meet have only one.
    reached = [op for inputs in changes.values() for op in forward_slice(inputs)]
    if len(reached) > len(set(reached)):
        return False
    repaired = [
        _change_first_size(module, inputs, old, new, context, is_batch=is_batch)
        for (old, new), inputs in changes.items()
    ]
    return any(repaired)


def _change_first_size(
    module: Module,
    inputs: Collection[Operation],
    old_size: int,
    new_size: int | None,
    context: PassContext,
    *,
    is_batch: bool,
) -> bool:
    try:
        check = check_batch(module, context.boundary, inputs, old_size)
    except OpaqueBatchError as error:
        if is_batch:
            hint = f"if it does, {option('shape')} sets shapes without this check"
            raise EditError(f"{error.message}; {hint}", node=error.node) from None
        context.note(f"no constant was patched for a new batch size, since {error}")
        return False
    except EditError:
        if is_batch or (old_size == 1 and all(len(op.attrs["shape"]) > 1 for op in inputs)):
            raise
        return False
    change_batch(check, inputs, new_size, context)
    return True


def _record(
    module: Module, editor: Editor, hinted: Sequence[Operation], before: ShapeFacts
) -> None:
    """Write the new shapes where the model had the old ones."""
    for op in hinted:
        if NODE_SHAPES not in op.attributes and op.block is not None:
            op.set_attribute(NODE_SHAPES, shapes_of(op.outputs))
    for graph in module.graphs:
        for op in filter(has_shapes_attribute, Editor.of(graph).shapeless):
            if op.attrs.get(CONTROL_FLOW_SHAPES):
                op.set_attribute(CONTROL_FLOW_SHAPES, shapes_of(op.outputs))
    for op in editor.graph:
        for value in op.outputs if op in editor.shapeless else ():
            if value.shape is None or before.type(value) != value.type:
                editor.describe(value, lambda _, shape=value.shape: shape)  # type: ignore[misc]
    for graph in module.graphs:
        Editor.of(graph).shapeless.clear()
