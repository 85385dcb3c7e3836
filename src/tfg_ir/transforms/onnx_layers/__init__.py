"""Recognising the layers that ONNX has one op for, by what they compute."""

from __future__ import annotations

from tfg_ir.analysis.shapes import infer_shapes
from tfg_ir.dialect.graphs import Module
from tfg_ir.ir.kinds import Trait
from tfg_ir.ops.traits import ops_with
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.driver import PatternDriver
from tfg_ir.rewrite.rewriter import rewriters
from tfg_ir.transforms.onnx_layers import activations, dense, dilations, normalization
from tfg_ir.transforms.optimize import enabled_rules
from tfg_ir.transforms.rules.convolutions import pad_into_1d_convolution, pad_into_convolution
from tfg_ir.transforms.rules.weights import fold_batch_norm, fold_bias, fold_input_scale, fold_scale

_INTO_CONVOLUTIONS = (
    pad_into_convolution,
    pad_into_1d_convolution,
    fold_batch_norm,
    fold_scale,
    fold_bias,
)
_RULES = (
    ("Rsqrt Sqrt", [normalization.recognise_layer_norm, normalization.fold_into_layer_norm]),
    (
        " ".join(ops_with(Trait.BATCH_NORM)),
        [normalization.recognise_fused_layer_norm, normalization.fold_into_layer_norm],
    ),
    ("Erf Erfc Tanh", [activations.recognise_gelu, fold_input_scale]),
    (
        "Relu6",
        [activations.recognise_hard_activation, activations.recognise_hard_swish, fold_input_scale],
    ),
    ("Minimum ClipByValue", [activations.recognise_clipped_line, activations.recognise_hard_swish]),
    ("Neg Abs Minimum", [activations.recognise_prelu]),
    ("Select SelectV2", [activations.recognise_selected_prelu]),
    (
        "BatchToSpaceND",
        [dilations.recognise_any_dilation, *_INTO_CONVOLUTIONS],
    ),
)
"""Rules, with ops of which a graph needs one for them to match. Most would try every sum."""


def recognise_layers(module: Module, context: PassContext) -> bool:
    """Replace layer normalizations, Gelu and other activations with private ops that stand for
    ONNX's, dilate convolutions, and drop the reshapes around dense layers. TensorFlow cannot run
    the result."""
    kinds = {op.kind.name for op in module.walk()}
    rules = [rule for ops, rules in _RULES if not kinds.isdisjoint(ops.split()) for rule in rules]
    # This one goes first, since it compares sizes that are known only of the old nodes.
    first = [dense.unflatten_matmul] if {"MatMul", "Reshape"} <= kinds else []
    if not rules and not first:
        return False
    facts, changed = infer_shapes(module, context.boundary), False
    for group in filter(None, (first, dict.fromkeys(rules))):
        driver = PatternDriver(enabled_rules(group, context), None, context.statistics)
        for rewriter in rewriters(module, context.boundary):
            changed |= driver.run(rewriter, facts)
    return changed
