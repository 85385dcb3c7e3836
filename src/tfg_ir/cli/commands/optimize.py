"""`tfg optimize`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

from tfg_ir.cli import files, options
from tfg_ir.cli.feeds import feed_option
from tfg_ir.cli.render import echo, format_bytes, print_json, print_notes, print_table, progress
from tfg_ir.formats.saved_model.folder import find_proto
from tfg_ir.formats.table import output_format


@click.command()
@options.model_argument
@options.output_option
@options.format_option
@options.inputs_option
@options.tensors_option(
    "--outputs",
    help="Keep these tensors fetchable. The default is every node that has no consumer.",
)
@click.option(
    "--passes", metavar="A,B{X=1}", help="Run these passes instead of the default pipeline."
)
@click.option(
    "--fast-math",
    is_flag=True,
    help="Also apply the rewrite rules that ignore NaN, infinity and -0.0.",
)
@options.skip_option
@options.check_option
@feed_option
@click.option("-v", "--verbose", is_flag=True, help="Show how often each rewrite rule was applied.")
@options.tags_option
@options.custom_op_options
@options.json_option
def command(
    path: str,
    output: str,
    format: str | None,
    verbose: bool,
    tags: str | None,
    op_list: str | None,
    as_json: bool,
    **job: Any,
) -> None:
    """Make a model smaller and simpler, with the same results.

    A SavedModel keeps its signatures, its saver, its init ops and its object graph.

    \b
    Examples:
      tfg optimize model.pb -o small.pb --inputs x --outputs logits
      tfg optimize saved_model/ -o sunk/ --passes tfg-functional-to-region,tfg-cf-sink
    """
    from tfg_ir.passes.declaration import is_pass
    from tfg_ir.rewrite.rule import Rule

    output_format(output, format)
    options.require_check_for_feeds(job)
    defined = options.plugin_contents()
    rules = [item for item in defined if isinstance(item, Rule)]
    if any(map(is_pass, defined)) and not rules and job["passes"] is None:
        print_notes(["the plugin defines no rule, and a pass runs only if --passes names it"])
    model = files.load_model(path, tags=tags, op_list=op_list)
    bytes_before = _graph_bytes(model.bundle.path)
    with progress():
        report = model.optimize(rules=rules, **job)
    files.save_model(model, output, format)
    print_notes(report.notes)
    if output == "-":
        return
    bytes_after = _graph_bytes(Path(output))
    if as_json:
        print_json({**vars(report), "bytes_before": bytes_before, "bytes_after": bytes_after})
        return
    echo(f"nodes  {report.nodes_before:,} -> {report.nodes_after:,}")
    if bytes_before is not None and bytes_after is not None:
        echo(f"size   {format_bytes(bytes_before)} -> {format_bytes(bytes_after)}")
    if report.check is not None:
        echo(report.check)
    if verbose:
        print_table([(f"{n:,}", name) for name, n in report.counts.items()], indent=2, align=">")


def _graph_bytes(path: Path | None) -> int | None:
    """Return the size of the file that holds the graph."""
    if path is not None and path.is_dir():
        path = find_proto(path)
    return os.path.getsize(path) if path is not None and path.is_file() else None
