"""Recognising the loops that are recurrent layers, by what their bodies compute."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from tfg_ir.analysis.shapes import infer_shapes
from tfg_ir.dialect.calls import REGION_FORMS, WHILE
from tfg_ir.dialect.graphs import Module
from tfg_ir.ir.operations import Operation
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.rewriter import rewriters
from tfg_ir.transforms.regions.forms import region_ops_inside_out


def recognise_recurrent(module: Module, context: PassContext) -> bool:
    """Replace each While in region form that runs an LSTM, a GRU or a simple RNN by `_Recurrent`.

    That op is for the export to ONNX, and TensorFlow does not have it. Stacked cells become a node
    each, and the two directions of a layer become one. Any other loop stays.
    """
    if not _loops(module):
        return False
    # Most exports have no loop, and no need of these.
    from tfg_ir.transforms.recurrent.affine import NoMatchError
    from tfg_ir.transforms.recurrent.directions import join_directions
    from tfg_ir.transforms.recurrent.loops import replace_loop

    facts, count = infer_shapes(module, context.boundary), 0
    for rewriter in rewriters(module, context.boundary):
        before = count
        # The last loop goes first, so that the facts still cover the values that each reads.
        for loop in reversed(_loops(rewriter.graph)):
            with suppress(NoMatchError), np.errstate(all="ignore"):
                replace_loop(loop, rewriter, facts)
                count += 1
        if count > before:
            join_directions(rewriter)
    context.statistics["recognise-recurrent"] += count
    return count > 0


def _loops(root: Operation) -> list[Operation]:
    return [op for op in region_ops_inside_out(root) if REGION_FORMS[op.kind] is WHILE]
