"""Making the repairs that give a graph another batch size."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import cast

from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.builder import Builder
from tfg_ir.dialect.graphs import Function, Graph, Module, enclosing_graph
from tfg_ir.errors import EditError
from tfg_ir.ir.attributes import ShapeAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.plain import attribute_for
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import INT32, DType
from tfg_ir.ir.values import Value
from tfg_ir.ops.shapes import Fact
from tfg_ir.ops.shapes.sizes import UNKNOWN, Size, known_sizes, product, replaced
from tfg_ir.passes.context import PassContext
from tfg_ir.rewrite.edits.editor import Editor
from tfg_ir.rewrite.edits.shape_hints import forget_shapes
from tfg_ir.rewrite.rewriter import morph
from tfg_ir.transforms.edits.batch.checks import BatchCheck
from tfg_ir.transforms.edits.batch.plans import Offset, Repair, Repeat, Rescale, SetAttribute
from tfg_ir.transforms.edits.batch.propagation import follow_batch
from tfg_ir.transforms.edits.batch.sizes import batch_axes, batch_term, for_batch, outer_size


def check_batch(
    module: Module, boundary: Boundary, inputs: Collection[Operation], old: int
) -> BatchCheck:
    """Return the repairs that another batch size needs, or raise `EditError` with the node."""
    return BatchCheck(*follow_batch(module, boundary, inputs, old), boundary)


def change_batch(
    check: BatchCheck, inputs: Collection[Operation], new: int | None, context: PassContext
) -> None:
    """Give these Placeholders a new first size, and make the repairs that were found for it."""
    for op, repairs in check.repairs.items():
        repairer = _Repairer(op, check.facts, inputs, check.old, new)
        for repair in repairs:
            repairer.make(repair)
        context.statistics["baked batch sizes mended"] += bool(repairs)
    for op in inputs:
        op.set_attribute("shape", ShapeAttr((new, *op.attrs["shape"][1:])))
    for name in dict.fromkeys(op.kind.name for op in check.custom):
        context.note(f"the custom op {name} is assumed to work with any batch size")
    for op in check.combining:
        context.note(f"{op.name!r} combines the examples of a batch, as it did before")


class _Repairer:
    """Repairs one node. Its old operands are left as they are, since others may read them."""

    def __init__(
        self,
        op: Operation,
        facts: Mapping[Value, Fact],
        placeholders: Collection[Operation],
        old: int,
        new: int | None,
    ) -> None:
        self._op, self._facts, self._placeholders = op, facts, placeholders
        self._old, self._new = old, new
        self._editor = Editor.of(cast(Graph, enclosing_graph(op)))
        self._b = Builder.beside(op)
        self._operands = list(op.inputs)
        self._near = self._editor.frames.deepest(op.inputs)
        """New constants join the loop and the branch of this operand."""

    def make(self, repair: Repair) -> None:
        op = self._op
        if isinstance(repair, SetAttribute):
            self._set_attribute(repair)
            return
        slot = 1 if isinstance(repair, Offset) else repair.slot
        value = op.inputs[slot]
        if op.kind.has(Trait.MERGE):
            self._near = value
        if isinstance(repair, Rescale):
            repaired = self._rescaled(value, repair)
        elif isinstance(repair, Repeat):
            repaired = self._repeated(value, repair)
        else:
            repaired = self._offset(value, repair)
        if repaired.op is not None and repaired.op.is_a("Const") and value.op is not None:
            self._editor.keep_dependencies(repaired.op, [value])
        op.set_input(slot, repaired)
        forget_shapes(self._editor, [op])
        self._editor.erase_dead([value.op])

    def _set_attribute(self, repair: SetAttribute) -> None:
        op, value = self._op, repair.value
        if isinstance(value, tuple):
            value = known_sizes(map(self._new_size, value))
        if repair.name == "squeeze_dims" and not value:
            morph(op, "Identity", op.inputs, T=op.attrs["T"])
        else:
            op.set_attribute(repair.name, attribute_for(op.kind.definition, repair.name, value))

    def _new_size(self, size: Size) -> Size:
        if self._new is None:
            return UNKNOWN if batch_term(size) else size
        return for_batch(size, self._new)

    # The three kinds of new operand

    def _rescaled(self, sizes: Value, repair: Rescale) -> Value:
        b, dtype, place = self._b, sizes.dtype or INT32, repair.position
        items = self._facts[sizes].items
        is_constant = self._facts[sizes].is_constant

        def vector(chosen: int, others: int) -> Value:
            return self._const(replaced((others,) * len(items), place, chosen), dtype)

        if repair.is_unknown or (repair.is_optional and self._new is None):
            if is_constant:
                return self._const(replaced(items, place, -1), dtype)
            return b.Sub(b.Mul(sizes, vector(0, 1)), vector(1, 0))
        if is_constant:
            return self._vector(known_sizes(items), place, items[place] // self._old, dtype)
        each = sizes if self._old == 1 else b.FloorDiv(sizes, vector(self._old, 1))
        return b.Mul(each, self._vector((1,) * len(items), place, 1, dtype))

    def _repeated(self, value: Value, repair: Repeat) -> Value:
        b, axis, dims = self._b, repair.axis, self._facts[value].dims
        outer, rank = outer_size(repair.size), len(dims)
        tensor = self._editor.constant(value)
        if tensor is not None and tensor.stored_count == 1:
            length = 1 if repair.broadcasts else self._new_size(repair.size)
            if isinstance(length, int):
                shape = (*tensor.shape[:axis], length, *tensor.shape[axis + 1 :])
                return self._const(Tensor(tensor.dtype, shape, tensor.data))
            first = self._const(Tensor(tensor.dtype, (), tensor.data))
            each = dims[axis] // self._old
            return b.Fill(self._vector(tensor.shape, axis, each), first)
        if outer == 1 or repair.broadcasts:
            one = self._first_example(value, rank, axis, dims[axis] // self._old)
            return one if repair.broadcasts else self._tiled(one, rank, axis)
        if not all(isinstance(size, int) for size in (outer, *dims)):
            raise self._refusal(f"needs {value.name!r} repeated, whose shape is not known")
        blocks = b.Reshape(value, self._const([product(dims[:axis]) * outer, self._old, -1]))
        tiled = self._tiled(self._first_example(blocks, 3, 1, 1), 3, 1)
        return b.Reshape(tiled, self._const(replaced(dims, axis, -1)))

    def _first_example(self, value: Value, rank: int, axis: int, length: Size) -> Value:
        if self._old == 1:
            return value
        if not isinstance(length, int):
            raise self._refusal(f"needs {value.name!r} repeated, whose shape is not known")
        sizes = self._const(replaced((-1,) * rank, axis, length))
        return self._b.Slice(value, self._const([0] * rank), sizes)

    def _tiled(self, value: Value, rank: int, axis: int) -> Value:
        return self._b.Tile(value, self._vector((1,) * rank, axis, 1))

    def _offset(self, indices: Value, repair: Offset) -> Value:
        b, dtype = self._b, indices.dtype or INT32
        rank, each = len(self._facts[self._operands[1]].dims), for_batch(repair.size, 1)
        if not isinstance(each, int):
            raise self._refusal("has indices whose shape is not known")
        rows = b.Range(self._const(0, dtype), self._count(each, dtype), self._const(1, dtype))
        examples = rows if each == 1 else b.FloorDiv(rows, self._const(each, dtype))
        column = b.Reshape(examples, self._const(replaced((1,) * rank, repair.axis, -1)))
        return b.AddV2(indices, b.Mul(column, self._const(repair.step, dtype)))

    # The new batch size, in the graph

    def _vector(
        self, items: Sequence[int | None], place: int, each: Size, dtype: DType = INT32
    ) -> Value:
        """Return these sizes, with `each` times the new batch size in one place."""
        assert isinstance(each, int)
        if self._new is not None:
            return self._const([*items[:place], each * self._new, *items[place + 1 :]], dtype)
        parts = [
            self._count(each, dtype) if index == place else self._const(size, dtype)
            for index, size in enumerate(items)
        ]
        return self._b.Pack(parts)

    def _count(self, each: int, dtype: DType) -> Value:
        """Return `each` times the new batch size."""
        if self._new is not None:
            return self._const(each * self._new, dtype)
        b = self._b
        for value in self._sources():
            dims = self._facts[value].shape if value in self._facts else None
            for axis in batch_axes(dims):
                if dims and isinstance(held := for_batch(dims[axis], 1), int):
                    bounds = (self._const([n]) for n in (axis, axis + 1, 1))
                    size = b.StridedSlice(
                        b.Shape(value, out_type=dtype), *bounds, shrink_axis_mask=1
                    )
                    if held not in (1, each):
                        size = b.FloorDiv(size, self._const(held, dtype))
                    if each not in (1, held):
                        size = b.Mul(size, self._const(each, dtype))
                    return size
        raise self._refusal("needs the batch size, which no tensor beside it has")

    def _sources(self) -> Iterator[Value]:
        """Yield tensors that are there whenever the node runs, and do not depend on it."""
        graph, frames = self._editor.graph, self._editor.frames
        if not self._op.kind.has(Trait.MERGE):
            yield from self._operands
        loops = frames.of(self._near).loops if self._near else ()
        if loops:
            entered = (
                op for op in graph.body if op.kind.has(Trait.ENTER) and op.attrs["is_constant"]
            )
            yield from (op.output for op in entered if frames.after(op).loops == loops)
        elif isinstance(graph, Function):
            yield from graph.arguments
        else:
            yield from (op.output for op in self._placeholders)

    def _const(self, value: object, dtype: DType | None = None) -> Value:
        if self._near is None:
            return self._b.const(value, dtype)
        return self._editor.const_near(self._near, self._b, value, dtype)

    def _refusal(self, problem: str) -> EditError:
        return EditError(
            f"{self._op.kind.name} {problem}", node=self._op.name or self._editor.graph.name
        )
