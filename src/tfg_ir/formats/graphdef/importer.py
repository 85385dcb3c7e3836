"""A serialized `GraphDef` as a module, exactly: what no pass touches goes out as it came in."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from tfg_ir.dialect.deferred import DeferredFunction, graphs_read
from tfg_ir.dialect.graphs import Function, Graph, Module
from tfg_ir.errors import Error, FormatError
from tfg_ir.formats.graphdef import extras
from tfg_ir.formats.graphdef.edges_import import Scope
from tfg_ir.formats.graphdef.functiondef_import import FunctionParts, import_function
from tfg_ir.formats.graphdef.nodedef_import import NodeReader, NodeScope
from tfg_ir.ir.attributes import ArrayAttr, Attribute, StringAttr, SymbolRefAttr, VersionAttr
from tfg_ir.ir.traversal import bulk_allocation
from tfg_ir.ops.registry import Registry
from tfg_ir.proto import Message, parse
from tfg_ir.proto.wire import DELIMITED, Buffer, delimited, partition

NODE, LIBRARY, VERSIONS = 1, 2, 4
"""Fields of `GraphDef`."""
FUNCTION, GRADIENT, REGISTERED_GRADIENT = 1, 2, 3
"""The fields of `FunctionDefLibrary`."""


class GraphParts(NamedTuple):
    nodes: list[Buffer]
    functions: list[FunctionParts]
    library: Message
    """Without its functions."""
    versions: Message
    other_fields: bytes
    has_library: bool
    has_versions: bool

    @classmethod
    def of(cls, data: Buffer) -> GraphParts:
        nodes, rest = partition(data, NODE)
        functions: list[FunctionParts] = []
        found: dict[int, list[Buffer]] = {}
        others = []
        for number, wire_type, payload, encoded in rest:
            if wire_type == DELIMITED and number == LIBRARY:
                bodies, fields = partition(payload, FUNCTION)
                functions += map(FunctionParts.of, bodies)
                found.setdefault(LIBRARY, []).extend(field.encoded for field in fields)
            elif wire_type == DELIMITED and number == VERSIONS:
                found.setdefault(VERSIONS, []).append(payload)
            else:
                others.append(encoded)
        library = parse("FunctionDefLibrary", b"".join(found.get(LIBRARY, ())))
        versions = parse("VersionDef", b"".join(found.get(VERSIONS, ())))
        presence = LIBRARY in found, VERSIONS in found
        return cls(nodes, functions, library, versions, b"".join(others), *presence)

    @property
    def version(self) -> VersionAttr:
        versions = self.versions
        return VersionAttr(versions.producer, versions.min_consumer, versions.bad_consumers)

    @property
    def signatures(self) -> dict[str, Message]:
        """By name; the first of a name wins."""
        return {f.header.signature.name: f.header.signature for f in reversed(self.functions)}


def import_graphdef(
    data: Buffer, registry: Registry | None = None, *, defer_functions: bool = False
) -> Module:
    """Return the module of a serialized `GraphDef`. Large tensors are views of `data`, which must
    not change while the module lives.

    With `defer_functions`, each function is read, and its errors are raised, when it is first used.
    """
    with bulk_allocation():
        parts = GraphParts.of(data)
        reader = NodeReader(registry or Registry(), parts.signatures, parts.versions.producer)
        module, graph = Module(), Graph(parts.version)
        module.body.append(graph)
        scope = Scope(reader, graph.body)
        scope.add(reader.read(parts.nodes, NodeScope.GRAPH))
        scope.finish()
        _add_functions(module, parts, reader, defer_functions)
        _add_gradients(module, parts.library)
        module.source_details.has_library = parts.has_library
        module.source_details.has_versions = parts.has_versions
        if other_fields := _other_fields(parts):
            module.set_attribute(extras.OTHER_FIELDS, StringAttr(other_fields))
    return module


def _add_functions(module: Module, parts: GraphParts, reader: NodeReader, defer: bool) -> None:
    first: dict[str, FunctionParts] = {}
    for function in parts.functions:
        name = function.header.signature.name
        if not name:
            raise FormatError("a function has no name")
        if first.setdefault(name, function) is not function:
            if first[name] == function:
                continue  # as in TensorFlow, saying the same thing twice is harmless
            raise FormatError(f"two different functions are named {name!r}")
        read = partial(_read_function, function, reader)
        module.body.append(DeferredFunction(name, read) if defer else read())


def _read_function(parts: FunctionParts, reader: NodeReader, body_only: bool = False) -> Function:
    try:
        return import_function(parts, reader, body_only)
    except Error as error:
        error.message += f" (in function {parts.header.signature.name!r})"
        raise


def _add_gradients(module: Module, library: Message) -> None:
    def pair(subject: str, gradient: str) -> Attribute:
        # As a symbol, the gradient follows a renaming and shows that its function is in use.
        target = SymbolRefAttr(gradient) if module.function(gradient) else StringAttr(gradient)
        return ArrayAttr([StringAttr(subject), target])

    listed: list[Attribute] = []
    for gradient in library.gradient:
        function = module.function(gradient.function_name)
        if function and gradient.gradient_func and "gradient" not in function.attributes:
            function.set_attribute("gradient", SymbolRefAttr(gradient.gradient_func))
            listed.append(StringAttr(function.name))
        else:
            listed.append(pair(gradient.function_name, gradient.gradient_func))
    functions = graphs_read(module)
    if listed != [StringAttr(f.name) for f in functions if "gradient" in f.attributes]:
        module.set_attribute(extras.GRADIENTS, ArrayAttr(listed))
    if library.registered_gradients:
        pairs = (pair(g.registered_op_type, g.gradient_func) for g in library.registered_gradients)
        module.set_attribute(extras.REGISTERED_GRADIENTS, ArrayAttr(pairs))


def _other_fields(parts: GraphParts) -> bytes:
    """Return a `GraphDef` that holds what the module does not."""
    fields = []
    for number, known in ((LIBRARY, parts.library), (VERSIONS, parts.versions)):
        unknown = type(known)()
        unknown.CopyFrom(known)
        for field in unknown.DESCRIPTOR.fields:
            unknown.ClearField(field.name)
        if unknown.ByteSize():
            fields.append(delimited(number, unknown.SerializeToString()))
    return b"".join([*fields, parts.other_fields])
