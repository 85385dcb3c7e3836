"""Elementwise arithmetic and comparisons."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from tfg_ir.ir.types import FLOAT32, FLOAT64, STRING, UINT64, DType
from tfg_ir.onnx.builder import Step
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import OnnxValue, require
from tfg_ir.onnx.table import Lowering, Operands, family, lowers

_SAME_NAME = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Reciprocal
    Sigmoid Sign Sin Sinh Sqrt Tan Tanh Mul Sub Less Greater BitwiseAnd
    BitwiseOr BitwiseXor"""


def _renamed(**ops: str) -> None:
    """Declare ops for which ONNX has one that takes the same inputs."""

    def lowering_to(op: str) -> Lowering:
        return lambda b, *inputs: b.op(op, *inputs)

    family(Operands.TENSORS, **{name: lowering_to(op) for name, op in ops.items()})


_renamed(**{name: name for name in _SAME_NAME.split()})
_renamed(Inv="Reciprocal", Rint="Round", Maximum="Max", Minimum="Min", SelectV2="Where")
_renamed(Div="Div", RealDiv="Div", IsNan="IsNaN", IsInf="IsInf")
_renamed(LessEqual="LessOrEqual", GreaterEqual="GreaterOrEqual")
_renamed(LogicalAnd="And", LogicalOr="Or", LogicalNot="Not")
family(
    Neg=lambda b, x: 0 - x if x.dtype.category == "uint" else -x,
    Square=lambda b, x: x * x,
    SquaredDifference=lambda b, x, y: (x - y) * (x - y),
    Rsqrt=lambda b, x: b.Reciprocal(b.Sqrt(x)),
    Round=lambda b, x: x if x.dtype.is_integer else b.Round(x),
    IsFinite=lambda b, x: b.Abs(x) < math.inf,
    AddN=lambda b, inputs: reduce(b.Add, inputs),
    ApproximateEqual=lambda b, x, y, *, tolerance: b.Abs(x - y) <= tolerance,
    MulNoNan=lambda b, x, y: b.Where(b.Equal(y, 0), 0, x * y),
    DivNoNan=lambda b, x, y: b.Where(b.Equal(y, 0), 0, x / y),
    Xdivy=lambda b, x, y: b.Where(b.Equal(x, 0), x, x / y),
    Xlogy=lambda b, x, y: b.Where(b.Equal(x, 0), x, x * b.Log(y)),
)


@lowers("Add AddV2")
def add(b: Converter, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    return b.StringConcat(x, y) if x.dtype is STRING else x + y


@lowers("Cast")
def cast(b: Converter, x: OnnxValue, *, DstT: DType, Truncate: bool) -> OnnxValue:
    is_narrowing = x.dtype.is_float and DstT.is_float and DstT.bits <= x.dtype.bits
    require(
        not (Truncate and is_narrowing and DstT is not x.dtype), "ONNX rounds, and cannot truncate"
    )
    return b.cast(x, DstT)


@lowers("Equal")
def equal(b: Converter, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    if x.dtype is STRING:
        b.require_opset(19)
    sizes = zip((x.static_shape or ())[::-1], (y.static_shape or ())[::-1])
    if any(len({m, n} - {None, 1}) > 1 for m, n in sizes):
        return b.const(False)  # what TensorFlow gives where that is no error
    return b.Equal(x, y)


family(NotEqual=lambda b, x, y: ~equal(b, x, y))


@lowers("Select")
def select(b: Converter, condition: OnnxValue, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    """A vector chooses whole rows."""
    if condition.rank == 1 and (rank := (y if x.shape is None else x).rank) > 1:
        condition = b.Unsqueeze(condition, list(range(1, rank)))
    return b.Where(condition, x, y)


@lowers("ClipByValue")
def clip_by_value(b: Converter, x: OnnxValue, low: OnnxValue, high: OnnxValue) -> OnnxValue:
    is_plain = low.array is not None and high.array is not None and low.shape == high.shape == ()
    if is_plain and b.static(low <= high, ""):
        return b.Clip(x, low, high)
    return b.Max(b.Min(x, high), low)


def round_half_up(b: Converter, x: OnnxValue) -> OnnxValue:
    """Round a tie up. Adding 0.5 first would also carry the float just below a tie."""
    floor = b.Floor(x)
    return floor + b.cast(x - floor >= 0.5, x.dtype)


def round_away(b: Converter, x: OnnxValue) -> OnnxValue:
    """Round a tie away from zero, where ONNX's Round takes the even neighbour."""
    whole = round_half_up(b, b.Abs(x))
    return b.Where(x < 0, -whole, whole)


# Division. ONNX's own truncates integers.


@lowers("TruncateDiv")
def truncate_divide(b: Converter, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    quotient = x / y
    return (
        quotient
        if x.dtype.is_integer
        else b.Where(quotient < 0, b.Ceil(quotient), b.Floor(quotient))
    )


@lowers("FloorDiv")
def floor_divide(b: Converter, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    if x.dtype.category != "int":
        return b.Floor(x / y) if x.dtype.is_float else x / y
    rest = truncate_modulo(b, x, y)
    is_positive = y.array is not None and (y.array > 0).all()
    return x / y - b.cast(rest < 0 if is_positive else ~b.Equal(rest, x % y), x.dtype)


@lowers("Mod TruncateMod")
def truncate_modulo(b: Converter, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    # ONNX Runtime would take the remainder of integers as doubles.
    return x - x / y * y if x.dtype.is_integer else b.Mod(x, y, fmod=1)


@lowers("FloorMod")
def floor_modulo(b: Converter, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    if x.dtype.is_integer:
        return x % y
    rest = truncate_modulo(b, x, y)
    return b.Where(b.Sign(rest) * b.Sign(y) < 0, rest + y, rest)


@lowers("Pow")
def power(b: Converter, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    """Integers are squared and multiplied, since ONNX Runtime would take them as doubles."""
    if not x.dtype.is_integer:
        return b.Pow(x, y)
    if y.array is not None and y.shape == () and 0 < y.array <= 4:
        return reduce(b.Mul, [x] * int(y.array))

    def step(_: OnnxValue, state: list[OnnxValue]) -> Step:
        result, base, left = state
        result = b.Where(b.Equal(left % 2, 1), result * base, result)
        return None, [result, base * base, left / 2], []

    return b.loop(x.dtype.bits, None, [x * 0 + y * 0 + 1, x, y], step)[0]


# Bits


@lowers("Invert")
def invert(b: Converter, x: OnnxValue) -> OnnxValue:
    return b.const(~np.zeros((), x.dtype.numpy)) - x


def _shifted(b: Converter, x: OnnxValue, count: OnnxValue, direction: str) -> OnnxValue:
    """ONNX shifts only unsigned integers."""
    limit = b.const(x.dtype.bits - 1, count.dtype)
    amount = b.cast(b.Where(count < 0, 0, b.Where(count > limit, limit, count)), UINT64)
    return b.cast(b.BitShift(b.cast(x, UINT64), amount, direction=direction), x.dtype)


family(LeftShift=lambda b, x, count: _shifted(b, x, count, "LEFT"))


@lowers("RightShift")
def right_shift(b: Converter, x: OnnxValue, count: OnnxValue) -> OnnxValue:
    shifted = _shifted(b, x, count, "RIGHT")
    if x.dtype.category == "uint":
        return shifted
    return b.Where(x < 0, invert(b, _shifted(b, invert(b, x), count, "RIGHT")), shifted)


# Functions that ONNX lacks. Each stays accurate where its plain formula would cancel.


@lowers("Log1p")
def log1p(b: Converter, x: OnnxValue) -> OnnxValue:
    u = x + 1
    near_zero = b.Where(b.Equal(u, 1), x, b.Log(u) * (x / (u - 1)))
    return b.Where(x < 1, near_zero, b.Log(u))


family(Xlog1py=lambda b, x, y: b.Where(b.Equal(x, 0), x, x * log1p(b, y)))


@lowers("Expm1")
def expm1(b: Converter, x: OnnxValue) -> OnnxValue:
    u = b.Exp(x)
    near_zero = b.Where(b.Equal(u, 1), x, (u - 1) * (x / b.Log(u)))
    return b.Where(b.Abs(x) < 1, near_zero, u - 1)


@lowers("Erfc")
def erfc(b: Converter, x: OnnxValue) -> OnnxValue:
    """From 2 on, it is Laplace's continued fraction."""
    fraction = reduce(lambda inner, k: x + (k / 2) / inner, range(10, 0, -1), x)
    tail = b.Exp(-(x * x)) / (fraction * math.sqrt(math.pi))
    return b.Where(x > 2, tail, 1 - b.Erf(x))


_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)
_STIRLING_FROM = 8


@lowers("Lgamma")
def log_gamma(b: Converter, x: OnnxValue) -> OnnxValue:
    """Stirling's series, after a small number is stepped up and a negative one is reflected."""
    x = x if x.dtype is FLOAT64 else b.cast(x, FLOAT32)
    size = b.Abs(x)
    is_small = size < _STIRLING_FROM
    z = b.Where(is_small, size + _STIRLING_FROM, size)
    skipped = b.Where(is_small, reduce(b.Mul, (size + k for k in range(1, _STIRLING_FROM))), 1)
    series = reduce(lambda inner, c: inner / (z * z) + c, _STIRLING[::-1], b.const(0, x.dtype))
    y = (z - 0.5) * (b.Log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series / z
    y -= b.Log(skipped) + b.Where(is_small, b.Log(size), 0)
    sine = b.Abs(b.Sin((x - b.Round(x)) * math.pi))
    y = b.Where(x < 0, math.log(math.pi) - b.Log(sine) - b.Log(size) - y, y)
    return b.Where(b.Equal(size, math.inf), math.inf, y)


@lowers("Atan2")
def atan2(b: Converter, y: OnnxValue, x: OnnxValue) -> OnnxValue:
    def is_negative(value: OnnxValue) -> OnnxValue:
        return (value < 0) | (1 / value < 0)

    # Two zeros or two infinities have no quotient.
    ratio = b.Where(b.Equal(b.Abs(x), b.Abs(y)), b.Sign(b.Abs(y)), b.Abs(y / x))
    angle = b.Where(is_negative(x), math.pi - b.Atan(ratio), b.Atan(ratio))
    return b.Where(is_negative(y), -angle, angle)
