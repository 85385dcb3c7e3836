"""Moving nodes into the one branch that uses them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from tfg_ir.analysis.effects import Effects
from tfg_ir.analysis.mentions import mentioned_names
from tfg_ir.dialect.call_signatures import NODE_SHAPES
from tfg_ir.dialect.calls import is_loop, is_marked_for_compilation
from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.kinds import FULL_TYPE
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import walk_inside_out
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.transforms.regions.forms import can_be_passed, region_ops_inside_out

_CHECKS = ("CheckNumerics", "CheckNumericsV2", "EnsureShape")
_HARMLESS_ATTRIBUTES = (NODE_SHAPES, "_has_manual_control_dependencies", FULL_TYPE)


def control_flow_sink(graph: Graph, context: PassContext) -> bool:
    """Move pure nodes into the one branch of an If or Case region that uses them.

    A node stays if the model or a colocation names it; if it is a placeholder, a check or
    TensorFlow 1 control flow; if its device is not the branch's, or it has private attributes that
    may concern its place; or if it has a control input, or one that is a reference variable or has
    no known dtype.
    """
    effects = context.shared_analysis(Effects, graph.ensure_module())
    rewriter = Rewriter(graph, context.boundary, effects, mentioned_names(graph))

    def may_move(op: Operation, target: Operation) -> bool:
        return _fits(op, target) and rewriter.is_value(op) and not rewriter.is_protected(op)

    # Outermost first, since each step is one level deep.
    return sink(reversed(list(region_ops_inside_out(graph))), may_move, context)


def sink(
    ops: Iterable[Operation], may_move: Callable[[Operation, Operation], bool], context: PassContext
) -> bool:
    """Move into the branches among these region ops whatever `may_move(node, op)` allows."""
    sunk = sum(_sink_into(op, may_move) for op in ops if not is_loop(op))
    if sunk:
        context.statistics["num-sunk"] += sunk
    return sunk > 0


def _fits(op: Operation, target: Operation) -> bool:
    return (
        op.block is target.block
        and op.kind.is_standard
        and not op.controls  # the whole conditional would have to depend on them
        and not op.is_a(*_CHECKS)
        and (op.device, op.assigned_device) == (target.device, target.assigned_device)
        and all(key in _HARMLESS_ATTRIBUTES for key in op.attributes if key.startswith("_"))
        and all(map(can_be_passed, [*op.inputs, *op.outputs]))
        and not is_marked_for_compilation(target)
    )


def _sink_into(target: Operation, may_move: Callable[[Operation, Operation], bool]) -> int:
    sunk = 0
    for region in target.regions:
        block = region.block
        stack = list(walk_inside_out([region]))
        inside = set(stack)
        # Counting uses spares us a scan of a producer's users for each one of them.
        uses_inside = Counter(value.op for op in stack for value in op.operands)
        uses: dict[Operation, int] = {}
        while stack:
            for value in stack.pop().operands:
                op = value.op
                if op is None or op in inside or op.regions:
                    continue
                if op not in uses:
                    uses[op] = sum(result.use_count for result in op.results)
                if uses_inside[op] == uses[op] and may_move(op, target):
                    block.insert(op, block.first)
                    if op.name and target.name:
                        op.set_name(f"{op.name}_tfg_cf_sunk_{target.name}")
                    inside.add(op)
                    uses_inside.update(operand.op for operand in op.operands)
                    stack.append(op)
                    sunk += 1
    return sunk
