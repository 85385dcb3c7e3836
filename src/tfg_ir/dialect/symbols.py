"""Which functions an operation refers to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tfg_ir.dialect.deferred import copy_of
from tfg_ir.dialect.graphs import Function, Module
from tfg_ir.ir.attributes import (
    ArrayAttr,
    Attribute,
    DictAttr,
    FuncAttr,
    RegionAttr,
    SymbolRefAttr,
    attributes_in,
)
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ops.registry import op_kind


def symbols_in(attribute: Attribute) -> tuple[str, ...]:
    """Return the names of the symbols that an attribute refers to, with their repeats."""
    if isinstance(attribute, DictAttr) and attribute.symbols is not None:
        return attribute.symbols
    found = tuple([symbol.name for symbol in attributes_in(attribute, SymbolRefAttr)])
    if isinstance(attribute, DictAttr):
        attribute.symbols = found
    return found


def is_legacy_call(op: Operation, module: Module) -> bool:
    """Return whether the op is named after a function of the module, and so calls it."""
    kind = op.kind
    return not kind.is_standard and kind.dialect == "tfg" and bool(module.function(kind.name))


def may_be_call(op: Operation, module: Module) -> bool:
    """Return whether the op is a legacy call, or has an attribute that refers to a symbol."""
    return is_legacy_call(op, module) or bool(symbols_in(op.attributes))


def called_function(op: Operation, module: Module) -> Function | None:
    """Return the target of a partitioned or a legacy call."""
    if op.kind.has(Trait.CALL):
        target = op.attributes.typed("f", FuncAttr)
        return module.function(target.name) if target else None
    return module.function(op.kind.name) if is_legacy_call(op, module) else None


def referenced_functions(ops: Iterable[Operation], module: Module) -> list[Function]:
    """Return the functions that these operations name themselves, in order of first mention."""
    names: dict[str, None] = {}
    seen: set[int] = set()
    for op in ops:
        if not op.kind.is_standard:
            names[op.kind.name] = None
        elif op.kind.name == "Const":
            continue
        if id(op.attributes) not in seen:
            seen.add(id(op.attributes))
            names.update(dict.fromkeys(symbols_in(op.attributes)))
    return [function for function in map(module.function, names) if function]


def with_symbols_renamed(attribute: Attribute, names: Mapping[str, str]) -> Attribute:
    if isinstance(attribute, SymbolRefAttr):
        return SymbolRefAttr(names.get(attribute.name, attribute.name), attribute.nested)
    if isinstance(attribute, DictAttr):
        return _dict_renamed(attribute, names)
    if isinstance(attribute, ArrayAttr):
        return _array_renamed(attribute, names)
    if isinstance(attribute, FuncAttr):
        symbol = SymbolRefAttr(names.get(attribute.name, attribute.name), attribute.symbol.nested)
        return FuncAttr(symbol, _dict_renamed(attribute.attributes, names))
    if isinstance(attribute, RegionAttr):
        lists = (_array_renamed(part, names) for part in (attribute.arguments, attribute.results))
        return RegionAttr(_dict_renamed(attribute.attributes, names), *lists)
    return attribute


def _dict_renamed(attribute: DictAttr, names: Mapping[str, str]) -> DictAttr:
    entries = attribute.entries.items()
    return attribute.updated({key: with_symbols_renamed(value, names) for key, value in entries})


def _array_renamed(attribute: ArrayAttr, names: Mapping[str, str]) -> ArrayAttr:
    return ArrayAttr(with_symbols_renamed(item, names) for item in attribute.items)


def copy_function(function: Function, name: str, module: Module) -> Function:
    """Add a copy of a function to the module, under this name or a free one like it."""
    copy = copy_of(function)
    copy.set_name(module.body.unique_name(name))
    module.body.append(copy)
    return copy


def redirect_references(ops: Iterable[Operation], names: Mapping[str, str], module: Module) -> None:
    """Make these operations name other functions, each in the place of the one that is its key."""
    for op in ops:
        op.attributes = _dict_renamed(op.attributes, names)
        if op.kind.name in names and is_legacy_call(op, module):
            op.kind = op_kind(names[op.kind.name])


def rename_functions(module: Module, names: Mapping[str, str]) -> None:
    """Rename functions, and every reference to them inside the module."""
    redirect_references(module.walk(), names, module)
    renamed = [
        (function, names[function.name]) for function in module.functions if function.name in names
    ]
    for function, _ in renamed:
        function.set_name("")
    for function, name in renamed:
        function.set_name(name)
