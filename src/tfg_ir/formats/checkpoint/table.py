"""The sorted table of LevelDB, in which both formats keep their keys."""

from __future__ import annotations

import os
import struct
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from tfg_ir.errors import FormatError
from tfg_ir.formats.checkpoint.storage import StoredFile, checksum
from tfg_ir.proto.wire import read_varint, varint

MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_BYTES = 48
_TRAILER_BYTES = 5
_PLAIN, _SNAPPY = 0, 1
# Neither Snappy nor the sharing of prefixes among keys saves this much in a real file.
_MAX_EXPANSION = 32
_BLOCK_BYTES = 2**18
_RESTART_INTERVAL = 16


class Table:
    """Blocks are read, checked and decompressed only when a scan reaches them."""

    def __init__(self, data: memoryview | StoredFile) -> None:
        if len(data) < _FOOTER_BYTES or data[-len(MAGIC) :] != MAGIC:
            raise FormatError("this is not a checkpoint's table, or it is cut short")
        self._data = data
        footer = data[-_FOOTER_BYTES:]
        _, _, after_metaindex = _read_handle(footer, 0)
        offset, size, _ = _read_handle(footer, after_metaindex)
        self._upper_bounds: list[bytes] = []
        self._blocks: list[tuple[int, int]] = []
        end = 0
        for key, handle in _records(self._block(offset, size)):
            start, length, _ = _read_handle(handle, 0)
            if start < end:
                raise FormatError("the blocks of the table overlap")
            end = start + length + _TRAILER_BYTES
            self._upper_bounds.append(key)
            self._blocks.append((start, length))

    def scan(self, prefix: bytes = b"") -> Iterator[tuple[bytes, memoryview]]:
        """Yield the keys that start with `prefix`, in order, and their values."""
        for index in range(bisect_left(self._upper_bounds, prefix), len(self._blocks)):
            for key, value in _records(self._block(*self._blocks[index])):
                if key.startswith(prefix):
                    yield key, value
                elif key > prefix:
                    return

    def _block(self, offset: int, size: int) -> memoryview:
        end = offset + size
        if end + _TRAILER_BYTES > len(self._data):
            raise FormatError(f"the block at byte {offset} runs past the end of the file")
        block = self._data[offset : end + _TRAILER_BYTES]
        if checksum(block[: size + 1]) != int.from_bytes(block[size + 1 :], "little"):
            raise FormatError(f"bad checksum of the block at byte {offset}")
        contents, compression = block[:size], block[size]
        if compression not in (_PLAIN, _SNAPPY):
            raise FormatError(f"the block at byte {offset} has unknown compression {compression}")
        return _decompress(contents) if compression == _SNAPPY else contents


def _read_handle(data: memoryview, position: int) -> tuple[int, int, int]:
    """Return a block's offset and size, and the position after them."""
    offset, position = read_varint(data, position)
    size, position = read_varint(data, position)
    return offset, size, position


def _decompress(data: memoryview) -> memoryview:
    import cramjam

    if read_varint(data, 0)[0] > _MAX_EXPANSION * len(data):
        raise FormatError("a compressed block declares more than it can hold")
    try:
        return memoryview(bytes(cramjam.snappy.decompress_raw(bytes(data))))
    except cramjam.DecompressionError:
        raise FormatError("a compressed block is malformed") from None


def _records(block: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    restarts = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (restarts + 1)
    if end < 0:
        raise FormatError("a block of the table is malformed")
    key, position, allowance = b"", 0, _MAX_EXPANSION * len(block)
    while position < end:
        shared, position = read_varint(block, position)
        fresh, position = read_varint(block, position)
        size, position = read_varint(block, position)
        start = position + fresh
        allowance -= shared
        if shared > len(key) or start + size > end or allowance < 0:
            raise FormatError("a block of the table is malformed")
        key = key[:shared] + bytes(block[position:start])
        position = start + size
        yield key, block[start:position]


def write_table(records: Mapping[bytes, bytes], stream: BinaryIO) -> None:
    """Write the records as a table without compression, from the start of a stream."""
    index, block = _BlockBuilder(), _BlockBuilder()
    for count, key in enumerate(sorted(records), 1):
        block.add(key, records[key])
        if len(block.data) >= _BLOCK_BYTES or count == len(records):
            index.add(key, block.write(stream))
            block = _BlockBuilder()
    metaindex = _BlockBuilder()
    handles = metaindex.write(stream) + index.write(stream)
    stream.write(handles.ljust(_FOOTER_BYTES - len(MAGIC), b"\0") + MAGIC)


class _BlockBuilder:
    """Each key leaves out what it shares with the one before, except at a restart point."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._restarts = [0]
        self._run, self._key = 0, b""

    def add(self, key: bytes, value: bytes) -> None:
        if self._run == _RESTART_INTERVAL:
            self._restarts.append(len(self.data))
            self._run, self._key = 0, b""
        shared = len(os.path.commonprefix([self._key, key]))  # noqa: RUF071 (not paths)
        self.data += varint(shared) + varint(len(key) - shared) + varint(len(value))
        self.data += key[shared:] + value
        self._run, self._key = self._run + 1, key

    def write(self, stream: BinaryIO) -> bytes:
        """Write the block with its trailer, and return its handle."""
        numbers = [*self._restarts, len(self._restarts)]
        block = bytes(self.data) + struct.pack(f"<{len(numbers)}IB", *numbers, _PLAIN)
        handle = varint(stream.tell()) + varint(len(block) - 1)
        stream.write(block + checksum(block).to_bytes(4, "little"))
        return handle
