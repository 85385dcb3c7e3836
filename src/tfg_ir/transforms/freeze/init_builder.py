"""Cutting a model's init op down to what its tables and other resources need."""

from __future__ import annotations

import os
from collections.abc import Hashable
from pathlib import Path

from tfg_ir.analysis.call_graph import is_seeded
from tfg_ir.analysis.effects import is_handle, is_pure_kind
from tfg_ir.analysis.initializers import Resources
from tfg_ir.bundle.loader import INIT_NODE
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.resources import is_read_only_table, resource_key
from tfg_ir.dialect.symbols import is_legacy_call, referenced_functions
from tfg_ir.errors import EditError
from tfg_ir.formats.files import real_path
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, clone
from tfg_ir.ir.values import Value
from tfg_ir.ops.dangers import Danger, dangers_of
from tfg_ir.rewrite.rewriter import morph
from tfg_ir.runtime.lazy_tensors import AssetPath, LazyTensor, Literal
from tfg_ir.runtime.restore import LoadedState
from tfg_ir.runtime.vocabulary import read_vocabulary
from tfg_ir.transforms.freeze.alias_classes import AliasClass, find_alias_classes
from tfg_ir.transforms.freeze.assets import path_in
from tfg_ir.transforms.freeze.state import FreezeState
from tfg_ir.transforms.freeze.tables import occupied_buckets


class InitBuilder:
    def __init__(self, work: FreezeState, state: LoadedState) -> None:
        self.work = work
        self.state = state
        self.classes = find_alias_classes(work.graph, work.module)
        self.class_of = {value: aliases for aliases in self.classes for value in aliases.values}
        self.serving = work.serving_ops()
        self.setup = backward_slice(work.graph[node] for node in work.init)
        self.resources = Resources(work.module)
        self.filled: dict[AliasClass, Operation] = {}

    def run(self) -> None:
        work, graph, serving = self.work, self.work.graph, self.serving
        pending = [op for op in graph if op in self.setup and self._acts(op)]
        kept: list[Operation] = []
        while True:  # to fill one table, the init op may look things up in another
            running = dict.fromkeys(self.resources.with_callees(serving | backward_slice(kept)))
            used = {self.class_of[v] for op in running for v in op.outputs if v in self.class_of}
            hidden = {state for op in running for state in _hidden_state(op)}
            new = {op: None for op in pending if self._is_needed(op, used, hidden)}
            if not new:
                break
            for op in new:
                if op not in serving:
                    self._stand_alone(op)
            kept += new
            pending = [op for op in pending if op not in new]
        self._check_reads_nothing_stale(kept)
        restored = filter(
            None, [self._restore(aliases) for aliases in self.classes if aliases in used]
        )
        work.init = []
        if roots := [op for op in (*restored, *kept) if not op.is_a("NoOp")]:
            work.init = [graph.builder().NoOp(name=INIT_NODE, after=roots).name]

    def _acts(self, op: Operation) -> bool:
        """Return whether the node may change something that outlasts the run."""
        if op.kind.has(Trait.DATAFLOW | Trait.READS_VARIABLE | Trait.READS_TABLE):
            return False
        if _changes_hidden_state(op):
            return True
        if referenced_functions([op], self.work.module):
            return not op.kind.name.endswith("Dataset")
        if not op.kind.is_standard:
            return any(map(is_handle, op.inputs)) or not any(map(is_handle, op.outputs))
        return any(map(is_handle, op.inputs)) and not is_pure_kind(op.kind)

    def _is_needed(self, op: Operation, used: set[AliasClass], hidden: set[Hashable]) -> bool:
        """Return whether the node acts on a resource in use. A custom op with no handle may act on
        anything."""
        module = self.work.module
        for each in filter(self._acts, self.resources.with_callees([op])):
            if _changes_hidden_state(each) and not hidden.isdisjoint(_hidden_state(each)):
                return True
            touched = [self.class_of[value] for value in each.inputs if value in self.class_of]
            if any(aliases in used and not aliases.variables for aliases in touched):
                return True
            if not (touched or each.kind.is_standard or is_legacy_call(each, module)):
                return True
        return False

    def _stand_alone(self, op: Operation) -> None:
        """Embed a vocabulary, and detach a read-only table's initializer from the rest of the init
        op."""
        aliases = self.class_of.get(op.inputs[0]) if op.inputs else None
        if aliases is None or not op.kind.has(Trait.TABLE_INITIALIZER):
            return
        table = aliases.sources[0] if aliases.sources else None
        if table is None or not is_read_only_table(table):
            return
        if any(other.kind.has(Trait.DATAFLOW) for other in backward_slice([op], stop=_is_control)):
            return  # it is in a branch
        op.set_controls(())
        if not op.kind.has(Trait.READS_VOCABULARY):
            return
        if aliases in self.filled:  # TensorFlow ignores all but the first
            morph(op, "NoOp", ())
            op.add_control(self.filled[aliases].token)
        elif path := self._path(self.state.interpreter.vocabularies.get(resource_key(table))):
            dtypes = table.attrs["key_dtype"], table.attrs["value_dtype"]
            contents = map(Builder.beside(op).const, read_vocabulary(str(path), op, *dtypes))
            morph(op, _import_kind(table), [op.inputs[0], *contents], Tin=dtypes[0], Tout=dtypes[1])
            self.filled[aliases] = op

    def _path(self, lazy_value: LazyTensor | None) -> Path | None:
        """Return the file that a lazy tensor names, if it is the model's own."""
        bundle = self.state.bundle
        if isinstance(lazy_value, AssetPath):
            return bundle.asset(lazy_value.filename) if bundle.folder else None
        named = path_in(lazy_value.tensor) if isinstance(lazy_value, Literal) else None
        if not named or "\0" in named or bundle.origin is None:
            return None
        for path in (real_path(named), real_path(bundle.origin.path.parent / named)):
            if bundle.origin.holds(path) and os.path.isfile(path):
                return path
        return None

    def _restore(self, aliases: AliasClass) -> Operation | None:
        """Fill a mutable table as the checkpoint does, before the init op goes on to change it."""
        table = next((op for op in aliases.sources if op.kind.has(Trait.TABLE)), None)
        lazy_values = self.state.restored_tables.get(resource_key(table)) if table else None
        if table is None or lazy_values is None:
            return None
        contents = lazy_values[0].load(), lazy_values[1].load()
        markers = [
            lazy_value.load()
            for lazy_value in self.state.interpreter.vacant_keys[resource_key(table)]
        ]
        if markers:
            contents = occupied_buckets(table, *contents, markers)
        builder = self.work.graph.builder()
        if table.parent is not self.work.graph:
            table = clone(table)
            table.set_inputs(map(builder.const, markers))
            table.set_controls(())
            table.set_name(builder.block.unique_name(table.name))
            builder.insert(table)
        builder.scope = f"{table.name}/restore/"
        kind = _import_kind(table)
        if table.kind.name.startswith("Mutable"):  # an import's shape rule refuses vectors
            kind = kind.replace("Import", "Insert")
        fill: Operation = builder.call(kind, table.output, *map(builder.const, contents))
        for op, _ in (*aliases.accesses, *aliases.calls):
            if op.parent is self.work.graph and op not in self.serving:
                op.add_control(fill.token)
            elif op in self.setup and self._acts(op):
                raise EditError(
                    f"cannot freeze the table {table.name!r}: it is restored, and then changed by "
                    f"{op.name!r}, which both the init op and the outputs run"
                )
        return fill

    def _check_reads_nothing_stale(self, kept: list[Operation]) -> None:
        changed = self.state.interpreter.changed_after_reading
        for op in backward_slice(kept) if changed else ():
            if op.kind.has(Trait.VARIABLE) and resource_key(op) in changed:
                raise EditError(
                    f"the init op both reads and changes the variable {op.name!r} "
                    "while it sets up a table, so no single constant can replace it"
                )


def _hidden_state(op: Operation) -> list[Hashable]:
    """Return what stands for the state that a node uses without a handle."""
    if op.kind.has(Trait.STAGING):
        return [resource_key(op)]
    if op.kind.has(Trait.STATEFUL) and not op.kind.name.endswith("Dataset") and is_seeded(op):
        return [op]  # its generator goes on from where the last run left it
    dangers = dangers_of(op.kind.name, op.attributes)
    return [Danger.WRITES_FILES if each is Danger.READS_FILES else each for each in dangers]


def _changes_hidden_state(op: Operation) -> bool:
    only_reads = dangers_of(op.kind.name, op.attributes) == (Danger.READS_FILES,)
    return bool(_hidden_state(op)) and not only_reads


def _is_control(value: Value) -> bool:
    return value.is_control


def _import_kind(table: Operation) -> str:
    return "LookupTableImportV2" if table.kind.name.endswith("V2") else "LookupTableImport"
