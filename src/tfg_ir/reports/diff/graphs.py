"""Nodes and functions as fields that say what they mean, and not how they were spelled."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tfg_ir.dialect.graphs import Function, Graph, Module, declared_name, function_name
from tfg_ir.dialect.kinds import EXTRA_PREFIX, GET_RESULT, MISSING, OUTPUT_NAMES, RETURN
from tfg_ir.formats.graphdef.extras import ATTR_PROTOS, bytes_in
from tfg_ir.ir.attributes import ArrayAttr, Attribute, DictAttr, FuncAttr, ShapeAttr, StringAttr
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value
from tfg_ir.reports.diff.alignment import FormerNames
from tfg_ir.reports.diff.changes import Fields, compare
from tfg_ir.reports.schema import Change

_SIGNATURE_PARTS = ("function_type", "arg_attrs", "res_attrs")
_UNORDERED = ("_class", ATTR_PROTOS)


def compare_modules(before: Module, after: Module, renamed: FormerNames) -> Iterator[Change]:
    """Yield what differs between two modules in which what corresponds has the same name."""
    yield from _compare_nodes(_Nodes(before.graph, renamed), _Nodes(after.graph, {}), None)
    old = {function.name: _Nodes(function, renamed) for function in before.functions}
    new = {function.name: _Nodes(function, {}) for function in after.functions}
    yield from compare("function", old, new, _Nodes.signature)
    for name in sorted(old.keys() & new.keys()):
        yield from _compare_nodes(old[name], new[name], name)


def _compare_nodes(before: _Nodes, after: _Nodes, function: str | None) -> Iterator[Change]:
    old, new = ({n: (side, op) for op, n in side.nodes()} for side in (before, after))
    return compare("node", old, new, lambda pair: pair[0].fields(pair[1]), function)


class _Nodes:
    """The nodes of a graph, by name. One in a region is `owner#0/name`, and one with no name is its
    op and a number."""

    def __init__(self, graph: Graph | None, renamed: FormerNames) -> None:
        self._graph, self._renamed = graph, renamed
        self._function = None if graph is None else function_name(graph)
        self._names: dict[Operation | Value, str] = {}
        self._attributes: dict[tuple[OpKind, int], Fields] = {}
        if graph is not None:
            self._name_all(graph.body, "")
        if isinstance(graph, Function):
            tokens = graph.body.arguments[1::2]
            for argument, token, declared in zip(
                graph.arguments, tokens, graph.argument_attributes
            ):
                self._names[argument] = self._names[token] = (
                    declared_name(declared) or argument.name
                )

    def _name_all(self, block: Block, prefix: str) -> None:
        self._names.update({argument: prefix + argument.name for argument in block.arguments})
        seen = Counter[str]()
        for op in block.ops():
            name = op.name or f"({op.kind.name})"
            seen[name] += 1
            self._names[op] = prefix + (name if seen[name] == 1 else f"{name}#{seen[name]}")
            for index, region in enumerate(op.regions):
                for inner in region.blocks:
                    self._name_all(inner, f"{self._names[op]}#{index}/")

    def nodes(self) -> Iterator[tuple[Operation, str]]:
        for op, name in self._names.items():
            if isinstance(op, Operation) and op.kind not in (GET_RESULT, MISSING, RETURN):
                yield op, name

    def fields(self, op: Operation) -> Fields:
        key = op.kind, id(op.attributes)
        if key not in self._attributes:
            self._attributes[key] = _attribute_fields(op.attributes, op.kind)
        return {
            "name": self._renamed.get((self._function, self._names[op]), self._names[op]),
            "op": op.kind.name,
            **{f"input {index}": self._edge(value) for index, value in enumerate(op.inputs)},
            "control inputs": frozenset(map(self._edge, op.controls)),
            "device": op.device or None,
            **self._attributes[key],
        }

    def signature(self) -> Fields:
        function = self._graph
        assert isinstance(function, Function)
        fields = {
            "name": self._renamed.get((function.name, ""), function.name),
            **_attribute_fields(function.attributes.without(*_SIGNATURE_PARTS)),
        }
        sides = (
            ("argument", function.arguments, function.argument_attributes),
            ("result", function.returned, function.result_attributes),
        )
        for side, values, attributes in sides:
            for index, (value, declared) in enumerate(zip(values, attributes)):
                source = f" = {self._edge(value)}" if side == "result" else ""
                dtype = f": {value.dtype.name}" if value.dtype and side == "argument" else ""
                fields[f"{side} {index}"] = declared_name(declared) + dtype + source
                for name in sorted(declared.entries.keys() - {"tfg.name"}):
                    fields[f"{side} {index} {name}"] = _normal(declared[name])
        fields["control results"] = frozenset(map(self._edge, function.terminator.controls))
        return fields

    def _edge(self, value: Value) -> str:
        op = value.op
        if op is None:
            return self._names.get(value, value.name)
        if op.kind is GET_RESULT and op.inputs and op.inputs[0].op in self._names:
            picked = f"{op.attrs.get('name')}:{op.attrs.get('number')}"
            return f"{self._names[op.inputs[0].op]}:{picked}"
        name = op.name if op.kind is MISSING else self._names.get(op, op.name)
        if value.is_control:
            return name
        if not op.kind.is_standard:
            spelled = op.attributes.typed(OUTPUT_NAMES, ArrayAttr)
            if spelled is not None and value.index < len(spelled.items):
                return f"{name}:{spelled.items[value.index].plain()}"
        return f"{name}:{value.index}" if value.index else name


def _attribute_fields(attributes: DictAttr, kind: OpKind | None = None) -> Fields:
    """Return attributes as fields, with defaults filled in so that a change to or from one shows
    both values."""
    declared = kind.definition.attrs if kind and kind.definition else {}
    entries = {name: attr.default for name, attr in declared.items() if attr.default is not None}
    entries.update(attributes.entries)
    fields: dict[str, object] = {}
    for name in sorted(entries):
        if name in _UNORDERED:
            fields[f"attribute {name}"] = frozenset(map(StringAttr, bytes_in(entries[name])))
        elif not name.startswith(EXTRA_PREFIX):
            fields[f"attribute {name}"] = _normal(entries[name])
    return fields


def _normal(attribute: Attribute) -> Attribute:
    """Return the attribute with one spelling for an unknown size."""
    if isinstance(attribute, ShapeAttr):
        shape = attribute.value
        return ShapeAttr(shape and tuple(None if n is None or n < 0 else n for n in shape))
    if isinstance(attribute, ArrayAttr):
        return ArrayAttr(map(_normal, attribute.items))
    if isinstance(attribute, DictAttr):
        return DictAttr({name: _normal(value) for name, value in attribute.entries.items()})
    if isinstance(attribute, FuncAttr) and attribute.attributes:
        entries = attribute.attributes.entries.items()
        return FuncAttr(attribute.symbol, DictAttr({k: _normal(value) for k, value in entries}))
    return attribute
