"""The rank of an input that declares none, where what reads it settles that."""

from __future__ import annotations

from tfg_ir.analysis.recorded import may_mean_scalar
from tfg_ir.analysis.shapes.inference import analyze_shapes
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.graphs import Module
from tfg_ir.ir.attributes import ShapeAttr
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import Shape
from tfg_ir.ops.registry import op_kind

_TRIED = range(9)


def declare_shape(placeholder: Operation, module: Module, shape: Shape) -> None:
    """Give a Placeholder a shape. In an old graph, only PlaceholderV2 can declare a scalar."""
    placeholder.set_attribute("shape", ShapeAttr(shape))
    if may_mean_scalar(placeholder, module):
        placeholder.kind = op_kind("PlaceholderV2")


def fitting_rank(placeholder: Operation, module: Module, boundary: Boundary) -> int | None:
    """Return the rank with which no node is contradicted, if there is just one. An input that may
    have been declared a scalar is one unless that is contradicted."""
    known = set(analyze_shapes(module, boundary).suspects)

    def fits(rank: int) -> bool:
        declared = placeholder.kind, placeholder.attributes
        try:
            declare_shape(placeholder, module, (None,) * rank)
            return known.issuperset(analyze_shapes(module, boundary).suspects)
        finally:
            placeholder.kind, placeholder.attributes = declared

    if may_mean_scalar(placeholder, module) and fits(0):
        return 0
    fitting = filter(fits, _TRIED)
    first = next(fitting, None)
    return first if first != _TRIED[-1] and next(fitting, None) is None else None
