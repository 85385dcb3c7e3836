"""Write docs/rules.md from the steps and the rules of the default pipeline."""

import inspect
from pathlib import Path

from tfg_ir.passes.pipeline import GRAPH_STEPS, MODULE_STEPS
from tfg_ir.passes.rules import default_rules

PAGE = Path(__file__).resolve().parent.parent / "docs" / "rules.md"

INTRODUCTION = """\
# Steps and rules

<!-- Written by scripts/write_rule_docs.py. Edit the docstrings, not this page. -->

These make up [`tfg optimize`](optimizing.md). `--skip` takes their names. Nodes and functions that
no output needs are always removed.
"""


def table(title, entries):
    rows = (
        f"| `{name}` | {' '.join(text.split(chr(10) * 2)[0].split())} |\n" for name, text in entries
    )
    return f"\n## {title}\n\n| Name | What it simplifies |\n|---|---|\n{''.join(rows)}"


def page():
    steps = {**MODULE_STEPS, **GRAPH_STEPS}.items()
    rules = default_rules()
    return (
        INTRODUCTION
        + table("Steps", [(name, inspect.getdoc(step)) for name, step in steps])
        + table("Rules", [(rule.name, rule.help) for rule in rules if not rule.fast_math])
        + table("With `--fast-math`", [(rule.name, rule.help) for rule in rules if rule.fast_math])
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
