"""Write docs/passes.md from the declarations of the built-in passes."""

from __future__ import annotations

from pathlib import Path

from tfg_ir.passes.declaration import Pass, builtin_pass_names, find_pass

PAGE = Path(__file__).resolve().parent.parent / "docs" / "passes.md"

_INTRODUCTION = """\
# Passes

<!-- Written by scripts/write_pass_docs.py. Edit the passes' docstrings, not this page. -->

    tfg optimize model.pb -o out.pb --passes 'tfg-functional-to-region,tfg-cf-sink'
    tfg-opt model.mlir --tfg-functional-to-region --tfg-cf-sink

`tfg-opt` behaves as upstream's tool does. Under `tfg optimize` no pass changes a model's results,
drops its effects or breaks a name that the model's users rely on; where that makes a pass differ
from upstream's, its last paragraph says how. [Writing and running passes](writing-passes.md) has
the syntax of pipelines and options.
"""

_SCOPES = {
    "module": "the module",
    "graph": "the graph and each function",
    "function": "each function",
    "any": "any operation",
}


def page() -> str:
    passes = [find_pass(name) for name in builtin_pass_names()]
    rows = [f"| [`{p.name}`](#{p.name}) | {_SCOPES[p.scope]} | {_summary(p)} |" for p in passes]
    table = "\n".join(["| Pass | Runs on | What it does |", "|---|---|---|", *rows])
    return "\n".join([_INTRODUCTION, table + "\n", *map(_section, passes)])


def _summary(declared: Pass) -> str:
    return " ".join(declared.help.partition("\n\n")[0].split()).replace("|", r"\|")


def _section(declared: Pass) -> str:
    text = f"## {declared.name}\n\n{declared.help}\n"
    rows = [f"| `{name}` | {_describe(default)} |\n" for name, default in declared.options.items()]
    return text + "".join(["\n| Option | Type | Default |\n|---|---|---|\n", *rows] if rows else [])


def _describe(default: object) -> str:
    """The cells for an option's type and its default."""
    if isinstance(default, tuple | list):
        return f"list | {', '.join(map(str, default)) or 'empty'}"
    if isinstance(default, bool):
        return f"boolean | {str(default).lower()}"
    kind = {int: "integer", float: "number"}.get(type(default), "text")
    return f"{kind} | {'none' if default in (None, '') else default}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
