"""Strings, which are object arrays of bytes."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from itertools import dropwhile
from typing import Any

import numpy as np

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.tensors import Array
from tfg_ir.limits import MAX_TENSOR_BYTES
from tfg_ir.ops.kernels.allowance import scaled
from tfg_ir.ops.kernels.checks import (
    broadcast_shape,
    distinct_axes,
    in_range,
    require,
    reserve,
    same_shape,
    scalar,
    vector,
)
from tfg_ir.ops.kernels.table import Mode, kernel

_OBJECT_BYTES = 48
# Unicode 15.1 and 16 gave these a second case, which TensorFlow and Python need not both know.
_RECENTLY_PAIRED = frozenset("\u019b\u0264\u1fd3\u1fe3\ua7d3\ua7d5\ufb05\ufb06")


def as_bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


def decoded(text: bytes) -> str:
    try:
        return text.decode()
    except UnicodeDecodeError:
        raise EvaluationError("text that is not UTF-8 is not supported") from None


def require_known_characters(text: str) -> None:
    """Raise if the text has a character whose properties depend on the version of Unicode."""
    for c in () if text.isascii() else set(text):
        is_known = unicodedata.category(c) != "Cn" and c not in _RECENTLY_PAIRED
        require(is_known, f"the properties of U+{ord(c):04X} depend on the version of Unicode")


def string_array(items: Iterable[Any], shape: Sequence[int]) -> Array:
    """Return an array of strings, consuming `items` only while their total is within the limit."""
    result = np.empty(math.prod(reserve(shape, f"V{_OBJECT_BYTES}")), object)
    total = 0
    for i, item in enumerate(items):
        result[i] = item
        total += len(item)
        reserve_text(total)
    return result.reshape(shape)


def reserve_text(size: int) -> None:
    limit = scaled(MAX_TENSOR_BYTES)
    require(size <= limit, f"the text is above the limit of {limit:,} bytes")


def mapped(function: Callable[[Any], bytes], x: Array) -> Array:
    return string_array(map(function, x.flat), x.shape)


def numbers_of(function: Callable[[bytes], Any], x: Array, dtype: Any) -> Array:
    reserve(x.shape, f"V{_OBJECT_BYTES}")
    return np.fromiter(map(function, x.flat), dtype, x.size).reshape(x.shape)


def joined(parts: Sequence[bytes], separator: bytes) -> bytes:
    reserve_text(sum(map(len, parts)) + len(separator) * len(parts))
    return separator.join(parts)


@kernel("StringJoin")
def join(inputs: list[Array], *, separator: str | bytes) -> Array:
    shaped = [x for x in inputs if x.ndim]
    same_shape(*shaped)
    shape = shaped[0].shape if shaped else ()
    columns = [np.broadcast_to(x, shape).flat for x in inputs]
    require(columns, "there are no inputs")
    return string_array((joined(row, as_bytes(separator)) for row in zip(*columns)), shape)


@kernel("ReduceJoin")
def reduce_join(x: Array, indices: Array, *, keep_dims: bool, separator: str | bytes) -> Array:
    axes = distinct_axes(vector(indices.ravel(), "the axes"), x.ndim)
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keep_dims or i not in axes]
    # The first of the axes varies fastest.
    moved = np.moveaxis(x, axes[::-1], range(x.ndim - len(axes), x.ndim))
    rows = moved.reshape(math.prod(shape), math.prod(x.shape[axis] for axis in axes))
    return string_array((joined(row.tolist(), as_bytes(separator)) for row in rows), shape)


@kernel("StringLength", mode=Mode.BROADCAST)
def length(x: Array, *, unit: str) -> Array:
    if unit == "BYTE":
        return numbers_of(len, x, np.int32)
    return numbers_of(lambda text: len(text.translate(None, bytes(range(0x80, 0xC0)))), x, np.int32)


@kernel("UnsortedSegmentJoin")
def segment_join(x: Array, ids: Array, num_segments: Array, *, separator: str | bytes) -> Array:
    count, inner = scalar(num_segments, "the number of segments"), x.shape[ids.ndim :]
    fits = ids.ndim and x.shape[: ids.ndim] == ids.shape
    require(fits, "the segment IDs do not match the data")
    shape = reserve((count, *inner), "V128")
    reserve([count], "V128")
    rows = x.reshape(ids.size, math.prod(inner))
    members: list[list[int]] = [[] for _ in range(count)]
    for i, segment in enumerate(in_range(ids, count, "segment").flat):
        members[segment].append(i)
    columns = (column for chosen in members for column in rows[chosen].T.tolist())
    # TensorFlow writes no separator while the result is still empty.
    parts = (list(dropwhile(b"".__eq__, column)) for column in columns)
    return string_array((joined(part, as_bytes(separator)) for part in parts), shape)


def _case_change(method: str) -> Callable[..., Array]:
    def change(data: bytes) -> Any:
        # With an encoding, TensorFlow reads each string only up to its first NUL.
        text = decoded(data.partition(b"\0")[0])
        require_known_characters(text)
        return getattr(text, method)().encode()

    def run(x: Array, *, encoding: str) -> Array:
        require(encoding in ("", "utf-8"), f"the encoding {encoding!r} is not supported")
        return mapped(change if encoding else getattr(bytes, method), x)

    return run


kernel("StringLower")(_case_change("lower"))
kernel("StringUpper")(_case_change("upper"))


@kernel("StringStrip")
def strip(x: Array) -> Array:
    return mapped(bytes.strip, x)


@kernel("Substr")
def substring(x: Array, pos: Array, count: Array, *, unit: str) -> Array:
    same_shape(pos, count)
    shape = broadcast_shape([x.shape, pos.shape])
    require(
        pos.shape in ((), x.shape) or len(shape) <= 2, "broadcasting is supported only up to rank 2"
    )

    def cut(data: bytes, start: Any, size: Any) -> bytes:
        text = data if unit == "BYTE" else decoded(data)
        require(-len(text) <= start <= len(text), f"position {start} is outside the string")
        require(size >= 0 or unit == "BYTE", "a negative number of characters is not supported")
        part = text[start:][:size] if size >= 0 else text[start:]
        return as_bytes(part)

    return string_array(map(cut, *(np.broadcast_to(a, shape).flat for a in (x, pos, count))), shape)
