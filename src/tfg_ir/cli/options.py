"""Arguments and options that several commands share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, TypeVar

import click

from tfg_ir.cli.feeds import feed_option
from tfg_ir.errors import Error
from tfg_ir.formats.table import Format
from tfg_ir.ir.types import parse_shape

_Command = TypeVar("_Command", bound=Callable[..., Any])
_PLUGINS = "tfg_ir.plugins"

model_argument = click.argument("path", metavar="MODEL", type=click.Path(readable=False))
output_option = click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(readable=False),
    help="Write the model to this .pb, .pbtxt, .meta or .mlir file, or SavedModel folder.",
)
format_option = click.option(
    "--format",
    type=click.Choice([format.value for format in Format]),
    metavar="FORMAT",
    help=f"Write this format, whatever the suffix of the output: {', '.join(Format)}.",
)
tags_option = click.option(
    "--tags", metavar="TAG,...", help="Use only the metagraph that has these tags."
)
checkpoint_option = click.option(
    "--checkpoint",
    metavar="PREFIX",
    type=click.Path(readable=False),
    help="Read the variables from this checkpoint instead of the model's own. Give its prefix, one "
    "of its files or its training folder.",
)
check_option = click.option(
    "--check",
    is_flag=True,
    help="Run the original and the result on the same inputs, and write nothing if their outputs "
    "differ.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")


def _split(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name for text in given for item in text.split(",") if (name := item.strip())]


def list_option(*names: str, metavar: str, help: str) -> Callable[[_Command], _Command]:
    """Return an option that takes `a,b` and may be repeated. The command gets one list."""
    return click.option(*names, multiple=True, callback=_split, metavar=metavar, help=help)


def tensors_option(name: str, help: str) -> Callable[[_Command], _Command]:
    """Return a list option of inputs or outputs, each of which may be given a key."""

    def parse(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
        items = _split(context, option, given)
        mapping(context, option, tuple(item for item in items if "=" in item[1:]))
        return items

    return click.option(name, multiple=True, callback=parse, metavar="[KEY=]NAME,...", help=help)


def pairs(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> list[tuple[str, str]]:
    """Parse a repeatable option that takes `A=B`."""
    for text in given:
        if "=" not in text[1:]:
            raise click.BadParameter(f"{text!r} is not of the form {option.metavar}")
    return [(key.strip(), value) for key, _, value in (text.partition("=") for text in given)]


def listed_pairs(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> list[tuple[str, str]]:
    """Parse a repeatable option that takes `A=B,C=D`."""
    return pairs(context, option, tuple(_split(context, option, given)))


def mapping(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    """Parse a repeatable option that takes `A=B`, where each name may come once."""
    found: dict[str, str] = {}
    for key, value in pairs(context, option, given):
        if found.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given twice")
    return found


def shapes(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, tuple[int | None, ...]]:
    """Parse a repeatable option that takes `NAME=1,?,3`."""
    return {name: sizes(text) for name, text in mapping(context, option, given).items()}


def sizes(text: str) -> tuple[int | None, ...]:
    try:
        return parse_shape(text)
    except Error as error:
        raise click.BadParameter(error.message) from None


def _batch(context: click.Context, option: click.Parameter, given: str | None) -> int | str | None:
    if given is None:
        return None
    found = sizes(given)
    if len(found) != 1:
        raise click.BadParameter(f"{given!r} is neither a number nor 'dynamic'")
    return "dynamic" if found[0] is None else found[0]


def _together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    """Return one decorator that adds these options, in this order."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def _load_plugins(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> None:
    if given and not context.resilient_parsing:
        from tfg_ir.passes.plugins import load_plugin

        context.meta[_PLUGINS] = [item for path in given for item in load_plugin(path)]


def plugin_contents() -> list[object]:
    """Return all that the command's plugins define."""
    return list(click.get_current_context().meta.get(_PLUGINS, ()))


custom_op_options = _together(
    click.option(
        "--op-list",
        type=click.Path(dir_okay=False),
        help="Read the definitions of custom ops from this OpList, in text or binary format.",
    ),
    click.option(
        "--plugin",
        multiple=True,
        metavar="FILE.py",
        callback=_load_plugins,
        expose_value=False,
        help="Run this Python file first, to register its custom ops, rewrite rules and passes.",
    ),
)

skip_option = list_option(
    "--skip", metavar="RULE,...", help="Turn off these rewrite rules of the optimizer."
)

edit_options = _together(
    click.option(
        "--bypass",
        multiple=True,
        metavar="GLOB",
        help="Remove each name scope that matches, and connect its consumers to its only data "
        "input.",
    ),
    click.option(
        "--set",
        multiple=True,
        metavar="INPUT=VALUE",
        callback=mapping,
        help="Replace an input with a constant, and remove the branches that become dead.",
    ),
    click.option(
        "--inference",
        is_flag=True,
        help="Strip dropout, asserts, numeric checks, summaries and debug prints.",
    ),
    click.option(
        "--float32", is_flag=True, help="Convert float16 and bfloat16 tensors to float32."
    ),
    click.option(
        "--shape",
        multiple=True,
        metavar="INPUT=1,224,?,3",
        callback=shapes,
        help="Set the shape of an input. Write ? or -1 for a dynamic dimension.",
    ),
    click.option(
        "--batch",
        metavar="N|dynamic",
        callback=_batch,
        help="Set the batch size of the inputs, or make it dynamic.",
    ),
)
"""The flags of `SharedEdits`."""

inputs_option = tensors_option(
    "--inputs", help="Keep these tensors feedable. KEY=NAME also gives one a new name."
)


def freeze_options(*, exporting: bool = False) -> Callable[[_Command], _Command]:
    """Return the flags of `SharedFreezing`. An export always optimizes, and has one signature."""
    return _together(
        tags_option,
        list_option(
            "--signature",
            metavar="KEY" if exporting else "KEY,...",
            help="Export this signature. The default is serving_default, or the only signature."
            if exporting
            else "Freeze these signatures. The default is serving_default or the only signature; "
            "a SavedModel output keeps all of them.",
        ),
        checkpoint_option,
        inputs_option,
        tensors_option(
            "--outputs",
            help="Make these tensors the outputs. The default is the outputs of the signature.",
        ),
        edit_options,
        click.option(
            "--optimize",
            is_flag=True,
            hidden=exporting,
            help="Also optimize the frozen graph, as `tfg optimize` does.",
        ),
        skip_option,
        click.option(
            "--state-as-io",
            is_flag=True,
            help="Turn each variable that the model updates into an extra input and an extra "
            "output.",
        ),
        click.option(
            "--raw-features",
            is_flag=True,
            help="Replace each input of serialized tf.Examples with one input for each feature.",
        ),
        check_option,
        feed_option,
    )


def require_check_for_feeds(job: Mapping[str, Any]) -> None:
    """Refuse `--feed` in a command that runs the model only for `--check`."""
    if job["feeds"] and not job["check"]:
        raise click.UsageError("--feed can only be used with --check")
