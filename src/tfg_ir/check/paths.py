"""Proving that the files which a model reads are local, since TensorFlow opens URLs too."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from tfg_ir.analysis.effects import Effects, is_ref
from tfg_ir.analysis.paths import (
    REMOTE_PATH,
    URL_SCHEME,
    Contents,
    PathSource,
    PathTracer,
    constant_paths,
    with_text,
)
from tfg_ir.dialect.resources import declared_type
from tfg_ir.errors import Error
from tfg_ir.ir.attributes import StringAttr, attributes_in
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import post_order
from tfg_ir.ir.types import STRING
from tfg_ir.ir.values import Value
from tfg_ir.runtime.session import Feeds, Session

_START_OF_URL = re.compile(rb"(?:" + URL_SCHEME + rb"(?::/?)?)?")


class LocalPaths(PathTracer):
    """The paths of one run, whose feeds and checkpoint are known. `restoring` are those of the
    `ops` that run without the feeds."""

    def __init__(
        self,
        session: Session,
        feeds: Feeds,
        ops: Sequence[Operation],
        restoring: Iterable[Operation],
    ) -> None:
        super().__init__(session.metagraph.module, ops)
        self._session, self._restoring = session, set(restoring)
        self._feeds = {**session.assets, **feeds}

    def doubt_about(self, reader: Operation) -> str | None:
        """Return why a node that reads files may use the network, if it may."""
        named = (a.data for a in attributes_in(reader.attributes, StringAttr))
        if url := next(filter(REMOTE_PATH.match, named), None):
            return _names_url(url)
        given = with_text(reader.inputs[reader.kind.has(Trait.READS_VOCABULARY) :])
        if reader.kind.name.startswith("ReaderRead"):
            given = self._stored_in("queue")
        for path, start in (item for value in given for item in self.paths(value).items()):
            is_known = path.source is PathSource.CONSTANT
            if is_known and REMOTE_PATH.match(path.text):
                return _names_url(path.text)
            if not is_known or (not path.is_whole and _START_OF_URL.fullmatch(path.text)):
                source = start.op or start
                return f"its path, which comes from {source.name!r}, is not known to be a local one"
        return None

    def contents(self, value: Value) -> Contents:
        op = value.op
        texts = _texts(self._feeds[value].flat) if value in self._feeds else []
        if value in self._feeds and op not in self._restoring:
            return Contents(constant_paths(texts))
        if op in self._restoring and self._is_filename(value):
            checkpoint = self._session.restored.checkpoint
            texts += [os.fsencode(checkpoint.prefix)] if checkpoint else []
        if op is not None and self._reads_own_checkpoint(op):
            return Contents(constant_paths(texts + self._checkpoint_texts))
        if op is not None and (op.kind.has(Trait.READS_VARIABLE) or is_ref(value)):
            texts += self._restored_texts
        paths, sources = super().contents(value)
        if sources is None and (computed := self._computed(value)) is not None:
            texts, sources = texts + computed, ()
        return Contents([*constant_paths(texts), *paths], sources)

    def sources(self, value: Value) -> Sequence[Value] | None:
        op = value.op
        if op is None or value in self.passed:
            return super().sources(value)
        if op.kind.has(Trait.READS_VARIABLE) or is_ref(value):
            return self._stored_in("variable")
        if op.kind.has(Trait.READS_TABLE):
            return [*self._stored_in("table"), *with_text(op.inputs[2:])]
        if op.kind.has(Trait.REQUIRED_INPUT):
            return []  # unless it is fed, nothing after it runs
        return super().sources(value)

    def _reads_own_checkpoint(self, op: Operation) -> bool:
        """Return whether a node restores from the prefix that the loader feeds."""
        if not (op.kind.has(Trait.RESTORES) and op in self._restoring and op.inputs):
            return False
        before = post_order(op.inputs[:1], lambda value: self.sources(value) or ())
        return all(
            self.sources(value) or (value.op in self._restoring and self._is_filename(value))
            for value in before
        )

    def _is_filename(self, value: Value) -> bool:
        name = self._session.metagraph.saver.filename_tensor
        return bool(name) and value is self._session.graph.tensor(name)

    def _stored_in(self, family: str) -> list[Value]:
        """Return all the text that goes into any variable, any table or any queue."""
        found: list[Value] = []
        for op in self.writers(family):
            if op.kind.has(Trait.READS_VOCABULARY) or op.kind.name.startswith("AssignAdd"):
                found.append(op.token)  # nothing is known of what these store
            found += [v for v in with_text(op.inputs) if not is_ref(v)]
        return found

    def _computed(self, value: Value) -> list[bytes] | None:
        """Return the strings in a value of the main graph that follows from constants and feeds."""
        session, op = self._session, value.op
        if op is None or op.block is not session.graph.body or op in self._restoring:
            return None
        effects = Effects(session.metagraph.module)
        if value.dtype is not STRING or not all(
            map(effects.is_pure, session.needed([value], self._feeds))
        ):
            return None
        try:
            return _texts(session.run(self._feeds, [value])[0].flat)
        except Error:
            return None

    @cached_property
    def _checkpoint_texts(self) -> list[bytes]:
        checkpoint = self._session.restored.checkpoint
        if checkpoint is None:
            return []
        keys = [key for key, entry in checkpoint.entries.items() if entry.dtype is STRING]
        return [text for key in keys for text in _texts_of(checkpoint.read(key))]

    @cached_property
    def _restored_texts(self) -> list[bytes]:
        """The strings that the checkpoint gives to variables."""
        state = self._session.restored
        variables = [op for op in state if declared_type(op).dtype is STRING]
        return [text for op in variables for text in _texts_of(state[op])]


def _texts(items: Iterable[object]) -> list[bytes]:
    return [os.fsencode(item) for item in items if isinstance(item, bytes | str)]


def _texts_of(tensor: Tensor) -> list[bytes]:
    return _texts(tensor.data) if isinstance(tensor.data, tuple) else []


def _names_url(url: bytes) -> str:
    return f"it may read {url!r:.80} over the network"
