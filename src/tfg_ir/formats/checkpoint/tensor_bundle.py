"""The V2 format: an index, and shards of raw tensor data."""

from __future__ import annotations

import math
import os
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, pairwise

from tfg_ir.errors import FormatError
from tfg_ir.formats.checkpoint.base import Checkpoint, Encoded, Entry, describe, naming_variable
from tfg_ir.formats.checkpoint.locate import files_matching
from tfg_ir.formats.checkpoint.prefetch import Prefetch
from tfg_ir.formats.checkpoint.slices import Box, box_shape, decode_box, slice_key, touches, whole
from tfg_ir.formats.checkpoint.storage import Checksum, StoredFile, checksum
from tfg_ir.formats.checkpoint.table import Table
from tfg_ir.ir.tensors import BLOCK_ELEMENTS, Tensor
from tfg_ir.ir.types import STRING, DType
from tfg_ir.limits import MAX_GROWTH_BYTES
from tfg_ir.messages import counted
from tfg_ir.proto import Message, parse
from tfg_ir.proto.wire import read_varint, to_bytes

VERSION = 1
_COPIED_BYTES = 2**22
_BIG_ENDIAN = 1


class TensorBundle(Checkpoint):
    def __init__(self, prefix: str) -> None:
        super().__init__(prefix, f"{prefix}.index")
        self._read: set[tuple[int, int, str]] = set()
        self._bytes_read = Counter[int]()
        self._prefetched = Prefetch([])
        with naming_variable(self.index_file):
            self._records = dict(Table(StoredFile(self.index_file)).scan())
            if b"" not in self._records:
                raise FormatError("the index has no header")
            self._header = parse("BundleHeaderProto", self._records.pop(b""))
            if self._header.version.min_consumer > VERSION:
                raise FormatError("the checkpoint is of a newer version than this release reads")
        for key in self._records:
            if not key.startswith(b"\x00"):  # those are the slices of other entries
                name = key.decode("utf-8", "surrogateescape")
                with naming_variable(self.index_file, name):
                    record = self._record(key)
                    self.entries[name] = describe(name, record.dtype, record.shape, record.size)

    @property
    def files(self) -> list[str]:
        shards = files_matching(self.prefix, rf"\.data-\d+-of-{self._header.num_shards:05d}")
        return [self.index_file, *shards]

    def _record(self, key: bytes) -> Message:
        if key not in self._records:
            raise FormatError("one of its slices is missing from the index")
        return parse("BundleEntryProto", self._records[key])

    def _pieces(self, entry: Entry, wanted: Box) -> list[tuple[Box, Tensor]]:
        record = self._record(entry.name.encode("utf-8", "surrogateescape"))
        if not record.slices:
            return [(whole(entry.shape), self._load(entry, entry.shape, record))]
        boxes = {decode_box(part, entry.shape): part for part in record.slices}
        records = {
            box: self._record(slice_key(entry.name, part))
            for box, part in boxes.items()
            if touches(box, wanted)
        }
        spans = sorted((r.shard_id, r.offset, r.offset + r.size) for r in records.values())
        if any(a[0] == b[0] and a[2] > b[1] for a, b in pairwise(spans)):
            raise FormatError("the data of its slices overlap")
        return [(box, self._load(entry, box_shape(box), r)) for box, r in records.items()]

    def prefetch(self, names: Iterable[str]) -> None:
        spans = []
        for entry in map(self.entry, names):
            record = self._record(to_bytes(entry.name))
            if entry.dtype.bits and not record.slices:
                with suppress(FormatError):  # `read` will say what is wrong
                    path = self._shard_path(entry.dtype, entry.shape, record)
                    spans.append((path, record.offset, record.size))
        self._prefetched = Prefetch(spans)

    def blocks(self, name: str) -> Iterator[Tensor]:
        entry = self.entry(name)
        record, width = self._record(name.encode("utf-8", "surrogateescape")), entry.dtype.itemsize
        if record.slices or not width or not entry.nbytes or self._is_big_endian:
            yield from super().blocks(name)
            return
        for data in self._chunks(entry, entry.shape, record, BLOCK_ELEMENTS * width):
            yield Tensor(entry.dtype, (len(data) // width,), data)

    def slices(self, name: str) -> list[Message]:
        return list(self._record(to_bytes(name)).slices)

    def encoded(self, name: str, part: Message | None) -> Encoded | None:
        entry = self.entry(name)
        with naming_variable(self.index_file, name):
            record = self._record(to_bytes(name) if part is None else slice_key(name, part))
            shape = entry.shape if part is None else box_shape(decode_box(part, entry.shape))
        if self._is_big_endian:
            return None
        return Encoded(self._chunks(entry, shape, record, _COPIED_BYTES), record.crc32c)

    def _chunks(
        self, entry: Entry, shape: tuple[int, ...], record: Message, size: int
    ) -> Iterator[memoryview]:
        """Yield the bytes of a record. The checksum of strings and variants is not that of their
        bytes, so only that of numbers is tested."""
        with naming_variable(self.index_file, entry.name):
            path = self._shard_path(entry.dtype, shape, record)
        if not record.size:
            return
        with naming_variable(path, entry.name):
            shard, total = self._shard(path, entry.name, record), Checksum()
            end = record.offset + record.size
            for start in range(record.offset, end, size):
                data = shard[start : min(start + size, end)]
                total.add(data)
                yield data
            if entry.dtype.bits:
                _expect(total.masked, record.crc32c)

    @property
    def _is_big_endian(self) -> bool:
        return bool(self._header.endianness == _BIG_ENDIAN)

    def _load(self, entry: Entry, shape: tuple[int, ...], record: Message) -> Tensor:
        dtype, count = entry.dtype, math.prod(shape)
        if count == 0:
            return Tensor(dtype, shape, b"")
        path = self._shard_path(dtype, shape, record)
        data = self._prefetched.take((path, record.offset, record.size))
        if data is None or checksum(data) != record.crc32c:
            with naming_variable(path, entry.name):
                shard = self._shard(path, entry.name, record)
                data = shard[record.offset : record.offset + record.size]
                if dtype is STRING:
                    order = ">" if self._is_big_endian else "<"
                    return Tensor(dtype, shape, _strings(data, count, record.crc32c, order))
                _expect(checksum(data), record.crc32c)
        return Tensor(dtype, shape, _swapped(data, dtype) if self._is_big_endian else data)

    def _shard_path(self, dtype: DType, shape: tuple[int, ...], record: Message) -> str:
        count, shards = math.prod(shape), self._header.num_shards
        if not 0 <= record.shard_id < shards:
            raise FormatError(f"it is in shard {record.shard_id}, of {shards}")
        fits = record.size == count * dtype.itemsize if dtype.bits else record.size >= count
        if record.offset < 0 or not fits:
            raise FormatError(
                f"{counted(record.size, 'byte')} cannot hold {dtype.name}{list(shape)}"
            )
        return f"{self.prefix}.data-{record.shard_id:05d}-of-{shards:05d}"

    def _shard(self, path: str, name: str, record: Message) -> StoredFile:
        """Open the shard that holds a record. Its checksum tells whether it is still the same."""
        if not os.path.exists(path):
            raise FormatError("this shard of the checkpoint is missing")
        shard, end = StoredFile(path), record.offset + record.size
        if end > len(shard):
            raise FormatError(
                f"the file is cut short: it has {counted(len(shard), 'byte')} of {end:,}"
            )
        # Each tensor is read into its own memory, which a small file must not multiply.
        if (start := (record.shard_id, record.offset, name)) not in self._read:
            self._read.add(start)
            self._bytes_read[record.shard_id] += record.size
        if self._bytes_read[record.shard_id] > len(shard) + MAX_GROWTH_BYTES:
            raise FormatError("its data overlaps that of other tensors")
        return shard


def _expect(found: int, stored: int) -> None:
    if found != stored:
        raise FormatError(f"bad checksum: the data has {found:08x} and the index {stored:08x}")


def _strings(data: memoryview, count: int, stored_checksum: int, order: str) -> tuple[bytes, ...]:
    """Decode a string tensor: the lengths as varints, their checksum, then the strings."""
    lengths, position = [], 0
    for _ in range(count):
        length, position = read_varint(data, position)
        lengths.append(length)
    start = position + 4
    if start + sum(lengths) != len(data):
        raise FormatError("the lengths of its strings are corrupt")
    _expect(checksum(packed_lengths(lengths, order), data[position:]), stored_checksum)
    return tuple(bytes(data[a:b]) for a, b in pairwise(accumulate(lengths, initial=start)))


def packed_lengths(lengths: Iterable[int], order: str = "<") -> bytes:
    """Return the lengths of strings in the form that their checksum is taken of."""
    return b"".join(struct.pack(order + ("I" if n < 2**32 else "Q"), n) for n in lengths)


def _swapped(data: memoryview, dtype: DType) -> bytes:
    import numpy as np

    width = dtype.itemsize // 2 if dtype.category == "complex" else dtype.itemsize
    return np.frombuffer(data, f"u{width}").byteswap().tobytes()
