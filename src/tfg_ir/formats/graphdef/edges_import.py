"""The inputs of `NodeDef`s as edges."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from tfg_ir.dialect.graphs import Graph
from tfg_ir.dialect.kinds import GET_RESULT, MISSING, OUTPUT_NAMES
from tfg_ir.errors import FormatError, VerifyError
from tfg_ir.formats.graphdef import extras
from tfg_ir.formats.graphdef.extras import Spelling
from tfg_ir.formats.graphdef.nodedef_import import Node, NodeReader, Template
from tfg_ir.ir.attributes import EMPTY_DICT, Attribute, DictAttr, IntAttr, StringAttr
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import CONTROL, INT32, OPAQUE, DType, TensorType
from tfg_ir.ir.values import Value
from tfg_ir.limits import MAX_RESULTS
from tfg_ir.proto.wire import to_str

Edge = tuple[Value, bytes]
"""A value, and the input that the exporter would write for it."""

_MISSING_TEMPLATE = Template(MISSING, EMPTY_DICT, (), None)


def as_index(text: bytes) -> int | None:
    return int(text) if text.isdigit() and len(text) < 10 else None


class Scope:
    """The names of a graph. An input that names nothing gets a `MISSING` op to stand for it."""

    def __init__(self, reader: NodeReader, block: Block) -> None:
        self.reader = reader
        self.block = block
        self.nodes: dict[bytes, Node] = {}
        self.tensors: dict[bytes, Value] = {}
        """Those known so far, as the exporter would write them."""
        self.missing: dict[bytes, Operation] = {}
        self.found_outputs: dict[Operation, list[Value]] = {}
        """The outputs of the nodes that have as many as are read."""
        self._dtypes: dict[Operation, Sequence[DType]] = {}

    def add(self, nodes: Sequence[Node]) -> None:
        """Put the nodes in the block, with their edges."""
        self.nodes = {node[1]: node for node in nodes}
        if len(self.nodes) != len(nodes):
            self._check_unique(nodes)
        self.expect(nodes)
        self.connect(nodes)

    def expect(self, nodes: Sequence[Node]) -> None:
        """Index the tensors that are likely to be read."""
        self.tensors = {name: op.outputs[0] for op, name, _, _ in nodes if op.outputs}

    def _check_unique(self, nodes: Iterable[Node]) -> None:
        first: dict[bytes, int] = {}
        for index, (op, name, _, _) in enumerate(nodes):
            if name and first.setdefault(name, index) != index:
                places = f"nodes #{first[name] + 1} and #{index + 1}"
                raise FormatError(f"duplicate name: {places} both have it", node=op.name)

    def connect(self, nodes: Iterable[Node]) -> None:
        tensors, ops = self.tensors, []
        for op, _, inputs, _ in nodes:
            if inputs:
                values = []
                for text in inputs:
                    if (value := tensors.get(text)) is None:
                        self._connect_slowly(op, inputs)
                        break
                    values.append(value)
                else:
                    op.set_inputs(values)
            ops.append(op)
        self.block.extend(ops)

    def _connect_slowly(self, op: Operation, inputs: list[bytes]) -> None:
        edges = [edge for text in inputs for edge in self.resolve(text, op)]
        data = [edge for edge in edges if edge[0].type is not CONTROL]
        controls = [edge for edge in edges if edge[0].type is CONTROL]
        if data:
            op.set_inputs([value for value, _ in data])
        if controls:
            op.set_controls([value for value, _ in controls])
        usual = [text for _, text in data + controls]
        if usual != inputs:
            self.remember(op, Spelling(tuple(usual), tuple(inputs)))

    def remember(self, op: Operation, spelling: Spelling) -> None:
        if isinstance(graph := self.block.parent, Graph):
            graph.source_details.inputs[op.name] = spelling

    def resolve(self, text: bytes, user: Operation) -> list[Edge]:
        """Return what an input stands for: one value, unless it names a list."""
        if text in self.tensors:
            return [(self.tensors[text], text)]
        if text.startswith(b"^"):
            return [(self.control(text[1:]), text)]
        edges = self.data(text)
        self.tensors.update({usual: value for value, usual in edges})
        return edges

    def control(self, name: bytes) -> Value:
        return self.node(name)[0].token

    def data(self, text: bytes) -> list[Edge]:
        name, colon, digits = text.rpartition(b":")
        index = as_index(digits) if colon else None
        if index is None or index >= MAX_RESULTS:
            name, index = text, 0
        usual = b"%b:%d" % (name, index) if index else name
        op, _, _, template = self.node(name)
        if template.segments is None:
            return [(self.output(op, index), usual)]
        if index < len(op.outputs):
            return [(op.outputs[index], usual)]
        return [(self.output(self.stand_in(text), 0), text)]

    def node(self, name: bytes) -> Node:
        return self.nodes.get(name) or (self.stand_in(name), name, [], _MISSING_TEMPLATE)

    def stand_in(self, name: bytes) -> Operation:
        if name not in self.missing:
            self.missing[name] = Operation(MISSING, name=to_str(name))
        return self.missing[name]

    def output(self, op: Operation, index: int) -> Value:
        if op not in self.found_outputs:
            self.found_outputs[op] = list(op.outputs)
        outputs = self.found_outputs[op]
        if index > len(outputs):
            self.reader.declare_outputs(index - len(outputs))
        outputs += [Value(OPAQUE, op, i) for i in range(len(outputs), index + 1)]
        return outputs[index]

    def finish(self) -> None:
        """Add the missing nodes and settle the outputs. Call it when nothing is left to resolve."""
        self.block.extend([*self.missing.values()])
        for op, outputs in self.found_outputs.items():
            op.outputs, op.token.index = tuple(outputs), len(outputs)
        untyped = [op for op, _, _, template in self.nodes.values() if template.segments is None]
        for op in (*self.missing.values(), *untyped):
            self.type_outputs(op)

    def type_outputs(self, op: Operation) -> None:
        """Give opaque outputs the dtypes that their readers' attributes declare, since upstream's
        control flow takes no opaque operand."""
        for value in op.outputs:
            for user, slot in value.uses:
                if value.type is OPAQUE and (dtypes := self._operand_dtypes(user)):
                    value.type = TensorType(dtypes[slot])

    def _operand_dtypes(self, op: Operation) -> Sequence[DType]:
        """Return the operand dtypes that well-formed functional control flow declares, else
        none."""
        definition = op.kind.definition
        if definition is None or not op.kind.has(Trait.FUNCTIONAL_CONTROL_FLOW):
            return ()
        if op not in self._dtypes:
            self._dtypes[op] = ()
            with suppress(VerifyError):
                self._dtypes[op] = definition.input_dtypes(op.attributes)
        return self._dtypes[op] if len(self._dtypes[op]) == len(op.inputs) else ()


class FunctionScope(Scope):
    """In a function, a tensor is `argument` or `node:output:index`."""

    def __init__(self, reader: NodeReader, block: Block, argument_names: Iterable[bytes]) -> None:
        super().__init__(reader, block)
        pairs = zip(block.arguments[::2], block.arguments[1::2])
        self.arguments = dict(reversed([*zip(argument_names, pairs)]))
        self.output_names: dict[Operation, dict[bytes, int]] = {}

    def expect(self, nodes: Sequence[Node]) -> None:
        for op, name, _, template in nodes:
            if template.segments and b":" not in name and not name.startswith(b"^"):
                for output, span in template.segments.items():
                    if span:
                        self.tensors[b"%b:%b:0" % (name, output.encode())] = op.outputs[span[0]]
        self.tensors.update({name: value for name, (value, _) in self.arguments.items()})

    def remember(self, op: Operation, spelling: Spelling) -> None:
        super().remember(op, spelling)
        if sorted(spelling.usual) != sorted(spelling.written):
            op.set_attribute(extras.INPUTS, spelling.as_attribute())

    def control(self, name: bytes) -> Value:
        return self.arguments[name][1] if name in self.arguments else super().control(name)

    def data(self, text: bytes) -> list[Edge]:
        name, _, suffix = text.partition(b":")
        if name in self.arguments and suffix == b"0":
            return [(self.arguments[name][0], name)]
        if name not in self.nodes and name in self.arguments:
            return [(self._named_output(self.stand_in(text), b""), text)]
        op, _, _, template = self.node(name)
        if template.segments is None:
            return [(self._named_output(op, suffix), name + b":" + suffix if suffix else name)]
        output, colon, digits = suffix.partition(b":")
        span, index = template.segments.get(to_str(output)), as_index(digits)
        if span is None or (colon and (index is None or index >= len(span))):
            return [(self._named_output(self.stand_in(text), b""), text)]
        chosen = range(len(span)) if index is None else (index,)
        return [(op.outputs[span[i]], b"%b:%b:%d" % (name, output, i)) for i in chosen]

    def _named_output(self, op: Operation, name: bytes) -> Value:
        names = self.output_names.setdefault(op, {})
        return self.output(op, names.setdefault(name, len(names)))

    def finish(self) -> None:
        super().finish()
        for op, names in self.output_names.items():
            op.set_attribute(OUTPUT_NAMES, extras.strings(names))


class GenericScope(FunctionScope):
    """In a generic function a node has one opaque output, from which `get_result` picks."""

    def connect(self, nodes: Iterable[Node]) -> None:
        for node in nodes:  # one at a time, so that each `get_result` stands before its reader
            super().connect([node])

    def type_outputs(self, op: Operation) -> None:
        pass

    def data(self, text: bytes) -> list[Edge]:
        name, _, suffix = text.partition(b":")
        output, _, digits = suffix.partition(b":")
        index = as_index(digits) or 0
        written = text[len(name) :]
        is_usual = written == b":%b:%d" % (output, index)
        extra = {} if is_usual else {extras.SUFFIX: StringAttr(written)}
        if name in self.arguments and (name not in self.nodes or not digits):
            source: Value = self.arguments[name][0]
        else:
            source = self.output(self.node(name)[0], 0)
        op = get_result(source, output, index, extra)
        self.block.append(op)
        return [(op.output, text)]


def get_result(
    source: Value, output: bytes, index: int, extra: Mapping[str, Attribute]
) -> Operation:
    attributes = DictAttr({"name": StringAttr(output), "number": IntAttr(index, INT32), **extra})
    return Operation(GET_RESULT, [source], [OPAQUE], attributes, has_control=False)
