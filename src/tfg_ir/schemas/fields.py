"""The protocol buffer wire format, for cutting and joining messages without copying them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from tfg_ir.errors import FormatError

Buffer: TypeAlias = bytes | memoryview

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5


class Field(NamedTuple):
    number: int
    wire_type: int
    payload: memoryview
    """The value, without its tag and length."""
    encoded: memoryview
    """The whole field."""


def read_varint(data: Buffer, position: int) -> tuple[int, int]:
    """The number at `position`, and the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        if position >= len(data):
            raise FormatError("the data is cut short")
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise FormatError(f"malformed number at byte {position}")


def varint(value: int) -> bytes:
    value &= 2**64 - 1
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def header(number: int, size: int) -> bytes:
    """What goes before the `size` bytes of a length-delimited field."""
    return varint(number << 3 | DELIMITED) + varint(size)


def scan(data: Buffer) -> Iterator[Field]:
    """The top-level fields of a message, as views."""
    view, position = memoryview(data), 0
    while position < len(view):
        first = position
        tag, start = read_varint(view, position)
        wire_type = tag & 7
        if wire_type == DELIMITED:
            size, start = read_varint(view, start)
            position = start + size
        elif wire_type == VARINT:
            position = read_varint(view, start)[1]
        elif wire_type in (FIXED64, FIXED32):
            position = start + (8 if wire_type == FIXED64 else 4)
        else:
            raise FormatError(f"malformed field at byte {first}")
        if position > len(view):
            raise FormatError("the data is cut short")
        yield Field(tag >> 3, wire_type, view[start:position], view[first:position])
