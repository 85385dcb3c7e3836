"""`tfg verify`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from tfg_ir.cli import files, options
from tfg_ir.cli.render import echo, print_json
from tfg_ir.dialect.graphs import function_name
from tfg_ir.messages import counted

if TYPE_CHECKING:
    from tfg_ir.dialect.diagnostics import Diagnostic


@click.command()
@options.model_argument
@options.tags_option
@options.custom_op_options
@options.json_option
def command(path: str, tags: str | None, op_list: str | None, as_json: bool) -> None:
    """Check a model, and list every error in it.

    The checks cover the rules of the TFG dialect, each node against its op definition, inputs,
    names, cycles, loop frames and shapes. Signatures, savers and collections must name nodes that
    exist, and the checkpoint and the assets must be present and intact. The exit status is 1 if
    there is an error. A problem that may not stop TensorFlow from running the model is a warning,
    which leaves the exit status at 0.

    \b
    Example:
      tfg verify model.pb
    """
    found = files.load_model(path, tags=tags, op_list=op_list).verify()
    errors = sum(diagnostic.severity == "error" for diagnostic in found)
    if as_json:
        print_json({"valid": not errors, "faults": list(map(_as_data, found))})
    else:
        for diagnostic in found:
            _print(diagnostic)
        verdict = counted(errors, "error") if errors else "no errors"
        echo(f"{path}: {verdict}", fg="red" if errors else "green")
    if errors:
        raise click.exceptions.Exit(1)


def _print(diagnostic: Diagnostic) -> None:
    function = diagnostic.op and function_name(diagnostic.op)
    echo(f"{diagnostic}" + (f" (in function {function!r})" if function else ""))
    for line in diagnostic.excerpt.split("\n") if diagnostic.excerpt else ():
        echo(line.replace("\t", " "))
    for note in diagnostic.notes:
        echo(f"  {note}")


def _as_data(diagnostic: Diagnostic) -> dict[str, Any]:
    _, line, column = diagnostic.position or (None, None, None)
    return {
        "severity": diagnostic.severity,
        "message": diagnostic.message,
        "node": diagnostic.node,
        "function": diagnostic.op and function_name(diagnostic.op),
        "line": line,
        "column": column,
    }
