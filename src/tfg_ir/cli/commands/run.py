"""`tfg run`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from tfg_ir.cli import files, options, render
from tfg_ir.cli.feeds import feed_option
from tfg_ir.ir.types import format_shape
from tfg_ir.process import printable

if TYPE_CHECKING:
    from tfg_ir.ir.tensors import Array

_SHOWN_ELEMENTS = 100


@click.command()
@options.model_argument
@feed_option
@options.tensors_option(
    "--outputs",
    help="Compute these outputs, named by signature key or by tensor. The default is the outputs "
    "of the signature.",
)
@click.option(
    "-o",
    "--output",
    metavar="FILE.npz",
    type=click.Path(readable=False, dir_okay=False),
    help="Write the results to this NumPy archive.",
)
@click.option(
    "--signature",
    metavar="KEY",
    help="Run this signature. The default is serving_default, or the only signature.",
)
@options.tags_option
@options.checkpoint_option
@options.custom_op_options
@options.json_option
def command(
    path: str,
    feeds: dict[str, Any],
    outputs: list[str],
    output: str | None,
    signature: str | None,
    tags: str | None,
    checkpoint: str | None,
    op_list: str | None,
    as_json: bool,
) -> None:
    """Compute a model's outputs with NumPy, without TensorFlow.

    \b
    Examples:
      tfg run saved_model/ --feed image=cat.png -o scores.npz
      tfg run saved_model/ --feed inputs.npz --json
      tfg run frozen.pb --feed x=random:1x28x28 --feed keep_prob=1 --outputs logits
    """

    if as_json and output == "-":
        raise click.UsageError("--json and -o - cannot both write to standard output")
    model = files.load_model(path, tags=tags, op_list=op_list)
    results = model.run(feeds, outputs, signature=signature, checkpoint=checkpoint)
    if output is not None:
        _save(results, output)
    if as_json:
        _print_json(results)
    if as_json or output == "-":
        return
    for name, array in results.items():
        dtype = "string" if array.dtype.kind == "O" else array.dtype.name
        render.echo(f"{name}: {dtype} {format_shape(array.shape)}", bold=output is None)
        if output is None:
            _print(array)


def _print(array: Array) -> None:
    import numpy as np

    for line in np.array2string(array, separator=", ", threshold=_SHOWN_ELEMENTS).splitlines():
        render.echo(f"  {line}" if line else "")


def _print_json(results: dict[str, Array]) -> None:
    """Print one object, with a line for each output."""
    import json

    from tfg_ir.runtime.arrays import as_json

    lines = (f"  {json.dumps(name)}: {json.dumps(as_json(x))}" for name, x in results.items())
    sys.stdout.write("{\n" + ",\n".join(lines) + "\n}\n")


def _save(results: dict[str, Array], path: str) -> None:
    from tfg_ir.formats.files import atomic_file
    from tfg_ir.reports.archives import write_npz

    arrays = ((printable(name), _portable(name, array)) for name, array in results.items())
    if path == "-":
        write_npz(arrays, sys.stdout.buffer)
        return
    with atomic_file(path) as stream:
        write_npz(arrays, stream)
    if not path.lower().endswith(".npz"):
        render.print_notes([f"{path} is an .npz archive, whatever its suffix says"])


def _portable(name: str, array: Array) -> Array:
    """Return the array in a dtype that NumPy reads back without pickle or another package."""
    from tfg_ir.ops.kernels.checks import reserve
    from tfg_ir.reports.archives import widened

    if array.dtype.kind != "O":
        return array.astype(widened(array.dtype) or array.dtype, copy=False)
    reserve([array.size, max(map(len, array.flat), default=0)], "uint8")
    if any(item.endswith(b"\0") for item in array.flat):
        render.print_notes([f"NumPy drops the trailing zero bytes of the strings in {name!r}"])
    return array.astype("S")
