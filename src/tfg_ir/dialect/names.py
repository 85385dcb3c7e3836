"""Names of nodes and tensors, in the forms in which a caller may give them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from tfg_ir.errors import EditError

Names: TypeAlias = str | Iterable[str]
"""One name, or several."""

Tensors: TypeAlias = Mapping[str, str] | Iterable[str]
"""Names of tensors, with or without keys."""


def listed(names: Names | None) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)


def keyed(tensors: Tensors | None) -> list[tuple[str | None, str]]:
    """Return each name with its key, from a mapping or from `KEY=NAME`; `None` if it has none."""
    if isinstance(tensors, Mapping):
        return list(tensors.items())
    return [(key or None, name) for key, _, name in (n.rpartition("=") for n in listed(tensors))]


def node_name(name: str) -> str:
    """Return the node of `node`, `node:1` or `^node`."""
    return split_tensor_name(name.removeprefix("^"))[0]


def split_tensor_name(name: str) -> tuple[str, int]:
    """Split `node:1` into its node and index; `node` means `node:0`."""
    node, colon, index = name.rpartition(":")
    if colon and index.isascii() and index.isdigit() and len(index) < 19:
        return node, int(index)
    return name, 0


NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/>]*")


def check_node_name(name: str) -> None:
    if not isinstance(name, str) or not NODE_NAME.fullmatch(name):
        raise EditError(
            f"{name!r} cannot name a node: TensorFlow takes letters, digits and . _ - / >,"
            " and first a letter, a digit or a dot"
        )


def qualified_name(node: str, function: str | None) -> str:
    """Return `node`, or `node@function`."""
    return node if function is None else f"{node}@{function}"


def argument_name(text: str) -> str:
    """Return a name like the text that a function's argument or result may have. The rule is
    stricter than for nodes: `[a-z][a-z0-9_]*`."""
    name = re.sub("[^a-z0-9]", "_", text.lower())
    return name if name[:1].isalpha() else f"value{name}"
