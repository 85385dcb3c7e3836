"""Dropping the variables that no signature and no init op needs, such as an optimizer's."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from tfg_ir.analysis.initializers import Resources
from tfg_ir.bundle import loader, object_graph, object_variables
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.references import Holder, Role
from tfg_ir.dialect.resources import ResourceKey, resource_key
from tfg_ir.errors import EditError, listing
from tfg_ir.formats.checkpoint import Checkpoint
from tfg_ir.formats.checkpoint.base import OBJECT_GRAPH_KEY
from tfg_ir.formats.checkpoint.edited import CheckpointEdits, NewSlice
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation, erase_all
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import backward_slice
from tfg_ir.ir.types import STRING
from tfg_ir.messages import command
from tfg_ir.passes.context import PassContext
from tfg_ir.runtime.lazy_tensors import Stored
from tfg_ir.runtime.restore import LoadedState
from tfg_ir.transforms.dce import live_functions
from tfg_ir.transforms.edits import savers


def drop_unused_variables(bundle: ModelBundle, context: PassContext) -> None:
    """Drop unused variables in place, from each metagraph and from the checkpoint they share."""
    if not any(metagraph.callable_signatures for metagraph in bundle.metagraphs):
        adder = command("convert --inputs --outputs", "with_signature")
        raise EditError(f"no signature says which variables are used; {adder} adds one")
    checkpoint = loader.find_checkpoint(bundle)
    if checkpoint is None and any(each.has_traced_functions for each in bundle.metagraphs):
        raise EditError("cannot tell the variables apart, since the checkpoint is missing")
    uses, keys = _analyze(bundle)
    names = {op.name for each in uses for op in each.unused}
    for each in uses:
        each.drop(context)
    if names:
        context.statistics["variables dropped"] += len(names)
    dropped = _unused_keys(checkpoint, uses, keys) if checkpoint else set()
    if checkpoint and dropped:
        _drop_keys(bundle, checkpoint, dropped)
        context.statistics["checkpoint tensors dropped"] += len(dropped)
    elif not names:
        context.note("every variable is needed by a signature or by the init op")


def needed_keys(bundle: ModelBundle) -> set[str]:
    """Return the checkpoint's keys of the variables that `drop_unused_variables` would keep."""
    edits = bundle.checkpoint_edits or CheckpointEdits()  # so that a missing checkpoint has keys
    return _analyze(replace(bundle, checkpoint_edits=edits))[1]


def _analyze(bundle: ModelBundle) -> tuple[list[_Uses], set[str]]:
    uses = [_Uses(bundle, each) for each in bundle.metagraphs if each.module.graph is not None]
    keys: set[str] = set()
    # A variable that one metagraph needs stays in all, and may need others there.
    while any([each.extend(keys) for each in uses]):  # noqa: C419
        pass
    return uses, keys


def _unused_keys(checkpoint: Checkpoint, uses: list[_Uses], needed: set[str]) -> set[str]:
    """Return the keys that nothing restores any more."""
    if any(each.metagraph.has_object_graph for each in uses):
        # Its other objects find their values by means that the graph need not show.
        keys = {key for each in uses for key in each.keys.values()}
    else:
        keys = set(checkpoint.entries) - {OBJECT_GRAPH_KEY}
    for each in uses:
        keys -= savers.restored_keys(each.metagraph.module)
    return keys.intersection(checkpoint.entries) - needed


def _drop_keys(bundle: ModelBundle, checkpoint: Checkpoint, keys: set[str]) -> None:
    edits = (bundle.checkpoint_edits or CheckpointEdits()).dropping(keys)
    stored = object_variables.stored_graph_without(checkpoint, keys)
    if stored is not None:
        edits = edits.replacing([NewSlice.of(OBJECT_GRAPH_KEY, Tensor(STRING, (), (stored,)))])
    bundle.checkpoint_edits = edits
    for metagraph in bundle.metagraphs:
        if stored is not None:
            savers.set_saved_object_graph(metagraph.module, stored)
        savers.restore_from_v2(metagraph.module)


class _Uses:
    """Which variables one metagraph needs."""

    def __init__(self, bundle: ModelBundle, metagraph: MetaGraph) -> None:
        self.metagraph, self._bundle = metagraph, bundle
        state = LoadedState(bundle, metagraph)
        self._variables = state.variables
        self._declared = loader.variable_nodes(metagraph)
        self._resources = Resources(metagraph.module)
        self._needed: set[ResourceKey] = set()
        self._reached: set[Operation] = set()
        self._tables = set(state.restored_tables)
        self._objects = (
            object_graph.variable_keys(metagraph, state.checkpoint) if state.checkpoint else {}
        )
        self.keys: dict[Operation, str] = {}
        """The key in the checkpoint of each variable that has one."""
        restoring = loader.restore_ops(metagraph)
        loading = loader.possible_loading_ops(metagraph, bundle.format.is_folder)
        named = (each.name for each in metagraph.references() if each.holder is Holder.SIGNATURE)
        self._pending = [op for op in loading if op not in restoring]
        self._pending += loader.nodes_named(metagraph, [*named, *loader.assets(metagraph)])
        of_objects = set(self._objects.values())
        for op in self._variables:
            value = state.lazy_value(op)
            if isinstance(value, Stored):
                self.keys[op] = value.key
                is_understood = not metagraph.has_object_graph or value.key in of_objects
            else:
                is_understood = state.checkpoint is None or op not in state
            if not (is_understood and metagraph.callable_signatures):
                self._pending.append(op)

    @property
    def unused(self) -> list[Operation]:
        return [op for op in self._variables if resource_key(op) not in self._needed]

    def extend(self, keys: set[str]) -> bool:
        """Find more needed variables, given the keys that are needed so far, and add their keys.
        Returns whether anything was found."""
        count = len(keys)
        wanted = [number for number, key in self._objects.items() if key in keys]
        required = object_variables.required_variables(self.metagraph, wanted)
        keys.update(key for number, key in self._objects.items() if number in required)
        self._pending += [op for op, key in self.keys.items() if key in keys]
        roots = [op for op in self._pending if op not in self._reached]
        reached = backward_slice(roots, stop=lambda value: value.op in self._reached)
        self._reached.update(reached)
        self._needed.update(self._resources.made_by(reached))
        needed = [op for op in self._variables if resource_key(op) in self._needed]
        keys.update(self.keys[op] for op in needed if op in self.keys)
        # Loaders look up a variable's initializer, which may read other variables.
        names = (name for op in needed for name in self._declared.get(op.name, ()))
        self._pending = [*needed, *loader.nodes_named(self.metagraph, names)]
        return bool(roots) or len(keys) > count

    def drop(self, context: PassContext) -> None:
        metagraph, unused = self.metagraph, self.unused
        if not metagraph.callable_signatures and self._variables:
            tags = ",".join(metagraph.tags)
            context.note(f"the metagraph {tags!r} has no signature, so it keeps all its variables")
        if not unused:
            return
        functions = live_functions(metagraph.module, metagraph.boundary())
        keys = {self.keys[op] for op in unused if op in self.keys}
        if numbers := [number for number, key in self._objects.items() if key in keys]:
            lost = object_variables.drop_variables(metagraph, numbers)
            if lost.gone:
                context.note(f"left out {listing(lost.gone, 5)}, which needed dropped variables")
            if lost.narrowed:
                names = listing(lost.narrowed, 5)
                context.note(f"left out the traces of {names} that needed dropped variables")
        self._erase(unused, context)
        erase_all(functions - live_functions(metagraph.module, metagraph.boundary()))
        self._check_restored()

    def _erase(self, unused: list[Operation], context: PassContext) -> None:
        metagraph, graph = self.metagraph, self.metagraph.graph
        saver = loader.nodes_named(metagraph, filter(None, metagraph.saver))
        names = (name for op in unused for name in self._declared.get(op.name, ()))
        remover = savers.VariableRemover(
            metagraph.module,
            [*saver, *loader.restore_ops(metagraph)],
            metagraph.boundary().functions,
            (op for op in loader.nodes_named(metagraph, names) if op.kind.has(Trait.ASSIGNS)),
        )
        lost = remover.dependents(graph, unused)
        if broken := [op for op in saver if op in lost]:
            raise EditError("the saver cannot do without the unused variables", node=broken[0].name)
        _note_collections(context, loader.forget_nodes(metagraph, {op.name for op in lost}))
        named = (
            each.name
            for each in metagraph.references()
            if each.role is not Role.CALLED and each.holder is not Holder.GRADIENT_CONTEXT
        )
        remover.erase(graph, lost, [*self._reached, *loader.nodes_named(metagraph, named)])
        metagraph.drop_stale_gradient_contexts()

    def _check_restored(self) -> None:
        """Raise unless the saver still gives each variable and table that stays its own value."""
        state = LoadedState(self._bundle, self.metagraph)
        for op, key in self.keys.items():
            value = state.lazy_value(op) if op.block is not None else None
            if value is not None and not (isinstance(value, Stored) and value.key == key):
                reason = "the saver would no longer restore it, so no variable was dropped"
                raise EditError(reason, node=op.name)
        for table in self._tables.difference(state.restored_tables):
            raise EditError(f"the saver would no longer restore the table {table.name!r}")


def _note_collections(context: PassContext, keys: Collection[str]) -> None:
    if keys:
        names = listing(sorted(keys), 5)
        context.note(f"left out the collections that only dropped variables served: {names}")
