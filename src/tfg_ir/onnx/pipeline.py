"""The passes that bring a frozen graph into the form that is lowered."""

from __future__ import annotations

from dataclasses import replace

from tfg_ir.dialect.graphs import Module
from tfg_ir.passes.context import PassContext
from tfg_ir.transforms.edits.strip_checks import strip_checks
from tfg_ir.transforms.functionalize import functionalize
from tfg_ir.transforms.inline import force_inline
from tfg_ir.transforms.layout import to_channels_first
from tfg_ir.transforms.onnx_layers import recognise_layers
from tfg_ir.transforms.optimize import run_default_pipeline
from tfg_ir.transforms.recurrent import recognise_recurrent
from tfg_ir.transforms.regions.loop_invariants import eliminate_passthrough_iter_args
from tfg_ir.transforms.regions.to_regions import functional_to_region


def prepare_for_onnx(module: Module, context: PassContext) -> None:
    """Inline every call, drop what only has effects, simplify, and give control flow regions."""
    force_inline(module, context)
    if strip_checks(module, context):
        context.note("ONNX has no asserts, numeric checks or prints, so those were left out")
    functionalize(module, context)
    run_default_pipeline(module, replace(context, frees_constants=True))
    recognise_layers(module, context)
    to_channels_first(module, context)
    if functional_to_region(module, context):
        eliminate_passthrough_iter_args(module, context)
        recognise_recurrent(module, context)
