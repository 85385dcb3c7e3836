"""Reading the weights of an `.npz` or a `.safetensors` file, each only when it is asked for."""

from __future__ import annotations

import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from tokenize import TokenError
from typing import Any

import numpy as np

from tfg_ir.errors import Error, FormatError, in_file
from tfg_ir.formats.checkpoint.storage import StoredFile
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import DType, as_dtype
from tfg_ir.reports.archives import SAFETENSORS_DTYPES
from tfg_ir.reports.weights import VARIABLE, Weight

_MAX_HEADER_BYTES = 10**8
"""The limit that the safetensors format sets."""
_DTYPE_BY_CODE = {"C64": "complex64"} | {code: name for name, code in SAFETENSORS_DTYPES.items()}
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_NPY_ERRORS = (ValueError, TypeError, SyntaxError, TokenError, OverflowError)


def read_archive(path: str) -> dict[str, Weight] | None:
    """Return the weights of an archive by name, or `None` if the path names no archive.

    Only the headers are read.
    """
    suffix = os.path.splitext(path)[1].lower()
    is_named_so = suffix in (".npz", ".safetensors")
    if not (os.path.isfile(path) or (is_named_so and not os.path.exists(path))):
        return None
    with in_file(path):
        file = StoredFile(path)
        head = bytes(file[:9])
        if head.startswith((b"PK\3\4", b"PK\5\6")):
            return {weight.name: weight for weight in _npz_weights(file)}
        if head[4:] == b"\0\0\0\0{" and is_named_so:
            return {weight.name: weight for weight in _safetensors_weights(file)}
        if is_named_so:
            raise FormatError(f"this is not a {suffix} file")
    return None


@contextmanager
def _reading(file: StoredFile, name: str | None = None) -> Iterator[None]:
    """Turn what the libraries raise for a damaged file into an error that names the place."""
    try:
        yield
    except (Error, *_ZIP_ERRORS, *_NPY_ERRORS) as error:
        what = "the file" if name is None else repr(name)
        cause = error.message if isinstance(error, Error) else f"{error}" or "it is cut short"
        raise FormatError(f"cannot read {what}: {cause}", file=os.fspath(file.path)) from None


class _Stream(io.RawIOBase):
    """Lets `zipfile` read a stored file, which is never left open and notices a change."""

    def __init__(self, file: StoredFile) -> None:
        self._file, self._position = file, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        position = (0, self._position, len(self._file))[whence] + offset
        if position < 0:
            raise OSError("it is cut short")
        self._position = position
        return position

    def read(self, size: int = -1, /) -> bytes:
        start = min(self._position, len(self._file))
        data = bytes(self._file[start : None if size < 0 else start + size])
        self._position += len(data)
        return data


def _npz_weights(file: StoredFile) -> Iterator[Weight]:
    with _reading(file):
        archive = zipfile.ZipFile(_Stream(file))
    for member in archive.infolist():
        # A file manager adds folders and `__MACOSX` when it packs arrays again.
        if member.is_dir() or member.filename.startswith("__MACOSX/"):
            continue
        name = member.filename.removesuffix(".npy")
        with _reading(file, name), archive.open(member) as stream:
            npy = np.lib.format
            is_first = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            shape, _, stored = read_header(stream)
            if stored.hasobject:
                raise FormatError("it holds pickled objects; save strings as an array of bytes")
            if stored.kind == "V":
                raise FormatError("NumPy did not record its dtype; save it as float32")
            if math.prod(shape) * stored.itemsize != member.file_size - stream.tell():
                raise FormatError("its size does not match its shape")
            dtype = as_dtype(stored)
        read = partial(_read_member, file, archive, member, dtype)
        yield Weight(name, VARIABLE, dtype, shape, read)


def _read_member(
    file: StoredFile, archive: zipfile.ZipFile, member: zipfile.ZipInfo, dtype: DType
) -> Tensor:
    with _reading(file, member.filename.removesuffix(".npy")), archive.open(member) as stream:
        array = np.lib.format.read_array(stream, allow_pickle=False)
    if not dtype.bits:
        return Tensor.of(array)
    # Nobody else has the array, so the tensor can take its memory.
    flat = np.ascontiguousarray(array, dtype.numpy).reshape(-1)
    return Tensor(dtype, array.shape, flat.view(np.uint8).data.toreadonly())


def _safetensors_weights(file: StoredFile) -> Iterator[Weight]:
    """Yield the weights that the JSON header lists. The `safetensors` package cannot give NumPy
    the 8-bit floats, and it maps the file, which kills the process if the file shrinks."""
    start = 8 + int.from_bytes(file[:8], "little")
    with _reading(file):
        if start > min(len(file), _MAX_HEADER_BYTES):
            raise FormatError("its header is cut short or too large")
        header = json.loads(bytes(file[8:start]))
    header.pop("__metadata__", None)
    for name, described in header.items():
        with _reading(file, name):
            dtype, shape, begin, end = _described(described)
            if end - begin != math.prod(shape) * dtype.itemsize:
                raise FormatError("its size does not match its shape")
            if start + end > len(file):
                raise FormatError("the file is cut short")
        read = partial(_read_span, file, name, dtype, shape, slice(start + begin, start + end))
        yield Weight(name, VARIABLE, dtype, shape, read)


def _described(described: Any) -> tuple[DType, tuple[int, ...], int, int]:
    match described:
        case {"dtype": str(code), "shape": [*shape], "data_offsets": [begin, end]} if all(
            type(number) is int and number >= 0 for number in (*shape, begin, end)
        ):
            if code not in _DTYPE_BY_CODE:
                raise FormatError(f"its dtype {code!r} is not supported")
            return as_dtype(_DTYPE_BY_CODE[code]), tuple(shape), begin, end
    raise FormatError("its entry in the header is malformed")


def _read_span(
    file: StoredFile, name: str, dtype: DType, shape: tuple[int, ...], span: slice
) -> Tensor:
    with _reading(file, name):
        return Tensor(dtype, shape, file[span])
