"""The `--feed` option."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import click

from tfg_ir.errors import FormatError, listing

_RANDOM = "random:"
_SHAPE = re.compile(r"([0-9]{1,18}([x,][0-9]{1,18})*)?")
_BARE_SHAPE = re.compile(r"[0-9]{1,18}(x[0-9]{1,18})+")


def parse_feeds(items: tuple[str, ...]) -> dict[str, Any]:
    feeds = {}
    for item in items:
        for name, value in _parse_item(item).items():
            if name in feeds:
                raise click.BadParameter(f"{name!r} is fed twice", param_hint="--feed")
            feeds[name] = value
    return feeds


def _parse_item(item: str) -> dict[str, Any]:
    """Return the one feed of `NAME=VALUE`, or all those of a file."""
    from tfg_ir.runtime.feeds import FromFile

    name, equals, text = item.partition("=")
    if name and equals:
        return {name: _parse_value(name, text)}
    if equals or not item.lower().endswith((".npz", ".json")):
        raise click.BadParameter(
            f"{item!r} is not NAME=VALUE, FILE.npz or FILE.json", param_hint="--feed"
        )
    values = _read_archive(item) if item.lower().endswith(".npz") else _read_json(item)
    if not isinstance(values, dict):
        raise FormatError(
            "this is not a JSON object that maps input names to values; to feed one input, write "
            f"NAME={item}",
            file=item,
        )
    return {key: FromFile(item, value) for key, value in values.items()}


def _parse_value(name: str, text: str) -> Any:
    from tfg_ir.runtime.arrays import parse_literal
    from tfg_ir.runtime.feeds import FromFile, RandomFill, Text

    if text.startswith("@"):
        return Path(text[1:]).read_bytes()
    if text.lower().endswith(".npy"):
        return _read_array(text)
    if text.lower().endswith(".json"):
        return FromFile(text, _read_json(text), may_hold_several=True)
    if text.lower().endswith(".npz"):
        return FromFile(text, _read_archive(text, name)[name])
    if text.startswith(_RANDOM) or _BARE_SHAPE.fullmatch(text):
        sizes = text.removeprefix(_RANDOM)
        if not _SHAPE.fullmatch(sizes):
            raise click.BadParameter(
                f"{sizes!r} is not a shape such as 1x28x28", param_hint="--feed"
            )
        return RandomFill(tuple(map(int, re.findall("[0-9]+", sizes))))
    return Text(text, parse_literal(text))


def _read_json(path: str) -> Any:
    import json

    try:
        value = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise FormatError(f"not valid JSON: {error}", file=path) from None
    if value is None:
        raise FormatError("it must hold a number, a string, a list or an object", file=path)
    return value


def _read_archive(path: str, wanted: str | None = None) -> dict[str, Any]:
    """Return the arrays of an `.npz` file. For a `wanted` input, return just the array of that
    name or the only one, under that name."""
    from tfg_ir.reports.archive_readers import read_archive

    arrays = read_archive(path)
    if arrays is None:
        raise FormatError("this is not a .npz file", file=path)
    if wanted is None:
        return {name: array.numpy() for name, array in arrays.items()}
    if wanted not in arrays and len(arrays) != 1:
        raise FormatError(f"it has no array {wanted!r}, but only: {listing(arrays, 20)}", file=path)
    return {wanted: arrays[wanted if wanted in arrays else next(iter(arrays))].numpy()}


def _read_array(path: str) -> Any:
    import numpy as np

    try:
        # Mapping it checks the size that the header declares, and never unpickles.
        return np.array(np.lib.format.open_memmap(path, "r"))
    except OSError:
        raise
    except Exception as error:  # NumPy reads the header with Python's own parser
        raise FormatError(f"not an .npy file of numbers or strings: {error}", file=path) from None


feed_option = click.option(
    "--feed",
    "feeds",
    multiple=True,
    metavar="NAME=VALUE",
    callback=lambda context, option, items: parse_feeds(items),
    help="Feed a value to an input, named by its signature key or its tensor. VALUE is a .npy, "
    ".npz, "
    '.json or image file; a literal such as 0.5, [1,2], or {"age":30} for a tf.Example; @FILE for '
    "the bytes of a file; or random or random:1x28x28. A .npz or .json file without NAME= feeds "
    "several inputs by name.",
)
