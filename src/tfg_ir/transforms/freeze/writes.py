"""Telling the writes that change a model's results from those that do not."""

from __future__ import annotations

from collections.abc import Sequence

from tfg_ir.analysis.constants import Constants
from tfg_ir.analysis.effects import is_ref, is_update
from tfg_ir.bundle.endpoints import KeyFrom
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.calls import FUNCTIONAL_FORMS
from tfg_ir.dialect.graphs import Function
from tfg_ir.dialect.resources import resource_key
from tfg_ir.errors import EditError, listing
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, clone
from tfg_ir.ir.types import BOOL
from tfg_ir.ir.values import Value, constant_of
from tfg_ir.messages import option
from tfg_ir.rewrite.edits.editor import Editor
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.transforms.branches import is_branch
from tfg_ir.transforms.edits.bypass_scopes import seeded_layers
from tfg_ir.transforms.freeze.alias_classes import AliasClass, is_read
from tfg_ir.transforms.freeze.liveness import observed_values
from tfg_ir.transforms.freeze.reads import drop_write
from tfg_ir.transforms.freeze.state import FreezeState

_SHOWN_VARIABLES = 5
_STAND_INS = "tfg.stand_ins"


def settle_inferred_conditions(work: FreezeState, written: Sequence[AliasClass]) -> bool:
    """Resolve the branches whose conditions are constants that were passed into their functions,
    and drop the writes behind Switches that are off but had to stay."""
    from tfg_ir.analysis.shapes import analyze_shapes

    boundary = work.passes_context().boundary
    facts, settled, dead = analyze_shapes(work.module, boundary), False, set[Value]()
    for graph in work.module.graphs:
        dead |= Constants(Rewriter(graph, boundary).opaque, facts.constant).propagate(graph).dead
    for op in [op for function in work.module.functions for op in function]:
        if is_branch(op) and op.kind in FUNCTIONAL_FORMS and op.inputs:
            condition, builder = op.inputs[0], Builder.beside(op)
            if (known := facts.constant(condition)) is not None and not constant_of(condition):
                op.set_input(0, builder.const(known, condition.dtype))
                Editor.around(op).run_after(builder.created[0], condition)
                settled = True
    for op in dict.fromkeys([op for aliases in written for op in aliases.writers]):
        if op.token in dead and _only_writes(op):
            for value in op.inputs[1:]:  # whichever input made it dead must go on doing so
                Editor.around(op).run_after(op, value)
            drop_write(op)
            settled = True
    if settled:
        work.simplify()
    return settled


def observed_variables(work: FreezeState, written: Sequence[AliasClass]) -> list[AliasClass]:
    """Return the written variables that some result is computed from."""
    values = observed_values(
        work, {op for aliases in written for op in aliases.writers if _only_writes(op)}
    )
    return [aliases for aliases in written if not values.isdisjoint(aliases.values)]


def can_divert(aliases: AliasClass) -> bool:
    return len(set(map(resource_key, aliases.sources))) == 1 and all(
        map(_only_writes, aliases.writers)
    )


def divert_writes(aliases: AliasClass) -> Operation:
    """Make the writes go to a stand-in for the variable, and return one of the stand-in's nodes."""
    variable = stand_in = aliases.variables[0]
    key = resource_key(variable)
    for op, slot in [use for use in aliases.accesses if not is_read(*use)]:
        builder, stand_in = Builder.beside(op), clone(variable)
        stand_in.set_controls(())
        stand_in.set_name(builder.block.unique_name(f"{op.name}/variable"))
        stand_in.attrs["container"] = _STAND_INS
        stand_in.attrs["shared_name"] = "/".join(key)
        builder.insert(stand_in)
        Editor.around(stand_in).run_after(stand_in, op.inputs[slot])
        op.set_input(slot, stand_in.output)
    return stand_in


def is_diverted(aliases: AliasClass) -> bool:
    return any(resource_key(op).container == _STAND_INS for op in aliases.variables)


def drop_writes(work: FreezeState, written: Sequence[AliasClass]) -> None:
    for aliases in written:
        names = ", ".join(repr(op.name) for op in aliases.writers)
        work.context.notes.append(
            f"dropped {names}: no output depends on the variable {aliases.variables[0].name!r}"
        )
    for op in dict.fromkeys([op for aliases in written for op in aliases.writers]):
        drop_write(op)


def _only_writes(op: Operation) -> bool:
    """Return whether the node changes the variable in its first input, and gives nothing but that
    back."""
    return is_update(op) and all(map(is_ref, op.outputs))


def _switches_of(work: FreezeState, aliases: AliasClass) -> list[str]:
    """Return the boolean inputs that may decide whether the variable is written."""
    writers = [
        op for op in (*aliases.writers, *(op for op, _ in aliases.calls)) if op.parent is work.graph
    ]
    before = backward_slice(writers)
    return [
        # As `set` takes it: a name of the original, which the caller's own key is not.
        endpoint.label if endpoint.key_from is KeyFrom.SIGNATURE else endpoint.original().node
        for endpoint in work.inputs
        if (value := endpoint.value(work.graph)).op in before and value.dtype is BOOL
    ]


def _seed_hint(classes: Sequence[AliasClass]) -> str:
    """Return how to remove the layers whose seeds are among these variables, if any are."""
    globs = seeded_layers([op for aliases in classes for op in aliases.writers])
    if not globs:
        return ""
    shown = " ".join(f"{option('bypass')} {glob!r}" for glob in globs[:_SHOWN_VARIABLES])
    more = " ..." if globs[_SHOWN_VARIABLES:] else ""
    return f"; to remove random layers, use {option('inference')} for dropout, or {shown}{more}"


def refusal(work: FreezeState, classes: Sequence[AliasClass]) -> EditError:
    first = classes[0]
    variable, writer = first.variables[0], first.writers[0]
    place = (
        f" in the function {writer.parent.name!r}" if isinstance(writer.parent, Function) else ""
    )
    culprit = f"{writer.name!r} ({writer.kind.name}){place}"
    hint = _seed_hint(classes)
    if not _only_writes(writer):
        return EditError(
            f"cannot freeze the variable {variable.name!r}: {culprit} takes the variable itself, "
            f"and may write to it{hint}"
        )
    others = listing([aliases.variables[0].name for aliases in classes[1:]], _SHOWN_VARIABLES)
    if not hint and (switches := _switches_of(work, first)):
        hint = f"; if it is only for training, fix {switches[0]!r} with {option('set')}"
    return EditError(
        f"cannot freeze the variable {variable.name!r}: the outputs depend on {culprit}, "
        f"which writes to it{f' (also written: {others})' if others else ''}; "
        f"{option('state_as_io')} turns such variables into extra inputs and outputs{hint}"
    )
