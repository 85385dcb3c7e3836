"""The tables of `tfg info --cost`."""

from __future__ import annotations

from tfg_ir.cli.render import echo, format_bytes, print_notes, print_omitted, print_table
from tfg_ir.ir.types import format_shape
from tfg_ir.messages import counted
from tfg_ir.reports.schema import CostReport, CostTotals

_ROWS_SHOWN = 15


def print_cost(cost: CostReport) -> None:
    total, floor = cost["total"], "" if cost["complete"] else "at least "
    subject = ", ".join(cost["outputs"][:3]) + (" and more" if cost["outputs"][3:] else "")
    subject = f"signature {cost['signature']}" if cost["signature"] else subject
    echo(f"cost of one run of {subject}", bold=True)
    inputs = list(cost["inputs"].items())[:_ROWS_SHOWN]
    loops = [
        (name, iterations) for name, iterations in cost["loops"].items() if iterations is not None
    ]
    rows = [
        *(("input", f"{name} {format_shape(shape)}") for name, shape in inputs),
        *(
            ("loop", f"{name}, {counted(iterations, 'iteration')}")
            for name, iterations in loops[:_ROWS_SHOWN]
        ),
        ("parameters", f"{total['parameters']:,} ({format_bytes(total['parameter_bytes'])})"),
        ("FLOPs", f"{floor}{total['flops']:,} ({_rounded(total['flops'])})"),
        ("outputs of all nodes", floor + format_bytes(total["output_bytes"])),
    ]
    print_table(rows, indent=2)
    _print_shares("op", cost["by_op"], total["flops"])
    _print_shares("scope", cost["by_scope"], total["flops"])
    print_notes(cost["notes"])


def _print_shares(key: str, costs: dict[str, CostTotals], total_flops: int) -> None:
    rows = [
        (
            _rounded(cost["flops"]),
            f"{cost['flops'] / (total_flops or 1):.1%}",
            f"{cost['parameters']:,}",
            format_bytes(cost["output_bytes"]),
            f"{cost['nodes']:,}",
            name or "(no scope)",
        )
        for name, cost in costs.items()
        if cost["flops"] or cost["parameters"] or cost["output_bytes"]
    ]
    if rows:
        echo()
        echo(f"by {key}", bold=True)
        header = ("FLOPs", "share", "parameters", "outputs", "nodes", key)
        print_table([header, *rows[:_ROWS_SHOWN]], indent=2, align=">>>>>")
    print_omitted(len(rows) - _ROWS_SHOWN)


def _rounded(count: int) -> str:
    for power, prefix in ((15, "P"), (12, "T"), (9, "G"), (6, "M"), (3, "k")):
        if count >= 10**power:
            return f"{count / 10**power:,.2f} {prefix}"
    return str(count)
