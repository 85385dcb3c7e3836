"""Shape inference: what holds for each tensor on every run that the boundary allows."""

from tfg_ir.analysis.shapes.inference import analyze_shapes, infer_shapes
from tfg_ir.analysis.shapes.nodes import infer_node
from tfg_ir.analysis.shapes.propagation import ShapeCache
from tfg_ir.analysis.shapes.results import ShapeFacts

__all__ = ["ShapeCache", "ShapeFacts", "analyze_shapes", "infer_node", "infer_shapes"]
