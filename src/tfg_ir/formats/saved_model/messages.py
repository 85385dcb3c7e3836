"""The messages around a `GraphDef`, cut and joined so that weights are never copied."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from contextlib import suppress

from tfg_ir.dialect.deferred import graphs_read, is_unread
from tfg_ir.dialect.graphs import Graph
from tfg_ir.errors import FormatError
from tfg_ir.formats.contents import Contents, ReadOptions, StoredMetaGraph
from tfg_ir.formats.graphdef.importer import LIBRARY, import_graphdef
from tfg_ir.ir.types import STRING
from tfg_ir.ops.registry import Registry, custom_definition
from tfg_ir.ops.traits import PARSERS
from tfg_ir.proto import Message, message, package_data, parse
from tfg_ir.proto.wire import Buffer, enclose, partition, scan

INIT_OP_SIGNATURE = "__saved_model_init_op"
BOOKKEEPING_SIGNATURES = frozenset({INIT_OP_SIGNATURE, "__saved_model_train_op"})
"""These name nodes for loaders to run. They are not ways to call the model."""

_GRAPH_DEF = 2  # in a MetaGraphDef
_META_GRAPHS = 2  # in a SavedModel


def decode_graphdef(data: Buffer, options: ReadOptions) -> Contents:
    registry = Registry(options.op_defs)
    module = import_graphdef(data, registry, defer_functions=options.defer_functions)
    return Contents([StoredMetaGraph(module, registry=registry)])


def decode_metagraph(data: Buffer, options: ReadOptions) -> Contents:
    return Contents([_decode_metagraph(data, options)])


def decode_saved_model(data: Buffer, options: ReadOptions) -> Contents:
    parts, envelope = _cut(data, _META_GRAPHS)
    if not parts:
        raise FormatError("the SavedModel has no metagraph; the file may be cut short")
    return Contents([_decode_metagraph(part, options) for part in parts], envelope, data)


def _decode_metagraph(data: Buffer, options: ReadOptions) -> StoredMetaGraph:
    parts, rest = _cut(data, _GRAPH_DEF)
    if not parts:
        raise FormatError("the MetaGraphDef has no graph; the file may be cut short")
    proto = parse("MetaGraphDef", rest)
    listed = proto.meta_info_def.stripped_op_list.op
    registry = Registry([*options.op_defs, *listed])
    # A message that is given twice is the merger of the two.
    graph, library = parts[0] if len(parts) == 1 else b"".join(parts), None
    if options.outline and proto.signature_def.keys() - BOOKKEEPING_SIGNATURES:
        outline, library = _without_library(graph)
        graph, library = (graph, None) if _parses_examples(proto, library) else (outline, library)
    module = import_graphdef(graph, registry, defer_functions=options.defer_functions)
    used = _ops_in(graphs_read(module)) if listed else frozenset()
    if any(map(is_unread, module.functions)):
        used |= {op.name for op in listed}  # TensorFlow lists just the ops that are in use
    return StoredMetaGraph(module, proto, registry, used, library)


def _parses_examples(metagraph: Message, library: Message | None) -> bool:
    """Return whether a function may parse an input, so that listing its features needs them all."""
    inputs = (info for each in metagraph.signature_def.values() for info in each.inputs.values())
    if library is None or all(info.dtype != STRING.enum for info in inputs):
        return False
    return any(node.op in PARSERS for function in library.function for node in function.node_def)


def _without_library(graph: Buffer) -> tuple[Buffer, Message | None]:
    """Split a graph from its library. A damaged library stays in, since the importer can say where
    the damage is."""
    parts, rest = _cut(graph, LIBRARY)
    with suppress(FormatError):
        return rest, parse("FunctionDefLibrary", b"".join(parts))
    return graph, None


def _cut(data: Buffer, number: int) -> tuple[list[Buffer], bytes]:
    """Return the messages in one field, and all the other fields."""
    parts, rest = partition(data, number)
    return parts, b"".join(field.encoded for field in rest)


def encode_graphdef(contents: Contents) -> list[Buffer]:
    return _encode_graph(contents.metagraphs[0])


def encode_metagraph(contents: Contents) -> list[Buffer]:
    return _encode_metagraph(contents.metagraphs[0])


def encode_saved_model(contents: Contents) -> list[Buffer]:
    """Return the chunks of the message, or just `contents.source` if nothing has changed."""
    chunks = _join(contents.envelope, _META_GRAPHS, map(_encode_metagraph, contents.metagraphs))
    return [contents.source] if _is_unchanged(contents.source, chunks) else chunks


def _encode_graph(metagraph: StoredMetaGraph) -> list[Buffer]:
    from tfg_ir.formats.graphdef.exporter import export_graphdef

    return export_graphdef(metagraph.module)


def _encode_metagraph(metagraph: StoredMetaGraph) -> list[Buffer]:
    return _join(_encode_rest(metagraph), _GRAPH_DEF, [_encode_graph(metagraph)])


def _is_unchanged(source: Buffer, chunks: Sequence[Buffer]) -> bool:
    """Return whether the chunks are the `SavedModel` message that was read, up to the order of
    maps."""
    if sum(map(len, chunks)) != len(source):
        return False
    new, old = b"".join(chunks), bytes(source)
    return new == old or _canonical(new) == _canonical(old)


def _canonical(data: bytes) -> bytes:
    return bytes(message("SavedModel").FromString(data).SerializeToString(deterministic=True))


def _join(rest: bytes, number: int, parts: Iterable[list[Buffer]]) -> list[Buffer]:
    """Join what `_cut` split, with fields in the order of their numbers."""
    fields = list(scan(rest))
    chunks: list[Buffer] = [field.encoded for field in fields if field.number < number]
    for part in parts:
        chunks += enclose(number, part)
    return chunks + [field.encoded for field in fields if field.number >= number]


def _encode_rest(metagraph: StoredMetaGraph) -> bytes:
    assert metagraph.unread_library is None, "an outline has no functions to save"
    proto = metagraph.proto
    if proto.meta_info_def.stripped_op_list.op:
        used = _ops_in(metagraph.module.graphs)
        if used != metagraph.original_ops:
            proto = copy.deepcopy(proto)
            _update_op_list(proto.meta_info_def.stripped_op_list, used, metagraph)
    return bytes(proto.SerializeToString(deterministic=True))


def _ops_in(graphs: Iterable[Graph]) -> frozenset[str]:
    return frozenset(op.kind.name for graph in graphs for op in graph.body.ops())


def _update_op_list(op_list: Message, used: frozenset[str], metagraph: StoredMetaGraph) -> None:
    """Drop the definitions of ops that have gone, and add those of ops that have come."""
    before = metagraph.original_ops
    gone = before - used
    kept = {op.name: op for op in op_list.op if op.name not in gone}
    if new := used - before - kept.keys():
        standard = message("OpList").FromString(package_data("ops", "registry.bin"))
        kept.update({op.name: op for op in standard.op if op.name in new})
        for name in new - kept.keys():
            if encoded := custom_definition(metagraph.registry.find(name)):
                kept[name] = parse("OpDef", encoded)
    op_list.CopyFrom(message("OpList")(op=[kept[name] for name in sorted(kept)]))
