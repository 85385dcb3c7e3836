"""`tfg weights`."""

from __future__ import annotations

from typing import Any

import click

from tfg_ir.cli import files, options, render
from tfg_ir.ir.types import format_shape
from tfg_ir.messages import counted


@click.command()
@options.model_argument
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Export the weights to this .npz or .safetensors file.",
)
@options.checkpoint_option
@options.tags_option
@options.custom_op_options
@options.json_option
def command(
    path: str,
    output: str | None,
    checkpoint: str | None,
    tags: str | None,
    op_list: str | None,
    as_json: bool,
) -> None:
    """List or export the weights of a model or a checkpoint.

    The weights are the variables and the constants.

    \b
    Examples:
      tfg weights saved_model/
      tfg weights model.ckpt-1000 -o weights.safetensors
    """
    from tfg_ir.api.reports import weights

    found = weights(files.load_model_or_checkpoint(path, tags, op_list), checkpoint=checkpoint)
    rows = [weight.describe() for weight in found.values()]
    report: dict[str, Any] = {"weights": rows}
    if output is not None:
        from tfg_ir.reports.archives import save_weights

        saved = save_weights(found.values(), output)
        render.print_notes(saved.notes)
        report.update(written=saved.names, notes=saved.notes)
    if as_json:
        render.print_json(report)
    elif output is not None:
        render.echo(f"wrote {counted(len(saved.names), 'tensor')} to {output}")
    else:
        _print_list(rows)


def _print_list(rows: list[dict[str, Any]]) -> None:
    render.print_table(map(_cells, rows), align="<<<>")
    for kind in ("variable", "constant"):
        if sizes := [row["bytes"] or 0 for row in rows if row["kind"] == kind]:
            total = render.format_bytes(sum(sizes))
            render.echo(f"{counted(len(sizes), kind)}, {total}", bold=True)
    if not rows:
        render.echo("no variables or constants")


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    size = "" if row["bytes"] is None else render.format_bytes(row["bytes"])
    name = row["name"] + ("" if row["has_value"] else " (no value)")
    return row["kind"], row["dtype"], format_shape(row["shape"]), size, name
