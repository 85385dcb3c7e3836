"""Which format a file has, told by its content."""

from __future__ import annotations

import os
import re
from itertools import islice
from typing import Any

from tfg_ir.errors import FormatError
from tfg_ir.formats.files import decode_text
from tfg_ir.formats.foreign import refuse_foreign_bytes, refuse_foreign_text
from tfg_ir.formats.table import BY_SUFFIX, Format
from tfg_ir.proto import message
from tfg_ir.proto.wire import (
    DELIMITED,
    Buffer,
    CutShortError,
    scan,
)

_HEAD = 1 << 16


def detect_format(data: bytes, name: str | None = None) -> tuple[Format, bytes | str]:
    """Return the format of a file, and its contents as that format's reader takes them.

    Raises `FormatError`, saying what the data is, if it is no model of ours.
    """
    refuse_foreign_bytes(data, name)
    if found := binary_format(data):
        return found, data
    text = decode_text(data, name)
    refuse_foreign_text(text, name)
    is_text = not _CONTROL_BYTE.search(text[:_HEAD].encode(errors="replace"))
    # The parser that the name asks for can at least point at the error.
    by_name = BY_SUFFIX.get(os.path.splitext(name or "")[1].lower())
    if found := text_format(text) or (by_name if is_text and by_name and by_name.is_text else None):
        return found, text
    kind = "text" if is_text else "binary data"
    raise FormatError(
        f"this {kind} is not a GraphDef, a MetaGraphDef, a SavedModel or TFG text", file=name
    )


# Text

_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_FIRST_FIELD = re.compile(r"(?:\s++|#[^\r\n]*+)*+(\w+)(?:\s++|#[^\r\n]*+)*+[:{<]")
_MLIR_START = re.compile(
    r"""(?:\s++|//[^\r\n]*+)*+
    (?: (?:builtin\.)?module\b | "?(?:builtin|tfg)\.\w | [#!][\w.$-]+\s*= | % )""",
    re.VERBOSE,
)


def text_format(text: str) -> Format | None:
    if field := _FIRST_FIELD.match(text):
        for format in Format:
            schema = message(format.message_name).DESCRIPTOR
            if format.is_text and field[1] in schema.fields_by_name:
                return format
    return Format.MLIR if _MLIR_START.match(text) else None


# Binary protos do not say what they are, so a sample of the fields is held against each schema.

_SAMPLED_FIELDS = 5
_SAMPLED_DEPTH = 5
_MISFIT = -3


def binary_format(data: Buffer) -> Format | None:
    """Return the binary format that the data, or the start of it, fits."""
    if not _CONTROL_BYTE.search(data, 0, _HEAD):
        return None
    scores = {
        format: _fit(memoryview(data), message(format.message_name).DESCRIPTOR, _SAMPLED_DEPTH)
        for format in Format
        if not format.is_text
    }
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] > 0 else None


def _fit(data: memoryview, schema: Any, depth: int) -> int:
    """Score the data: values that look as the schema says count for it, impossible ones against."""
    score = 0
    try:
        for number, wire_type, payload, _ in islice(scan(data, partial=True), _SAMPLED_FIELDS):
            field = schema.fields_by_number.get(number)
            if field is None:
                continue
            if field.type not in (field.TYPE_MESSAGE, field.TYPE_STRING, field.TYPE_BYTES):
                score += wire_type != DELIMITED
            elif wire_type != DELIMITED:
                return score + _MISFIT
            elif field.type == field.TYPE_STRING:
                score += not _CONTROL_BYTE.search(payload[:256])
            elif field.type == field.TYPE_MESSAGE and depth:
                score += _fit(payload, field.message_type, depth - 1)
    except CutShortError:
        pass
    except FormatError:
        return score + _MISFIT
    return score
