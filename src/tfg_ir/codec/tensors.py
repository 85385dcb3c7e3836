"""`TensorProto` as a tensor. Large data is read and written as views, never copied."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from tfg_ir.codec.types import (
    UnsupportedError,
    decode_dtype,
    decode_shape,
    encode_dtype,
    encode_shape,
)
from tfg_ir.ir.tensors import Tensor, TensorData
from tfg_ir.ir.types import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType
from tfg_ir.messages import counted
from tfg_ir.proto import Message, message, parse
from tfg_ir.proto.wire import (
    DELIMITED,
    LARGE,
    VARINT,
    Buffer,
    Field,
    delimited,
    enclose,
    integer,
    read_varint,
    scan,
    varint,
)

__all__ = ["decode_dtype", "decode_shape", "decode_tensor", "encode_tensor", "read_tensor"]

DTYPE, SHAPE, CONTENT, STRING_VAL, RESOURCE_VAL, VARIANT_VAL = 1, 2, 4, 8, 14, 15
_MAX_RANK = 254
_LARGE_SPLAT = 2**20
"""In bytes."""


class _Listing(NamedTuple):
    """How a dtype's elements are listed one by one."""

    number: int
    code: str = ""
    """The `struct` code of an element that is listed as a varint; empty if as its own bytes."""


_LISTINGS = {
    name: listing
    for names, listing in {
        "float32": _Listing(5),
        "float64": _Listing(6),
        "complex64": _Listing(9),
        "complex128": _Listing(12),
        "float16 bfloat16": _Listing(13, "H"),
        "int32 qint32": _Listing(7, "i"),
        "int16 qint16": _Listing(7, "h"),
        "int8 qint8 int4 int2": _Listing(7, "b"),
        "uint16 quint16": _Listing(7, "H"),
        "uint8 quint8 uint4 uint2": _Listing(7, "B"),
        "int64": _Listing(10, "q"),
        "uint32": _Listing(16, "I"),
        "uint64": _Listing(17, "Q"),
        "bool": _Listing(11, "?"),
        "string": _Listing(STRING_VAL),
        "resource": _Listing(RESOURCE_VAL),
        "variant": _Listing(VARIANT_VAL),
    }.items()
    for name in names.split()
}
_FLOAT8 = _Listing(18)
_PLAIN_WIDTHS = {dtype: dtype.itemsize for dtype in (FLOAT32, FLOAT64, INT32, INT64)}


class ReadTensor(NamedTuple):
    tensor: Tensor
    """The elements of variants and resources are serialized messages."""
    is_whole: bool
    """Whether the proto says nothing more, such as the names of dimensions."""


def decode_tensor(tensor: Message) -> Tensor:
    return read_tensor(tensor.SerializeToString()).tensor


def read_tensor(data: Buffer) -> ReadTensor:
    """Decode a serialized `TensorProto`. Raises `UnsupportedError` for what TensorFlow would refuse
    to make a tensor of."""
    enum, encoded_shape, content, others = 0, b"", None, []
    for field in scan(data):
        if field.number == DTYPE and field.wire_type == VARINT:
            enum = read_varint(field.payload, 0)[0]
        elif field.number == SHAPE and field.wire_type == DELIMITED:
            encoded_shape += field.payload
        elif field.number == CONTENT and field.wire_type == DELIMITED:
            content = field.payload
        else:
            others.append(field)
    dtype = decode_dtype(enum)
    if dtype.is_ref:
        raise UnsupportedError(f"a tensor cannot be of dtype {dtype.name}")
    shape, count, is_plain = _read_shape(encoded_shape)
    listing = _LISTINGS.get(dtype.name, _FLOAT8)
    listed = [field for field in others if field.number == listing.number]
    if not count:
        elements: TensorData = b""
    elif content:
        elements = _content(dtype, count, content)
    else:
        elements = _listed(dtype, listing, listed)[: count * (dtype.itemsize or 1)]
    if isinstance(elements, memoryview) and len(elements) < LARGE:
        elements = bytes(elements)
    return ReadTensor(Tensor(dtype, shape, elements), is_plain and len(listed) == len(others))


@lru_cache(maxsize=4096)
def _read_shape(encoded: bytes) -> tuple[tuple[int, ...], int, bool]:
    shape = tuple([dim.size for dim in parse("TensorShapeProto", encoded).dim])
    if len(shape) > _MAX_RANK or min(shape, default=0) < 0 or math.prod(shape) >= 2**63:
        raise UnsupportedError(f"a tensor cannot have the shape {list(shape)}")
    return shape, math.prod(shape), encode_shape(shape) == encoded


def _content(dtype: DType, count: int, content: memoryview) -> TensorData:
    if dtype.bits:
        if len(content) != count * dtype.itemsize:
            raise UnsupportedError(
                f"{counted(len(content), 'byte')} cannot hold {count} of {dtype.name}"
            )
        if dtype is BOOL and bytes(content).strip(b"\0\1"):
            raise UnsupportedError("a bool is neither 0 nor 1")
        return content
    # All the lengths come first, and then all the bytes.
    sizes: list[int] = []
    position = 0
    while len(sizes) < count and position < len(content) and _has_varint(content, position):
        size, position = read_varint(content, position)
        sizes.append(size)
    if len(sizes) != count or position + sum(sizes) != len(content):
        raise UnsupportedError(
            f"{counted(len(content), 'byte')} cannot hold {count} of {dtype.name}"
        )
    return tuple([bytes(content[position : (position := position + size)]) for size in sizes])


def _has_varint(data: memoryview, position: int) -> bool:
    return min(data[position : position + 10]) < 0x80


def _listed(dtype: DType, listing: _Listing, fields: list[Field]) -> TensorData:
    if not dtype.bits:
        return tuple([bytes(field.payload) for field in fields if field.wire_type == DELIMITED])
    if not listing.code:
        data = fields[0].payload if len(fields) == 1 else b"".join(f.payload for f in fields)
        return data[: len(data) - len(data) % dtype.itemsize]
    proto = parse("TensorProto", b"".join([field.encoded for field in fields]))
    values = getattr(proto, message("TensorProto").DESCRIPTOR.fields_by_number[listing.number].name)
    if dtype.bits < 8 and dtype is not BOOL:
        span, low = 1 << dtype.bits, -(1 << dtype.bits - 1) if dtype.category == "int" else 0
        values = [(value - low) % span + low for value in values]
    try:
        return struct.pack(f"<{len(values)}{listing.code}", *values)
    except struct.error:  # as in C++, a value that is too wide loses its high bits
        mask = (1 << 8 * dtype.itemsize) - 1
        return struct.pack(f"<{len(values)}{listing.code.upper()}", *(v & mask for v in values))


def encode_tensor(tensor: Tensor) -> list[Buffer]:
    """Return a tensor's `TensorProto`, in chunks. A tensor that stops early still does, and
    a large splat is one listed value. Others are spelled out, which is all that OpenCV reads."""
    is_spelled_out = 1 < tensor.stored_count == tensor.size and len(tensor.data) <= _LARGE_SPLAT
    if not (is_spelled_out and tensor.dtype.bits) and tensor.is_splat:
        return with_values(tensor, tensor.data[: tensor.dtype.itemsize or 1])
    if not tensor.dtype.bits or tensor.stored_count < tensor.size:
        return with_values(tensor, tensor.data)
    return with_content(tensor)


def plain_content(tensor: Tensor) -> Buffer | None:
    """Return the tensor's data, if every writer puts that in `tensor_content` as it stands."""
    data, width = tensor.data, _PLAIN_WIDTHS.get(tensor.dtype)
    if width is None or isinstance(data, tuple) or len(data) != width * math.prod(tensor.shape):
        return None
    return None if tensor.is_splat else data


def with_values(tensor: Tensor, data: TensorData) -> list[Buffer]:
    """Return the `TensorProto` that lists these elements in the field for their dtype."""
    listing = _LISTINGS.get(decode_dtype(encode_dtype(tensor.dtype.base)).name, _FLOAT8)
    if isinstance(data, tuple):
        return [
            b"".join(
                [
                    describe(tensor.dtype, tensor.shape),
                    *(delimited(listing.number, item) for item in data),
                ]
            )
        ]
    if listing.code:
        values: Iterable[int] = struct.unpack(
            f"<{len(data) // struct.calcsize('<' + listing.code)}{listing.code}", data
        )
        data = b"".join(map(varint, values))
    return [
        describe(tensor.dtype, tensor.shape),
        *(enclose(listing.number, [data]) if data else ()),
    ]


def with_content(tensor: Tensor) -> list[Buffer]:
    """Return the `TensorProto` that has every element in `tensor_content`."""
    data = tensor.expanded()
    if isinstance(data, tuple):
        data = b"".join([*(varint(len(item)) for item in data), *data])
    return [describe(tensor.dtype, tensor.shape), *(enclose(CONTENT, [data]) if data else ())]


@lru_cache(maxsize=4096)
def describe(dtype: DType, shape: tuple[int, ...]) -> bytes:
    """Return the fields of a `TensorProto` that stand before its elements."""
    return integer(DTYPE, encode_dtype(dtype.base)) + delimited(SHAPE, encode_shape(shape))
