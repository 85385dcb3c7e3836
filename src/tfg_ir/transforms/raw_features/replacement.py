"""Giving a frozen model an input for each feature, in the place of serialized Examples."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tfg_ir.analysis.features import Feature, Parser, parsers_of
from tfg_ir.bundle.endpoints import Endpoints, Resolver
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.signatures import PREDICT_METHOD, set_type
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.names import NODE_NAME
from tfg_ir.errors import EditError, listing
from tfg_ir.ir.names import NameAllocator
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value
from tfg_ir.messages import option
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.transforms.cut import inferred_types, rename_freely
from tfg_ir.transforms.raw_features.serialized import (
    BatchShape,
    erase_unread,
    example_inputs,
    replace_shape_reads,
    views_of,
)

_SHOWN_FEATURES = 8


@dataclass(eq=False)
class FeatureInput:
    """The Placeholders that stand for one feature."""

    feature: Feature
    source: str
    """The node that was fed the Examples."""
    parsed: dict[str, str]
    """For each part, the name that the parser's output had."""
    parts: dict[str, Value]
    parsers: set[Operation] = field(default_factory=set)
    """The nodes that parsed it."""
    key: str = ""


def replace_parsers(metagraph: MetaGraph, context: PassContext) -> list[FeatureInput]:
    """Replace each parser of `tf.Example` with an input for each feature, and return those.

    A sparse feature has the inputs `NAME/indices`, `NAME/values` and `NAME/dense_shape`, and a
    ragged one `NAME/values` and `NAME/row_splits`. `inline_parsers` must have run.
    """
    graph = metagraph.graph
    if not (sources := example_inputs(graph)):
        return []
    rewriter = Rewriter(graph, context.boundary)
    parsers = {source: _replaceable_parsers(source, rewriter) for source in sources}
    signatures = {key: _endpoints(metagraph, key) for key in metagraph.callable_signatures}
    reached = {key: each.needed_ops(graph) for key, each in signatures.items()}
    inputs = [made for source in sources for made in _replace(source, parsers[source], rewriter)]
    used = {key: _inputs_for(each, inputs, reached[key], graph) for key, each in signatures.items()}
    _choose_keys(inputs, signatures, used)
    for source in sources:
        _retire(source, metagraph, signatures, rewriter, context)
    rewriter.finish()
    _name_nodes(graph, inputs, context)
    for key, own in used.items():
        _declare(metagraph, key, own)
    _note_features(inputs, context)
    return inputs


def _endpoints(metagraph: MetaGraph, signature: str) -> Endpoints:
    resolver = Resolver(metagraph, signature)
    return Endpoints(resolver.declared("inputs"), resolver.declared("outputs"))


def _replaceable_parsers(source: Value, rewriter: Rewriter) -> list[Parser]:
    """Return the parsers of an input, or raise an error if one of them cannot be replaced."""
    views, parsers = views_of(source, rewriter.opaque), parsers_of(source, rewriter.opaque)
    for parser in parsers:
        if parser.takes_sequences:
            reason = "it parses SequenceExamples"
        elif parser.features is None:
            reason = "its keys are not constants"
        elif parser.serialized not in views or parser.op.block is not rewriter.graph.body:
            reason = f"it is in a loop or a branch, or does not parse all of {source.name!r} alone"
        else:
            continue
        raise EditError(
            f"this parser cannot be replaced with inputs, since {reason}; "
            f"cut the model after it with {option('inputs')}",
            node=parser.op.name,
        )
    return parsers


def _replace(source: Value, parsers: Sequence[Parser], rewriter: Rewriter) -> list[FeatureInput]:
    """Put Placeholders in the place of the parsers of one input, and return them."""
    graph, views = rewriter.graph, views_of(source, rewriter.opaque)
    assert source.op is not None
    outputs = [value for parser in parsers for value in parser.op.outputs]
    types = inferred_types(
        graph, [*views, *outputs], (op.name for op in graph if op in rewriter.opaque)
    )
    builder = Builder.after(source.op)
    inputs: dict[object, FeatureInput] = {}
    replacements: dict[Value, Value] = {}
    batches: list[tuple[bool, Value, BatchShape]] = []
    for parser in parsers:
        shape = types[parser.serialized].shape
        # Views of one known rank that a parser takes have one shape. Any others may differ.
        layout = views[parser.serialized] if shape is None else len(shape)
        for feature in parser.features or ():
            identity = _identity(feature), layout, *(types[old] for old in feature.parts.values())
            if identity not in inputs:
                names = {part: old.name for part, old in feature.parts.items()}
                made = inputs[identity] = FeatureInput(feature, source.op.name, names, {})
                for part, old in feature.parts.items():
                    type_ = types[old]
                    new = builder.Placeholder(dtype=type_.dtype, shape=type_.shape)
                    new.type, made.parts[part] = type_, new
            made = inputs[identity]
            made.parsers.add(parser.op)
            replacements.update((old, made.parts[part]) for part, old in feature.parts.items())
            if BatchShape.follows_from(feature, shape):
                is_read = any(old.use_list for old in feature.parts.values())
                batches.append((is_read, parser.serialized, BatchShape(feature, made.parts, shape)))
    if batches:
        # A feature that is read anyway, so that no other has to be fed just for its shape.
        _, parsed, batch = max(batches, key=lambda item: item[0])
        for view, alike in views.items():
            replace_shape_reads(view, types[view].shape, alike is views[parsed], batch, rewriter)
    for op in (parser.op for parser in parsers):
        if op.block is not None:
            rewriter.replace(op, [replacements[old] for old in op.outputs], Builder.beside(op))
    erase_unread(list(views)[1:], rewriter)
    return sorted(inputs.values(), key=lambda made: made.feature.name)


def _identity(feature: Feature) -> object:
    """Return what two parsers must agree on to give the same tensors for every Example."""
    default = feature.default
    if feature.kind == "dense" and default is None and not feature.is_required:
        return feature  # its default is computed
    values = None if default is None else repr(default.tolist())
    return feature.name, feature.kind, feature.shape, values


def _inputs_for(
    signature: Endpoints, inputs: Sequence[FeatureInput], reached: Iterable[Operation], graph: Graph
) -> list[FeatureInput]:
    """Return the features of the parsers that a signature `reached`, and others it needs."""
    needed = signature.needed_ops(graph)
    return [
        made
        for made in inputs
        if not made.parsers.isdisjoint(reached) or any(v.op in needed for v in made.parts.values())
    ]


def _choose_keys(
    inputs: Sequence[FeatureInput],
    signatures: dict[str, Endpoints],
    used: dict[str, list[FeatureInput]],
) -> None:
    """Give each feature its name as its key. Where two inputs of one signature have a feature of
    that name, or another input has it as its key, the key of the Examples goes before it."""
    groups = [(signatures[key], own) for key, own in used.items()] + [(Endpoints(), list(inputs))]
    sources = {made.source for made in inputs}
    for signature, own in groups:
        labels = {endpoint.node: endpoint.label for endpoint in signature.inputs}
        others = {label for node, label in labels.items() if node not in sources}
        counts = Counter(name for name, _ in {(made.feature.name, made.source) for made in own})
        allocator = NameAllocator(others, {made.key for made in own})
        for made in (made for made in own if not made.key):
            name = made.feature.name.encode(errors="backslashreplace").decode() or "feature"
            if counts[made.feature.name] > 1 or name in others:
                name = f"{labels.get(made.source, made.source)}/{name}"
            made.key = allocator.claim(name)


def _retire(
    source: Value,
    metagraph: MetaGraph,
    signatures: dict[str, Endpoints],
    rewriter: Rewriter,
    context: PassContext,
) -> None:
    """Take the serialized input out of the signatures that no longer need it, and erase it if
    nothing does."""
    op, graph = source.op, rewriter.graph
    assert op is not None
    for key, signature in signatures.items():
        needed = signature.needed_ops(graph)
        is_fetched = any(endpoint.node == op.name for endpoint in signature.outputs)
        if not is_fetched and not any(user in needed for user in source.users):
            infos = metagraph.edit_proto().signature_def[key].inputs
            for endpoint in (e for e in signature.inputs if e.node == op.name and not e.part):
                del infos[endpoint.key]
                signature.inputs = [e for e in signature.inputs if e is not endpoint]
    is_named = op.name in context.boundary.requested or metagraph.boundary().protects(op.name)
    if source.use_list or is_named:
        context.note(f"{op.name!r} stays an input, since the serialized Examples have other uses")
        return
    for user in op.token.users:
        user.remove_control(op.token)
    context.boundary.inputs.discard(op.name)
    context.boundary.outputs.discard(op.name)
    defaults = [value.op for value in op.inputs]
    rewriter.erase(op)
    rewriter.erase_dead(defaults)


def _name_nodes(graph: Graph, inputs: Sequence[FeatureInput], context: PassContext) -> None:
    """Name the Placeholders after their keys, as far as a node may have such a name."""
    boundary = context.boundary
    allocator = NameAllocator(boundary.inputs, boundary.outputs)
    labels = [(v.op, _label(made, part)) for made in inputs for part, v in made.parts.items()]
    labels.sort(key=lambda item: not NODE_NAME.fullmatch(item[1]))  # legal names choose first
    wanted = {op.name: allocator.claim(_node_name(label)) for op, label in labels if op}
    rename_freely(graph, wanted)
    boundary.inputs.update(wanted.values())


def _label(made: FeatureInput, part: str) -> str:
    return f"{made.key}/{part}" if part else made.key


def _node_name(label: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_.\-/]", "_", label)
    return name if NODE_NAME.fullmatch(name) else f"feature{name}"


def _declare(metagraph: MetaGraph, key: str, inputs: Sequence[FeatureInput]) -> None:
    """Add inputs to a signature. Each part is a plain tensor, which every client can feed."""
    signature = metagraph.edit_proto().signature_def[key]
    allocator = NameAllocator(signature.inputs)
    for made in inputs:
        # The methods for classifying and regressing take nothing but Examples.
        signature.method_name = PREDICT_METHOD
        for part, value in made.parts.items():
            info = signature.inputs[allocator.claim(_label(made, part))]
            info.name = value.name
            set_type(info, value.dtype, value.shape)


def _note_features(inputs: Sequence[FeatureInput], context: PassContext) -> None:
    unread = [made.key for made in inputs if not any(v.use_list for v in made.parts.values())]
    defaulted = [
        made.key
        for made in inputs
        if made.feature.kind == "dense" and made.feature.has_fixed_length
        if not made.feature.is_required and made.key not in unread
    ]
    for keys, remark in (
        (unread, "these features are inputs, although nothing reads them"),
        (defaulted, "these features no longer have defaults, so they must always be fed"),
    ):
        if keys:
            context.note(f"{remark}: {listing(list(dict.fromkeys(keys)), _SHOWN_FEATURES)}")
