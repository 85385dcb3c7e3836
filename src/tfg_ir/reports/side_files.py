"""Whether a model's checkpoint and assets are there, whole, and what its graph asks for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial

from tfg_ir.bundle import loader
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.compatibility import shapes_agree
from tfg_ir.dialect.diagnostics import Diagnostic, Severity, error, warning
from tfg_ir.dialect.resources import declared_type, resource_key
from tfg_ir.errors import Error, FormatError, LimitError, NotFoundError
from tfg_ir.formats.checkpoint import Checkpoint
from tfg_ir.formats.checkpoint.base import OBJECT_GRAPH_KEY
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice
from tfg_ir.runtime.lazy_tensors import AssetPath, Stored, Unknown
from tfg_ir.runtime.restore import LoadedState
from tfg_ir.runtime.vocabulary import read_lines


class SideFileChecks:
    """What loading reads is an error if it is damaged, and anything else a warning.

    `outputs` gives the nodes that the model is run for. Unless the graph `is_valid`, loading is not
    followed.
    """

    def __init__(
        self,
        bundle: ModelBundle,
        metagraph: MetaGraph,
        outputs: Callable[[], Iterable[Operation]],
        is_valid: bool,
    ) -> None:
        self._bundle, self._metagraph, self._outputs = bundle, metagraph, outputs
        self._is_valid = is_valid
        self._restored: dict[Operation, Stored | Unknown] = {}

    def variable_diagnostics(self) -> Iterator[Diagnostic]:
        """Yield one for each variable that the checkpoint's index lacks, or describes otherwise."""
        if self._state is None:
            return
        for variable, stored in self._restored.items():
            if not isinstance(stored, Stored):
                continue
            try:
                _ = stored.nbytes
            except (FormatError, NotFoundError) as failure:
                yield (error if self._has_saver else warning)(variable, str(failure))
            else:
                yield from self._shape_diagnostics(variable, stored)

    def file_diagnostics(self) -> Iterator[Diagnostic]:
        """Yield one for each file that is missing or damaged. It reads the whole checkpoint."""
        if self._may_have_checkpoint:
            try:
                checkpoint = loader.find_checkpoint(self._bundle)
            except Error as failure:
                yield Diagnostic("error", str(failure))
            else:
                yield from self._damage(checkpoint) if checkpoint else self._missing_checkpoint()
        if self._bundle.folder is not None:
            files = dict.fromkeys(file for _, file in loader.asset_files(self._metagraph))
            yield from filter(None, map(self._asset_diagnostic, files))

    @property
    def _has_saver(self) -> bool:
        """Whether the model says what is restored. Otherwise that is a guess."""
        return bool(self._metagraph.saver.restore_op)

    @cached_property
    def _may_have_checkpoint(self) -> bool:
        bundle = self._bundle
        if bundle.checkpoint_edits is not None:
            return True
        if bundle.folder is None:
            return loader.own_prefix(bundle) is not None
        return self._has_saver or bundle.has_variables_folder

    @cached_property
    def _state(self) -> LoadedState | None:
        has_assets = self._bundle.folder is not None and loader.asset_files(self._metagraph)
        if not (self._is_valid and self._metagraph.module.graph is not None):
            return None
        if not (self._may_have_checkpoint or has_assets):
            return None
        try:
            state = LoadedState(self._bundle, self._metagraph)
        except Error:  # a damaged index, which is reported with the files, or a limit of ours
            return None
        for op in self._metagraph.graph if self._may_have_checkpoint else ():
            found = state.lazy_value(op) if op.kind.has(Trait.VARIABLE) else None
            if (
                isinstance(found, Stored | Unknown)
                and resource_key(op) in state.interpreter.variables
            ):
                self._restored[op] = found
        with suppress(Error):
            state.initialize()
        return state

    def _shape_diagnostics(self, variable: Operation, stored: Stored) -> Iterator[Diagnostic]:
        shape, declared = stored.checkpoint.entry(stored.key).shape, declared_type(variable).shape
        if not stored.part and not shapes_agree(shape, declared):
            # TensorFlow 1's loaders give a resource variable whatever they find.
            is_checked = self._metagraph.has_object_graph or any(
                user.is_a("Assign") and user.attrs["validate_shape"] for user in variable.users
            )
            message = f"it is {list(shape)} in the checkpoint, {list(declared or ())} in the graph"
            yield (error if is_checked and self._has_saver else warning)(variable, message)

    def _missing_checkpoint(self) -> Iterator[Diagnostic]:
        """Yield the diagnostics of a missing checkpoint. TensorFlow Serving loads a SavedModel that
        has none, and runs what needs no variable."""
        state, folder = self._state, self._bundle.folder
        if state is None or folder is None:
            return
        unset = [op for op in self._restored if op not in state]
        if unset:
            needed = backward_slice(self._outputs())
            severity: Severity = "error" if any(op in needed for op in unset) else "warning"
            index = f"{loader.own_prefix(self._bundle)}.index"
            yield Diagnostic(severity, f"{index}: the checkpoint is missing")

    def _damage(self, checkpoint: Checkpoint) -> Iterator[Diagnostic]:
        """Yield one diagnostic for each file, since one cut spoils all that is stored after it."""
        read = {OBJECT_GRAPH_KEY} if self._metagraph.has_object_graph else set()
        if self._state is not None and self._has_saver:
            tables = (part for pair in self._state.restored_tables.values() for part in pair)
            read.update(s.key for s in (*self._restored.values(), *tables) if isinstance(s, Stored))
        failures: dict[str | None, list[tuple[bool, Error]]] = {}
        for name, entry in checkpoint.entries.items():
            if entry.is_readable and (failure := _failure(partial(checkpoint.read, name))):
                failures.setdefault(failure.file, []).append((name in read, failure))
        for found in failures.values():
            is_read, failure = max(found, key=lambda pair: pair[0])
            more = f" (and {len(found) - 1:,} more in this file)" if len(found) > 1 else ""
            yield Diagnostic("error" if is_read else "warning", f"{failure}{more}")

    def _asset_diagnostic(self, name: str) -> Diagnostic | None:
        """Return what is wrong with an asset. Loaders only feed its path, so a missing one is an
        error only if a table is filled from it."""
        try:
            path = self._bundle.asset(name)
        except FormatError as failure:
            return Diagnostic("error", f"asset {name!r}: {failure.message}")
        reader = self._vocabulary_readers.get(name)
        if not path.exists():
            severity: Severity = "warning" if reader is None else "error"
            return Diagnostic(severity, f"the asset {name!r} is missing from assets/")
        found = reader and _failure(partial(read_lines, str(path), reader))
        return Diagnostic("error", str(found)) if found else None

    @cached_property
    def _vocabulary_readers(self) -> dict[str, Operation]:
        """The node that fills a table from each asset, when the model is loaded."""
        if self._state is None:
            return {}
        interpreter = self._state.interpreter
        return {
            path.filename: interpreter.vocabulary_readers[table]
            for table, path in interpreter.vocabularies.items()
            if isinstance(path, AssetPath)
        }


def _failure(read: Callable[[], object]) -> Error | None:
    """Return why something cannot be read. A limit of ours is no flaw in a file."""
    try:
        read()
    except (FormatError, NotFoundError) as failure:
        return failure
    except LimitError:
        pass
    return None
