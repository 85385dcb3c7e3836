"""The files of a checkpoint, and their checksums."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from tfg_ir.errors import FormatError
from tfg_ir.formats.files import AnchoredPath, file_stamp
from tfg_ir.proto.wire import Buffer

_MASK_DELTA = 0xA282EAD8
_CHUNK = 2**18


class StoredFile:
    """A file whose slices are read when they are asked for, as long as it has not changed.

    They are copies. A memory map would follow later writes, and kill the process if it shrank.
    """

    def __init__(self, path: str) -> None:
        if not os.path.isfile(path):
            raise FormatError("the file is missing")
        self.path = AnchoredPath(path)
        with _reading():
            self._stamp = file_stamp(path)

    def __len__(self) -> int:
        return self._stamp[0]

    def __getitem__(self, span: slice, /) -> memoryview:
        start, end, _ = span.indices(len(self))
        with _reading(), open(self.path, "rb") as file:
            file.seek(start)
            data = file.read(end - start)
            if file_stamp(file.fileno()) != self._stamp or len(data) < end - start:
                raise FormatError("the file has changed since it was opened")
        return memoryview(data)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FormatError(f"cannot read the file: {error.strerror}") from None


class Checksum:
    """The CRC-32C of data that comes in parts."""

    def __init__(self) -> None:
        self._crc = 0

    def add(self, part: Buffer) -> None:
        from google_crc32c import extend

        # Most releases of the library take only `bytes`. Chunks keep any copies in the cache.
        whole = part.obj if isinstance(part, memoryview) else part
        if isinstance(whole, bytes) and len(whole) == len(part):
            self._crc = extend(self._crc, whole)
            return
        for start in range(0, len(part), _CHUNK):
            self._crc = extend(self._crc, bytes(part[start : start + _CHUNK]))

    @property
    def masked(self) -> int:
        """As TensorFlow stores it."""
        return ((self._crc >> 15 | self._crc << 17) + _MASK_DELTA) & 0xFFFFFFFF


def checksum(*parts: Buffer) -> int:
    """Return the masked CRC-32C of the parts."""
    total = Checksum()
    for part in parts:
        total.add(part)
    return total.masked
