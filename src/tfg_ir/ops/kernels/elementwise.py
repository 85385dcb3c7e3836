"""Arithmetic, comparisons and activations: the ops that work on one element at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType
from tfg_ir.limits import MAX_TENSOR_BYTES
from tfg_ir.ops.kernels.allowance import scaled
from tfg_ir.ops.kernels.checks import broadcast_shape, require, reserve, same_shape
from tfg_ir.ops.kernels.storage import compact, computable, converted, expand, is_integer
from tfg_ir.ops.kernels.table import Mode, family, kernel

SELU_SCALE = 1.0507009873554804934193349852946
SELU_SCALE_ALPHA = 1.7580993408473768599402175208123
_LIBRARY = Mode.ELEMENTWISE | Mode.NO_DENORMALS


def elementwise(**functions: Callable[..., Any]) -> None:
    family(Mode.ELEMENTWISE, **functions)


def transcendental(**functions: Callable[..., Any]) -> None:
    family(_LIBRARY, **functions)


def _each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    """Vectorize a scalar function that Python has and NumPy lacks."""
    return lambda x: np.fromiter(map(function, x.flat), x.dtype, x.size).reshape(x.shape)


erfc = _each(math.erfc)


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


# These only touch bits, so they keep denormals.
family(
    Mode.BROADCAST,
    Neg=np.negative,
    Abs=np.abs,
    Conj=np.conj,
    Real=lambda x: x.real,
    Imag=lambda x: x.imag,
)
family(Mode.BROADCAST, Invert=np.invert, LogicalNot=np.logical_not)
family(Mode.BROADCAST, LogicalAnd=np.logical_and, LogicalOr=np.logical_or)
family(Mode.BROADCAST, BitwiseAnd=np.bitwise_and, BitwiseOr=np.bitwise_or)
family(Mode.BROADCAST, BitwiseXor=np.bitwise_xor)

elementwise(Sub=np.subtract, Mul=np.multiply, Maximum=np.maximum, Minimum=np.minimum)
elementwise(Less=np.less, LessEqual=np.less_equal)
elementwise(Greater=np.greater, GreaterEqual=np.greater_equal)
elementwise(Exp=np.exp, Sqrt=np.sqrt)
transcendental(Expm1=np.expm1, Log=np.log, Log1p=np.log1p)
transcendental(Sin=np.sin, Cos=np.cos, Tan=np.tan, Sinh=np.sinh, Cosh=np.cosh, Tanh=np.tanh)
transcendental(Asin=np.arcsin, Acos=np.arccos, Atan=np.arctan, Atan2=np.arctan2)
transcendental(Asinh=np.arcsinh, Acosh=np.arccosh, Atanh=np.arctanh)
elementwise(
    Floor=np.floor, Ceil=np.ceil, Rint=np.rint, ComplexAbs=np.abs, Angle=lambda x: np.angle(x)
)
elementwise(IsNan=np.isnan, IsInf=np.isinf, IsFinite=np.isfinite)
transcendental(Erfc=erfc, Lgamma=_each(_log_gamma))
elementwise(Square=lambda x: x * x, Rsqrt=lambda x: 1 / np.sqrt(x), Sigmoid=sigmoid)
elementwise(Inv=lambda x: 1 / x, Reciprocal=lambda x: 1 / x)
elementwise(Softplus=lambda x: np.logaddexp(x, x.dtype.type(0)))
elementwise(Softsign=lambda x: x / (1 + np.abs(x)))
elementwise(Elu=lambda x: np.where(x < 0, np.expm1(x), x))
elementwise(Selu=lambda x: np.where(x < 0, SELU_SCALE_ALPHA * np.expm1(x), SELU_SCALE * x))
elementwise(Relu6=lambda x: np.clip(x, x.dtype.type(0), x.dtype.type(6)))
elementwise(MulNoNan=lambda x, y: np.where(y == 0, 0, x * y))
elementwise(DivNoNan=lambda x, y: np.where(y == 0, 0, x / y))
elementwise(Xdivy=lambda x, y: np.where(x == 0, x, x / y))
transcendental(Xlogy=lambda x, y: np.where(x == 0, x, x * np.log(y)))
transcendental(Xlog1py=lambda x, y: np.where(x == 0, x, x * np.log1p(y)))
family(Mode.BROADCAST, NextAfter=np.nextafter)


@kernel("Add", "AddV2", mode=Mode.ELEMENTWISE)
def add(x: Array, y: Array) -> Any:
    if x.dtype.kind == "O":
        longest = sum(max(map(len, side.flat), default=0) for side in (x, y))
        count = math.prod(broadcast_shape([x.shape, y.shape]))
        require(longest * count <= scaled(MAX_TENSOR_BYTES), "the strings are above the size limit")
        return np.add(x, y, out=np.empty(np.broadcast(x, y).shape, object))
    return x + y


@kernel("AddN", mode=Mode.NUMERIC)
def add_n(inputs: list[Array]) -> Any:
    require(inputs[0].dtype.kind != "O", "adding variants is not supported")
    same_shape(*inputs)
    return expand(sum(map(compact, inputs[1:]), compact(inputs[0])), inputs[0].shape)


@kernel("Erf", mode=_LIBRARY)
def error_function(x: Array) -> Array:
    require(x.dtype != np.float64 or not np.isinf(x).any(), "TensorFlow's result here is NaN")
    return _each(math.erf)(x)


@kernel("Relu", mode=Mode.ELEMENTWISE)
def relu(x: Array) -> Any:
    return np.maximum(x, x.dtype.type(0))


@kernel("LeakyRelu", mode=Mode.ELEMENTWISE)
def leaky_relu(x: Array, *, alpha: float, T: DType) -> Array:
    return np.where(x > 0, x, x * x.dtype.type(T.numpy.type(alpha)))


@kernel("Round", mode=Mode.ELEMENTWISE)
def round_to_even(x: Array) -> Any:
    return x if is_integer(x) else np.rint(x)


@kernel("Sign", mode=Mode.ELEMENTWISE)
def sign(x: Array) -> Any:
    return np.where(x == 0, 0, x / np.abs(x)) if x.dtype.kind == "c" else np.sign(x)


@kernel("SquaredDifference", mode=Mode.ELEMENTWISE)
def squared_difference(x: Array, y: Array) -> Any:
    difference = x - y
    return np.conj(difference) * difference


def _check_divisor(x: Array, y: Array) -> None:
    require(y.all() or not x.size, "integer division by zero")
    if x.dtype.kind == "i":
        require(not ((x == np.iinfo(x.dtype).min) & (y == -1)).any(), "the quotient overflows")


def truncated_quotient(x: Array, y: Array) -> Any:
    _check_divisor(x, y)
    return (x - np.fmod(x, y)) // y


@kernel("Div", "RealDiv", mode=Mode.ELEMENTWISE)
def divide(x: Array, y: Array) -> Any:
    return truncated_quotient(x, y) if is_integer(x) else x / y


def _stored_quotient(x: Array, y: Array, dtype: DType) -> Array:
    return converted(converted(np.asarray(x / y), dtype.numpy), x.dtype)


@kernel("TruncateDiv", mode=Mode.ELEMENTWISE)
def truncate_divide(x: Array, y: Array, *, T: DType) -> Any:
    return truncated_quotient(x, y) if is_integer(x) else np.trunc(_stored_quotient(x, y, T))


@kernel("FloorDiv", mode=Mode.ELEMENTWISE)
def floor_divide(x: Array, y: Array, *, T: DType) -> Any:
    if not is_integer(x):
        # Not NumPy's `//`, which works from the exact remainder.
        return np.floor(_stored_quotient(x, y, T))
    _check_divisor(x, y)
    return x // y


@kernel("Mod", "TruncateMod", mode=_LIBRARY)
def truncate_modulo(x: Array, y: Array) -> Any:
    if is_integer(x):
        _check_divisor(x, y)
    return np.fmod(x, y)


@kernel("FloorMod", mode=_LIBRARY)
def floor_modulo(x: Array, y: Array) -> Any:
    rest = truncate_modulo(x, y)
    return np.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


@kernel("Pow", mode=_LIBRARY)
def power(x: Array, y: Array) -> Any:
    if is_integer(x):
        require(not (y < 0).any(), "integers cannot be raised to negative powers")
    elif x.dtype.kind == "c":
        require(x.all(), "the powers of a complex zero depend on the platform")
    elif (y == 0.5).any():
        # NumPy may take a square root, which differs at -0.0 and minus infinity.
        return np.where((y == 0.5) & ((x == 0) | np.isinf(x)), np.abs(x), np.power(x, y))
    return np.power(x, y)


def _shift_count(x: Array, y: Array) -> Any:
    return np.clip(y, 0, x.dtype.itemsize * 8 - 1).astype(x.dtype)


elementwise(LeftShift=lambda x, y: x << _shift_count(x, y))
elementwise(RightShift=lambda x, y: x >> _shift_count(x, y))


@kernel("PopulationCount", mode=Mode.BROADCAST)
def population_count(x: Array) -> Any:
    ones = np.array([byte.bit_count() for byte in range(256)], np.uint8)
    octets = np.ascontiguousarray(x).view(np.uint8).reshape(*x.shape, x.dtype.itemsize)
    return ones[octets].sum(-1, np.uint8)


@kernel("Complex", mode=Mode.BROADCAST)
def make_complex(real: Array, imag: Array) -> Array:
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real.dtype, np.complex64))
    result.real, result.imag = real, imag
    return result


def _equality(compare: Callable[[Array, Array], Any], if_incompatible: bool) -> Callable[..., Any]:
    def run(x: Array, y: Array, *, incompatible_shape_error: bool) -> Any:
        try:
            shape = broadcast_shape([x.shape, y.shape])
        except EvaluationError:
            if incompatible_shape_error:
                raise
            return if_incompatible
        x, y = compact(x), compact(y)
        reserve(broadcast_shape([x.shape, y.shape]), bool)
        return expand(compare(computable(x), computable(y)), shape)

    return run


family(Mode.VIEW, Equal=_equality(np.equal, False), NotEqual=_equality(np.not_equal, True))


@kernel("ApproximateEqual", mode=Mode.NUMERIC)
def approximate_equal(x: Array, y: Array, *, tolerance: float) -> Any:
    same_shape(x, y)
    return np.abs(x - y) <= x.dtype.type(tolerance)


@kernel("ClipByValue", mode=Mode.NUMERIC)
def clip_by_value(x: Array, low: Array, high: Array) -> Any:
    require(x.dtype.kind != "c", "clipping complex numbers is not supported")
    same_shape(x, *(bound for bound in (low, high) if bound.ndim))
    require(not (np.isnan(low).any() or np.isnan(high).any()), "a bound is NaN")
    return np.maximum(np.minimum(x, high), low)


family(Mode.BROADCAST, SelectV2=lambda condition, x, y: np.where(condition, x, y))


@kernel("Select")
def select(condition: Array, x: Array, y: Array) -> Array:
    same_shape(x, y)
    if not condition.ndim:
        return x if condition else y
    if condition.ndim == 1 and x.ndim > 1:
        require(len(condition) == len(x), "the condition must have an element for each row")
        return np.where(condition.reshape(len(x), *[1] * (x.ndim - 1)), x, y)
    same_shape(condition, x)
    return np.where(condition, x, y)


def gradients(**functions: Callable[[Array, Array], Any]) -> None:
    """Declare gradient kernels, which have two inputs and do not broadcast."""

    def checked(function: Callable[[Array, Array], Any]) -> Callable[[Array, Array], Any]:
        def run(x: Array, y: Array) -> Any:
            same_shape(x, y)
            return function(x, y)

        return run

    family(Mode.NUMERIC, **{name: checked(function) for name, function in functions.items()})


gradients(
    ReluGrad=lambda dy, x: dy * (x > 0),
    Relu6Grad=lambda dy, x: dy * ((x > 0) & (x < 6)),
    EluGrad=lambda dy, y: np.where(y < 0, (y + 1) * dy, dy),
    SeluGrad=lambda dy, y: np.where(y < 0, dy * (y + SELU_SCALE_ALPHA), dy * SELU_SCALE),
    SoftplusGrad=lambda dy, x: dy / (np.exp(-x) + 1),
    SoftsignGrad=lambda dy, x: dy / (1 + np.abs(x)) ** 2,
    TanhGrad=lambda y, dy: dy * (1 - y * y),
    SigmoidGrad=lambda y, dy: dy * y * (1 - y),
    SqrtGrad=lambda y, dy: np.where(dy == 0, 0, 0.5 * dy / np.conj(y)),
    RsqrtGrad=lambda y, dy: np.where(dy == 0, 0, -0.5 * (dy * np.conj(y)) * np.conj(y * y)),
    ReciprocalGrad=lambda y, dy: np.where(dy == 0, 0, -dy * np.conj(y * y)),
)


@kernel("LeakyReluGrad", mode=Mode.NUMERIC)
def leaky_relu_gradient(dy: Array, x: Array, *, alpha: float) -> Array:
    same_shape(dy, x)
    return np.where(x > 0, dy, dy * x.dtype.type(alpha))
