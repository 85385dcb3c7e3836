"""`tfg draw`."""

from __future__ import annotations

import sys
from typing import Any

import click

from tfg_ir.cli import files, options, report_options


@click.command()
@options.model_argument
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    type=click.Path(readable=False),
    help="Write the picture to this .svg, .png, .pdf or .dot file, or give - to print DOT. All but "
    "DOT need Graphviz.",
)
@click.option("--around", metavar="NODE", help="Draw only the neighbourhood of this node.")
@click.option(
    "--radius",
    type=click.IntRange(0),
    default=3,
    show_default=True,
    metavar="N",
    help="With --around, draw the nodes that are at most this many edges away.",
)
@click.option(
    "--max-boxes",
    type=click.IntRange(2),
    default=60,
    show_default=True,
    metavar="N",
    help="Collapse name scopes until the picture has at most this many boxes.",
)
@report_options.signature_option
@options.tensors_option("--outputs", help="Draw only the nodes that these tensors depend on.")
@click.option("--function", metavar="NAME", help="Draw this function instead of the main graph.")
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Also draw the nodes that the signature does not need.",
)
@options.tags_option
@options.custom_op_options
def command(path: str, output: str, tags: str | None, op_list: str | None, **view: Any) -> None:
    """Draw a model's graph.

    Edges are labelled with their shapes. Name scopes and functions are drawn as boxes.

    \b
    Examples:
      tfg draw saved_model/ -o model.svg
      tfg draw frozen.pb --around logits -o logits.png
    """

    model = files.load_model(path, tags=tags, op_list=op_list)
    if output == "-":
        sys.stdout.buffer.write(model.draw(**view).encode())
    else:
        model.draw(output, **view)
