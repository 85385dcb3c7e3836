"""Cutting off the dead side of Switches whose predicates are known."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from operator import or_

from tfg_ir.analysis.constants import Constants
from tfg_ir.dialect.builder import Builder
from tfg_ir.ir.attributes import IntAttr
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import dependencies, is_back_edge, topological_order
from tfg_ir.ir.values import Value
from tfg_ir.rewrite.rewriter import Rewriter, forward


def resolve_switches(constants: Constants, rewriter: Rewriter) -> int:
    """Bypass the Switches whose predicates are known, and return how many nodes changed. Dead nodes
    are cut off rather than erased, so those that the outside names stay, and stay dead."""
    dead = constants.dead
    merges = _without_effects_at_stake(constants.surviving_merges, dead, rewriter)
    count = 0
    for switch, side in constants.taken.items():
        live = switch.outputs[side]
        if live.use_list and live not in dead and switch.inputs[0].dtype is not None:
            builder = Builder.beside(switch)
            bypass = forward(builder, switch.inputs[:1], dereference=not switch.is_a("RefSwitch"))
            rewriter.keep_dependencies(bypass, switch.operands[1:])
            is_plain = not bypass.controls and bypass.is_a("RefIdentity")
            live.replace_uses(switch.inputs[0] if is_plain else bypass.output)
            count += 1
    return count + sum(_narrow_merge(merge, dead, rewriter) for merge in merges)


def _without_effects_at_stake(
    merges: list[Operation], dead: set[Value], rewriter: Rewriter
) -> list[Operation]:
    """Return the Merges that can lose their dead inputs. What feeds a dead side still runs, so a
    Merge stays if only that side leads to some effect."""
    if not merges:
        return []
    order = topological_order(rewriter.graph.body)
    writers = [
        op for op in order if op.control not in dead and not rewriter.effects.is_removable(op)
    ]
    # For each node, a bit for each writer that it leads to. Loops take more than one sweep.
    behind: dict[Operation | None, int] = {op: 1 << bit for bit, op in enumerate(writers)}

    def reached(values: Iterable[Value]) -> int:
        return reduce(or_, (behind.get(value.op, 0) for value in values), 0)

    is_growing = bool(writers)
    while is_growing:
        is_growing = False
        for op in order:
            if new := reached(dependencies(op)) & ~behind.get(op, 0):
                behind[op] = behind.get(op, 0) | new
                is_growing = True
    return [
        merge
        for merge in merges
        if reached(merge.operands) == reached(v for v in merge.operands if v not in dead)
    ]


def _narrow_merge(merge: Operation, dead: set[Value], rewriter: Rewriter) -> bool:
    if merge.block is None or any(map(is_back_edge, merge.inputs)) or len(merge.outputs) != 2:
        return False
    alive = [(index, value) for index, value in enumerate(merge.inputs) if value not in dead]
    # A dead control input does not kill a Merge, as it would an Identity.
    controls = [token for token in merge.controls if token not in dead]
    needs_index = bool(merge.outputs[1].use_list) or rewriter.is_protected(merge)
    becomes_identity = len(alive) == 1 and not controls and alive[0][1].dtype is not None
    if not becomes_identity and (needs_index or len(alive) == len(merge.inputs)):
        return False
    merge.set_inputs(value for _, value in alive)
    merge.set_controls(controls)
    merge.set_attribute("N", IntAttr(len(alive)))
    if becomes_identity:
        builder = Builder.beside(merge)
        index = builder.const(alive[0][0], "int32") if needs_index else None
        bypass = forward(builder, merge.inputs, dereference=not merge.is_a("RefMerge"))
        rewriter.replace(merge, [bypass.output, index], builder)
    return True
