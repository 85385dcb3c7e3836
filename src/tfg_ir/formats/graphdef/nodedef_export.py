"""Operations as serialized `NodeDef`s."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tfg_ir.codec.attributes import Encoder, encode_full_type
from tfg_ir.codec.entries import read_entry
from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.kinds import EXTRA_PREFIX, FULL_TYPE
from tfg_ir.errors import Error, FormatError
from tfg_ir.formats.graphdef import extras
from tfg_ir.formats.graphdef.edges_export import ValueLabels
from tfg_ir.formats.graphdef.extras import Spelling, bytes_in
from tfg_ir.formats.graphdef.nodedef_fields import ATTR, DEBUG_INFO, DEVICE, INPUT, NAME, OP, TYPE
from tfg_ir.formats.graphdef.nodedef_import import ASSIGNED_DEVICE, is_reserved
from tfg_ir.ir.attributes import EMPTY_DICT, DictAttr, FullTypeAttr, StringAttr
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.locations import FusedLocation, Location, NameLocation
from tfg_ir.ir.operations import Operation
from tfg_ir.proto.wire import DELIMITED, LARGE, Buffer, delimited, enclose, to_bytes, to_str, varint

_NAME_TAG, _INPUT_TAG, _ATTR_TAG = (varint(n << 3 | DELIMITED) for n in (NAME, INPUT, ATTR))
_SPECIAL = frozenset([FULL_TYPE, *extras.ON_NODES])
_NAMED_LOCATIONS = (NameLocation, FusedLocation)

_Shared = tuple[bytes, list[Buffer]]
"""What stands before a node's inputs but for its name, and what stands after them."""


class NodeWriter:
    """Writes the nodes of one module. Nodes that share their attributes share the work."""

    encoder = Encoder()

    def __init__(self) -> None:
        self._ops: dict[OpKind, bytes] = {}
        self._encoded: dict[tuple[str, int], list[Buffer]] = {}
        self._shared: dict[tuple[OpKind, int, str, str], _Shared] = {}

    def write(self, names: ValueLabels, number: int) -> list[Buffer]:
        """Return the nodes that `names` has, each as field `number` of the message that holds
        them."""
        chunks: list[Buffer] = []
        small = bytearray()
        tag, known, label_of = varint(number << 3 | DELIMITED), self._shared, names.get
        graph = names.nodes[0].parent if names.nodes else None
        spelled = graph.source_details.inputs if isinstance(graph, Graph) else {}
        for op, label in names.labelled_nodes():
            try:
                key = op.kind, id(op.attributes), op.device, op.assigned_device
                shared = known.get(key)
                if shared is None:
                    shared = known[key] = self._op_field(op), self._details_of(op)
                op_field, details = shared
                inputs = op.operands if op.controls else op.inputs
                fields = [_NAME_TAG + label + op_field]
                if (spelled and op.name in spelled) or extras.INPUTS in op.attributes.entries:
                    fields += _as_written(
                        op, spelled.get(op.name), [names[value] for value in inputs]
                    )
                else:
                    for value in inputs:
                        fields.append(label_of(value) or names[value])
            except Error as error:
                error.node = op.name or op.kind.name
                raise
            start = _INPUT_TAG.join(fields)
            if type(op.location) in _NAMED_LOCATIONS and extras.DEBUG_INFO not in op.attributes:
                details = [*details, _debug_info(*_original_names(op.location))]
            if len(details) == 1 and len(rest := details[0]) < LARGE:
                small += b"".join((tag, varint(len(start) + len(rest)), start, rest))
            else:
                chunks += bytes(small), *enclose(number, [start, *details])
                small.clear()
        chunks.append(memoryview(small))
        return chunks

    def check_kind(self, op: Operation) -> None:
        if op.kind.has(Trait.REGION_CONTROL_FLOW):
            raise FormatError(f"a GraphDef cannot hold the regions of {op.kind.name}")
        if op.kind.dialect != "tfg" or op.kind.has(Trait.INTRINSIC):
            raise FormatError(f"a GraphDef cannot hold {op.kind.full_name}")

    def _op_field(self, op: Operation) -> bytes:
        if op.kind not in self._ops:
            self.check_kind(op)
            self._ops[op.kind] = delimited(OP, to_bytes(op.kind.name))
        return self._ops[op.kind]

    def _details_of(self, op: Operation) -> list[Buffer]:
        """Return all that follows the inputs."""
        attributes, wire = op.attributes, op.attributes.wire
        chunks: list[Buffer] = [delimited(DEVICE, to_bytes(op.device))] if op.device else []
        if op.assigned_device:
            chunks += self.encoder.entry(ATTR, ASSIGNED_DEVICE, StringAttr(op.assigned_device))
        if wire and wire.keys() == attributes.entries.keys():
            for encoded in wire.values():
                chunks += _ATTR_TAG, varint(len(encoded)), encoded
        elif _SPECIAL.isdisjoint(attributes.entries):
            chunks += self._entries(attributes, wire or {})
        else:
            chunks += self._with_extras(_without_defaulted(op))
        return [b"".join(chunks)] if sum(map(len, chunks)) < LARGE else chunks

    def _with_extras(self, attributes: DictAttr) -> list[Buffer]:
        chunks: list[Buffer] = []
        wire = dict(attributes.wire or {})
        for encoded in bytes_in(attributes.get(extras.ATTR_PROTOS)):
            name, value, _ = read_entry(encoded)
            if is_reserved(name) or (value is None and name not in attributes):
                chunks.append(delimited(ATTR, encoded))
            elif value == attributes.get(name):
                wire.setdefault(name, encoded)
        chunks += self._entries(attributes, wire)
        if (origins := attributes.typed(extras.DEBUG_INFO, DictAttr)) is not None:
            names = (bytes_in(origins.get(key)) for key in ("nodes", "functions"))
            chunks.append(_debug_info(*names) or delimited(DEBUG_INFO, b""))
        if full_type := attributes.typed(FULL_TYPE, FullTypeAttr):
            chunks.append(delimited(TYPE, encode_full_type(full_type)))
        return [*chunks, *bytes_in(attributes.get(extras.OTHER_FIELDS))]

    def is_tensorflows(self, name: str) -> bool:
        return name != FULL_TYPE and not name.startswith(EXTRA_PREFIX)

    def _entries(self, attributes: DictAttr, wire: Mapping[str, Buffer]) -> list[Buffer]:
        chunks: list[Buffer] = []
        entries = attributes.entries
        for name in entries if attributes.wire else sorted(entries):
            value = entries[name]
            if name in wire:
                chunks += _ATTR_TAG, varint(len(wire[name])), wire[name]
            elif known := self._encoded.get((name, id(value))):
                chunks += known
            elif self.is_tensorflows(name):
                encoded = self._encoded[name, id(value)] = self.encoder.entry(ATTR, name, value)
                chunks += encoded
        return chunks


def _without_defaulted(op: Operation) -> DictAttr:
    attributes, definition = op.attributes, op.kind.definition
    if extras.DEFAULTED not in attributes or definition is None:
        return attributes
    names = map(to_str, bytes_in(attributes[extras.DEFAULTED]))
    return attributes.without(
        *(name for name in names if attributes.get(name) is definition.attribute(EMPTY_DICT, name))
    )


def _as_written(
    op: Operation, remembered: Sequence[tuple[bytes, ...]] | None, labels: list[bytes]
) -> list[bytes]:
    """Return the inputs as the file had them, if they still are the same ones."""
    spelling = (
        Spelling(*remembered) if remembered else Spelling.of(op.attributes.get(extras.INPUTS))
    )
    if isinstance(spelling, Spelling) and labels == [
        ValueLabels.label(text) for text in spelling.usual
    ]:
        return [ValueLabels.label(text) for text in spelling.written]
    return labels


def _original_names(location: Location) -> tuple[list[bytes], list[bytes]]:
    """Return the nodes and the functions in a location such as `fused["node@function"]`."""
    parts = location.parts if isinstance(location, FusedLocation) else (location,)
    split = [to_bytes(p.name).partition(b"@") for p in parts if isinstance(p, NameLocation)]
    return [node for node, _, _ in split], [function for _, _, function in split if function]


def _debug_info(nodes: Iterable[bytes], functions: Iterable[bytes]) -> bytes:
    fields = [*(delimited(1, name) for name in nodes), *(delimited(2, name) for name in functions)]
    return delimited(DEBUG_INFO, b"".join(fields)) if fields else b""
