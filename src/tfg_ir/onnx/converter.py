"""Walking a graph in order, and calling one lowering for each node."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tfg_ir.analysis.effects import Effects, is_seeded_by_input
from tfg_ir.analysis.shapes import ShapeFacts
from tfg_ir.dialect.calls import bindings
from tfg_ir.dialect.graphs import Module
from tfg_ir.dialect.queries import data_arguments
from tfg_ir.dialect.resources import ResourceKey
from tfg_ir.dialect.symbols import is_legacy_call
from tfg_ir.errors import Error, ExportError
from tfg_ir.ir.blocks import Block
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.traversal import backward_slice, topological_order
from tfg_ir.ir.values import Value
from tfg_ir.messages import option
from tfg_ir.onnx.builder import OnnxBuilder
from tfg_ir.onnx.graph import Lowered, OnnxType, OnnxValue
from tfg_ir.onnx.opset import stored_dtype
from tfg_ir.onnx.table import Lowering, Operands, find_lowering
from tfg_ir.ops.callbacks import attribute_arguments
from tfg_ir.ops.kernels.engine import flattened
from tfg_ir.ops.shapes.sizes import UNKNOWN, Shape
from tfg_ir.ops.traits import EXAMPLE_PARSERS

_MAX_DEPTH = 48
"""Of calls and control flow inside each other."""

_CATEGORIES = {
    "complex": Operands.COMPLEX,
    "resource": Operands.HANDLES,
    "variant": Operands.HANDLES,
}


class Refusal(NamedTuple):
    op: Operation
    reason: str


class FailedInputError(ExportError):
    """A value is missing, since the node that makes it was refused."""


class Converter(OnnxBuilder):
    """The builder that a lowering gets. It also knows the node, and can lower the node's bodies.

    A node that is refused does not stop the walk, so that one run finds them all.
    """

    node: Operation
    """The one that is being lowered."""

    def __init__(self, module: Module, facts: ShapeFacts, opset: int) -> None:
        super().__init__(opset)
        self.module, self.facts = module, facts
        self.values: dict[Value, Lowered] = {}
        self.refusals: dict[Operation, Refusal] = {}
        self.notes: list[str] = []
        self.resources: dict[ResourceKey, Lowered] = {}
        """What stands for each resource, which several nodes may name."""
        self.copies = Counter[Operation]()
        """How often each node has been lowered, as those of a function or a condition may be."""
        self._entered: list[Block] = []
        self._effects = Effects(module)

    def expected(self, index: int = 0) -> Shape:
        """Return the shape that inference found for an output of the node."""
        return self.facts.fact(self.node.outputs[index]).shape

    def type_of(self, value: Value) -> OnnxType:
        """Return the type of a plain tensor."""
        if value.dtype is None:
            raise ExportError(f"the dtype of {value.name!r} is unknown")
        return OnnxType(stored_dtype(value.dtype), self.facts.fact(value).shape)

    def lowered(self, value: Value) -> Lowered:
        if value not in self.values:
            raise FailedInputError(f"{value.name!r} was not exported")
        return self.values[value]

    def bodies(self) -> list[Block]:
        """Return the blocks that the node runs, whether it holds them or names functions."""
        blocks = [region.block for region in self.node.regions]
        blocks = blocks or [each.function.body for each in bindings(self.node, self.module)]
        if not blocks:
            raise ExportError("a function that it runs is missing, generic or does not fit it")
        if any(block in self._entered for block in blocks):
            raise ExportError("it is recursive, and ONNX has no recursion; write it as a loop")
        if len(self._entered) >= _MAX_DEPTH:
            raise ExportError(f"it is nested in more than {_MAX_DEPTH} calls, branches and loops")
        return blocks

    def lower_body(self, block: Block, arguments: Sequence[Lowered] = ()) -> list[Lowered]:
        """Lower a region's or a function's block, and return what its terminator is given."""
        last, node, scope = block.terminator, self.node, self.scope
        assert last is not None
        for value, lowered in zip(data_arguments(block), arguments, strict=True):
            self.bind(value, lowered)
        self._entered.append(block)
        self.lower_for(block, last.operands, given=())
        self._entered.pop()
        self.node, self.scope = node, scope
        return [self.lowered(value) for value in last.inputs]

    def lower_for(self, block: Block, wanted: Iterable[Value], given: Iterable[Value]) -> None:
        """Lower the nodes of a block that these values need, apart from those that are given."""
        wanted, known = list(wanted), set(given)

        def is_outside(value: Value) -> bool:
            return value.block is not block or value in known

        reached = backward_slice((v.op for v in wanted if v.op and not is_outside(v)), is_outside)
        # ONNX has no control dependencies. A node that only one of them reaches matters if it acts.
        roots = [op for op in reached if not self._effects.is_removable(op)]
        roots += [v.op for v in wanted if v.op and not v.is_control and not is_outside(v)]
        needed = backward_slice(roots, lambda value: value.is_control or is_outside(value))
        for op in topological_order(block):
            if op in needed:
                self._lower(op)

    def bind(self, value: Value, lowered: Lowered) -> None:
        """Record what stands for a value, with all that inference knows of it."""
        if isinstance(lowered, OnnxValue) and _operands([value]) is Operands.TENSORS:
            if value.dtype is not None:
                lowered = self.cast(lowered, value.dtype)
            if not lowered.origin.name and value.op is not None:
                lowered.origin.name = value.name
            fact = self.facts.fact(value)
            if lowered.array is None and fact.value is not None:
                lowered = self.const(fact.value, lowered.dtype)
            elif lowered.array is None:
                lowered = lowered.with_shape(_merged(fact.shape, lowered.shape))
                lowered.elements = fact.elements
        self.values[value] = lowered

    def _lower(self, op: Operation) -> None:
        self.node, self.scope = op, op.name
        self.copies[op] += 1
        try:
            results = self._call(op, _lowering_of(op, self.module))
            for value, result in zip(op.outputs, results):
                if result is not None:
                    self.bind(value, result)
                elif value.use_list:
                    raise ExportError(f"ONNX has no counterpart of its output {value.index}")
        except Error as error:
            if not isinstance(error, FailedInputError):
                self.refusals.setdefault(op, Refusal(op, error.message))
            for value in op.outputs:
                self._stand_in(value)

    def call(self, lowering: Lowering, inputs: Sequence[Any]) -> Sequence[Any]:
        """Return the outputs of a lowering for these inputs, and the attributes of the node."""
        attributes = attribute_arguments(lowering, self.node.attrs.__getitem__)
        return flattened(lowering(self, *inputs, **attributes))

    def _call(self, op: Operation, lowering: Lowering) -> list[Lowered | None]:
        inputs: list[Any] = [self.lowered(value) for value in op.inputs]
        definition = op.kind.definition
        if definition is not None:
            inputs = definition.input_binder(op.attributes)(inputs)
        try:
            results = self.call(lowering, inputs)
        except (LookupError, ValueError, ArithmeticError) as error:
            # Lowerings are written for nodes that can run.
            if isinstance(error, Error) or op not in self.facts.suspects:
                raise
            raise ExportError("the shapes of its inputs contradict each other") from error
        return [*results, *[None] * (len(op.outputs) - len(results))]

    def _stand_in(self, value: Value) -> None:
        """Let the readers of a refused node be tried, unless that could blame them for nothing."""
        self.values.pop(value, None)
        with suppress(ExportError):
            if (type := self.type_of(value)).shape is not None:
                self.values[value] = OnnxValue(self, type)


def _operands(values: Iterable[Value]) -> Operands:
    found = {_CATEGORIES.get(value.dtype.category) for value in values if value.dtype is not None}
    return next((k for k in (Operands.HANDLES, Operands.COMPLEX) if k in found), Operands.TENSORS)


def _lowering_of(op: Operation, module: Module) -> Lowering:
    name, operands = op.kind.name, _operands([*op.inputs, *op.outputs])
    if found := find_lowering("PartitionedCall" if is_legacy_call(op, module) else name, operands):
        return found
    if find_lowering(name, Operands.TENSORS):
        what = "complex numbers" if operands is Operands.COMPLEX else "lists or resources"
        raise ExportError(f"it is not exported for {what}")
    if op.kind.has(Trait.DATAFLOW):
        raise ExportError("this control flow of TensorFlow 1 could not be made an If or a While")
    if name == "XlaCallModule":
        raise ExportError(
            "it holds a StableHLO program, not TensorFlow ops; export the model again with "
            "TensorFlow as its backend, or without native serialization"
        )
    if name in EXAMPLE_PARSERS:
        raise ExportError(
            f"ONNX cannot parse tf.Example; use {option('raw_features')} to give the model an "
            "input for each feature"
        )
    if is_seeded_by_input(op):
        raise ExportError(
            "ONNX has no generator that gives the same numbers for a seed; if it is for training, "
            f"use {option('inference')} or {option('bypass')}"
        )
    if not op.kind.is_standard:
        raise ExportError("it is a custom op; declare its export with `@tfg_ir.lowering`")
    raise ExportError("it has no lowering to ONNX")


def _merged(inferred: Shape, built: Shape) -> Shape:
    """Return the better account of each size. Inference's symbols tie it to other tensors."""
    if inferred is None or built is None or len(inferred) != len(built):
        return built if inferred is None else inferred
    pairs = zip(inferred, built)
    return tuple(
        b if a is UNKNOWN or (isinstance(b, int) and not isinstance(a, int)) else a
        for a, b in pairs
    )
