"""`tfg extract`."""

from __future__ import annotations

import click

from tfg_ir.cli import files, options, summaries
from tfg_ir.formats.table import output_format


@click.command()
@options.model_argument
@options.output_option
@options.format_option
@options.tensors_option(
    "--inputs", help="Cut the graph at these tensors, which become Placeholders."
)
@options.tensors_option(
    "--outputs", help="Keep these tensors and the nodes that they depend on.  [required]"
)
@options.tags_option
@options.custom_op_options
@options.json_option
def command(
    path: str,
    output: str,
    format: str | None,
    inputs: list[str],
    outputs: list[str],
    tags: str | None,
    op_list: str | None,
    as_json: bool,
) -> None:
    """Extract the subgraph between some inputs and outputs.

    Each input becomes a Placeholder of the same name, with its inferred dtype and shape. Variables
    that the subgraph needs are frozen, if the model has a checkpoint.

    \b
    Examples:
      tfg extract model.pb -o features.pb --outputs pool5
      tfg extract train.pb -o net.pb --inputs IteratorGetNext:0 --outputs logits
    """

    if not outputs:
        raise click.UsageError("Missing option '--outputs'.")
    saved_model = output_format(output, format).is_folder
    model = files.load_model(path, tags=tags, op_list=op_list)
    result = model.extract(inputs=inputs, outputs=outputs, saved_model=saved_model)
    summaries.save_and_report(result, output, format, as_json)
