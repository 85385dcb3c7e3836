"""A function as a serialized `FunctionDef`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import repeat

from tfg_ir.dialect.graphs import Function, Module, declared_name
from tfg_ir.errors import FormatError
from tfg_ir.formats.graphdef import extras
from tfg_ir.formats.graphdef.edges_export import FunctionLabels, distinct_names
from tfg_ir.formats.graphdef.extras import Spelling
from tfg_ir.formats.graphdef.functiondef_import import NODE_DEF, is_same, rewritten
from tfg_ir.formats.graphdef.functiondef_signature import SignatureWriter, declared_names
from tfg_ir.formats.graphdef.nodedef_export import NodeWriter
from tfg_ir.ir.attributes import ArrayAttr, DictAttr, StringAttr
from tfg_ir.ir.types import CONTROL
from tfg_ir.messages import counted
from tfg_ir.proto import Message, parse
from tfg_ir.proto.wire import Buffer, scan, to_str


class FunctionWriter:
    names_class = FunctionLabels
    signature_class = SignatureWriter

    def __init__(self, module: Module, nodes: NodeWriter) -> None:
        self.module = module
        self.nodes = nodes
        self.signatures = self.signature_class(nodes.encoder)

    def write(self, function: Function) -> list[Buffer]:
        terminator, ops = function.terminator, function.body.ops()[:-1]
        arguments, results = self.signature_names(function)
        names = self.names_class(self.module, function, ops, arguments)
        control_results = [to_str(names.text(token)[1:]) for token in terminator.controls]
        labels = distinct_names(control_labels(function), control_results)
        header = self.signatures.proto(function, arguments, results, labels)
        header = _preserved_header(function, header)
        returned = tuple(names.text(value) for value in terminator.inputs)
        spelling = Spelling.of(function.attributes.get(extras.INPUTS))
        if spelling is not None and spelling.usual == returned:
            returned = spelling.written
        header.ret.update({name: to_str(text) for name, text in zip(results, returned) if text})
        header.control_ret.update(dict(zip(labels, control_results)))
        return _with_nodes(header, self.nodes.write(names, NODE_DEF))

    def signature_names(self, function: Function) -> tuple[Sequence[str], Sequence[str]]:
        """Return the names of the arguments, and of the results."""
        arguments, results = declared_names(function)
        if len(results) != (count := len(function.returned)):
            raise FormatError(f"it declares {counted(len(results), 'result')} and returns {count}")
        return distinct_names(arguments, repeat("arg")), distinct_names(results, repeat("result"))


def control_labels(function: Function) -> Sequence[str]:
    """Return the name of each control result, or nothing where it has none."""
    terminator = function.terminator
    listed = terminator.attributes.typed("control_ret_attrs", ArrayAttr) or ArrayAttr()
    given = [item for item in listed.items if isinstance(item, DictAttr)]
    if function.is_generic:
        results = zip(function.function_type.results, function.result_attributes)
        given = [attributes for type_, attributes in results if type_ is CONTROL]
    count = len(terminator.controls)
    return [*map(declared_name, given), *[""] * count][:count]


def _with_nodes(header: Message, nodes: list[Buffer]) -> list[Buffer]:
    """Return the serialized function, with the nodes after the signature as TensorFlow puts
    them."""
    data = header.SerializeToString(deterministic=True)
    end = len(next(scan(data)).encoded)
    return [data[:end], *nodes, data[end:]]


def _preserved_header(function: Function, current: Message) -> Message:
    """Return the header that the file had, if the function still says the same."""
    preserved = function.attributes.typed(extras.SIGNATURE_PROTO, StringAttr)
    if preserved is None:
        return current
    header = parse("FunctionDef", preserved.data)
    was, now = rewritten(header, function.is_generic), type(current)()
    now.CopyFrom(current)
    for proto in (was, now):  # the text form sorts them
        proto.signature.attr.sort(key=lambda attr: attr.name)
    return header if is_same(was, now) else current
