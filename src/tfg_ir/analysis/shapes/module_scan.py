"""A scan of a module for what inference must know before it starts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tfg_ir.analysis.call_graph import may_be_swapped
from tfg_ir.analysis.shapes.nodes import CONST
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.calls import bindings, is_call_or_control_flow
from tfg_ir.dialect.graphs import Function, Graph, Module, is_generic
from tfg_ir.dialect.resources import resource_key
from tfg_ir.dialect.symbols import is_legacy_call, symbols_in
from tfg_ir.ir.attributes import BoolAttr, DictAttr
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, post_order, topological_order
from tfg_ir.ir.values import behind_identities


class ModuleScan:
    def __init__(self, module: Module, boundary: Boundary | None) -> None:
        self.module = module
        self.size = 0
        self.order: dict[Block, list[Operation]] = {}
        """The operations of each block, producers first."""
        self.callees: dict[Operation, list[Function]] = {}
        """For each call or functional control flow that inference can follow."""
        self.sites: dict[Graph, list[Operation]] = {}
        self.open: set[Function] = set()
        """Functions that may be given arguments that we do not see."""
        self.fed: set[Operation] = set()
        """The nodes of the main graph that the boundary lets callers feed."""
        self.referrers: list[Operation] = []
        """The nodes that name a function, and are neither calls nor control flow."""
        self.handles: list[Operation] = []
        self.assignments: dict[Graph, list[Operation]] = {}
        """The `AssignVariableOp`s, apart from those that restore a checkpoint."""
        self.in_place: list[Operation] = []
        """The nodes that overwrite the buffer of an input."""
        self._reshaping: list[Operation] = []
        self._variables: list[Operation] = []
        self._plain: set[tuple[OpKind, int]] = set()

        for graph in module.graphs:
            self.sites[graph] = []
            self._note_references(graph.attributes)
            for region in graph.regions:
                for block in region.blocks:
                    self._scan(block, graph)
        if module.graph is not None and boundary is not None and boundary.inputs:
            self.fed.update(op for op in module.graph.body.ops() if op.name in boundary.inputs)
        for function in module.functions:
            if boundary is None or function.name in boundary.functions or may_be_swapped(function):
                self.open.add(function)

    def _scan(self, block: Block, graph: Graph) -> None:
        ops = block.ops()
        self.size += len(ops)
        plain = self._plain
        for op in ops:
            if op.regions:
                for region in op.regions:
                    for inner in region.blocks:
                        self._scan(inner, graph)
            if op.kind is not CONST and (op.kind, id(op.attributes)) not in plain:
                self._note(op, graph)
        self.order[block] = topological_order(block)

    def _note(self, op: Operation, graph: Graph) -> None:
        name = op.kind.name
        if op.kind.has(Trait.REF_VARIABLE):
            self._variables.append(op)
        elif op.kind.has(Trait.IN_PLACE):
            self.in_place.append(op)
        elif name == "VarHandleOp":
            self.handles.append(op)
        elif name == "AssignVariableOp" and len(op.inputs) == 2:
            source = behind_identities(op.inputs[1]).op
            if source is None or not source.kind.has(Trait.RESTORES):
                self.assignments.setdefault(graph, []).append(op)
        elif name == "Assign" and op.attribute("validate_shape") is not BoolAttr(True):
            self._reshaping.append(op)
        elif is_call_or_control_flow(op, self.module):
            self._note_call(op, graph)
        elif self._note_references(op.attributes):
            self.referrers.append(op)
        else:
            self._plain.add((op.kind, id(op.attributes)))

    def _note_call(self, op: Operation, graph: Graph) -> None:
        bound = [] if is_generic(graph) else bindings(op, self.module)
        if bound:
            self.callees[op] = [binding.function for binding in bound]
            self.sites[graph].append(op)
        followed = Counter(binding.function.name for binding in bound)
        named = [*symbols_in(op.attributes), *[op.kind.name] * is_legacy_call(op, self.module)]
        self.open.update(filter(None, map(self.module.function, Counter(named) - followed)))

    def _note_references(self, attributes: DictAttr) -> bool:
        names = symbols_in(attributes)
        self.open.update(filter(None, map(self.module.function, names)))
        return bool(names)

    def callers_first(self) -> list[Graph]:
        """Return all graphs, callers first. A function that closes a cycle of calls is opened."""
        finished: dict[Graph, None] = {}
        for graph in post_order(self.sites, self._called_by):
            self.open.update(callee for callee in self._called_by(graph) if callee not in finished)
            finished[graph] = None
        return list(reversed(finished))

    def _called_by(self, graph: Graph) -> Iterator[Function]:
        return (callee for op in self.sites[graph] for callee in self.callees[op])

    def reshaped_variables(self) -> list[Operation]:
        """Return the reference variables that some Assign may give another shape, and the
        variables of either kind that are declared with several."""
        targets = [op.inputs[0].op for op in self._reshaping if op.inputs]
        reached = backward_slice(filter(None, targets), lambda v: not (v.dtype and v.dtype.is_ref))
        names = {resource_key(op) for op in reached if op.kind.has(Trait.REF_VARIABLE)}
        variables = [(op, resource_key(op)) for op in (*self._variables, *self.handles)]
        shapes = Counter(key for key, _ in {(key, op.attribute("shape")) for op, key in variables})
        return [op for op, key in variables if key in names or shapes[key] > 1]
