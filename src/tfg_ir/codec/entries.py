"""The entries of a node's attribute map, read from their bytes."""

from __future__ import annotations

from typing import NamedTuple

from tfg_ir.codec.attributes import STRING, TENSOR, Decoder, encode_attribute
from tfg_ir.codec.types import UnsupportedError
from tfg_ir.ir.attributes import Attribute, StringAttr
from tfg_ir.proto import parse
from tfg_ir.proto.wire import DELIMITED, Buffer, scan, to_str

_TENSOR_TAG, _STRING_TAG = (number << 3 | DELIMITED for number in (TENSOR, STRING))


class Entry(NamedTuple):
    name: str
    value: Attribute | None
    """`None` if the IR cannot hold it."""
    is_whole: bool
    """Whether encoding `value` gives the entry back, but for how a tensor lists its elements."""


def split_entry(entry: Buffer) -> tuple[str, Buffer]:
    """Return the key, and the serialized `AttrValue`."""
    key: Buffer = b""
    value: Buffer = b""
    for number, wire_type, payload, _ in scan(entry):
        if wire_type == DELIMITED and number == 1:
            key = payload
        elif wire_type == DELIMITED and number == 2:
            value = b"".join([value, payload]) if value else payload
    return to_str(key), value


def read_value(value: Buffer, decoder: Decoder) -> tuple[Attribute, bool]:
    """Return a serialized `AttrValue` as an attribute, and whether that surely says all of it."""
    if value and value[0] in (_TENSOR_TAG, _STRING_TAG):  # these seldom repeat
        field = next(scan(value))
        if len(field.encoded) == len(value):
            if field.number == STRING:
                return StringAttr(bytes(field.payload)), True
            return decoder.tensor(field.payload)
    return decoder.attribute(parse("AttrValue", value)), False


def read_entry(entry: Buffer) -> Entry:
    name, value = split_entry(entry)
    try:
        attribute, is_whole = read_value(value, Decoder())
    except UnsupportedError:
        return Entry(name, None, False)
    return Entry(name, attribute, is_whole or _is_same_value(encode_attribute(attribute), value))


def _is_same_value(first: Buffer, second: Buffer) -> bool:
    if first == second:
        return True
    one, other = (parse("AttrValue", data) for data in (first, second))
    return bool(
        one.SerializeToString(deterministic=True) == other.SerializeToString(deterministic=True)
    )
