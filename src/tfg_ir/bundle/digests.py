"""What a metagraph says around its graph, as plain values that can be compared."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

from google.protobuf.message import DecodeError

from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.references import references
from tfg_ir.dialect.references import Role
from tfg_ir.messages import counted
from tfg_ir.proto import Message, message

_KERAS_SETS = ("_all_variables", "_misc_assets")


def _digest(data: bytes) -> str:
    return f"{counted(len(data), 'byte')}, sha256 {hashlib.sha256(data).hexdigest()[:16]}"


def _message_digest(proto: Message) -> str | None:
    data = proto.SerializeToString(deterministic=True)
    return _digest(data) if data else None


def _object_graph_digest(objects: Message) -> str | None:
    """Return a digest that leaves out the names of variables, which their nodes have too."""
    copy = type(objects)()
    copy.CopyFrom(objects)
    for saved in copy.nodes:
        if saved.HasField("variable"):
            saved.variable.ClearField("name")
    _sort_sets(copy)
    return _message_digest(copy)


def _sort_sets(objects: Message) -> None:
    """Put the lists that Keras makes from sets in one order, in either kind of object graph."""
    nodes = objects.nodes
    for child in nodes[0].children if nodes else ():
        if child.local_name in _KERAS_SETS and 0 <= child.node_id < len(nodes):
            items = nodes[child.node_id].children
            for item, number in zip(items, sorted(item.node_id for item in items)):
                item.node_id = number


def is_same_checkpoint_layout(first: bytes, second: bytes) -> bool:
    """Return whether these are object graphs of checkpoints that differ at most in the names of
    their variables."""
    try:
        graphs = [message("TrackableObjectGraph").FromString(data) for data in (first, second)]
    except (DecodeError, UnicodeDecodeError):
        return False
    for graph in graphs:
        _sort_sets(graph)
        for attribute in (each for node in graph.nodes for each in node.attributes):
            attribute.ClearField("full_name")
    return bool(graphs[0] == graphs[1])


def rename_traced_functions(metagraph: MetaGraph, names: Mapping[str, str]) -> None:
    """Make the object graph follow the new names of functions."""
    proto = metagraph.edit_proto()
    for reference in references(proto):
        if reference.role is Role.CALLED and reference.rewrite and reference.name in names:
            reference.rewrite(names[reference.name])
    traced = proto.object_graph_def.concrete_functions
    moved = {names[old]: traced[old].SerializeToString() for old in names if old in traced}
    for old in names.keys() & traced.keys():
        del traced[old]
    for new, data in moved.items():
        traced[new].ParseFromString(data)


def metagraph_fields(metagraph: MetaGraph) -> dict[str, Any]:
    """Return the saver, the assets, the object graph and the defaults of signatures."""
    proto = metagraph.proto
    return {
        **{f"saver {field.name}": value for field, value in proto.saver_def.ListFields()},
        "assets": frozenset(f"{a.filename} as {a.tensor_info.name}" for a in proto.asset_file_def),
        "object graph": _object_graph_digest(proto.object_graph_def),
        **{
            f"default of {name} in signature {key}": _message_digest(tensor)
            for key, signature in sorted(proto.signature_def.items())
            for name, tensor in sorted(signature.defaults.items())
        },
    }


def collection_fields(metagraph: MetaGraph) -> dict[str, dict[str, Any]]:
    return {key: _collection_fields(each) for key, each in metagraph.proto.collection_def.items()}


def _collection_fields(collection: Message) -> dict[str, Any]:
    """Return a collection as plain values, with its order, which can matter to its readers."""
    names = [name.removesuffix(":0") for name in collection.node_list.value]
    if names:
        return {"nodes": frozenset(names), "order": _digest("\n".join(names).encode())}
    return {"contents": _message_digest(collection)}
