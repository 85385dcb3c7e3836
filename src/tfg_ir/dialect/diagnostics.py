"""Errors and warnings about an operation."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeVar

from tfg_ir.errors import Error
from tfg_ir.ir.locations import (
    CallSiteLocation,
    FileLocation,
    FusedLocation,
    Location,
    NameLocation,
    SourceLocation,
)
from tfg_ir.ir.operations import Operation

Severity = Literal["error", "warning", "note", "remark"]
_E = TypeVar("_E", bound=Error)


class Diagnostic(NamedTuple):
    """An error or a warning, with the operation that it is about."""

    severity: Severity
    message: str
    op: Operation | None = None
    location: Location = None
    notes: tuple[Diagnostic, ...] = ()

    @property
    def node(self) -> str | None:
        """The name of the node or function that it is about, or of the nearest one around that."""
        if self.op is None:
            return None
        return next((op.name for op in (self.op, *self.op.ancestors()) if op.name), None)

    @property
    def position(self) -> FileLocation | None:
        """Its place in a file, if it has one."""
        place = _place_in_file(self.location)
        if isinstance(place, SourceLocation):
            return FileLocation(place.source.name, *place.source.position(place.offset))
        return place

    @property
    def excerpt(self) -> str | None:
        """The source line, above a caret."""
        place = _place_in_file(self.location)
        return place.source.excerpt(place.offset) if isinstance(place, SourceLocation) else None

    def as_error(self, cls: type[_E]) -> _E:
        file, line, column = self.position or (None, None, None)
        return cls(
            self.message, file=file, line=line, column=column, node=self.node, excerpt=self.excerpt
        )

    def __str__(self) -> str:
        position = ":".join(map(str, self.position or ()))
        node = "" if self.node is None else f"node {self.node!r}"
        return ": ".join(part for part in (position, self.severity, node, self.message) if part)


def error(op: Operation, message: str, notes: Iterable[Diagnostic] = ()) -> Diagnostic:
    return Diagnostic("error", message, op, op.location, tuple(notes))


def op_error(op: Operation, message: str, notes: Iterable[Diagnostic] = ()) -> Diagnostic:
    """Return an error whose message starts with the op, as most of MLIR's do."""
    return error(op, f"'{op.kind.full_name}' op {message}", notes)


def warning(op: Operation, message: str) -> Diagnostic:
    return Diagnostic("warning", message, op, op.location)


def note(op: Operation, message: str) -> Diagnostic:
    return Diagnostic("note", message, op, op.location)


def _place_in_file(location: Location) -> SourceLocation | FileLocation | None:
    pending = [location]
    while pending:
        match place := pending.pop():
            case SourceLocation() | FileLocation():
                return place
            case NameLocation():
                pending.append(place.child)
            case CallSiteLocation():
                pending += place.caller, place.callee
            case FusedLocation():
                pending += reversed(place.parts)
    return None
