"""Following a model's restore op and init op, to learn what they leave in variables and tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.analysis.effects import is_handle, is_pure_kind, is_ref, takes_functions
from tfg_ir.dialect import resources
from tfg_ir.dialect.calls import (
    FUNCTIONAL_FORMS,
    bindings,
    is_call_or_control_flow,
    is_loop,
    taken_branch,
)
from tfg_ir.dialect.deferred import body_of
from tfg_ir.dialect.graphs import Function, Module
from tfg_ir.dialect.kinds import RETURN
from tfg_ir.dialect.resources import ResourceKey, resource_key
from tfg_ir.dialect.symbols import called_function
from tfg_ir.errors import Error, LimitError
from tfg_ir.ir.attributes import EMPTY_DICT
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor, scalar_of
from tfg_ir.ir.traversal import backward_slice, topological_order
from tfg_ir.ir.types import BOOL, INT32, DType
from tfg_ir.ir.values import Value
from tfg_ir.limits import MAX_NESTING
from tfg_ir.ops.registry import op_kind
from tfg_ir.runtime.lazy_tensors import Computed, LazyTensor, Literal, Unknown

MAX_INIT_STEPS = 1_000_000
"""Nodes that restoring and initializing a model may run, counting each call anew."""

Restorer: TypeAlias = Callable[[str, DType, str], LazyTensor]
"""From the key, the dtype and the slice that a restore op asks for, to its value."""

_ARITHMETIC = {
    **dict.fromkeys(("AssignAdd", "AssignAddVariableOp"), "AddV2"),
    **dict.fromkeys(("AssignSub", "AssignSubVariableOp"), "Sub"),
}
_PARTIAL_READS = {"ResourceGather": "Gather", "ResourceGatherNd": "GatherNd"}


@dataclass(eq=False)
class _Handle(LazyTensor):
    key: ResourceKey

    def load(self) -> Tensor:
        return Unknown(f"it is made from the handle of {self.key.name!r}").load()


class _View(NamedTuple):
    """A tensor that shares the buffer of a reference variable, and so sees later writes to it."""

    key: ResourceKey
    seen: LazyTensor | None
    """The variable's value when the tensor was made."""
    is_whole: bool
    """Whether it surely is that very buffer, in the same shape."""


_DEAD = Unknown("it is set in a branch that is not taken")


class InitInterpreter:
    """Runs nodes on lazy tensors, so that it reads almost no data."""

    def __init__(self, module: Module) -> None:
        self.variables: dict[ResourceKey, LazyTensor] = {}
        self.tables: dict[ResourceKey, tuple[LazyTensor, LazyTensor]] = {}
        """The keys and values that were last imported."""
        self.vacant_keys: dict[ResourceKey, list[LazyTensor]] = {}
        """The keys that mark the empty and the deleted buckets of a dense table."""
        self.vocabularies: dict[ResourceKey, LazyTensor] = {}
        """The path of the text file from which a table is filled."""
        self.vocabulary_readers: dict[ResourceKey, Operation] = {}
        """The node that reads that file."""
        self.changed_after_reading: set[ResourceKey] = set()
        self.not_followed: dict[ResourceKey, Operation] = {}
        """For each resource that was changed in a way that is not recorded here, by what."""
        self._module = module
        self._call_graph = CallGraph(module)
        self._body_of = cache(body_of)
        self._reshaped: set[ResourceKey] = set()
        """The reference variables that a write may have given a new buffer."""
        self._read: set[ResourceKey] = set()
        self._steps = 0
        self._restorer: Restorer | None = None
        self._is_certain = True
        """Whether the node at hand surely runs, and just once."""

    def run(
        self,
        targets: Sequence[Operation],
        feeds: Mapping[Value, LazyTensor],
        restorer: Restorer | None = None,
    ) -> None:
        if not targets or targets[0].block is None:
            return
        self._restorer = restorer
        self._read.clear()
        self._reshaped.clear()
        needed = backward_slice(targets, stop=feeds.__contains__)
        ops = [op for op in topological_order(targets[0].block) if op in needed]
        self._run_block(ops, dict(feeds), 0)

    def _run_block(
        self, ops: Iterable[Operation], known: dict[Value, LazyTensor], depth: int
    ) -> None:
        doubtful: set[Operation] = set()
        views: dict[Value, list[_View]] = {}
        block_is_certain = self._is_certain
        for op in ops:
            self._steps += 1
            if self._steps > MAX_INIT_STEPS or depth > MAX_NESTING:
                raise LimitError(
                    "restoring and initializing the model takes too many steps", node=op.name
                )
            if op.kind is RETURN:
                continue
            for value in filter(views.__contains__, op.inputs) if views else ():
                self._refresh(value, views, known)
            inputs = [known.get(value) or _cannot_follow(op) for value in op.inputs]
            is_merge = op.kind.has(Trait.MERGE)
            if is_merge:
                inputs = [lazy_value for lazy_value in inputs if lazy_value is not _DEAD] or [_DEAD]
            if _DEAD in inputs or (not is_merge and _DEAD in map(known.get, op.controls)):
                known.update(dict.fromkeys(op.results, _DEAD))
                continue
            is_doubtful = bool(doubtful) and any(value.op in doubtful for value in op.operands)
            self._is_certain = block_is_certain and not is_doubtful
            outputs = self._run_op(op, self._dereferenced(op, inputs), depth)
            if not self._is_certain:
                doubtful.add(op)
            self._add_views(op, views, known)
            for index, value in enumerate(op.outputs):
                known.setdefault(
                    value, outputs[index] if index < len(outputs) else _cannot_follow(op)
                )
        self._is_certain = block_is_certain

    def _add_views(
        self, op: Operation, views: dict[Value, list[_View]], known: Mapping[Value, LazyTensor]
    ) -> None:
        """Record which outputs of a node may share the buffer of a reference variable."""
        if not (op.kind.has(Trait.MAY_ALIAS) or is_call_or_control_flow(op, self._module)):
            return
        found: dict[ResourceKey, _View] = {}
        for slot, value in enumerate(op.inputs):
            shared = views.get(value, [])
            if is_ref(value) and isinstance(handle := known.get(value), _Handle):
                shared = [_View(handle.key, self.variables.get(handle.key), True)]
            is_whole = slot == 0 and op.kind.has(Trait.FORWARDS | Trait.SWITCH)
            if not (slot and op.kind.has(Trait.SWITCH)):
                found |= {v.key: v._replace(is_whole=v.is_whole and is_whole) for v in shared}
        if found:
            views.update({v: list(found.values()) for v in op.outputs if not is_ref(v)})

    def _refresh(
        self, value: Value, views: dict[Value, list[_View]], known: dict[Value, LazyTensor]
    ) -> None:
        """Let a view show what has been written to its variable since it was made."""
        for index, view in enumerate(views[value]):
            current = self.variables.get(view.key)
            if current is None or current is view.seen or known.get(value) is _DEAD:
                continue
            views[value][index] = view._replace(seen=current)
            if view.is_whole and view.seen is not None and view.key not in self._reshaped:
                known[value] = current
            else:
                known[value] = Unknown(
                    f"it is made from {value.name!r}, which may or may not see a later write to "
                    f"the variable {view.key.name!r}"
                )

    def _dereferenced(self, op: Operation, inputs: list[LazyTensor]) -> list[LazyTensor]:
        if len(inputs) != len(op.inputs):
            return inputs
        return [
            self._value_of(lazy_value)
            if is_ref(v) and not resources.takes_reference(op, i)
            else lazy_value
            for i, (v, lazy_value) in enumerate(zip(op.inputs, inputs))
        ]

    def _run_op(self, op: Operation, inputs: list[LazyTensor], depth: int) -> Sequence[LazyTensor]:
        """Return the outputs, as far as they are known."""
        kind = op.kind.name
        if kind in ("Const", "HostConst") and (tensor := op.attributes.typed("value", Tensor)):
            return [Literal(tensor)]
        if op.kind.has(Trait.FORWARDS) or kind in ("IdentityN", "PlaceholderWithDefault"):
            return inputs
        if op.kind.has(Trait.TABLE):
            self.vacant_keys[resource_key(op)] = inputs
        if op.kind.has(Trait.VARIABLE | Trait.TABLE):
            return [_Handle(resource_key(op))]
        if op.kind.has(Trait.RESTORES):
            return self._restore(op, inputs)
        if op.kind.has(Trait.DATAFLOW):
            return self._route(op, inputs)
        if function := called_function(op, self._module):
            return self._call(function, inputs, depth)
        if op.kind in FUNCTIONAL_FORMS and not is_loop(op) and inputs:
            branches, selector = bindings(op, self._module), _selector(inputs[0])
            if branches and selector is not None:
                taken = taken_branch(FUNCTIONAL_FORMS[op.kind], selector, len(branches))
                return self._call(branches[taken].function, inputs[1:], depth)
        self._forget_written_by_name(op)
        if any(isinstance(lazy_value, _Handle) for lazy_value in inputs):
            return self._access(op, inputs)
        if op.kind.has(Trait.STAGING):
            self.not_followed[resource_key(op)] = op
        elif op.outputs and is_handle(op.outputs[0]) and not is_pure_kind(op.kind):
            return [_Handle(resource_key(op))]
        if is_pure_kind(op.kind) and not op.kind.has(Trait.PLACEHOLDER):
            return [
                Computed(op.name, op.kind, op.attributes, inputs, value.index, value.dtype)
                for value in op.outputs
            ]
        return []

    def _forget_written_by_name(self, op: Operation) -> None:
        """Forget the resources that the functions of a node, which are not followed, may change
        without being passed their handles."""
        for function in self._call_graph.reachable([op]) if takes_functions(op.kind) else ():
            for inner in filter(resources.is_named_resource, function):
                reads = Trait.READS_VARIABLE | Trait.READS_TABLE
                users = (user for value in inner.outputs for user in value.users)
                if inner.kind.has(Trait.STAGING) or not all(u.kind.has(reads) for u in users):
                    self._forget(resource_key(inner), op)

    def _forget(self, key: ResourceKey, writer: Operation) -> None:
        self.not_followed[key] = writer
        if key.family != "table":
            self._set(key, _cannot_follow(writer))

    def _call(self, function: Function, inputs: list[LazyTensor], depth: int) -> list[LazyTensor]:
        function = self._body_of(function)
        known: dict[Value, LazyTensor] = dict(zip(function.arguments, inputs))
        self._run_block(topological_order(function.body), known, depth + 1)
        return [known.get(value) or _cannot_follow(function) for value in function.returned]

    def _route(self, op: Operation, inputs: list[LazyTensor]) -> Sequence[LazyTensor]:
        if op.kind.has(Trait.MERGE) and len(inputs) == 1:
            return inputs
        is_switch = op.is_a("Switch", "RefSwitch") and len(inputs) == 2
        if is_switch and (truth := _selector(inputs[1])) is not None:
            return [_DEAD, inputs[0]] if truth else [inputs[0], _DEAD]
        self._is_certain = False
        keys = dict.fromkeys(each.key for each in inputs if isinstance(each, _Handle))
        for key in keys if len(keys) > 1 else ():  # a write after this may go to any of them
            self._forget(key, op)
        return inputs[:1] * len(op.outputs) if inputs and isinstance(inputs[0], _Handle) else []

    def _restore(self, op: Operation, inputs: list[LazyTensor]) -> Sequence[LazyTensor]:
        if self._restorer is None or len(inputs) < 2:
            return []
        keys = _strings(inputs[1])
        parts = _strings(inputs[2]) if len(inputs) > 2 else [""]
        return [
            self._restorer(key, value.dtype, part)
            for key, part, value in zip(keys, parts, op.outputs)
            if value.dtype
        ]

    def _access(self, op: Operation, inputs: list[LazyTensor]) -> Sequence[LazyTensor]:
        kind, handle = op.kind.name, inputs[0]
        if isinstance(handle, _Handle):
            if kind in ("VarIsInitializedOp", "IsVariableInitialized"):
                is_set = handle.key in self.variables
                return [Literal(Tensor(BOOL, (), bytes([is_set])))]
            if kind in ("ReadVariableOp", "_ReadVariablesOp"):
                return [self._value_of(lazy_value) for lazy_value in inputs]
            if op.kind.has(Trait.READS_VARIABLE):
                return _partial_read(op, self._value_of(handle), inputs[1:])
            if op.kind.has(Trait.TABLE_IMPORT) and len(inputs) == 3:
                self.tables[handle.key] = inputs[1], inputs[2]
                if not self._is_certain:
                    self._forget(handle.key, op)
                return []
            if op.kind.has(Trait.READS_TABLE):
                return []
            if op.kind.has(Trait.READS_VOCABULARY) and len(inputs) == 2 and self._is_certain:
                self.vocabularies.setdefault(handle.key, inputs[1])
                self.vocabulary_readers.setdefault(handle.key, op)
                return []
            if op.kind.has(Trait.ASSIGNS) and len(inputs) == 2:
                self._assign(op, handle.key, inputs[1])
                return [handle]
        for lazy_value in inputs:
            if isinstance(lazy_value, _Handle):
                self._forget(lazy_value.key, op)
        passes_it_on = op.outputs and is_ref(op.outputs[0])
        return [handle] if passes_it_on else []

    def _assign(self, op: Operation, key: ResourceKey, value: LazyTensor) -> None:
        if op.kind.name in _ARITHMETIC:
            operands = self.variables.get(key) or _cannot_follow(op), value
            dtype = op.inputs[1].dtype
            attributes = EMPTY_DICT.updated({"T": op.attribute("T") or op.attribute("dtype")})
            kind = op_kind(_ARITHMETIC[op.kind.name])
            value = Computed(op.name, kind, attributes, operands, 0, dtype)
        if op.is_a("Assign") and not op.attrs["validate_shape"]:
            self._reshaped.add(key)
        self._set(key, value if self._is_certain else _cannot_follow(op))

    def _set(self, key: ResourceKey, value: LazyTensor) -> None:
        if key in self._read:
            self.changed_after_reading.add(key)
        self.variables[key] = value

    def _value_of(self, handle: LazyTensor) -> LazyTensor:
        if not isinstance(handle, _Handle):
            return handle if isinstance(handle, Unknown) else Unknown("its handle is not known")
        if handle.key not in self.variables:
            return Unknown(f"it is made from the variable {handle.key.name!r}, which has no value")
        self._read.add(handle.key)
        return self.variables[handle.key]


def _partial_read(op: Operation, value: LazyTensor, indices: list[LazyTensor]) -> list[LazyTensor]:
    """Return the outputs of a gather from a variable."""
    kind = _PARTIAL_READS.get(op.kind.name)
    if kind is None or op.attrs.get("batch_dims") or len(op.outputs) != 1:
        return []
    attributes = op.attributes.updated({"Tparams": op.attributes.get("dtype")})
    return [Computed(op.name, op_kind(kind), attributes, [value, *indices], 0, op.output.dtype)]


def _cannot_follow(op: Operation) -> Unknown:
    return Unknown(
        f"its value comes from {op.name!r} ({op.kind.name}), "
        "which cannot be worked out before the model runs"
    )


def _selector(lazy: LazyTensor) -> int | None:
    """Return the value of a condition or a branch index, if that can be worked out."""
    try:
        tensor = lazy.load()
    except Error:
        return None
    return scalar_of(tensor) if tensor.dtype in (BOOL, INT32) and tensor.shape == () else None


def _strings(lazy_value: LazyTensor) -> list[str]:
    data = lazy_value.load().expanded()
    return [s.decode("utf-8", "surrogateescape") for s in data] if isinstance(data, tuple) else []
