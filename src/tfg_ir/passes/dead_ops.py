"""The few operations that upstream's generic machinery deletes in passing."""

from __future__ import annotations

from tfg_ir.dialect.graphs import enclosing_graph
from tfg_ir.dialect.kinds import GET_RESULT, GRAPH
from tfg_ir.dialect.memory_effects import is_stateful
from tfg_ir.ir.operations import Operation
from tfg_ir.passes.control_flow import FUNCTIONAL_FORMS, REGION_FORMS


def is_effect_free(op: Operation) -> bool:
    """As upstream sees it: by the op's definition alone, and never in the main graph."""
    if op.kind is GET_RESULT:
        return True
    if op.control is None or op.kind.dialect != "tfg" or is_stateful(op):
        return False
    graph = enclosing_graph(op)
    return graph is None or graph.kind is not GRAPH


def is_registered(op: Operation) -> bool:
    """Whether MLIR knows the op. It deletes no others, since they might be terminators."""
    return op.kind in FUNCTIONAL_FORMS or op.kind in REGION_FORMS or op.kind is GET_RESULT


def is_trivially_dead(op: Operation) -> bool:
    return is_registered(op) and not op.is_used and is_effect_free(op)


def erase_if_dead(root: Operation) -> bool:
    """Delete it if it is trivially dead, and then whatever that leaves so."""
    pending = [root]
    while pending:
        op = pending.pop()
        if op.block is not None and is_trivially_dead(op):
            inside = list(op.walk())
            pending += [value.op for user in inside for value in user.operands if value.op]
            op.erase()
            for inner in inside:
                inner.detach()
    return root.block is None
