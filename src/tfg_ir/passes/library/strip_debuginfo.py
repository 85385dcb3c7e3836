from __future__ import annotations

from tfg_ir.ir.operations import Operation
from tfg_ir.passes.declaration import declare


@declare("strip-debuginfo", "any")
def strip_debuginfo(root: Operation) -> bool:
    """Forget where each operation and argument came from."""
    for op in root.walk():
        op.location = None
        for block in (block for region in op.regions for block in region.blocks):
            for argument in block.arguments:
                argument.location = None
    return True
