"""`tfg info`."""

from __future__ import annotations

from typing import Any

import click

from tfg_ir.cli import costs, files, options, report_options
from tfg_ir.cli.features import FeaturePrinter
from tfg_ir.cli.render import echo, format_bytes, print_first, print_json, print_table
from tfg_ir.formats.table import Format
from tfg_ir.ir.types import format_shape
from tfg_ir.messages import counted
from tfg_ir.reports.schema import MetaGraphReport, NodeReport, TensorReport, VariableReport


@click.command()
@options.model_argument
@click.option(
    "--nodes",
    is_flag=False,
    flag_value="*",
    metavar="[GLOB]",
    help="List the nodes that other commands accept as --inputs and --outputs, or only those that "
    "match GLOB.",
)
@click.option(
    "--cost",
    is_flag=True,
    help="Show the parameter count, the FLOPs and the tensor sizes of one run.",
)
@report_options.signature_option
@options.tensors_option(
    "--outputs", help="With --cost, count only the nodes that these tensors depend on."
)
@click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="NAME=SIZES",
    callback=options.shapes,
    help="With --cost, assume this shape for an input, as in x=1,224,224,3.",
)
@click.option(
    "--batch",
    type=click.IntRange(1),
    metavar="N",
    help="With --cost, assume this batch size where it is dynamic. The default is 1.",
)
@click.option(
    "--depth",
    type=click.IntRange(1),
    metavar="N",
    help="With --cost, group the nodes by this many levels of name scopes.",
)
@options.tags_option
@options.custom_op_options
@options.json_option
def command(
    path: str,
    nodes: str | None,
    cost: bool,
    tags: str | None,
    op_list: str | None,
    as_json: bool,
    **run: Any,
) -> None:
    """Show a model's signatures, variables and ops.

    If the model has no signature, its likely inputs and outputs are listed with their inferred
    shapes. In a training graph, those of the forward pass come first. An input that takes
    serialized tf.Examples is shown with its features.

    \b
    Examples:
      tfg info saved_model/
      tfg info saved_model/ --nodes '*conv*'
      tfg info frozen.pb --cost --shape image=1,224,224,3
    """
    run = {name: value for name, value in run.items() if value}
    if nodes is not None:
        if cost or run.keys() - {"signature"}:
            raise click.UsageError("--nodes cannot be combined with --cost or its options")
        listed = files.load_model(path, tags=tags, op_list=op_list).list_nodes(nodes, **run)
        if as_json:
            print_json({"nodes": listed})
        else:
            print_table(row for node in listed for row in _node_rows(node))
        return
    if cost:
        found = files.load_model(path, tags=tags, op_list=op_list).cost(**run)
        (print_json if as_json else costs.print_cost)(found)
        return
    if run:
        raise click.UsageError(
            "--signature, --outputs, --shape, --batch and --depth can only be used with --cost"
        )
    info = files.load_model(path, tags=tags, op_list=op_list, outline=True).info()
    if as_json:
        print_json(info)
        return
    format = Format(info["format"])
    echo(f"{path}: {format.description}", bold=True)
    if info["variable_bytes"]:
        print_table([("variable files", format_bytes(info["variable_bytes"]))], indent=2)
    for metagraph in info["metagraphs"]:
        if format.holds_signatures:
            _heading(f"metagraph, tags: {', '.join(metagraph['tags']) or '(none)'}")
        _print_facts(metagraph)
        _print_inputs_and_outputs(metagraph)
        _print_variables(metagraph["variables"])
        _heading("ops")
        counts = metagraph["ops"].items()
        print_table(((f"{count:,}", op) for op, count in counts), indent=2, align=">")


def _heading(text: str) -> None:
    echo()
    echo(text, bold=True)


def _print_facts(metagraph: MetaGraphReport) -> None:
    release, functions = metagraph["tensorflow_version"], metagraph["functions"]
    rows = [
        ("producer", f"{metagraph['producer']}" + (f" (TensorFlow {release})" if release else "")),
        ("nodes", f"{metagraph['nodes']:,}"),
    ]
    if functions:
        rows.append(
            ("functions", f"{functions:,}, with {counted(metagraph['function_nodes'], 'node')}")
        )
    rows.append(("constants", format_bytes(metagraph["constant_bytes"])))
    if metagraph["custom_ops"]:
        rows.append(("custom ops", ", ".join(metagraph["custom_ops"])))
    print_table(rows, indent=2)


def _print_inputs_and_outputs(metagraph: MetaGraphReport) -> None:
    features = FeaturePrinter()
    for key, signature in metagraph["signatures"].items():
        _heading(f"signature {key}")
        rows = [
            (side, name, *_describe(tensor))
            for side, named in (("input", signature["inputs"]), ("output", signature["outputs"]))
            for name, tensor in named.items()
        ]
        print_table(rows, indent=2)
        features.show(signature["inputs"], f"the signature {key}")
    likely = {"inputs": metagraph["likely_inputs"], "outputs": metagraph["likely_outputs"]}
    for side, tensors in likely.items():
        if tensors:
            _heading(f"likely {side}")
            print_first([(*_describe(tensor), _remark(tensor)) for tensor in tensors])
            features.show({tensor["tensor"] or "": tensor for tensor in tensors})


def _remark(tensor: TensorReport) -> str:
    if tensor.get("unused"):
        return "unused"
    return "only for training" if tensor.get("training_only") else ""


def _node_rows(node: NodeReport) -> list[tuple[str, ...]]:
    """Return a row for each output of a node, or one row if it has none."""
    outputs = node["outputs"]
    names = [node["name"]] if len(outputs) == 1 else [each["tensor"] or "" for each in outputs]
    rows = [(name, node["op"], *_type_cells(each)) for name, each in zip(names, outputs)]
    return [*rows] or [(node["name"], node["op"], "", "")]


def _print_variables(variables: list[VariableReport]) -> None:
    if variables:
        _heading("variables")
        print_first([(v["name"], *_type_cells(v)) for v in variables])


def _describe(tensor: TensorReport) -> tuple[str, str, str]:
    name = tensor["tensor"] or f"({', '.join(tensor.get('components', ()))})"
    return name, *_type_cells(tensor)


def _type_cells(tensor: TensorReport | VariableReport) -> tuple[str, str]:
    return tensor["dtype"] or "unknown dtype", format_shape(tensor["shape"])
