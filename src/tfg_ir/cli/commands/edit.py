"""`tfg edit`."""

from __future__ import annotations

from typing import Any

import click

from tfg_ir.cli import files, options, summaries
from tfg_ir.formats.table import output_format


@click.command()
@options.model_argument
@options.output_option
@options.format_option
@click.option(
    "--rename",
    multiple=True,
    metavar="OLD=NEW",
    callback=options.mapping,
    help="Rename a node, or an input or output key of the signatures. Write OLD as SIGNATURE/KEY "
    "to rename a key in one signature only.",
)
@click.option(
    "--rename-signature",
    multiple=True,
    metavar="OLD=NEW",
    callback=options.mapping,
    help="Rename a signature.",
)
@click.option(
    "--drop-signature",
    multiple=True,
    metavar="KEY",
    help="Remove a signature, with the nodes and functions that only it uses.",
)
@options.edit_options
@click.option("--clear-devices", is_flag=True, help="Remove the device assignment of every node.")
@click.option(
    "--strip-default-attrs",
    is_flag=True,
    help="Remove attributes that have their default values, since an older TensorFlow may not know "
    "them.",
)
@click.option("--nhwc", is_flag=True, help="Convert NCHW ops to NHWC, so that they run on a CPU.")
@click.option(
    "--weights",
    type=click.Choice(["float16", "int8"]),
    help="Store large weights in this dtype, to make the model smaller.",
)
@click.option(
    "--load-weights",
    metavar="FILE",
    help="Set variables and constants from an .npz or .safetensors file, or from a checkpoint.",
)
@click.option(
    "--drop-unused-variables",
    is_flag=True,
    help="Remove the variables that no signature needs, such as an optimizer's.",
)
@options.tags_option
@options.custom_op_options
@options.json_option
def command(
    path: str,
    output: str,
    format: str | None,
    tags: str | None,
    op_list: str | None,
    as_json: bool,
    **edits: Any,
) -> None:
    """Change a model's names, signatures, inputs, layout or weights.

    Options can be combined, and those that take a name can be repeated. Renaming is done last, so
    every option takes the original names.

    \b
    Examples:
      tfg edit model.pb -o serving.pb --set is_training=false --inference --batch dynamic
      tfg edit model.pb -o small.pb --weights int8 --rename Placeholder=image
      tfg edit saved_model -o served/2 --rename-signature serve=predict --batch dynamic
      tfg edit saved_model -o served/3 --load-weights new.npz --drop-unused-variables
    """

    if not any(edits.values()) and edits["batch"] is None:
        raise click.UsageError(
            "give at least one change to make; to copy a model unchanged, use `tfg convert`"
        )
    output_format(output, format)
    model = files.load_model(path, tags=tags, op_list=op_list)
    summaries.save_and_report(model.edit(**edits), output, format, as_json)
