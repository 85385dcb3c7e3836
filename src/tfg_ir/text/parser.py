"""Text to a module.

Nearly every line of a model is a node just as the printer writes it. Those are read with one
regular expression and a cache; all else, and every error, goes through the general rules.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from tfg_ir.dialect.graphs import Module
from tfg_ir.ir.attributes import DictAttr
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.locations import FileLocation, Source, SourceLocation
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.ir.types import CONTROL, Type
from tfg_ir.ir.values import Value
from tfg_ir.ops.registry import Registry
from tfg_ir.text import syntax
from tfg_ir.text.custom_parser import has_node_syntax, node_types, parse_custom_form
from tfg_ir.text.literals import plain_decimals
from tfg_ir.text.op_parser import OpParser
from tfg_ir.text.scopes import Reference
from tfg_ir.text.strings import VALUE_NAME

_NAME = r"(%[A-Za-z_][A-Za-z0-9_$.\-]*+)"
_PLAIN_STRING = r'"([ !#-\[\]-~]++)"'
_OPERANDS = r"([%#A-Za-z0-9_$.\-, ]++)"
_NEXT_LINE = r"\r?\n *+(?=[%}])"
# An empty alternative is quicker than `?` on a group.
_NODE = re.compile(
    rf"(?:{_NAME}(?:, |:([1-9][0-9]{{0,8}}), )|){_NAME} = ([A-Za-z_][A-Za-z0-9_]*+)"
    rf"(?:\({_OPERANDS}\)|)(?: \[{_OPERANDS}\]|)"
    rf"(?: device\({_PLAIN_STRING}\)|)(?: name\({_PLAIN_STRING}\)|)"
    rf"(.{{0,300}}+(?:{_NEXT_LINE}|))"
)
_TOKEN, _KIND, _INPUTS, _CONTROLS, _TAIL = 3, 4, 5, 6, 9
_TAIL_START = re.compile(rf" [{{:]| loc\(|{_NEXT_LINE}")
_CONSTANT = re.compile(
    rf"( \{{dtype = \w++, value = dense<)(?=[-0-9\[])([^>]++)(> : .{{0,300}}+){_NEXT_LINE}"
)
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


_Tail = tuple[DictAttr, Sequence[Type], Sequence[Type]]
"""The attributes, input types and output types after a node's name. Many nodes share theirs."""


class _Parser(OpParser):
    def __init__(self, source: Source, registry: Registry, allow_unregistered: bool) -> None:
        super().__init__(source, registry, allow_unregistered)
        self._node_kinds: dict[str, OpKind] = {}
        self._tails: dict[str, _Tail] = {}
        self._constants: dict[tuple[str, ...], tuple[Tensor, _Tail]] = {}
        """An example of each tail that differs from others only in a tensor's values."""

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
        text, source, match = self.text, self.source, _NODE.match
        kinds, tails, new_tuple = self._node_kinds, self._tails, tuple.__new__
        values, forward = self.scopes.values, self.scopes.forward_references
        position, nodes = self.position, []
        inputs: Sequence[Value] | None
        controls: Sequence[Value] | None
        end: int | None
        while True:  # CPython 3.11 specializes a function's code only in a loop of this form
            if (found := match(text, position)) is None:
                break
            first, count, token, word, data, control_text, device, name, rest = found.groups("")
            kind = kinds.get(word) or self._node_kind(word)
            if kind is None:
                break
            tail, end = tails.get(rest), found.end()
            if tail is None:
                tail, end = self._constant_tail(found) or self._new_tail(found)
                if tail is None:
                    break
            attributes, input_types, output_types = tail
            if len(output_types) != (int(count) if count else 1 if first else 0):
                break

            # Most nodes read one or two values that are already defined.
            inputs = None if data or input_types else ()
            if len(input_types) == 1:
                if (only := values.get(data)) and only.type is input_types[0]:
                    inputs = (only,)
            elif len(input_types) == 2:
                one, _, other = data.partition(", ")
                left, right = values.get(one), values.get(other)
                if left and right and left.type is input_types[0] and right.type is input_types[1]:
                    inputs = left, right
            if inputs is None:
                inputs = self._operands(data, input_types, found.start(_INPUTS))
            controls = self._controls(control_text, found.start(_CONTROLS)) if control_text else ()
            if inputs is None or controls is None:
                break

            op = Operation(kind, inputs, output_types, attributes, name, device, controls)
            op.location = new_tuple(SourceLocation, (source, found.start(_KIND)))
            nodes.append(op)
            if (
                count
                or (forward and (first in forward or token in forward))
                or (first and values.setdefault(first, op.outputs[0]) is not op.outputs[0])
            ):
                self._define_results(found, op)
            elif (control := op.control) and values.setdefault(token, control) is not control:
                self.scopes.define(Reference(token, found.start(_TOKEN)), [op.token])
            if end is None:
                self.trailing_location(op)
                end = self.position
            position = end
        block.extend(nodes)
        if position != self.position:
            self.advance(position)

    def _define_results(self, found: re.Match[str], op: Operation) -> None:
        if op.outputs:
            self.scopes.define(Reference(found[1], found.start()), op.outputs)
        self.scopes.define(Reference(found[_TOKEN], found.start(_TOKEN)), [op.token])

    def _node_kind(self, word: str) -> OpKind | None:
        kind = self.registry.kind(word)
        if not has_node_syntax(syntax.family(kind)):
            return None
        self._node_kinds[word] = kind
        return kind

    def _constant_tail(self, found: re.Match[str]) -> tuple[_Tail, int] | None:
        """Return the tail of a constant that is like an earlier one, and where the next line
        starts."""
        constant = _CONSTANT.match(self.text, found.start(_TAIL))
        if constant is None:
            return None
        before, literal, after = constant.groups()
        example = self._constants.get((before, after))
        if example is None:
            return None
        like, (attributes, input_types, output_types) = example
        tensor = plain_decimals(literal, like.dtype, like.shape)
        if tensor is None:
            return None
        tail = DictAttr({**attributes.entries, "value": tensor}), input_types, output_types
        if literal[0] != "[" and found.end() == constant.end() and "\n" in found[_TAIL]:
            self._tails[found[_TAIL]] = tail
        return tail, constant.end()

    def _new_tail(self, found: re.Match[str]) -> tuple[_Tail | None, None]:
        """Parse a tail by the general rules, which leave the position after it."""
        start, text = found.start(_TAIL), self.text
        if not _TAIL_START.match(text, start):
            return None, None
        self.advance(start)
        attributes = self.optional_dictionary()
        input_types, output_types = node_types(self)
        has_slots = any(key in attributes for key in syntax.KEYWORD_ATTRIBUTES.values())
        if has_slots or CONTROL in input_types:
            return None, None
        tail = attributes, input_types, output_types or ()
        if self.position == found.end() and "\n" in found[_TAIL]:
            self._tails[found[_TAIL]] = tail
        constant, tensor = _CONSTANT.match(text, start), attributes.typed("value", Tensor)
        if constant and tensor and self.position == constant.end():
            self._constants[constant.group(1, 3)] = tensor, tail
        return tail, None

    def _controls(self, text: str, start: int) -> list[Value] | None:
        return self._operands(text, [CONTROL] * (text.count(",") + 1), start)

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
