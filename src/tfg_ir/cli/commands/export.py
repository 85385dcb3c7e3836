"""`tfg export`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from tfg_ir.api.options import ExportOptions
from tfg_ir.cli import options, render

if TYPE_CHECKING:
    from tfg_ir.api.export import ExportReport


@click.command()
@options.model_argument
@click.option(
    "-o", "--output", required=True, type=click.Path(readable=False), help="The .onnx to write."
)
@click.option(
    "--opset", type=int, default=ExportOptions.opset, show_default=True, help="17 or newer."
)
@options.list_option(
    "--nchw", metavar="KEY,...", help="Give these inputs and outputs channels first."
)
@options.freeze_options
@options.custom_op_options
@options.json_option
def command(path: str, output: str, op_list: str | None, as_json: bool, **job: Any) -> None:
    """Write a model as ONNX, frozen and optimized. It needs the extra [onnx].

    If anything cannot be exported, nothing is written, and every such op is listed.

    \b
    Examples:
      tfg export saved_model/ -o model.onnx
      tfg export frozen.pb -o model.onnx --inputs image=input:0 --outputs scores=Softmax:0
      tfg export saved_model/ -o model.onnx --opset 17 --nchw image --check
    """
    if job["feeds"] and not job["check"]:
        raise click.UsageError("--feed goes with --check")
    model = options.load_model(path, op_list=op_list, defer_functions=True)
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
    render.echo(f"exported {render.counted(report['nodes'], 'node')} in opset {report['opset']}")
    rows = [
        (side, name, "" if name == key else f"(the key {key})")
        for side, names in (("input", report["inputs"]), ("output", report["outputs"]))
        for key, name in names.items()
    ]
    render.print_table(rows, indent=2)
    for key in report["state"]:
        pair = f"feed {report['inputs'][key]} the last call's {report['outputs'][key]}"
        render.echo(f"  state   {key}: {pair}; unfed, it has the checkpoint's value")
    if report["external_data"]:
        render.echo(f"  the weights are in {report['external_data']}; keep it beside the model")
