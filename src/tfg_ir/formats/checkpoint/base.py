"""What both checkpoint formats offer."""

from __future__ import annotations

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tfg_ir.errors import FormatError, LimitError, NotFoundError, suggest
from tfg_ir.formats.checkpoint.slices import Box, assemble, whole
from tfg_ir.formats.files import AnchoredPath
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import BY_ENUM, DType
from tfg_ir.proto import Message, parse
from tfg_ir.proto.wire import Buffer

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_MAX_RANK = 254


class Entry(NamedTuple):
    """A tensor of a checkpoint, as its index describes it."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    nbytes: int
    """What its elements take; for strings and variants, what is known of that from the index."""

    @property
    def is_readable(self) -> bool:
        """Whether it holds numbers or strings, and not resources or variants."""
        return bool(self.dtype.bits) or self.dtype.category == "string"


class Encoded(NamedTuple):
    """A tensor, or a slice of one, as a V2 checkpoint stores it."""

    chunks: Iterable[Buffer]
    crc32c: int | None = None
    """The masked checksum, or `None` if it is that of the chunks."""


class Checkpoint(ABC):
    def __init__(self, prefix: str, index_file: str) -> None:
        self._prefix, self._index_file = AnchoredPath(prefix), AnchoredPath(index_file)
        self.entries: dict[str, Entry] = {}
        """Every tensor by name. A partitioned variable is one entry."""

    @property
    def prefix(self) -> str:
        return os.fspath(self._prefix)

    @property
    def index_file(self) -> str:
        return os.fspath(self._index_file)

    @property
    @abstractmethod
    def files(self) -> list[str]:
        """The paths of its files that exist."""

    @abstractmethod
    def _pieces(self, entry: Entry, wanted: Box) -> list[tuple[Box, Tensor]]:
        """Return the stored parts of a tensor that touch `wanted`, checked against their CRCs."""

    @abstractmethod
    def slices(self, name: str) -> list[Message]:
        """Return the `TensorSliceProto`s of a partitioned variable, and none for another tensor."""

    def encoded(self, name: str, part: Message | None) -> Encoded | None:
        """Return a tensor or one of its `slices` without decoding it, if it is stored that way."""
        return None

    def prefetch(self, names: Iterable[str]) -> None:  # noqa: B027
        """Start to read entries that `read` will be asked for, where the format allows."""

    def entry(self, name: str) -> Entry:
        if name not in self.entries:
            hint = suggest(name, self.entries)
            raise NotFoundError(f"the checkpoint has no {name!r}{hint}", file=self.index_file)
        return self.entries[name]

    def read(self, name: str, box: Box | None = None) -> Tensor:
        """Read a tensor, or a part of it, into memory of its own."""
        entry = self.entry(name)
        wanted = whole(entry.shape) if box is None else box
        with naming_variable(self.index_file, name):
            if not entry.is_readable:
                raise FormatError(f"cannot read a tensor of dtype {entry.dtype.name}")
            return assemble(entry.dtype, wanted, self._pieces(entry, wanted))

    def blocks(self, name: str) -> Iterator[Tensor]:
        """Yield a tensor as `Tensor.blocks` does, holding little of it where the format allows."""
        return self.read(name).blocks()

    def object_graph(self) -> Message | None:
        """Return the `TrackableObjectGraph` of an object-based checkpoint."""
        if OBJECT_GRAPH_KEY not in self.entries:
            return None
        data = self.read(OBJECT_GRAPH_KEY).data
        with naming_variable(self.index_file, OBJECT_GRAPH_KEY):
            if not isinstance(data, tuple) or len(data) != 1:
                raise FormatError("it is not one string")
            return parse("TrackableObjectGraph", data[0])


@contextmanager
def naming_variable(file: str, name: str | None = None) -> Iterator[None]:
    """Name the file, and the variable, in an error that does not yet have a place."""
    try:
        yield
    except (FormatError, LimitError) as error:
        if error.file is not None:
            raise
        variable = "" if name is None else f"variable {name!r}: "
        raise type(error)(variable + error.message, file=file) from None


def describe(name: str, dtype_number: int, shape: Message, stored_bytes: int = 0) -> Entry:
    dtype = BY_ENUM.get(dtype_number)
    if dtype is None or dtype.is_ref:
        raise FormatError(f"unknown dtype {dtype_number}")
    sizes = tuple(dim.size for dim in shape.dim)
    if len(sizes) > _MAX_RANK or any(size < 0 for size in sizes) or math.prod(sizes) >= 2**63:
        raise FormatError("its shape is not valid")
    return Entry(name, dtype, sizes, math.prod(sizes) * dtype.itemsize or stored_bytes)
