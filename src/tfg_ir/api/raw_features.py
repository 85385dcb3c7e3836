"""Giving a frozen model an input for each feature, and what that means for its check."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from tfg_ir.analysis.features import parsers_of
from tfg_ir.analysis.recorded import recorded_shape
from tfg_ir.api.edit import edit
from tfg_ir.api.options import EditOptions
from tfg_ir.bundle.endpoints import Endpoint, Resolver
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.dialect.names import node_name
from tfg_ir.errors import EditError, NotFoundError, suggest
from tfg_ir.ir.tensors import Array
from tfg_ir.messages import option
from tfg_ir.passes.context import PassContext
from tfg_ir.runtime.feeds import RandomFill
from tfg_ir.runtime.session import Session
from tfg_ir.transforms.freeze.pipeline import Frozen
from tfg_ir.transforms.raw_features import inline_parsers, replace_parsers


class RawFeatures:
    """Replaces the parsers of a frozen model, and can then parse Examples for the result."""

    def __init__(self, frozen: Frozen) -> None:
        inline_parsers(frozen.bundle.metagraph().graph)
        self.parsing = replace(frozen)
        """The frozen model as it was, with its parsers."""
        self._frozen = frozen
        frozen.bundle = frozen.bundle.copy()
        metagraph = frozen.bundle.metagraph()
        context = PassContext(metagraph.boundary(), metagraph=metagraph)
        context.boundary.inputs.update(map(node_name, frozen.usage.assets))
        self._inputs = replace_parsers(metagraph, context)
        if not self._inputs:
            raise EditError(
                f"{option('raw_features')} has nothing to replace: "
                "the outputs need no input that is parsed as tf.Example"
            )
        frozen.bundle.notes = [*self.parsing.bundle.notes, *context.notes]
        self._parsed = {
            value.name: made.parsed[part]
            for made in self._inputs
            for part, value in made.parts.items()
        }
        """For each new input, the tensor that it stands for."""
        frozen.endpoints = {
            key: replace(each, inputs=Resolver(metagraph, key).declared("inputs"))
            for key, each in frozen.endpoints.items()
        }
        inputs = {
            endpoint.label: endpoint.tensor
            for endpoint in frozen.endpoints[frozen.signature].inputs
        }
        frozen.usage = replace(frozen.usage, inputs=inputs)
        self._fills: dict[str, RandomFill] = {}

    def resize(self, shapes: Mapping[str, str | Iterable[int | None] | None]) -> None:
        """Give the new inputs, named by key or by node, other shapes."""
        if not shapes:
            return
        frozen = self._frozen
        inputs = [endpoint for each in frozen.endpoints.values() for endpoint in each.inputs]
        by_node = {}
        for name, shape in shapes.items():
            found = [e for e in inputs if e.label == name] or [
                e for e in inputs if name in (e.node, e.tensor)
            ]
            if not found:
                hint = suggest(name, {endpoint.label: None for endpoint in inputs})
                raise NotFoundError(f"{name!r} cannot be given a shape: it is not an input{hint}")
            by_node.update({endpoint.tensor: shape for endpoint in found})
        notes = frozen.bundle.notes
        frozen.bundle, summary = edit(frozen.bundle, EditOptions(shape=by_node))
        frozen.bundle.notes = [*notes, *summary["notes"]]
        for source in {made.source for made in self._inputs}:
            if fill := self._fill_for(source, frozen.bundle.metagraph()):
                self._fills[source] = fill

    def _fill_for(self, source: str, result: MetaGraph) -> RandomFill | None:
        """Return random Examples whose features have the sizes that the result has fixed."""
        shape = recorded_shape(self.parsing.bundle.metagraph().graph[source].output)
        if shape is not None and len(shape) != 1:
            return None
        count, lengths = shape[0] if shape else None, {}
        for made in (m for m in self._inputs if m.source == source and m.feature.kind == "dense"):
            sizes = recorded_shape(result.graph.tensor(made.parts[""].name)) or ()
            if len(sizes) > len(made.feature.shape or ()):
                count = count or sizes[0]
                if not made.feature.has_fixed_length and sizes[1]:
                    lengths[made.feature.name] = sizes[1]
        return RandomFill((count,) if count else None, lengths) if count or lengths else None

    def feeds_for(self, model: MetaGraph, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return the caller's feeds for a model that still has its parsers, and random Examples of
        the right sizes for the inputs that they leave out."""
        fed = {e.tensor for name in given for e in self._find(model, name)}
        feeds = dict(given)
        for key, signature in self.parsing.endpoints.items():
            own = {
                endpoint.label: endpoint.tensor
                for endpoint in Resolver(model, key).declared("inputs")
            }
            for endpoint in signature.inputs:
                if endpoint.node in self._fills and own[endpoint.label] not in fed:
                    feeds[own[endpoint.label]] = self._fills[endpoint.node]
        return feeds

    def _find(self, model: MetaGraph, name: str) -> list[Endpoint]:
        resolver = Resolver(model, prefer_keys=True, may_guess=True)
        if resolver.knows(name, "inputs"):
            return resolver.find(name, "inputs")
        if any(made.key == name for made in self._inputs):
            graph, inputs = model.graph, resolver.declared("inputs")
            key = next((e.label for e in inputs if parsers_of(e.value(graph))), "INPUT")
            raise NotFoundError(
                f"{name!r} is a feature, and the check feeds the original model whole Examples; "
                f"give them as JSON with {option('feeds', f'--feed {key}=FILE.json')}"
            )
        return []

    def parse(self, signature: str | None, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """Return the features in the original's feeds, by the tensor of the result that takes
        each. `feeds` are by the keys of a signature."""
        key, bundle = signature or self.parsing.signature, self.parsing.bundle
        session = Session(bundle, bundle.metagraph(), init=self.parsing.usage.init)
        inputs = (e for e in self.parsing.endpoints[key].inputs if e.label in feeds)
        fed = {endpoint.value(session.graph): feeds[endpoint.label] for endpoint in inputs}
        wanted = [e.tensor for e in self._frozen.endpoints[key].inputs if e.tensor in self._parsed]
        parsed = [session.graph.tensor(self._parsed[name]) for name in wanted]
        return dict(zip(wanted, session.run(fed, parsed)))
