"""Where the handles of variables and tables go: through dataflow ops, calls, branches and loops."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from tfg_ir.analysis.effects import is_handle, is_ref
from tfg_ir.dialect import resources
from tfg_ir.dialect.calls import bindings
from tfg_ir.dialect.graphs import Graph, Module
from tfg_ir.dialect.kinds import RETURN
from tfg_ir.dialect.resources import ResourceKey, resource_key
from tfg_ir.errors import at_node
from tfg_ir.ir.disjoint_sets import DisjointSets
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Use, Value
from tfg_ir.transforms.freeze.specialize import specialize_functions


@dataclass(eq=False)
class AliasClass:
    """Values that may hold the same handle, and so must change together."""

    values: list[Value] = field(default_factory=list)
    sources: list[Operation] = field(default_factory=list)
    """The ops that make the handles."""
    accesses: list[Use] = field(default_factory=list)
    """The uses that do more than pass a handle on."""
    calls: list[Use] = field(default_factory=list)
    """The uses that pass it to a function."""

    @property
    def variables(self) -> list[Operation]:
        return [op for op in self.sources if op.kind.has(Trait.VARIABLE)]

    @property
    def writers(self) -> list[Operation]:
        """The ops that change a variable, or may."""
        return [op for op, slot in self.accesses if not is_read(op, slot)]


def is_read(op: Operation, slot: int) -> bool:
    if op.kind.has(Trait.READS_VARIABLE):
        return True
    return is_ref(op.inputs[slot]) and not resources.takes_reference(op, slot)


def forwarded(op: Operation) -> Iterator[tuple[int, Value]]:
    """Yield each input slot whose value may come out unchanged, with the output where it does."""
    kind = op.kind.name
    if not op.inputs or not op.outputs:
        return
    if op.kind.has(Trait.FORWARDS | Trait.FRAME | Trait.SWITCH):
        yield from ((0, output) for output in op.outputs)
    elif op.kind.has(Trait.MERGE) or kind == "RefSelect":
        yield from ((slot, op.outputs[0]) for slot in range(kind == "RefSelect", len(op.inputs)))
    elif kind == "IdentityN":
        yield from zip(range(len(op.inputs)), op.outputs)


def find_alias_classes(graph: Graph, module: Module) -> list[AliasClass]:
    """Return all the classes in the graph and the functions that it runs, which this first
    specializes."""
    finder = _Finder(module)
    for each in specialize_functions(graph, module):
        for op in each.body.ops():
            if op.kind is not RETURN and any(map(is_handle, (*op.inputs, *op.outputs))):
                finder.visit(op)
    return finder.classes()


def _check_inputs(op: Operation) -> None:
    if op.kind.definition is not None and op.kind.is_standard:
        with at_node(op.name):
            op.kind.definition.input_binder(op.attributes)(op.inputs)


class _Finder:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._aliases = DisjointSets[Value]()
        self._named: dict[ResourceKey, Value] = {}
        self._sources: list[tuple[Operation, Value]] = []
        self._accesses: list[Use] = []
        self._calls: list[Use] = []

    def visit(self, op: Operation) -> None:
        _check_inputs(op)
        passed: set[int] = set()
        explained: set[Value] = set()
        for slot, output in forwarded(op):
            if is_handle(output):
                self._aliases.join(op.inputs[slot], output)
                passed.add(slot)
                explained.add(output)
        called: dict[int, None] = {}
        for binding in bindings(op, self._module):
            for value, source in binding.flows(op):
                if is_handle(source) and is_handle(value):
                    self._aliases.join(source, value)
            called.update(
                {s: None for s, a in zip(binding.callee.slots, binding.arguments) if is_handle(a)}
            )
            if binding.callee.gives_outputs:
                explained.update(op.outputs)
        if op.inputs and op.outputs and is_ref(op.inputs[0]) and is_ref(op.outputs[0]):
            self._aliases.join(op.inputs[0], op.outputs[0])  # an assignment gives its variable back
            explained.add(op.outputs[0])
        for slot, value in enumerate(op.inputs):
            if is_handle(value) and slot not in passed:
                (self._calls if slot in called else self._accesses).append((op, slot))
        for output in op.outputs:
            if is_handle(output) and output not in explained:
                self._sources.append((op, output))
                if resources.is_named_resource(op):
                    self._aliases.join(output, self._named.setdefault(resource_key(op), output))

    def classes(self) -> list[AliasClass]:
        classes: dict[Value, AliasClass] = {}

        def class_of(value: Value) -> AliasClass:
            root = self._aliases.find(value)
            if root not in classes:
                classes[root] = AliasClass()
            return classes[root]

        for op, value in self._sources:
            class_of(value).sources.append(op)
        for op, slot in self._accesses:
            class_of(op.inputs[slot]).accesses.append((op, slot))
        for op, slot in self._calls:
            class_of(op.inputs[slot]).calls.append((op, slot))
        for value in self._aliases:
            class_of(value).values.append(value)
        return list(classes.values())
