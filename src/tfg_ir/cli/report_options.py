"""What the commands that only look at models share."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

import click

from tfg_ir.process import exit_status

_FOUND, _TROUBLE = 1, 2

signature_option = click.option(
    "--signature",
    metavar="KEY",
    help="Use this signature. The default is serving_default, or else the first signature.",
)


def exit_as_diff_does(look: Callable[[], bool]) -> NoReturn:
    """Exit with 1 if `look` finds something, 0 if not, and 2 on a failure."""
    found: list[bool] = []
    status = exit_status(lambda: found.append(look()))
    if status:
        raise click.exceptions.Exit(_TROUBLE if status == _FOUND else status)
    raise click.exceptions.Exit(_FOUND if found[0] else 0)
