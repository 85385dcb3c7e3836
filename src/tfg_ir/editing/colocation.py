"""`_class`, by which a node asks to share a device with others that it names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tfg_ir.dialect.graphs import Graph
from tfg_ir.ir.attributes import ArrayAttr, Attribute, StringAttr
from tfg_ir.ir.operations import COLOCATIONS, Operation

_PREFIX = "loc:@"


def _entries(op: Operation) -> tuple[Attribute, ...]:
    listed = op.attributes.typed("_class", ArrayAttr)
    return listed.items if listed else ()


class Colocations:
    """Who names whom. The graph is scanned once, and again only if others have set `_class`."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._followers: dict[Attribute, dict[Operation, None]] = {}
        self._changes_seen = -1

    def rename(self, names: Mapping[str, str | None]) -> None:
        """Make entries follow their nodes to new names, or go where the new name is `None`."""
        self._refresh()
        changes: dict[Attribute, Attribute | None] = {
            StringAttr(_PREFIX + old): None if new is None else StringAttr(_PREFIX + new)
            for old, new in names.items()
        }
        for op in {op: None for old in changes for op in self._followers.pop(old, ())}:
            self._set(op, (changes.get(entry, entry) for entry in _entries(op)))

    def inherit(self, heir: Operation, op: Operation) -> None:
        if _entries(op):
            self._refresh()
            self._set(heir, (*_entries(heir), *_entries(op)))

    def _set(self, op: Operation, entries: Iterable[Attribute | None]) -> None:
        kept = [entry for entry in dict.fromkeys(entries) if entry is not None]
        op.attributes = op.attributes.updated({"_class": ArrayAttr(kept) if kept else None})
        self._enter(op)

    def _enter(self, op: Operation) -> None:
        for entry in _entries(op):
            self._followers.setdefault(entry, {})[op] = None

    def _refresh(self) -> None:
        if self._changes_seen != COLOCATIONS.changes:
            self._changes_seen, self._followers = COLOCATIONS.changes, {}
            for op in self._graph.regions[0].walk():
                self._enter(op)
