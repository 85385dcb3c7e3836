"""`tfg scan`."""

from __future__ import annotations

import click

from tfg_ir.cli import files, options, report_options
from tfg_ir.cli.render import echo, print_json, print_omitted
from tfg_ir.messages import counted
from tfg_ir.reports.schema import SEVERITIES, Finding, Severity

_COLORS = {"high": "red", "medium": "yellow", "low": None}
_LESSER_FINDINGS_SHOWN = 5


@click.command()
@options.model_argument
@click.option(
    "--fail-on",
    type=click.Choice(SEVERITIES),
    default="low",
    help="Exit with 1 only if a finding has at least this severity. The default is low.",
)
@options.list_option(
    "--allow",
    metavar="OP,...",
    help="List the findings of these ops, but do not fail on them.",
)
@options.tags_option
@options.custom_op_options
@options.json_option
def command(
    path: str,
    fail_on: Severity,
    allow: list[str],
    tags: str | None,
    op_list: str | None,
    as_json: bool,
) -> None:
    """List the ops that can reach files, the network or Python.

    Custom ops are listed too. Each finding has a severity, its node, and the signatures or loading
    steps that reach it; the most severe come first. A model's own saver and assets have low
    severity. Nothing is run. The exit status is 1 if there are findings and 2 on an error. A clean
    scan does not prove that a model is safe.

    \b
    Examples:
      tfg scan downloaded_model/
      tfg scan downloaded_model/ --fail-on high --allow SentencepieceOp
    """
    from tfg_ir.reports.scan import failing

    allowed = set(allow)

    def look() -> bool:
        model = files.load_model(path, tags=tags, op_list=op_list)
        findings = model.scan()
        if as_json:
            print_json({"findings": findings})
        else:
            _print_findings(findings, allowed, with_tags=len(model.tag_sets) > 1)
        return bool(failing(findings, fail_on, allowed))

    report_options.exit_as_diff_does(look)


def _print_findings(findings: list[Finding], allowed: set[str], with_tags: bool) -> None:
    groups: dict[tuple[Severity, str], list[Finding]] = {}
    for found in findings:
        heading = f"{found['op']}: {', '.join(found['risks'])}"
        heading += " (allowed)" if found["op"] in allowed else ""
        groups.setdefault((found["severity"], heading), []).append(found)
    for (severity, heading), group in groups.items():
        echo(f"[{severity}] {heading}", bold=True, fg=_COLORS[severity])
        shown = group if severity == "high" else group[:_LESSER_FINDINGS_SHOWN]
        for found in shown:
            _print_finding(found, with_tags)
        print_omitted(len(group) - len(shown))
    if findings:
        severities = [found["severity"] for found in findings]
        counts = (f"{severities.count(each):,} {each}" for each in dict.fromkeys(severities))
        echo(f"{counted(len(findings), 'finding')}: {', '.join(counts)}", bold=True)
    else:
        echo("no op touches files, the network or Python, and there is no custom op")


def _print_finding(found: Finding, with_tags: bool) -> None:
    from tfg_ir.dialect.names import qualified_name

    where = " > ".join([qualified_name(found["node"], found["function"]), *found["hidden"]])
    where += " (in a serialized graph)" if found["hidden"] else ""
    where += f" [{','.join(found['tags'])}]" if with_tags else ""
    # In a low finding, a path that the node spells out is a default that the loader replaces.
    has_target = found["target"] and found["severity"] != "low"
    echo(f"  {where}" + (f", on {found['target']!r}" if has_target else ""))
    echo(f"    reached by {', '.join(found['reached_by']) or 'no known use'}")
    echo(f"    {found['reason']}")
