"""Which values of a model make a difference to what it gives or does."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from tfg_ir.analysis.effects import is_simple_kind
from tfg_ir.dialect.calls import bindings
from tfg_ir.dialect.kinds import RETURN
from tfg_ir.dialect.symbols import referenced_functions
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice
from tfg_ir.ir.values import Value
from tfg_ir.transforms.freeze.state import FreezeState


def observed_values(work: FreezeState, writers: Collection[Operation]) -> set[Value]:
    """Return the values that matter: for an output, for a branch, or for an effect other than those
    of `writers`."""
    fetched = [work.graph[endpoint.node] for endpoint in work.outputs]
    named = (endpoint.value(work.graph) for endpoint in work.outputs)
    roots = [
        v
        for value in named
        for v in (value.op.outputs if value.is_control and value.op else [value])
    ]
    run_for_effects = backward_slice(op for op in fetched if not op.outputs)
    crossings: dict[Value, list[Value]] = {}
    for op in (op for graph in work.module.graphs for op in graph.body.ops()):
        if op.kind is RETURN:
            continue
        called = bindings(op, work.module)
        is_followed = any(binding.callee.gives_outputs for binding in called)
        if op in run_for_effects or not (is_followed or op in writers or _is_silent(op)):
            roots += op.inputs
        if is_followed:
            roots += op.inputs[: called[0].callee.slots.start]  # the condition, or the bounds
            for binding in called:
                roots += () if binding.callee.gives_outputs else binding.function.returned
                for value, source in binding.flows(op):
                    crossings.setdefault(value, []).append(source)
        elif op.kind.has(Trait.SWITCH):
            roots += op.inputs[1:]
        else:
            roots += [v for f in referenced_functions([op], work.module) for v in f.returned]
    return _traced(roots, crossings)


def _traced(roots: Iterable[Value], crossings: dict[Value, list[Value]]) -> set[Value]:
    pending = list(roots)
    values: set[Value] = set()
    ops: set[Operation] = set()
    while pending:
        if (value := pending.pop()) in values:
            continue
        values.add(value)
        if value in crossings:
            pending += crossings[value]
        elif (sources := _sources_of(value)) is not None:
            pending += sources
        elif value.op is not None and value.op not in ops:
            ops.add(value.op)
            pending += value.op.inputs
    return values


def _sources_of(value: Value) -> Sequence[Value] | None:
    """Return the inputs that an output is computed from, if the others do not matter to it."""
    op = value.op
    if op is None:
        return None
    if op.is_a("IdentityN", "_ReadVariablesOp"):
        return op.inputs[value.index : value.index + 1]
    if op.kind.has(Trait.BATCH_NORM) and op.attrs["is_training"] and len(op.inputs) == 5:
        # In training, the moving mean and variance go only into their own updates.
        is_update = value.index in (1, 2) and op.attrs["exponential_avg_factor"] != 1
        return [*op.inputs[:3], op.inputs[value.index + 2]] if is_update else op.inputs[:3]
    return None


def _is_silent(op: Operation) -> bool:
    if op.kind.has(Trait.READS_VARIABLE | Trait.VARIABLE | Trait.DATAFLOW):
        return True
    return is_simple_kind(op.kind)
