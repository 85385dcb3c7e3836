"""Freezing a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tfg_ir.analysis.recorded import recorded_shape
from tfg_ir.api.freeze_edits import FreezeEdits
from tfg_ir.api.options import FreezeOptions, OptimizeOptions, SharedFreezing
from tfg_ir.api.results import working_on
from tfg_ir.api.verification import Baseline, verify_result
from tfg_ir.bundle.endpoints import Endpoint, Endpoints, Resolver, set_signature
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.bundle.signatures import DEFAULT_SIGNATURE
from tfg_ir.dialect.names import keyed, listed
from tfg_ir.errors import EditError
from tfg_ir.messages import option, report_progress
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.edits.shape_hints import set_shape
from tfg_ir.transforms.cut import exposed
from tfg_ir.transforms.freeze.pipeline import Frozen, freeze_bundle
from tfg_ir.transforms.regions.functional_form import without_regions

if TYPE_CHECKING:
    from tfg_ir.check.comparison import Runtime


def freeze(bundle: ModelBundle, options: FreezeOptions) -> Frozen:
    """Return a frozen copy of one metagraph, optimized and checked if the options say so."""
    if listed(options.skip) and not options.optimize:
        raise EditError(f"{option('skip')} can only be used with {option('optimize')}")
    job = FreezeJob(bundle, options, saved_model=options.saved_model)
    frozen = job.run(tidy=not options.optimize)
    with working_on(bundle):
        baseline = job.baseline()
        if options.optimize:
            _optimize(frozen, options, baseline)
        else:
            frozen.bundle.notes += verify_result(frozen.bundle, baseline, "freezing")
    if options.check:
        job.check(frozen)
    elif options.feeds:
        frozen.bundle.notes.append(f"{option('feeds')} has no effect without {option('check')}")
    return frozen


class FreezeJob:
    """Freezes one metagraph, and can then compare the original with what became of the result."""

    def __init__(
        self, bundle: ModelBundle, options: SharedFreezing, *, saved_model: bool = False
    ) -> None:
        self._bundle, self._options, self._saved_model = bundle, options, saved_model
        self._context = PassContext()
        with working_on(bundle):
            self._source = without_regions(bundle.metagraph(options.tags))
            self._signatures = _signatures(self._source, options, self._context, saved_model)
            self._edits = FreezeEdits(self._source, self._signatures, options, self._context)

    def run(self, *, tidy: bool, for_proto: bool = True) -> Frozen:
        with working_on(self._bundle):
            frozen = freeze_bundle(
                self._bundle,
                self._source,
                self._signatures,
                self._context,
                self._options.checkpoint,
                state_as_io=self._options.state_as_io,
                saved_model=self._saved_model,
                tidy=tidy,
                for_proto=for_proto,
                edit=self._edits.before_freezing,
            )
            self._edits.after_freezing(frozen)
        return frozen

    def baseline(self) -> Baseline:
        """Return what is wrong with the metagraph that is frozen, to verify the result against."""
        return Baseline(
            [self._bundle.with_metagraphs([self._bundle.metagraph(self._options.tags)])]
        )

    def check(self, frozen: Frozen, runtime: Runtime | None = None) -> None:
        """Run the original, under the frozen model's signatures, beside that model.

        A `runtime` computes the frozen model's tensors in its place.
        """
        from tfg_ir.check.comparison import check

        report_progress("checking")
        bundle, source, edits = self._bundle, self._source, self._edits
        comparable = edits.with_original_inputs(frozen)

        def originals(side: list[Endpoint]) -> list[Endpoint]:
            return [
                endpoint.original() for endpoint in side if endpoint.key not in frozen.usage.state
            ]

        signatures = {
            key: Endpoints(originals(each.inputs), originals(each.outputs), each.signature)
            for key, each in comparable.endpoints.items()
        }
        view = exposed(source, *signatures.values()).copy()
        view.drop_signatures()
        for key, endpoints in signatures.items():
            set_signature(view, key, endpoints, source)
            # Feeds are made up for the original, which may record no shape for a cut.
            cut = {endpoint.label: endpoint for endpoint in comparable.endpoints[key].inputs}
            for endpoint in endpoints.inputs:
                if recorded_shape(value := endpoint.value(view.graph)) is None:
                    found = cut[endpoint.label].value(comparable.bundle.metagraph().graph)
                    set_shape(value, recorded_shape(found))
        options, init = edits.options, frozen.usage.init
        notes = edits.prepare_reference(view)
        original, stages = bundle.with_metagraphs([view]), edits.stages(view, frozen)
        report = check(
            original,
            stages.compared,
            feeds=stages.feeds,
            checkpoint=options.checkpoint,
            init=init,
            runtime=runtime if stages.edited is None else None,
            adapter=edits.adapter if stages.compared is frozen.bundle else None,
        )
        if stages.edited is not None:
            feeds = edits.frozen_feeds(frozen)
            check(
                stages.edited,
                frozen.bundle,
                feeds=feeds,
                init=init,
                runtime=runtime,
                adapter=edits.adapter,
            )
        report.notes += [*notes, *stages.notes]
        if frozen.usage.state:
            report.notes.append(
                "the check covers only the first call, and not the state that it passes to the next"
            )
        frozen.check = str(report)
        frozen.bundle.notes += [*report.notes, frozen.check]


def _signatures(
    metagraph: MetaGraph, options: SharedFreezing, context: PassContext, saved_model: bool
) -> dict[str, Endpoints]:
    """Return the inputs and outputs of each signature that the frozen model is to have."""
    inputs, outputs = keyed(options.inputs), keyed(options.outputs)
    keys: Sequence[str | None] = listed(options.signature)
    usual = Resolver(metagraph)
    if not keys and saved_model and not inputs and not outputs:
        keys = usual.signatures
    if (inputs or outputs) and len(keys) > 1:
        raise EditError(
            f"{option('inputs')} and {option('outputs')} can only be used with a single signature"
        )
    # Outputs that are all nodes make a new signature. Any others select from one that is there.
    is_new = not keys and bool(outputs) and all(usual.is_node(name) for _, name in outputs)
    signatures = {}
    for key in keys or [None]:
        resolver = Resolver(metagraph, key, prefer_keys=not is_new)
        if not outputs:
            resolver.require_signature()
        endpoints = resolver.resolve_call(options.inputs, options.outputs)
        if is_new and not endpoints.reach_into_functions:
            endpoints.signature = None
        elif not inputs:
            endpoints.inputs = resolver.declared("inputs")
        signatures[endpoints.signature or DEFAULT_SIGNATURE] = endpoints
        context.notes += resolver.notes
    return signatures


def _optimize(frozen: Frozen, options: FreezeOptions, baseline: Baseline) -> None:
    from tfg_ir.api.optimize import optimize

    usage = frozen.usage
    fed, fetched = [*usage.inputs.values(), *usage.assets], list(usage.outputs.values())
    report = optimize(
        frozen.bundle, OptimizeOptions(inputs=fed, outputs=fetched, skip=options.skip), baseline
    )
    frozen.bundle.notes += report.notes
