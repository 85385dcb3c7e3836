"""The `%names` that are visible while parsing, and those that were used before being defined."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tfg_ir.ir.types import Type
from tfg_ir.ir.values import Value
from tfg_ir.text.scanner import Scanner


class Reference(NamedTuple):
    name: str
    """`%x` for the first of a group, `%x#1` for the next."""
    start: int


def _large_table() -> dict[Any, Any]:
    """Return an empty dictionary that stores its keys' hashes, which is quicker once it outgrows
    the processor's cache. CPython does that only in one that has held a key other than a string."""
    table = {None: None}
    del table[None]
    return table


class Scopes:
    """One table serves all regions, since no region may shadow a name from above."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self.values: dict[str, Value] = _large_table()
        """In order of definition, so leaving a region drops the last ones."""
        self.forward_references: dict[str, tuple[Value, int]] = {}
        """A stand-in for each value that is not yet defined, and where it was first used."""

    def use(self, reference: Reference, type_: Type) -> Value:
        name, start = reference
        value = self.values.get(name)
        if value is None:
            if name.partition("#")[0] in self.values:
                raise self._scanner.error("reference to invalid result number", start)
            if name not in self.forward_references:
                self.forward_references[name] = Value(type_), start
            value = self.forward_references[name][0]
        if value.type is not type_:
            message = f"use of value '{name}' expects different type than prior uses"
            raise self._scanner.error(f"{message}: '{type_.text}' vs '{value.type.text}'", start)
        return value

    def define(self, reference: Reference, group: Sequence[Value]) -> None:
        name, start = reference
        if name in self.values:
            raise self._scanner.error(f"redefinition of SSA value '{name}'", start)
        for index, value in enumerate(group):
            member = f"{name}#{index}" if index else name
            self.values[member] = value
            if member in self.forward_references:
                stand_in, _ = self.forward_references.pop(member)
                if stand_in.type is not value.type:
                    raise self._scanner.error(
                        f"definition of SSA value '{name}#{index}' has type '{value.type.text}', "
                        f"but it was used with type '{stand_in.type.text}'",
                        start,
                    )
                stand_in.replace_uses(value)

    def settle(self, name: str, value: Value, since: int) -> None:
        """Give `value` to a name that was first used after that offset, and never defined."""
        stand_in, start = self.forward_references.get(name, (None, 0))
        if stand_in is not None and start >= since and stand_in.type is value.type:
            del self.forward_references[name]
            stand_in.replace_uses(value)

    def leave(self, size: int) -> None:
        """Forget all that was defined since the table had this size."""
        if not size:
            self.values = _large_table()
        for _ in range(len(self.values) - size):
            self.values.popitem()

    def require_defined(self, since: int) -> None:
        """Raise if a name that was first used after that offset is still undefined."""
        undefined = None
        for name in reversed(self.forward_references):
            if self.forward_references[name][1] < since:
                break
            undefined = name
        if undefined is not None:
            start = self.forward_references[undefined][1]
            raise self._scanner.error(f"use of undeclared SSA value name '{undefined}'", start)
