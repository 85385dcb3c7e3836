"""Changing the nodes with which a model saves and restores its variables."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Sequence

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.analysis.effects import Effects
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect import colocation
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.call_signatures import (
    NODE_SHAPES,
    READ_ONLY_INPUTS,
    RESOURCE_ALIASES,
    declare_dtypes,
    keep_arguments,
    keep_outputs,
)
from tfg_ir.dialect.calls import fits
from tfg_ir.dialect.graphs import Function, Graph, Module, set_controls
from tfg_ir.dialect.kinds import RETURN
from tfg_ir.dialect.queries import control_token_of, position_of
from tfg_ir.dialect.symbols import called_function
from tfg_ir.errors import EditError
from tfg_ir.formats.checkpoint.base import OBJECT_GRAPH_KEY
from tfg_ir.formats.checkpoint.edited import CheckpointEdits
from tfg_ir.ir.attributes import ArrayAttr, IntAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation, erase_all
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import backward_slice, forward_slice
from tfg_ir.ir.types import STRING, TensorType
from tfg_ir.ir.values import Argument, Value, behind_identities, constant_of
from tfg_ir.limits import MAX_NESTING
from tfg_ir.ops.registry import op_kind

_FIRST_TENSOR = {"Save": 2, "SaveSlices": 3, "SaveV2": 3}
"""The inputs between the file's name and this one have a string for each tensor."""


def restore_from_v2(module: Module) -> None:
    """Replace the ops that can read only a V1 checkpoint with RestoreV2."""
    old = [op for graph in module.graphs for op in graph.find(("Restore", "RestoreSlice"))]
    for op in old:
        lists = [_strings(op, slot) for slot in range(1, len(op.inputs))] + [(b"",)]
        builder = Builder.before(op)
        builder.device = op.device
        vectors = [
            builder.const(Tensor(STRING, (1,), strings), name=f"{op.name}/{role}")
            for strings, role in zip(lists, ("tensor_names", "shape_and_slices"))
        ]
        op.set_inputs([op.inputs[0], *vectors])
        op.kind = op_kind("RestoreV2")
        dtypes = ArrayAttr([op.attributes["dt"]])
        op.attributes = op.attributes.without("dt", "preferred_shard").updated({"dtypes": dtypes})


def with_v2_checkpoint(bundle: ModelBundle) -> ModelBundle:
    """Return a copy of a model with a V1 checkpoint that is saved with a V2 one."""
    result = bundle.copy()
    for module in result.modules:
        restore_from_v2(module)
    result.checkpoint_edits = bundle.checkpoint_edits or CheckpointEdits()
    return result


def restored_keys(module: Module) -> set[str]:
    """Return each key that some node asks a checkpoint for."""
    ops = (op for op in module.walk() if op.kind.has(Trait.RESTORES))
    return {key.decode("utf-8", "surrogateescape") for op in ops for key in _strings(op, 1)}


def set_saved_object_graph(module: Module, data: bytes) -> None:
    """Make the saver write this object graph into the checkpoints that it saves."""
    calls = CallGraph(module)
    for op in (op for graph in module.graphs for op in graph.find("SaveV2")):
        for key, value in zip(_strings(op, 1), op.inputs[3:]):
            value = behind_identities(value)
            if key != OBJECT_GRAPH_KEY.encode():
                continue
            function = op.parent
            if isinstance(value, Argument) and isinstance(function, Function):
                sites = calls.call_sites.get(function, [])
                value = sites[0].inputs[position_of(value)] if len(sites) == 1 else value
            if value.op is not None and constant_of(value) is not None:
                value.op.set_attribute("value", Tensor(STRING, (), (data,)))


def _strings(op: Operation, slot: int) -> tuple[bytes, ...]:
    tensor = constant_of(behind_identities(op.inputs[slot])) if slot < len(op.inputs) else None
    data = None if tensor is None else tensor.expanded()
    if not isinstance(data, tuple):
        raise EditError("cannot change the saver, since its keys are not constant", node=op.name)
    return data


class VariableRemover:
    """Erases variables with all that depends on them. Savers carry on without them.

    `saver` has the nodes that the model runs to save and to restore. `pinned` has the functions
    whose arguments must stay, and `initializers` the nodes that groups may lose.
    """

    def __init__(
        self,
        module: Module,
        saver: Iterable[Operation],
        pinned: Container[str],
        initializers: Iterable[Operation],
    ) -> None:
        self._module, self._pinned = module, pinned
        self._saver = backward_slice(saver)
        self._initializers = set(initializers)
        self._references, self._effects = CallGraph(module).references, Effects(module)
        self._depth = 0

    def dependents(self, graph: Graph, variables: Iterable[Operation]) -> dict[Operation, None]:
        """Take the variables out of the savers, and return them with the nodes that cannot run
        without them."""
        variables = list(variables)
        return self._spread(graph, variables, [v for op in variables for v in op.outputs])

    def erase(self, graph: Graph, lost: Collection[Operation], kept: Iterable[Operation]) -> None:
        """Erase the `lost` nodes, and those that only they needed, unless these are `kept`."""
        feeders = backward_slice(lost)
        restores = {
            op: [bool(value.use_list) for value in op.outputs]
            for op in graph.find("RestoreV2")
            if op in feeders and op not in lost
        }
        self._detach(lost)
        roots = [op for op in graph.body.ops() if op not in feeders or self._stays(op, lost)]
        live = backward_slice([*roots, *(op for op in kept if op not in lost)])
        erase_all(op for op in feeders if op not in live)
        for op, was_used in restores.items():
            if op.block is not None:
                self._trim_restore(graph, op, was_used)
        colocation.drop_stale(graph.body)

    def _stays(self, op: Operation, lost: Container[Operation]) -> bool:
        """Return whether it is a node of a function that runs even if nothing uses it."""
        if op in lost or not isinstance(op.parent, Function) or op.kind.has(Trait.RESTORES):
            return False
        return not self._effects.is_removable(op)

    @staticmethod
    def _detach(ops: Collection[Operation]) -> None:
        """Remove the control edges from these nodes to the others."""
        for user in {user: None for op in ops for user in op.token.users if user not in ops}:
            set_controls(user, [token for token in user.controls if token.op not in ops])

    def _spread(
        self, graph: Graph, ops: Iterable[Operation], values: Iterable[Value]
    ) -> dict[Operation, None]:
        """Return these nodes and all that are lost with them and with these values."""
        lost, missing = dict.fromkeys(ops), dict.fromkeys(values)
        restoring = forward_slice(op for op in graph if op.kind.has(Trait.RESTORES))
        in_function = isinstance(graph, Function)
        pending, trimmed = list(missing), dict[Operation, None]()

        def lose(op: Operation) -> None:
            if op not in lost:
                lost[op] = None
                missing.update(dict.fromkeys(op.outputs))
                is_optional = op in restoring or op in self._initializers or _saves(op)
                pending.extend(op.outputs if is_optional else op.results)

        while pending:
            while pending:
                value = pending.pop()
                for user in value.users:
                    is_saving = in_function or user in self._saver
                    if value.is_control and is_saving:
                        continue
                    if value.is_control or not self._can_trim(user, value, is_saving):
                        lose(user)
                    else:
                        trimmed[user] = None
            for op in (op for op in trimmed if op not in lost):
                for emptied in self._trim(op, missing):
                    lose(emptied)
            trimmed.clear()
        return lost

    def _can_trim(self, op: Operation, value: Value, is_saving: bool) -> bool:
        if op.kind is RETURN:
            name = op.parent.name if op.parent else ""
            raise EditError(f"cannot change the saver, since {name!r} returns an unused variable")
        if op.kind.name in _FIRST_TENSOR:
            return value not in op.inputs[: _FIRST_TENSOR[op.kind.name]]
        function = called_function(op, self._module) if is_saving else None
        if function is None:
            return False
        if (
            function.name in self._pinned
            or self._references[function] > 1
            or any(key in function.attributes for key in RESOURCE_ALIASES)
            or not fits(op, function)
            or self._depth > MAX_NESTING
        ):
            reason = f"cannot change the saver, since the arguments of {function.name!r} are fixed"
            raise EditError(reason, node=op.name)
        return True

    def _trim(self, op: Operation, missing: Container[Value]) -> list[Operation]:
        """Take the missing inputs from a save op or a call. Returns the nodes left with no work."""
        kept = [slot for slot, value in enumerate(op.inputs) if value not in missing]
        if function := called_function(op, self._module):
            self._trim_function(function, kept)
            op.set_attribute(READ_ONLY_INPUTS, None)
        else:
            first = _FIRST_TENSOR[op.kind.name]
            if len(kept) == first:
                return [op, *_without_shard(op)]
            _keep_strings(op, range(1, first), [slot - first for slot in kept[first:]])
        inputs = [op.inputs[slot] for slot in kept]
        op.set_inputs(inputs)
        if function:
            declare_dtypes(op)
        else:
            _keep_items(
                op, "dtypes" if op.is_a("SaveV2") else "T", [s - first for s in kept[first:]]
            )
        return []

    def _trim_function(self, function: Function, kept: Sequence[int]) -> None:
        wanted = set(kept)
        dropped = [value for slot, value in enumerate(function.arguments) if slot not in wanted]
        self._depth += 1
        self.erase(function, self._spread(function, (), dropped), ())
        self._depth -= 1
        tokens = set(map(control_token_of, dropped))
        for user in {user: None for token in tokens for user in token.users}:
            set_controls(user, [token for token in user.controls if token not in tokens])
        keep_arguments(function, kept)

    def _trim_restore(self, graph: Graph, op: Operation, was_used: Sequence[bool]) -> None:
        """Stop a RestoreV2 from reading the tensors that are no longer assigned."""
        kept = [v.index for v, used in zip(op.outputs, was_used) if v.use_list or not used]
        if not kept:
            self.erase(graph, [op], ())
        elif len(kept) < len(op.outputs):
            _keep_strings(op, (1, 2), kept)
            keep_outputs(op, kept)


def _saves(op: Operation) -> bool:
    return op.kind.name in _FIRST_TENSOR or op.is_a("MergeV2Checkpoints")


def _without_shard(save: Operation) -> list[Operation]:
    """Take a save op's file out of those that are merged. Returns the merges left with none."""
    filename, idle = save.inputs[0], []
    for pack in (user for user in filename.users if user.is_a("Pack")):
        others = [value for value in pack.inputs if value is not filename]
        if not others:
            idle += [user for user in pack.users if _saves(user)]
            continue
        pack.set_inputs(others)
        pack.attributes = pack.attributes.updated({"N": IntAttr(len(others)), NODE_SHAPES: None})
        pack.output.type = TensorType(STRING, (len(others),))
    return idle


def _keep_strings(op: Operation, slots: Iterable[int], kept: Sequence[int]) -> None:
    """Keep these items of the constant lists that a save op or a restore op takes."""
    for slot in slots:
        strings, old = _strings(op, slot), op.inputs[slot]
        if max(kept) >= len(strings):
            raise EditError("it has fewer keys than tensors", node=op.name)
        tensor = Tensor(STRING, (len(kept),), tuple(strings[index] for index in kept))
        if old.op is not None and old.op.is_a("Const") and len(old.uses) == 1:
            old.op.attributes = old.op.attributes.updated({"value": tensor, NODE_SHAPES: None})
            old.type = tensor.type
        else:
            op.set_input(slot, Builder.before(op).const(tensor))


def _keep_items(op: Operation, attribute: str, kept: Sequence[int]) -> None:
    listed = op.attributes.typed(attribute, ArrayAttr)
    if listed is not None:
        has_all = max(kept) < len(listed.items)
        op.set_attribute(attribute, ArrayAttr(listed.items[i] for i in kept) if has_all else None)
