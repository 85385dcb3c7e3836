"""The names by which `NodeDef`s refer to one another."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from tfg_ir.dialect.graphs import Function, Module, declared_name
from tfg_ir.dialect.kinds import GET_RESULT, MISSING, OUTPUT_NAMES
from tfg_ir.errors import Error, FormatError, VerifyError
from tfg_ir.formats.graphdef import extras
from tfg_ir.formats.graphdef.extras import bytes_in
from tfg_ir.ir.attributes import IntAttr, StringAttr
from tfg_ir.ir.names import NameAllocator
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import CONTROL
from tfg_ir.ir.values import Value
from tfg_ir.proto.wire import to_bytes, varint


def distinct_names(
    wanted: Sequence[str], fallbacks: Iterable[str], taken: Collection[str] = ()
) -> Sequence[str]:
    """Return unique names. The first to want a name keeps it; the others, and those that want none,
    get a new one."""
    used = {*wanted, *taken}
    if len(used) == len(wanted) + len(taken) and "" not in used:
        return wanted
    names, given = [], {"", *taken}
    allocator = NameAllocator(used, {""})
    for name, fallback in zip(wanted, fallbacks):
        if name in given:
            name = allocator.claim(name or fallback)
        given.add(name)
        names.append(name)
    return names


class ValueLabels(dict[Value, bytes]):
    """For each value of a graph, its name after its length: a label, ready for the wire."""

    def __init__(
        self, module: Module, ops: Sequence[Operation], taken: Collection[str] = ()
    ) -> None:
        self.module = module
        self.nodes = [op for op in ops if op.kind is not MISSING and op.kind is not GET_RESULT]
        self._names = self.choose(taken)

    def choose(self, taken: Collection[str]) -> Sequence[str]:
        fallbacks = (op.kind.name.lstrip("_") or "node" for op in self.nodes)
        return distinct_names([op.name for op in self.nodes], fallbacks, taken)

    def labelled_nodes(self) -> Iterator[tuple[Operation, bytes]]:
        """Yield each node with its label, and note that its first output has the same."""
        for op, name in zip(self.nodes, self._names):
            text = name.encode("utf-8", "surrogateescape")
            label = varint(len(text)) + text
            if text and op.outputs and op.kind.is_standard:
                self[op.outputs[0]] = label
            yield op, label

    @cached_property
    def _name_of(self) -> dict[Operation, str]:
        return dict(zip(self.nodes, self._names))

    @staticmethod
    def label(text: bytes) -> bytes:
        return varint(len(text)) + text

    def __missing__(self, value: Value) -> bytes:
        label = self[value] = self.label(self.text(value))
        return label

    def text(self, value: Value) -> bytes:
        if value.op is None:
            raise FormatError("it reads an argument of another function or region")
        if value.type is CONTROL:
            return b"^" + self.node(value.op)
        return self.tensor(value.op, value.index)

    def node(self, op: Operation) -> bytes:
        if op.kind is MISSING:
            return to_bytes(op.name)
        if op not in self._name_of:
            raise FormatError(f"it reads {op.name or op.kind.name!r}, which is not in its graph")
        return to_bytes(self._name_of[op])

    def tensor(self, op: Operation, index: int) -> bytes:
        kind = op.kind
        is_defined = kind.definition or kind is MISSING or self.module.function(kind.name)
        if OUTPUT_NAMES in op.attributes and not is_defined:
            raise FormatError(
                f"it reads {op.name!r}, and no definition of {kind.name} numbers its outputs"
            )
        return b"%b:%d" % (self.node(op), index) if index else self.node(op)


class FunctionLabels(ValueLabels):
    """In a function, a tensor is `argument` or `node:output:index`."""

    def __init__(
        self,
        module: Module,
        function: Function,
        ops: Sequence[Operation],
        argument_names: Sequence[str],
    ) -> None:
        self.function = function
        shared = function.source_details.shared_names
        super().__init__(module, ops, {n for n in argument_names if to_bytes(n) not in shared})
        arguments = function.body.arguments
        texts = (prefix + to_bytes(name) for name in argument_names for prefix in (b"", b"^"))
        self.arguments: dict[Value, bytes] = dict(zip(arguments, texts))
        self._outputs: dict[Operation, Sequence[bytes]] = {}

    def labelled_nodes(self) -> Iterator[tuple[Operation, bytes]]:
        return zip(self.nodes, map(self.label, map(to_bytes, self._names)))

    def text(self, value: Value) -> bytes:
        return self.arguments[value] if value in self.arguments else super().text(value)

    def tensor(self, op: Operation, index: int) -> bytes:
        if op.kind is GET_RESULT:
            return self._picked(op)
        if op not in self._outputs:
            self._outputs[op] = self.output_names(op)
        outputs = self._outputs[op]
        if index >= len(outputs):
            raise self.unnamed_output(op, index, len(outputs))
        return self.node(op) + b":" + outputs[index] if outputs[index] else self.node(op)

    def unnamed_output(self, op: Operation, index: int, known: int) -> Error:
        return FormatError(
            f"it reads output {index} of {op.name!r}, which needs a name in a function,"
            f" and no definition of {op.kind.name} gives it one"
        )

    def output_names(self, op: Operation) -> Sequence[bytes]:
        """Return what follows the node's name and a colon, for each output."""
        recorded = bytes_in(op.attributes.get(OUTPUT_NAMES))
        definition = op.kind.definition
        callee = None if op.kind.is_standard else self.module.function(op.kind.name)
        if op.kind is MISSING:
            return recorded or [b""]
        if callee is not None and not (callee.is_generic and recorded):
            return [b"%b:0" % to_bytes(declared_name(d)) for d in callee.result_attributes]
        if recorded or definition is None:
            return recorded
        try:
            counts = [(arg, definition.length(arg, op.attributes)) for arg in definition.outputs]
        except VerifyError as error:
            raise self.uncounted_outputs(op, error) from None
        return [b"%b:%d" % (to_bytes(arg.name), i) for arg, count in counts for i in range(count)]

    def uncounted_outputs(self, op: Operation, cause: VerifyError) -> Error:
        return FormatError(f"it reads {op.name!r}, but {cause.message}")

    def _picked(self, op: Operation) -> bytes:
        """Return the input that a `get_result` stands for."""
        name, number = (
            op.attributes.typed("name", StringAttr),
            op.attributes.typed("number", IntAttr),
        )
        if len(op.inputs) != 1 or name is None or number is None:
            raise FormatError("it reads a malformed get_result")
        source = op.inputs[0]
        stem = self.text(source) if source.op is None else self.node(source.op)
        suffix = op.attributes.typed(extras.SUFFIX, StringAttr)
        return stem + (suffix.data if suffix else b":%b:%d" % (name.data, number.value))
