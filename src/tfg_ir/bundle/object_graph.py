"""The graph of objects that `tf.saved_model.load` builds a model of TensorFlow 2 from."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from tfg_ir.analysis.effects import is_handle
from tfg_ir.analysis.initializers import is_source
from tfg_ir.bundle import loader
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.codec.types import decode_shape
from tfg_ir.dialect.resources import ResourceKey, resource_key
from tfg_ir.dialect.symbols import called_function
from tfg_ir.formats.checkpoint import Checkpoint
from tfg_ir.ir.attributes import StringAttr
from tfg_ir.ir.types import Shape
from tfg_ir.proto import Message

EXTRACTED = "__inference_signature_of_main_graph"
"""How the name of a function starts that was made of a signature's nodes in the main graph."""
USER_NAME = "tf._user_specified_name"
"""On an argument. For a resource that an extracted function captures, it is that one's name."""

_VALUE = "VARIABLE_VALUE"
_HOOKS = ("_create_resource", "_initialize", "_destroy_resource", "_restore_from_tensors")


class TracedSignature(NamedTuple):
    """A signature as `tf.saved_model.load` has it."""

    number: int
    function: str
    inputs: list[str]
    """The key of each argument, in order."""
    outputs: list[str]
    """The keys of the results, in order."""
    shapes: dict[str, Shape]
    """What it accepts for the inputs that are plain tensors."""

    @property
    def is_extracted(self) -> bool:
        return self.function.startswith(EXTRACTED)


class Capture(NamedTuple):
    """An object that is passed to a function after its arguments."""

    number: int
    kind: str
    """`variable`, `constant`, `asset`, `resource` or another of `SavedObject`'s."""
    node: str
    """For a constant, the node of the main graph that has its value."""


def has_objects(metagraph: MetaGraph) -> bool:
    return bool(metagraph.proto.object_graph_def.nodes)


def signature_map(objects: Message) -> Message | None:
    """Return the object whose children are the signatures."""
    return _children(objects, objects.nodes[0]).get("signatures") if objects.nodes else None


def root_functions(metagraph: MetaGraph) -> list[str]:
    """Return the names of the functions that are attributes of the loaded model, sorted."""
    objects = metagraph.proto.object_graph_def
    children = _children(objects, objects.nodes[0]).items()
    return sorted(name for name, saved in children if saved.function.concrete_functions)


def traced_signatures(metagraph: MetaGraph) -> dict[str, TracedSignature]:
    """Return the signatures of the object graph, by key."""
    objects, found = metagraph.proto.object_graph_def, {}
    holder = signature_map(objects)
    for child in holder.children if holder is not None else ():
        if not 0 <= child.node_id < len(objects.nodes):
            continue
        bare = objects.nodes[child.node_id].bare_concrete_function
        if bare.concrete_function_name in objects.concrete_functions:
            traced = objects.concrete_functions[bare.concrete_function_name]
            found[child.local_name] = TracedSignature(
                child.node_id,
                bare.concrete_function_name,
                list(bare.argument_keywords),
                sorted(traced.output_signature.dict_value.fields),
                dict(_input_shapes(traced.canonicalized_input_signature)),
            )
    return found


def _children(objects: Message, saved: Message) -> dict[str, Message]:
    nodes = objects.nodes
    return {c.local_name: nodes[c.node_id] for c in saved.children if 0 <= c.node_id < len(nodes)}


def _input_shapes(arguments: Message) -> Iterator[tuple[str, Shape]]:
    for group in arguments.tuple_value.values:  # by position, and by keyword
        for value in (*group.tuple_value.values, *group.dict_value.fields.values()):
            if value.HasField("tensor_spec_value"):
                yield value.tensor_spec_value.name, decode_shape(value.tensor_spec_value.shape)


def captures(metagraph: MetaGraph, function: str) -> list[Capture]:
    """Return what the object graph passes to one of its functions."""
    objects = metagraph.proto.object_graph_def
    if function not in objects.concrete_functions:
        return []
    numbers = objects.concrete_functions[function].bound_inputs
    return [capture(metagraph, number) for number in numbers]


def capture(metagraph: MetaGraph, number: int) -> Capture:
    objects = metagraph.proto.object_graph_def
    if not 0 <= number < len(objects.nodes):
        return Capture(number, "", "")
    saved = objects.nodes[number]
    return Capture(number, saved.WhichOneof("kind") or "", saved.constant.operation)


def asset_capture(metagraph: MetaGraph, filename: str) -> Capture | None:
    """Return the object that stands for the path of a file in `assets/`."""
    files = dict(enumerate(asset.filename for asset in metagraph.proto.asset_file_def))
    for number, saved in enumerate(metagraph.proto.object_graph_def.nodes):
        if saved.HasField("asset") and files.get(saved.asset.asset_file_def_index) == filename:
            return capture(metagraph, number)
    return None


def constant_nodes(metagraph: MetaGraph) -> dict[str, int]:
    """Return the nodes of the main graph from whose `value` the object graph takes a constant,
    each with the number of that object."""
    nodes = enumerate(metagraph.proto.object_graph_def.nodes)
    return {saved.constant.operation: n for n, saved in nodes if saved.HasField("constant")}


def initializer_functions(metagraph: MetaGraph) -> list[str]:
    """Return the functions with which `tf.saved_model.load` fills tables and other resources."""
    objects = metagraph.proto.object_graph_def
    resources = (saved for saved in objects.nodes if saved.HasField("resource"))
    hooks = (_children(objects, saved).get("_initialize") for saved in resources)
    return [name for hook in hooks if hook is not None for name in hook.function.concrete_functions]


def drop_object_graph(metagraph: MetaGraph) -> None:
    """Make `tf.saved_model.load` run the main graph, as the other loaders do."""
    proto = metagraph.edit_proto()
    proto.ClearField("object_graph_def")
    proto.meta_info_def.ClearField("function_aliases")
    loader.declare_init_in_collection(metagraph)


def variable_keys(metagraph: MetaGraph, checkpoint: Checkpoint) -> dict[int, str]:
    """Return the checkpoint key of each variable of the object graph, by its number."""
    objects = metagraph.proto.object_graph_def
    stored = checkpoint.object_graph() if objects.nodes else None
    return {} if stored is None else _match(objects, stored)


def bound_objects(metagraph: MetaGraph) -> dict[ResourceKey, int]:
    """Return the number of the object that each resource of the main graph is passed as, to a
    function of the object graph."""
    traced, found = metagraph.proto.object_graph_def.concrete_functions, {}
    resources = {op: resource_key(op) for op in metagraph.graph if is_source(op)} if traced else {}
    by_name = {key.name: key for key in resources.values()}
    for function in metagraph.module.functions:
        if function.name.startswith(EXTRACTED) and function.name in traced:
            arguments = list(zip(function.arguments, function.argument_attributes))
            bound = traced[function.name].bound_inputs
            for (argument, attributes), number in zip(reversed(arguments), reversed(bound)):
                name = attributes.typed(USER_NAME, StringAttr)
                if name is not None and name.value in by_name and is_handle(argument):
                    found[by_name[name.value]] = number
    for op in metagraph.graph:
        callee = called_function(op, metagraph.module)
        if callee is not None and callee.name in traced:
            for value, number in zip(
                reversed(op.inputs), reversed(traced[callee.name].bound_inputs)
            ):
                if value.op is not None and value.op in resources:
                    found[resources[value.op]] = number
    return found


def keys_by_object(metagraph: MetaGraph, checkpoint: Checkpoint) -> dict[ResourceKey, str]:
    """Return the checkpoint key of each variable that the SavedModel's object graph binds to a
    call."""
    keys = variable_keys(metagraph, checkpoint)
    bound = bound_objects(metagraph) if keys else {}
    return {resource: keys[number] for resource, number in bound.items() if number in keys}


def _match(objects: Message, stored: Message) -> dict[int, str]:
    """Return the checkpoint key of each object that is a variable."""
    return {
        ours: attribute.checkpoint_key
        for ours, theirs in match_objects(objects, stored).items()
        for attribute in stored.nodes[theirs].attributes
        if attribute.name == _VALUE
    }


def match_objects(
    objects: Message, other: Message, root: int = 0, *, whole_lists: bool = False
) -> dict[int, int]:
    """Return, for each object, the one in `other` to which the same path of attribute names leads
    from `root`. With `whole_lists`, items correspond only in lists of the same length."""
    found, seen, pending = {}, {0}, deque([(0, root)])
    while pending:
        ours, theirs = pending.popleft()
        if not (0 <= ours < len(objects.nodes) and 0 <= theirs < len(other.nodes)):
            continue
        found[ours], own = theirs, objects.nodes[ours].children
        children = {child.local_name: child.node_id for child in other.nodes[theirs].children}
        if whole_lists and len(own) != len(children) and all(map(str.isdigit, children)):
            continue
        for child in own:
            if child.local_name in children and child.node_id not in seen:
                seen.add(child.node_id)
                pending.append((child.node_id, children[child.local_name]))
    # An optimizer's slots are nobody's children. Each belongs to a variable, and has a name.
    for ours, theirs in list(found.items()):
        slots = {
            (slot.original_variable_node_id, slot.slot_name): slot.slot_variable_node_id
            for slot in other.nodes[theirs].slot_variables
        }
        for slot in objects.nodes[ours].slot_variables:
            number = slots.get((found.get(slot.original_variable_node_id), slot.slot_name), -1)
            own_number = slot.slot_variable_node_id
            if 0 <= number < len(other.nodes) and 0 <= own_number < len(objects.nodes):
                found.setdefault(own_number, number)
    return found


def keys_by_name(checkpoint: Checkpoint) -> dict[str, str]:
    """Return the checkpoint key for each variable name that an object-based checkpoint records
    once."""
    stored = checkpoint.object_graph()
    attributes = [
        attribute for node in (stored.nodes if stored else ()) for attribute in node.attributes
    ]
    counts = Counter(attribute.full_name for attribute in attributes)
    return {a.full_name: a.checkpoint_key for a in attributes if counts[a.full_name] == 1}


def loading_functions(metagraph: MetaGraph) -> Iterator[str]:
    """Yield the functions that `tf.saved_model.load` calls to make, fill and restore objects."""
    objects = metagraph.proto.object_graph_def
    for saved in objects.nodes:
        numbers = [child.node_id for child in saved.children if child.local_name in _HOOKS]
        numbers += [saveable.restore_function for saveable in saved.saveable_objects.values()]
        for number in numbers:
            if 0 <= number < len(objects.nodes):
                hook = objects.nodes[number]
                yield from hook.function.concrete_functions
                yield hook.bare_concrete_function.concrete_function_name


def keras_metadata(metagraph: MetaGraph) -> str:
    """Return the configurations that Keras keeps in the object graph, joined."""
    return "".join(node.user_object.metadata for node in metagraph.proto.object_graph_def.nodes)
