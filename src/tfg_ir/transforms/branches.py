"""Resolving branches whose conditions are constant."""

from __future__ import annotations

from tfg_ir.analysis.constants import Constants
from tfg_ir.analysis.effects import Effects
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.call_signatures import declare_dtypes
from tfg_ir.dialect.calls import (
    CASE,
    FUNCTIONAL_FORMS,
    callees,
    is_loop,
    passed_operands,
    taken_branch,
)
from tfg_ir.dialect.graphs import Graph, Module, is_generic
from tfg_ir.dialect.symbols import referenced_functions
from tfg_ir.ir.attributes import DictAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.lowered_effects import Lowering
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.transforms.switches import resolve_switches

_BRANCHING = Trait.SWITCH | Trait.FUNCTIONAL_CONTROL_FLOW


def resolve_branches(module: Module, context: PassContext) -> bool:
    """Resolve each If, Case and Switch whose condition is constant.

    An If or a Case becomes a call, for `inline`. A Switch is bypassed and its dead side is cut from
    its Merges, for `prune`.
    """
    effects = Effects(module)
    changed = False
    for graph in module.graphs:
        while _resolve_in(graph, context, effects):
            changed = True
    return changed


def _resolve_in(graph: Graph, context: PassContext, effects: Effects) -> bool:
    ops = [op for op in graph.regions[0].having(_BRANCHING) if is_branch(op) and op.inputs]
    if not ops or is_generic(graph):
        return False
    rewriter, lowering = Rewriter(graph, context.boundary, effects), Lowering(effects)
    constants = Constants(rewriter.opaque).propagate(graph)
    conditionals = (op for op in ops if op.kind in FUNCTIONAL_FORMS and op not in rewriter.opaque)
    selectors = {op: constants.value(op.inputs[0]) for op in conditionals}
    count = resolve_switches(constants, rewriter)
    for op, selector in selectors.items():
        if selector is not None and op.block is not None:
            count += _call_the_branch(op, selector, rewriter, lowering)
    if count:
        context.statistics["resolve-branch"] += count
        context.edited.add(graph)
        rewriter.finish()
    return count > 0


def is_branch(op: Operation) -> bool:
    """Return whether it is a Switch, or an If or a Case in functional form."""
    return op.kind.has(_BRANCHING) and not is_loop(op)


def _call_the_branch(
    op: Operation, selector: Array, rewriter: Rewriter, lowering: Lowering
) -> bool:
    family, branches, inputs = FUNCTIONAL_FORMS[op.kind], callees(op), passed_operands(op)
    if not branches or (family is CASE and selector.shape != ()):
        return False
    branch = branches[taken_branch(family, selector, len(branches))].target
    if branch is None or any(value.dtype is None for value in (*inputs, *op.outputs)):
        return False
    module = rewriter.graph.module
    functions = referenced_functions([op], module) if module else []
    if lowering.matters(op, functions, [f for f in functions if f.name == branch.name]):
        return False
    kind = "PartitionedCall" if op.kind.has(Trait.STATELESS) else "StatefulPartitionedCall"
    builder, types = Builder.beside(op), [value.type for value in op.outputs]
    call = builder.op(kind, inputs, types, DictAttr({"f": branch}), after=op.controls)
    declare_dtypes(call)
    rewriter.keep_dependencies(call, op.inputs[:1])
    rewriter.replace(op, call.outputs, builder, call)
    return True
