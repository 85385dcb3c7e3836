"""Turning variables that are written into values that flow from an input to an output."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from tfg_ir.dialect import resources
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.call_signatures import add_outputs
from tfg_ir.dialect.calls import Binding, bindings, is_loop
from tfg_ir.dialect.graphs import Function, Graph, Module, declared_name, enclosing_graph
from tfg_ir.ir.attributes import ShapeAttr
from tfg_ir.ir.names import NameAllocator
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import TensorType
from tfg_ir.ir.values import Value
from tfg_ir.rewrite.edits.editor import Editor
from tfg_ir.rewrite.rewriter import morph
from tfg_ir.transforms.freeze.accesses import Access, Order, Route, cannot_thread, find_accesses
from tfg_ir.transforms.freeze.alias_classes import AliasClass
from tfg_ir.transforms.freeze.reads import retype
from tfg_ir.transforms.freeze.thaw import has_lost_order
from tfg_ir.transforms.freeze.updates import has_update, morph_to_update


@dataclass(eq=False)
class _Scope:
    """One variable in one graph or function."""

    graph: Graph
    entries: list[Value] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    routes: dict[Value, Route] = field(default_factory=dict)
    writers: dict[Operation, None] = field(default_factory=dict)
    """Writes, and the ops that run functions with writes."""


def thread_state(
    module: Module, initial: Mapping[AliasClass, Tensor], fetched: Collection[str]
) -> dict[AliasClass, tuple[Value, Value]]:
    """Make each variable a PlaceholderWithDefault, and return that with the variable's final
    value."""
    variables = [_Variable(aliases, module) for aliases in initial]
    writers: dict[Graph, set[Operation]] = {}
    for variable in variables:
        for scope in variable.scopes.values():
            writers.setdefault(scope.graph, set()).update(scope.writers)
    orders = {graph: Order(graph, ops) for graph, ops in writers.items()}
    for variable in variables:
        variable.make_input(initial[variable.aliases])
    retype({variable.aliases: variable.type for variable in variables})
    final_values = {variable.aliases: variable.thread(orders, fetched) for variable in variables}
    # Last of all, since this moves the inputs through which a write reads other variables.
    for variable in variables:
        for op in variable.writers:
            morph_to_update(op)
    return final_values


class _Variable:
    def __init__(self, aliases: AliasClass, module: Module) -> None:
        self.aliases = aliases
        self.module = module
        self.writers = aliases.writers
        self.source = aliases.variables[0]
        self.type: TensorType = resources.declared_type(self.source)
        self.scopes: dict[Graph, _Scope] = {}
        self._callers: dict[Graph, tuple[Operation, int, Binding]] = {}
        self._uses = {*((op, 0) for op in self.writers), *aliases.calls}
        """Where an op may write. `assign_add(v, v)` reads through its other input."""
        self._find_scopes()
        self._find_writers()

    def _scope(self, op: Operation) -> _Scope:
        graph = op if isinstance(op, Graph) else enclosing_graph(op)
        assert graph is not None
        return self.scopes.setdefault(graph, _Scope(graph))

    def _find_scopes(self) -> None:
        aliases = self.aliases
        for op in aliases.sources:
            if resources.resource_key(op) != resources.resource_key(self.source):
                raise cannot_thread(aliases, op, "may be passed in place of its handle")
            if has_lost_order(op):
                raise cannot_thread(
                    aliases, op, "was frozen by TensorFlow, which dropped the order of its reads"
                )
            if isinstance(op.parent, Function):
                raise cannot_thread(aliases, op, "is inside a function")
            self._scope(op).entries.append(op.outputs[0])
        for op, slot in aliases.calls:
            for binding in bindings(op, self.module):
                if slot in binding.callee.slots:
                    argument = binding.arguments[slot - binding.callee.slots.start]
                    self._scope(binding.function).entries.append(argument)
                    self._callers.setdefault(binding.function, (op, slot, binding))
        for scope in self.scopes.values():
            scope.accesses, scope.routes = find_accesses(aliases, scope.entries)

    def _find_writers(self) -> None:
        pending = list(self.writers)
        for op in pending:
            if not has_update(op):
                raise cannot_thread(self.aliases, op, "has no counterpart for tensors")
        while pending:
            op = pending.pop()
            scope = self._scope(op)
            if not scope.writers and scope.graph in self._callers:
                caller, _, binding = self._callers[scope.graph]
                if not binding.callee.gives_outputs or caller.is_a("BatchFunction"):
                    raise cannot_thread(
                        self.aliases,
                        op,
                        f"writes inside {caller.name!r}, which cannot return state",
                    )
                pending.append(caller)
            if len(scope.entries) > 1 and isinstance(scope.graph, Function):
                raise cannot_thread(
                    self.aliases, op, "is in a function that gets it more than once"
                )
            scope.writers[op] = None
        for scope in self.scopes.values():
            for op, _, route in scope.accesses:
                if op in scope.writers and not all(map(_is_two_way, route.gates)):
                    raise cannot_thread(
                        self.aliases, op, "writes inside a loop of Switch and Merge"
                    )

    def make_input(self, initial: Tensor) -> None:
        default = Builder.beside(self.source).const(initial)
        dtype, shape = self.type.dtype, ShapeAttr(self.type.shape)
        morph(self.source, "PlaceholderWithDefault", [default], dtype=dtype, shape=shape)
        for other in self.aliases.sources[1:]:
            morph(other, "Identity", self.source.outputs, T=dtype)

    def thread(
        self, orders: Mapping[Graph, Order], fetched: Collection[str]
    ) -> tuple[Value, Value]:
        written = {
            op: self._result_of(op, slot)
            for op, slot in self.aliases.calls
            if op in self._scope(op).writers
        }
        last = {
            graph: self._thread_scope(scope, orders[graph], written, fetched)
            for graph, scope in self.scopes.items()
        }
        for function, (op, _, _) in self._callers.items():
            if op in written and isinstance(function, Function):
                self._give_back(function, last[function], op, written[op])
        return self.source.outputs[0], last[self._scope(self.source).graph]

    def _result_of(self, op: Operation, slot: int) -> Value:
        """Return the output that has the variable's value after an op that runs functions."""
        if is_loop(op):
            return op.outputs[slot - (len(op.inputs) - len(op.outputs))]
        return add_outputs(op, [self.type])[0]

    def _give_back(self, function: Function, last: Value, op: Operation, result: Value) -> None:
        if not is_loop(op):
            taken = set(map(declared_name, function.result_attributes))
            names = NameAllocator(taken, function.body.names, function.body.reserved)
            function.add_result(names.find(f"state_{result.index}"), last)
        elif self._callers[function][2].callee.gives_outputs:
            function.terminator.set_input(result.index, last)

    def _thread_scope(
        self,
        scope: _Scope,
        order: Order,
        written: Mapping[Operation, Value],
        fetched: Collection[str],
    ) -> Value:
        """Give each access the value that it would have seen. Returns the value at the end."""
        value = scope.entries[0]
        if not scope.writers:
            return value
        after: dict[Operation | None, Value] = {None: value}
        writes = {a.op: a for a in scope.accesses if a.op in scope.writers and a[:2] in self._uses}
        for op in order.sorted(writes):
            value = after[op] = self._write(writes[op], value, written.get(op))
        mask = order.mask(scope.writers)
        for access in scope.accesses:
            if access is not writes.get(access.op) and access.slot < len(access.op.inputs):
                _connect(access, after[order.last_write(access.op, mask)])
        if not isinstance(scope.graph, Function):
            for alias, route in scope.routes.items():
                if alias.op is not None and alias.op.name in fetched:
                    _fetch_last(alias, route, value)
        return value

    def _write(self, access: Access, old: Value, result: Value | None) -> Value:
        op, steps = access.op, _connect(access, old)
        if result is None:
            result = op.outputs[0] if op.outputs else op.add_output(self.type)
            if access.route.gates:  # a plain assignment will not read the old value
                Editor.around(op).run_after(op, steps[-1])
        return _merged(result, steps, op)


def _connect(access: Access, value: Value) -> list[Value]:
    op, slot, route = access
    if route.has_controls:
        Editor.around(op).run_after(op, op.inputs[slot])
    steps = _through(route.gates, value, op)
    op.set_input(slot, steps[-1])
    return steps


def _is_two_way(gate: Value) -> bool:
    return gate.op is not None and gate.op.is_a("Switch", "RefSwitch")


def _through(gates: tuple[Value, ...], value: Value, user: Operation) -> list[Value]:
    """Return `value`, and then its value after a copy of each gate."""
    steps = [value]
    for gate in gates:
        old = gate.op
        assert old is not None
        inputs, types = [steps[-1], *old.inputs[1:]], [value.type] * len(old.outputs)
        copy = Builder.beside(user).op(old.kind, inputs, types, old.attributes, after=old.controls)
        steps.append(copy.outputs[gate.index])
    return steps


def _merged(new: Value, steps: list[Value], writer: Operation) -> Value:
    """Return the value outside the branches: the new one if they were taken, and else the old
    one."""
    for side in reversed(steps[1:]):
        assert side.op is not None
        new = Builder.beside(writer).Merge([new, side.op.outputs[1 - side.index]])[0]
    return new


def _fetch_last(alias: Value, route: Route, last: Value) -> None:
    """Make a fetched alias of a variable give its final value, as a shared buffer would."""
    op = alias.op
    if op is None or op.block is None or not op.is_a("Identity", "PlaceholderWithDefault"):
        return
    name = op.name
    op.set_name(op.block.unique_name(f"{name}/before"))
    value = _through(route.gates, last, op)[-1]
    Builder.after(op).Identity(value, name=name, device=op.device, after=[op])
