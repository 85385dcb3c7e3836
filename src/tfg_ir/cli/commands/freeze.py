"""`tfg freeze`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from tfg_ir.cli import files, options, render
from tfg_ir.formats.table import Format, output_format
from tfg_ir.ir.types import format_shape
from tfg_ir.messages import counted

if TYPE_CHECKING:
    from tfg_ir.api.model import FrozenModel, Model


@click.command()
@options.model_argument
@options.output_option
@options.format_option
@options.freeze_options()
@options.custom_op_options
@options.json_option
def command(
    path: str,
    output: str,
    format: str | None,
    op_list: str | None,
    as_json: bool,
    **job: Any,
) -> None:
    """Convert a model's variables to constants.

    MODEL is a SavedModel, a .meta file, a training folder, or a GraphDef with --checkpoint. The
    inputs and outputs of the frozen model are printed.

    \b
    Examples:
      tfg freeze saved_model/ -o frozen.pb --optimize
      tfg freeze train/ -o frozen.pb --inputs x --outputs logits
      tfg freeze train/ -o frozen.pb --outputs logits --set is_training=false --inference
      tfg freeze saved_model/ -o served/1
    """

    chosen = output_format(output, format)
    is_saved_model = chosen.is_folder
    if len(job["signature"]) > 1 and not chosen.holds_signatures:
        raise click.UsageError("only a SavedModel folder can hold several signatures")
    options.require_check_for_feeds(job)
    model = files.load_model(path, op_list=op_list, defer_functions=True)
    with render.progress():
        frozen = model.freeze(saved_model=is_saved_model, **job)
    if verdict := frozen.frozen.check:
        render.echo(verdict, err=as_json or output == "-")
    files.save_model(_as_saved(frozen, chosen), output, format)
    render.print_notes(note for note in frozen.notes if note != verdict)
    if output == "-":
        return
    assets = _asset_paths(frozen, output, is_saved_model)
    if as_json:
        usage = frozen.usage
        report = {"inputs": usage.inputs, "outputs": usage.outputs, "init": usage.init}
        render.print_json({**report, "assets": assets})
    else:
        _print_summary(frozen, assets)


def _as_saved(frozen: FrozenModel, format: Format) -> Model:
    """Return the model to save. A bare graph has no place for a signature, and the summary stands
    in for that."""
    from tfg_ir.api.model import Model

    return Model(frozen.module) if not format.holds_signatures else frozen


def _asset_paths(frozen: FrozenModel, output: str, is_saved_model: bool) -> dict[str, str]:
    """Return the path to feed to each asset tensor. A SavedModel has its own copies."""
    import os

    from tfg_ir.bundle.loader import asset_files

    paths = dict(frozen.usage.assets)
    for node, file in asset_files(frozen.bundle.metagraph()) if is_saved_model else ():
        paths[f"{node}:0"] = os.path.abspath(f"{output}/assets/{file}")
    return paths


def _print_summary(frozen: FrozenModel, assets: dict[str, str]) -> None:
    details, usage = frozen.frozen, frozen.usage
    nodes = counted(sum(map(len, frozen.module.graphs)), "node")
    variables = counted(details.variable_count, "variable")
    render.echo(f"froze {variables} ({render.format_bytes(details.variable_bytes)}) into {nodes}")
    signatures = frozen.signatures
    for name, signature in signatures.items():
        if len(signatures) > 1:
            render.echo(f"signature {name}", bold=True)
        rows = [
            (
                side,
                key,
                ", ".join(info.tensors),
                info.dtype.name if info.dtype else "",
                format_shape(info.shape) if info.dtype else "",
            )
            for side, infos in (("input", signature.inputs), ("output", signature.outputs))
            for key, info in infos.items()
        ]
        render.print_table(rows, indent=2)
    for node in usage.init:
        render.echo(f"  init    {node}: run it once, before the first call")
    for tensor, path in assets.items():
        render.echo(f"  asset   {tensor}: feed it the path {path}")
    render.print_state(usage.state, usage.inputs, usage.outputs)
