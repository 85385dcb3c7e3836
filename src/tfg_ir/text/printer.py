"""An operation to text, byte for byte as upstream prints it wherever that reads back."""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from typing import Protocol

from tfg_ir.dialect.kinds import MODULE
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.ir.types import CONTROL
from tfg_ir.text import syntax
from tfg_ir.text.custom_printer import FORMS, format_keywords
from tfg_ir.text.dense_printer import format_in_bulk
from tfg_ir.text.op_printer import OpPrinter, Style, format_types
from tfg_ir.text.strings import is_identifier, quote_name, to_str

_BATCH = 4096
_is_type_name = re.compile(r"[su]?i[0-9]+").fullmatch


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


def to_text(
    op: Operation, *, generic: bool = False, debug_info: bool = False, elide: bool = False
) -> str:
    """Return an operation's text. With `elide`, large tensors are left out, and the text cannot be
    parsed."""
    buffer = io.BytesIO()
    write_text(op, buffer, generic=generic, debug_info=debug_info, elide=elide)
    return to_str(buffer.getvalue())


def write_text(
    op: Operation,
    stream: Writable,
    *,
    generic: bool = False,
    debug_info: bool = False,
    elide: bool = False,
    as_upstream: bool = False,
) -> None:
    """Stream the text as UTF-8. That of a module ends in a newline.

    With `as_upstream`, control tokens have upstream's names even where it cannot read them back.
    """
    with bulk_allocation():
        _Printer(op, stream.write, Style(generic, debug_info, elide, as_upstream)).document(op)


class _Printer(OpPrinter):
    def __init__(self, root: Operation, sink: Callable[[bytes], object], style: Style) -> None:
        super().__init__(root, sink, style)
        self._node_names: dict[str, dict[OpKind, str]] = {"": {}, "builtin": {}, "tfg": {}}

    def document(self, op: Operation) -> None:
        if self.locations:
            self.write("".join(self.locations.definitions(early=True)))
        self._operation(op)
        if op.kind is MODULE or self.locations:
            self.write("\n")
        if self.locations:
            self.write("".join(self.locations.definitions(early=False)))
        self.flush()

    def operations(self, block: Block) -> None:
        ops, indent, pieces = block.ops(), self.indent, self.pieces
        is_plain = not (self.generic or self.locations)
        for start in range(0, len(ops), _BATCH):
            batch = ops[start : start + _BATCH]
            self.prepared = format_in_bulk([op.attributes.entries.get("value") for op in batch])
            for op in batch:
                if is_plain and (text := self._node(op)):
                    pieces += indent, text, "\n"
                else:
                    self.write(indent)
                    self._operation(op)
                    self.write("\n")
            self.flush()

    def _operation(self, op: Operation) -> None:
        form = None if self.generic else FORMS.get(syntax.family(op.kind))
        if not self.generic and (text := self._node(op)):
            self.write(text)
        elif form and form.fits(op):
            self.write(self.names.definition(op) + self._op_name(op.kind))
            form.write(self, op)
        else:
            self.write(self.names.definition(op))
            self.generic_form(op)
        if self.locations:
            self.write(self.locations.reference(op.location))

    def _op_name(self, kind: OpKind) -> str:
        is_implied = kind.dialect == self.default_dialect and "." not in kind.name
        return kind.name if is_implied else kind.full_name

    def _node_name(self, kind: OpKind) -> str:
        """Return the op's name in a node's syntax, or nothing if it cannot take that syntax."""
        name = self._op_name(kind)
        is_node = kind.dialect == "tfg" and syntax.family(kind) not in FORMS
        return name if is_node and is_identifier(name) and not _is_type_name(name) else ""

    def _node(self, op: Operation) -> str | None:
        """Return the text of a TensorFlow node, unless it is something else, or malformed."""
        known, names = self._node_names[self.default_dialect], self.names
        word = known.get(op.kind)
        if word is None:
            word = known[op.kind] = self._node_name(op.kind)
        control, inputs, outputs, name = op.control, op.inputs, op.outputs, op.name
        if not word or control is None or op.regions:
            return None

        if len(inputs) == 1:
            operands, types = f"({names[inputs[0]]})", inputs[0].type.text
        elif len(inputs) == 2:
            left, right = inputs[0], inputs[1]
            operands = f"({names[left]}, {names[right]})"
            types = f"{left.type.text}, {right.type.text}"
        elif inputs:
            operands, types = f"({self.values(inputs)})", format_types(inputs)
        else:
            operands = types = ""
        if len(outputs) == 1:
            results = f"{names[outputs[0]]}, {names[control]} = "
            types = f" : ({types}) -> ({outputs[0].type.text})"
        elif not outputs and types.startswith("("):
            return None  # an input of function type would read as the signature
        else:
            results = names.definition(op)
            types = (
                f" : ({types}) -> ({format_types(outputs)})" if outputs else types and f" : {types}"
            )
        if "!" in types and CONTROL.text in types:
            return None

        if op.controls:
            if any(value.type is not CONTROL for value in op.controls):
                return None
            operands = f"{operands} [{self.values(op.controls)}]"
        attributes = op.attributes
        entries = attributes.printed or self.format(attributes) if attributes.entries else ""
        space = entries and " "
        if name and not (op.device or op.assigned_device):
            return f"{results}{word}{operands} name({quote_name(name)}){space}{entries}{types}"
        return f"{results}{word}{operands}{format_keywords(op)}{space}{entries}{types}"
