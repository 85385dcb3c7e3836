"""Which nodes are pure functions of their inputs. When in doubt, a node is not."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from tfg_ir.dialect.graphs import Function, Module
from tfg_ir.dialect.kinds import MISSING
from tfg_ir.dialect.symbols import is_legacy_call, symbols_in
from tfg_ir.ir.attributes import FuncAttr, PlaceholderAttr
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import post_order
from tfg_ir.ir.types import RESOURCE, TensorType
from tfg_ir.ir.values import Value
from tfg_ir.ops.custom import cached_by_kind, is_vouched_for


def is_ref(value: Value) -> bool:
    """Return whether the value is a reference variable, which depends on when it is read."""
    return isinstance(value.type, TensorType) and value.type.dtype.is_ref


def is_handle(value: Value) -> bool:
    """Return whether the value gives access to mutable state, or might as far as is known."""
    if not isinstance(value.type, TensorType):
        return not value.is_control
    return value.type.dtype.is_ref or value.type.dtype.base is RESOURCE


def is_update(op: Operation) -> bool:
    """Return whether the node is known to write to the variable that is its first input."""
    return op.kind.has(Trait.WRITES_VARIABLE)


def is_seeded_by_input(op: Operation) -> bool:
    """Return whether it is a stateless random op, whose numbers follow from its inputs."""
    return op.kind.has(Trait.RANDOM) and not op.kind.has(Trait.STATEFUL)


@cached_by_kind
def is_pure_kind(kind: OpKind) -> bool:
    """Return whether the op itself, apart from any function or variable that it is given, is
    pure."""
    definition = kind.definition
    if definition is None or definition.is_stateful or not is_vouched_for(kind):
        return False
    if kind.is_standard and kind.has(Trait.IMPURE):
        return False
    args = (*definition.inputs, *definition.outputs)
    return not any(arg.is_ref or arg.dtype is RESOURCE for arg in args)


@cache
def takes_functions(kind: OpKind) -> bool:
    """Return whether the op may run a function or a region, as one with no definition may."""
    return kind.definition is None or any("func" in a.type for a in kind.definition.attrs.values())


@cached_by_kind
def is_simple_kind(kind: OpKind) -> bool:
    """Return whether the op is pure and runs no function."""
    return is_pure_kind(kind) and not takes_functions(kind)


class Effects:
    """Effect analysis for one module. It caches its results for functions, so make a new one after
    adding effects to a function."""

    def __init__(self, module: Module | None) -> None:
        self._module = module
        self._functions: dict[Function, bool] = {}

    def is_pure(self, op: Operation) -> bool:
        """Return whether equal inputs give equal outputs and running the node changes nothing.

        Calls and control flow are as pure as their bodies, whatever their names promise.
        Placeholders and TensorFlow 1's control flow count as pure: see `Rewriter.is_value`.
        """
        if is_simple_kind(op.kind):
            return not any(map(is_ref, op.inputs))
        callees = self._callees(op)
        return callees is not None and all(map(self._is_pure_function, callees))

    def is_unobservable(self, op: Operation) -> bool:
        """Return whether other nodes can observe the node only through its outputs."""
        return op.kind.has(Trait.UNOBSERVABLE) or self.is_pure(op)

    def is_removable(self, op: Operation) -> bool:
        """Return whether the node may be erased once nothing uses it."""
        return is_simple_kind(op.kind) or op.kind.has(Trait.READS_STATE) or self.is_unobservable(op)

    def _callees(self, op: Operation) -> list[Function] | None:
        """Return the functions on which the node's purity depends, or `None` if it is impure
        anyway."""
        kind, module = op.kind, self._module
        for value in op.inputs:
            if is_ref(value):
                return None
        if is_simple_kind(kind) or kind.has(Trait.INTRINSIC):
            return []
        if module is not None and kind is not MISSING and is_legacy_call(op, module):
            return self._functions_named([kind.name, *symbols_in(op.attributes)])
        if not (is_pure_kind(kind) or kind.has(Trait.CONTROL_FLOW | Trait.CALL)):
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

    def _functions_named(self, names: Iterable[str]) -> list[Function] | None:
        found = [self._module and self._module.function(name) for name in names]
        return [f for f in found if f] if all(found) else None

    def _is_pure_function(self, root: Function) -> bool:
        """Return whether a function is pure. A recursive one is not, since it may not terminate."""
        known = self._functions
        needs: dict[Function, list[Function]] = {}

        def unknown_callees(function: Function) -> list[Function]:
            known[function] = False
            each = [self._callees(op) for op in function.body.ops()]
            if None not in each:
                needs[function] = [callee for found in each for callee in found or ()]
            return [callee for callee in needs.get(function, ()) if callee not in known]

        for function in () if root in known else post_order([root], unknown_callees):
            known[function] = function in needs and all(map(known.get, needs[function]))
        return known[root]
