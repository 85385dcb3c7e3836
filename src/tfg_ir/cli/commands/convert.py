"""`tfg convert`."""

from __future__ import annotations

import click

from tfg_ir.bundle.signatures import DEFAULT_SIGNATURE
from tfg_ir.cli import files, options
from tfg_ir.cli.render import print_notes
from tfg_ir.formats.table import is_onnx, output_format


@click.command()
@options.model_argument
@options.output_option
@options.format_option
@click.option(
    "--signature",
    metavar="KEY",
    help="Give the new signature this key. The default is serving_default.",
)
@options.tensors_option(
    "--inputs",
    help="Make these tensors the inputs of the new signature. The default is the Placeholders that "
    "its outputs need.",
)
@options.tensors_option("--outputs", help="Add a signature that has these tensors as its outputs.")
@options.tags_option
@options.custom_op_options
def command(
    path: str,
    output: str,
    format: str | None,
    signature: str | None,
    inputs: list[str],
    outputs: list[str],
    tags: str | None,
    op_list: str | None,
) -> None:
    """Convert a model to another format, or add a signature to it.

    Everything that the new format can hold is kept. With --outputs, a signature is added, whose
    inputs and outputs may be any tensors. Existing signatures are kept, and a GraphDef gets the tag
    `serve`. If the output is a .onnx file, this runs `tfg export` with its default options.

    \b
    Examples:
      tfg convert model.pb -o model.mlir
      tfg convert frozen.pb -o served/1 --inputs image=input:0 --outputs scores=Softmax:0
      tfg convert saved_model -o more --signature embed --outputs embedding=dense/Relu
    """

    if is_onnx(output, format):
        model = files.load_model(path, tags=tags, op_list=op_list)
        print_notes(
            model.export(output, signature=signature, inputs=inputs, outputs=outputs)["notes"]
        )
        return
    chosen = output_format(output, format)
    if not outputs and (inputs or signature is not None):
        raise click.UsageError(f"{'--inputs' if inputs else '--signature'} needs --outputs")
    if outputs and not chosen.holds_signatures:
        raise click.UsageError(
            "--inputs and --outputs make a signature, which only a SavedModel folder or a .meta "
            "file can hold"
        )
    model = files.load_model(path, tags=tags, op_list=op_list)
    if outputs:
        told = len(model.bundle.notes)
        key = DEFAULT_SIGNATURE if signature is None else signature
        model = model.with_signature(inputs=inputs or None, outputs=outputs, signature=key)
        print_notes(model.bundle.notes[told:])
    files.save_model(model, output, format)
