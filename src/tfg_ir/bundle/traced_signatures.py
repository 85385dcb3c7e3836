"""Writing signatures into an object graph.

No object ever changes its number, since `keras_metadata.pb` refers to objects by number. One that
falls out of use becomes an empty object, whose place a new one may take.
"""

from __future__ import annotations

import keyword
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tfg_ir.bundle import object_graph
from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.bundle.object_graph import Capture
from tfg_ir.bundle.signatures import decode_tensor_info, part_names
from tfg_ir.codec.types import encode_shape
from tfg_ir.ir.types import Shape
from tfg_ir.proto import Message, message

_EMPTY_OBJECT = "_generic_user_object"


class NewSignature(NamedTuple):
    """A function that takes a signature's inputs and then captures, and returns its outputs."""

    function: str
    key: str
    """The signature of the main graph that it stands for."""
    shapes: Mapping[str, Shape]
    """What it accepts for the inputs that are plain tensors, by key."""
    captures: Sequence[Capture]
    """A constant that is no object yet has a negative number."""


def in_calling_order(keys: Iterable[str]) -> list[str]:
    """Return the keys of a signature's inputs in the order in which TensorFlow passes them."""
    return sorted(sorted(keys), key=_parameter_name)


def _parameter_name(key: str) -> str:
    """Return the name that TensorFlow gives to the Python parameter for a key."""
    name = "".join(letter if letter.isalnum() else "_" for letter in key)
    return name if name[:1].isalpha() else f"arg_{name}"


def is_written(metagraph: MetaGraph, number: int, new: NewSignature) -> bool:
    """Return whether an object says just what `set_traced_signatures` would write for `new`."""
    objects = metagraph.proto.object_graph_def
    bare = objects.nodes[number].bare_concrete_function
    wanted = _concrete_function(metagraph, new, [capture.number for capture in new.captures])
    return bool(
        bare == _bare_function(metagraph, new)
        and objects.concrete_functions[new.function] == wanted
    )


def set_traced_signatures(
    metagraph: MetaGraph, signatures: Mapping[str, int | NewSignature]
) -> tuple[list[str], list[str]]:
    """Make these the signatures of the object graph. A number stands for one that it has already.

    Returns the functions, and the constants of the main graph, that it has ceased to name.
    """
    objects = metagraph.edit_proto().object_graph_def
    holder = _signature_map(objects)
    old = {child.local_name: child.node_id for child in holder.children}
    numbers, vacant = {}, _vacant(objects)
    constants = object_graph.constant_nodes(metagraph)
    for key, given in signatures.items():
        if isinstance(given, int):
            numbers[key] = given
            continue
        for capture in given.captures:
            if capture.number < 0 and capture.node not in constants:
                constants[capture.node] = next(vacant)
                objects.nodes[constants[capture.node]].constant.operation = capture.node
        bound = [constants[c.node] if c.number < 0 else c.number for c in given.captures]
        objects.concrete_functions[given.function].CopyFrom(
            _concrete_function(metagraph, given, bound)
        )
        numbers[key] = next(vacant)
        saved = objects.nodes[numbers[key]]
        saved.bare_concrete_function.CopyFrom(_bare_function(metagraph, given))
        if 0 <= old.get(key, -1) < len(objects.nodes):  # the checkpoint lists these children too
            saved.children.extend(objects.nodes[old[key]].children)
    del holder.children[:]
    for key in sorted(numbers):
        holder.children.add(local_name=key, node_id=numbers[key])
    return _release(objects, set(old.values()))


def _signature_map(objects: Message) -> Message:
    holder = object_graph.signature_map(objects)
    if holder is None:
        objects.nodes[0].children.add(local_name="signatures", node_id=len(objects.nodes))
        holder = objects.nodes.add()
        make_user_object(holder, "signature_map")
    return holder


def make_user_object(saved: Message, identifier: str = _EMPTY_OBJECT) -> None:
    """Replace an object with one that has no children and no attributes."""
    saved.Clear()
    saved.user_object.identifier = identifier
    saved.user_object.version.producer = saved.user_object.version.min_consumer = 1


def _in_use(objects: Message) -> set[int]:
    """Return the root and each object that another object or a function refers to."""
    used = {0, *(n for traced in objects.concrete_functions.values() for n in traced.bound_inputs)}
    for saved in objects.nodes:
        used.update(edge.node_id for edge in (*saved.children, *saved.dependencies))
        for saveable in saved.saveable_objects.values():
            used.update((saveable.save_function, saveable.restore_function))
    return used


def _vacant(objects: Message) -> Iterator[int]:
    """Yield the numbers of objects that may be overwritten, adding objects once those run out."""
    used = _in_use(objects)
    yield from [
        number
        for number, saved in enumerate(objects.nodes)
        if saved.user_object.identifier == _EMPTY_OBJECT and not (number in used or saved.children)
    ]
    while True:
        objects.nodes.add()
        yield len(objects.nodes) - 1


def _release(objects: Message, numbers: set[int]) -> tuple[list[str], list[str]]:
    """Empty the signatures among these objects that nothing refers to, and then the constants that
    only they captured. Returns the names of their functions and of their nodes."""
    functions, captured = set[str](), set[int]()
    for saved in _unused(objects, numbers, "bare_concrete_function"):
        functions.add(saved.bare_concrete_function.concrete_function_name)
        make_user_object(saved)
    for saved in objects.nodes:
        functions.difference_update(saved.function.concrete_functions)
        functions.discard(saved.bare_concrete_function.concrete_function_name)
        functions.discard(saved.captured_tensor.concrete_function)
    for name in functions.intersection(objects.concrete_functions):
        captured.update(objects.concrete_functions[name].bound_inputs)
        del objects.concrete_functions[name]
    nodes = []
    for saved in _unused(objects, captured, "constant"):
        nodes.append(saved.constant.operation)
        make_user_object(saved)
    return sorted(functions), nodes


def _unused(objects: Message, numbers: set[int], kind: str) -> list[Message]:
    unused = numbers - _in_use(objects)
    return [saved for n, saved in enumerate(objects.nodes) if n in unused and saved.HasField(kind)]


def _bare_function(metagraph: MetaGraph, new: NewSignature) -> Message:
    inputs = metagraph.proto.signature_def[new.key].inputs
    keywords = [
        f"{key}_{part}" if part else key
        for key in in_calling_order(inputs)
        for part in part_names(inputs[key])
    ]
    return message("SavedBareConcreteFunction")(
        concrete_function_name=new.function,
        argument_keywords=keywords,
        allowed_positional_arguments=int(len(keywords) == 1),
    )


def _concrete_function(metagraph: MetaGraph, new: NewSignature, bound: Sequence[int]) -> Message:
    signature = metagraph.proto.signature_def[new.key]
    traced, inputs = message("SavedConcreteFunction")(bound_inputs=bound), signature.inputs
    groups = traced.canonicalized_input_signature.tuple_value.values
    by_position, by_keyword = groups.add().tuple_value, groups.add().dict_value
    by_position.SetInParent()
    by_keyword.SetInParent()
    # A parameter such as `class` would keep the whole model from loading. Without parameter
    # names, TensorFlow finds the arguments by their `argument_keywords`.
    names = {_parameter_name(key) for key in inputs if key}
    legal = [name for name in names if name.isidentifier() and not keyword.iskeyword(name)]
    for key in in_calling_order(inputs):
        spec = by_keyword.fields[key] if len(legal) == len(inputs) else by_position.values.add()
        _describe(
            spec, key, inputs[key], new.shapes.get(key, decode_tensor_info(inputs[key]).shape)
        )
    traced.output_signature.dict_value.SetInParent()
    for key, info in signature.outputs.items():
        spec = traced.output_signature.dict_value.fields[key]
        _describe(spec, key, info, decode_tensor_info(info).shape)
    return traced


def _describe(value: Message, key: str, info: Message, shape: Shape) -> None:
    """Make a `StructuredValue` the spec of what a `TensorInfo` describes."""
    if info.HasField("composite_tensor"):
        value.type_spec_value.CopyFrom(info.composite_tensor.type_spec)
        return
    if info.HasField("coo_sparse"):
        spec = value.type_spec_value
        spec.type_spec_class, spec.type_spec_class_name = "SPARSE_TENSOR_SPEC", "SparseTensorSpec"
        spec.num_flat_components = len(part_names(info))
        sizes = spec.type_state.tuple_value.values.add().tensor_shape_value
        spec.type_state.tuple_value.values.add(tensor_dtype_value=info.dtype)
    else:
        value.tensor_spec_value.name, value.tensor_spec_value.dtype = key, info.dtype
        sizes = value.tensor_spec_value.shape
    sizes.SetInParent()
    sizes.MergeFromString(encode_shape(shape))
