"""Computing now what does not depend on the inputs."""

from __future__ import annotations

from collections.abc import Callable

from tfg_ir.analysis.rounding import is_computable
from tfg_ir.errors import EvaluationError
from tfg_ir.ir.kinds import OpKind
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import MAX_SPELLED_OUT_BYTES, Array, Tensor, tensor_taking
from tfg_ir.ir.types import STRING, element_count
from tfg_ir.ir.values import Value
from tfg_ir.ops.custom import cached_by_kind
from tfg_ir.ops.kernels import evaluate
from tfg_ir.ops.kernels.rounding import spreads
from tfg_ir.ops.kernels.signatures import runs_on_cpu
from tfg_ir.rewrite.budget import is_readable, written_bytes
from tfg_ir.rewrite.patterns import P
from tfg_ir.rewrite.rewriter import Rewriter
from tfg_ir.rewrite.rule import RuleBuilder
from tfg_ir.transforms.rules.shared import broadcasts_into, have_same_shape, rule

# How much larger than its inputs a folded result may be: in bytes, and for a splat in elements.
_SPARE_BYTES = 4096
_SPARE_ELEMENTS = 2**16
# Small quantized weights are expanded, so that the layers around them can merge.
_SPARE_DEQUANTIZED_BYTES = 2**15
# Converters read the ranges of quantization-aware training from these nodes.
_QUANTIZATION_MARKS = ("FakeQuant", "QuantizeAndDequantize")
_SHAPE_OPS = (
    *("Shape", "ShapeN", "Size", "Rank", "StridedSlice", "Slice", "Gather", "GatherV2", "Unpack"),
    *("Pack", "ConcatV2", "Prod", "Cast", "Squeeze", "Split", "Equal", "NotEqual"),
    *("BroadcastGradientArgs", "BroadcastArgs", "TensorListElementShape"),
)


class Folded:
    """The outputs of a node that are needed, and whether TensorFlow would give the same bits."""

    def __init__(self, tensors: dict[Value, Tensor], is_exact: bool) -> None:
        self.tensors, self.is_exact = tensors, is_exact

    def build(self, b: RuleBuilder, op: Operation) -> list[Value | None]:
        return [b.const(self.tensors[v]) if v in self.tensors else None for v in op.outputs]


@cached_by_kind
def is_foldable(kind: OpKind) -> bool:
    is_mark = kind.name == "IdentityN" or kind.name.startswith(_QUANTIZATION_MARKS)
    return not is_mark and is_computable(kind)


@rule(P.op()(P.const(), ...))
def fold_constants(b: RuleBuilder, op: Operation) -> list[Value | None] | None:
    """Evaluate a pure op whose inputs are all constant, unless the result is much larger, or
    TensorFlow's own rounding of it would show."""
    if op.is_a("Identity") and not b.rewriter.is_used_once(op.inputs[0]):
        return None  # its readers can share the constant, unless it has a name to keep
    folded = evaluate_node(b.rewriter, op, b.rewriter.constant)
    if folded is None or not (folded.is_exact or b.rewriter.rounding.is_harmless(op)):
        return None
    return folded.build(b, op)


def evaluate_node(
    rewriter: Rewriter, op: Operation, constant: Callable[[Value], Tensor | None]
) -> Folded | None:
    """Return the node's results, if they are small enough to fold. `constant` gives its inputs."""
    tensors = []
    for value in op.inputs:
        if (tensor := constant(value)) is None or not is_readable(tensor):
            return None
        tensors.append(tensor)
    wanted = [v for v in op.outputs if v.use_list or rewriter.is_protected(op)]
    if not wanted or not is_foldable(op.kind) or not all(map(_can_be_constant, wanted)):
        return None
    most_elements = sum(tensor.size for tensor in tensors) + _SPARE_ELEMENTS
    spare_bytes = _SPARE_DEQUANTIZED_BYTES if op.is_a("Dequantize") else _SPARE_BYTES
    most_bytes = sum(map(written_bytes, tensors)) + spare_bytes
    if sum(element_count(value.shape) or 0 for value in wanted) > most_elements:
        return None
    if op.is_a("Identity"):
        return Folded({op.output: tensors[0]}, True)
    if not runs_on_cpu(op.kind, op.attributes, [tensor.shape for tensor in tensors]):
        return None
    inputs = [tensor.compacted().numpy() for tensor in tensors]
    try:
        arrays = evaluate(op.kind, inputs, op.attributes)
    except EvaluationError:
        return None
    if len(arrays) != len(op.outputs) or sum(arrays[v.index].size for v in wanted) > most_elements:
        return None
    results = {value: tensor_taking(arrays[value.index], value.dtype) for value in wanted}
    # Spelling out a small splat counts only against the whole model's budget.
    kept = (
        t.compacted() if t.stored_bytes <= MAX_SPELLED_OUT_BYTES else t for t in results.values()
    )
    if sum(map(written_bytes, kept)) > most_bytes:
        return None
    return Folded(results, not any(spreads(op.kind, inputs, op.attributes, arrays)))


def _can_be_constant(value: Value) -> bool:
    return value.dtype is not None and (value.dtype.bits > 0 or value.dtype is STRING)


@rule(P.op(*_SHAPE_OPS)(...))
def fold_shapes(b: RuleBuilder, op: Operation) -> list[Value | None] | None:
    """Replace sizes that shape inference knows with constants, even beside a dynamic batch."""
    if b.facts is None or not op.outputs:
        return None
    known: dict[Value, Array] = {}
    for value in op.outputs:
        if value.use_list or b.rewriter.is_protected(op):
            if (array := b.facts.constant(value)) is None:
                return None
            known[value] = array
    return [b.const(known[v], v.dtype) if v in known else None for v in op.outputs]


@rule(P.op("ZerosLike", "OnesLike")("x"))
def fold_filled_like(b: RuleBuilder, op: Operation, x: Value) -> Value | None:
    """Zeros or ones of a known shape are a constant."""
    count = element_count(x.shape)
    if (
        x.shape is None
        or count is None
        or count > _SPARE_ELEMENTS
        or not (x.dtype and x.dtype.bits)
    ):
        return None
    element = Tensor.of(int(op.is_a("OnesLike")), x.dtype)
    return b.const(Tensor(x.dtype, tuple(size or 0 for size in x.shape), element.data))


@rule(P.Reshape("x", "target"))
def fold_reshape_target(b: RuleBuilder, op: Operation, x: Value, target: Value) -> Value | None:
    """Replace a reshape's target that has one unknown size with a constant that has -1 there."""
    sizes = op.output.shape
    if sizes is None or b.value_of(target) is not None or sizes.count(None) > 1:
        return None
    if None in sizes and 0 in sizes:
        return None
    listed = [-1 if size is None else size for size in sizes]
    return b.like(op, [x, b.const(listed, target.dtype)])


@rule(P.op("Select", "SelectV2")(P.const("condition"), "yes", "no"))
def fold_select(
    b: RuleBuilder, op: Operation, condition: Array, yes: Value, no: Value
) -> Value | None:
    """Replace a selection that always goes one way with that side."""
    if not condition.size or condition.size > _SPARE_ELEMENTS or condition.any() != condition.all():
        return None
    chosen, other = (yes, no) if condition.all() else (no, yes)
    fits = broadcasts_into(other.shape, chosen.shape) or have_same_shape(b, chosen, other)
    is_unchanged = op.is_a("Select") or (fits and broadcasts_into(condition.shape, chosen.shape))
    return chosen if is_unchanged else None


@rule(P.PlaceholderWithDefault("default"))
def use_default(b: RuleBuilder, default: Value) -> Value:
    """Replace a PlaceholderWithDefault that is not among the inputs with its default."""
    return default


@rule(P.Assert(P.full(True), ...))
def remove_true_assert(b: RuleBuilder, op: Operation) -> Operation | None:
    """Remove an assertion that is known to hold."""
    return b.op("NoOp") if op.inputs[0].shape in ((), (1,)) else None
