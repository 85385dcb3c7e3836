"""The one family of exceptions that tfg-ir raises for bad input."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, cast


class Error(Exception):
    """An error in a file, a model or a request, with its location if that is known."""

    def __init__(
        self,
        message: str,
        *,
        file: str | None = None,
        line: int | None = None,
        column: int | None = None,
        node: str | None = None,
        excerpt: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.file = file
        self.line = line
        self.column = column
        self.node = node
        self.excerpt = excerpt
        """The source line with a caret under the place."""

    def __str__(self) -> str:
        position = ":".join(str(p) for p in (self.file, self.line, self.column) if p is not None)
        node = "" if self.node is None else f"node {self.node!r}"
        text = ": ".join(part for part in (position, node, self.message) if part)
        return f"{text}\n{self.excerpt}" if self.excerpt else text


class FormatError(Error):
    """A file cannot be read or written as the format in question."""


class ParseError(FormatError):
    """A text file has a syntax error."""


class BareCheckpointError(FormatError):
    """What was given as a model is a checkpoint with no graph."""


class VerifyError(Error):
    """A graph breaks a rule of the dialect or of an op's definition."""


class EditError(Error):
    """An edit was refused, and the model is unchanged."""


class NotFoundError(Error, KeyError):
    """No node, function, signature or other named thing has that name."""


class PassError(Error):
    """A pass or a pipeline failed."""


class EvaluationError(Error):
    """A graph or an op cannot be run on the given values."""


class ExportError(Error):
    """A model, or one of its nodes, cannot be exported to ONNX."""


class LimitError(Error):
    """The input exceeds one of the limits in `tfg_ir.limits`."""


class ArgumentError(Error, TypeError):
    """A public function was given an argument of the wrong kind."""


class FileError(Error):
    """The system refused to read or write a file. Each is also the `OSError` that it stands for."""

    def __reduce__(self) -> tuple[Any, ...]:
        return as_file_error, (self.__dict__["original"],)


def expect(value: object, cls: type, what: str) -> None:
    """Raise unless an argument is of a class. `what` says who takes what."""
    if not isinstance(value, cls):
        raise ArgumentError(f"{what}, not {value!r:.60}")


def as_file_error(error: OSError) -> Error:
    """Return an `Error` that `except PermissionError` and its like still catch."""
    file = None if error.filename is None else str(error.filename)
    cls: type = type(error)
    converted: Any = _file_error_class(cls)(error.strerror or str(error), file=file)
    converted.errno, converted.strerror = error.errno, error.strerror
    converted.filename, converted.original = error.filename, error
    return cast(Error, converted)


@cache
def _file_error_class(cls: type) -> type:
    return type(cls.__name__, (FileError, cls), {"__module__": __name__})


@contextmanager
def in_file(file: str | None) -> Iterator[None]:
    """Name this file in any error that is raised inside and names none yet."""
    try:
        yield
    except Error as error:
        error.file = error.file or file
        raise


@contextmanager
def at_node(node: str) -> Iterator[None]:
    """Name this node in any error that is raised inside and names none yet."""
    try:
        yield
    except Error as error:
        error.node = error.node or node
        raise


def describe_exception(cause: BaseException, file: str) -> str:
    """Return its type and message and, in the place of a traceback, its last line in `file`."""
    import traceback

    frames = traceback.walk_tb(cause.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename == file]
    return f"{type(cause).__name__}: {cause}" + (f" (at {file}:{lines[-1]})" if lines else "")


def listing(names: Iterable[str], most: int | None = None) -> str:
    """Return the names in quotes. Any after the first `most` are only counted."""
    given = list(names)
    shown = given[:most]
    others = f" and {len(given) - len(shown):,} more" if len(given) > len(shown) else ""
    return ", ".join(map(repr, shown)) + others


def suggest(name: str, choices: Iterable[str]) -> str:
    """Return a clause to append to a message, with the choices that are nearest to a mistyped
    name."""
    import difflib

    names = list(choices)
    wanted = name.lower()
    near = [c for c in names if c.lower() == wanted or c.lower().endswith("/" + wanted)][:3]
    near = near or difflib.get_close_matches(name, names, n=3)
    return f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
