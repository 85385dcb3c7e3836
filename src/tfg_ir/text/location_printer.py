"""The text of locations, each of which gets an alias."""

from __future__ import annotations

from dataclasses import dataclass

from tfg_ir.ir.attributes import Attribute
from tfg_ir.ir.locations import (
    CallSiteLocation,
    FileLocation,
    FusedLocation,
    Location,
    NameLocation,
    SourceLocation,
)
from tfg_ir.ir.operations import Operation
from tfg_ir.text.attribute_printer import GAP, AttributePrinter
from tfg_ir.text.strings import quote


@dataclass(slots=True, eq=False)
class _Entry:
    parts: tuple[str | _Entry, ...]
    depth: int
    alias: str = ""
    is_early: bool = False
    """Whether it is defined above the module, as those of arguments must be."""

    @property
    def text(self) -> str:
        return "".join(part if isinstance(part, str) else part.alias for part in self.parts)

    def make_early(self) -> None:
        if not self.is_early:
            self.is_early = True
            for part in self.parts:
                if isinstance(part, _Entry):
                    part.make_early()


class Locations:
    def __init__(self, root: Operation, generic: bool) -> None:
        self._entries: dict[tuple[str | _Entry, ...], _Entry] = {}
        self._by_identity: dict[int, _Entry] = {}
        self._collect(root, generic)
        self._ordered = sorted(self._entries.values(), key=lambda entry: entry.depth)
        for number, entry in enumerate(self._ordered):
            entry.alias = f"#loc{number or ''}"

    def reference(self, location: Location) -> str:
        return f" loc({self._by_identity[id(location)].alias})"

    def spelled(self, location: Location) -> str:
        entry = self._by_identity.get(id(location))
        return "" if entry is None else f" loc({entry.text})"

    def definitions(self, early: bool) -> list[str]:
        return [f"{e.alias} = loc({e.text})\n" for e in self._ordered if e.is_early == early]

    def _collect(self, op: Operation, generic: bool) -> None:
        self._entry(op.location)
        shows_arguments = generic or op.kind.full_name != "tfg.func"
        for region in op.regions:
            for block in region.blocks:
                for argument in block.arguments if shows_arguments else ():
                    self._entry(argument.location).make_early()
                for inner in block.ops():
                    self._collect(inner, generic)

    def _entry(self, location: Location) -> _Entry:
        entry = self._by_identity.get(id(location))
        if entry is None:
            parts = self._parts(location)
            depth = 1 + max((part.depth for part in parts if isinstance(part, _Entry)), default=0)
            entry = self._entries.setdefault(parts, _Entry(parts, depth))
            self._by_identity[id(location)] = entry
        return entry

    def _parts(self, location: Location) -> tuple[str | _Entry, ...]:
        match location:
            case SourceLocation(source, offset):
                return self._parts(FileLocation(source.name, *source.position(offset)))
            case FileLocation(file, line, column):
                return (f"{quote(file)}:{line}:{column}",)
            case NameLocation(name, None):
                return (quote(name),)
            case NameLocation(name, child):
                return quote(name), "(", self._entry(child), ")"
            case CallSiteLocation(callee, caller):
                return "callsite(", self._entry(callee), " at ", self._entry(caller), ")"
            case FusedLocation(members, metadata):
                listed = [part for member in members for part in (", ", self._entry(member))]
                return "fused", _format_metadata(metadata), "[", *listed[1:], "]"
        return ("unknown",)


def _format_metadata(metadata: object) -> str:
    text = AttributePrinter().format(metadata) if isinstance(metadata, Attribute) else ""
    return f"<{text}>" if text and GAP not in text else ""
