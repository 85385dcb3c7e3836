"""The floating-point operations of one node. A multiply-add is two."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from tfg_ir.ir.attributes import BoolAttr
from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.types import Shape
from tfg_ir.ir.values import Value

ShapeOf: TypeAlias = Callable[[Value], Shape]


class _UnknownSizeError(Exception):
    pass


class _Node:
    """A node with accessors for its sizes, which raise if a size is unknown."""

    def __init__(self, op: Operation, shape_of: ShapeOf) -> None:
        self.op, self._shape_of = op, shape_of

    def dims(self, value: Value, part: slice = slice(None)) -> list[int]:
        shape = self._shape_of(value)
        if shape is None or None in shape[part]:
            raise _UnknownSizeError
        return [size for size in shape[part] if size is not None]

    def input(self, index: int, part: slice = slice(None)) -> int:
        return math.prod(self.dims(self.op.inputs[index], part))

    @property
    def output(self) -> int:
        return math.prod(self.dims(self.op.outputs[0]))

    def has(self, *flags: str) -> bool:
        return any(self.op.attribute(flag) is BoolAttr(True) for flag in flags)


_ALL_BUT_LAST, _LAST, _NEXT_TO_LAST = slice(-1), slice(-1, None), slice(-2, -1)


def _matmul(node: _Node) -> int:
    inner = _NEXT_TO_LAST if node.has("transpose_a", "adj_x") else _LAST
    try:
        return 2 * node.output * node.input(0, inner)
    except _UnknownSizeError:
        inner = _LAST if node.has("transpose_b", "adj_y") else _NEXT_TO_LAST
        return 2 * node.output * node.input(1, inner)


def _einsum(node: _Node) -> int:
    from tfg_ir.ops.equations import Equation, labels_of

    terms = Equation.of(str(node.op.attrs.get("equation")).replace(" ", "")).terms
    sizes: dict[str | int, int] = {}
    for term, value in zip(terms, node.op.inputs):
        dims = node.dims(value)
        for label, size in zip(labels_of(term, len(dims)), dims):
            sizes[label] = max(size, sizes.get(label, 0))
    return len(terms) * math.prod(sizes.values())


def _convolution_gradient(node: _Node, filter: Value, part: slice) -> int:
    return 2 * node.input(2) * math.prod(node.dims(filter, part))


def _pool(node: _Node) -> int:
    window = node.op.attrs.get("ksize")
    if not isinstance(window, list) or not all(isinstance(size, int) for size in window):
        raise _UnknownSizeError
    return node.output * int(math.prod(window))


def _per_output(count: int) -> Callable[[_Node], int]:
    return lambda node: count * node.output


_PRODUCTS: dict[str, Callable[[_Node], int]] = {
    "MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 SparseMatMul QuantizedMatMul _FusedMatMul": (
        _matmul
    ),
    "Einsum XlaEinsum": _einsum,
    "Conv Conv2D Conv3D QuantizedConv2D _FusedConv2D": (
        lambda n: 2 * n.output * n.input(1, _ALL_BUT_LAST)
    ),
    "FusedPadConv2D": lambda n: 2 * n.output * n.input(2, _ALL_BUT_LAST),
    "FusedResizeAndPadConv2D": lambda n: 2 * n.output * n.input(3, _ALL_BUT_LAST),
    "DepthwiseConv2dNative _FusedDepthwiseConv2dNative Dilation2D": (
        lambda n: 2 * n.output * n.input(1, slice(2))
    ),
    "Conv2DBackpropInput Conv3DBackpropInputV2": (
        lambda n: _convolution_gradient(n, n.op.inputs[1], _ALL_BUT_LAST)
    ),
    "Conv2DBackpropFilter Conv3DBackpropFilterV2": (
        lambda n: _convolution_gradient(n, n.op.outputs[0], _ALL_BUT_LAST)
    ),
    "DepthwiseConv2dNativeBackpropInput": (
        lambda n: _convolution_gradient(n, n.op.inputs[1], slice(2))
    ),
    "DepthwiseConv2dNativeBackpropFilter": (
        lambda n: _convolution_gradient(n, n.op.outputs[0], slice(2))
    ),
    "LSTMBlockCell": lambda n: 2 * n.input(0, _ALL_BUT_LAST) * n.input(3),
    "BlockLSTM BlockLSTMV2": lambda n: 2 * n.input(1, _ALL_BUT_LAST) * n.input(4),
    "GRUBlockCell": lambda n: 2 * n.input(0, _ALL_BUT_LAST) * (n.input(2) + n.input(3)),
}
"""These count whatever their dtype, so that a quantized model has a cost."""

_ARITHMETIC: dict[str, Callable[[_Node], int]] = {
    """Abs Acos Acosh Add AddV2 Asin Asinh Atan Atan2 Atanh BiasAdd BiasAddV1 Ceil Cos Cosh Div
    DivNoNan Elu Equal Erf Erfc Exp Expm1 Floor FloorDiv FloorMod Greater GreaterEqual Inv LeakyRelu
    Less LessEqual Log Log1p Maximum Minimum Mod Mul MulNoNan Neg NotEqual Pow RealDiv Reciprocal
    Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square Sub Tan
    Tanh Xdivy Xlogy Cumsum Cumprod ComplexAbs""": _per_output(1),
    "SquaredDifference ClipByValue BatchNormWithGlobalNormalization": _per_output(2),
    "Softmax LogSoftmax": _per_output(5),
    "AddN AccumulateNV2": lambda n: (len(n.op.inputs) - 1) * n.output,
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3": (
        lambda n: (6 if n.has("is_training") else 2) * n.output
    ),
    "Sum Prod Max Min ArgMax ArgMin BiasAddGrad": lambda n: max(n.input(0) - n.output, 0),
    "Mean": lambda n: n.input(0),
    "L2Loss": lambda n: 2 * n.input(0),
    "AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolWithArgmax": _pool,
}
"""These count only on floats: the integers of a graph are mostly its shapes."""

_FORMULAS = {
    name: formula for names, formula in (_PRODUCTS | _ARITHMETIC).items() for name in names.split()
}
_ANY_DTYPE = frozenset(" ".join(_PRODUCTS).split())


_MOVING_OPS = frozenset(
    """Assign BatchToSpaceND BroadcastTo Cast Concat ConcatV2 DepthToSpace Fill Gather GatherNd
    GatherV2 MirrorPad OneHot OnesLike Pack Pad PadV2 Range ResizeNearestNeighbor ResourceGather
    ReverseSequence ReverseV2 Select SelectV2 Slice Snapshot SpaceToBatchND SpaceToDepth
    SparseToDense Split SplitV StridedSlice Tile Transpose Unpack ZerosLike""".split()  # noqa: SIM905
)
_MOVING_PREFIXES = ("TensorArray", "TensorList", "Parse", "LookupTable", "Iterator", "Queue")


def _is_float(value: Value) -> bool:
    return value.dtype is None or value.dtype.category in ("float", "complex")


def is_free(op: Operation) -> bool:
    """Return whether the node computes nothing, and its outputs take no new memory."""
    is_stored = op.is_a("Const", "ReadVariableOp", "get_result")
    return is_stored or op.kind.has(Trait.VIEW | Trait.PLACEHOLDER | Trait.VARIABLE)


def lacks_formula(op: Operation) -> bool:
    """Return whether the node may do arithmetic that `flops` does not count."""
    name = op.kind.name
    if name in _FORMULAS or is_free(op) or name in _MOVING_OPS or name.startswith(_MOVING_PREFIXES):
        return False
    return any(map(_is_float, op.outputs))


def flops(op: Operation, shape_of: ShapeOf) -> int | None:
    """Return the node's floating-point operations, or `None` if a size that matters is unknown."""
    formula = _FORMULAS.get(op.kind.name)
    if formula is None or not (op.kind.name in _ANY_DTYPE or any(map(_is_float, op.inputs[:1]))):
        return 0
    try:
        return formula(_Node(op, shape_of))
    except (_UnknownSizeError, IndexError):  # the latter for a node that lacks an input
        return None
