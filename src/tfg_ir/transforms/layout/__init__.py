"""Moving a graph from channels first to channels last, or the other way.

Each tensor that changes gets a twin with its axes in another order. The tensor itself becomes a
transpose of that twin, which goes once all its readers have moved too. So what is left is at the
edges.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tfg_ir.analysis.effects import is_ref
from tfg_ir.analysis.shapes import infer_shapes
from tfg_ir.dialect.boundary import defaults_of
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.graphs import Graph, Module, is_generic
from tfg_ir.errors import EditError
from tfg_ir.ir.attributes import StringAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import topological_order
from tfg_ir.ir.values import is_float
from tfg_ir.ops.data_formats import has_channels_first
from tfg_ir.ops.kernels.windows import channels_first_order, channels_last_order
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.transforms.layout.dense import follow_flatten
from tfg_ir.transforms.layout.followers import follow
from tfg_ir.transforms.layout.formats import (
    FIRST_FORMATS,
    LAST_FORMATS,
    convert,
    format_of,
    has_known_roles,
    rank_of,
)
from tfg_ir.transforms.layout.orders import inverse
from tfg_ir.transforms.layout.twins import Layout, Twin, Twins

_LAST, _FIRST = Layout("nhwc", channels_last_order), Layout("nchw", channels_first_order)
# TensorFlow has these only with the channels last, and ONNX only with them first. They stay between
# transposes, which their lowerings undo.
_ONLY_LAST = (
    *("BatchNormWithGlobalNormalization", "LRN", "MaxPoolWithArgmax", "ScaleAndTranslate"),
    *("ResizeArea", "ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor"),
)


def to_channels_last(module: Module, context: PassContext) -> bool:
    """Move NCHW and NCDHW ops to channels last. Inputs and outputs keep their layout."""
    fed = context.boundary.inputs | defaults_of(module.graph)
    infer_shapes(module, replace(context.boundary, inputs=fed), trust_hints=True)
    count = 0
    for graph in module.graphs:
        if any(map(_is_channels_first, graph.body.ops())):
            count += _move(graph, context, _LAST, _is_channels_first, _make_last)
    context.statistics["nodes moved to NHWC"] += count
    return count > 0


def to_channels_first(module: Module, context: PassContext) -> bool:
    """Move NHWC and NDHWC ops to channels first, as ONNX has them. Inputs and outputs keep their
    layout."""
    graphs = [
        graph
        for graph in module.graphs
        if not is_generic(graph)
        and any(_is_channels_last(op) or _transposes_input(op) for op in graph.body.ops())
    ]
    if graphs:
        fed = context.boundary.inputs | defaults_of(module.graph)
        infer_shapes(module, replace(context.boundary, inputs=fed))
        count = sum(_move(g, context, _FIRST, _is_channels_last, _make_first) for g in graphs)
        context.statistics["nodes moved to NCHW"] += count
    return bool(graphs)


def _move(
    graph: Graph,
    context: PassContext,
    layout: Layout,
    must_move: Callable[[Operation], bool],
    move: Callable[[Twins, Operation], bool],
) -> int:
    """Move the nodes that must, and those that can follow. Return how many of the first moved."""
    twins, count = Twins(Rewriter(graph, context.boundary), layout), 0
    for op in topological_order(graph.body):
        if must_move(op):
            count += move(twins, op)
        elif not op.outputs or any(map(is_ref, op.inputs)):
            continue
        elif any(value in twins.moved for value in op.inputs):
            follow(twins, op)
        elif op.is_a("Transpose"):
            _note_transpose(twins, op)
        elif op.is_a("MatMul") and twins.moved:
            follow_flatten(twins, op)
    twins.finish()
    return count


def _transposes_input(op: Operation) -> bool:
    source = op.inputs[0].op if op.kind.name == "Transpose" else None
    return source is not None and source.kind.has(Trait.PLACEHOLDER)


def _note_transpose(twins: Twins, op: Operation) -> None:
    """Record the input of a transpose out of the wanted layout as the twin of its output."""
    given = twins.array(op.inputs[1])
    if given is None or op.controls or op in twins.rewriter.opaque:
        return
    # Elsewhere, few tensors of rank 3 are images.
    if given.size in (4, 5) or (given.size == 3 and _transposes_input(op)):
        order = twins.layout.order(given.size)
        if given.tolist() == list(inverse(order)):
            twins.moved[op.output] = Twin(op.inputs[0], order)


def _is_channels_first(op: Operation) -> bool:
    return has_channels_first(format_of(op).upper())


def _make_last(twins: Twins, op: Operation) -> bool:
    data_format, rank = LAST_FORMATS.get(format_of(op)), rank_of(op)
    if not has_known_roles(op) or data_format is None or is_generic(twins.rewriter.graph):
        raise EditError(f"cannot move {op.kind.name} from {format_of(op)}", node=op.name)
    if rank < 3:
        raise EditError(f"cannot move {op.kind.name}: its axes are unknown", node=op.name)
    if op.kind.name.startswith("BiasAdd"):
        twin = twins.moved.get(op.inputs[0])
        data_format, rank = "NHWC", len(twin.order if twin else op.inputs[0].shape or ())
        if rank == 2:
            op.set_attribute("data_format", StringAttr(data_format))
        if rank <= 2:
            return rank == 2  # Of unknown rank it stays, and a CPU can run it as it is.
    convert(twins, op, data_format, rank)
    return True


def _is_channels_last(op: Operation) -> bool:
    """Return whether the node must move to channels first. A bias works in either layout."""
    if op.kind.name in _ONLY_LAST:
        return True
    return (
        has_known_roles(op)
        and not op.kind.name.startswith("BiasAdd")
        and format_of(op) in FIRST_FORMATS
    )


def _make_first(twins: Twins, op: Operation) -> bool:
    if op.is_a(*_ONLY_LAST):
        twins.surround(op, Builder.beside(op), _FIRST.order(4))
        return False
    rank, shape = rank_of(op), op.inputs[0].shape
    # A batch norm takes either rank with any format.
    if rank < 3 or ("BatchNorm" in op.kind.name and shape is not None and len(shape) != rank):
        return False
    # Moving blocks needs no transposes, and ONNX's ops for it take few dtypes.
    if op.is_a("SpaceToDepth", "DepthToSpace") and not is_float(op.output):
        return False
    convert(twins, op, FIRST_FORMATS[format_of(op)], rank)
    return True
