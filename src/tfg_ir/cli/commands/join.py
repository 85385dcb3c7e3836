"""`tfg join`."""

from __future__ import annotations

import click

from tfg_ir.cli import files, options, summaries
from tfg_ir.formats.table import output_format


@click.command()
@click.argument("first", metavar="A", type=click.Path(readable=False))
@click.argument("second", metavar="B", type=click.Path(readable=False))
@options.output_option
@options.format_option
@click.option(
    "--connect",
    multiple=True,
    metavar="A_OUT=B_IN",
    callback=options.listed_pairs,
    help="Connect a tensor of A to an input of B. Repeat the option, or use commas.",
)
@options.custom_op_options
@options.json_option
def command(
    first: str,
    second: str,
    output: str,
    format: str | None,
    connect: list[tuple[str, str]],
    op_list: str | None,
    as_json: bool,
) -> None:
    """Join two models into one graph.

    The names in A are kept. If a node, function, loop frame or shared resource of B has a name that
    A also uses, it gets a numeric suffix.

    \b
    Example:
      tfg join preprocess.pb net.pb -o both.pb --connect resized=image
    """

    saved_model = output_format(output, format).is_folder
    head, tail = (files.load_model(path, op_list=op_list) for path in (first, second))
    result = head.join(tail, connect=connect, saved_model=saved_model)
    summaries.save_and_report(result, output, format, as_json)
