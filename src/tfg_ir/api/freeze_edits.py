"""The edits that are made while a model is frozen, and what they mean for its check.

Most runs ask for no edit, so the passes are imported only when they are needed.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from tfg_ir.analysis.recorded import recorded_shape
from tfg_ir.api.options import EditOptions, SharedFreezing
from tfg_ir.bundle.endpoints import Endpoint, Endpoints, Resolver
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.model_bundle import ModelBundle
from tfg_ir.dialect.compatibility import shapes_agree
from tfg_ir.dialect.names import listed
from tfg_ir.errors import EditError, Error, EvaluationError
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import Shape
from tfg_ir.messages import option
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.edits.shape_hints import set_shape
from tfg_ir.transforms.freeze.pipeline import Frozen
from tfg_ir.transforms.freeze.state import FreezeState

if TYPE_CHECKING:
    from tfg_ir.api.raw_features import RawFeatures
    from tfg_ir.check.comparison import Adapter


class Stages(NamedTuple):
    """How to check a frozen model that may take other inputs than the original."""

    compared: ModelBundle
    """The last form of it that can be run beside the original."""
    feeds: Mapping[str, Any]
    """For that run."""
    edited: ModelBundle | None
    """The model just after its last edit, if that is to be run beside the result too."""
    notes: list[str]


class FreezeEdits:
    """Makes the edits that `freeze` is asked for.

    Those that decide which variables are written come before freezing, and the rest after.
    """

    def __init__(
        self,
        source: MetaGraph,
        signatures: Mapping[str, Endpoints],
        options: SharedFreezing,
        context: PassContext,
    ) -> None:
        """Make each Placeholder that is to be set an input, so that it is followed by name."""
        self.options, self._source = options, source
        self._unedited: ModelBundle | None = None
        self._edited: ModelBundle | None = None
        self._is_widened = False
        self._raw: RawFeatures | None = None
        self._values = _values_to_set(source, options.set, context) if options.set else {}
        first, fed = next(iter(signatures.values())), {e.tensor for e in _inputs(signatures)}
        first.inputs += [Endpoint(name, name) for name in self._values if name not in fed]

    def before_freezing(self, work: FreezeState) -> bool:
        """Make the edits that come first, and return whether there are any."""
        if not (self._values or listed(self.options.bypass) or self.options.inference):
            return False
        from tfg_ir.api.edit import run_edits

        inputs = {endpoint.node: endpoint.original().tensor for endpoint in work.inputs}
        values = {node: self._values[old] for node, old in inputs.items() if old in self._values}
        context = work.passes_context()
        context.boundary.requested = {endpoint.node for endpoint in work.outputs}
        run_edits(work.module, context, replace(self._stripping(), set=values))
        for signature in work.signatures.values():
            signature.inputs = [
                endpoint for endpoint in signature.inputs if endpoint.node not in values
            ]
        return True

    def after_freezing(self, frozen: Frozen) -> None:
        """Make the edits that come last. Parsers go last of all, so that a batch size is that of
        the Examples, and not of the parts of a sparse feature."""
        shapes = dict(self.options.shape or {})
        if not self.options.raw_features:
            self._widen_and_resize(frozen, shapes)
            return
        from tfg_ir.api.raw_features import RawFeatures

        of_features = {n: shapes.pop(n) for n in list(shapes) if not self._is_input(n, frozen)}
        self._widen_and_resize(frozen, shapes)
        self._raw = RawFeatures(frozen)
        self._raw.resize(of_features)

    def with_original_inputs(self, frozen: Frozen) -> Frozen:
        """Return the last form of the frozen model whose inputs are those of the original."""
        return frozen if self._raw is None else self._raw.parsing

    @property
    def adapter(self) -> Adapter | None:
        """What turns the original's feeds into the result's, if their inputs differ."""
        return None if self._raw is None else self._raw.parse

    def _widen_and_resize(self, frozen: Frozen, given: Mapping[str, Any]) -> None:
        options = self.options
        if not (options.float32 or given or options.batch is not None):
            return
        from tfg_ir.api.edit import edit
        from tfg_ir.transforms.edits.widen_floats import has_narrow_floats

        shapes: dict[str, str | Iterable[int | None] | None] = {}
        for name, shape in given.items():
            if not (nodes := self._input_nodes(name, frozen)):
                raise EditError(f"{name!r} cannot be given a shape: it is not an input any more")
            shapes.update(dict.fromkeys(nodes, shape))
        self._unedited = frozen.bundle
        late = EditOptions(float32=options.float32, shape=shapes, batch=options.batch)
        frozen.bundle, summary = edit(self._unedited, late)
        frozen.bundle.notes = [*self._unedited.notes, *summary["notes"]]
        self._is_widened = options.float32 and has_narrow_floats(self._unedited.metagraph().module)
        self._edited = frozen.bundle.copy() if options.check else None

    def _stripping(self) -> EditOptions:
        return EditOptions(bypass=self.options.bypass, inference=self.options.inference)

    def _is_input(self, name: str, frozen: Frozen) -> bool:
        try:
            return bool(self._input_nodes(name, frozen))
        except Error:
            return False

    def _input_nodes(self, name: str, frozen: Frozen) -> list[str]:
        """Return the frozen model's inputs for a name that was given before it was frozen."""
        inputs = _inputs(frozen.endpoints)
        if keyed := [endpoint.node for endpoint in inputs if endpoint.label == name]:
            return keyed
        meant = Resolver(self._source).find(name, "inputs")
        return [e.node for e in inputs if any(_is_same(e.original(), m) for m in meant)]

    def frozen_feeds(self, frozen: Frozen) -> dict[str, Any]:
        """Return the caller's feeds under the names that the frozen model has for them."""
        feeds, old = (self.options.feeds or {}).items(), self.with_original_inputs(frozen)
        named = {node: x for name, x in feeds for node in self._input_nodes(name, old) or [name]}
        return self._completed(named, old.bundle.metagraph())

    def _completed(self, feeds: dict[str, Any], model: MetaGraph) -> dict[str, Any]:
        return feeds if self._raw is None else self._raw.feeds_for(model, feeds)

    def prepare_reference(self, view: MetaGraph) -> list[str]:
        """Strip a copy of the original of what is meant to change its results. Returns notes."""
        given = (("bypass", listed(self.options.bypass)), ("inference", self.options.inference))
        if not (names := " and ".join(option(name) for name, is_on in given if is_on)):
            return []
        from tfg_ir.api.edit import run_edits

        boundary = view.boundary()
        boundary.functions.clear()  # only the signatures are run
        run_edits(view.module, PassContext(boundary, metagraph=view), self._stripping())
        return [
            f"the check applied {names} to the original too, so it does not cover what was removed"
        ]

    def stages(self, view: MetaGraph, frozen: Frozen) -> Stages:
        """Plan the check. The inputs of `view` take on the sizes that the edits have fixed."""
        feeds = self._completed({**(self.options.feeds or {}), **self._values}, view)
        if self._unedited is None:
            return Stages(frozen.bundle, feeds, None, [])
        edited = self.with_original_inputs(frozen)
        before, after = (b.metagraph().graph for b in (self._unedited, edited.bundle))
        shapes = [
            (
                endpoint.original(),
                recorded_shape(endpoint.value(before)),
                recorded_shape(endpoint.value(after)),
            )
            for endpoint in _inputs(edited.endpoints)
        ]
        fitting = {name: value for name, value in feeds.items() if _fits(view, name, value)}
        ran = "; the result was then run, but could not be compared with the original"
        if not all(shapes_agree(old, new) for _, old, new in shapes):
            note = f"the check compared the model before its inputs were resized{ran}"
            return Stages(self._unedited, fitting, self._edited, [note])
        for endpoint, old, new in shapes:
            if new != old and not endpoint.calls:
                _narrow(view, endpoint, _merged(old, new))
        if self._is_widened:
            note = f"the check compared the model before it was converted to float32{ran}"
            return Stages(self._unedited, fitting, self._edited, [note])
        if all(_merged(old, new) == new for _, old, new in shapes):
            return Stages(frozen.bundle, feeds, None, [])
        note = (
            "the check compared the models only at sizes that the original accepts; "
            "it also ran the result at one other size"
        )
        return Stages(frozen.bundle, fitting, self._edited, [note])


def _values_to_set(
    source: MetaGraph, given: Mapping[str, object], context: PassContext
) -> dict[str, Array]:
    """Return the value for each input that is to be set, by the name of its tensor."""
    from tfg_ir.transforms.edits.set_inputs import tensor_for

    resolver = Resolver(source)
    values = {
        op.output.name: tensor_for(op, value).numpy()
        for name, value in given.items()
        for op in resolver.input_nodes(name)
    }
    context.notes += resolver.notes
    return values


def _inputs(signatures: Mapping[str, Endpoints]) -> list[Endpoint]:
    return [endpoint for signature in signatures.values() for endpoint in signature.inputs]


def _is_same(first: Endpoint, second: Endpoint) -> bool:
    return (first.tensor, first.calls) == (second.tensor, second.calls)


def _fits(view: MetaGraph, name: str, given: object) -> bool:
    """Return whether the original takes a feed that was meant for the edited model."""
    from tfg_ir.runtime.feeds import as_feed

    endpoint = Resolver(view, prefer_keys=True, may_guess=True).find(name, "inputs")[0]
    if endpoint.calls or endpoint.part:
        return True
    try:
        as_feed(given, endpoint.value(view.graph), name)
    except EvaluationError:
        return False
    return True


def _merged(first: Shape, second: Shape) -> Shape:
    if first is None or second is None:
        return second if first is None else first
    return tuple(b if a is None else a for a, b in zip(first, second))


def _narrow(view: MetaGraph, endpoint: Endpoint, shape: Shape) -> None:
    """Have the check make up a value of this shape for an input."""
    set_shape(endpoint.value(view.graph), shape)
    view.describe_tensor(endpoint.tensor, None, lambda _: shape)
