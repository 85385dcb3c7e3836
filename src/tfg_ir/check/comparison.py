"""Running two models on the same inputs, to see whether they agree."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from tfg_ir.analysis.recorded import recorded_type
from tfg_ir.bundle.endpoints import Endpoint, Endpoints, Resolver, Side
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.check.differences import Difference, difference, first_difference, shared_tensors
from tfg_ir.check.safety import place_of, refuse_dangers, with_seeds
from tfg_ir.check.tensorflow_runner import run_in_tensorflow, tensorflow
from tfg_ir.dialect.names import Tensors, keyed
from tfg_ir.errors import Error, EvaluationError, NotFoundError, in_file
from tfg_ir.formats.files import PathLike
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value
from tfg_ir.messages import counted, option
from tfg_ir.ops.kernels.allowance import growing_limits
from tfg_ir.runtime.feeds import bind_feeds, made_up
from tfg_ir.runtime.session import Feeds, Session
from tfg_ir.transforms.cut import exposed

OWN_RUNTIME = "tfg's own evaluator"

Runner = Callable[[Session, Feeds, Sequence[Value]], list[Array]]
Adapter = Callable[[str | None, Mapping[str, Array]], Mapping[str, Array]]
"""From a signature and one model's feeds, by key, to feeds for another, by tensor."""


class Runtime(NamedTuple):
    """Another way to compute the tensors of a model, such as running its export."""

    name: str
    run: Runner


class Mismatch(NamedTuple):
    output: str
    tensor: str
    """The first tensor on the way to the output that differs."""
    fault: str

    def __str__(self) -> str:
        return f"the output {self.output!r} differs, first at {self.tensor!r}: {self.fault}"


@dataclass
class CheckReport:
    runtimes: list[str] = field(default_factory=list)
    output_count: int = 0
    largest_difference: float = 0.0
    mismatch: Mismatch | None = None
    notes: list[str] = field(default_factory=list)
    """What limits the worth of the check."""

    @property
    def runtime(self) -> str:
        return " and ".join(dict.fromkeys(self.runtimes))

    def __str__(self) -> str:
        if self.mismatch is not None:
            return f"{self.mismatch} (run with {self.runtime})"
        outputs = counted(self.output_count, "output")
        largest = f"largest difference {self.largest_difference:.3g}"
        return f"checked {outputs} with {self.runtime}: {largest}"


class CheckOptions(TypedDict, total=False):
    """All names are those of the first model."""

    inputs: Tensors | None
    outputs: Tensors | None
    feeds: Mapping[str, Any] | None
    signature: str | None
    checkpoint: PathLike | None
    init: Sequence[str] | None
    """The nodes that initialize the second model."""
    runtime: Runtime | None
    """What runs the second model, if not what runs the first."""
    adapter: Adapter | None
    """Computes the feeds of the inputs that only the second model has."""
    use_tensorflow: bool


def check(before: ModelBundle, after: ModelBundle, **options: Unpack[CheckOptions]) -> CheckReport:
    """Run `compare`, and raise an error if the models disagree."""
    report = compare(before, after, **options)
    if report.mismatch is not None:
        raise EvaluationError(f"the check failed: {report}", file=before.name)
    return report


@growing_limits()
def compare(
    before: ModelBundle, after: ModelBundle, **options: Unpack[CheckOptions]
) -> CheckReport:
    """Run both models, with seeded values for the inputs that `feeds` leaves out.

    Without `outputs` or `signature`, every signature is compared. Raises an error if a run cannot
    be made.
    """
    report, feeds, signature = CheckReport(), options.get("feeds") or {}, options.get("signature")
    has_outputs = bool(keyed(options.get("outputs")))
    unused = dict.fromkeys(feeds)
    with in_file(before.name):
        for old, new in _pairs(before, after, everything=not has_outputs):
            first = _Side(before, old, options.get("checkpoint"), None)
            second = _Side(after, new, None, options.get("init"))
            is_chosen = has_outputs or signature is not None
            keys: list[str | None] = [] if is_chosen else [*old.callable_signatures]
            for key in keys or [signature]:
                resolver = Resolver(first.metagraph, key, prefer_keys=True)
                # With one trial, a wrong name is an error at once.
                given = {n: x for n, x in feeds.items() if not keys or resolver.knows(n, "inputs")}
                unused = {name: None for name in unused if name not in given}
                trial = _Trial(first, second, resolver, given, options, report)
                trial.run(given, options.get("use_tensorflow", True))
                if report.mismatch is not None:
                    return report
        if unused:
            raise EvaluationError(f"no signature has the input {next(iter(unused))!r}")
    return report


def _pairs(
    before: ModelBundle, after: ModelBundle, everything: bool
) -> list[tuple[MetaGraph, MetaGraph]]:
    is_whole = everything and len(after.metagraphs) > 1
    chosen = before.metagraphs if is_whole else [before.metagraph()]
    return [(old, after.metagraph(old.tags if after.metagraphs[1:] else None)) for old in chosen]


class _Side:
    def __init__(
        self,
        bundle: ModelBundle,
        metagraph: MetaGraph,
        checkpoint: PathLike | None,
        init: Sequence[str] | None,
    ) -> None:
        self.metagraph, self.seeded = with_seeds(metagraph)
        self._session = Session(bundle, self.metagraph, checkpoint, init)

    def session_for(self, endpoints: Endpoints) -> Session:
        own, metagraph = self._session, exposed(self.metagraph, endpoints)
        if metagraph is self.metagraph and all(endpoint.entry for endpoint in endpoints.outputs):
            return own
        outputs = [endpoint.tensor for endpoint in endpoints.outputs]
        return Session(own.bundle, metagraph, own.checkpoint, own.init, outputs)


class _Trial:
    """The comparison of one signature, or of one list of outputs."""

    def __init__(
        self,
        before: _Side,
        after: _Side,
        resolver: Resolver,
        fed: Iterable[str],
        options: CheckOptions,
        report: CheckReport,
    ) -> None:
        self.report, self.seeded = report, (before.seeded, after.seeded)
        inputs = {key or name: name for key, name in keyed(options.get("inputs"))}
        self.old = resolver.resolve_call(
            {name: name for name in fed} | inputs, options.get("outputs")
        )
        self.old.inputs += self.old.declared_inputs
        report.notes += [note for note in resolver.notes if note not in report.notes]
        same_key = resolver.signature if resolver.signature in after.metagraph.signatures else None
        self._resolvers = resolver, Resolver(after.metagraph, same_key)
        self._inner = {e.label: self._counterpart(e, "inputs") for e in self.old.inputs if e.calls}
        outputs = [self._counterpart(endpoint, "outputs") for endpoint in self.old.outputs]
        self.new = Endpoints(list(self._inner.values()), outputs)
        self.sessions = before.session_for(self.old), after.session_for(self.new)
        self.feeds: tuple[dict[Value, Array], dict[Value, Array]] = {}, {}
        self.guessed: list[str] = []
        self.runner: Runner = Session.run
        self._other = options.get("runtime")
        self._adapter = options.get("adapter")

    def _counterpart(self, endpoint: Endpoint, side: Side) -> Endpoint:
        """Return the second model's tensor of the same key, or else of the same name."""
        ours, theirs = (resolver.declared(side) for resolver in self._resolvers)
        keys = [e.label for e in ours if e.tensor == endpoint.tensor and not endpoint.calls]
        keys.sort(key=lambda key: key != endpoint.label)
        found = next((other for key in keys for other in theirs if other.label == key), None)
        name = "/".join([*endpoint.calls, endpoint.tensor])
        if found is None and endpoint.calls and not self._resolvers[1].knows(name, side):
            name = endpoint.tensor
        return found or self._resolvers[1].find(name, side)[0]

    def run(self, feeds: Mapping[str, Any], use_tensorflow: bool) -> None:
        fetched = [endpoint.label for endpoint in self.old.outputs]
        old = [endpoint.data(self.sessions[0].graph) for endpoint in self.old.outputs]
        new = [endpoint.data(self.sessions[1].graph) for endpoint in self.new.outputs]
        self._make_feeds(feeds, old)
        self._pass_feeds_on()
        random = [
            {place_of(op) for op in refuse_dangers(session, fed, values)} & seeded
            for session, seeded, fed, values in zip(
                self.sessions, self.seeded, self.feeds, (old, new)
            )
        ]
        expected = self._run_original(old, use_tensorflow)
        try:
            actual = self._run(1, new)
        except EvaluationError as error:
            raise _prefixed("the check failed: the new model does not run", error) from None
        for name, pair, want, got in zip(fetched, zip(old, new), expected, actual):
            found = difference(want, got)
            self.report.output_count += 1
            self.report.largest_difference = max(self.report.largest_difference, found.largest)
            if found.description:
                _require_same_draws(*random)
                if difference(want, self._run(0, old)[fetched.index(name)]).description:
                    raise EvaluationError(f"no check was made: {name!r} changes from run to run")
                self.report.mismatch = Mismatch(name, *self._trace(pair, found))
                return
            if not want.size or (want.dtype.kind in "fc" and np.isnan(want).all()):
                self.report.notes.append(
                    f"{name!r} is empty or all NaN, so comparing it proves little"
                )
        if random[0]:
            self.report.notes.append(
                "random ops without a seed were given the same seed in both models"
            )

    def _make_feeds(self, given: Mapping[str, Any], outputs: list[Value]) -> None:
        session, feeds = self.sessions[0], self.feeds[0]
        feeds.update(bind_feeds(session.graph, self.old.inputs, given))
        labels = {endpoint.value(session.graph): endpoint for endpoint in self.old.inputs}
        needed = session.needed(outputs, [*feeds, *labels])
        read = (*outputs, *(value for op in needed for value in op.inputs))
        wanted = [value for value in read if value in labels]
        for op in needed:
            if op.kind.has(Trait.REQUIRED_INPUT) and op.block is session.graph.body:
                wanted += op.outputs
        for value in wanted:
            if value not in feeds and value not in session.assets:
                endpoint = labels.get(value) or Endpoint(value.name, value.name)
                label, shape = endpoint.label, endpoint.declared_shape
                feeds[value] = made_up(value, label, shape)
                if shape is None and recorded_type(value)[1] is None and not feeds[value].ndim:
                    self.report.notes.append(f"{label!r} has no known rank, so it was fed a scalar")
                self.guessed.append(f"{label!r} {list(feeds[value].shape)}")

    def _pass_feeds_on(self) -> None:
        (first, second), feeds = self.sessions, self.feeds[0]
        inner = {e.tensor: self._inner[e.label] for e in self.old.inputs if e.label in self._inner}
        for value, array in {**first.assets, **feeds}.items():
            # An input that no longer matters may be gone, and a vocabulary may be embedded.
            with suppress(NotFoundError):
                own = Endpoint(value.name, value.name)
                endpoint = inner.get(value.name) or self._counterpart(own, "inputs")
                tensor = None if endpoint.calls else endpoint.value(second.graph)
                if tensor is not None and (value in feeds or tensor not in second.assets):
                    self.feeds[1][tensor] = array
        if self._adapter is not None:
            values = {endpoint.label: endpoint.value(first.graph) for endpoint in self.old.inputs}
            keyed_feeds = {key: feeds[value] for key, value in values.items() if value in feeds}
            try:
                adapted = self._adapter(self._resolvers[0].signature, keyed_feeds)
            except EvaluationError as error:
                raise _prefixed("no check was made", error) from None
            self.feeds[1].update((second.graph.tensor(name), x) for name, x in adapted.items())

    def _run(self, side: int, outputs: Sequence[Value]) -> list[Array]:
        runner = self._other.run if side and self._other else self.runner
        return runner(self.sessions[side], self.feeds[side], outputs)

    def _run_original(self, outputs: list[Value], use_tensorflow: bool) -> list[Array]:
        """Run the original in the first runtime that can, which is then the one used for both
        models."""
        runtimes: dict[str, Runner] = {OWN_RUNTIME: Session.run}
        if use_tensorflow and (tf := tensorflow()):
            runtimes = {f"TensorFlow {tf.__version__}": run_in_tensorflow, **runtimes}
        failures = []
        for runtime, self.runner in runtimes.items():
            try:
                results = self._run(0, outputs)
            except Error as error:
                failures.append(f"{runtime} cannot run the original: {error}")
            else:
                self.report.runtimes.append(runtime)
                self.report.runtimes += [self._other.name] if self._other else []
                self.report.notes += failures
                return results
        if self.guessed:
            failures.append(
                f"random values were used for {', '.join(self.guessed)}; try "
                f"{option('feeds', '--feed')}"
            )
        raise EvaluationError("\n  ".join(["no check was made", *failures]))

    def _trace(self, output_pair: tuple[Value, Value], found: Difference) -> tuple[str, str]:
        """Return the first tensor that differs, and how."""
        shared = shared_tensors(
            self.sessions[0].graph, self.sessions[1].graph, output_pair, self.feeds
        )
        try:
            runs = self._run(0, list(shared)), self._run(1, list(shared.values()))
        except Error:
            return output_pair[0].name, found.description
        pairs = dict(zip(shared, zip(*runs)))
        culprit = first_difference(output_pair[0], list(shared), lambda v: difference(*pairs[v]))
        return culprit.name, (
            found if culprit is output_pair[0] else difference(*pairs[culprit])
        ).description


def _prefixed(prefix: str, error: Error) -> EvaluationError:
    node = "" if error.node is None else f"node {error.node!r}: "
    return EvaluationError(f"{prefix}: {node}{error.message}")


def _require_same_draws(before: set[tuple[str, str]], after: set[tuple[str, str]]) -> None:
    """Raise unless the two models draw the same random numbers, since a difference then proves
    nothing."""
    if before != after:
        raise EvaluationError(
            "no check was made: the results differ, but that may be because this random op has "
            "no seed and is not in the same place in both models; feed its output, or seed it",
            node=min(before - after or after - before)[1],
        )
