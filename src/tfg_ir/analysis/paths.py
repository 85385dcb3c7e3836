"""Where the path that a file op is given comes from. Nothing is run to find out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from tfg_ir.analysis.call_graph import CallGraph, may_be_swapped
from tfg_ir.analysis.effects import is_handle
from tfg_ir.dialect.calls import bindings
from tfg_ir.dialect.graphs import Module
from tfg_ir.ir.attributes import StringAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value, constant_of

URL_SCHEME = rb"[a-zA-Z][a-zA-Z0-9+.-]*"
REMOTE_PATH = re.compile(rb"(?!file://)" + URL_SCHEME + rb"://")

_MAX_SUFFIXES = 16
_MAX_SUFFIX_BYTES = 4096
_ANY_SHARD = b"-00000-of-00001"
# The strings that come out of these begin with those of their first input.
_APPENDING = ("Add", "AddV2", "ShardedFilename", "ShardedFilespec", "StringJoin")
# Each string that comes out of these is one that went in, or for a pattern a file that matches it.
_SELECTIONS = """BroadcastTo ConcatV2 Fill Gather GatherNd GatherV2 MatchingFiles Pack
    RandomShuffle ReverseV2 Select SelectV2 Slice Split SplitV StridedSlice Tile Transpose Unpack
    BatchDatasetV2 ConcatenateDataset MatchingFilesDataset OptionsDataset PrefetchDataset
    RepeatDataset ShardDataset ShuffleDataset SkipDataset TakeDataset TensorDataset
    TensorSliceDataset"""
_SELECTING = frozenset(_SELECTIONS.split())
# These pass the elements of their first input to a function.
_MAPPING = ("FlatMapDataset", "InterleaveDataset", "ParallelInterleaveDatasetV4", "MapDataset")


class PathSource(Enum):
    """What decides how a path begins."""

    CHECKPOINT = auto()
    """The prefix that is fed to the saver."""
    ASSET = auto()
    CONSTANT = auto()
    CALLER = auto()
    UNKNOWN = auto()


class TracedPath(NamedTuple):
    """One of the strings that a tensor may hold."""

    source: PathSource
    text: bytes = b""
    """The text of a constant, or what follows the string from another source."""
    is_whole: bool = True
    """Whether no unknown text follows that."""

    def followed_by(self, suffix: TracedPath) -> TracedPath:
        if not self.is_whole:
            return self
        if suffix.source is not PathSource.CONSTANT or len(suffix.text) > _MAX_SUFFIX_BYTES:
            return self._replace(is_whole=False)
        return TracedPath(self.source, self.text + suffix.text, suffix.is_whole)


UNKNOWN_PATH = TracedPath(PathSource.UNKNOWN)


def constant_paths(texts: Iterable[bytes]) -> list[TracedPath]:
    return [TracedPath(PathSource.CONSTANT, text) for text in texts]


class Contents(NamedTuple):
    """What a tensor holds, one step back."""

    paths: Sequence[TracedPath] = ()
    sources: Sequence[Value] | None = ()
    """The tensors whose strings it may hold as well, or `None` if it makes strings of its own."""


class PathTracer:
    """Follows strings back through calls, control flow, selections and joins. `ops` are all that
    a run may execute. A subclass knows what is fed to that run, and what its variables hold."""

    def __init__(self, module: Module, ops: Iterable[Operation]) -> None:
        self._module, self._ops = module, dict.fromkeys(ops)
        self._contents: dict[Value, Contents] = {}
        self._suffixes: dict[Operation, list[TracedPath]] = {}

    def paths(self, start: Value, *, joins: bool = True) -> dict[TracedPath, Value]:
        """Return all that a tensor may hold, each with the tensor at which it begins. Without
        `joins`, the result of a join is unknown."""
        found: dict[TracedPath, Value] = {}
        seen: dict[Value, set[TracedPath]] = {}
        pending = [(start, TracedPath(PathSource.CONSTANT))]
        while pending:
            value, suffix = pending.pop()
            suffixes, op = seen.setdefault(value, set()), value.op
            if len(suffixes) >= _MAX_SUFFIXES and suffix not in suffixes:
                suffix = UNKNOWN_PATH  # as in a loop that appends
            if suffix in suffixes:
                continue
            suffixes.add(suffix)
            if value not in self._contents:
                self._contents[value] = self.contents(value)
            paths, sources = self._contents[value]
            if sources is not None:
                pending += [(source, suffix) for source in sources]
            elif joins and op is not None and op.is_a(*_APPENDING) and op.inputs:
                if op not in self._suffixes:
                    self._suffixes[op] = self._appended_by(op)
                pending += [(op.inputs[0], each.followed_by(suffix)) for each in self._suffixes[op]]
            else:
                paths = [*paths, UNKNOWN_PATH]
            for path in paths:
                found.setdefault(path.followed_by(suffix), value)
        return found

    def contents(self, value: Value) -> Contents:
        """Return what the graph alone says of a tensor."""
        tensor = constant_of(value)
        if tensor is not None and isinstance(tensor.data, tuple):
            return Contents(constant_paths(tensor.data or [b""]))
        return Contents((), self.sources(value))

    def sources(self, value: Value) -> Sequence[Value] | None:
        """Return the tensors from which this one takes its strings unchanged, if it does."""
        op = value.op
        if value in self.passed or op is None:
            return self.passed.get(value)
        if op.is_a("IdentityN"):
            return op.inputs[value.index : value.index + 1] or None
        is_view = op.kind.has(Trait.VIEW | Trait.FORWARDS) and not op.is_a("Bitcast")
        return (with_text(op.inputs) or None) if is_view or op.kind.name in _SELECTING else None

    def _appended_by(self, op: Operation) -> list[TracedPath]:
        """Return what the node may append to its first input."""
        if op.kind.name.startswith("Sharded"):
            return constant_paths([_ANY_SHARD])
        separator = op.attributes.get("separator") or StringAttr("")
        if not isinstance(separator, StringAttr):
            return [UNKNOWN_PATH]
        between = TracedPath(PathSource.CONSTANT, separator.data * op.is_a("StringJoin"))
        found = constant_paths([b""])
        for value in op.inputs[1:]:
            parts = list(self.paths(value, joins=False))
            if not 0 < len(found) * len(parts) <= _MAX_SUFFIXES:
                parts = [UNKNOWN_PATH]
            found = [path.followed_by(between).followed_by(p) for path in found for p in parts]
        return found

    def writers(self, family: str) -> Iterator[Operation]:
        """Yield the nodes that may store something in any variable, any table or any queue."""
        for op in self._ops:
            name = op.kind.name
            if not any(map(is_handle, op.inputs)) or op.kind.has(Trait.VIEW | Trait.READS_TABLE):
                continue
            if bindings(op, self._module) or name.startswith("Reader"):
                continue
            if family == (
                "table" if "Table" in name else "queue" if "Queue" in name else "variable"
            ):
                yield op

    @cached_property
    def passed(self) -> dict[Value, list[Value] | None]:
        """Where each argument of a function, and each output of an op that runs one, comes from.
        That is `None` if it is unknown."""
        passed: dict[Value, list[Value]] = {}
        unknown: list[Value] = []
        calls = CallGraph(self._module)
        for op in self._ops:
            named = calls.named_by([op])
            called = bindings(op, self._module) if named else []
            for function in set(named).difference(binding.function for binding in called):
                unknown += function.arguments
            for binding in called:
                if may_be_swapped(binding.function):
                    unknown += op.outputs
                pairs = list(binding.flows(op))
                others = binding.function.arguments[: -len(binding.callee.slots) or None]
                if op.is_a(*_MAPPING):
                    pairs += [(argument, op.inputs[0]) for argument in others]
                else:
                    unknown += others
                for value, source in pairs:
                    passed.setdefault(value, []).append(source)
        unknown += [a for f in filter(may_be_swapped, self._module.functions) for a in f.arguments]
        return {**passed, **dict.fromkeys(unknown)}


def with_text(values: Iterable[Value]) -> list[Value]:
    """Return the values that hold strings, or may."""
    return [
        value
        for value in values
        if value.dtype is None or value.dtype.base.category in ("string", "variant")
    ]
