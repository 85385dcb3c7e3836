"""What `tfg-opt` and `tfg-translate` share: MLIR's way with input, output and diagnostics."""

from __future__ import annotations

import mmap
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from tfg_ir.compat.tools.flags import STANDARD_STREAM, Flags
from tfg_ir.dialect.diagnostics import Diagnostic
from tfg_ir.dialect.graphs import Module
from tfg_ir.dialect.verifier import verify_as_upstream
from tfg_ir.errors import Error, ParseError
from tfg_ir.formats.files import atomic_file, decode_text
from tfg_ir.ir.locations import FileLocation, Source
from tfg_ir.ir.operations import Operation
from tfg_ir.process import printable

SPLIT_MARKER = "// -----"
MAPPED_BYTES = 32 << 20

Action = Callable[[Module, BinaryIO], None]
"""Does a tool's work on one verified module, and writes the result."""


def read_input(flags: Flags) -> bytes:
    if flags.input == STANDARD_STREAM:
        return sys.stdin.buffer.read()
    with open(flags.input, "rb") as stream:
        return stream.read()


def map_input(flags: Flags) -> memoryview | None:
    """Return a view of a large input file, which spares copying its weights. As with upstream's
    tools, the file must not shrink meanwhile."""
    if flags.input != STANDARD_STREAM and os.path.getsize(flags.input) >= MAPPED_BYTES:
        with open(flags.input, "rb") as stream, suppress(OSError):  # not every file system can
            return memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    return None


@contextmanager
def open_output(flags: Flags) -> Iterator[BinaryIO]:
    """Yield the output stream. A file is written only if the block succeeds."""
    if flags.output == STANDARD_STREAM:
        yield sys.stdout.buffer
    else:
        with atomic_file(flags.output) as stream:
            yield stream


def write_module(op: Operation, stream: BinaryIO, flags: Flags) -> None:
    from tfg_ir.text.printer import write_text

    generic, debug_info = flags.is_on("mlir-print-op-generic"), flags.is_on("mlir-print-debuginfo")
    write_text(op, stream, generic=generic, debug_info=debug_info, as_upstream=True)


def require_valid(module: Module) -> None:
    """Exit with upstream's diagnostics unless the module verifies."""
    if diagnostics := verify_as_upstream(module):
        for diagnostic in diagnostics:
            report(diagnostic)
        sys.exit(1)


def for_each_module(flags: Flags, action: Action, separator: bytes = b"") -> None:
    """Parse and verify the input, or each piece of it, and act on it. Exits 1 if a piece fails."""
    text = decode_text(read_input(flags), flags.input_name)
    pieces = text.split(SPLIT_MARKER) if flags.is_on("split-input-file") else [text]
    line, failed = 1, False
    with open_output(flags) as stream:
        for index, piece in enumerate(pieces):
            if index:
                stream.write(separator)
                line += pieces[index - 1].count("\n")
            source = Source(flags.input_name, piece, line)
            diagnostics = _process(source, flags, action, stream)
            if flags.is_on("verify-diagnostics"):
                from tfg_ir.compat.tools.expectations import unmet_expectations

                diagnostics = unmet_expectations(source, diagnostics)
            for diagnostic in diagnostics:
                report(diagnostic, source)
                failed = True
        if failed:
            stream.flush()
            sys.exit(1)


def _process(source: Source, flags: Flags, action: Action, stream: BinaryIO) -> list[Diagnostic]:
    from tfg_ir.text.parser import parse

    try:
        module = parse(
            source.text,
            source.name,
            first_line=source.first_line,
            allow_unregistered_dialect=flags.is_on("allow-unregistered-dialect"),
        )
        if diagnostics := verify_as_upstream(module):
            return diagnostics
        action(module, stream)
    except Error as error:
        return _diagnostics_of(error)
    return []


def _diagnostics_of(error: Error) -> list[Diagnostic]:
    """Return the diagnostics of an error. A parse error may have another as its cause, and MLIR
    shows both."""
    earlier = []
    if isinstance(error, ParseError) and isinstance(error.__cause__, ParseError):
        earlier = _diagnostics_of(error.__cause__)
    message = error.message if error.node is None else f"{error.message} (node {error.node!r})"
    if error.file is None or error.line is None:
        return [*earlier, Diagnostic("error", message)]
    place = FileLocation(error.file, error.line, error.column or 1)
    return [*earlier, Diagnostic("error", message, location=place)]


def report(diagnostic: Diagnostic, source: Source | None = None) -> None:
    """Show a diagnostic on stderr with its notes, each above its line of `source` and a caret."""
    for part in (diagnostic, *diagnostic.notes):
        position, message = part.position, part.message
        if position is None and part.node is not None:
            message += f" (node {part.node!r})"
        place = ":".join(map(str, position or ("<unknown>", 0)))
        print(printable(f"{place}: {part.severity}: {message}", keep="\n"), file=sys.stderr)
        if excerpt := part.excerpt or _excerpt_at(position, source):
            print(excerpt, file=sys.stderr)


def _excerpt_at(position: FileLocation | None, source: Source | None) -> str | None:
    if position is None or source is None or position.file != source.name:
        return None
    *before, rest = source.text.split("\n", max(position.line - source.first_line, 0))
    if len(before) != position.line - source.first_line:
        return None
    column = min(max(position.column - 1, 0), len(rest.partition("\n")[0]))
    return source.excerpt(len(source.text) - len(rest) + column)
