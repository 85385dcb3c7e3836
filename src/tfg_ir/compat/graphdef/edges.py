"""Edges as upstream reads them: each input must name something."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tfg_ir.compat.graphdef.status import StatusError
from tfg_ir.formats.graphdef.edges_import import Edge, Scope, get_result
from tfg_ir.formats.graphdef.extras import Spelling
from tfg_ir.formats.graphdef.nodedef_import import Node, NodeReader
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import OPAQUE
from tfg_ir.ir.values import Value, split_controls
from tfg_ir.limits import MAX_RESULTS
from tfg_ir.ops.registry import op_kind
from tfg_ir.proto.wire import to_str


class Reference(NamedTuple):
    """An input, taken apart."""

    node: bytes
    output: bytes
    position: int | None
    """`None` for a control input."""

    @classmethod
    def of(cls, text: bytes) -> Reference:
        stem, _, digits = text.rpartition(b":")
        if stem and digits.isdigit() and len(digits) < 20:
            position: int | None = int(digits)
        else:
            stem, position = (text[1:], None) if text.startswith(b"^") else (text, 0)
        node, _, output = stem.partition(b":")
        return cls(node, output, position)

    def __str__(self) -> str:
        node = to_str(self.node)
        if self.position is None:
            return f"^{node}"
        if self.output:
            return f"{node}:{to_str(self.output)}:{self.position}"
        return f"{node}:{self.position}" if self.position else node


class Source(NamedTuple):
    """A node or an argument."""

    outputs: Sequence[Value]
    control: Value
    segments: Mapping[str, range]


def _argument_sources(block: Block, names: Iterable[bytes]) -> dict[bytes, Source]:
    """Return the arguments by name. The first of a name wins."""
    arguments = list(zip(names, block.arguments[::2], block.arguments[1::2]))
    return {name: Source([value], token, {}) for name, value, token in reversed(arguments)}


class UpstreamScope(Scope):
    """Graphs and functions spell inputs alike, and a node hides an earlier one of its name."""

    def __init__(
        self, reader: NodeReader, block: Block, argument_names: Iterable[bytes] = ()
    ) -> None:
        super().__init__(reader, block)
        self.arguments = _argument_sources(block, argument_names)
        self.dangling: dict[bytes, tuple[str, str]] = {}

    def add(self, nodes: Sequence[Node]) -> None:
        self.nodes = {node[1]: node for node in reversed(nodes)}
        if len(self.nodes) == len(nodes) and self.nodes.keys().isdisjoint(self.arguments):
            self.expect(nodes)
            self.connect(nodes)
        else:
            for node in nodes:
                _, name, _, _ = node
                self.connect([node])
                self.nodes[name] = node
                self.arguments.pop(name, None)
                self.tensors.clear()
        if self.dangling:
            edges = sorted(self.dangling.values())
            raise StatusError("\n".join(f"Non-existent input {e} in node {n}" for e, n in edges))

    def remember(self, op: Operation, spelling: Spelling) -> None:
        pass

    def source(self, name: bytes) -> Source | None:
        if name in self.arguments or name not in self.nodes:
            return self.arguments.get(name)
        op, _, _, template = self.nodes[name]
        return Source(op.outputs, op.token, template.segments or {})

    def resolve(self, text: bytes, user: Operation) -> list[Edge]:
        if text in self.tensors:
            return [(self.tensors[text], text)]
        reference = Reference.of(text)
        source = self.source(reference.node)
        if source is None:
            self.dangling.setdefault(reference.node, (str(reference), user.name))
            return []
        if reference.position is None:
            return [(source.control, text)]
        node, output, index = to_str(reference.node), to_str(reference.output), reference.position
        span = source.segments.get(output) if output else range(len(source.outputs))
        if span is None:
            raise StatusError(f"Node '{node}' has no output called '{output}'")
        if index >= len(span):
            what = f"segment '{node}:{output}'" if output else f"node '{node}'"
            raise StatusError(f"Result #{index} of {what} is out of bounds")
        self.tensors[text] = source.outputs[span[index]]
        return [(self.tensors[text], text)]


class UpstreamGenericScope:
    """A node that is read before it is defined moves up, to where it was first read."""

    def __init__(self, block: Block, argument_names: Iterable[bytes]) -> None:
        self.block = block
        self.arguments = _argument_sources(block, argument_names)
        self.nodes: dict[bytes, Operation] = {}
        self.forward_references: dict[bytes, Operation] = {}
        self.results: dict[tuple[bytes, bytes, int], Value] = {}

    def add(self, nodes: Iterable[Node]) -> None:
        for op, name, inputs, _ in nodes:
            if b"" in inputs:
                raise StatusError(f"Node '{op.name}' has an empty input")
            data, controls = split_controls([self.value(text) for text in inputs])
            op.set_inputs(data)
            op.set_controls(controls)
            self._define(name.partition(b":")[0], op)
        for stand_in in self.forward_references.values():
            raise StatusError(f"Couldn't import graph: placeholder left {stand_in.name}")

    def _define(self, name: bytes, op: Operation) -> None:
        stand_in = self.forward_references.pop(name, None)
        if stand_in is None and (name in self.nodes or name in self.arguments):
            problem = "Duplicated node (or function argument) with the same name"
            raise StatusError(f"{problem}: `{to_str(name)}`")
        self.nodes[name] = op
        self.block.insert(op, before=stand_in)
        if stand_in is not None:
            for old, new in zip(stand_in.results, op.results):
                old.replace_uses(new)
            stand_in.erase()

    def _node(self, name: bytes) -> Operation:
        if name not in self.nodes:
            stand_in = Operation(op_kind("__mlir_placeholder"), (), [OPAQUE], name=to_str(name))
            self.nodes[name] = self.forward_references[name] = stand_in
            self.block.append(stand_in)
        return self.nodes[name]

    def value(self, text: bytes) -> Value:
        name, _, output = text.removeprefix(b"^").partition(b":")
        argument = self.arguments.get(name)
        if text.startswith(b"^"):
            return argument.control if argument else self._node(name).token
        index = 0
        if b":" in output:
            output, _, digits = output.rpartition(b":")
            index = int(digits) if digits.isdigit() and len(digits) < 20 else 0
        if index > MAX_RESULTS:
            raise StatusError(f"Output index {index} is invalid (too large)")
        if argument and (output or index):
            raise StatusError(
                "Requested result from op that produces no values, but not considered control dep"
            )
        if argument:
            return argument.outputs[0]
        if (name, output, index) not in self.results:
            op = get_result(self._node(name).output, output, index, {})
            self.block.append(op)
            self.results[name, output, index] = op.output
        return self.results[name, output, index]
