"""Running a pipeline on a module."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack

from tfg_ir.dialect.diagnostics import Diagnostic
from tfg_ir.dialect.graphs import Graph, Module
from tfg_ir.dialect.kinds import FUNC, GRAPH, MODULE
from tfg_ir.dialect.verifier import verify
from tfg_ir.errors import Error
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.operations import Operation
from tfg_ir.messages import report_progress
from tfg_ir.passes.context import PassContext
from tfg_ir.passes.declaration import Pass
from tfg_ir.passes.failures import invalid_result, pass_failure
from tfg_ir.passes.pipeline_syntax import ANY_ANCHOR, Pipeline, Step

Instrument = Callable[[Pass, Operation], AbstractContextManager[object]]
"""Wraps each run of a pass on one operation."""

_KINDS_BY_SCOPE: dict[str, tuple[OpKind, ...]] = {
    "module": (MODULE,),
    "graph": (GRAPH, FUNC),
    "function": (FUNC,),
    "any": (MODULE, GRAPH, FUNC),
}


def run_pipeline(module: Module, pipeline: Pipeline, context: PassContext) -> bool:
    """Run each pass on every graph or function that it applies to, and verify after each.

    Returns whether a pass changed anything. Raises `PassError` if one fails or breaks the module.
    """
    # No pass is to blame for a model that was invalid to begin with.
    verifier = None if verify(module) else verify
    return PassManager(context, verifier=verifier, reaches_graphs=True).run(pipeline, module)


class PassManager:
    """`verifier` runs after each pass. With `reaches_graphs`, a pass that could take any operation
    gets each graph and function, where MLIR would give it the module."""

    def __init__(
        self,
        context: PassContext,
        *,
        verifier: Callable[[Operation], list[Diagnostic]] | None = None,
        instruments: Sequence[Instrument] = (),
        reaches_graphs: bool = False,
    ) -> None:
        self._context = context
        self._verifier = verifier
        self._instruments = instruments
        self._reaches_graphs = reaches_graphs

    def run(self, pipeline: Pipeline, op: Operation) -> bool:
        changed = False
        for step in pipeline.steps:
            if isinstance(step, Pipeline):
                for child in _children(op):
                    if child.block is not None and _runs_on(step, child):
                        changed |= self.run(step, child)
            else:
                changed |= self._run_step(step, op)
        return changed

    def _run_step(self, step: Step, op: Operation) -> bool:
        declared, changed = step.declared, False
        if op.kind is MODULE:
            report_progress(declared.name)
        self._context.analyses.clear()
        for target in self._targets(declared, op):
            # An earlier run may have erased it.
            if target is op or target.block is not None:
                changed |= self._run_pass(step, target)
        for graph in op.graphs if isinstance(op, Module) else [op] if isinstance(op, Graph) else []:
            graph.invalidate()
        if self._verifier is not None and (diagnostics := self._verifier(op)):
            raise invalid_result(declared, diagnostics[0])
        return changed

    def _targets(self, declared: Pass, op: Operation) -> list[Operation]:
        scope = "graph" if declared.scope == "any" and self._reaches_graphs else declared.scope
        kinds = _KINDS_BY_SCOPE[scope]
        return [op] if op.kind in kinds else [c for c in _children(op) if c.kind in kinds]

    def _run_pass(self, step: Step, target: Operation) -> bool:
        declared = step.declared
        with ExitStack() as stack:
            for instrument in self._instruments:
                stack.enter_context(instrument(declared, target))
            try:
                # A pass that returns None may have changed something.
                result = self._call(step, target)
                return result is None or bool(result)
            except Exception as error:
                if declared.is_builtin and not isinstance(error, Error):
                    raise  # a bug in tfg-ir
                raise pass_failure(declared, target, error) from error

    def _call(self, step: Step, target: Operation) -> object:
        declared, context = step.declared, self._context
        if not declared.takes_rewriter:
            arguments = (target, context) if declared.takes_context else (target,)
            return declared.function(*arguments, **step.options)
        from tfg_ir.analysis.call_graph import CallGraph
        from tfg_ir.analysis.effects import Effects
        from tfg_ir.rewrite.rewriter import rewriters

        assert isinstance(target, Graph)
        module = target.ensure_module()
        shared = (
            context.shared_analysis(Effects, module),
            context.shared_analysis(CallGraph, module),
        )
        each = rewriters(module, context.boundary, [target], shared)
        return sum(bool(declared.function(one, context, **step.options)) for one in each)


def _children(op: Operation) -> list[Operation]:
    inside = (child for region in op.regions for block in region.blocks for child in block.ops())
    return [child for child in inside if child.kind in _KINDS_BY_SCOPE["any"]]


def _runs_on(pipeline: Pipeline, op: Operation) -> bool:
    if pipeline.anchor != ANY_ANCHOR:
        return pipeline.anchor == op.kind.full_name
    passes = (step.declared for step in pipeline.steps if isinstance(step, Step))
    return all(op.kind in _KINDS_BY_SCOPE[declared.scope] for declared in passes)
