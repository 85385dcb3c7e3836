"""`tfg diff`."""

from __future__ import annotations

from collections import Counter
from typing import Any

import click

from tfg_ir.cli import files, options, report_options
from tfg_ir.cli.feeds import feed_option
from tfg_ir.cli.render import echo, print_json, print_notes, print_omitted
from tfg_ir.messages import counted
from tfg_ir.reports.schema import Change, ChangeDetail, RunDifference

_MARKS = {"removed": ("-", "red"), "added": ("+", "green"), "changed": ("~", "yellow")}
_DETAILS_SHOWN = 20


@click.command()
@click.argument("first", metavar="A", type=click.Path(readable=False))
@click.argument("second", metavar="B", type=click.Path(readable=False))
@click.option(
    "--run",
    is_flag=True,
    help="Also run both models on the same inputs, and report the first tensor that differs.",
)
@feed_option
@options.tensors_option(
    "--outputs", help="With --run, compare these outputs, named by signature key or by tensor."
)
@click.option(
    "--signature",
    metavar="KEY",
    help="With --run, compare only this signature. The default is every signature.",
)
@options.tags_option
@options.custom_op_options
@options.json_option
def command(
    first: str,
    second: str,
    run: bool,
    feeds: dict[str, Any],
    outputs: list[str],
    signature: str | None,
    tags: str | None,
    op_list: str | None,
    as_json: bool,
) -> None:
    """Show the differences between two models, or two checkpoints.

    Nodes, edges, attributes, functions, signatures, weights and assets are compared; the file
    format and the order of nodes are ignored. Nodes and functions with generated names are matched
    by structure, so two exports of one model are equal. The exit status is 0 if the models are
    equal, 1 if they differ and 2 on an error.

    \b
    Examples:
      tfg diff old.pb new.pbtxt
      tfg diff v1/ v2/ --run
    """
    from tfg_ir.api import reports
    from tfg_ir.bundle.model_bundle import ModelBundle

    if (feeds or outputs or signature) and not run:
        raise click.UsageError("--feed, --outputs and --signature can only be used with --run")

    def look() -> bool:
        a, b = (files.load_model_or_checkpoint(path, tags, op_list) for path in (first, second))
        changes, ran = reports.diff(a, b), None
        if not as_json:
            _print_changes(changes)
        if run:
            if not (isinstance(a, ModelBundle) and isinstance(b, ModelBundle)):
                raise click.UsageError("--run needs models, not bare checkpoints")
            ran = reports.run_difference(a, b, feeds, outputs, signature)
        if as_json:
            print_json({"changes": changes, "run": ran})
        elif ran:
            _print_run(ran)
        return bool(changes or (ran and ran["mismatch"]))

    report_options.exit_as_diff_does(look)


def _print_changes(changes: list[Change]) -> None:
    from tfg_ir.dialect.names import qualified_name

    counts = Counter[tuple[str, str]]()
    for change in changes:
        mark, colour = _MARKS[change["change"]]
        details = [detail for detail in change["details"] if not _is_rename(change, detail)]
        former = [f"{each['before']} ->" for each in change["details"] if _is_rename(change, each)]
        words = [mark, change["kind"], *former, qualified_name(change["name"], change["function"])]
        counts[change["kind"], "renamed" if former and not details else change["change"]] += 1
        words.append(f"({change['op']})" if change["op"] else "")
        words.append(f"[{','.join(change['tags'])}]" if change["tags"] else "")
        echo(" ".join(filter(None, words)), fg=colour)
        for detail in details[:_DETAILS_SHOWN]:
            echo(f"    {detail['field']}: {_transition(detail)}")
        print_omitted(len(details) - _DETAILS_SHOWN, indent=4)
    if counts:
        parts = (f"{counted(count, kind)} {verb}" for (kind, verb), count in counts.items())
        echo(", ".join(parts), bold=True)


def _is_rename(change: Change, detail: ChangeDetail) -> bool:
    return change["kind"] in ("node", "function") and detail["field"] == "name"


def _transition(detail: ChangeDetail) -> str:
    before, after = detail["before"] or "none", detail["after"] or "none"
    if detail["note"] and before == after:
        return f"{before}, {detail['note']}"
    return f"{before} -> {after}"


def _print_run(ran: RunDifference) -> None:
    print_notes(ran["notes"])
    if found := ran["mismatch"]:
        where = f"the output {found['output']!r} differs, first at {found['tensor']!r}"
        echo(f"run with {ran['judge']}: {where}: {found['fault']}", bold=True)
    else:
        echo(f"run with {ran['judge']}: the results agree in {counted(ran['outputs'], 'output')}")
