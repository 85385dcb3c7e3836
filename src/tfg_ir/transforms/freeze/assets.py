"""Forgetting the files that a frozen graph no longer reads."""

from __future__ import annotations

import os
from collections.abc import Collection

from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import backward_slice
from tfg_ir.ir.types import STRING
from tfg_ir.rewrite.rewriter import morph_to_constant
from tfg_ir.transforms.freeze.alias_classes import forwarded
from tfg_ir.transforms.freeze.state import FreezeState


def drop_unused_assets(work: FreezeState) -> None:
    fed, fetched = ({endpoint.node for endpoint in side} for side in (work.inputs, work.outputs))
    needed = work.serving_ops() | backward_slice(work.graph[node] for node in work.init)
    for node in list(work.assets):
        asset = work.graph[node]
        if node in fed or asset not in needed:
            del work.assets[node]
        elif not _is_read(asset, needed, fetched):
            # The nodes of an inlined call depend on its arguments, even for those they do not read.
            morph_to_constant(asset, Tensor(STRING, (), (b"",)))
            del work.assets[node]


def _is_read(asset: Operation, needed: Collection[Operation], fetched: Collection[str]) -> bool:
    pending, seen = list(asset.outputs), set(asset.outputs)
    while pending:
        value = pending.pop()
        if value.op is not None and value.op.name in fetched:
            return True
        for user, slot in value.uses:
            if user in needed:
                copies = [output for given, output in forwarded(user) if given == slot]
                if not copies:
                    return True
                pending += [copy for copy in copies if copy not in seen]
                seen.update(copies)
    return False


def path_in(tensor: Tensor) -> str | None:
    """Return the path that a tensor holds, if it is one string."""
    data = tensor.data
    return os.fsdecode(data[0]) if isinstance(data, tuple) and len(data) == 1 else None
