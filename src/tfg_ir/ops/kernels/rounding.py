"""How far TensorFlow's result for an op may lie from its kernel's here.

IEEE 754 fixes the result of a sum, product, quotient or square root of two numbers. It leaves open
the order of a longer sum, the last bits of a logarithm, and where half precision is rounded.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfg_ir.ir.attributes import DictAttr, TypeAttr
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import FLOAT32
from tfg_ir.ops.kernels.engine import evaluate
from tfg_ir.ops.kernels.storage import (
    compact,
    converted,
    expand,
    float_info,
    has_denormals,
    is_narrow_float,
)
from tfg_ir.ops.kernels.table import Mode, find_kernel


def _ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


_EXACT_IF_COMPLEX = _ops("Add AddV2 Sub BiasAdd BiasAddV1")
_EXACT = _EXACT_IF_COMPLEX | _ops("""Mul Div RealDiv Square Sqrt LeakyRelu
    Floor Ceil Rint Round FloorDiv TruncateDiv Mod TruncateMod FloorMod LinSpace
    SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv SparseAdd RaggedRange""")
_EXACT_UNLESS_NARROW = _ops("SquaredDifference Softsign")
# These choose among exact results, but TensorFlow's vector and scalar code pick different zeros.
_SELECTIONS = _ops("""Maximum Minimum Max Min Relu Relu6 ReluGrad Relu6Grad ClipByValue Sign MaxPool
    MaxPoolV2 MaxPool3D Dilation2D SegmentMax SegmentMin UnsortedSegmentMax UnsortedSegmentMin
    TensorScatterMin TensorScatterMax MulNoNan DivNoNan Xdivy MaxPoolWithArgmax NthElement
    SparseReduceMax SparseSparseMaximum SparseSparseMinimum""")
# TensorFlow computes these in float32 for half precision too, and rounds once.
_FUNCTIONS = _ops("""Exp Expm1 Log Log1p Sin Cos Tan Sinh Cosh Tanh Asin Acos Atan Atan2 Asinh Acosh
    Atanh Erf Erfc Pow Inv Reciprocal""")
_FORMULAS = _EXACT_UNLESS_NARROW | _ops("Rsqrt Sigmoid Softplus Softmax Xlogy Xlog1py")
_NEAR_ONE = _ops("Elu Selu Lgamma LogSoftmax CumulativeLogsumexp")
_SUMS = _ops("""Sum AddN Cumsum BiasAddGrad Bincount DenseBincount ScatterNd TensorScatterAdd
    SegmentSum UnsortedSegmentSum SparseSegmentSum SparseSegmentSumWithNumSegments
    RaggedBincount SparseBincount SparseTensorDenseAdd SparseReduceSum""")
_SCALED_SUMS = _ops("""Mean AvgPool AvgPool3D SegmentMean SparseSegmentMean SparseSegmentSqrtN
    SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments L2Loss EuclideanNorm""")
_PRODUCTS = _ops("Prod Cumprod SegmentProd UnsortedSegmentProd")
_SOLVERS = _ops("""MatrixInverse MatrixSolve MatrixTriangularSolve MatrixDeterminant
    LogMatrixDeterminant Cholesky""")
# No bound is known for these, or TensorFlow breaks ties in its own way. So they are never folded.
_UNBOUNDED = _ops("""LSTMBlockCell BlockLSTM BlockLSTMV2 GRUBlockCell CTCGreedyDecoder Conv
    CombinedNonMaxSuppression AdjustHue AdjustSaturation ScaleAndTranslate AudioSpectrogram Mfcc
    QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4
    BatchNormWithGlobalNormalization SparseSoftmax ImageProjectiveTransformV2
    ImageProjectiveTransformV3""")
_NOT_NUMERIC = _ops("Sum Mean Prod Max Min EuclideanNorm")

# Multiples of a dtype's epsilon. The most that was measured is 3.6, and 9.8 for float64.
_EPSILONS, _EPSILONS_OF_FLOAT64 = 5, 16
_SMALLEST = 5e-324
"""An error that changes nothing but the sign of a zero."""


class Spread(NamedTuple):
    """Where TensorFlow's result lies, before it is rounded to the output's dtype."""

    center: Array
    error: Array
    """Infinite where nothing can be said."""


def may_differ(kind: OpKind) -> bool:
    """Return whether `spreads` can find anything for an op that has a kernel."""
    found = find_kernel(kind)
    return kind.name in _NOT_NUMERIC or (found is not None and Mode.NUMERIC in found.mode)


def is_inexact(x: Array) -> bool:
    """Return whether it holds floats or complex numbers."""
    return x.dtype.kind in "fc" or is_narrow_float(x.dtype)


def widened(x: Array) -> Array:
    """Return it in double precision."""
    return converted(x, np.complex128 if x.dtype.kind == "c" else np.float64)


def spreads(
    kind: OpKind, inputs: Sequence[Array], attributes: DictAttr, outputs: Sequence[Array]
) -> list[Spread | None]:
    """Return a spread for each output of `evaluate`, or `None` where TensorFlow gives its bits."""
    found: list[Spread | None] = []
    for y in outputs:
        spread = None
        if y.size and is_inexact(y) and may_differ(kind):
            with np.errstate(all="ignore"):
                spread = _spread(_Call(kind, inputs, attributes), y)
        found.append(spread if spread is not None and spread.error.any() else None)
    return found


class _Call(NamedTuple):
    kind: OpKind
    inputs: Sequence[Array]
    attributes: DictAttr

    @property
    def numbers(self) -> list[Array]:
        """The inputs that are not indices or sizes, without their repeats."""
        return [widened(compact(x)) for x in self.inputs if is_inexact(x)]

    def of(self, change: Any) -> Array:
        """Return the magnitude of the result when `change` is applied to each of the numbers."""
        inputs = [
            expand(np.asarray(change(widened(compact(x)))).astype(x.dtype), x.shape)
            if is_inexact(x)
            else x
            for x in self.inputs
        ]
        return np.asarray(np.abs(widened(evaluate(self.kind, inputs, self.attributes)[0])))


def _spread(call: _Call, y: Array) -> Spread | None:
    name, is_narrow = call.kind.name, is_narrow_float(y.dtype)
    is_complex = any(x.dtype.kind == "c" for x in call.inputs)
    exact = _EXACT_IF_COMPLEX if is_complex else _EXACT
    if name in exact or (name in _EXACT_UNLESS_NARROW and not (is_narrow or is_complex)):
        return None
    if name in _SELECTIONS and not is_complex:
        if any(map(has_denormals, call.inputs)):
            return Spread(widened(y), np.asarray(np.inf))
        has_negative_zero = any(np.signbit(x[x == 0]).any() for x in call.numbers)
        return Spread(widened(y), (y == 0) * _SMALLEST) if has_negative_zero else None
    if name in _UNBOUNDED or _depends_on_method(call, y, is_complex):
        return Spread(widened(y), np.asarray(np.inf))
    if name in _SUMS or name in _SCALED_SUMS or call.kind.has(Trait.CONTRACTION):
        return Spread(widened(y), _error_of_sum(call, y))
    if name in _PRODUCTS:
        return Spread(widened(y), _error_of_product(call, y))
    if name in _FUNCTIONS and is_narrow:
        wide = [converted(x, np.float32) for x in call.inputs]
        (y,) = evaluate(call.kind, wide, call.attributes.updated({"T": TypeAttr(FLOAT32)}))
    info = float_info(y.dtype)
    unit = float(info.eps) * (_EPSILONS_OF_FLOAT64 if info.bits == 64 else _EPSILONS)
    center = widened(y)
    size = _finite_size(center)
    if name in _FUNCTIONS and not is_complex:
        return Spread(center, np.where(_is_exact_point(name, call.numbers, size), 0, size * unit))
    if name in _SOLVERS and call.inputs[0].size:
        size = size + size.max() * np.linalg.cond(widened(call.inputs[0])).max()
    elif name == "Pow":
        base, power = call.numbers
        size = size * (1 + np.abs(power * np.log(base)))
    elif name in _NEAR_ONE or (is_complex and name in _FUNCTIONS):
        size = size + 1
    elif name not in _FORMULAS and name not in _EXACT:
        size = size + max(_finite_size(x).max(initial=0) for x in (size, *call.numbers))
    return Spread(center, np.asarray(size * unit + _SMALLEST))


def _depends_on_method(call: _Call, y: Array, is_complex: bool) -> bool:
    """Return whether infinities, NaNs or overflow make equal formulas give unequal results."""
    name = call.kind.name
    if name in ("Softmax", "LogSoftmax"):
        return bool(np.isnan(widened(y)).any())
    is_plain = any(name in ops for ops in (_FUNCTIONS, _FORMULAS, _SUMS, _PRODUCTS))
    if not is_complex and (is_plain or name in ("Elu", "Selu", "Lgamma", "Mean")):
        return False
    if name in ("Sqrt", "Rsqrt"):
        (z,) = call.numbers
        if ((z.real < 0) & (z.imag == 0) & np.signbit(z.imag)).any():
            return True  # Eigen's vector and scalar code take different sides of the branch cut
    info = float_info(np.dtype(np.float32) if is_narrow_float(y.dtype) else y.dtype)
    sizes = [np.abs(x) for x in (widened(y), *call.numbers)]
    if is_complex and any((x[x > 0] < float(info.tiny) ** 0.5).any() for x in sizes):
        return True
    return not all((x < float(info.max) ** 0.5).all() for x in sizes)


def _finite_size(x: Array) -> Array:
    return np.where(np.isfinite(x), np.abs(x), 0)


def _is_exact_point(name: str, numbers: list[Array], size: Array) -> Any:
    """Return where every library is exact: `exp(0)`, `cos(0)`, `x ** 0` and `2 ** n`."""
    if name == "Pow":
        base, power = numbers
        is_shift = (np.frexp(base)[0] == 0.5) & (np.frexp(size)[0] == 0.5)
        return (power == 0) | (is_shift & (power == np.rint(power)))
    return name in ("Exp", "Cos", "Cosh") and numbers[0] == 0


def _error_of_sum(call: _Call, y: Array) -> Array:
    """Return what the order of the terms, and the precision of the running total, can change."""
    name, info, numbers = call.kind.name, float_info(y.dtype), call.numbers
    is_real, is_narrow = y.dtype.kind != "c", is_narrow_float(y.dtype)
    magnitude = call.of(_finite_size)
    if name in _SCALED_SUMS:
        terms = np.asarray(max(call.inputs[0].size / y.size, 1.0))
        total, roundings = magnitude * terms, terms + 4
    else:
        terms = call.of(lambda x: x != 0)
        total, roundings = magnitude, terms + 4 * is_narrow  # its result may be truncated
    error = (np.sqrt(roundings) * magnitude + roundings * _finite_size(widened(y)) / 2) * info.eps
    error = np.where(total < float(info.max), error.astype(np.float64) / 2, np.inf)
    if name == "Mean" or name not in _SCALED_SUMS:
        # Multiples of one power of two add up exactly, as long as their total has enough bits.
        grid, room = np.prod([_grid(x) for x in numbers]), 2 / float(info.eps)
        is_exact = (total < grid * room) & (terms < room) & (grid >= float(info.tiny))
        if name != "Mean":
            is_exact |= terms <= (2 if name in _SUMS else is_real and not is_narrow)
        error = np.where(is_exact & np.isfinite(error) & (is_real or name != "Mean"), 0, error)
    if any(np.signbit(x.real).any() for x in numbers):
        error = error + (magnitude == 0) * _SMALLEST  # the total may or may not start from 0.0
    return np.asarray(error)


def _error_of_product(call: _Call, y: Array) -> Array:
    info = float_info(y.dtype)
    largest = call.of(lambda x: np.maximum(_finite_size(x), 1))
    smallest = call.of(lambda x: np.where(_finite_size(x) > 0, np.minimum(np.abs(x), 1), 1))
    factors = call.inputs[0].size / (1 if call.kind.name == "Cumprod" else y.size)
    error = _finite_size(widened(y)) * float(info.eps) * min(factors, 4 * factors**0.5)
    is_whole = y.dtype.kind != "c" and _grid(call.numbers[0]) == 1
    error = np.where(is_whole & (largest < 2 / float(info.eps)), 0, error)
    # In another order, a partial product may overflow or underflow.
    return np.where((largest < float(info.max)) & (smallest > float(info.tiny)), error, np.inf)


def _grid(x: Array) -> float:
    """Return the largest power of two, up to 1, that divides every finite element."""
    if x.dtype.kind == "c":
        return min(_grid(x.real), _grid(x.imag))
    fractions, exponents = np.frexp(x[np.isfinite(x) & (x != 0)])
    digits = (fractions * 2.0**53).astype(np.int64)
    return float(np.ldexp((digits & -digits).astype(np.float64), exponents - 53).min(initial=1))
