"""Removing the arguments, results and loop state that nothing needs."""

from __future__ import annotations

from collections.abc import Sequence

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.analysis.effects import Effects
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.call_signatures import (
    RESOURCE_ALIASES,
    TIES,
    declare_dtypes,
    keep_arguments,
    keep_outputs,
    keep_results,
)
from tfg_ir.dialect.calls import FAMILIES, FOR, Binding, bindings, is_loop, passed_operands
from tfg_ir.dialect.graphs import Function, Module, is_generic
from tfg_ir.dialect.queries import position_of
from tfg_ir.dialect.symbols import symbols_in
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import dependencies
from tfg_ir.ir.types import BOOL, INT32
from tfg_ir.ir.values import Argument, Value
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.lowered_effects import Lowering
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.transforms.dce import prune_nodes

_CALLER = Trait.CALL | Trait.FUNCTIONAL_CONTROL_FLOW


def narrow_signatures(module: Module, context: PassContext) -> bool:
    """Remove unused arguments, results and loop state from functions that only one node runs."""
    if not module.functions:
        return False
    effects, fixed = Effects(module), context.boundary.fixed_functions
    owned = {
        function
        for function, count in CallGraph(module).references.items()
        if count == 1 and function.name not in fixed
        if not any(key in function.attributes for key in (*TIES, *RESOURCE_ALIASES))
    }
    lowering = Lowering(effects)
    count = 0
    for graph in module.graphs:
        callers = graph.regions[0].having(_CALLER)
        if not callers or is_generic(graph):
            continue
        rewriter = Rewriter(graph, context.boundary, effects)
        for op in callers:
            bound = [] if FAMILIES.get(op.kind) is FOR else bindings(op, module)
            functions = list({binding.function: None for binding in bound})
            is_owner = bound and len(functions) == len(symbols_in(op.attributes))
            if not is_owner or not owned.issuperset(functions) or graph in functions:
                continue
            is_movable = op.block is not None and op not in rewriter.opaque
            if not is_movable or lowering.matters(op, functions, functions):
                continue
            if _Site(op, bound, rewriter, context).narrow():
                context.edited.update([graph, *functions])
                count += 1
        rewriter.finish()
    context.statistics["narrow-signature"] += count
    return count > 0


class _Site:
    """A node and the functions that it alone runs."""

    def __init__(
        self, op: Operation, bound: list[Binding], rewriter: Rewriter, context: PassContext
    ) -> None:
        self.op, self.rewriter, self.context = op, rewriter, context
        self.is_loop = is_loop(op)
        self.callees = [binding.function for binding in bound]
        self.producers = [binding.function for binding in bound if binding.callee.gives_outputs]
        """The functions whose results are the node's outputs."""
        self._parameters = {function: function.arguments for function in self.callees}

    @property
    def arguments(self) -> Sequence[Value]:
        return passed_operands(self.op)

    def narrow(self) -> bool:
        op = self.op
        changed = self._sink_constants()
        needed = {v.index for v in op.outputs if v.use_list or self.rewriter.is_protected(op)}
        needed |= self._results_behind_a_switch()
        if self.is_loop:
            needed = self._live_state(needed)
        if len(needed) < len(op.outputs):
            self._keep_results(sorted(needed))
            changed = True
        if not self.is_loop:
            used = (a for f in self.callees for a in f.body.arguments if a.use_list)
            needed = {position_of(argument) for argument in used}
        if len(needed) < len(self.arguments):
            self._keep_arguments(sorted(needed))
            changed = True
        return changed

    def _sink_constants(self) -> bool:
        """Move a constant to where it is used, if that copies nothing or may decide a branch."""
        changed = False
        for index, value in enumerate(self.arguments):
            tensor = self.rewriter.constant(value)
            if tensor is None or (self.is_loop and not self._is_invariant(index)):
                continue
            readers = {f: uses for f in self.callees if (uses := self._reads(f, index))}
            is_moved = len(readers) == 1 and self.rewriter.is_used_once(value)
            is_dropped = not self.is_loop or index >= self._fixed_state()
            if (is_moved and is_dropped) or (tensor.dtype is BOOL and tensor.size == 1):
                for function, uses in readers.items():
                    builder = Builder(function.body, function.body.first)
                    copy = builder.const(tensor, name=value.name.rpartition(":")[0])
                    for user, slot in uses:
                        user.set_operand(slot, copy)
                    function.update_signature()
                    changed = True
        return changed

    def _reads(self, function: Function, index: int) -> list[tuple[Operation, int]]:
        """Return the uses of an argument, except a loop's passing it on to the next iteration."""
        handed_on = (function.terminator, index)
        is_body = self.is_loop and function in self.producers
        uses = self._parameters[function][index].uses
        return [use for use in uses if not (is_body and use == handed_on)]

    def _is_invariant(self, index: int) -> bool:
        (body,) = self.producers
        return body.returned[index] is self._parameters[body][index]

    def _fixed_state(self) -> int:
        """Return how many leading loop variables must stay: converters expect `tf.while_loop`'s
        counter and its limit in the first two places."""
        return 2 if [value.dtype for value in self.op.inputs[:2]] == [INT32, INT32] else 0

    def _results_behind_a_switch(self) -> set[int]:
        """Return the results whose effects could not become control results, as they may be
        dead."""
        found: set[int] = set()
        for function in self.producers:
            if any(op.kind.has(Trait.SWITCH) for op in function.body.ops()):
                found.update(range(len(function.returned)))
        return found

    def _live_state(self, needed: set[int]) -> set[int]:
        (body,) = self.producers
        live = needed | set(range(self._fixed_state()))
        pending = [body.returned[index] for index in live]
        for function in self.callees:
            terminator = function.terminator
            pending += terminator.controls if function is body else terminator.operands
            ops = function.body.ops()[:-1]
            pending += [op.token for op in ops if not self.rewriter.effects.is_unobservable(op)]
        seen: set[Operation] = set()
        while pending:
            value = pending.pop()
            if isinstance(value, Argument) and (index := position_of(value)) not in live:
                live.add(index)
                pending.append(body.returned[index])
            elif value.op is not None and value.op not in seen:
                seen.add(value.op)
                pending += dependencies(value.op)
        return live

    def _keep_results(self, kept: list[int]) -> None:
        dropped = sorted(set(range(len(self.op.outputs))) - set(kept))
        for function in self.producers:
            terminator = function.terminator
            # Once TensorFlow inlines the function, only what a result depends on is run.
            inner = Rewriter(function, None, self.rewriter.effects)
            needed = inner.dependencies.needed_for(terminator.inputs[index] for index in dropped)
            tokens = [inner.token_for(dependency, Builder(function.body)) for dependency in needed]
            function.set_control_results(list(dict.fromkeys([*terminator.controls, *tokens])))
            keep_results(function, kept)
        for function in self.callees:
            prune_nodes(function, self.context, self.rewriter.effects)
        keep_outputs(self.op, kept)

    def _keep_arguments(self, kept: list[int]) -> None:
        op, arguments, wanted = self.op, self.arguments, set(kept)
        for function in self.callees:
            keep_arguments(function, kept)
        dropped = [value for index, value in enumerate(arguments) if index not in wanted]
        selectors = op.inputs[: len(op.inputs) - len(arguments)]
        op.set_inputs([*selectors, *(arguments[index] for index in kept)])
        declare_dtypes(op)
        self.rewriter.keep_dependencies(op, dropped)
