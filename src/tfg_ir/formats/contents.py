"""What a reader gives and a writer takes, whatever the format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tfg_ir.dialect.graphs import Module
from tfg_ir.ops.registry import Registry
from tfg_ir.proto import Message, message
from tfg_ir.proto.wire import Buffer


class ReadOptions(NamedTuple):
    op_defs: Sequence[Message] = ()
    """Definitions of custom ops, which win over the model's own."""
    outline: bool = False
    """Leave unread the functions of metagraphs that have signatures. They are most of a
    TensorFlow 2 model, and can be counted as they are. They are read if one may parse an input as
    Examples. An outline cannot be saved."""
    defer_functions: bool = False
    """Read each function only when it is first used. An error in one is raised only then, so this
    is for a job that keeps nothing but what its outputs need."""
    name: str | None = None
    """What to call the input in messages."""


@dataclass(eq=False)
class StoredMetaGraph:
    """A graph, with what a `MetaGraphDef` says about it. For a plain GraphDef that is nothing."""

    module: Module
    proto: Message = field(default_factory=lambda: message("MetaGraphDef")())
    """The `MetaGraphDef`, without its `graph_def`. No layer above `bundle` may touch it."""
    registry: Registry = field(default_factory=Registry)
    original_ops: frozenset[str] = frozenset()
    """The ops that were in use when `stripped_op_list` was read."""
    unread_library: Message | None = None
    """In an outline, the `FunctionDefLibrary` whose functions are not in the module."""


class Contents(NamedTuple):
    metagraphs: Sequence[StoredMetaGraph]
    envelope: bytes = b"\x08\x01"
    """The `SavedModel` message without its metagraphs; by default, schema version 1."""
    source: Buffer = b""
    """The `SavedModel` message as it was read, which its fingerprint stands for."""


class Written(NamedTuple):
    notes: Sequence[str] = ()
    """What the format could not hold."""
    is_as_read: bool = False
    """Whether it is the very `SavedModel` that was read."""
