"""The `%names` of values, chosen as MLIR chooses them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tfg_ir.dialect.graphs import Function, declared_name
from tfg_ir.dialect.kinds import MODULE
from tfg_ir.ir.attributes import StringAttr
from tfg_ir.ir.blocks import Block, Region
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import dependencies
from tfg_ir.ir.types import CONTROL
from tfg_ir.ir.values import Value
from tfg_ir.text import syntax
from tfg_ir.text.strings import to_bytes

_GOOD_START = re.compile(r"[A-Za-z$._\- ]")
_SUFFIXED = re.compile(r"(.*)_(0|[1-9][0-9]{0,17})")
_FORBIDDEN = re.compile(rb"[^A-Za-z0-9$._\-]")


def _as_value_name(text: str) -> str:
    spelled = _FORBIDDEN.sub(lambda m: b"%X" % m[0][0], to_bytes(text.replace(" ", "_"))).decode()
    return f"%{spelled}" if _GOOD_START.match(text) else f"%_{spelled}"


class ValueNames(dict[Value, str]):
    """Each value as an operand spells it."""

    def __init__(self, root: Operation, generic: bool, as_upstream: bool) -> None:
        self._as_upstream = as_upstream
        self._generic = generic
        self._bare: dict[str, None] = {}
        """The visible names that needed no suffix."""
        self._suffixed: list[str] = []
        """The rest, as the stem that took each suffix: far cheaper than a set of names."""
        self._stems: dict[OpKind, str] = {}
        self._number = self._argument = 0
        self._name_results([root])
        self._name_outsiders(root)
        self._name_regions(root.regions)

    def __missing__(self, value: Value) -> str:
        return "<<UNKNOWN SSA VALUE>>"

    def definition(self, op: Operation) -> str:
        """Return what stands before the operation's name: `%a:2, %ctl = `."""
        groups: list[tuple[str, int]] = []
        for value in op.results:
            name, _, index = self[value].partition("#")
            if index not in ("", "0"):
                groups.pop()
            groups.append((name, int(index or 0) + 1))
        listed = ", ".join(name if count == 1 else f"{name}:{count}" for name, count in groups)
        return listed and f"{listed} = "

    def _is_taken(self, name: str) -> bool:
        if name in self._bare:
            return True
        found = _SUFFIXED.fullmatch(name)
        if not found or int(found[2]) >= len(self._suffixed):
            return False
        return self._suffixed[int(found[2])] == found[1]

    def _unique(self, stem: str) -> str:
        bare, suffixed = self._bare, self._suffixed
        if stem not in bare and not self._is_taken(stem):
            bare[stem] = None
            return stem
        while True:
            name = f"{stem}_{len(suffixed)}"
            suffixed.append(stem)
            if name not in bare:
                return name

    def _numbered(self) -> str:
        self._number += 1
        return f"%{self._number - 1}"

    def _name_group(self, values: Sequence[Value], name: str) -> None:
        if len(values) == 1:
            self[values[0]] = name
        else:
            for index, value in enumerate(values):
                self[value] = f"{name}#{index}"

    def _stem(self, kind: OpKind) -> str:
        """Return what an op's outputs are called, or nothing if they are numbered."""
        family = syntax.family(kind)
        if self._generic or kind.dialect != "tfg" or not kind.name or family.islower():
            return ""
        return "%outs" if family in syntax.FUNCTIONAL_FAMILIES else _as_value_name(kind.name)

    def _name_results(self, ops: list[Operation]) -> None:
        stems, unique, bare, suffixed = self._stems, self._unique, self._bare, self._suffixed
        for op in ops:
            stem = stems.get(op.kind)
            if stem is None:
                stem = stems[op.kind] = self._stem(op.kind)
            outputs, control = op.outputs, op.control
            if control is not None and len(outputs) == 1 and stem in bare and "%ctl" in bare:
                # What `_unique` would give, for nearly every node of a large graph.
                suffix = len(suffixed)
                name, token = f"{stem}_{suffix}", f"%ctl_{suffix + 1}"
                if name not in bare and token not in bare:
                    self[outputs[0]], self[control] = name, token
                    suffixed += stem, "%ctl"
                    continue
            if stem and control is not None:
                if outputs:
                    self._name_group(outputs, unique(stem))
                self[control] = unique("%ctl")
            elif results := op.results:
                is_named = stem and len(results) > 1
                self._name_group(results, unique(stem) if is_named else self._numbered())

    def _name_outsiders(self, root: Operation) -> None:
        """Name what an op reads after the nodes that make it, not by numbering its whole graph."""
        for value in () if root.kind is MODULE else dependencies(root):
            if value in self:
                continue
            if (producer := value.op) is None:
                self[value] = self._unique(f"%arg{value.index}")
                continue
            stem = _as_value_name(producer.name or producer.kind.name)
            if value is producer.control:
                self[value] = self._unique(f"{stem}.ctl")
            else:
                self._name_group(producer.outputs, self._unique(stem))

    def _name_regions(self, regions: Sequence[Region]) -> None:
        """Name the values in regions. Siblings reuse names, except in the generic form, which
        numbers the last one first."""
        for region in reversed(regions):
            counters = self._number, self._argument
            bare, suffixed = len(self._bare), len(self._suffixed)
            inner: list[Region] = []
            for block in region.blocks:
                self._name_arguments(block, is_entry=block is region.blocks[0])
                ops = block.ops()
                self._name_results(ops)
                inner += [nested for op in ops if op.regions for nested in op.regions]
            self._name_regions(inner)
            for _ in range(len(self._bare) - bare):
                self._bare.popitem()
            del self._suffixed[suffixed:]
            if not self._generic:
                self._number, self._argument = counters

    def _name_arguments(self, block: Block, is_entry: bool) -> None:
        owner = block.parent
        pairs: list[tuple[Value, Value]] = []
        if is_entry and isinstance(owner, Function) and not self._generic and has_paired(block):
            pairs = list(zip(block.arguments[::2], block.arguments[1::2]))
            for (argument, token), attributes in zip(pairs, owner.argument_attributes):
                if name := declared_name(attributes):
                    self[argument] = self._unique(_as_value_name(name))
                    self[token] = self._unique(_as_value_name(f"{name}.ctl"))
                elif self._as_upstream and attributes.typed("tfg.name", StringAttr):
                    self[argument], self[token] = self._numbered(), self._unique("%.ctl")
        for argument in block.arguments:
            if argument in self:
                continue
            self[argument] = self._unique(f"%arg{self._argument}") if is_entry else self._numbered()
            self._argument += is_entry
        for argument, token in pairs:
            if not (self._as_upstream and self._reads_back(argument, token)):
                self._imply_token(argument, token)

    def _reads_back(self, argument: Value, token: Value) -> bool:
        """Return whether our parser copes with a token that is not named after its argument."""
        name = self[argument]
        is_found = not token.use_list or self[token] == syntax.undeclared_token_name(name)
        return is_found and not self._is_taken(f"{name}.ctl")

    def _imply_token(self, argument: Value, token: Value) -> None:
        """Name an argument's token as a signature implies it: after the argument."""
        if self[argument][1].isdigit():
            self[argument] = self._unique("%arg")  # a number takes no suffix
        while self[token] != (implied := f"{self[argument]}.ctl"):
            if self._is_taken(implied):
                self[argument] = self._unique(self[argument])
            else:
                self[token] = self._unique(implied)


def has_paired(block: Block) -> bool:
    """Return whether each argument is followed by its control token, as in a function."""
    return len(block.arguments) % 2 == 0 and all(
        (argument.type is CONTROL) == index % 2 for index, argument in enumerate(block.arguments)
    )
