"""Showing things in a terminal. Whatever comes from a model stays text."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import click

from tfg_ir.messages import Listener, counted, report_progress
from tfg_ir.process import printable

_ROWS_SHOWN = 20
_MAX_COLUMN_WIDTH = 60


def wants_color(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or _is_terminal(stream)


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def echo(text: str = "", *, err: bool = False, **style: Any) -> None:
    """Print one line, escaping what a terminal would obey. `style` is as for `click.style`."""
    stream, line = sys.stderr if err else sys.stdout, printable(text)
    if style and wants_color(stream):
        click.echo(click.style(line, **style), stream, color=True)
    else:
        stream.write(f"{line}\n")


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        echo(f"note: {note}", err=True, fg="yellow")


def print_json(data: object) -> None:
    import json

    sys.stdout.write(json.dumps(data, indent=2) + "\n")


def print_table(rows: Iterable[Sequence[str]], *, indent: int = 0, align: str = "") -> None:
    """Print columns, left-aligned unless the column's character in `align` is `>`.

    A cell that is too wide for its column ends its line, and the row goes on in the next.
    """
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [
        max((len(cell) for cell in column if len(cell) <= _MAX_COLUMN_WIDTH), default=0)
        for column in zip(*cells)
    ]
    sides = align.ljust(len(widths), "<")
    for row in cells:
        line = " " * indent
        for index, (cell, side, width) in enumerate(zip(row, sides, widths)):
            if len(cell) > width and any(row[index + 1 :]):
                echo(line + cell)
                line, cell = " " * len(line), ""
            line += f"{cell:{side}{width}}  "
        echo(line.rstrip())


def print_omitted(count: int, *, indent: int = 2) -> None:
    """Say how many items were left out of a list, if any were."""
    if count > 0:
        echo(f"{' ' * indent}and {count:,} more, which --json lists")


def print_first(rows: Sequence[Sequence[str]]) -> None:
    """Print the first rows of an indented table, and say how many others there are."""
    print_table(rows[:_ROWS_SHOWN], indent=2)
    print_omitted(len(rows) - _ROWS_SHOWN)


def print_state(keys: Iterable[str], inputs: Mapping[str, str], outputs: Mapping[str, str]) -> None:
    """Say how to carry each variable that `--state-as-io` exposed from one call to the next."""
    for key in keys:
        pair = f"feed the previous call's {outputs[key]} to {inputs[key]}"
        echo(f"  state   {key}: {pair}; its default is the checkpoint's value")


def format_bytes(count: int) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >> power:
            return f"{count / 2**power:,.1f} {unit}"
    return counted(count, "byte")


class Terminal(Listener):
    """A user of the commands: messages name flags, and progress takes one line of a terminal."""

    def option(self, keyword: str, flag: str) -> str:
        return flag

    def setting(self, keyword: str, flag: str, names: Sequence[str]) -> str:
        import shlex

        return f"{flag} {shlex.quote(','.join(names))}"

    def command(self, words: str, method: str) -> str:
        return f"`tfg {words}`"

    def note(self, text: str) -> None:
        print_notes([text])

    def progress(self, step: str) -> None:
        if _is_terminal(stream := sys.stderr):
            width = (os.get_terminal_size(stream.fileno()).columns or 80) - 1
            stream.write(f"\r{printable(step):{width}.{width}}\r")
            stream.flush()


@contextmanager
def progress() -> Iterator[None]:
    """Clear the line of progress when the block ends."""
    try:
        yield
    finally:
        report_progress("")
