"""The steps that lift one block, in order."""

from __future__ import annotations

from functools import cached_property

from tfg_ir.analysis.effects import Effects
from tfg_ir.analysis.shapes import ShapeFacts, analyze_shapes
from tfg_ir.dialect import colocation
from tfg_ir.dialect.graphs import Function, Graph, Module, enclosing_graph
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation, erase_all
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.lowered_effects import request_lowering
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.transforms.functionalize.branches import build_branches
from tfg_ir.transforms.functionalize.loops import LoopBuilder, dissolve_single_iterations
from tfg_ir.transforms.functionalize.plan import Plan
from tfg_ir.transforms.functionalize.predication import Predication
from tfg_ir.transforms.functionalize.tensor_lists import ListConversion


class Lifter:
    def __init__(self, module: Module, context: PassContext) -> None:
        self._module, self._context = module, context
        self._effects = Effects(module)
        self.changed = False

    @cached_property
    def _facts(self) -> ShapeFacts:
        return analyze_shapes(self._module, self._context.boundary)

    def run(self, graph: Graph, block: Block) -> None:
        plan = self._plan(graph, block)
        if plan.flow.cycle is not None:
            self._note(plan.flow.cycle, "is on a cycle that is not a loop", "the control flow")
            return
        if dissolve_single_iterations(plan.flow):
            self._finish(plan)
            plan = self._plan(graph, block)
        while (leftovers := list(plan.leftovers())) or plan.arrays:
            conversions = [ListConversion(each, self._facts, plan.rewriter) for each in plan.arrays]
            erase_all(leftovers)
            for conversion in conversions:
                conversion.run()
            plan.rewriter.erase_dead(value.op for each in conversions for value in each.dropped)
            self._context.statistics["tensor arrays lifted"] += len(conversions)
            self._finish(plan)
            plan = self._plan(graph, block)
        for op, reason in plan.obstacles:
            self._note(op, reason, "a loop or a branch")
        for op, reason in plan.array_obstacles:
            if op not in plan.staying:
                self._note(op, reason, "a TensorArray")
        if any(map(plan.is_lifted, plan.flow.order)):
            self._lift(plan)
            self._finish(plan)

    def _plan(self, graph: Graph, block: Block) -> Plan:
        return Plan(block, Rewriter(graph, self._context.boundary, self._effects), self._context)

    def _lift(self, plan: Plan) -> None:
        statistics, state = self._context.statistics, Predication(plan)
        state.run()
        partly_needed = []
        for loop in filter(plan.is_lifted, reversed(plan.flow.loops)):
            builder = LoopBuilder(loop, state)
            op = builder.run()
            statistics["loops lifted"] += 1
            statistics["branches lifted"] += builder.branch_count
            if plan.demand.gains_inputs(loop):
                partly_needed.append(op)
        state.attach(None)
        statistics["branches lifted"] += build_branches(plan.flow.block, state)
        # Lowered again, a loop runs only the part that the fetched tensors need.
        for op in partly_needed:
            for each in (op, *op.ancestors()):
                if each.kind.has(Trait.CONTROL_FLOW):
                    request_lowering(each)

    def _finish(self, plan: Plan) -> None:
        colocation.drop_stale(plan.flow.block)
        plan.rewriter.finish()
        self.changed = True

    def _note(self, op: Operation, reason: str, subject: str) -> None:
        graph = enclosing_graph(op)
        name = repr(op.name) if op.name else f"the {op.kind.name}"
        where = f" of function {graph.name!r}" if isinstance(graph, Function) else ""
        self._context.note(f"{subject} stays as it is: {name}{where} {reason}")
