"""Write the parts of the manual that come from declarations: passes, rules, commands and ops."""

import inspect
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import click

from tfg_ir.cli.main import tfg
from tfg_ir.compat.table import UPSTREAM_PASSES
from tfg_ir.onnx.table import Operands, built_in_lowerings, find_lowering
from tfg_ir.ops.registry import op_kind
from tfg_ir.transforms.optimize import GRAPH_STEPS, MODULE_STEPS
from tfg_ir.transforms.rules import default_rules
from tfg_ir.transforms.table import PASSES

DOCS = Path(__file__).resolve().parent.parent / "docs"
MARK = "<!-- scripts/write_docs.py writes the rest of this page. -->\n"

SCOPES = {
    "module": "the module",
    "graph": "the graph and each function",
    "function": "each function",
    "any": "any operation",
}


def passes():
    found = [PASSES.builtin(name) for name in sorted(PASSES.entries)]
    rows = [f"| [`{p.name}`](#{p.name}) | {SCOPES[p.scope]} | {summary(p.help)} |" for p in found]
    table = "\n".join(["| Pass | Runs on | What it does |", "|---|---|---|", *rows])
    return "\n".join(["\n## Built-in passes\n", table + "\n", *map(pass_section, found)])


def summary(text):
    return " ".join(text.partition("\n\n")[0].split()).replace("|", r"\|")


def pass_section(declared):
    text = f"### {declared.name}\n\n{declared.help}\n"
    if declared.name in UPSTREAM_PASSES.entries:
        upstream = UPSTREAM_PASSES.builtin(declared.name)
        if upstream.function is not declared.function:
            text += f"\n**Under `tfg-opt`:** {upstream.help}\n"
    rows = [f"| `{name}` | {describe(default)} |\n" for name, default in declared.options.items()]
    return text + "".join(["\n| Option | Type | Default |\n|---|---|---|\n", *rows] if rows else [])


def describe(default):
    """The cells for an option's type and its default."""
    if isinstance(default, Mapping):
        return "list of `NAME=VALUE` | empty"
    if isinstance(default, tuple | list):
        return f"list | {', '.join(map(str, default)) or 'empty'}"
    if isinstance(default, bool):
        return f"boolean | {str(default).lower()}"
    kind = {int: "integer", float: "number"}.get(type(default), "text")
    return f"{kind} | {'none' if default in (None, '') else default}"


def rules():
    def table(title, entries):
        rows = "".join(f"| `{name}` | {summary(text)} |\n" for name, text in entries)
        return f"\n## {title}\n\n| Name | What it simplifies |\n|---|---|\n{rows}"

    steps, found = {**MODULE_STEPS, **GRAPH_STEPS}.items(), default_rules()
    return (
        table("Steps", [(name, inspect.getdoc(step)) for name, step in steps])
        + table("Rules", [(rule.name, rule.help) for rule in found if not rule.fast_math])
        + table("Fast-math rules", [(rule.name, rule.help) for rule in found if rule.fast_math])
    )


def commands():
    root = click.Context(tfg, info_name="tfg", terminal_width=100, **tfg.context_settings)
    names = tfg.list_commands(root)
    contexts = [root, *(click.Context(tfg.get_command(root, n), root, n) for n in names)]
    sections = (f"\n## {c.command_path}\n\n```text\n{c.get_help()}\n```\n" for c in contexts)
    return "".join(sections)


def supported_ops():
    families = defaultdict(set)
    for (op, operands), declared in built_in_lowerings().items():
        is_variant = operands is not Operands.TENSORS and find_lowering(op, Operands.TENSORS)
        if not is_variant and op_kind(op).is_standard:
            families[declared.__module__.rpartition(".")[2].replace("_", " ")].add(op)
    rows = (f"| {name} | {', '.join(sorted(ops))} |\n" for name, ops in sorted(families.items()))
    return f"\n| Family | Ops |\n|---|---|\n{''.join(rows)}"


PAGES = {
    "exporting.md": supported_ops,
    "passes.md": passes,
    "optimizing.md": rules,
    "commands.md": commands,
}


def page(name):
    """Return the page: its own text up to the mark, then the generated part."""
    return (DOCS / name).read_text("utf-8").partition(MARK)[0] + MARK + PAGES[name]()


if __name__ == "__main__":
    for name in PAGES:
        (DOCS / name).write_text(page(name), encoding="utf-8", newline="\n")
