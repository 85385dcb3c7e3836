"""The V1 format: tables that hold the slices of tensors as protocol buffers."""

from __future__ import annotations

import os
from collections.abc import Sequence

from tfg_ir.codec.tensors import decode_tensor
from tfg_ir.errors import FormatError
from tfg_ir.formats.checkpoint.base import Checkpoint, Entry, describe, naming_variable
from tfg_ir.formats.checkpoint.slices import Box, box_shape, decode_box, key_prefix, touches
from tfg_ir.formats.checkpoint.storage import StoredFile
from tfg_ir.formats.checkpoint.table import Table
from tfg_ir.ir.tensors import Tensor
from tfg_ir.proto import Message, parse


class LegacyCheckpoint(Checkpoint):
    def __init__(self, prefix: str, files: Sequence[str]) -> None:
        super().__init__(prefix, files[0] if len(files) == 1 else prefix)
        self._tables: dict[StoredFile, Table] = {}
        self._holders: dict[str, dict[StoredFile, None]] = {}
        self._slices: dict[str, list[Message]] = {}
        for file in files:
            with naming_variable(file):
                shard = StoredFile(file)
                table = self._tables[shard] = Table(shard)
                key, value = next(table.scan(), (None, b""))
                if key != b"":
                    raise FormatError("the checkpoint has no list of tensors")
                listed = parse("SavedTensorSlices", value).meta.tensor
            for tensor in listed:
                with naming_variable(file, tensor.name):
                    entry = describe(tensor.name, tensor.type, tensor.shape)
                    if self.entries.setdefault(entry.name, entry) != entry:
                        raise FormatError("the shards disagree on its dtype or shape")
                self._holders.setdefault(entry.name, {})[shard] = None
                self._slices.setdefault(entry.name, []).extend(tensor.slice)

    @property
    def files(self) -> list[str]:
        return [os.fspath(shard.path) for shard in self._tables]

    def slices(self, name: str) -> list[Message]:
        listed = self._slices[name]
        return listed if len(listed) > 1 else []

    def _pieces(self, entry: Entry, wanted: Box) -> list[tuple[Box, Tensor]]:
        pieces = []
        for shard in self._holders[entry.name]:
            with naming_variable(os.fspath(shard.path), entry.name):
                for _, value in self._tables[shard].scan(key_prefix(entry.name)):
                    saved = parse("SavedTensorSlices", value).data
                    box = decode_box(saved.slice, entry.shape)
                    if touches(box, wanted):
                        pieces.append((box, _decode(saved.data, entry, box_shape(box))))
        return pieces


def _decode(values: Message, entry: Entry, shape: tuple[int, ...]) -> Tensor:
    """Decode a slice, whose `TensorProto` has only its values."""
    values.ClearField("dtype")
    values.ClearField("tensor_shape")
    is_blank = not values.ListFields()
    values.dtype = entry.dtype.enum
    for size in shape:
        values.tensor_shape.dim.add(size=size)
    tensor = decode_tensor(values)
    if not isinstance(tensor, Tensor) or tensor.size != (0 if is_blank else tensor.stored_count):
        raise FormatError(f"a slice has the wrong number of values for the shape {list(shape)}")
    return tensor
