"""Telling the writes that change a model's results from those that do not."""

from __future__ import annotations

from collections.abc import Sequence

from tfg_ir.analysis.effects import DATAFLOW_OPS, is_pure_kind, is_ref, takes_functions
from tfg_ir.dialect.graphs import Function, Module
from tfg_ir.dialect.queries import FAMILY
from tfg_ir.errors import EditError
from tfg_ir.freezing import resources
from tfg_ir.freezing.handles import Web
from tfg_ir.freezing.retyping import become_idle, beside, constant_with
from tfg_ir.freezing.updates import has_update
from tfg_ir.freezing.workpiece import Workpiece
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import clone, upstream
from tfg_ir.ir.values import Value

_SHOWN_VARIABLES = 5


def settle_inferred_conditions(work: Workpiece) -> bool:
    """Resolve the branches whose conditions are constants that were passed into their functions."""
    from tfg_ir.analysis.shapes import infer_shapes

    copies: dict[Value, Value] = {}
    scratch = clone(work.module, copies)
    assert isinstance(scratch, Module)
    facts = infer_shapes(scratch, work.passes_context().boundary)
    settled = False
    for op in (op for function in work.module.functions for op in function):
        if FAMILY.get(op.kind.name) not in ("If", "Case") or not op.inputs:
            continue
        condition = op.inputs[0]
        known = facts.constant(copies[condition])
        if known is not None and not (condition.op and condition.op.is_a("Const")):
            op.set_input(0, constant_with(beside(op), condition, Tensor.of(known, condition.dtype)))
            settled = True
    if settled:
        work.resolve_branches()
    return settled


def drop_unobserved_writes(work: Workpiece, written: Sequence[Web]) -> None:
    """Drop the writes to variables that no result is computed from; refuse if there are others."""
    writers = {op for web in written for op in web.writers if _only_writes(op)}
    observing = _observing_ops(work, writers)
    fetched = {end.node for end in work.outputs}
    observed = [web for web in written if _is_observed(web, observing, fetched)]
    if observed:
        raise _refusal(observed)
    for web in written:
        names = ", ".join(repr(op.name) for op in web.writers)
        work.context.notes.append(
            f"dropped {names}: no output depends on the variable {web.variables[0].name!r}"
        )
    for op in dict.fromkeys([op for web in written for op in web.writers]):
        become_idle(op)


def _only_writes(op: Operation) -> bool:
    """Whether it changes the variable in its first input, and gives nothing but that back."""
    is_training_step = op.kind.is_standard and "Apply" in op.kind.name
    return (has_update(op) or is_training_step) and all(map(is_ref, op.outputs))


def _observing_ops(work: Workpiece, writers: set[Operation]) -> dict[Operation, None]:
    """The nodes whose inputs matter: for an output, for a branch or for another effect."""
    roots = [work.graph[end.node] for end in work.outputs]
    roots += upstream(root for root in roots if not root.outputs)  # those are run for their effects
    roots += [
        op
        for graph in work.module.graphs
        for op in graph.body.ops()
        if op.kind.name in DATAFLOW_OPS or not (op in writers or _is_silent(op))
    ]
    return upstream(roots, stop=lambda value: value.is_control)


def _is_silent(op: Operation) -> bool:
    kind = op.kind.name
    is_access = kind in resources.READ_OPS or kind in resources.VARIABLE_OPS
    return is_access or (is_pure_kind(op.kind) and not takes_functions(op.kind))


def _is_observed(web: Web, observing: dict[Operation, None], fetched: set[str]) -> bool:
    return any(op in observing for op, _ in web.accesses) or any(
        value.op is not None and value.op.name in fetched for value in web.values
    )


def _refusal(webs: Sequence[Web]) -> EditError:
    first = webs[0]
    variable, writer = first.variables[0], first.writers[0]
    place = (
        f" in the function {writer.parent.name!r}" if isinstance(writer.parent, Function) else ""
    )
    culprit = f"{writer.name!r} ({writer.kind.name}){place}"
    if not _only_writes(writer):
        return EditError(
            f"cannot freeze the variable {variable.name!r}: {culprit} takes the variable itself, "
            "and may write to it"
        )
    others = [repr(web.variables[0].name) for web in webs[1:]]
    listed = ", ".join(others[:_SHOWN_VARIABLES]) + (", ..." if others[_SHOWN_VARIABLES:] else "")
    return EditError(
        f"cannot freeze the variable {variable.name!r}: the outputs depend on {culprit}, "
        f"which writes to it{f' (also written: {listed})' if others else ''}; "
        "--state-as-io turns such variables into extra inputs and outputs"
    )
