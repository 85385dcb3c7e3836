"""Converting plain values to arrays of a dtype, making up arrays, and giving arrays to JSON."""

from __future__ import annotations

import base64
import math
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.tensors import BLOCK_ELEMENTS, Array
from tfg_ir.ir.types import DType
from tfg_ir.ops.kernels.checks import require, reserve
from tfg_ir.ops.kernels.strings import as_bytes, string_array

_BASE64 = "b64"
"""The key under which JSON holds bytes that are not text, as in TensorFlow Serving's requests."""


def converted(given: Any, dtype: DType | None) -> Array:
    """Return a value as an array of a dtype. Raises an error if that would change an integer."""
    is_text = dtype is not None and dtype.category == "string"
    return _strings(given) if is_text else _numbers(given, dtype)


def parse_literal(text: str) -> Any:
    """Parse a JSON or a Python literal; return `None` if the text is neither."""
    import ast
    import json

    for parse in (json.loads, float, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def is_base64(given: Any) -> bool:
    """Return whether a value is JSON's form of a string of any bytes, `{"b64": "..."}`."""
    return isinstance(given, Mapping) and given.keys() == {_BASE64}


def as_json(array: Array) -> Any:
    """Return an array as nested lists that strict JSON can hold.

    Bytes that are not UTF-8 become `{"b64": "..."}`, a complex number becomes a pair, and the
    floats that JSON lacks become "NaN", "Infinity" and "-Infinity".
    """
    if array.dtype.kind == "O":
        return _mapped(_json_string, array)
    if array.dtype.kind == "c":
        return as_json(np.stack([array.real, array.imag], -1))
    if "float" not in array.dtype.name:
        return array.tolist()
    # Going through text keeps the shortest digits: 0.1, and not 0.10000000149011612.
    floats = (array if array.dtype.isbuiltin == 1 else array.astype(np.float32)).astype(str)
    return _mapped(_json_float, floats)


def _mapped(function: Callable[[Any], Any], array: Array) -> Any:
    return (
        np.array(list(map(function, array.ravel().tolist())), object).reshape(array.shape).tolist()
    )


def _json_string(item: bytes) -> str | dict[str, str]:
    try:
        return item.decode()
    except UnicodeDecodeError:
        return {_BASE64: base64.b64encode(item).decode()}


def _json_float(text: str) -> float | str:
    number = float(text)
    return (
        number if math.isfinite(number) else text.replace("nan", "NaN").replace("inf", "Infinity")
    )


def random_values(shape: tuple[int, ...], dtype: DType | None, label: str) -> Array:
    """Return seeded random values. Integers are small, since they are mostly indices or counts; a
    lone float may be a rate."""
    if dtype is None or not (dtype.bits or dtype.category == "string"):
        raise EvaluationError(f"there are no random values of dtype {dtype or 'unknown'}")
    reserve(shape, dtype.numpy if dtype.is_float else np.complex128)
    rng = np.random.default_rng(zlib.crc32(label.removesuffix(":0").encode(errors="replace")))
    if dtype.category == "string":
        return string_array((b"%x" % int(n) for n in rng.integers(2**24, size=shape).flat), shape)
    values: Any
    low = -1 if shape else 0.25
    if dtype.is_float:
        values = np.empty(shape, dtype.numpy)
        for start in range(0, values.size, BLOCK_ELEMENTS):
            block = values.reshape(-1)[start : start + BLOCK_ELEMENTS]
            block[:] = rng.uniform(low, 1, len(block))
    elif dtype.category == "complex":
        values = rng.uniform(low, 1, shape) + 1j * rng.uniform(-1, 1, shape)
    elif dtype.bits == 8 and len(shape) > 2:
        values = rng.integers(256, size=shape)  # an image
    else:
        values = rng.integers(*((0, 2) if shape or dtype.category == "bool" else (2, 5)), shape)
    return np.asarray(values).astype(dtype.numpy, copy=False)


def _strings(given: Any) -> Array:
    def encoded(item: Any) -> bytes:
        try:
            if is_base64(item):
                return base64.b64decode(item[_BASE64], validate=True)
            require(isinstance(item, str | bytes), f"it takes strings, not {item!r:.60}")
            return as_bytes(item) if isinstance(item, str) else bytes(item)
        except (ValueError, TypeError) as error:
            raise EvaluationError(f"{item!r:.60} is not a valid string: {error}") from None

    items = _array(given, object)
    return string_array(map(encoded, items.flat), items.shape)


def _numbers(given: Any, dtype: DType | None) -> Array:
    array = _array(given, None)
    require(array.dtype.kind not in "OSUMm" and not array.dtype.names, "it takes numbers")
    if dtype is None:
        return array
    require(dtype.bits, f"a tensor of dtype {dtype.name} cannot be fed")
    if array.dtype == dtype.numpy:
        return array
    require(array.dtype.kind != "c" or dtype.category == "complex", "it takes real numbers")
    try:
        with np.errstate(all="ignore"):
            result = array.astype(dtype.numpy)
    except (TypeError, ValueError):
        raise EvaluationError(f"it takes {dtype.name}, not {array.dtype}") from None
    is_kept = dtype.category in ("float", "complex") or (result == array).all()
    require(is_kept, f"it takes {dtype.name}, which cannot hold these values")
    return result


def _array(given: Any, dtype: Any) -> Array:
    try:
        return np.asarray(given, dtype)
    except (ValueError, TypeError, OverflowError):
        raise EvaluationError("the value is not a rectangular array") from None
