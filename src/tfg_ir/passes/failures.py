"""Errors that say which pass failed, and at which node."""

from __future__ import annotations

import os
import traceback
from types import FrameType

from tfg_ir.dialect.diagnostics import Diagnostic, error
from tfg_ir.errors import Error, PassError
from tfg_ir.ir.operations import Operation
from tfg_ir.passes.declaration import Pass

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def invalid_result(declared: Pass, fault: Diagnostic) -> PassError:
    message = f"the pass {declared.name!r} left invalid IR: {fault.message}"
    return fault._replace(message=message).as_error(PassError)


def pass_failure(declared: Pass, target: Operation, cause: Exception) -> PassError:
    where = f" in {target.name!r}" if target.name else ""
    lead = f"the pass {declared.name!r} failed{where}"
    if not isinstance(cause, Error):
        culprit = _node_at_hand(cause) or target
        return error(culprit, f"{lead}: {describe_exception(cause)}").as_error(PassError)
    message = f"{lead}: {cause.message}"
    if cause.line is not None:
        failure = PassError(message, file=cause.file, line=cause.line, column=cause.column)
        failure.node, failure.excerpt = cause.node, cause.excerpt
        return failure
    named = (op for op in target.walk() if op.name == cause.node)
    found = next(named, None) if cause.node else _node_at_hand(cause)
    failure = error(found or target, message).as_error(PassError)
    failure.node = cause.node or failure.node
    return failure


def is_trip_of_ours(failure: PassError) -> bool:
    """Whether a built-in pass met something that it did not expect."""
    cause = failure.__cause__
    if cause is None or isinstance(cause, Error):
        return False
    return all(frame.f_code.co_filename.startswith((_PACKAGE, "<")) for frame, _ in _frames(cause))


def describe_exception(cause: BaseException) -> str:
    """Its type and message and, in the place of a traceback, the line that raised it."""
    text = f"{type(cause).__name__}: {cause}"
    frames = _frames(cause)
    if not frames or isinstance(cause, SyntaxError):
        return text
    frame, line = frames[0]
    return f"{text} (at {frame.f_code.co_filename}:{line})"


def _frames(cause: BaseException) -> list[tuple[FrameType, int]]:
    """Innermost first, but those in the user's own file before all others."""
    frames = list(traceback.walk_tb(cause.__traceback__))[1:]
    files = [frame.f_code.co_filename for frame, _ in frames]
    theirs = next((file for file in files if not file.startswith((_PACKAGE, "<"))), None)
    frames.reverse()
    return sorted(frames, key=lambda entry: entry[0].f_code.co_filename != theirs)


def _node_at_hand(cause: BaseException) -> Operation | None:
    """The node that the pass held in a variable when it failed."""
    for frame, _ in _frames(cause):
        for value in frame.f_locals.values():
            if isinstance(value, Operation) and value.control is not None:
                return value
    return None
