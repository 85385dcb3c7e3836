"""Attributes: the immutable constants on operations.

All but dictionaries and tensors are interned, so `is` compares them. Those two compare by content.
"""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar
from weakref import WeakValueDictionary

from tfg_ir.ir.types import FLOAT32, INT64, DType, Shape, Type
from tfg_ir.threads import publish

_A = TypeVar("_A", bound="Attribute")
_interned: WeakValueDictionary[object, Any] = WeakValueDictionary()


def _intern(cls: type[_A], key: Hashable, **fields: object) -> _A:
    known: _A | None = _interned.get((cls, key))
    if known is None:
        known = object.__new__(cls)
        known.printed = None
        for name, value in fields.items():
            setattr(known, name, value)
        known = publish(_interned, (cls, key), known)
    return known


class Attribute:
    """An immutable constant on an operation; the base of all the kinds."""

    __slots__ = ("__weakref__", "printed")
    printed: str | None
    """The printer's cache."""

    def plain(self) -> Any:
        """Return the nearest plain Python value; the attribute itself where there is none."""
        return self

    def children(self) -> Iterable[Attribute]:
        """Return the attributes that are directly inside this one."""
        return ()

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in type(self).__slots__)
        return f"{type(self).__name__}({fields})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it as a call of its class, which interns it again. Parameters name fields."""
        code = type(self).__new__.__code__
        return type(self), tuple(getattr(self, f) for f in code.co_varnames[1 : code.co_argcount])

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


class UnitAttr(Attribute):
    """A flag with no value: only its presence matters."""

    __slots__ = ()

    def __new__(cls) -> Self:
        return _intern(cls, None)

    def plain(self) -> bool:
        return True


class BoolAttr(Attribute):
    """True or false."""

    __slots__ = ("value",)
    value: bool

    def __new__(cls, value: bool) -> Self:
        return _intern(cls, bool(value), value=bool(value))

    def plain(self) -> bool:
        return self.value


class IntAttr(Attribute):
    """An integer."""

    __slots__ = ("type", "value")
    value: int
    type: DType

    def __new__(cls, value: int, type: DType = INT64) -> Self:
        return _intern(cls, (value, type), value=int(value), type=type)

    def plain(self) -> int:
        return self.value


class FloatAttr(Attribute):
    """A float32 value is rounded to float32; for narrower types the caller rounds."""

    __slots__ = ("type", "value")
    value: float
    type: DType

    def __new__(cls, value: float, type: DType = FLOAT32) -> Self:
        if type is FLOAT32:
            (value,) = struct.unpack("f", struct.pack("f", value))
        # Keyed by bits, so that -0.0 is not 0.0 and a NaN is itself.
        return _intern(cls, (struct.pack("d", value), type), value=float(value), type=type)

    def plain(self) -> float:
        return self.value


class StringAttr(Attribute):
    """Any bytes."""

    __slots__ = ("data",)
    data: bytes

    def __new__(cls, value: str | bytes) -> Self:
        data = value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value
        return _intern(cls, data, data=data)

    @property
    def value(self) -> str:
        """As text that encodes back to the same bytes."""
        return self.data.decode("utf-8", "surrogateescape")

    def plain(self) -> str | bytes:
        try:
            return self.data.decode()
        except UnicodeDecodeError:
            return self.data


class TypeAttr(Attribute):
    """A type, which is usually a dtype."""

    __slots__ = ("value",)
    value: Type

    def __new__(cls, value: Type) -> Self:
        return _intern(cls, value, value=value)

    def plain(self) -> Type:
        return self.value


class ShapeAttr(Attribute):
    """A shape. `None` is an unknown rank and, inside the tuple, an unknown size."""

    __slots__ = ("value",)
    value: Shape

    def __new__(cls, value: Shape) -> Self:
        if value is not None:
            value = tuple(None if size is None else int(size) for size in value)
        return _intern(cls, value, value=value)

    def plain(self) -> Shape:
        return self.value


class ArrayAttr(Attribute):
    """A list of attributes."""

    __slots__ = ("items",)
    items: tuple[Attribute, ...]

    def __new__(cls, items: Iterable[Attribute] = ()) -> Self:
        held = tuple(items)
        return _intern(cls, held, items=held)

    def plain(self) -> list[Any]:
        return [item.plain() for item in self.items]

    def children(self) -> Iterable[Attribute]:
        return self.items


class DenseArrayAttr(Attribute):
    """`array<i32: 1, 2>`."""

    __slots__ = ("type", "values")
    type: DType
    values: tuple[int | float, ...]

    def __new__(cls, type: DType, values: Iterable[int | float]) -> Self:
        held = tuple(values)
        return _intern(cls, (type, repr(held)), type=type, values=held)

    def plain(self) -> list[int | float]:
        return list(self.values)


class DictAttr(Attribute):
    """Named attributes. Operations with equal attributes usually share one dictionary."""

    __slots__ = ("_hash", "entries", "symbols", "wire")

    def __init__(
        self, entries: Mapping[str, Attribute] | None = None, wire: Mapping[str, Any] | None = None
    ) -> None:
        self.entries: Mapping[str, Attribute] = entries or {}
        self.wire = wire
        """The bytes that entries were read from, so that untouched ones go out as they came in."""
        self.symbols: tuple[str, ...] | None = None
        """What `symbols_in` has found in it."""
        self.printed = None
        self._hash: int | None = None

    def get(self, name: str) -> Attribute | None:
        """Return the entry, if it is there."""
        return self.entries.get(name)

    def typed(self, name: str, cls: type[_A]) -> _A | None:
        """Return the entry, if it is there and of that class."""
        found = self.entries.get(name)
        return found if isinstance(found, cls) else None

    def updated(self, changes: Mapping[str, Attribute | None]) -> DictAttr:
        """Return a copy with entries set or, where the change is `None`, removed."""
        changed = {name: new for name, new in changes.items() if self.entries.get(name) is not new}
        if not changed:
            return self
        merged = {**self.entries, **changed}
        entries = {name: value for name, value in merged.items() if value is not None}
        wire = self.wire and {name: raw for name, raw in self.wire.items() if name not in changed}
        return DictAttr(entries, wire)

    def without(self, *names: str) -> DictAttr:
        """Return a copy that lacks these entries."""
        return self.updated(dict.fromkeys(names))

    def plain(self) -> dict[str, Any]:
        return {name: value.plain() for name, value in self.entries.items()}

    def children(self) -> Iterable[Attribute]:
        return self.entries.values()

    def __getitem__(self, name: str) -> Attribute:
        return self.entries[name]

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, DictAttr) and self.entries == other.entries)

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.entries.items()))
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        wire = self.wire and {name: bytes(encoded) for name, encoded in self.wire.items()}
        return DictAttr, (self.entries, wire)

    def __repr__(self) -> str:
        return f"DictAttr({self.entries!r})"


EMPTY_DICT = DictAttr()
UNIT = UnitAttr()


class SymbolRefAttr(Attribute):
    """`@name`, or `@name::@nested`."""

    __slots__ = ("name", "nested")
    name: str
    nested: tuple[str, ...]

    def __new__(cls, name: str, nested: tuple[str, ...] = ()) -> Self:
        return _intern(cls, (name, nested), name=name, nested=nested)


class FuncAttr(Attribute):
    """A function, and the attributes to instantiate it with."""

    __slots__ = ("attributes", "symbol")
    symbol: SymbolRefAttr
    attributes: DictAttr

    def __new__(cls, name: str | SymbolRefAttr, attributes: DictAttr = EMPTY_DICT) -> Self:
        symbol = SymbolRefAttr(name) if isinstance(name, str) else name
        return _intern(cls, (symbol, attributes), symbol=symbol, attributes=attributes)

    @property
    def name(self) -> str:
        """The function's name."""
        return self.symbol.name

    def children(self) -> Iterable[Attribute]:
        return self.symbol, self.attributes

    def __reduce__(self) -> tuple[Any, ...]:
        return FuncAttr, (self.symbol, self.attributes)


class PlaceholderAttr(Attribute):
    """In a generic function, the value of one of the function's own attributes."""

    __slots__ = ("name",)
    name: str

    def __new__(cls, name: str) -> Self:
        return _intern(cls, name, name=name)


class VersionAttr(Attribute):
    """The GraphDef version that wrote a graph, and those that may read it."""

    __slots__ = ("bad_consumers", "min_consumer", "producer")
    producer: int
    min_consumer: int
    bad_consumers: tuple[int, ...]

    def __new__(
        cls, producer: int, min_consumer: int = 0, bad_consumers: Iterable[int] = ()
    ) -> Self:
        bad = tuple(bad_consumers)
        key = producer, min_consumer, bad
        return _intern(cls, key, producer=producer, min_consumer=min_consumer, bad_consumers=bad)


class FullTypeAttr(Attribute):
    """A `FullTypeDef`; `type_id` is a number of the enum `FullTypeId`."""

    __slots__ = ("args", "payload", "type_id")
    type_id: int
    args: tuple[FullTypeAttr, ...]
    payload: Attribute | None

    def __new__(
        cls, type_id: int, args: Iterable[FullTypeAttr] = (), payload: Attribute | None = None
    ) -> Self:
        held = tuple(args)
        return _intern(cls, (type_id, held, payload), type_id=type_id, args=held, payload=payload)


class RegionAttr(Attribute):
    """What a region keeps of the function that it was: the attributes of its signature."""

    __slots__ = ("arguments", "attributes", "results")
    attributes: DictAttr
    arguments: ArrayAttr
    results: ArrayAttr

    def __new__(cls, attributes: DictAttr, arguments: ArrayAttr, results: ArrayAttr) -> Self:
        key = attributes, arguments, results
        return _intern(cls, key, attributes=attributes, arguments=arguments, results=results)

    def children(self) -> Iterable[Attribute]:
        return self.attributes, self.arguments, self.results


class TensorProtoAttr(Attribute):
    """`#tf_type.tensor_proto`: a tensor of variants or resources, as upstream's mangled text."""

    __slots__ = ("data", "type")
    type: Type
    data: bytes

    def __new__(cls, type: Type, data: bytes) -> Self:
        return _intern(cls, (type, data), type=type, data=data)


def attributes_in(root: Attribute, cls: type[_A]) -> list[_A]:
    """Return those of a class among an attribute and all that is inside it, in order."""
    found: list[_A] = []
    pending = [iter((root,))]
    while pending:
        for attribute in pending[-1]:
            if isinstance(attribute, cls):
                found.append(attribute)
            if children := attribute.children():
                pending.append(iter(children))
                break
        else:
            pending.pop()
    return found
