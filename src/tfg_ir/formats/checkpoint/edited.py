"""A checkpoint with new values for some tensors and without others, before it is written."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from tfg_ir.formats.checkpoint.base import Checkpoint, Encoded, Entry
from tfg_ir.formats.checkpoint.slices import Box, contains, encode_box, overlay, touches, whole
from tfg_ir.ir.tensors import Tensor
from tfg_ir.proto import Message


@dataclass(frozen=True, eq=False)
class NewSlice:
    """A new value for a tensor of a checkpoint, or for a part of it."""

    entry: Entry
    """The whole tensor."""
    box: Box
    read: Callable[[], Tensor]

    @classmethod
    def of(cls, name: str, tensor: Tensor) -> NewSlice:
        """Return a replacement for a whole tensor."""
        entry = Entry(name, tensor.dtype, tensor.shape, tensor.stored_bytes)
        return cls(entry, whole(tensor.shape), partial(_held, tensor))

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle holds the value, since the file that it comes from may not last.
        return NewSlice, (self.entry, self.box, partial(_held, self.read()))


def _held(tensor: Tensor) -> Tensor:
    return tensor


@dataclass(frozen=True)
class CheckpointEdits:
    """What is to change in a checkpoint. It is immutable, so copies of a model can share it."""

    replaced: Mapping[str, tuple[NewSlice, ...]] = field(default_factory=dict)
    """By key. Where two overlap, the later one counts."""
    dropped: frozenset[str] = frozenset()

    def replacing(self, replacements: Iterable[NewSlice]) -> CheckpointEdits:
        replaced = dict(self.replaced)
        for new in replacements:
            earlier = replaced.get(new.entry.name, ())
            kept = (
                old
                for old in earlier
                if old.entry.shape == new.entry.shape and not contains(new.box, old.box)
            )
            replaced[new.entry.name] = (*kept, new)
        return CheckpointEdits(replaced, self.dropped)

    def dropping(self, keys: Iterable[str]) -> CheckpointEdits:
        dropped = self.dropped.union(keys)
        replaced = {key: each for key, each in self.replaced.items() if key not in dropped}
        return CheckpointEdits(replaced, dropped)


class EditedCheckpoint(Checkpoint):
    """Reads as the checkpoint will once it is written. It keeps the names of its source's files."""

    def __init__(self, source: Checkpoint | None, edits: CheckpointEdits, prefix: str) -> None:
        super().__init__(prefix, f"{prefix}.index" if source is None else source.index_file)
        self._source, self._replaced = source, edits.replaced
        stored = {} if source is None else source.entries
        self.entries = {key: entry for key, entry in stored.items() if key not in edits.dropped}
        self.entries.update((key, each[-1].entry) for key, each in edits.replaced.items())
        self._held: tuple[NewSlice, Tensor] | None = None

    @property
    def files(self) -> list[str]:
        return [] if self._source is None else self._source.files

    def slices(self, name: str) -> list[Message]:
        if source := self._source_of(name):
            return source.slices(name)
        boxes = [each.box for each in self._replaced[name]]
        return [] if whole(self.entries[name].shape) in boxes else list(map(encode_box, boxes))

    def encoded(self, name: str, part: Message | None) -> Encoded | None:
        source = None if name in self._replaced else self._source
        return None if source is None else source.encoded(name, part)

    def blocks(self, name: str) -> Iterator[Tensor]:
        self.entry(name)
        source = None if name in self._replaced else self._source
        return super().blocks(name) if source is None else source.blocks(name)

    def _source_of(self, name: str) -> Checkpoint | None:
        """Return the source if it has a tensor of this name and shape."""
        old = None if self._source is None else self._source.entries.get(name)
        return self._source if old and old.shape == self.entries[name].shape else None

    def _pieces(self, entry: Entry, wanted: Box) -> list[tuple[Box, Tensor]]:
        if not math.prod(length for _, length in wanted):
            return []
        layers = [each for each in self._replaced.get(entry.name, ()) if touches(each.box, wanted)]
        source, pieces = self._source_of(entry.name), []
        if source is not None and not any(contains(each.box, wanted) for each in layers):
            pieces.append((wanted, source.read(entry.name, wanted)))
        pieces += [(each.box, self._value(each, wanted)) for each in layers]
        if pieces and pieces[-1][0] == wanted:
            return pieces[-1:]
        return [(wanted, overlay(entry.dtype, wanted, pieces))]

    def _value(self, replacement: NewSlice, wanted: Box) -> Tensor:
        """Read a new value. If only a slice is wanted, keep the value for the next slice."""
        held, self._held = self._held, None
        if held is None or held[0] is not replacement:
            del held
            held = replacement, replacement.read()
        if not contains(wanted, replacement.box):
            self._held = held
        return held[1]


@contextmanager
def prefix_on_disk(checkpoint: Checkpoint) -> Iterator[str]:
    """Yield a prefix from which another program can read the checkpoint, with all its edits."""
    if not isinstance(checkpoint, EditedCheckpoint):
        yield checkpoint.prefix
        return
    import tempfile

    from tfg_ir.formats.checkpoint.writer import write_checkpoint

    with tempfile.TemporaryDirectory(prefix="tfg-") as folder:
        prefix = Path(folder, "variables")
        write_checkpoint(checkpoint, prefix)
        yield str(prefix)
