"""`tfg`: finds the command that is asked for, and imports only that."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from tfg_ir.cli import commands
from tfg_ir.cli.render import Terminal
from tfg_ir.errors import suggest
from tfg_ir.messages import listening
from tfg_ir.process import INTERRUPTED, exit_status, run
from tfg_ir.version import VERSION

_COMPLETION_VARIABLE = "_TFG_COMPLETE"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        files = map(os.path.splitext, os.listdir(commands.__path__[0]))
        return sorted(name for name, suffix in files if suffix == ".py" and name[0].isalpha())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        names = self.list_commands(ctx)
        if cmd_name not in names:
            if ctx.resilient_parsing or cmd_name.startswith("-"):
                return None
            ctx.fail(f"no command {cmd_name!r}{suggest(cmd_name, names)}")
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        command.name = cmd_name
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, "--version", message="tfg %(version)s")
def tfg() -> None:
    """Inspect, freeze, optimize, edit and export TensorFlow models, without TensorFlow.

    A model is a SavedModel, a GraphDef, a MetaGraphDef, a training folder or TFG text. Its format
    is detected from its contents.

    \b
    Examples:
      tfg info saved_model/
      tfg optimize model.pb -o small.pb

    \b
    Shell completion (for zsh or fish, replace bash with that name):
      eval "$(_TFG_COMPLETE=bash_source tfg)"
    """


def invoke(arguments: Sequence[str]) -> int:
    """Run one command line in this process, and give its exit status."""
    return exit_status(lambda: dispatch(arguments))


def dispatch(arguments: Sequence[str]) -> int:
    """Run a command. `click`'s own entry point handles interrupts and closed pipes differently."""
    if instruction := os.environ.get(_COMPLETION_VARIABLE):
        from click.shell_completion import shell_complete

        return shell_complete(tfg, {}, "tfg", _COMPLETION_VARIABLE, instruction)
    try:
        with listening(Terminal()), tfg.make_context("tfg", list(arguments)) as context:
            tfg.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return INTERRUPTED
    return 0


def main() -> NoReturn:
    run(lambda: dispatch(sys.argv[1:]))
