"""Conversions between strings and numbers: as digits, as raw bytes, in CSV and in Base64."""

from __future__ import annotations

import base64
import math
import re
from decimal import Decimal
from typing import Any

import numpy as np

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import STRING, DType
from tfg_ir.ops.kernels.checks import ranked, require, reserve, scalar, vector
from tfg_ir.ops.kernels.strings import (
    as_bytes,
    joined,
    mapped,
    numbers_of,
    reserve_text,
    string_array,
)
from tfg_ir.ops.kernels.table import kernel

_INTEGER = re.compile(rb"\s*[-+]?[0-9]{1,20}\s*")
_FLOAT = re.compile(
    rb"\s*[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan)\s*", re.IGNORECASE
)
_NEEDS_ESCAPE = re.compile(rb"""["'\\\0-\x1f\x7f]""")
_ESCAPES = {b"\n": b"n", b"\r": b"r", b"\t": b"t", b'"': b'"', b"'": b"'", b"\\": b"\\"}
_BASE64 = re.compile(rb"[\w-]*", re.ASCII)


@kernel("AsString")
def as_string(
    x: Array, *, T: DType, precision: int, scientific: bool, shortest: bool, width: int, fill: str
) -> Array:
    require(
        T.is_float or (precision < 0 and not scientific and not shortest),
        "the format is only for floats",
    )
    require(not (scientific and shortest), "scientific and shortest exclude each other")
    require(fill in ("", " ", "+", "-", "0", "#"), f"the fill {fill!r} is not supported")
    require(max(width, precision) < 1000, "the width or the precision is too large")
    if T.category == "bool":
        return mapped(lambda item: b"true" if item else b"false", x)
    if T is STRING:
        is_plain = width <= 0 or not any(b"\0" in text for text in x.flat)
        require(is_plain, "padding a string that has a NUL is not supported")
        return mapped(lambda text: (text.ljust if fill == "-" else text.rjust)(width), x)
    require(T.is_float or T.is_integer, f"{T.name} is not supported")
    require(np.isfinite(x).all(), "the text for infinities and NaN depends on the platform")
    require(T.is_float or fill in ("", "0", "-"), f"the fill {fill!r} is not supported")
    letter = "d" if T.is_integer else "g" if shortest else "e" if scientific else "f"
    is_padded = letter in "eg" and fill == "0" and width > 0
    require(not is_padded, "TensorFlow pads only some numbers that have an exponent with zeros")
    digits = f".{precision}" if precision >= 0 else ""
    template = f"%{fill}{width if width > 0 else ''}{digits}{letter}".encode()
    return mapped(lambda item: template % item.item(), x)


def _for_float32(text: bytes) -> float:
    """Return a double that rounds to the float32 nearest the text, which a tie might not."""
    number = float(text)
    if not number or not (math.frexp(number)[0] * 2**25).is_integer():
        return number
    side = Decimal(text.decode()).compare(Decimal(number))
    return math.nextafter(number, math.copysign(math.inf, side)) if side else number


def _number(text: bytes, dtype: DType) -> float:
    grammar = _FLOAT if dtype.is_float else _INTEGER
    require(len(text) < 32 and grammar.fullmatch(text), f"cannot read {text[:40]!r} as a number")
    if dtype.is_float:
        return float(text) if dtype.bits == 64 else _for_float32(text)
    bounds = np.iinfo(dtype.numpy)
    fits = bounds.min <= int(text) <= bounds.max and (bounds.min or b"-" not in text)
    require(fits, f"{int(text)} does not fit in {dtype.name}")
    return int(text)


@kernel("StringToNumber")
def to_number(x: Array, *, out_type: DType) -> Array:
    return numbers_of(lambda text: _number(text, out_type), x, out_type.numpy)


@kernel("DecodeRaw")
def decode_raw(x: Array, *, out_type: DType, little_endian: bool) -> Array:
    texts = vector(x.ravel(), "the input")
    sizes = set(map(len, texts))
    require(len(sizes) <= 1, "the strings differ in length")
    count, rest = divmod(max(sizes, default=0), out_type.itemsize)
    require(not rest, f"the length is not a multiple of {out_type.itemsize}")
    shape = reserve((*x.shape, count), out_type.numpy)
    values = ranked(np.frombuffer(b"".join(texts), out_type.numpy), 1).reshape(shape)
    return values if little_endian else values.byteswap()


@kernel("DecodePaddedRaw")
def decode_padded_raw(x: Array, length: Array, *, out_type: DType, little_endian: bool) -> Array:
    size = scalar(length, "the length")
    is_valid = size > 0 and size % out_type.itemsize == 0
    require(is_valid, f"the length must be a positive multiple of {out_type.itemsize}")
    shape = reserve((*x.shape, size // out_type.itemsize), out_type.numpy)
    padded = mapped(lambda text: text[:size].ljust(size, b"\0"), x)
    return decode_raw(padded, out_type=out_type, little_endian=little_endian).reshape(shape)


@kernel("EncodeBase64")
def encode_base64(x: Array, *, pad: bool) -> Array:
    return mapped(lambda data: base64.urlsafe_b64encode(data).rstrip(b"" if pad else b"="), x)


@kernel("DecodeBase64")
def decode_base64(x: Array) -> Array:
    def decode(text: bytes) -> bytes:
        digits = text if len(text) % 4 else text.removesuffix(b"=").removesuffix(b"=")
        is_valid = len(digits) % 4 != 1 and _BASE64.fullmatch(digits)
        require(is_valid, f"{text[:40]!r} is not in web-safe Base64")
        return base64.urlsafe_b64decode(digits + b"==")

    return mapped(decode, x)


def _field_syntax(delimiter: bytes, has_quotes: bool) -> re.Pattern[bytes]:
    """Return the pattern of a field with its end. The groups are its text, if quoted and if not."""
    end = re.escape(delimiter)
    quoted = rb'"((?:[^"]|"")*+)"' if has_quotes else rb"((?!))"
    plain = rb"([^%s\r\n%s]*)" % (b'"' * has_quotes, end)
    return re.compile(rb"(?:%s|%s)(?:%s|\Z)" % (quoted, plain, end))


def _fields(record: bytes, syntax: re.Pattern[bytes], delimiter: bytes, most: float) -> list[bytes]:
    fields: list[bytes] = []
    at = 0
    while at < len(record) and len(fields) < most:
        if record[at] in b"\r\n":
            at += 1
        elif found := syntax.match(record, at):
            fields.append(found[2] if found[1] is None else found[1].replace(b'""', b'"'))
            at = found.end()
        else:
            raise EvaluationError(f"field {len(fields)} has a stray quote or line break")
    return fields + [b""] * (record.endswith(delimiter) and len(fields) < most)


@kernel("DecodeCSV")
def decode_csv(
    records: Array,
    defaults: list[Array],
    *,
    OUT_TYPE: list[DType],
    field_delim: str | bytes,
    use_quote_delim: bool,
    na_value: str | bytes,
    select_cols: list[int],
) -> list[Array]:
    delimiter, columns = as_bytes(field_delim), select_cols or list(range(len(defaults)))
    require(len(delimiter) == 1, "the delimiter must be one byte")
    require(delimiter not in b'"\r\n', f"the delimiter {delimiter!r} is not supported")
    is_valid = len(columns) == len(defaults) and columns == sorted(set(columns)) and columns[0] >= 0
    require(is_valid, "the selected columns must ascend, with one for each output")
    require(all(x.ndim <= 1 and x.size <= 1 for x in defaults), "a field has several defaults")
    texts, syntax = vector(records.ravel(), "the input"), _field_syntax(delimiter, use_quote_delim)
    reserve([sum(map(len, texts)) + len(texts) * len(columns)], "V48")
    needed = columns[-1] + 1
    rows = [_fields(text, syntax, delimiter, needed if select_cols else math.inf) for text in texts]
    for i, row in enumerate(rows):
        require(len(row) == needed, f"record {i} has {len(row)} of {needed} fields")

    def value(text: bytes, default: Array, dtype: DType) -> Any:
        if text in (b"", as_bytes(na_value)):
            require(default.size, "a field is missing, and has no default")
            return default.flat[0]
        return text if dtype is STRING else _number(text, dtype)

    return [
        np.array([value(row[i], x, dtype) for row in rows], dtype.numpy).reshape(records.shape)
        for i, x, dtype in zip(columns, defaults, OUT_TYPE)
    ]


def _escape(found: re.Match[bytes]) -> bytes:
    return b"\\" + _ESCAPES.get(found[0], b"%03o" % found[0][0])


def _shown(item: Any) -> bytes:
    if isinstance(item, bytes):
        return b'"%s"' % _NEEDS_ESCAPE.sub(_escape, item)
    if isinstance(item, np.floating):
        require(np.isfinite(item), "the text for infinities and NaN depends on the platform")
        item = np.float32(item) if item.itemsize < 4 else item
        short, long = (6, 9) if item.itemsize == 4 else (15, 17)
        text = b"%.*g" % (short, item)
        return text if type(item)(float(text)) == item else b"%.*g" % (long, item)
    return b"%d" % int(item)


def _summary(x: Array, edge: int, depth: int = 0) -> bytes:
    """Return nested brackets, with only `edge` items at each end of an axis unless it is -1."""
    if not x.ndim:
        return _shown(x[()])
    is_cut = 0 <= edge < len(x) / 2
    kept = [*range(edge), None, *range(len(x) - edge, len(x))] if is_cut else range(len(x))
    parts = [b"..." if i is None else _summary(x[i, ...], edge, depth + 1) for i in kept]
    gap = b" " if x.ndim == 1 else b"\n" * (x.ndim - 1) + b" " * (depth + 1)
    return b"[%s]" % joined(parts, gap)


@kernel("StringFormat")
def format_tensors(
    inputs: list[Array], *, template: str | bytes, placeholder: str | bytes, summarize: int
) -> Array:
    require(placeholder, "the placeholder is empty")
    first, *rest = as_bytes(template).split(as_bytes(placeholder))
    require(len(rest) == len(inputs), "there must be an input for each placeholder")
    require(summarize > 0 or summarize == -1, "summarize must be positive, or -1")
    parts = [first]
    for x, text in zip(inputs, rest):
        is_known = x.dtype.kind in "fiub"
        is_text = x.dtype.kind == "O" and all(isinstance(item, bytes) for item in x.flat)
        require(is_known or is_text, f"formatting {x.dtype} is not supported")
        require(x.size or x.ndim == 1, "formatting an empty matrix is not supported")
        reserve(x.shape, "V256")
        reserve_text(4 * sum(map(len, x.flat)) if is_text else 0)
        parts += [_summary(x, summarize), text]
    return string_array([joined(parts, b"")], ())
