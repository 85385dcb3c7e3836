"""Reading a text file into a table's keys and values, as TensorFlow's initializer does."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tfg_ir.errors import FormatError
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import FLOAT32, FLOAT64, INT32, INT64, STRING, DType
from tfg_ir.messages import counted

_LINE_NUMBER, _WHOLE_LINE = -1, -2
_INTEGER = re.compile(rb"\s*[+-]?[0-9]{1,40}\s*")
_FLOAT = re.compile(
    rb"\s*[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?|nan)\s*", re.I
)
_HEX_FLOAT = re.compile(rb"\s*[+-]?0x[0-9a-f]+(\.[0-9a-f]*)?(p[+-]?[0-9]{1,2})?\s*", re.I)


def read_vocabulary(
    path: str, initializer: Operation, key_dtype: DType, value_dtype: DType
) -> tuple[Tensor, Tensor]:
    attrs = initializer.attrs
    delimiter = attrs["delimiter"]
    delimiter = delimiter.encode() if isinstance(delimiter, str) else delimiter
    with _naming(path, initializer):
        if len(delimiter) != 1:
            raise FormatError("the delimiter must be one byte")
        lines = read_lines(path, initializer)
        keys, values = (
            _column(lines, attrs[index], delimiter, dtype, attrs["offset"])
            for index, dtype in (("key_index", key_dtype), ("value_index", value_dtype))
        )
    return keys, values


def read_lines(path: str, initializer: Operation) -> list[bytes]:
    """Return the lines that the initializer takes, or raise if the file does not have them."""
    with _naming(path, initializer):
        if not os.path.isfile(path):
            raise FormatError("the vocabulary file is missing")
        with open(path, "rb") as file:
            return _lines(file.read(), initializer.attrs["vocab_size"])


@contextmanager
def _naming(path: str, initializer: Operation) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = f"cannot read the vocabulary: {error.strerror}"
        raise FormatError(reason, file=path, node=initializer.name) from None
    except FormatError as error:
        raise FormatError(
            error.message, file=path, line=error.line, node=initializer.name
        ) from None


def _lines(data: bytes, size: int) -> list[bytes]:
    lines = [line.removesuffix(b"\r") for line in data.split(b"\n")]
    if not lines[-1]:
        lines.pop()
    if size > len(lines):
        raise FormatError(
            f"the vocabulary has {counted(len(lines), 'line')}, and the model expects {size}"
        )
    if size >= 0:
        del lines[size:]
    if not lines:
        raise FormatError("the vocabulary is empty")
    if b"" in lines:
        raise FormatError("the vocabulary has an empty line", line=lines.index(b"") + 1)
    return lines


def _column(lines: list[bytes], index: int, delimiter: bytes, dtype: DType, offset: int) -> Tensor:
    shape = (len(lines),)
    if index == _LINE_NUMBER and dtype is INT64:
        return _integers(range(offset, offset + len(lines)), dtype)
    if index < 0 and index != _WHOLE_LINE:
        raise FormatError(f"the index {index} cannot give {dtype.name} values")
    fields = lines if index == _WHOLE_LINE else _fields(lines, index, delimiter)
    if dtype is STRING:
        return Tensor(dtype, shape, tuple(fields))
    if dtype in (INT32, INT64):
        # TensorFlow adds the offset to int32 fields, though not to int64 ones.
        shift = offset if dtype is INT32 else 0
        return _integers([_integer(f, dtype, n) + shift for n, f in enumerate(fields, 1)], dtype)
    if dtype in (FLOAT32, FLOAT64):
        import numpy as np

        numbers = np.array([_float(field, line) for line, field in enumerate(fields, 1)])
        with np.errstate(over="ignore"):
            return Tensor.of(numbers, dtype)
    raise FormatError(f"a text file cannot give {dtype.name} values")


def _fields(lines: list[bytes], index: int, delimiter: bytes) -> list[bytes]:
    fields = []
    for number, line in enumerate(lines, 1):
        columns = line.split(delimiter)
        if index >= len(columns):
            raise FormatError(f"the line has no column {index}", line=number)
        fields.append(columns[index])
    return fields


def _integer(field: bytes, dtype: DType, line: int) -> int:
    limit = 2 ** (dtype.bits - 1)
    if not _INTEGER.fullmatch(field) or not -limit <= int(field) < limit:
        raise FormatError(f"{field[:40]!r} is not an {dtype.name}", line=line)
    return int(field)


def _integers(numbers: Sequence[int], dtype: DType) -> Tensor:
    layout, mask = f"<{len(numbers)}{'I' if dtype is INT32 else 'Q'}", 2**dtype.bits - 1
    return Tensor(dtype, (len(numbers),), struct.pack(layout, *(n & mask for n in numbers)))


def _float(field: bytes, line: int) -> float:
    if _FLOAT.fullmatch(field):
        return float(field)
    if len(field) < 32 and _HEX_FLOAT.fullmatch(field):
        return float.fromhex(field.decode())
    raise FormatError(f"{field[:40]!r} is not a number", line=line)
