"""Algebra that holds for every input, NaN, infinity and -0.0 included."""

from __future__ import annotations

from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value, is_float, is_integer
from tfg_ir.rewrite.patterns import P
from tfg_ir.rewrite.rule import RuleBuilder
from tfg_ir.transforms.rules.shared import ADD, DIVIDE, broadcasts_into, rule
from tfg_ir.transforms.rules.zeros import hides_sign_of_zero


@rule(
    P.Mul("x", P.full(1, "neutral")),
    DIVIDE("x", P.full(1, "neutral")),
    P.op("FloorDiv", "TruncateDiv")("x", P.full(1, "neutral"), T="int32"),
    P.op("FloorDiv", "TruncateDiv")("x", P.full(1, "neutral"), T="int64"),
    P.Sub("x", P.full(0, "neutral")),
    # For a float, adding 0.0 turns -0.0 into 0.0; for an integer, this is plain zero.
    ADD("x", P.full(-0.0, "neutral")),
)
def remove_neutral_operand(b: RuleBuilder, x: Value, neutral: Array) -> Value | None:
    """`x * 1`, `x / 1`, `x - 0` and, for integers, `x + 0` are `x`, where the constant widens
    nothing."""
    is_real = is_float(x) or is_integer(x)
    return x if is_real and broadcasts_into(neutral.shape, x.shape) else None


@rule(ADD("x", P.full(0, "zero")), P.BiasAdd("x", P.full(0)))
def remove_unseen_zero(
    b: RuleBuilder, op: Operation, x: Value, zero: Array | None = None
) -> Value | None:
    """Remove `x + 0.0` and a bias of zeros, where what follows cannot tell -0.0 from 0.0."""
    fits = broadcasts_into(zero.shape, x.shape) if zero is not None else _is_batch(x)
    return x if fits and is_float(x) and hides_sign_of_zero(b, op) else None


def _is_batch(x: Value) -> bool:
    return x.shape is not None and len(x.shape) > 1


@rule(P.BiasAddV1("x", "bias"))
def modernize_bias(b: RuleBuilder, x: Value, bias: Value) -> Value:
    """BiasAddV1 is BiasAdd."""
    return b.BiasAdd(x, bias)


@rule(P.LogicalAnd("x", P.full(True, "neutral")), P.LogicalOr("x", P.full(False, "neutral")))
def remove_neutral_truth(b: RuleBuilder, x: Value, neutral: Array) -> Value | None:
    """`x and true` and `x or false` are `x`."""
    return x if broadcasts_into(neutral.shape, x.shape) else None


@rule(*(P.op(kind)(P.op(kind)("x")) for kind in ("Neg", "LogicalNot", "Invert", "Conj")))
def cancel_involution(b: RuleBuilder, x: Value) -> Value:
    """Remove two applications of an op that is its own inverse."""
    return x


@rule(P.Mul("x", P.full(-1, "factor")))
def recognise_negation(b: RuleBuilder, x: Value, factor: Array) -> Value | None:
    """`x * -1` is `-x`."""
    if not is_float(x) or not broadcasts_into(factor.shape, x.shape):
        return None
    return b.Neg(x)


@rule(ADD("x", P.Neg("y").once()), P.Sub("x", P.Neg("y").once()))
def absorb_negation(b: RuleBuilder, op: Operation, x: Value, y: Value) -> Value | None:
    """`x + -y` is `x - y`, and `x - -y` is `x + y`."""
    if not (is_float(x) or (x.dtype and x.dtype.name in ("int32", "int64"))):
        return None
    return b.AddV2(x, y) if op.is_a("Sub") else b.Sub(x, y)


@rule(P.Square(P.Sub("x", "y").once()))
def square_of_difference(b: RuleBuilder, x: Value, y: Value) -> Value | None:
    """`(x - y) ** 2` is one op."""
    if x.dtype is None or x.dtype.name not in ("float32", "float64"):
        return None
    return b.SquaredDifference(x, y)


@rule(
    P.LogicalNot(
        P.op("Equal", "NotEqual")("x", "y", incompatible_shape_error=True).once().named("test")
    )
)
def absorb_not(b: RuleBuilder, test: Operation, x: Value, y: Value) -> Value:
    """`not x == y` is `x != y`. Orderings have no such opposite, because of NaN."""
    return b.NotEqual(x, y) if test.is_a("Equal") else b.Equal(x, y)
