"""Tensors that do not keep their values, since something writes to their memory."""

from __future__ import annotations

from tfg_ir.analysis.effects import is_ref, is_simple_kind, takes_functions
from tfg_ir.ir.blocks import Region
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import forward_slice
from tfg_ir.ir.values import Value


class Aliases:
    def __init__(self, region: Region) -> None:
        mutable = region.having(Trait.IN_PLACE | Trait.REF_VARIABLE)
        self.overwritten = overwritten_by([op for op in mutable if op.kind.has(Trait.IN_PLACE)])
        """The nodes whose buffers an in-place op writes to."""
        self.order_sensitive = _order_sensitive_readers(
            [op for op in mutable if op.kind.has(Trait.REF_VARIABLE)]
        )
        """The nodes that read a reference variable's memory while it is yet to be written. The
        variable's `read` Identity makes no copy, so it matters when each of them runs."""


def overwritten_by(writers: list[Operation]) -> set[Operation]:
    """Return the nodes whose buffers these in-place ops may write to."""
    found: set[Operation] = set()
    pending = [value.op for op in writers for value in op.inputs[:1]]
    while pending:
        op = pending.pop()
        if op is not None and op not in found:
            found.add(op)
            if op.kind.has(Trait.MERGE) or op.is_a("IdentityN", "AddN") or takes_functions(op.kind):
                pending += [value.op for value in op.inputs]
            elif op.kind.has(Trait.MAY_ALIAS):
                data = op.inputs[1:] if op.is_a("Split") else op.inputs[:1]
                pending += [value.op for value in data]
    return found


def _order_sensitive_readers(variables: list[Operation]) -> set[Operation]:
    """Return the readers that a write may follow. A write that follows no read, such as an
    initializer, comes first or races anyway."""
    references = [_references(variable) for variable in variables]
    readers = [op for values in references for v in values for op in v.users if not _writes(op)]
    after_a_read = forward_slice(readers)
    pending = [
        value
        for values in references
        if any(_writes(op) and op in after_a_read for v in values for op in v.users)
        for value in values
    ]
    found: set[Operation] = set()
    while pending:
        for op in pending.pop().users:
            if op not in found:
                found.add(op)
                if op.kind.has(Trait.MAY_ALIAS) or takes_functions(op.kind):
                    pending += op.outputs
    return found


def _references(variable: Operation) -> list[Value]:
    found = list(variable.outputs)
    seen = {variable}
    for value in found:
        for op in value.users:
            if op not in seen:
                seen.add(op)
                found += filter(is_ref, op.outputs)
    return found


def _writes(op: Operation) -> bool:
    """Return whether the node may write to a reference that it is given."""
    definition = op.kind.definition
    if is_simple_kind(op.kind) or op.kind.has(Trait.MAY_ALIAS):
        return False
    return definition is None or any(arg.is_ref for arg in definition.inputs)
