"""Graphs and functions that a node carries as serialized bytes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tfg_ir.codec.attributes import decode_attribute
from tfg_ir.dialect.names import qualified_name
from tfg_ir.errors import Error, LimitError
from tfg_ir.ir.attributes import Attribute, DictAttr, StringAttr, attributes_in
from tfg_ir.ir.tensors import Tensor
from tfg_ir.limits import MAX_NESTING
from tfg_ir.ops.registry import standard_op_names
from tfg_ir.proto import Message, parse

# A node's `op` field: its tag, its length and the start of a name.
_OP_FIELD = re.compile(rb"\x12[\x02-\x7f][A-Z_]")


class HiddenNode(NamedTuple):
    path: tuple[str, ...]
    """Its name, after those of the hidden nodes that carry it."""
    op: str
    attributes: DictAttr
    is_call: bool


def hidden_nodes(attributes: DictAttr, path: tuple[str, ...] = ()) -> Iterator[HiddenNode]:
    """Yield the nodes of each `GraphDef` or `FunctionDef` among the strings of these attributes."""
    if len(path) > MAX_NESTING:
        raise LimitError(f"serialized graphs are nested more than {MAX_NESTING} deep")
    for data in filter(_OP_FIELD.search, _strings(attributes)):
        bodies = _bodies(data)
        functions = {function for function, _ in bodies}
        for function, nodes in bodies:
            for node in nodes:
                inner, decoded = (*path, qualified_name(node.name, function)), _attributes(node)
                yield HiddenNode(inner, node.op, decoded, node.op in functions)
                yield from hidden_nodes(decoded, inner)


def _strings(attributes: DictAttr) -> Iterator[bytes]:
    for attribute in attributes_in(attributes, Attribute):
        if isinstance(attribute, StringAttr):
            yield attribute.data
        elif isinstance(attribute, Tensor) and isinstance(attribute.data, tuple):
            yield from attribute.data


def _bodies(data: bytes) -> list[tuple[str | None, Message]]:
    """Return lists of nodes, each with the name of its function; none unless some op is
    TensorFlow's."""
    for kind in ("GraphDef", "FunctionDef"):
        with suppress(Error):
            proto = parse(kind, data)
            functions = proto.library.function if kind == "GraphDef" else [proto]
            found = [(None, proto.node)] if kind == "GraphDef" else []
            found += [(function.signature.name, function.node_def) for function in functions]
            if any(node.op in standard_op_names() for _, nodes in found for node in nodes):
                return [*found]
    return []


def _attributes(node: Message) -> DictAttr:
    entries = {}
    for name in sorted(node.attr):
        with suppress(Error):
            entries[name] = decode_attribute(node.attr[name])
    return DictAttr(entries)
