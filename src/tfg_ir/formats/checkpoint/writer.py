"""Writing a V2 checkpoint, one tensor at a time."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from tfg_ir.formats.checkpoint.base import Checkpoint, Encoded, Entry, naming_variable
from tfg_ir.formats.checkpoint.slices import box_shape, decode_box, slice_key, whole
from tfg_ir.formats.checkpoint.storage import Checksum, checksum
from tfg_ir.formats.checkpoint.table import write_table
from tfg_ir.formats.checkpoint.tensor_bundle import VERSION, packed_lengths
from tfg_ir.ir.tensors import Tensor
from tfg_ir.proto import Message, message
from tfg_ir.proto.wire import Buffer, to_bytes, varint


def write_checkpoint(checkpoint: Checkpoint, prefix: Path) -> None:
    """Write a checkpoint as an index and one shard. Partitioned variables keep their slices.

    The files are written in place, so the caller provides a temporary folder.
    """
    header = message("BundleHeaderProto")(num_shards=1)
    header.version.producer = VERSION
    records = {b"": header.SerializeToString()}
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.data-00000-of-00001", "wb") as shard:
        for name, entry in checkpoint.entries.items():
            with naming_variable(checkpoint.index_file, name):
                for key, record in _write_entry(checkpoint, entry, shard):
                    records[key] = record.SerializeToString()
    with open(f"{prefix}.index", "wb") as index:
        write_table(records, index)


def _write_entry(
    checkpoint: Checkpoint, entry: Entry, shard: BinaryIO
) -> Iterator[tuple[bytes, Message]]:
    """Write a tensor's data, and yield its records for the index."""
    parts = checkpoint.slices(entry.name)
    for part in parts or [None]:
        box = whole(entry.shape) if part is None else decode_box(part, entry.shape)
        record = _record(entry, box_shape(box))
        encoded = checkpoint.encoded(entry.name, part) or _encode(checkpoint.read(entry.name, box))
        record.offset, total = shard.tell(), Checksum()
        for chunk in encoded.chunks:
            shard.write(chunk)
            if encoded.crc32c is None:
                total.add(chunk)
        record.size = shard.tell() - record.offset
        record.crc32c = total.masked if encoded.crc32c is None else encoded.crc32c
        yield to_bytes(entry.name) if part is None else slice_key(entry.name, part), record
    if parts:
        record = _record(entry, entry.shape)
        record.slices.extend(parts)
        yield to_bytes(entry.name), record


def _record(entry: Entry, shape: tuple[int, ...]) -> Message:
    record = message("BundleEntryProto")(dtype=entry.dtype.enum)
    record.shape.SetInParent()
    for size in shape:
        record.shape.dim.add(size=size)
    return record


def _encode(tensor: Tensor) -> Encoded:
    if tensor.dtype.bits:
        return Encoded(_numbers(tensor))
    strings = tensor.expanded()
    assert isinstance(strings, tuple)
    lengths = packed_lengths(map(len, strings))
    of_lengths = checksum(lengths).to_bytes(4, "little")
    head = b"".join(varint(len(string)) for string in strings) + of_lengths
    return Encoded(chain([head], strings), checksum(lengths, of_lengths, *strings))


def _numbers(tensor: Tensor) -> Iterator[Buffer]:
    """Yield a tensor's bytes in blocks, so that a splat is never spelled out whole."""
    for block in tensor.blocks():
        data = block.expanded()
        assert not isinstance(data, tuple)
        yield data
