"""Algebra that holds for real numbers but not for every float. It runs only when asked for."""

from __future__ import annotations

import numpy as np

from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value, is_float
from tfg_ir.rewrite.patterns import P
from tfg_ir.rewrite.rule import RuleBuilder
from tfg_ir.transforms.rules.activations import SPLIT_LEAKY_RELUS, leaky_relu
from tfg_ir.transforms.rules.shared import (
    ADD,
    DIVIDE,
    broadcasts_into,
    have_same_shape,
    leaves_of_tree,
    rule,
)
from tfg_ir.transforms.rules.weights import RESCALED_BIAS, merged_biases

_SUMS = ("Add", "AddV2", "AddN")


@rule(ADD("x", P.full(0, "zero")), P.BiasAdd("x", P.full(0)), fast_math=True)
def remove_added_zero(b: RuleBuilder, x: Value, zero: Array | None = None) -> Value | None:
    """`x + 0` is `x`."""
    return x if zero is None or broadcasts_into(zero.shape, x.shape) else None


@rule(P.Mul("x", P.full(0)), P.Sub("x", "x"), fast_math=True)
def fold_to_zero(b: RuleBuilder, op: Operation, x: Value) -> Value | None:
    """`x * 0` and `x - x` are zeros."""
    if not all(value is x or broadcasts_into(value.shape, x.shape) for value in op.inputs):
        return None
    return b.ZerosLike(x)


@rule(
    P.Sub(P.full(0, "neutral"), "x"),
    DIVIDE(P.full(1, "neutral"), "x"),
    fast_math=True,
)
def drop_constant_operand(b: RuleBuilder, op: Operation, x: Value, neutral: Array) -> Value | None:
    """`0 - x` is Neg, and `1 / x` is Reciprocal."""
    if not is_float(x) or not broadcasts_into(neutral.shape, x.shape):
        return None
    return b.Neg(x) if op.is_a("Sub") else b.Reciprocal(x)


@rule(
    *(
        outer(inner("x", P.const("first")).once().named("inner"), P.const("second"))
        for family in ((ADD, P.Sub), (P.Mul, P.RealDiv))
        for outer in family
        for inner in family
    ),
    fast_math=True,
)
def merge_constants(
    b: RuleBuilder, op: Operation, inner: Operation, x: Value, first: Array, second: Array
) -> Value | None:
    """`(x + a) + b` is `x + (a + b)`, and so for products."""
    if not is_float(x):
        return None
    if not (
        broadcasts_into(first.shape, second.shape) or broadcasts_into(second.shape, first.shape)
    ):
        return None
    is_product = op.is_a("Mul", "RealDiv")
    with np.errstate(all="ignore"):
        a, c = (
            term if not source.is_a("Sub", "RealDiv") else 1 / term if is_product else -term
            for source, term in ((inner, first), (op, second))
        )
        merged = np.asarray(a * c if is_product else a + c, first.dtype)
    if not np.isfinite(merged.astype(np.float64)).all():
        return None
    return (b.Mul if is_product else b.AddV2)(x, b.const(merged))


@rule(P.Pow("x", P.const("power")), fast_math=True)
def simplify_power(b: RuleBuilder, x: Value, power: Array) -> Value | None:
    """Replace the powers 1, 2, 0.5, -0.5 and -1 with cheaper ops."""
    if not is_float(x) or power.size != 1 or not broadcasts_into(power.shape, x.shape):
        return None
    kind = {1: "Identity", 2: "Square", 0.5: "Sqrt", -0.5: "Rsqrt", -1: "Reciprocal"}.get(
        power.item()
    )
    return None if kind is None else b.call(kind, x)


@rule(
    P.Log(ADD("x", P.full(1, "one")).once()),
    P.Sub(P.Exp("x").once(), P.full(1, "one")),
    fast_math=True,
)
def use_log1p_and_expm1(b: RuleBuilder, op: Operation, x: Value, one: Array) -> Value | None:
    """`log(1 + x)` is Log1p, and `exp(x) - 1` is Expm1."""
    if not broadcasts_into(one.shape, x.shape):
        return None
    return b.Log1p(x) if op.is_a("Log") else b.Expm1(x)


@rule(*SPLIT_LEAKY_RELUS, fast_math=True)
def recognise_any_split_leaky_relu(
    b: RuleBuilder, x: Value, alpha: Array, zero: Array | None = None
) -> Value | None:
    """`relu(x) - alpha * relu(-x)` and its like are LeakyRelu, even where `x` may be -0.0."""
    return leaky_relu(b, x, alpha, zero)


@rule(P.op(*_SUMS)(...), fast_math=True)
def merge_sums(b: RuleBuilder, op: Operation) -> Value | None:
    """A tree of sums of one shape is one AddN."""

    def is_part(inner: Operation, outer: Operation) -> bool:
        return all(
            is_float(part.output) and have_same_shape(b, part.output, term)
            for part in (inner, outer)
            for term in part.inputs[:2]
        )

    terms = leaves_of_tree(b, op, _SUMS, lambda part: part.inputs, is_part)
    if terms is None:
        return None
    return b.AddN(terms)


@rule(RESCALED_BIAS, fast_math=True)
def merge_biases(b: RuleBuilder, x: Value, bias: Array, scale: Array, shift: Array) -> Value | None:
    """`(x + a) * s + b` is `x * s + (a * s + b)`."""
    return merged_biases(b, x, bias, scale, shift) if is_float(x) else None
