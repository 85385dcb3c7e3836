"""Nodes that other nodes refer to by name, without an edge."""

from __future__ import annotations

from tfg_ir.dialect import colocation
from tfg_ir.dialect.kinds import EXTRA_PREFIX
from tfg_ir.ir.attributes import StringAttr, attributes_in
from tfg_ir.ir.operations import Operation


def mentioned_names(root: Operation) -> set[str]:
    """Return every string in an attribute that could be a node's name, as those in `_class` are."""
    dictionaries = {id(op.attributes): op.attributes for op in root.walk()}
    return {
        attribute.value.removeprefix(colocation.PREFIX)
        for dictionary in dictionaries.values()
        for key, value in dictionary.entries.items()
        if not key.startswith(EXTRA_PREFIX)
        for attribute in attributes_in(value, StringAttr)
        if attribute.data
    }
