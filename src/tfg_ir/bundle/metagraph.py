"""A graph, with what a `MetaGraphDef` says about it."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

from tfg_ir.bundle.references import drop_gradient_contexts, references
from tfg_ir.bundle.signatures import (
    Signature,
    decode_signature,
    decode_tensor_info,
    set_type,
    tensor_infos,
)
from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.graphs import Graph, Module
from tfg_ir.dialect.names import node_name, split_tensor_name
from tfg_ir.dialect.references import Holder, Reference, Role
from tfg_ir.dialect.symbols import symbols_in
from tfg_ir.errors import EditError, NotFoundError
from tfg_ir.formats.contents import StoredMetaGraph
from tfg_ir.formats.saved_model.messages import BOOKKEEPING_SIGNATURES, INIT_OP_SIGNATURE
from tfg_ir.ir.attributes import SymbolRefAttr
from tfg_ir.ir.traversal import clone
from tfg_ir.ir.types import DType, Shape
from tfg_ir.proto import Message, message

SERVE = "serve"


class Saver(NamedTuple):
    """The names in a `SaverDef`; each is empty if the model has none."""

    restore_op: str
    filename_tensor: str
    save_tensor: str


@dataclass(eq=False)
class MetaGraph(StoredMetaGraph):
    """A graph with its tags, signatures, saver and collections, which follow edits to it."""

    def __post_init__(self) -> None:
        self._index: dict[tuple[str, str], list[Reference]] | None = None
        if self.registry.is_blank:
            self.registry = self.module.registry
        self.module.registry = self.registry
        self.module.attach(self)

    @property
    def graph(self) -> Graph:
        graph = self.module.graph
        if graph is None:
            raise NotFoundError("the model has functions but no graph")
        return graph

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(self.proto.meta_info_def.tags)

    @property
    def signatures(self) -> dict[str, Signature]:
        """By key, including `__saved_model_init_op`. Changing the result changes nothing."""
        protos = self.proto.signature_def
        return {key: decode_signature(protos[key]) for key in sorted(protos)}

    @property
    def callable_signatures(self) -> dict[str, Signature]:
        """The signatures without those that only name the init op or the train op."""
        return {key: s for key, s in self.signatures.items() if key not in BOOKKEEPING_SIGNATURES}

    @property
    def output_names(self) -> list[str]:
        """The tensors that any of the callable signatures fetches."""
        infos = (info for s in self.callable_signatures.values() for info in s.outputs.values())
        return list(dict.fromkeys(name for info in infos for name in info.tensors))

    @property
    def saver(self) -> Saver:
        saver = self.proto.saver_def
        return Saver(saver.restore_op_name, saver.filename_tensor_name, saver.save_tensor_name)

    @property
    def tensorflow_version(self) -> str:
        return str(self.proto.meta_info_def.tensorflow_version)

    @property
    def has_object_graph(self) -> bool:
        return bool(self.proto.HasField("object_graph_def"))

    @property
    def has_traced_functions(self) -> bool:
        return bool(self.proto.object_graph_def.concrete_functions)

    @property
    def has_collections(self) -> bool:
        return bool(self.proto.collection_def)

    def listed_in(self, collection: str) -> list[str]:
        """Return the names of nodes and tensors in a collection."""
        collections = self.proto.collection_def
        return list(collections[collection].node_list.value) if collection in collections else []

    def copy(self) -> MetaGraph:
        """Return a copy that shares nothing that can change. Weights are not copied."""
        return self.with_module(cast(Module, clone(self.module)))

    def with_module(self, module: Module) -> MetaGraph:
        proto = message("MetaGraphDef")()
        proto.CopyFrom(self.proto)
        return replace(self, module=module, proto=proto)

    def for_serving(self, module: Module) -> MetaGraph:
        """Return a metagraph of another module, with only this one's tags, version and ops."""
        proto, info = message("MetaGraphDef")(), self.proto.meta_info_def
        proto.meta_info_def.tags.extend(self.tags if self.proto.signature_def else [SERVE])
        proto.meta_info_def.tensorflow_version = info.tensorflow_version
        proto.meta_info_def.stripped_default_attrs = info.stripped_default_attrs
        proto.meta_info_def.stripped_op_list.CopyFrom(info.stripped_op_list)
        return MetaGraph(module, proto, self.registry, self.original_ops)

    # What it names

    def references_to(self, function: str, node: str) -> Sequence[Reference]:
        if self._index is None:
            self._index = {}
            for found in self.references():
                if found.role is not Role.CALLED:
                    bare = found._replace(rewrite=None)
                    self._index.setdefault((found.function, found.node), []).append(bare)
        return self._index.get((function, node), ())

    def references(self) -> Iterator[Reference]:
        """Yield every name by which the model reaches into its graph and functions from outside."""
        yield from references(self.proto)
        # Without a metagraph to load it for training, a gradient lives and dies with its function.
        if self.proto.ListFields():
            for name in _gradient_functions(self.module):
                yield Reference(name, Role.CALLED, "the library's list of gradients")

    def boundary(self) -> Boundary:
        """Return what a transformation must leave working. Whatever may be fed may be fetched
        too."""
        boundary, graph = Boundary(), self.module.graph
        for reference in self.references():
            role, node = reference.role, reference.node
            if role is Role.GUESSED:
                if self.module.function(reference.name):
                    boundary.functions.add(reference.name)
                if graph is None or node not in graph:
                    continue
            if role is Role.CALLED:
                boundary.functions.add(reference.name)
            elif role is Role.CAPTURED:
                boundary.function_nodes.add((reference.function, node))
            else:
                if reference.holder is not Holder.GRADIENT_CONTEXT:
                    boundary.for_gradients.discard(node)
                elif node not in boundary.outputs:
                    boundary.for_gradients.add(node)
                boundary.outputs.add(node)
                if role is not Role.FETCHED:
                    boundary.inputs.add(node)
        return boundary

    # Changes

    def edit_proto(self) -> Message:
        """Return the `MetaGraphDef`, for a change to what it names."""
        self._index = None
        return self.proto

    def rename_nodes(self, function: str, names: Mapping[str, str]) -> list[str]:
        """Make all references to nodes of a graph follow their new names, all at once.

        The graph itself is not touched. Returns a note for each place of unknown meaning that
        seems to mention an old name and was left as it is.
        """
        notes: dict[str, None] = {}
        if not any(self.references_to(function, old) for old in names):
            return []
        for reference in references(self.edit_proto()):
            old = reference.node
            if old not in names or reference.role is Role.CALLED or reference.function != function:
                continue
            if reference.rewrite is None:
                notes[f"{reference.place} may still mention {old!r}"] = None
            else:
                before, _, after = reference.name.partition(old)
                reference.rewrite(before + names[old] + after)
        return list(notes)

    def redirect_outputs(self, old: str, new: str) -> None:
        for signature in self.edit_proto().signature_def.values():
            for info in signature.outputs.values():
                if split_tensor_name(info.name) == split_tensor_name(old):
                    info.name = new

    def describe_tensor(
        self, name: str, dtype: DType | None, shape: Callable[[Shape], Shape]
    ) -> None:
        for info in (i for s in self.proto.signature_def.values() for i in tensor_infos(s)):
            if split_tensor_name(info.name) == split_tensor_name(name):
                old = decode_tensor_info(info)
                new = dtype or old.dtype, shape(old.shape)
                if (new[0] and new[0].base, new[1]) != (old.dtype and old.dtype.base, old.shape):
                    set_type(info, *new)

    def rename_keys(self, signature: str, names: Mapping[str, str]) -> None:
        """Give inputs and outputs of a signature other keys, all at once."""
        proto = self.edit_proto().signature_def[signature]
        if not all(names.values()):
            raise EditError("the key of an input or an output cannot be empty")
        for side in (proto.inputs, proto.outputs, proto.defaults):
            _rekey(side, names)

    def rename_signatures(self, names: Mapping[str, str | None]) -> None:
        """Give signatures other keys, all at once. One whose new key is `None` is dropped."""
        _rekey(self.edit_proto().signature_def, names)

    def drop_input(self, node: str) -> None:
        """Take a node out of the inputs of every signature."""
        for signature in self.edit_proto().signature_def.values():
            for key in list(signature.inputs):
                if node_name(signature.inputs[key].name) == node:
                    _rekey(signature.inputs, {key: None})
                    _rekey(signature.defaults, {key: None})

    def drop_signatures(self) -> None:
        """Drop every signature but the init op's."""
        signatures = self.edit_proto().signature_def
        for key in [key for key in signatures if key != INIT_OP_SIGNATURE]:
            del signatures[key]

    def drop_collections(self, keys: Iterable[str]) -> list[str]:
        """Drop these collections, and return the keys of those that were there."""
        collections = self.edit_proto().collection_def
        present = [key for key in keys if key in collections]
        for key in present:
            del collections[key]
        return present

    def drop_stale_gradient_contexts(self) -> None:
        """Drop the record of each branch and loop that has lost a node."""
        graph = self.graph
        drop_gradient_contexts(self.edit_proto(), lambda name: name not in graph)

    def drop_from_collections(self, nodes: Container[str]) -> None:
        collections = self.edit_proto().collection_def
        for key in sorted(collections):
            names = collections[key].node_list.value
            kept = [name for name in names if node_name(name) not in nodes]
            if names and not kept:
                del collections[key]
            elif len(kept) < len(names):
                names[:] = kept

    def ensure_tags(self) -> None:
        """Give it the tag `serve` if it has none."""
        if not self.tags:
            self.proto.meta_info_def.tags.append(SERVE)

    def clear_devices(self) -> None:
        for saved in self.proto.object_graph_def.nodes:
            if (kind := saved.WhichOneof("kind")) in ("variable", "resource"):
                getattr(saved, kind).ClearField("device")

    def mark_defaults_stripped(self) -> None:
        if self.proto.ListFields():
            self.proto.meta_info_def.stripped_default_attrs = True

    def clear(self) -> None:
        """Clear all that the metagraph says about its graph."""
        self.edit_proto().Clear()


def _rekey(entries: Message, names: Mapping[str, str | None]) -> None:
    """Move the entries of a map of messages to new keys, or drop those whose key is `None`."""
    moved = {old: copy(entries[old]) for old in names if old in entries}
    for old in moved:
        del entries[old]
    for old, entry in moved.items():
        if (new := names[old]) is not None:
            if new in entries:
                raise EditError(f"cannot rename the key {old!r}, since {new!r} is taken")
            entries[new].CopyFrom(entry)


def _gradient_functions(module: Module) -> Iterator[str]:
    """Yield registered gradients, and each function that has a gradient along with that
    gradient."""
    yield from symbols_in(module.attributes)
    for function in module.functions:
        gradient = function.attributes.typed("gradient", SymbolRefAttr)
        if gradient is not None and module.function(gradient.name):
            yield from (function.name, gradient.name)
