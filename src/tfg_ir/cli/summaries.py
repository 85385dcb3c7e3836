"""What `tfg extract`, `tfg edit` and `tfg join` print alike."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tfg_ir.cli import files
from tfg_ir.cli.render import echo, format_bytes, print_first, print_json, print_notes, print_table
from tfg_ir.ir.types import format_shape
from tfg_ir.messages import counted

if TYPE_CHECKING:
    from tfg_ir.api.model import EditedModel
    from tfg_ir.reports.schema import TensorReport, WeightsSummary


def save_and_report(model: EditedModel, output: str, format: str | None, as_json: bool) -> None:
    files.save_model(model, output, format)
    summary = model.summary
    print_notes(summary["notes"])
    if output == "-":
        return
    if as_json:
        print_json(summary)
        return
    echo(f"nodes  {summary['nodes_before']:,} -> {summary['nodes_after']:,}")
    changes = summary.get("changes", {})
    print_table([(what, f"{count:,}") for what, count in changes.items()], indent=2, align="<>")
    _print_rows("inputs", list(map(_endpoint_row, summary.get("inputs", {}).values())))
    _print_rows("outputs", list(map(_endpoint_row, summary.get("outputs", {}).values())))
    _print_rows("renamed", [(old, "->", new) for old, new in summary.get("renamed", {}).items()])
    if weights := summary.get("weights"):
        _print_weights(weights)


def _endpoint_row(endpoint: TensorReport) -> tuple[str, ...]:
    return endpoint["tensor"] or "", endpoint["dtype"] or "", format_shape(endpoint["shape"])


def _print_rows(title: str, rows: list[tuple[str, ...]]) -> None:
    if rows:
        echo(title, bold=True)
        print_first(rows)


def _print_weights(weights: WeightsSummary) -> None:
    sizes = " -> ".join(format_bytes(weights[key]) for key in ("bytes_before", "bytes_after"))
    echo(f"weights  {counted(weights['tensors'], 'tensor')} as {weights['dtype']}, {sizes}")
    if weights["tensors"]:
        echo(
            f"error    at most {weights['max_error']:.3g} in a weight, and "
            f"{weights['max_relative_error']:.2%} of a tensor's norm ({weights['worst']})"
        )
