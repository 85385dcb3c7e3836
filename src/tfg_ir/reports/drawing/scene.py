"""All that could be drawn of a graph: nodes in nested boxes, and the edges between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.dialect.calls import FAMILIES, FOR, IF, WHILE, Family, fits
from tfg_ir.dialect.graphs import Function, Graph, declared_name
from tfg_ir.dialect.kinds import GET_RESULT
from tfg_ir.dialect.queries import control_token_of, data_arguments
from tfg_ir.dialect.symbols import called_function
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, topological_order
from tfg_ir.ir.values import Value

MAX_CALL_DEPTH = 12
"""Calls that are nested deeper are drawn as plain nodes."""

_MAX_SCOPE_DEPTH = 12

_READING_OPS = ("Identity", "ReadVariableOp", "Enter", "RefEnter")
_REGION_NAMES: dict[Family | None, tuple[str, ...]] = {
    IF: ("then", "else"),
    WHILE: ("condition", "body"),
    FOR: ("body",),
}


class Kind(Enum):
    NODE = auto()
    SCOPE = auto()
    STRETCH = auto()
    """Neighbours in a scope that has too many members to show."""
    BODY = auto()
    """A function or a region."""


@dataclass(eq=False, slots=True)
class Box:
    kind: Kind
    name: str
    title: str = ""
    """A node's op."""
    children: list[Box] = field(default_factory=list)
    weights: list[tuple[int, Value, Operation]] = field(default_factory=list)
    """Inputs that are written in the node: the slot, the value, and its constant or variable."""
    op: Operation | None = None
    position: int = 0
    """Where it, or the last node in it, comes when producers go first."""
    size: int = 1
    remark: str = ""

    def nodes(self) -> Iterator[Box]:
        pending = [self]
        while pending:
            box = pending.pop()
            if box.kind is Kind.NODE:
                yield box
            pending += reversed(box.children)


class Edge(NamedTuple):
    source: Box
    target: Box
    value: Value


class Scene:
    """The boxes and edges of a graph. Constants and variables are written inside the nodes that
    read them. A function with one caller takes the place of its call; any other is drawn once,
    beside the first op to name it."""

    def __init__(
        self,
        graph: Graph,
        only: Collection[Operation] | None = None,
        kept: Collection[Operation] = (),
        with_functions: bool = True,
    ) -> None:
        self.nodes: list[Box] = []
        self.edges: list[Edge] = []
        self.runs: list[tuple[Box, Box]] = []
        """Each op that runs a function or a region, with that body."""
        self._module = graph.module if with_functions else None
        self._only, self._kept, self._graph = only, kept, graph
        self._boxes: dict[Operation | Value, Box] = {}
        self._aliases: dict[Value, Value] = {}
        self._weights: dict[Value, Operation] = {}
        self._bodies: dict[Operation, Box] = {graph: Box(Kind.BODY, graph.name)}
        self._reads: list[tuple[Box, Sequence[Value]]] = []
        self._calls = CallGraph(self._module) if self._module else None
        self._callers = self._count_callers()
        self.root = self._bodies[graph]
        self._fill(self.root, graph.body, 0, is_inlined=False)
        self._connect()

    def _ops(self, block: Block) -> list[Operation]:
        """Return a block's nodes to draw. Where only a part of the graph is drawn, so is only the
        live part of each function."""
        ops, needed = topological_order(block), self._only
        if needed is not None and block is not self._graph.body:
            roots = [block.terminator] if block.terminator else ops
            needed = backward_slice(roots, lambda value: value.block is not block)
        return ops if needed is None else [op for op in ops if op in needed]

    def _functions(self, op: Operation) -> list[Function]:
        return self._calls.named_by([op]) if self._calls else []

    def _count_callers(self) -> Counter[Function]:
        counts = Counter[Function]()
        pending = [self._graph]
        while pending:
            graph = pending.pop()
            for outer in graph.body.ops():
                if graph is not self._graph or self._only is None or outer in self._only:
                    for op in outer.walk() if outer.regions else (outer,):
                        for function in self._functions(op):
                            counts[function] += 1
                            pending += [function] * (counts[function] == 1)
        return counts

    def _node(self, name: str, title: str, op: Operation | None = None) -> Box:
        self.nodes.append(Box(Kind.NODE, name, title, op=op, position=len(self.nodes)))
        return self.nodes[-1]

    def _fill(self, body: Box, block: Block, depth: int, is_inlined: bool) -> None:
        members = [] if is_inlined else list(self._arguments(block))
        for op in self._ops(block):
            if op.kind is GET_RESULT and op.inputs:
                self._aliases[op.output] = self._resolve(op.inputs[0])
            elif (op is block.terminator and is_inlined) or self._only_depends_on_reads(op):
                continue
            elif not self._is_weight(op):
                members.append(self._inlined(op, depth) or self._drawn(op, depth))
        body.children = _scoped(members)

    def _arguments(self, block: Block) -> Iterator[Box]:
        owner, arguments = block.parent, data_arguments(block)
        declared = owner.argument_attributes if isinstance(owner, Function) else []
        for index, argument in enumerate(arguments):
            token = control_token_of(argument)
            if argument.use_list or token.use_list:
                name = declared_name(declared[index]) if declared else ""
                box = self._node(name or f"arg{index}", "argument")
                self._boxes[argument] = self._boxes[token] = box
                yield box

    def _resolve(self, value: Value) -> Value:
        return self._aliases.get(value, value)

    def _is_weight(self, op: Operation) -> bool:
        if op.is_a("Const") or op.kind.has(Trait.VARIABLE):
            origin: Operation | None = op
        elif op.kind.name in _READING_OPS and len(op.inputs) == 1:
            origin = self._weights.get(self._resolve(op.inputs[0]))
        else:
            return False
        if origin is None or len(op.outputs) != 1 or not op.output.use_list or op in self._kept:
            return False
        # A function depends on each of its reads, which says nothing worth a node.
        if op.token.use_list and not op.is_a("ReadVariableOp"):
            return False
        # A constant in a branch or a loop depends on its pivot, which its reader is shown to do.
        if op.controls and not (op.is_a("Const") and len(op.controls) == op.output.use_count == 1):
            return False
        self._weights[op.output] = origin
        return True

    def _only_depends_on_reads(self, op: Operation) -> bool:
        if not (op.is_a("NoOp") and op.controls and op.token.use_list) or op in self._kept:
            return False
        dependencies = (token.op for token in op.controls)
        return all(read and read.outputs and read.output in self._weights for read in dependencies)

    def _inlined(self, call: Operation, depth: int) -> Box | None:
        function = called_function(call, self._module) if self._module else None
        if function is None or self._callers[function] > 1 or function in self._bodies:
            return None
        if depth >= MAX_CALL_DEPTH or call.controls or not fits(call, function):
            return None
        body = self._bodies[function] = Box(Kind.BODY, call.name, f"@{function.name}")
        self._aliases.update(zip(function.arguments, map(self._resolve, call.inputs)))
        start = len(self.nodes)
        self._fill(body, function.body, depth + 1, is_inlined=True)
        if len(self.nodes) > start:
            self._boxes[call] = self.nodes[-1]  # for the call's dependents
        self._aliases.update(zip(call.outputs, map(self._resolve, function.returned)))
        return body

    def _drawn(self, op: Operation, depth: int) -> Box:
        node = self._boxes[op] = self._node(op.name, op.kind.name, op)
        self._reads.append((node, op.operands))
        bodies = []
        names = _REGION_NAMES.get(FAMILIES.get(op.kind), ())
        for index, region in enumerate(op.regions):
            for block in region.blocks:
                bodies.append(Box(Kind.BODY, "", names[index] if names[index:] else f"#{index}"))
                self._fill(bodies[-1], block, depth, is_inlined=False)
                self.runs.append((node, bodies[-1]))
        for function in self._functions(op):
            if function not in self._bodies and depth < MAX_CALL_DEPTH:
                bodies.append(Box(Kind.BODY, "", f"@{function.name}"))
                self._bodies[function] = bodies[-1]
                self._fill(bodies[-1], function.body, depth + 1, is_inlined=False)
            if function in self._bodies:
                self.runs.append((node, self._bodies[function]))
        if not bodies:
            return node
        node.name = op.name.rpartition("/")[2]
        return Box(Kind.BODY, op.name, op.kind.name, [node, *bodies])

    def _connect(self) -> None:
        for target, operands in self._reads:
            for slot, given in enumerate(operands):
                value = self._resolve(self._resolve(given))
                if value in self._weights:
                    origin = self._weights[value]
                    target.weights.append((slot, value, origin))
                    value = origin.controls[0] if origin.controls else value
                if source := self._boxes.get(value.op or value):
                    self.edges.append(Edge(source, target, value))


def _scoped(members: list[Box]) -> list[Box]:
    """Return the members, sorted into a box for each name scope. `a` goes with `a/b`."""
    top = Box(Kind.SCOPE, "")
    scopes = {"": top}
    paths = [member.name.split("/", _MAX_SCOPE_DEPTH) for member in members]
    for parts in paths:
        path, outer = "", top
        for part in parts[:-1]:
            path += f"{part}/"
            if path not in scopes:
                scopes[path] = Box(Kind.SCOPE, part)
                outer.children.append(scopes[path])
            outer = scopes[path]
    for member, parts in zip(members, paths):
        own, around = f"{member.name}/", member.name.removesuffix(parts[-1])
        (scopes.get(own) or scopes[around]).children.append(member)
        member.name = parts[-1]
    return top.children
