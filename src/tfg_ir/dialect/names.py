"""Names of nodes and tensors, in the forms in which a caller may give them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from tfg_ir.dialect.graphs import Graph, split_tensor_name
from tfg_ir.ir.types import OPAQUE
from tfg_ir.ir.values import Value
from tfg_ir.limits import MAX_RESULTS

Names: TypeAlias = str | Iterable[str]
"""One name, or several."""

Tensors: TypeAlias = Mapping[str, str] | Iterable[str]
"""Names of tensors, with or without keys."""


def listed(names: Names | None) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)


def node_name(name: str) -> str:
    """The node of `node`, `node:1` or `^node`."""
    return split_tensor_name(name.removeprefix("^"))[0]


def find_tensor(graph: Graph, name: str) -> Value:
    """Of an op with no definition only the outputs that are read are known, so this may add it."""
    node, index = split_tensor_name(name)
    op = graph[node]
    while op.kind.definition is None and len(op.outputs) <= index < MAX_RESULTS:
        op.add_output(OPAQUE)
    return graph.tensor(name)
