"""One side of a comparison: a model that is safe to run, and that runs the same each time."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

from tfg_ir.analysis.call_graph import is_seeded
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.check.paths import LocalPaths
from tfg_ir.check.tensorflow_runner import restore_ops
from tfg_ir.dialect.graphs import function_name
from tfg_ir.errors import EvaluationError
from tfg_ir.ir.attributes import IntAttr
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value
from tfg_ir.ops.dangers import Danger, dangers_of
from tfg_ir.runtime.session import Feeds, Session


def is_unseeded(op: Operation) -> bool:
    definition = op.kind.definition
    if definition is None or "seed2" not in definition.attrs:
        return False
    return not is_seeded(op)


def with_seeds(metagraph: MetaGraph) -> tuple[MetaGraph, set[tuple[str, str]]]:
    """Return a metagraph whose random ops are seeded by their names, and the places of those
    ops."""
    if not any(map(is_unseeded, metagraph.module.walk())):
        return metagraph, set()
    copy, places = metagraph.copy(), set()
    for op in filter(is_unseeded, copy.module.walk()):
        number = zlib.crc32(op.name.encode(errors="surrogateescape"))
        op.attributes = op.attributes.updated({"seed": IntAttr(1), "seed2": IntAttr(number)})
        places.add(place_of(op))
    return copy, places


def place_of(op: Operation) -> tuple[str, str]:
    """Return the node's function, if any, and its name."""
    return function_name(op) or "", op.name


def refuse_dangers(session: Session, feeds: Feeds, outputs: Sequence[Value]) -> list[Operation]:
    """Return all that a run may execute, or raise if any of it acts outside the process."""
    ops, restoring = session.needed(outputs, feeds), []
    if session.has_state(outputs, feeds):
        restoring = session.reached(restore_ops(session), ())
        ops += session.reached(session.init_ops, feeds) + restoring
    readers: dict[Operation, None] = {}
    for op in ops:
        for danger in dangers_of(op.kind.name, op.attributes):
            if danger is not Danger.READS_FILES:
                raise _refusal(op, f"it {danger}")
            readers[op] = None
    paths = LocalPaths(session, feeds, ops, restoring)
    for op in readers:
        if reason := paths.doubt_about(op):
            raise _refusal(op, reason)
    return ops


def _refusal(op: Operation, reason: str) -> EvaluationError:
    function = function_name(op)
    place = f" in the function {function!r}" if function else ""
    message = f"{op.kind.name}{place}: {reason}, so the model is not run"
    return EvaluationError(message, node=op.name)
