"""A `FunctionDef` as a function."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tfg_ir.codec.attributes import Encoder
from tfg_ir.dialect.graphs import Function, named, return_op
from tfg_ir.formats.graphdef import extras
from tfg_ir.formats.graphdef.edges_import import Edge, FunctionScope, GenericScope
from tfg_ir.formats.graphdef.functiondef_signature import (
    SignatureReader,
    SignatureWriter,
    control_names,
    declared_names,
)
from tfg_ir.formats.graphdef.nodedef_import import NodeReader, NodeScope, holds_placeholder
from tfg_ir.ir.attributes import StringAttr, TypeAttr
from tfg_ir.ir.types import OPAQUE, FunctionType, TensorType
from tfg_ir.ir.values import Value
from tfg_ir.proto import Message, parse
from tfg_ir.proto.wire import Buffer, partition, to_bytes

NODE_DEF = 3
"""The field of `FunctionDef`."""

_WRITER = SignatureWriter(Encoder())


class FunctionParts(NamedTuple):
    header: Message
    """The `FunctionDef` without its nodes."""
    nodes: list[Buffer]

    @classmethod
    def of(cls, data: Buffer) -> FunctionParts:
        nodes, rest = partition(data, NODE_DEF)
        return cls(parse("FunctionDef", b"".join(field.encoded for field in rest)), nodes)


def import_function(parts: FunctionParts, reader: NodeReader, body_only: bool = False) -> Function:
    """Return the function. With `body_only` it can be run, but not transformed or written."""
    header, signature = parts.header, parts.header.signature
    args = [*signature.input_arg, *signature.output_arg]
    is_generic = any(arg.type_attr or arg.number_attr or arg.type_list_attr for arg in args)
    nodes = [] if is_generic else reader.read(parts.nodes, NodeScope.FUNCTION)
    if reader.has_seen_placeholder and not is_generic:
        is_generic = any(holds_placeholder(op.attributes) for op, _, _, _ in nodes)
    if is_generic:
        nodes = reader.read(parts.nodes, NodeScope.GENERIC_FUNCTION)
    function = SignatureReader(reader.decoder, is_generic).function(header, body_only)
    argument_names = [to_bytes(arg.name) for arg in signature.input_arg]
    scope = (GenericScope if is_generic else FunctionScope)(reader, function.body, argument_names)
    scope.add(nodes)
    _add_return(function, header, scope)
    function.source_details.shared_names = frozenset(
        name for name in argument_names if name in scope.nodes
    )
    if not body_only and not _is_whole(function, header):
        preserved = StringAttr(header.SerializeToString(deterministic=True))
        function.set_attribute(extras.SIGNATURE_PROTO, preserved)
    return function


def _add_return(function: Function, header: Message, scope: FunctionScope) -> None:
    written = [to_bytes(header.ret.get(arg.name, "")) for arg in header.signature.output_arg]
    edges = [_result(function, text, scope) for text in written]
    names = control_names(header)
    controls = [scope.control(to_bytes(header.control_ret[name])) for name in names]
    scope.finish()
    _reconcile_types(function, [value for value, _ in edges])
    labels = None if function.is_generic else [named(name) for name in names]
    function.body.append(return_op([value for value, _ in edges], controls, labels))
    if (usual := [text for _, text in edges]) != written:
        spelling = extras.Spelling(tuple(usual), tuple(written))
        function.set_attribute(extras.INPUTS, spelling.as_attribute())


def _reconcile_types(function: Function, returned: list[Value]) -> None:
    """Make each result's declared type agree with its value, even on being a reference, as
    upstream's verifier wants."""
    signature = function.function_type
    results = list(signature.results)
    for index, (value, declared) in enumerate(zip(returned, signature.results)):
        if value.type is OPAQUE and value.op is not None:
            value.type = declared
        elif (
            value.dtype
            and isinstance(declared, TensorType)
            and value.dtype.base is declared.dtype.base
        ):
            results[index] = TensorType(value.dtype)
    function.set_attribute("function_type", TypeAttr(FunctionType(signature.inputs, results)))


def _result(function: Function, text: bytes, scope: FunctionScope) -> Edge:
    edges = [] if text.startswith(b"^") else scope.resolve(text, function)
    return edges[0] if len(edges) == 1 else (scope.output(scope.stand_in(text), 0), text)


def rewritten(header: Message, is_generic: bool) -> Message:
    """Return what the exporter makes of a header that has been through the IR."""
    function = SignatureReader(NodeReader.decoder, is_generic).function(header)
    return _written(function, control_names(header))


def _written(function: Function, controls: Iterable[str]) -> Message:
    return _WRITER.proto(function, *declared_names(function), controls)


def _is_whole(function: Function, header: Message) -> bool:
    names = control_names(header)
    proto = _written(function, names)
    for arg in header.signature.output_arg:
        if header.ret.get(arg.name):
            proto.ret[arg.name] = header.ret[arg.name]
    proto.control_ret.update({name: header.control_ret[name] for name in names})
    return is_same(proto, header)


def is_same(first: Message, second: Message) -> bool:
    """Return whether two messages are equal. Unlike `==`, this holds for NaNs."""
    one, other = (proto.SerializeToString(deterministic=True) for proto in (first, second))
    return bool(one == other)
