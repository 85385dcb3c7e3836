"""The facts about one node's outputs, from those about its inputs."""

from __future__ import annotations

from collections.abc import Sequence

from tfg_ir.dialect.boundary import Boundary
from tfg_ir.dialect.graphs import enclosing_module
from tfg_ir.errors import Error
from tfg_ir.ir.attributes import ArrayAttr, DictAttr, ShapeAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import RESOURCE, DType, TensorType
from tfg_ir.ir.values import Value, constant_of
from tfg_ir.ops.registry import op_kind
from tfg_ir.ops.shapes import Fact, has_rule
from tfg_ir.ops.shapes.array import placeholder_of_version
from tfg_ir.ops.shapes.rules import checked_outputs
from tfg_ir.ops.shapes.sizes import ContradictionError, NoAnswerError, declared, same_shape

CONST = op_kind("Const")


def dtype_of(value: Value) -> DType | None:
    """Return the value's dtype without subtypes, which an earlier inference may have put there."""
    dtype = value.dtype
    return dtype.base if dtype is not None and dtype.subtypes else dtype


def unknown(values: Sequence[Value]) -> list[Fact]:
    return [Fact(dtype_of(value)) for value in values]


def retyped(fact: Fact, value: Value) -> Fact:
    """Return a fact about a tensor that becomes `value`, whose dtype may be spelled another way."""
    dtype = dtype_of(value)
    return fact if fact.dtype is dtype else Fact(dtype, fact.shape)


def node_facts(op: Operation, inputs: Sequence[Fact], producer: int) -> list[Fact]:
    """Return the facts about a node's outputs, which are unknown if it cannot run."""
    try:
        return checked_node_facts(op, inputs, producer)
    except ContradictionError:
        return unknown(op.outputs)


def checked_node_facts(op: Operation, inputs: Sequence[Fact], producer: int) -> list[Fact]:
    """Return the facts that the op's rule gives and, where that leaves small integers open, its
    kernel. Raises `ContradictionError` if the node cannot run."""
    if op.kind is CONST:
        return [constant_fact(op)] if len(op.outputs) == 1 else unknown(op.outputs)
    facts = checked_outputs(op.kind, inputs, op.attributes, [dtype_of(v) for v in op.outputs])
    if op.kind.name == "Placeholder":
        return [placeholder_of_version(fact, producer) for fact in facts]
    if inputs and all(fact.is_constant for fact in inputs):
        return _evaluated(op, inputs, facts)
    return facts


def constant_fact(op: Operation) -> Fact:
    """Return the fact about the output of a Const."""
    tensor, value = op.attributes.entries.get("value"), op.outputs[0]
    if not isinstance(tensor, Tensor):
        return Fact(dtype_of(value))
    fact = Fact.of_tensor(tensor)
    return fact if fact.type is value.type else retyped(fact, value)


def _evaluated(op: Operation, inputs: Sequence[Fact], facts: list[Fact]) -> list[Fact]:
    if op.kind.has(Trait.STATEFUL | Trait.PLACEHOLDER | Trait.MERGE):
        return facts
    if all(fact.is_constant for fact in facts):
        return facts
    # Only ops whose results are known to be small may run.
    is_bounded = op.kind.name in ("BroadcastGradientArgs", "ListDiff", "Unique", "Where")
    if not (is_bounded or all(fact.is_tracked for fact in facts)):
        return facts
    from tfg_ir.ops import kernels

    if not kernels.has_kernel(op.kind):
        return facts
    try:
        arrays = [array for fact in inputs if (array := fact.value) is not None]
        results = kernels.evaluate(op.kind, arrays, op.attributes)
    except Error:
        return facts
    if len(results) != len(facts):
        return facts
    return [Fact(f.dtype, r.shape, r.ravel().tolist()) for f, r in zip(facts, results)]


def hinted(facts: Sequence[Fact], attributes: DictAttr, prefix: str = "") -> list[Fact]:
    """Return the facts, with shapes from `_output_shapes` and `_handle_shapes` where they have
    none."""
    if len(facts) == 1 and facts[0].dtype is RESOURCE and not facts[0].held:
        dtypes, shapes = (attributes.typed(f"_handle_{k}", ArrayAttr) for k in ("dtypes", "shapes"))
        pairs = zip(dtypes.plain(), shapes.items) if dtypes and shapes else ()
        held = tuple(
            Fact(t, declared(s.value))
            for t, s in pairs
            if isinstance(t, DType) and isinstance(s, ShapeAttr)
        )
        facts = [Fact(RESOURCE, facts[0].shape, held=held)]
    hints = attributes.typed(f"{prefix}_output_shapes", ArrayAttr)
    if hints is None or len(hints.items) != len(facts):
        return list(facts)
    return [
        Fact(fact.dtype, declared(hint.value), held=fact.held)
        if fact.shape is None and isinstance(hint, ShapeAttr)
        else fact
        for fact, hint in zip(facts, hints.items)
    ]


def infer_node(op: Operation, boundary: Boundary | None = None) -> None:
    """Refine the types of a node's outputs from its inputs' types and its constant inputs.

    It keeps what the types already say. A Const is read only if its type has the shape of its
    value, which `infer_shapes` denies to one that is fed.
    """
    if not (has_rule(op.kind) or op.kind is CONST) or _is_fed(op, boundary):
        return
    if op.kind.has(Trait.VARIABLE | Trait.REF_VARIABLE):
        return  # Their shapes depend on what the rest of the graph assigns.
    module = enclosing_module(op) if op.kind.name == "Placeholder" else None
    inputs = [_local_fact(value, boundary) for value in op.inputs]
    for value, fact in zip(op.outputs, node_facts(op, inputs, module.producer if module else 0)):
        if isinstance(value.type, TensorType):
            old = Fact.of_type(value.type)
            try:
                shape = same_shape(fact.shape, old.shape)
            except NoAnswerError:
                shape = fact.shape
            value.type = Fact(old.dtype, shape, held=fact.held or old.held).type


def _local_fact(value: Value, boundary: Boundary | None) -> Fact:
    tensor = constant_of(value)
    if tensor and tensor.shape == value.shape and value.op and not _is_fed(value.op, boundary):
        return Fact.of_tensor(tensor)
    return Fact.of_type(value.type)


def _is_fed(op: Operation, boundary: Boundary | None) -> bool:
    return boundary is not None and boundary.feeds(op)
