"""Counts of a metagraph's nodes, functions and constants."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from tfg_ir.bundle.metagraph import MetaGraph
from tfg_ir.codec.tensors import decode_tensor
from tfg_ir.dialect.graphs import Graph, nodes_of
from tfg_ir.errors import Error
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ops.registry import op_kind, standard_op_names
from tfg_ir.proto import Message


@dataclass
class Census:
    ops: Counter[str] = field(default_factory=Counter)
    """In the graph and in functions."""
    graph_nodes: int = 0
    functions: set[str] = field(default_factory=set)
    constant_bytes: int = 0
    """As stored: a splat counts as one element."""

    @property
    def custom_ops(self) -> list[str]:
        others = self.ops.keys() - standard_op_names() - self.functions
        return sorted(name for name in others if not op_kind(name).has(Trait.REGION_CONTROL_FLOW))

    def add_graph(self, graph: Graph) -> None:
        ops = list(nodes_of(graph))
        self.ops.update(op.kind.name for op in ops)
        for op in ops:
            if op.kind.name == "Const" and (value := op.attributes.typed("value", Tensor)):
                self.constant_bytes += value.stored_bytes

    def add_function_def(self, function: Message) -> None:
        self.ops.update(node.op for node in function.node_def)
        for node in function.node_def:
            if node.op == "Const" and "value" in node.attr:
                tensor = node.attr["value"].tensor
                with suppress(Error):
                    size = len(tensor.tensor_content) or decode_tensor(tensor).stored_bytes
                    self.constant_bytes += size


def take_census(metagraph: MetaGraph) -> Census:
    census, module, unread = Census(), metagraph.module, metagraph.unread_library
    if module.graph:
        census.add_graph(module.graph)
    census.graph_nodes = census.ops.total()
    for function in module.functions:
        census.functions.add(function.name)
        census.add_graph(function)
    for proto in () if unread is None else unread.function:
        if proto.signature.name not in census.functions:
            census.functions.add(proto.signature.name)
            census.add_function_def(proto)
    return census
