"""Loading a command's input, and saving its output."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

import click

from tfg_ir.cli.render import print_notes
from tfg_ir.errors import BareCheckpointError, FormatError
from tfg_ir.formats.table import Format

if TYPE_CHECKING:
    from tfg_ir.api.model import Model
    from tfg_ir.bundle.model_bundle import ModelBundle
    from tfg_ir.formats.checkpoint import Checkpoint


def load_model(
    path: str,
    *,
    tags: str | None = None,
    op_list: str | None = None,
    outline: bool = False,
    defer_functions: bool = False,
) -> Model:
    """Load a model, from standard input if `path` is `-`, and tell the user of any choice made.

    An `outline` is quicker to load, and good only for `Model.info`. `defer_functions` leaves each
    function unread until it is used.
    """
    from tfg_ir.api.model import Model
    from tfg_ir.bundle.reader import read_bundle

    source = sys.stdin.buffer.read() if path == "-" else path
    model = Model(read_bundle(source, op_list, outline=outline, defer_functions=defer_functions))
    if tags is not None:
        model = model.select(tags)
    print_notes(model.bundle.notes)
    return model


def load_model_or_checkpoint(
    path: str, tags: str | None, op_list: str | None
) -> ModelBundle | Checkpoint:
    from tfg_ir.formats.checkpoint import is_checkpoint, open_checkpoint

    try:
        return load_model(path, tags=tags, op_list=op_list).bundle
    except FormatError as refusal:
        is_prefix = not os.path.exists(path) and is_checkpoint(path)
        if not (is_prefix or isinstance(refusal, BareCheckpointError)):
            raise
    return open_checkpoint(path)


def save_model(model: Model, output: str, format: str | None = None) -> None:
    """Save a model, and tell the user what the format could not hold."""
    if output != "-":
        print_notes(model.save(output, format))
    elif format is None or Format(format).is_folder:
        raise click.UsageError(
            "to write to standard output, give --format with a single-file format"
        )
    else:
        sys.stdout.buffer.write(model.to_bytes(format))
