"""Text to a module.

Nearly every line of a model is a node just as the printer writes it. Those are read with one
regular expression and a cache; all else, and every error, goes through the general rules.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from tfg_ir.dialect.graphs import Module
from tfg_ir.ir.attributes import DictAttr
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.locations import FileLocation, Source, SourceLocation
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.ir.types import CONTROL, Type
from tfg_ir.ir.values import Value
from tfg_ir.ops.registry import Registry
from tfg_ir.text import syntax
from tfg_ir.text.custom_parser import has_node_syntax, node_types, parse_custom_form
from tfg_ir.text.op_parser import OpParser
from tfg_ir.text.scopes import Reference
from tfg_ir.text.strings import VALUE_NAME

_PLAIN_STRING = r'"([ !#-\[\]-~]++)"'
_OPERANDS = r"([%#A-Za-z0-9_$.\-, ]++)"
_NEXT_LINE = r"\r?\n *+(?=[%}])"
_NODE = re.compile(
    rf"(?:({VALUE_NAME})(?::([1-9][0-9]{{0,8}}))?, )?({VALUE_NAME}) = ([A-Za-z_][A-Za-z0-9_]*+)"
    rf"(?:\({_OPERANDS}\))?+(?: \[{_OPERANDS}\])?+"
    rf"(?: device\({_PLAIN_STRING}\))?+(?: name\({_PLAIN_STRING}\))?+"
    rf"(?=(?: [{{:]| loc\(|{_NEXT_LINE}))()(?:(.{{0,300}}+){_NEXT_LINE})?"
)
_KIND_GROUP, _TAIL_START_GROUP = 4, 9
_is_operand = re.compile(rf"{VALUE_NAME}(?:#[1-9][0-9]{{0,8}})?").fullmatch


def parse(
    text: str,
    name: str = "<string>",
    *,
    first_line: int = 1,
    registry: Registry | None = None,
    allow_unregistered_dialect: bool = False,
) -> Module:
    """Read the custom or the generic form. Raises `ParseError`, and does not verify."""
    source = Source(name, text, first_line)
    with bulk_allocation():
        return _Parser(source, registry or Registry(), allow_unregistered_dialect).module()


class _Tail(NamedTuple):
    """What follows a node's name. Most nodes share theirs with many others."""

    attributes: DictAttr
    input_types: Sequence[Type]
    output_types: Sequence[Type]


class _Parser(OpParser):
    def __init__(self, source: Source, registry: Registry, allow_unregistered: bool) -> None:
        super().__init__(source, registry, allow_unregistered)
        self._node_kinds: dict[str, OpKind] = {}
        self._tails: dict[str, _Tail] = {}

    def module(self) -> Module:
        implicit = Module()
        implicit.location = FileLocation(self.source.name, 0, 0)
        while first := self.peek():
            if first in "#!":
                self.alias_definition()
            else:
                implicit.body.append(self.operation(parse_custom_form))
        self.scopes.require_defined(since=0)
        self.resolve_locations()
        only = implicit.body.first
        if isinstance(only, Module) and only.next is None:
            only.detach()
            return only
        return implicit

    def operations(self, block: Block) -> None:
        while True:
            if self.default_dialect == "tfg":
                self._usual_nodes(block)
            if self.peek() in ("}", "^", ""):
                return
            block.append(self.operation(parse_custom_form))

    def _usual_nodes(self, block: Block) -> None:
        """Read nodes for as long as they look as printed, and stop before one that does not."""
        text, source, match, append = self.text, self.source, _NODE.match, block.append
        kinds, tails, new_tuple = self._node_kinds, self._tails, tuple.__new__
        values, awaited = self.scopes.values, self.scopes.awaited
        position = self.position
        while found := match(text, position):
            first, count, token, word, data, waits, device, name, _, tail_text = found.groups("")
            kind = kinds.get(word) or self._node_kind(word)
            tail = tails.get(tail_text)
            is_cached = tail is not None and found.lastindex != _TAIL_START_GROUP
            if kind is None or not (is_cached or (tail := self._tail(found, tail_text))):
                break
            attributes, input_types, output_types = tail  # type: ignore[misc]
            if len(output_types) != (int(count) if count else 1 if first else 0):
                break

            inputs: Sequence[Value] | None = ()
            controls: Sequence[Value] | None = ()
            if data or input_types:
                inputs = self._operands(data, input_types, found.start(5))
            if waits:
                controls = self._operands(waits, [CONTROL] * (waits.count(",") + 1), found.start(6))
            if inputs is None or controls is None:
                break

            op = Operation(kind, inputs, output_types, attributes, name, device, controls)
            op.location = new_tuple(SourceLocation, (source, found.start(_KIND_GROUP)))
            append(op)
            if count or awaited or first in values or token in values or first == token:
                if first:
                    self.scopes.define(Reference(first, position), op.outputs)
                self.scopes.define(Reference(token, found.start(3)), [op.token])
            else:
                if first:
                    values[first] = op.outputs[0]
                values[token] = op.control  # type: ignore[assignment]
            if is_cached:
                position = found.end()
            else:
                self.trailing_location(op)
                position = self.position
        if position != self.position:
            self.advance(position)

    def _node_kind(self, word: str) -> OpKind | None:
        kind = self.registry.kind(word)
        if not has_node_syntax(syntax.family(kind)):
            return None
        self._node_kinds[word] = kind
        return kind

    def _tail(self, found: re.Match[str], text: str) -> _Tail | None:
        start = found.start(_TAIL_START_GROUP)
        self.advance(start)
        self.alias_growth = 0
        attributes = self.optional_dictionary()
        input_types, output_types = node_types(self)
        is_unusual = CONTROL in input_types or not attributes.entries.keys().isdisjoint(
            syntax.KEYWORD_ATTRIBUTES.values()
        )
        if is_unusual:
            return None
        tail = _Tail(attributes, input_types, output_types or ())
        if self.token_end == start + len(text.rstrip("\r")):
            self._tails[text] = tail
        return tail

    def _operands(self, text: str, types: Sequence[Type], start: int) -> list[Value] | None:
        names, values = text.split(", "), self.scopes.values
        if len(names) != len(types):
            return None
        operands = []
        for name, type_ in zip(names, types):
            value = values.get(name)
            if value is None or value.type is not type_:
                spelled = name.removesuffix("#0")
                if not _is_operand(spelled):
                    return None
                value = self.scopes.use(Reference(spelled, start), type_)
            operands.append(value)
            start += len(name) + 2
        return operands
