"""The default pipeline: every safe simplification, to a fixed point."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from tfg_ir.analysis.shapes import ShapeCache, ShapeFacts, infer_shapes
from tfg_ir.analysis.validity import diagnostics
from tfg_ir.dialect.calls import REGION_FORMS
from tfg_ir.dialect.graphs import Function, Graph, Module, enclosing_graph, is_generic
from tfg_ir.errors import Error, NotFoundError, suggest
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.traversal import sort_topologically
from tfg_ir.messages import command, report_progress
from tfg_ir.ops.registry import op_kind
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.driver import PatternDriver
from tfg_ir.rewrite.edits.shape_hints import drop_stale_shape_hints
from tfg_ir.rewrite.rewriter import Rewriter, rewriters
from tfg_ir.rewrite.rule import Rule
from tfg_ir.transforms.branches import resolve_branches
from tfg_ir.transforms.constant_subgraphs import fold_subgraphs
from tfg_ir.transforms.cse import merge_duplicates
from tfg_ir.transforms.dce import prune_graphs
from tfg_ir.transforms.dead_arguments import narrow_signatures
from tfg_ir.transforms.fixed_point import to_fixed_point
from tfg_ir.transforms.gate_biases import fold_gate_biases
from tfg_ir.transforms.identities import remove_identities, simplify_controls
from tfg_ir.transforms.inline import inline
from tfg_ir.transforms.rules import default_rules
from tfg_ir.transforms.rules.constants import fold_constants, use_default
from tfg_ir.transforms.rules.no_ops import remove_gradient_marks
from tfg_ir.transforms.worklist import Worklist

MODULE_STEPS: dict[str, Callable[[Module, PassContext], bool]] = {
    "resolve-branch": resolve_branches,
    "inline": inline,
    "narrow-signature": narrow_signatures,
}
GRAPH_STEPS: dict[str, Callable[[Rewriter, PassContext], bool]] = {
    "remove-identity": remove_identities,
    "control-edges": simplify_controls,
    "fold-gate-bias": fold_gate_biases,
    "merge-duplicates": merge_duplicates,
}
# What a step's changes leave as it is: they keep producers first, and leave no node unused.
_PRESERVED = {"remove-identity": ("sort", "prune"), "merge-duplicates": ("sort", "prune")}


def run_default_pipeline(module: Module, context: PassContext) -> bool:
    """Run every step and rule to a fixed point. Regions become functions first."""
    rules = [*context.rules, *default_rules()]
    _check_skipped(context.skip, [*MODULE_STEPS, *GRAPH_STEPS, *(rule.name for rule in rules)])
    rounds = _Rounds(module, context)
    changed = rounds.prune()
    if not context.is_verified:
        _make_invalid_nodes_opaque(module, context)
    kinds = {op.kind for op in module.walk()}
    if not kinds.isdisjoint(REGION_FORMS):
        from tfg_ir.transforms.regions.outline import regions_to_functions

        changed |= regions_to_functions(module, context)
        context.edited.update(module.graphs)
        changed |= rounds.prune()
        kinds = {op.kind for op in module.walk()}
    if any(kind.has(Trait.VARIABLE) for kind in kinds):
        rules.remove(remove_gradient_marks)
    if op_kind("PlaceholderWithDefault") in kinds and use_default.name not in context.skip:
        _note_defaults(module, context)
    driver = PatternDriver(enabled_rules(rules, context), context.budget, context.statistics)
    changed |= to_fixed_point(module, context, partial(rounds.run, driver))
    if changed:
        drop_stale_shape_hints(module)
    return changed


def run_rules(module: Module, context: PassContext) -> bool:
    """Infer shapes, and apply the default pipeline's rules until none matches."""
    rules = [
        rule for rule in (*context.rules, *default_rules()) if rule is not remove_gradient_marks
    ]
    driver = PatternDriver(enabled_rules(rules, context), context.budget, context.statistics)
    changed = apply_rules(module, context, driver)
    drop_stale_shape_hints(module)
    return changed


def _make_invalid_nodes_opaque(module: Module, context: PassContext) -> None:
    """Make nodes that break their op's definition opaque, since no rule is sound for them."""
    errors = [diagnostic for diagnostic in diagnostics(module) if diagnostic.severity == "error"]
    for diagnostic in errors:
        graph = enclosing_graph(diagnostic.op) if diagnostic.op is not None else None
        if (
            diagnostic.op is None
            or graph is None
            or not diagnostic.op.name
            or diagnostic.op.parent is not graph
        ):
            raise diagnostic.as_error(Error)
        if isinstance(graph, Function):
            context.boundary.function_nodes.add((graph.name, diagnostic.op.name))
        else:
            context.boundary.inputs.add(diagnostic.op.name)
    if errors:
        context.note(f"invalid nodes were left as they are (see {command('verify')}): {errors[0]}")


def enabled_rules(rules: Iterable[Rule], context: PassContext) -> list[Rule]:
    return [
        r for r in rules if r.name not in context.skip and (context.fast_math or not r.fast_math)
    ]


def _note_defaults(module: Module, context: PassContext) -> None:
    for op in module.graph.find("PlaceholderWithDefault") if module.graph else ():
        if not context.is_fed(op):
            context.note(f"{op.name!r} is not among the inputs, so it became its default")


def _check_skipped(skipped: Iterable[str], known: list[str]) -> None:
    for name in sorted(set(skipped) - set(known)):
        raise NotFoundError(f"no rule {name!r} to skip{suggest(name, known)}")


class _Rounds:
    """Runs the rounds of the default pipeline, each on only what the earlier ones have changed."""

    def __init__(self, module: Module, context: PassContext) -> None:
        self._module, self._context = module, context
        self._worklist = Worklist(module, context)
        self._shapes = ShapeCache()
        # A user's rules come before `fold-constants`, so they must get to see each node.
        self._is_folding_due = not context.rules and fold_constants.name not in context.skip

    def run(self, driver: PatternDriver, number: int) -> bool:
        """Run the steps or, once they find nothing, the rules. Return whether anything changed."""
        report_progress(f"optimizing, round {number}")
        changed = self._run_module_steps()
        changed |= self._run_graph_steps()
        changed = changed or self._run_rules(driver)
        if changed:
            self.prune()
        return changed

    def prune(self) -> bool:
        return prune_graphs(self._module, self._context, self._worklist.take("prune"))

    def _run_module_steps(self) -> bool:
        changed = False
        for name, step in MODULE_STEPS.items():
            if name not in self._context.skip and step(self._module, self._context):
                self.prune()
                changed = True
        return changed

    def _run_graph_steps(self) -> bool:
        worklist, changed = self._worklist, False
        steps = {name: step for name, step in GRAPH_STEPS.items() if name not in self._context.skip}
        for rewriter in self._rewriters(worklist.due(steps)):
            graph, is_untouched = rewriter.graph, True
            for name, step in steps.items():
                if worklist.is_done(graph, name):
                    continue
                if step(rewriter, self._context):
                    worklist.mark_changed(graph, _PRESERVED.get(name, ()))
                    changed, is_untouched = True, False
                # After a change, a new rewriter's analyses may allow the other steps more.
                if is_untouched or name == "merge-duplicates":
                    worklist.mark_done(graph, name)
        return changed

    def _run_rules(self, driver: PatternDriver) -> bool:
        facts = infer_shapes(self._module, self._context.boundary, cache=self._shapes)
        self._worklist.mark_due("fold-gate-bias")  # the only step that reads shapes
        folds, self._is_folding_due = self._is_folding_due, False
        each = self._rewriters(self._module.graphs)
        return _run_driver(driver, each, facts, self._context, folds_subgraphs=folds)

    def _rewriters(self, graphs: list[Graph]) -> Iterator[Rewriter]:
        for graph in self._worklist.take("sort"):
            if not is_generic(graph):
                sort_topologically(graph.body)
        return rewriters(self._module, self._context.boundary, graphs, is_sorted=True)


def apply_rules(module: Module, context: PassContext, driver: PatternDriver) -> bool:
    """Infer shapes, and run the driver on every graph. Return whether any rule fired."""
    facts = infer_shapes(module, context.boundary)
    return _run_driver(driver, rewriters(module, context.boundary), facts, context)


def _run_driver(
    driver: PatternDriver,
    each: Iterable[Rewriter],
    facts: ShapeFacts,
    context: PassContext,
    folds_subgraphs: bool = False,
) -> bool:
    changed = False
    for rewriter in each:
        rewriter.frees_constants = context.frees_constants
        is_folded = folds_subgraphs and fold_subgraphs(rewriter, driver)
        if driver.run(rewriter, facts) or is_folded:
            context.edited.add(rewriter.graph)
            changed = True
    # These spare the verifier an inference of its own, before the pipeline and after it.
    context.results.setdefault("first_suspects", facts.suspects)
    context.results["shapes_fit"] = not changed and not facts.suspects
    return changed
