"""The way from an input of serialized Examples to its parsers, and what else reads it."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping, Sequence

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.analysis.features import Feature, parsers_of
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.symbols import called_function
from tfg_ir.errors import LimitError
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import INT64, Shape
from tfg_ir.ir.values import Value
from tfg_ir.limits import MAX_INLINED_NODES
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.transforms.inline import inline_one


def example_inputs(graph: Graph) -> list[Value]:
    """Return the placeholders whose strings reach a parser."""
    placeholders = (op for op in graph if op.kind.has(Trait.PLACEHOLDER) and op.outputs)
    return [op.output for op in placeholders if parsers_of(op.output)]


def views_of(source: Value, opaque: Container[Operation] = ()) -> dict[Value, Value]:
    """Return the tensors that hold just the source's strings, in order and perhaps reshaped.

    Each is mapped to the first of them that is sure to have the same shape.
    """
    views, pending = {source: source}, [source]
    for value in pending:
        for user, slot in value.uses:
            is_view = user.kind.has(Trait.FORWARDS | Trait.RESHAPES) or user.is_a("EnsureShape")
            if user.is_a("IdentityN") or (slot == 0 and is_view):
                view = user.outputs[slot] if 0 <= slot < len(user.outputs) else source
                if view not in views and user not in opaque:
                    views[view] = view if user.kind.has(Trait.RESHAPES) else views[value]
                    pending.append(view)
    return views


def inline_parsers(graph: Graph) -> None:
    """Inline the calls that take serialized Examples, even those that ask to stay whole."""
    module, limit = graph.ensure_module(), len(graph.body) + MAX_INLINED_NODES
    sources = example_inputs(graph)
    recursive = CallGraph(module).recursive if sources else ()
    for source in sources:
        while calls := {
            user: None
            for view in views_of(source)
            for user in view.users
            if user.block is graph.body and (callee := called_function(user, module))
            if callee not in recursive
        }:
            for call in calls:
                inline_one(call)
                if len(graph.body) > limit:
                    raise LimitError(f"inlining would copy more than {MAX_INLINED_NODES:,} nodes")


class BatchShape:
    """Computes the shape of the Examples that a parser was given from one of its features."""

    def __init__(self, feature: Feature, parts: Mapping[str, Value], shape: Shape) -> None:
        """`parts` are the inputs for the feature, and `shape` what is known of the Examples'."""
        self._feature, self._parts, self.shape = feature, parts, shape

    @staticmethod
    def follows_from(feature: Feature, shape: Shape) -> bool:
        """Return whether the feature's parts tell the shape of the Examples."""
        return feature.shape is not None and (feature.kind != "ragged" or shape is not None)

    def build(self, b: Builder) -> Value:
        """Return the shape, as a vector of int64."""
        feature, parts, shape = self._feature, self._parts, self.shape
        if shape is not None and None not in shape:
            return b.const(list(shape), INT64)
        if feature.kind == "ragged":
            return b.Sub(b.Shape(parts["row_splits"], out_type=INT64), b.const(1, INT64))
        whole = (
            parts["dense_shape"] if feature.kind == "sparse" else b.Shape(parts[""], out_type=INT64)
        )
        own_rank = len(feature.shape or ())
        if not own_rank:
            return whole
        return b.StridedSlice(whole, [0], [-own_rank if shape is None else len(shape)], [1])


def replace_shape_reads(
    view: Value, shape: Shape, is_like_parsed: bool, batch: BatchShape, rewriter: Rewriter
) -> None:
    """Compute the shape, the size and the rank of a view of the Examples without it, if that can
    be done. `is_like_parsed` says that it has the shape of what the parser was given."""
    if not is_like_parsed and (shape is None or shape.count(None) > 1 or 0 in shape):
        return
    for op in [user for user in view.users if user.kind.has(Trait.READS_SHAPE)]:
        if op.block is None or op in rewriter.opaque or op.is_a("ShapeN"):
            continue
        b = Builder.beside(op)
        sizes = batch.build(b)
        if not is_like_parsed:
            sizes = _reshaped(b, sizes, shape or ())
        if op.is_a("Size"):
            sizes = b.Prod(sizes, 0)
        elif op.is_a("Rank"):
            sizes = b.Size(sizes, out_type=INT64)
        dtype = op.output.dtype
        rewriter.replace(op, [sizes if dtype is INT64 else b.Cast(sizes, DstT=dtype)], b)


def _reshaped(b: Builder, sizes: Value, shape: Sequence[int | None]) -> Value:
    """Return a shape with as many elements as `sizes` stands for. At most one size is open."""
    if None not in shape:
        return b.const(list(shape), INT64)
    known = b.const(math.prod(size for size in shape if size is not None), INT64)
    rest = b.FloorDiv(b.Prod(sizes, 0), known)
    return b.Pack([rest if size is None else b.const(size, INT64) for size in shape])


def erase_unread(views: Sequence[Value], rewriter: Rewriter) -> None:
    """Erase the views that only control edges still use. What those edges stood for is kept."""
    for view in reversed(views):
        op = view.op
        if op is None or op.block is None or rewriter.is_protected(op):
            continue
        if op.is_a("IdentityN"):
            rewriter.replace(op, list(op.inputs), Builder.beside(op))
        elif not view.use_list:
            rewriter.replace(op, [None], Builder.beside(op))
