"""Optimizing a whole model, or running passes on it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tfg_ir.analysis.validity import reporting_invalid_input
from tfg_ir.api.options import OptimizeOptions
from tfg_ir.api.results import node_count
from tfg_ir.api.verification import Baseline, verify_result
from tfg_ir.bundle.boundaries import boundary_of
from tfg_ir.bundle.endpoints import Endpoints, KeyFrom, Resolver, Side, names_for
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect import verifier
from tfg_ir.dialect.graphs import Module
from tfg_ir.dialect.names import Tensors, keyed, listed
from tfg_ir.errors import EditError, Error, PassError, in_file
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.messages import option, report_progress
from tfg_ir.passes.context import PassContext
from tfg_ir.reports.diagnostics import Check
from tfg_ir.rewrite.budget import Budget
from tfg_ir.transforms.cut import expose, name_after_keys
from tfg_ir.transforms.optimize import run_default_pipeline

_LEAST_NODE_BYTES = 20


@dataclass(frozen=True)
class OptimizeReport:
    """A summary of the changes that `Model.optimize` made."""

    nodes_before: int
    nodes_after: int
    counts: dict[str, int]
    """How often each rule or step changed something."""
    notes: list[str]
    check: str | None = None
    """The result of the check, if one was requested."""


def optimize(
    bundle: ModelBundle, options: OptimizeOptions, baseline: Baseline | None = None
) -> OptimizeReport:
    """Run the default pipeline, or exactly `options.passes`, on every metagraph, in place.

    A job that has just made `bundle` gives the `baseline` of its own source.
    """
    passes = _pipeline_text(options.passes)
    nodes_before, original = node_count(bundle), bundle.copy() if options.check else None
    shared = PassContext(
        fast_math=options.fast_math,
        skip=frozenset(listed(options.skip)),
        budget=budget_for(bundle),
        rules=list(options.rules),
        frees_constants=baseline is not None,
    )
    if options.feeds and not options.check:
        shared.note(f"{option('feeds', '--feed')} has no effect without {option('check')}")
    if shared.rules and passes is not None and not re.search("optimize|apply-rules", passes):
        shared.note("your rules were not applied; the passes `optimize` and `apply-rules` do that")
    verdict = None
    try:
        with in_file(bundle.name), bulk_allocation():
            verification = _Verification(
                bundle, baseline, is_default=passes is None and not shared.rules
            )
            named = prepare(bundle, options.inputs, options.outputs, shared)
            is_as_it_was = not any(e.original() != e for each in named for e in each)
            reference = original if original is None or is_as_it_was else bundle.copy()
            for metagraph, endpoints in zip(bundle.metagraphs, named):
                boundary = boundary_of(metagraph, endpoints)
                context = replace(shared, boundary=boundary, metagraph=metagraph)
                _run(metagraph.module, passes, verification.start(context))
            shared.notes += verification.finish(named)
            if reference is not None:
                endpoints = (
                    named[bundle.metagraphs.index(bundle.metagraph())]
                    if any(map(list, named))
                    else Endpoints()
                )
                verdict = _check(reference, bundle, endpoints, options.feeds, shared.notes)
    except Error:
        if original is not None:
            bundle.metagraphs = original.metagraphs
        raise
    counts = dict((+shared.statistics).most_common())
    return OptimizeReport(nodes_before, node_count(bundle), counts, shared.notes, verdict)


class _Verification:
    """Verifies around a run in place, where the model as it was cannot be looked at afterwards.

    The default pipeline infers shapes before its rules and after them, which is not done twice.
    """

    def __init__(self, bundle: ModelBundle, source: Baseline | None, is_default: bool) -> None:
        self._bundle, self._is_default, self._is_own = bundle, is_default, source is None
        self._baseline = source or Baseline([bundle])
        self._results: list[dict[str, Any]] = []
        if self._is_own:
            for module in () if self._baseline.is_valid else bundle.modules:
                verifier.check(module)
            self._baseline.record(c for c in Check if not (is_default and c is Check.SHAPES))

    def start(self, context: PassContext) -> PassContext:
        """Return the context for the next metagraph, whose results `finish` will read."""
        is_verified = self._is_default and self._is_own and self._baseline.is_valid
        self._results.append({})
        return replace(context, results=self._results[-1], is_verified=is_verified)

    def finish(self, endpoints: list[Endpoints]) -> list[str]:
        if self._is_default and self._is_own:
            suspects = (op for each in self._results for op in each.get("first_suspects", ()))
            self._baseline.add(Check.SHAPES, suspects)
        shapes_fit = self._is_default and all(each.get("shapes_fit") for each in self._results)
        return verify_result(
            self._bundle,
            self._baseline,
            "optimizing" if self._is_own else "freezing",
            endpoints=endpoints,
            passed=[Check.SHAPES] * shapes_fit,
            refusal=PassError if self._is_own else EditError,
        )


def prepare(
    bundle: ModelBundle, inputs: Tensors, outputs: Tensors, context: PassContext
) -> list[Endpoints]:
    """Return what the names mean in each metagraph, where they are now nodes of the main graph."""

    def own(metagraph: MetaGraph, given: Tensors, side: Side) -> list[str]:
        names = [name if key is None else f"{key}={name}" for key, name in keyed(given)]
        return names_for(metagraph, bundle.metagraphs, names, side)

    resolvers, found = list(map(Resolver, bundle.metagraphs)), []
    for metagraph, resolver in zip(bundle.metagraphs, resolvers):
        found.append(
            resolver.resolve(own(metagraph, inputs, "inputs"), own(metagraph, outputs, "outputs"))
        )
        for note in resolver.notes:
            context.note(note)
    for metagraph, endpoints in zip(bundle.metagraphs, found):
        if any(endpoint.calls or endpoint.key_from is KeyFrom.CALLER for endpoint in endpoints):
            expose(metagraph.graph, [endpoints])
            name_after_keys(metagraph.graph, [endpoints], [KeyFrom.CALLER])
    return found


def _pipeline_text(passes: str | Iterable[str | Callable[..., object]] | None) -> str | None:
    if passes is None or isinstance(passes, str):
        return passes
    from tfg_ir.passes.declaration import name_of_pass

    return ",".join(each if isinstance(each, str) else name_of_pass(each) for each in passes)


def _run(module: Module, passes: str | None, context: PassContext) -> None:
    # A crash in a user's rule is not the model's doing.
    with reporting_invalid_input([] if context.rules else [module]):
        if passes is None:
            run_default_pipeline(module, context)
        else:
            from tfg_ir.passes.manager import run_pipeline
            from tfg_ir.passes.pipeline_syntax import parse_pipeline
            from tfg_ir.transforms.table import PASSES

            run_pipeline(module, parse_pipeline(passes, PASSES), context)


def _check(
    before: ModelBundle,
    after: ModelBundle,
    endpoints: Endpoints,
    feeds: Mapping[str, Any] | None,
    notes: list[str],
) -> str:
    from tfg_ir.check.comparison import check

    report_progress("checking")
    inputs, outputs = (
        {endpoint.label: endpoint.tensor for endpoint in side}
        for side in (endpoints.inputs, endpoints.outputs)
    )
    report = check(before, after, inputs=inputs, outputs=outputs, feeds=feeds)
    notes += report.notes
    return str(report)


def budget_for(bundle: ModelBundle) -> Budget:
    """Return the growth budget, from a size that the serialized input is sure to have."""
    size = 0
    for module in bundle.modules:
        for op in module.walk():
            size += _LEAST_NODE_BYTES
            if not op.inputs and type(value := op.attributes.entries.get("value")) is Tensor:
                size += value.stored_bytes
    return Budget.for_input(size)
