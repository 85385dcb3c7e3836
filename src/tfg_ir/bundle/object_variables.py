"""The variables of an object graph: which it cannot do without, and how to take the others out.

A SavedModel and its checkpoint each have an object graph. An object that is taken out of either
leaves an empty one in its place, since `keras_metadata.pb` refers to the others by number.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Container, Iterator
from typing import NamedTuple

from tfg_ir.bundle import object_graph
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.traced_signatures import make_user_object
from tfg_ir.formats.checkpoint import Checkpoint
from tfg_ir.proto import Message

# Callers iterate over these lists, so a gap would break them. In any other list, the position of
# an item may have a meaning, and so it stays.
_LISTS_OF_VARIABLES = re.compile(r"_?(all_|trainable_|non_trainable_)?(variables|weights)")


def required_variables(metagraph: MetaGraph, wanted: Collection[int]) -> set[int]:
    """Return the numbers of the `wanted` objects, and of those that `tf.saved_model.load` needs
    in order to load these and to run the signatures."""
    objects = metagraph.proto.object_graph_def
    held = {name for saved in objects.nodes for name in _traces(saved)}
    functions = {
        *(traced.function for traced in object_graph.traced_signatures(metagraph).values()),
        *object_graph.loading_functions(metagraph),
        *(name for name in objects.concrete_functions if name not in held),  # gradients
    }
    required = {*wanted}
    for function in functions:
        required.update(capture.number for capture in object_graph.captures(metagraph, function))
    for number, saved in enumerate(objects.nodes):
        required.update(edge.node_id for edge in saved.dependencies)
        if saved.children:  # they are restored through it
            required.add(number)
    for slot in (slot for saved in objects.nodes for slot in saved.slot_variables):
        if slot.slot_variable_node_id in required:
            required.add(slot.original_variable_node_id)
    return required


def _traces(saved: Message) -> list[str]:
    if saved.HasField("bare_concrete_function"):
        return [saved.bare_concrete_function.concrete_function_name]
    return list(saved.function.concrete_functions)


class LostFunctions(NamedTuple):
    """The attributes of the loaded object that needed a variable which is gone."""

    gone: list[str]
    narrowed: list[str]
    """Those that keep some of their traces."""


def drop_variables(metagraph: MetaGraph, numbers: Collection[int]) -> LostFunctions:
    """Take variables out of the object graph, with each traced function that captures one."""
    proto = metagraph.edit_proto()
    objects, gone, traces = proto.object_graph_def, {*numbers}, set[str]()
    while new := {
        name
        for name, traced in objects.concrete_functions.items()
        if name not in traces and not gone.isdisjoint(traced.bound_inputs)
    }:
        traces |= new
        gone.update(
            number
            for number, saved in enumerate(objects.nodes)
            if saved.captured_tensor.concrete_function in new
        )
    lost, paths = LostFunctions([], []), _paths(objects)
    for number, saved in enumerate(objects.nodes):
        kept = [name for name in _traces(saved) if name not in traces]
        if len(kept) < len(_traces(saved)):
            if kept:
                saved.function.concrete_functions[:] = kept
            else:
                gone.add(number)
            if number in paths:
                (lost.narrowed if kept else lost.gone).append(paths[number])
    for name in traces:
        del objects.concrete_functions[name]
        proto.meta_info_def.function_aliases.pop(name, None)
    _take_out(objects, gone)
    for number in gone:
        make_user_object(objects.nodes[number])
    return lost


def stored_graph_without(checkpoint: Checkpoint, keys: Container[str]) -> bytes | None:
    """Return a checkpoint's own object graph without the tensors of these keys, if it has one."""
    stored = checkpoint.object_graph()
    if stored is None:
        return None
    gone = set()
    for number, node in enumerate(stored.nodes):
        kept = [each for each in node.attributes if each.checkpoint_key not in keys]
        if len(kept) < len(node.attributes):
            _replace_items(node.attributes, kept)
            if not (kept or node.children):
                gone.add(number)
    _take_out(stored, gone)
    return bytes(stored.SerializeToString(deterministic=True))


def _take_out(objects: Message, gone: set[int]) -> None:
    """Clear these objects and remove the edges to them, in either kind of object graph."""
    edges = (edge for node in objects.nodes for edge in node.children)
    lists = {edge.node_id for edge in edges if _LISTS_OF_VARIABLES.fullmatch(edge.local_name)}
    for number, node in enumerate(objects.nodes):
        if number in gone:
            node.Clear()
            continue
        children = [edge for edge in node.children if edge.node_id not in gone]
        if len(children) < len(node.children):
            names = [edge.local_name for edge in node.children]
            is_compacted = number in lists and names == list(map(str, range(len(names))))
            _replace_items(node.children, children)
            for position, edge in enumerate(node.children if is_compacted else ()):
                edge.local_name = str(position)
        slots = [
            slot
            for slot in node.slot_variables
            if gone.isdisjoint((slot.slot_variable_node_id, slot.original_variable_node_id))
        ]
        _replace_items(node.slot_variables, slots)


def _replace_items(repeated: Message, items: list[Message]) -> None:
    copies = [type(item).FromString(item.SerializeToString()) for item in items]
    del repeated[:]
    repeated.extend(copies)


def _paths(objects: Message) -> dict[int, str]:
    """Return the shortest path of attributes to each object."""
    paths, pending = {0: ""}, [0]
    for number in pending:
        for edge in objects.nodes[number].children:
            if edge.node_id not in paths and 0 <= edge.node_id < len(objects.nodes):
                paths[edge.node_id] = f"{paths[number]}.{edge.local_name}".removeprefix(".")
                pending.append(edge.node_id)
    return paths


def corresponding_keys(own: Checkpoint, other: Checkpoint) -> dict[str, str]:
    """Return, for keys of one object-based checkpoint, the other's key for the same variable.

    The other may hold the objects one level down, as `tf.train.Checkpoint(model=model)` does.
    """
    ours, theirs = own.object_graph(), other.object_graph()
    if ours is None or theirs is None or not (ours.nodes and theirs.nodes):
        return {}
    roots = dict.fromkeys([0, *(edge.node_id for edge in theirs.nodes[0].children)])
    found = [dict(_key_pairs(ours, theirs, root)) for root in roots]
    best = max(found, key=len)
    # Two children that fit equally well, such as a model and its moving average, are ambiguous.
    rivals = [each for each in found if len(each) == len(best) and each != best]
    return {} if rivals and best is not found[0] else best


def _key_pairs(ours: Message, theirs: Message, root: int) -> Iterator[tuple[str, str]]:
    for own, other in object_graph.match_objects(ours, theirs, root, whole_lists=True).items():
        keys = {each.name: each.checkpoint_key for each in theirs.nodes[other].attributes}
        for attribute in ours.nodes[own].attributes:
            if attribute.name in keys:
                yield attribute.checkpoint_key, keys[attribute.name]
