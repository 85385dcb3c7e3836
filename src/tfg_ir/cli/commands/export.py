"""`tfg export`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from tfg_ir.api.options import ExportOptions
from tfg_ir.cli import files, options, render
from tfg_ir.messages import counted

if TYPE_CHECKING:
    from tfg_ir.api.export import ExportReport


@click.command()
@options.model_argument
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(readable=False),
    help="Write the model to this .onnx file.",
)
@click.option(
    "--opset",
    type=int,
    default=ExportOptions.opset,
    show_default=True,
    help="Use this ONNX opset, which must be 17 or newer.",
)
@options.list_option(
    "--nchw",
    metavar="KEY,...",
    help="Give these inputs and outputs the NCHW layout instead of NHWC.",
)
@options.freeze_options(exporting=True)
@options.custom_op_options
@options.json_option
def command(path: str, output: str, op_list: str | None, as_json: bool, **job: Any) -> None:
    """Export a model to ONNX.

    The model is frozen and optimized first. If any op cannot be exported, all such ops are listed
    and nothing is written. This command needs tfg-ir's [onnx] extra.

    \b
    Examples:
      tfg export saved_model/ -o model.onnx
      tfg export frozen.pb -o model.onnx --inputs image=input:0 --outputs scores=Softmax:0
      tfg export saved_model/ -o model.onnx --opset 17 --nchw image --check
    """
    options.require_check_for_feeds(job)
    model = files.load_model(path, op_list=op_list, defer_functions=True)
    with render.progress():
        report = model.export(output, **job)
    render.print_notes(report["notes"])
    if as_json:
        render.print_json(report)
    else:
        _print_summary(report)


def _print_summary(report: ExportReport) -> None:
    if report["check"]:
        render.echo(report["check"])
    render.echo(f"exported {counted(report['nodes'], 'node')} in opset {report['opset']}")
    rows = [
        (side, name, "" if name == key else f"(the key {key})")
        for side, names in (("input", report["inputs"]), ("output", report["outputs"]))
        for key, name in names.items()
    ]
    render.print_table(rows, indent=2)
    render.print_state(report["state"], report["inputs"], report["outputs"])
    if report["external_data"]:
        render.echo(f"  the weights are in {report['external_data']}; keep it beside the model")
