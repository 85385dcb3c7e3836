"""Parts of partitioned variables: how they are spelled, and how they are put together."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from tfg_ir.errors import FormatError, LimitError
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import STRING, DType
from tfg_ir.proto import Message, message

Box: TypeAlias = tuple[tuple[int, int], ...]
"""The start and the length along each axis."""

_WHOLE_AXIS = -1
_SPECIFICATION = re.compile(r"((?:[0-9]{1,19} +)+)((?:(?:-|[0-9]{1,19},[0-9]{1,19}):?)+)")


def whole(shape: Sequence[int]) -> Box:
    return tuple((0, size) for size in shape)


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(length for _, length in box)


def touches(a: Box, b: Box) -> bool:
    return a == b or all(s < t + m and t < s + n for (s, n), (t, m) in zip(a, b))


def contains(outer: Box, inner: Box) -> bool:
    return all(s <= t and t + m <= s + n for (s, n), (t, m) in zip(outer, inner))


def parse_specification(text: str) -> tuple[tuple[int, ...], Box]:
    """Return the full shape and the part that a restore op spells as `6 4 0,3:-`."""
    match = _SPECIFICATION.fullmatch(text.strip())
    parts = [part.split(",") for part in match[2].split(":") if part] if match else []
    if not match or not all(part == ["-"] or all(map(str.isdigit, part)) for part in parts):
        raise FormatError(f"malformed slice {text!r}")
    shape = tuple(map(int, match[1].split()))
    extents = [
        (0, _WHOLE_AXIS) if part == ["-"] else (int(part[0]), int(part[1])) for part in parts
    ]
    return shape, _resolve(extents, shape)


def decode_box(tensor_slice: Message, shape: tuple[int, ...]) -> Box:
    return _resolve(_extents(tensor_slice), shape)


def encode_box(box: Box) -> Message:
    tensor_slice = message("TensorSliceProto")()
    for start, length in box:
        tensor_slice.extent.add(start=start, length=length)
    return tensor_slice


def _extents(tensor_slice: Message) -> list[tuple[int, int]]:
    return [
        (extent.start, extent.length if extent.HasField("length") else _WHOLE_AXIS)
        for extent in tensor_slice.extent
    ]


def _resolve(extents: Sequence[tuple[int, int]], shape: tuple[int, ...]) -> Box:
    box = tuple((0, size) if n == _WHOLE_AXIS else (s, n) for (s, n), size in zip(extents, shape))
    inside = all(s >= 0 and n >= 0 and s + n <= size for (s, n), size in zip(box, shape))
    if len(extents) != len(shape) or not inside:
        raise FormatError(f"a slice does not fit in the shape {list(shape)}")
    return box


def key_prefix(name: str) -> bytes:
    """Return what the keys of a tensor's slices start with, in the code that keeps their order."""
    raw = name.encode("utf-8", "surrogateescape")
    escaped = re.sub(rb"[\x00\xff]", lambda found: found[0] + bytes([found[0][0] ^ 0xFF]), raw)
    return b"\x00" + escaped + b"\x00\x01"


def slice_key(name: str, tensor_slice: Message) -> bytes:
    extents = _extents(tensor_slice)
    rank = bytes([1, len(extents)]) if extents else b"\x00"
    return key_prefix(name) + rank + b"".join(_ordered(n) for extent in extents for n in extent)


def _ordered(number: int) -> bytes:
    """Encode a number so that bytes sort as numbers do: two's complement, with the count of bytes
    in unary over the leading bits."""
    size = max(number, ~number).bit_length() // 7 + 1
    marker = ((1 << size) - 1) << 7 * size
    return (number % (1 << 8 * size) ^ marker).to_bytes(size, "big")


def assemble(dtype: DType, wanted: Box, pieces: Sequence[tuple[Box, Tensor]]) -> Tensor:
    """Return the part `wanted` of the tensor that these pieces are of."""
    shape = box_shape(wanted)
    if 0 in shape:
        return Tensor(dtype, shape, b"")
    for box, tensor in pieces:
        if box == wanted:
            return tensor
    shared = [_intersection(box, wanted) for box, _ in pieces]
    # The pieces have been read, so this also bounds what is allocated by the size of the files.
    if sum(math.prod(box_shape(box)) for box in shared) != math.prod(shape):
        raise FormatError("its slices overlap or leave a gap")
    return overlay(dtype, wanted, pieces)


def overlay(dtype: DType, wanted: Box, pieces: Iterable[tuple[Box, Tensor]]) -> Tensor:
    """Return the part `wanted` of a tensor, where each piece covers those before it."""
    import numpy as np

    shape = box_shape(wanted)
    try:
        result, filled = np.empty(shape, dtype.numpy), np.zeros(shape, bool)
    except ValueError:
        raise LimitError(f"cannot join slices of rank {len(shape)}") from None
    for box, tensor in pieces:
        common = _intersection(box, wanted)
        result[_within(common, wanted)] = tensor.numpy()[_within(common, box)]
        filled[_within(common, wanted)] = True
    if not filled.all():
        raise FormatError("its slices overlap or leave a gap")
    return Tensor(dtype, shape, tuple(result.ravel()) if dtype is STRING else result.tobytes())


def _intersection(a: Box, b: Box) -> Box:
    return tuple((max(s, t), max(min(s + n, t + m) - max(s, t), 0)) for (s, n), (t, m) in zip(a, b))


def _within(inner: Box, outer: Box) -> tuple[slice, ...]:
    return tuple(slice(s - t, s - t + n) for (s, n), (t, _) in zip(inner, outer))
