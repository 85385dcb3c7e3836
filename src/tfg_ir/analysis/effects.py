"""Which nodes are pure functions of their inputs. When in doubt, a node is not."""

from __future__ import annotations

from tfg_ir.dialect.graphs import Function, Module
from tfg_ir.dialect.kinds import MISSING
from tfg_ir.dialect.symbols import CALL_OPS, is_legacy_call, symbols_in
from tfg_ir.ir.attributes import FuncAttr, PlaceholderAttr
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import RESOURCE, TensorType
from tfg_ir.ir.values import Value

FRAME_OPS = frozenset(
    prefix + name for prefix in ("", "Ref") for name in ("Enter", "Exit", "NextIteration")
)
DATAFLOW_OPS = FRAME_OPS | {
    *("Switch", "RefSwitch", "_SwitchN", "Merge", "RefMerge", "_XlaMerge"),
    *("LoopCond", "ControlTrigger"),
}
"""TensorFlow 1's control flow. These do not simply run once, when all their inputs are ready."""

PLACEHOLDER_OPS = frozenset({"Placeholder", "PlaceholderV2", "PlaceholderWithDefault"})

# The registry calls these stateless, but they act on the world, depend on it, or mark a place.
_IMPURE_THOUGH_STATELESS = frozenset(
    """Abort CollectivePermute CrossReplicaSum AllToAll DebugGradientIdentity DebugIdentity
    DebugNanCount DebugNumericSummary DeleteSessionTensor DeviceIndex EagerPyFunc FakeParam
    GenerateVocabRemapping GetSessionHandle GetSessionTensor ImmutableConst IsTPUEmbeddingInitialized
    MatchingFiles MergeV2Checkpoints PyFuncStateless ReadFile TPUCompilationResult TPUPartitionedCall
    TPUReplicateMetadata TPUReplicatedInput TPUReplicatedOutput WriteFile XlaSharding XlaReplicaId
    XlaCallModule XlaCustomCall XlaCustomCallV2 _ParallelConcatUpdate InplaceAdd InplaceSub
    InplaceUpdate DeepCopy""".split()  # noqa: SIM905
)
# Before their V3, these passed their state around as plain strings.
_STRING_HANDLE_PREFIXES = ("TensorArray", "Stack", "Queue", "Reader", "Barrier", "LookupTable")
_THROUGH_CALLEES = Trait.FUNCTIONAL_CONTROL_FLOW | Trait.REGION_CONTROL_FLOW


def is_ref(value: Value) -> bool:
    """Whether it is a reference variable, whose value depends on when it is read."""
    return isinstance(value.type, TensorType) and value.type.dtype.is_ref


def is_handle(value: Value) -> bool:
    """Whether it gives access to mutable state, or may, for all that is known of it."""
    if not isinstance(value.type, TensorType):
        return not value.is_control
    return value.type.dtype.is_ref or value.type.dtype.base is RESOURCE


def is_pure_kind(kind: OpKind) -> bool:
    """Whether the op itself, apart from any function or variable that it is given, is pure."""
    verdict = _pure_kinds.get(kind)
    if verdict is None:
        definition = kind.definition
        verdict = _pure_kinds[kind] = (
            definition is not None
            and kind.is_standard
            and not definition.is_stateful
            and kind.name not in _IMPURE_THOUGH_STATELESS
            and not kind.name.startswith(_STRING_HANDLE_PREFIXES)
            and not any(a.is_ref or a.dtype is RESOURCE for a in definition.inputs)
            and not any(a.is_ref or a.dtype is RESOURCE for a in definition.outputs)
        )
    return verdict


_pure_kinds: dict[OpKind, bool] = {}


class Effects:
    """Answers for one module. What it learns of a function is kept, so make a new one after
    adding effects to functions."""

    def __init__(self, module: Module | None) -> None:
        self._module = module
        self._functions: dict[Function, bool] = {}

    def is_pure(self, op: Operation) -> bool:
        """Whether equal inputs give equal outputs and running it changes nothing.

        Calls and control flow are as pure as their bodies, whatever their names promise.
        Placeholders and `DATAFLOW_OPS` count as pure: callers that merge or move must ask too.
        """
        callees = self._callees(op)
        return callees is not None and all(map(self._is_pure_function, callees))

    def _callees(self, op: Operation) -> list[Function] | None:
        """The functions on which the answer rests, or `None` if it is no anyway."""
        kind, module = op.kind, self._module
        for value in op.inputs:
            if is_ref(value):
                return None
        if is_pure_kind(kind):
            if kind.definition and not any(
                "func" in a.type for a in kind.definition.attrs.values()
            ):
                return []
        elif kind.has(Trait.INTRINSIC):
            return []
        elif module is not None and kind is not MISSING and is_legacy_call(op, module):
            return self._functions_named([kind.name, *symbols_in(op.attributes)])
        elif not kind.has(_THROUGH_CALLEES) and kind.name not in CALL_OPS:
            return None
        attributes = op.attributes.entries.values()
        if any(isinstance(a, PlaceholderAttr) for a in attributes):
            return None
        if not op.regions:
            return self._functions_named(symbols_in(op.attributes))
        found = self._functions_named([a.name for a in attributes if isinstance(a, FuncAttr)])
        for region in op.regions:
            for inner in region.block.ops():
                more = self._callees(inner)
                if found is None or more is None:
                    return None
                found += more
        return found

    def _functions_named(self, names: list[str]) -> list[Function] | None:
        found = [self._module and self._module.function(name) for name in names]
        return [f for f in found if f] if all(found) else None

    def _is_pure_function(self, root: Function) -> bool:
        """Depth first, with a stack of our own. Recursion may not end, so it is not pure."""
        known = self._functions
        stack: list[tuple[Function, list[Function]]] = []

        def enter(function: Function) -> None:
            known[function] = False
            each = [self._callees(op) for op in function.body.ops()]
            if None not in each:
                stack.append((function, [callee for found in each for callee in found or ()]))

        if root not in known:
            enter(root)
        while stack:
            function, waiting = stack[-1]
            if not waiting:
                known[function] = True
                stack.pop()
            elif waiting[-1] not in known:
                enter(waiting[-1])
            elif not known[waiting.pop()]:
                stack.pop()
        return known[root]
