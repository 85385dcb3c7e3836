"""The builder that users hold, which checks what it is given."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tfg_ir.analysis.call_graph import CallGraph
from tfg_ir.analysis.recorded import recorded_shape
from tfg_ir.dialect.calls import CASE, FAMILIES, IF, WHILE
from tfg_ir.dialect.graphs import Function, Graph, adopt_kinds, enclosing_graph
from tfg_ir.dialect.names import check_node_name
from tfg_ir.errors import EditError, expect
from tfg_ir.ir.attributes import ArrayAttr, Attribute, TypeAttr
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.definitions import OpDef
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import dependencies
from tfg_ir.ir.types import DType, Type
from tfg_ir.ir.values import Value, constant_of
from tfg_ir.ops.registry import op_kind
from tfg_ir.ops.shapes import has_rule
from tfg_ir.ops.shapes.facts import MAX_ELEMENTS
from tfg_ir.rewrite.edits.editor import Editor
from tfg_ir.rewrite.edits.reachability import check_usable
from tfg_ir.rewrite.edits.shape_hints import forget_shapes, infer_from_records
from tfg_ir.rewrite.inferring_builder import InferringBuilder


class CheckedBuilder(InferringBuilder):
    """Refuses an illegal name, an operand that is out of scope and a callee that does not fit."""

    def __init__(
        self, graph: Graph, block: Block, insertion_point: Operation | None = None
    ) -> None:
        super().__init__(block, insertion_point)
        self._editor = Editor.of(graph)
        self._inferred: dict[Hashable, list[Type]] = {}
        """The output types of each kind of node, since most graphs repeat a few."""

    @classmethod
    def at(
        cls, graph: Graph, neighbour: Operation, insertion_point: Operation | None
    ) -> CheckedBuilder:
        """Return a builder that adds nodes before `insertion_point`, in the block of
        `neighbour`."""
        if neighbour.block is None:
            raise EditError("is not in a graph", node=neighbour.name)
        if enclosing_graph(neighbour) is not graph:
            raise EditError("is in another graph", node=neighbour.name)
        return cls(graph, neighbour.block, insertion_point)

    def insert(self, op: Operation) -> Operation:
        expect(op, Operation, "insert() takes a node")
        if op.block is not None or op.kind.has(Trait.INTRINSIC):
            raise EditError("only a node that is in no graph can be inserted", node=op.name)
        self._check_node(op.name, dependencies(op))
        adopt_kinds([op], self._registry())
        op.set_name(self.block.unique_name(op.name or self.scope + op.kind.name.lstrip("_")))
        if op.inputs:
            forget_shapes(self._editor, [op])  # its inputs may not be those that it had
        return self._place(op)

    def _infer(self, op: Operation) -> None:
        # The Merge of a loop has yet to get its back edge.
        if op.kind.has(Trait.MERGE) or not has_rule(op.kind):
            return
        key = (op.kind, op.attributes, *map(_evidence, op.inputs), *(v.type for v in op.outputs))
        if key not in self._inferred or not op.kind.is_standard:  # a custom rule may be replaced
            infer_from_records([op])
            self._inferred[key] = [value.type for value in op.outputs]
        for value, type in zip(op.outputs, self._inferred[key]):
            value.type = type

    def _place(self, op: Operation) -> Operation:
        self._editor.fresh[op] = None
        self._editor.colocations.add(op)
        return super()._place(op)

    def _is_spare(self, op: Operation) -> bool:
        return op in self._editor.fresh

    def _check_node(self, name: str | None, operands: Iterable[Value]) -> None:
        check_node_name(name or self.scope + "node")
        for value in operands:
            check_usable(value, self.block)

    def _bind_functions(
        self, definition: OpDef, attrs: Mapping[str, Any], entries: dict[str, Attribute]
    ) -> None:
        """Check that the functions take what the node passes, and set `Tout` from their results."""
        kind = op_kind(definition.name)
        family = FAMILIES.get(kind)
        if not (kind.has(Trait.CALL) or family in (IF, CASE, WHILE)):
            return
        for key, function in _functions_in(attrs):
            if function.is_generic:
                continue
            passed = entries["T" if family is WHILE else "Tin"].plain()
            taken, returned = _dtypes(function.arguments), _dtypes(function.returned)
            if taken != passed:
                raise EditError(f"{function.name!r} takes {taken}, not {passed}")
            if family is not WHILE:
                wanted = entries.setdefault("Tout", ArrayAttr(map(TypeAttr, returned))).plain()
            else:
                wanted = passed if key == "body" else returned[:1] or ["one result"]
            if returned != wanted:
                raise EditError(f"{function.name!r} returns {returned}, not {wanted}")

    def _adopt_functions(self, attrs: Mapping[str, Any]) -> None:
        if functions := [function for _, function in _functions_in(attrs)]:
            _adopt(self._editor.graph, functions)


def _evidence(value: Value) -> Hashable:
    """Return all that a shape rule can learn of a value."""
    tensor = constant_of(value)
    small = tensor if tensor is not None and tensor.size <= MAX_ELEMENTS else None
    return value.type, recorded_shape(value) if value.shape is None else None, small


def _functions_in(attrs: Mapping[str, Any]) -> Iterator[tuple[str, Function]]:
    for key, value in attrs.items():
        for item in value if isinstance(value, list | tuple) else (value,):
            if isinstance(item, Function):
                yield key, item


def _dtypes(values: Iterable[Value]) -> list[DType]:
    return [value.dtype.base for value in values if value.dtype is not None]


def _adopt(graph: Graph, functions: Sequence[Function]) -> None:
    """Put functions, and those that they call, in the graph's module."""
    module = graph.ensure_module()
    arrivals: dict[str, Function] = {}
    for function in functions:
        home = function.module
        if home is module:
            continue
        if home is not None and home.graph is not None:
            if isinstance(graph, Function) and module.graph is None:
                # A function that is being built joins the model whose function it calls.
                _adopt(home.graph, [graph])
                _adopt(graph, functions)
                return
            raise EditError(f"the function {function.name!r} belongs to another model")
        for each in CallGraph(home).reachable([function]) if home else [function]:
            if module.function(each.name) or arrivals.setdefault(each.name, each) is not each:
                raise EditError(f"there is already another function named {each.name!r}")
    adopt_kinds(arrivals.values(), module.registry)
    for function in arrivals.values():
        module.body.append(function)
