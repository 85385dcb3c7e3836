"""Removing Identities, NoOps and redundant control edges."""

from __future__ import annotations

from typing import TypeAlias

from tfg_ir.analysis.effects import is_simple_kind
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.graphs import set_controls
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.control_dependencies import is_strict
from tfg_ir.rewrite.rewriter import Rewriter

# Bypassing a node joins each of its sources to each of its users. Both bound what that may cost.
_SPARE_EDGES = 32
_MAX_SOURCES = 64

_Bypasses: TypeAlias = dict[Operation, list[Value] | None]
"""The control dependencies that replace a node's token, or `None` if it keeps its users."""


def simplify_controls(rewriter: Rewriter, context: PassContext) -> bool:
    """Remove NoOps, and control edges that other edges imply."""
    bypassed: _Bypasses = {}
    count = 0
    for op in rewriter.graph.regions[0].walk():
        if op.controls and op.block is not None:
            count += _simplify_controls_of(op, rewriter, bypassed)
            if op.is_a("Const") and op.controls and not rewriter.is_in_frame(op):
                count += _hand_controls_to_readers(op, rewriter)
    context.statistics["control-edges"] += count
    return count > 0


def _simplify_controls_of(op: Operation, rewriter: Rewriter, bypassed: _Bypasses) -> bool:
    before = list(op.controls)
    tokens: list[Value] = []
    for token in before:
        source = token.op
        if source is not None and source not in bypassed:
            bypassed[source] = _stand_ins(source, rewriter)
        if source is not None and (dependencies := bypassed[source]) is not None:
            tokens += [
                rewriter.token_for(dependency, Builder.beside(source))
                for dependency in dependencies
            ]
        else:
            tokens.append(token)
    after = rewriter.dependencies.necessary_controls(op, tokens)
    if after == before:
        return False
    set_controls(op, after)
    rewriter.erase_dead(token.op for token in (*before, *tokens) if token.op is not None)
    return True


def _stand_ins(op: Operation, rewriter: Rewriter) -> list[Value] | None:
    """Return the dependencies that can replace the node's token, or `None`. Only a node that might
    be removed once nothing depends on it is worth bypassing."""
    if rewriter.is_protected(op) or op.regions or not rewriter.dependencies.is_transparent(op):
        return None
    if not op.is_a("Identity", "Const") and any(value.use_list for value in op.outputs):
        return None
    dependencies = rewriter.dependencies.needed_for(op.operands)
    return dependencies if _is_cheap(len(dependencies), op.token.use_count) else None


def _is_cheap(sources: int, users: int) -> bool:
    return sources <= _MAX_SOURCES and sources * users <= sources + users + _SPARE_EDGES


def _readers_can_take_controls(op: Operation) -> bool:
    """Return whether the node's control inputs could sit on its readers instead."""
    readers = op.output.users
    return _is_cheap(len(op.controls), len(readers)) and all(
        is_strict(reader.kind) and not reader.kind.has(Trait.DATAFLOW) for reader in readers
    )


def _hand_controls_to_readers(op: Operation, rewriter: Rewriter) -> bool:
    """Move a constant's control inputs to its readers, so that it can be shared."""
    if rewriter.is_protected(op) or op.token.use_list or not _readers_can_take_controls(op):
        return False
    for reader in op.output.users:
        for token in op.controls:
            reader.add_control(token)
    op.set_controls(())
    return True


def remove_identities(rewriter: Rewriter, context: PassContext) -> bool:
    """Remove Identity nodes, and Switches that only carry a constant into a branch."""
    count = 0
    for op in rewriter.graph.regions[0].walk():
        if op.kind.name == "Identity" and len(op.inputs) == 1 and rewriter.is_rewritable(op):
            if rewriter.is_protected(op):
                count += _give_name_to_producer(op, rewriter)
            else:
                count += _bypass(op, rewriter)
        elif op.kind.name == "Switch" and _read_constant_directly(op, rewriter):
            context.edited.add(rewriter.graph)  # the Switch may be left for pruning
            count += 1
    context.statistics["remove-identity"] += count
    return count > 0


def _bypass(op: Operation, rewriter: Rewriter) -> bool:
    output, has_dependents = op.output, bool(op.token.use_list)
    if not output.use_list or _crosses_devices(op):
        return False
    if has_dependents and rewriter.dependencies.is_pivot(op):
        return False
    if op.controls:
        if not _readers_can_take_controls(op):
            return False
        for reader in output.users:
            for token in op.controls:
                reader.add_control(token)
    output.replace_uses(op.inputs[0])
    if not has_dependents:
        rewriter.erase(op)
    return True


def _read_constant_directly(switch: Operation, rewriter: Rewriter) -> bool:
    """Bypass a Switch on a constant for the readers that are in the branch anyway."""
    constant = switch.inputs[0]
    if (
        rewriter.is_in_frame(switch)
        or switch in rewriter.opaque
        or not rewriter.constant(constant)
        or not rewriter.dependencies.is_effect_free(constant)
    ):
        return False
    changed = False
    for side in switch.outputs:
        for reader, slot in side.uses:
            if is_strict(reader.kind) and len(reader.inputs) + len(reader.controls) <= _MAX_SOURCES:
                others = [value for value in reader.operands if value is not side]
                if not rewriter.dependencies.unimplied([side], others):
                    reader.set_operand(slot, constant)
                    changed = True
    return changed


def _crosses_devices(op: Operation) -> bool:
    """Return whether an Identity is there to make one copy on a device of its own."""
    source = op.inputs[0].op
    if not op.device or source is None or source.device in ("", op.device):
        return False
    return any(reader.device not in ("", op.device) for reader in op.output.users)


def _give_name_to_producer(op: Operation, rewriter: Rewriter) -> bool:
    """Remove an Identity that only names an output, if the producer can take that name."""
    source = op.inputs[0].op
    if source is None or op.controls or op.inputs[0].index or source.block is not op.block:
        return False
    is_plain = is_simple_kind(source.kind) and not source.kind.has(
        Trait.DATAFLOW | Trait.PLACEHOLDER
    )
    if not (source.is_a("Merge") or (is_plain and len(source.outputs) == 1)):
        return False
    if rewriter.is_protected(source) or op.device not in ("", source.device):
        return False
    rewriter.substitute(op, source.outputs, source.token)
    source.set_name(op.name)
    return True
