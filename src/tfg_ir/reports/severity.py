"""How much it matters that a node touches files. It is high unless the graph proves otherwise."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tfg_ir.analysis.paths import REMOTE_PATH, UNKNOWN_PATH, PathSource, TracedPath
from tfg_ir.bundle.loader import asset_files, nodes_named
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.graphs import Function, enclosing_graph
from tfg_ir.dialect.references import Holder, Role
from tfg_ir.errors import FormatError
from tfg_ir.formats.files import inside
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import STRING
from tfg_ir.ops.dangers import CHECKPOINT_WRITERS, PATH_INPUTS
from tfg_ir.reports.path_sources import PathSources
from tfg_ir.reports.reachability import Purpose, Reachability, Use
from tfg_ir.reports.schema import SEVERITIES, Severity

_PLAIN_TEXT = re.compile(rb"(?!.*\.\.)[\w./-]*")
_SAVERS = ("the saver", "collection 'savers'")


class Rating(NamedTuple):
    severity: Severity
    reason: str


def _high(reason: str) -> Rating:
    return Rating("high", reason)


_UNUSED = Rating("medium", "it runs only if a caller asks for it by name")


class FileRatings:
    """Rates the nodes of one metagraph that only read or write files."""

    def __init__(self, bundle: ModelBundle, metagraph: MetaGraph, reach: Reachability) -> None:
        self._bundle, self._metagraph, self._reach = bundle, metagraph, reach
        self._sources = PathSources(metagraph, bundle.format.is_folder, reach.uses)

    def of(self, op: Operation) -> Rating:
        """Return the worst that holds for the node in any use of the model."""
        slots = PATH_INPUTS.get(op.kind.name)
        if slots is None or len(op.inputs) <= max(slots):
            return _high("nothing proves which files it touches")
        if op.is_a("WriteFile"):
            return _high("it writes a file, and is not part of a saver")
        ratings = self._ratings(op)
        return min(ratings, key=lambda rating: SEVERITIES.index(rating.severity))

    def _ratings(self, op: Operation) -> Iterator[Rating]:
        uses = self._reach.uses_of(op)
        if op.is_a(*CHECKPOINT_WRITERS):
            for use in (use for use in uses if use.purpose is not Purpose.SAVING):
                yield _high(f"it writes a checkpoint, and is reached by {use.name}")
            if self._other_runs.runs(op):
                yield _high("it writes a checkpoint, and more than the saver depends on it")
        elif op.kind.has(Trait.RESTORES) and not self._metagraph.saver.restore_op:
            # Only its name suggests that a node is the restore op, and no loader goes by that.
            uses = [use for use in uses if use.purpose is not Purpose.RESTORING]
            yield Rating("medium", "no saver is declared, so no loader names its checkpoint")
        for use in uses:
            yield from (self._in_use(op, path, use) for path in self._paths(op, use))
        if not uses:
            yield from (self._unused(op, path) for path in self._paths(op, None))
        elif isinstance(enclosing_graph(op), Function) and self._whole_graph.runs(op):
            # A call that no known use reaches may give the function another path.
            for path in self._paths(op, self._whole_graph):
                if self._in_use(op, path, self._whole_graph).severity != "low":
                    yield self._unused(op, path)

    def _paths(self, op: Operation, use: Use | None) -> Iterator[TracedPath]:
        for slot in PATH_INPUTS[op.kind.name]:
            yield from self._sources.paths(op.inputs[slot], use) or [UNKNOWN_PATH]

    def _in_use(self, op: Operation, path: TracedPath, use: Use) -> Rating:
        if op.is_a(*CHECKPOINT_WRITERS):
            if path.source is PathSource.CHECKPOINT and _stays_in_folder(path):
                return Rating("low", "it writes only to the path that the saver is given")
        elif path == TracedPath(PathSource.CHECKPOINT):
            return Rating("low", "it reads the checkpoint that the loader names")
        elif path == TracedPath(PathSource.ASSET):
            if self._stray_asset is not None:
                return _high(f"the asset {self._stray_asset!r:.80} is not in the model's folder")
            if use.purpose is Purpose.FETCHING:
                return Rating("medium", "it reads an asset whenever a signature is called")
            return Rating("low", "it reads an asset that the loader names")
        return _untrusted(path)

    def _unused(self, op: Operation, path: TracedPath) -> Rating:
        """Rate a node such as a second saver's, which training scripts often leave in a graph."""
        if path.source is PathSource.UNKNOWN or not path.is_whole or REMOTE_PATH.match(path.text):
            return _untrusted(path)
        if op.is_a(*CHECKPOINT_WRITERS):
            return _UNUSED if _stays_in_folder(path) else _untrusted(path)
        if not op.kind.has(Trait.RESTORES) and self._other_runs.runs(op):
            return _untrusted(path)
        return _UNUSED

    @cached_property
    def _stray_asset(self) -> str | None:
        """An asset whose name or link leads out of the model's folder."""
        for _, name in asset_files(self._metagraph):
            try:
                if self._bundle.folder is None:
                    inside(Path(os.devnull), name)  # with no folder, only the name can lead away
                else:
                    self._bundle.asset(name)
            except FormatError:
                return name
        return None

    @cached_property
    def _whole_graph(self) -> Use:
        roots = list(self._metagraph.module.graph or ())
        return Use("", Purpose.ANYTHING, roots, self._reach.reached_from(roots))

    @cached_property
    def _other_runs(self) -> Use:
        """What a user may run though no signature names it, apart from savers. That is what the
        collections list or, in a graph that has no signature, any node."""
        metagraph, roots = self._metagraph, []
        if metagraph.module.graph is not None and not metagraph.callable_signatures:
            roots = [op for op in metagraph.graph if not _may_end_a_saver(op)]
        elif metagraph.module.graph is not None:
            names = (
                reference.name
                for reference in metagraph.references()
                if reference.role is not Role.CALLED and reference.place not in _SAVERS
                if reference.holder is not Holder.GRADIENT_CONTEXT
            )
            roots = nodes_named(metagraph, names)
        return Use("", Purpose.ANYTHING, roots, self._reach.reached_from(roots))


def _may_end_a_saver(op: Operation) -> bool:
    """Return whether the node is of the kind that writes a checkpoint, or hands back its path."""
    if op.is_a(*CHECKPOINT_WRITERS):
        return True
    is_passing = op.is_a("Identity", "Pack", "ShardedFilespec") or op.kind.has(Trait.CALL)
    return is_passing and [value.dtype for value in op.outputs] == [STRING]


def _stays_in_folder(path: TracedPath) -> bool:
    """Return whether the path stays in its prefix's folder or, if constant, the working folder."""
    is_absolute = path.source is PathSource.CONSTANT and path.text.startswith(b"/")
    return path.is_whole and not is_absolute and _PLAIN_TEXT.fullmatch(path.text) is not None


def _untrusted(path: TracedPath) -> Rating:
    if path.source is PathSource.CALLER:
        return _high("a caller chooses its path")
    if path.source is PathSource.CONSTANT and REMOTE_PATH.match(path.text):
        return _high("its path is remote")
    if path.source is PathSource.CONSTANT and path.is_whole:
        return _high("its path is a constant that no loader replaces")
    return _high("its path is computed")
