"""What the commands that only look at models share."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

import click

from tfg_ir.cli import options
from tfg_ir.errors import BareCheckpointError, FormatError
from tfg_ir.process import exit_status

if TYPE_CHECKING:
    from tfg_ir.bundle.model_bundle import ModelBundle
    from tfg_ir.formats.checkpoint import Checkpoint

_FOUND, _TROUBLE = 1, 2

signature_option = click.option(
    "--signature",
    metavar="KEY",
    help="Use this signature. The default is serving_default, or else the first signature.",
)


def load_model_or_checkpoint(
    path: str, tags: str | None, op_list: str | None
) -> ModelBundle | Checkpoint:
    from tfg_ir.formats.checkpoint import is_checkpoint, open_checkpoint

    try:
        return options.load_model(path, tags=tags, op_list=op_list).bundle
    except FormatError as refusal:
        is_prefix = not os.path.exists(path) and is_checkpoint(path)
        if not (is_prefix or isinstance(refusal, BareCheckpointError)):
            raise
    return open_checkpoint(path)


def exit_as_diff_does(look: Callable[[], bool]) -> NoReturn:
    """Exit with 1 if `look` finds something, 0 if not, and 2 on a failure."""
    found: list[bool] = []
    status = exit_status(lambda: found.append(look()))
    if status:
        raise click.exceptions.Exit(_TROUBLE if status == _FOUND else status)
    raise click.exceptions.Exit(_FOUND if found[0] else 0)
