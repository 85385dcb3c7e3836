"""`NodeDef`s as operations, without their edges.

All that follows a node's inputs is decoded once for each distinct run of bytes, so equal nodes
share their attributes and result types.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from tfg_ir.codec.attributes import Decoder, decode_full_type, encode_full_type
from tfg_ir.codec.definitions import decode_definition
from tfg_ir.codec.entries import Entry, read_entry
from tfg_ir.dialect.kinds import EXTRA_PREFIX, FULL_TYPE, MISSING, OUTPUT_NAMES
from tfg_ir.errors import Error, FormatError, LimitError, VerifyError
from tfg_ir.formats.graphdef import extras
from tfg_ir.formats.graphdef.const_template import ConstTemplate
from tfg_ir.formats.graphdef.nodedef_fields import (
    DEBUG_INFO,
    TYPE,
    Details,
    OutOfOrder,
    split_any,
    split_usual,
)
from tfg_ir.ir.attributes import (
    ArrayAttr,
    Attribute,
    DictAttr,
    FullTypeAttr,
    PlaceholderAttr,
    ShapeAttr,
    StringAttr,
    attributes_in,
)
from tfg_ir.ir.definitions import OpDef
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.locations import Location
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import OPAQUE, TensorType, Type
from tfg_ir.limits import MAX_RESULTS
from tfg_ir.ops.registry import SCALAR_PLACEHOLDERS_SINCE, Registry
from tfg_ir.proto import Message, message, parse
from tfg_ir.proto.wire import DELIMITED, LARGE, Buffer, delimited, scan, to_str

ASSIGNED_DEVICE = "_mlir_assigned_device"
_RESERVED_NAMES = ("", "_mlir_name", "_mlir_device", ASSIGNED_DEVICE, FULL_TYPE)
_TEMPLATES_OF_A_LENGTH = 8
_REQUIRED_IN_TEXT = ("parallel_iterations",)

MAX_DECLARED_OUTPUTS = 4 * MAX_RESULTS
"""Outputs of all the nodes that have several: a few bytes of a file can ask for a million."""


class NodeScope(Enum):
    GRAPH = auto()
    FUNCTION = auto()
    GENERIC_FUNCTION = auto()


class Template(NamedTuple):
    """What nodes that differ only in name and inputs have in common."""

    kind: OpKind
    attributes: DictAttr
    output_types: tuple[Type, ...]
    segments: Mapping[str, range] | None
    """The outputs under each of their names; `None` if only the node's readers can tell."""
    device: str = ""
    assigned_device: str = ""
    location: Location = None


Node = tuple[Operation, bytes, list[bytes], Template]
"""An operation, the name and the inputs of its `NodeDef`, and its template."""


class NodeReader:
    """Reads the nodes of one `GraphDef` exactly as they are."""

    decoder = Decoder()

    def __init__(
        self, registry: Registry, signatures: Mapping[str, Message], producer: int
    ) -> None:
        self.registry = registry
        self.signatures = signatures
        self.producer = producer
        self.has_seen_placeholder = False
        self._templates: dict[NodeScope, dict[tuple[bytes, bytes], Template]] = {
            p: {} for p in NodeScope
        }
        self._entries: dict[bytes, Entry] = {}
        self._constants: dict[tuple[int, bool], list[tuple[ConstTemplate | None, Template]]] = {}
        self._callees: dict[str, OpDef] = {}
        self._declared_outputs = 0

    def read(self, encoded: Iterable[Buffer], place: NodeScope) -> list[Node]:
        nodes, templates = [], self._templates[place]
        for data in encoded:
            if type(data) is bytes and (parts := split_usual(data)):
                name, op_name, inputs, details = parts
                try:
                    template = templates.get((op_name, details)) or self._new_template(
                        name, op_name, details, place
                    )
                except OutOfOrder:
                    name, inputs, template = self._read_unusual(data, place)
            else:
                name, inputs, template = self._read_unusual(data, place)
            kind, attributes, types, _, device, assigned_device, location = template
            if len(types) > 1:
                self.declare_outputs(len(types))
            text = name.decode("utf-8", "surrogateescape")
            op = Operation(kind, (), types, attributes, text, device)
            op.assigned_device, op.location = assigned_device, location
            nodes.append((op, name, inputs, template))
        return nodes

    def _read_unusual(self, data: Buffer, place: NodeScope) -> tuple[bytes, list[bytes], Template]:
        """Return the name, the inputs and the template of a node that is large, or whose fields are
        out of order."""
        name, op, inputs, pieces = split_any(data)
        if len(data) >= LARGE:
            return name, inputs, self.template(to_str(name), to_str(op), Details.of(pieces), place)
        details = b"".join(pieces)
        known = self._templates[place].get((op, details))
        return name, inputs, known or self._new_template(name, op, details, place)

    def _new_template(self, name: bytes, op: bytes, details: bytes, place: NodeScope) -> Template:
        if op == b"Const":
            template = self._constant_template(name, details, place)
        else:
            template = self.template(to_str(name), to_str(op), Details.of([details]), place)
        self._templates[place][op, details] = template
        return template

    def _constant_template(self, name: bytes, details: bytes, place: NodeScope) -> Template:
        earlier = self._constants.setdefault(
            (len(details), place is NodeScope.GENERIC_FUNCTION), []
        )
        for constant, like in earlier:
            if constant and (attributes := constant.instantiate(details)):
                return tuple.__new__(Template, (like[0], attributes, *like[2:]))
        template = self.template(to_str(name), "Const", Details.of([details]), place)
        if len(earlier) < _TEMPLATES_OF_A_LENGTH:
            earlier.append((ConstTemplate.of(details, template.attributes), template))
        return template

    def declare_outputs(self, count: int) -> None:
        self._declared_outputs += count
        if self._declared_outputs > MAX_DECLARED_OUTPUTS:
            raise LimitError(
                f"the nodes have more outputs than the limit of {MAX_DECLARED_OUTPUTS:,}"
            )

    def kind_and_definition(self, op: str) -> tuple[OpKind, OpDef | None]:
        """Return an op's kind and its definition. A legacy call is defined by the signature of the
        function that it is named after."""
        kind = self.registry.kind(op)
        if kind is MISSING or kind.has(Trait.INTRINSIC | Trait.REGION_CONTROL_FLOW):
            raise FormatError(f"the TFG dialect reserves the op name {op!r}")
        if kind.is_standard or op not in self.signatures:
            return kind, kind.definition
        if op not in self._callees:
            self._callees[op] = decode_definition(self.signatures[op])
        return kind, self._callees[op]

    def template(self, name: str, op: str, details: Details, place: NodeScope) -> Template:
        """Return the template for a node's op and details. `name` is only for errors."""
        try:
            return self._template(op, details, place)
        except Error as error:
            error.node = name
            raise

    def _template(self, op: str, details: Details, place: NodeScope) -> Template:
        kind, definition = self.kind_and_definition(op)
        if not op:
            raise FormatError("has no op")
        attributes, assigned_device = self._attributes(details)
        if definition is not None and kind.has(Trait.FUNCTIONAL_CONTROL_FLOW):
            attributes = _with_required_defaults(definition, attributes)
        types: tuple[Type, ...] = (OPAQUE,)
        segments = None
        if place is not NodeScope.GENERIC_FUNCTION:
            types, segments = self._outputs(kind, definition, attributes, place)
        if place is NodeScope.FUNCTION and segments and not kind.is_standard:
            names = (f"{key}:{i}" for key, span in segments.items() for i in range(len(span)))
            attributes = attributes.updated({OUTPUT_NAMES: extras.strings(names)})
        return Template(kind, attributes, types, segments, details.device, assigned_device)

    def _attributes(self, details: Details) -> tuple[DictAttr, str]:
        """Return the attributes, extras included, and the assigned device."""
        entries: dict[str, Attribute] = {}
        wire: dict[str, Buffer] = {}
        preserved: dict[str, bytes] = {}
        assigned_device = ""
        for encoded in details.entries:
            name, value, is_whole = self.entry(encoded)
            if name in entries or name in preserved:  # in a map, the last one counts
                entries.pop(name, None)
                preserved.pop(name, None)
            if (
                name == ASSIGNED_DEVICE
                and is_whole
                and isinstance(value, StringAttr)
                and value.data
            ):
                assigned_device = value.value
                continue
            if value is None or is_reserved(name):
                is_whole = False
            else:
                entries[name], wire[name] = value, encoded
            if not is_whole:
                preserved[name] = bytes(encoded)
        if preserved:
            entries[extras.ATTR_PROTOS] = extras.strings(preserved.values())
        if details.unknown or details.debug_info is not None or details.full_type is not None:
            entries.update(_other_attributes(details))
        return DictAttr(entries, wire), assigned_device

    def read_entry(self, encoded: Buffer) -> Entry:
        entry = read_entry(encoded)
        if entry.value is not None and holds_placeholder(entry.value):
            self.has_seen_placeholder = True
        return entry

    def entry(self, encoded: Buffer) -> Entry:
        if not isinstance(encoded, bytes):
            return self.read_entry(encoded)
        entry = self._entries.get(encoded)
        if entry is None:
            entry = self._entries[encoded] = self.read_entry(encoded)
        return entry

    def _outputs(
        self, kind: OpKind, definition: OpDef | None, attributes: DictAttr, place: NodeScope
    ) -> tuple[tuple[Type, ...], Mapping[str, range] | None]:
        types: list[Type] = []
        segments: dict[str, range] | None = None
        if definition is not None:
            segments = {}
            try:
                for arg in definition.outputs:
                    dtypes = definition.dtypes(arg, attributes)
                    shape = self._shape(kind, attributes)
                    segments[arg.name] = range(len(types), len(types) + len(dtypes))
                    types += [TensorType(dtype, shape) for dtype in dtypes]
                return tuple(types), segments
            except VerifyError:
                pass  # the verifier says what is wrong with the attributes
        shapes = attributes.typed("_output_shapes", ArrayAttr)
        count = len(shapes.items) if shapes else 0
        if definition is not None:
            count = max(count, sum(not arg.is_list for arg in definition.outputs))
        return (OPAQUE,) * (count if place is NodeScope.GRAPH else 0), None

    def _shape(self, kind: OpKind, attributes: DictAttr) -> tuple[int | None, ...] | None:
        if kind.name == "Const" and (value := attributes.typed("value", Tensor)):
            return value.shape
        if kind.name == "Placeholder" and (shape := attributes.typed("shape", ShapeAttr)):
            if self.producer < SCALAR_PLACEHOLDERS_SINCE:
                return shape.value or None
            return shape.value
        return None


def holds_placeholder(attribute: Attribute) -> bool:
    return bool(attributes_in(attribute, PlaceholderAttr))


def is_reserved(name: str) -> bool:
    """Return whether an attribute of this name would mean something else in the IR or in its
    text."""
    return name in _RESERVED_NAMES or name.startswith(EXTRA_PREFIX)


def is_known_full_type(full_type: FullTypeAttr) -> bool:
    """Return whether the text form has a name for each of its parts."""
    known = message("FullTypeDef").DESCRIPTOR.fields_by_name["type_id"].enum_type.values_by_number
    return full_type.type_id in known and all(map(is_known_full_type, full_type.args))


def _with_required_defaults(definition: OpDef, attributes: DictAttr) -> DictAttr:
    absent = [key for key in _REQUIRED_IN_TEXT if key in definition.attrs and key not in attributes]
    if not absent or extras.ATTR_PROTOS in attributes:
        return attributes
    defaults = {key: definition.attrs[key].default for key in absent}
    return attributes.updated({**defaults, extras.DEFAULTED: extras.strings(absent)})


def _other_attributes(details: Details) -> dict[str, Attribute]:
    entries: dict[str, Attribute] = {}
    other = details.unknown
    if details.full_type is not None:
        proto = parse("FullTypeDef", details.full_type)
        full_type = decode_full_type(proto)
        if (
            is_known_full_type(full_type)
            and encode_full_type(full_type) == proto.SerializeToString()
        ):
            entries[FULL_TYPE] = full_type
        else:
            other = delimited(TYPE, details.full_type) + other
    if details.debug_info is not None:
        fields = list(scan(details.debug_info))
        if all(part.number in (1, 2) and part.wire_type == DELIMITED for part in fields):
            lists = {
                key: [bytes(part.payload) for part in fields if part.number == number]
                for number, key in enumerate(("nodes", "functions"), 1)
            }
            named = {key: extras.strings(names) for key, names in lists.items() if names}
            entries[extras.DEBUG_INFO] = DictAttr(named)
        else:
            other = delimited(DEBUG_INFO, details.debug_info) + other
    if other:
        entries[extras.OTHER_FIELDS] = StringAttr(other)
    return entries
