"""Every name by which the rest of a `MetaGraphDef` reaches into its graph.

One enumeration serves to protect those names from passes, to verify them and to rename them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from google.protobuf.message import DecodeError

from tfg_ir.bundle.signatures import name_fields
from tfg_ir.dialect.references import Holder, Reference, Role
from tfg_ir.errors import FormatError
from tfg_ir.proto import Message, message
from tfg_ir.proto.wire import DELIMITED, Buffer, scan

GRADIENT_CONTEXTS = ("cond_context", "while_context")
"""The collections that name every node of each branch and loop."""


def references(meta: Message) -> Iterator[Reference]:
    """Yield the references of a `MetaGraphDef`, in a fixed order. Rewrite each before asking for
    the next."""
    for key in sorted(meta.signature_def):
        signature = meta.signature_def[key]
        for side, role in (("input", Role.FED), ("output", Role.FETCHED)):
            infos = getattr(signature, f"{side}s")
            for name in sorted(infos):
                found = _tensor_info(infos[name], role, f"{side} {name!r} of signature {key!r}")
                yield from (each._replace(holder=Holder.SIGNATURE) for each in found)
    yield from _saver(meta.saver_def, "the saver")
    for asset in meta.asset_file_def:
        yield from _asset(asset, f"asset {asset.filename!r}")
    for key in sorted(meta.collection_def):
        holder = Holder.GRADIENT_CONTEXT if key in GRADIENT_CONTEXTS else Holder.OTHER
        for each in _collection(key, meta.collection_def[key]):
            yield each._replace(holder=holder)
    for each in _object_graph(meta.object_graph_def):
        yield each._replace(holder=Holder.OBJECT_GRAPH)
    yield from _any(meta.meta_info_def.any_info, "the metagraph's any_info")
    for name in sorted(meta.meta_info_def.function_aliases):
        yield Reference(name, Role.GUESSED, "a function alias")


def _fields(proto: Message, names: str, role: Role, place: str) -> Iterator[Reference]:
    """Yield the names in fields that hold a string or a list of them."""
    for field in names.split():
        value = getattr(proto, field)
        if not isinstance(value, str):
            for index, item in enumerate(list(value)):
                yield Reference(item, role, place, partial(value.__setitem__, index))
        elif value:
            yield Reference(value, role, place, partial(setattr, proto, field))


def _tensor_info(info: Message, role: Role, place: str) -> Iterator[Reference]:
    for proto, field in name_fields(info):
        yield from _fields(proto, field, role, place)


def _saver(saver: Message, place: str) -> Iterator[Reference]:
    yield from _fields(saver, "filename_tensor_name", Role.FED, place)
    yield from _fields(saver, "save_tensor_name restore_op_name", Role.FETCHED, place)


def _asset(asset: Message, place: str) -> Iterator[Reference]:
    return _tensor_info(asset.tensor_info, Role.FED, place)


def _variable(variable: Message, place: str) -> Iterator[Reference]:
    names = "variable_name initial_value_name initializer_name snapshot_name"
    return _fields(variable, names, Role.FETCHED, place)


def _queue_runner(runner: Message, place: str) -> Iterator[Reference]:
    names = "queue_name enqueue_op_name close_op_name cancel_op_name"
    return _fields(runner, names, Role.FETCHED, place)


_CONTEXT_FIELDS = {
    "CondContextDef": "pred_name pivot_name",
    "WhileContextDef": "pivot_name pivot_for_pred_name pivot_for_body_name loop_exit_names "
    "loop_enter_names maximum_iterations_name",
}


def _context(context: Message, place: str) -> Iterator[Reference]:
    yield from _fields(context, _CONTEXT_FIELDS[context.DESCRIPTOR.name], Role.FETCHED, place)
    yield from _fields(context.values_def, "values", Role.FETCHED, place)
    external = context.values_def.external_values
    for key in sorted(external):
        yield Reference(external[key], Role.FETCHED, place, partial(external.__setitem__, key))
    before = dict(external)
    keys = {key: key for key in sorted(before)}
    for key in list(keys):
        yield Reference(key, Role.FETCHED, place, partial(keys.__setitem__, key))
    if any(old != new for old, new in keys.items()):
        external.clear()
        external.update({keys[key]: value for key, value in before.items()})
    for nested in context.nested_contexts:
        if kind := nested.WhichOneof("ctxt"):
            yield from _context(getattr(nested, kind), place)


_READERS: dict[str, Callable[[Message, str], Iterator[Reference]]] = {
    "AssetFileDef": _asset,
    "CondContextDef": _context,
    "QueueRunnerDef": _queue_runner,
    "SaverDef": _saver,
    "VariableDef": _variable,
    "WhileContextDef": _context,
}
_MESSAGE_BY_COLLECTION = {
    "cond_context": "CondContextDef",
    "while_context": "WhileContextDef",
    "queue_runners": "QueueRunnerDef",
    "savers": "SaverDef",
    "global_step": "VariableDef",
    "variables": "VariableDef",
    **{
        f"{kind}_variables": "VariableDef"
        for kind in ("local", "metric", "model", "moving_average", "trainable")
    },
}
VARIABLE_COLLECTIONS = [
    key for key, kind in _MESSAGE_BY_COLLECTION.items() if kind == "VariableDef"
]
# Nobody feeds what TensorFlow lists in these. The user's own collections often list the inputs.
_NEVER_FED = frozenset(
    """activations biases eval_step global_step_read_op_cache init_op iterators legacy_init_op
    local_init_op losses ready_for_local_init_op ready_op regularization_losses saveable_objects
    saved_model_main_op saved_model_train_op summaries summary_op table_initializer train_op
    update_ops weights""".split()  # noqa: SIM905
).union(_MESSAGE_BY_COLLECTION)


def _collection(key: str, collection: Message) -> Iterator[Reference]:
    place = f"collection {key!r}"
    role = Role.FETCHED if key in _NEVER_FED else Role.FED
    yield from _fields(collection.node_list, "value", role, place)
    values = collection.bytes_list.value
    for index, data in enumerate(list(values)):
        store = partial(values.__setitem__, index)
        yield from _serialized(data, _MESSAGE_BY_COLLECTION.get(key, ""), place, store)
    for packed in collection.any_list.value:
        yield from _any(packed, place)


def drop_gradient_contexts(meta: Message, is_gone: Callable[[str], bool]) -> None:
    """Drop the record of each branch and loop that names a node which is gone."""
    drop_records(meta, is_gone, GRADIENT_CONTEXTS)


def drop_records(
    meta: Message, is_gone: Callable[[str], bool], keys: Iterable[str] = _MESSAGE_BY_COLLECTION
) -> None:
    """Drop each message of these collections, such as a variable's, that names a node which is
    gone."""
    for key in (key for key in keys if key in meta.collection_def):
        values, kind = meta.collection_def[key].bytes_list.value, _MESSAGE_BY_COLLECTION[key]
        if not values:  # it is a list of nodes
            continue
        values[:] = [
            data
            for data in values
            if not any(is_gone(each.node) for each in _serialized(data, kind, key, lambda _: None))
        ]
        if not values:
            del meta.collection_def[key]


def _any(packed: Message, place: str) -> Iterator[Reference]:
    name = packed.type_url.rpartition("/tensorflow.")[2]
    return _serialized(packed.value, name, place, partial(setattr, packed, "value"))


def _serialized(
    data: bytes, message_name: str, place: str, store: Callable[[bytes], None]
) -> Iterator[Reference]:
    """Yield the references in a serialized message, which is stored again if a name changes."""
    proto = None
    if message_name in _READERS:
        with suppress(DecodeError, UnicodeDecodeError):
            proto = message(message_name).FromString(data)
    if proto is None:
        yield from _guesses(data, place, store)
        return
    before = proto.SerializeToString(deterministic=True)
    yield from _READERS[message_name](proto, place)
    if (after := proto.SerializeToString(deterministic=True)) != before:
        store(after)


_WORD = re.compile(rb"[\w.][\w./>-]*(?::\d+)?")
_GUESSED_DEPTH = 8


def _guesses(data: bytes, place: str, store: Callable[[bytes], None]) -> Iterator[Reference]:
    """Yield possible references in unknown bytes, which may be a name, JSON, a pickle or a message
    of the user's own."""
    if _WORD.fullmatch(data):
        yield Reference(data.decode(), Role.GUESSED, place, lambda name: store(name.encode()))
        return
    # In a message, the bytes of a length or a tag can pass for letters of the name beside them.
    words = [*_WORD.findall(data), *_strings(data, _GUESSED_DEPTH)]
    for word in dict.fromkeys(words):
        yield Reference(word.decode(), Role.GUESSED, place)


def _strings(data: Buffer, depth: int) -> Iterable[bytes]:
    with suppress(FormatError):
        for field in scan(data):
            if field.wire_type != DELIMITED:
                continue
            if _WORD.fullmatch(field.payload):
                yield bytes(field.payload)
            elif depth:
                yield from _strings(field.payload, depth - 1)


def _object_graph(objects: Message) -> Iterator[Reference]:
    place = "the object graph"
    for name in sorted(objects.concrete_functions):
        yield Reference(name, Role.CALLED, place)
    # Saveables and resources point at other objects, whose functions are visited with those.
    for saved in objects.nodes:
        kind = saved.WhichOneof("kind")
        if kind == "function":
            yield from _fields(saved.function, "concrete_functions", Role.CALLED, place)
        elif kind == "bare_concrete_function":
            bare = saved.bare_concrete_function
            yield from _fields(bare, "concrete_function_name", Role.CALLED, place)
        elif kind == "constant":
            yield from _fields(saved.constant, "operation", Role.FETCHED, place)
        elif kind == "captured_tensor":
            captured = saved.captured_tensor
            yield from _fields(captured, "concrete_function", Role.CALLED, place)
            for reference in _fields(captured, "name", Role.CAPTURED, place):
                yield reference._replace(function=captured.concrete_function)
