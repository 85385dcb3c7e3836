"""`tfg print`."""

from __future__ import annotations

import sys

import click

from tfg_ir.cli import files, options
from tfg_ir.cli.render import wants_color


@click.command()
@options.model_argument
@click.option("--function", metavar="NAME", help="Print only this function.")
@click.option(
    "--full",
    is_flag=True,
    help="Print large tensors in full, so that the text can be loaded again.",
)
@click.option("--generic", is_flag=True, help="Use MLIR's generic form for every op.")
@options.tags_option
@options.custom_op_options
def command(
    path: str,
    function: str | None,
    full: bool,
    generic: bool,
    tags: str | None,
    op_list: str | None,
) -> None:
    """Print a model's graph and functions as TFG text.

    Large tensors are left out unless --full is given, and such text cannot be loaded.

    \b
    Example:
      tfg print model.pb | less
    """
    from tfg_ir.dialect.graphs import function_named
    from tfg_ir.errors import in_file
    from tfg_ir.text.printer import to_text, write_text

    model = files.load_model(path, tags=tags, op_list=op_list)
    with in_file(path):
        root = model.module if function is None else function_named(model.module, function)
    if wants_color(sys.stdout):
        from tfg_ir.text.highlight import highlight

        sys.stdout.write(highlight(to_text(root, generic=generic, elide=not full).rstrip()) + "\n")
    else:
        write_text(root, sys.stdout.buffer, generic=generic, elide=not full)
