"""Passes that remove metadata from nodes, and change no result."""

from __future__ import annotations

from tfg_ir.dialect.call_signatures import NODE_SHAPES
from tfg_ir.dialect.graphs import Module
from tfg_ir.ir.operations import Operation
from tfg_ir.passes.context import PassContext


def strip_debuginfo(root: Operation) -> bool:
    """Forget where each operation and argument came from."""
    for op in root.walk():
        op.location = None
        for block in (block for region in op.regions for block in region.blocks):
            for argument in block.arguments:
                argument.location = None
    return True


def drop_output_shapes(root: Operation, *, skip: tuple[str, ...] = ()) -> bool:
    """Remove `_output_shapes`, except from the ops in `skip`, such as `tfg.Placeholder`."""
    ops = [
        op for op in root.walk() if NODE_SHAPES in op.attributes and op.kind.full_name not in skip
    ]
    for op in ops:
        op.set_attribute(NODE_SHAPES, None)
    return bool(ops)


def clear_devices(module: Module, context: PassContext) -> bool:
    """Remove every device, so that the runtime places each node."""
    placed = [op for op in module.walk() if op.device or op.assigned_device]
    for op in placed:
        op.device = op.assigned_device = ""
    context.statistics["devices cleared"] += len(placed)
    if context.metagraph is not None:
        context.metagraph.clear_devices()
    return bool(placed)
