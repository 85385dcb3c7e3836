"""The protocol buffer wire format, for cutting and joining messages without copying them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from tfg_ir.errors import FormatError

Buffer: TypeAlias = bytes | memoryview

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5

LARGE = 4096
"""From this many bytes on, data is passed along as a view and never copied."""


class CutShortError(FormatError):
    """The data ends inside a field."""


class Field(NamedTuple):
    number: int
    wire_type: int
    payload: memoryview
    """The value, without its tag and length."""
    encoded: memoryview
    """The whole field."""


def read_varint(data: Buffer, position: int) -> tuple[int, int]:
    """Return the number at `position`, and the position after it."""
    value = 0
    for shift in range(0, 70, 7):
        if position >= len(data):
            raise CutShortError("the data is cut short")
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise FormatError(f"malformed number at byte {position}")


@lru_cache(maxsize=LARGE)
def varint(value: int) -> bytes:
    value &= 2**64 - 1
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def header(number: int, size: int) -> bytes:
    """Return what goes before the `size` bytes of a length-delimited field."""
    return varint(number << 3 | DELIMITED) + varint(size)


def delimited(number: int, payload: Buffer) -> bytes:
    """Return a field that holds a string or a message."""
    return header(number, len(payload)) + payload


def integer(number: int, value: int) -> bytes:
    """Return a field that holds an integer, a bool or an enum."""
    return varint(number << 3) + varint(value)


def enclose(number: int, chunks: list[Buffer]) -> list[Buffer]:
    """Return what `delimited` does, for a payload in pieces."""
    size = sum(map(len, chunks))
    if size < LARGE:
        return [b"".join([header(number, size), *chunks])]
    return [header(number, size), *chunks]


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def to_str(data: Buffer) -> str:
    """Return text that `to_bytes` turns back into the same bytes, whatever they are."""
    return str(data, "utf-8", "surrogateescape")


def scan(data: Buffer, position: int = 0, *, partial: bool = False) -> Iterator[Field]:
    """Yield the top-level fields of a message, as views. With `partial`, the last may be cut
    short."""
    view = memoryview(data)
    end = len(view)
    while position < end:
        first, tag, start = position, view[position], position + 1
        if tag >= 0x80:
            tag, start = read_varint(view, position)
        wire_type = tag & 7
        if wire_type == DELIMITED:
            if start < end and view[start] < 0x80:
                size, start = view[start], start + 1
            else:
                size, start = read_varint(view, start)
            position = start + size
        elif wire_type == VARINT:
            position = read_varint(view, start)[1]
        elif wire_type in (FIXED64, FIXED32):
            position = start + (8 if wire_type == FIXED64 else 4)
        if position == first or tag < 8:
            raise FormatError(f"malformed field at byte {first}")
        if position > end and not partial:
            raise CutShortError("the data is cut short")
        yield tuple.__new__(
            Field, (tag >> 3, wire_type, view[start:position], view[first:position])
        )


def partition(data: Buffer, number: int) -> tuple[list[Buffer], list[Field]]:
    """Return the payloads of a repeated message field (views, if they are large), and the other
    fields."""
    view, position, end = memoryview(data), 0, len(data)
    wanted = number << 3 | DELIMITED
    payloads: list[Buffer] = []
    others: list[Field] = []
    while position < end:
        # A graph has a field for each node, so sizes of one and two bytes are read in line.
        if data[position] == wanted and position + 3 <= end:
            size, start = data[position + 1], position + 2
            if size >= 0x80:
                size, start = size - 0x80 + (data[start] << 7), start + 1
            if size < LARGE and start + size <= end:
                position = start + size
                payload = data[start:position]
                payloads.append(payload if isinstance(payload, bytes) else payload.tobytes())
                continue
        field = next(scan(view, position))
        position += len(field.encoded)
        if field.number == number and field.wire_type == DELIMITED:
            payloads.append(field.payload)
        else:
            others.append(field)
    return payloads, others
