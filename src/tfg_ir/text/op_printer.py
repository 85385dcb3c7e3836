"""Printing what all operations have in common: operands, regions and the generic form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from tfg_ir.ir.attributes import Attribute, StringAttr
from tfg_ir.ir.blocks import Block, Region
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import FunctionType
from tfg_ir.ir.values import Value
from tfg_ir.text import syntax
from tfg_ir.text.attribute_printer import GAP, AttributePrinter
from tfg_ir.text.dense_printer import hex_encoder, plain_hex, tensor_chunks
from tfg_ir.text.location_printer import Locations
from tfg_ir.text.naming import ValueNames
from tfg_ir.text.strings import quote, to_bytes


def format_types(values: Iterable[Value]) -> str:
    return ", ".join([value.type.text for value in values])


def format_signature(operands: Iterable[Value], results: Iterable[Value]) -> str:
    return FunctionType([value.type for value in operands], [value.type for value in results]).text


def all_attributes(op: Operation) -> dict[str, Attribute]:
    """Return the attributes, with those that the operation holds in slots."""
    entries = dict(op.attributes.entries)
    for slot, key in syntax.slot_attributes(op.kind).items():
        if value := getattr(op, slot):
            entries[key] = StringAttr(value)
    return entries


class Style(NamedTuple):
    generic: bool
    debug_info: bool
    elide: bool
    as_upstream: bool


class OpPrinter(AttributePrinter):
    def __init__(self, root: Operation, sink: Callable[[bytes], object], style: Style) -> None:
        super().__init__()
        self.generic = style.generic
        self.names = ValueNames(root, style.generic, style.as_upstream)
        self.locations = Locations(root, style.generic) if style.debug_info else None
        self.indent = ""
        self.default_dialect = "builtin" if syntax.family(root.kind) in syntax.CONTAINERS else "tfg"
        self._sink = sink
        self._elide = style.elide
        self.pieces: list[str] = []
        self.write = self.pieces.append

    def flush(self) -> None:
        """Send out what has been written, with the large tensors in their gaps."""
        text = to_bytes("".join(self.pieces))
        first, *rest = text.split(GAP.encode()) if self.postponed else [text]
        self.pieces.clear()
        self._sink(first)
        to_hex = plain_hex if self._elide else hex_encoder(self.postponed)
        for tensor, after in zip(self.postponed, rest, strict=True):
            for chunk in [syntax.ELIDED.encode()] if self._elide else tensor_chunks(tensor, to_hex):
                self._sink(chunk)
            self._sink(after)
        self.postponed.clear()

    def operations(self, block: Block) -> None:
        """Write each on a line of its own."""
        raise NotImplementedError

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.names.__getitem__, values))

    def optional_dictionary(self, entries: Mapping[str, Attribute], before: str = " ") -> str:
        return before + self.dictionary(entries) if entries else ""

    def region(self, region: Region, dialect: str, show_arguments: bool = True) -> None:
        """Write a region. `dialect` is the one whose ops need no prefix inside; none in the generic
        form."""
        outer = self.indent, self.default_dialect
        self.write("{\n")
        for index, block in enumerate(region.blocks):
            is_labelled = block.arguments if show_arguments else False
            if index or is_labelled or (not dialect and block.first is None):
                self._label(block, index)
            self.indent, self.default_dialect = self.indent + "  ", dialect
            self.operations(block)
            self.indent, self.default_dialect = outer
        self.write(self.indent + "}")

    def _label(self, block: Block, index: int) -> None:
        arguments = ", ".join(
            f"{self.names[argument]}: {argument.type.text}"
            + (self.locations.spelled(argument.location) if self.locations else "")
            for argument in block.arguments
        )
        remark = "  // no predecessors" if index else ""
        self.write(f"{self.indent}^bb{index}{arguments and f'({arguments})'}:{remark}\n")

    def generic_form(self, op: Operation) -> None:
        entries, operands = all_attributes(op), op.operands
        if sizes := syntax.segment_sizes(op):
            entries.setdefault(syntax.SEGMENT_SIZES, sizes)
        properties = {n: entries.pop(n) for n in syntax.property_names(op.kind) if n in entries}
        self.write(f"{quote(op.kind.full_name)}({self.values(operands)})")
        if properties:
            self.write(f" <{self.dictionary(properties)}>")
        for index, region in enumerate(op.regions):
            self.write(", " if index else " (")
            self.region(region, dialect="")
        if op.regions:
            self.write(")")
        self.write(
            f"{self.optional_dictionary(entries)} : {format_signature(operands, op.results)}"
        )
