"""Activations that are repeated or spelled out."""

from __future__ import annotations

from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value
from tfg_ir.passes.rules.shared import broadcasts_into
from tfg_ir.rewrite.patterns import P
from tfg_ir.rewrite.rule import RuleBuilder, rule

_IDEMPOTENT = ("Relu", "Relu6", "Abs", "Floor", "Ceil", "Round", "Rint", "Sign")
_SCALED = P.Mul("x", P.const("alpha"))


@rule(
    *(P.op(kind)(P.op(kind)("_").named("inner")) for kind in _IDEMPOTENT),
    P.Relu(P.Relu6("_").named("inner")),
)
def remove_repeated_activation(b: RuleBuilder, inner: Operation) -> Value | None:
    """An op that changes nothing the second time."""
    dtype = inner.output.dtype
    return inner.output if dtype and dtype.category != "complex" else None


@rule(P.Relu6(P.Relu("x")), P.Minimum(P.Relu("x").once(), P.full(6, "six")))
def recognise_relu6(b: RuleBuilder, x: Value, six: Array | None = None) -> Value | None:
    """`min(relu(x), 6)` and `relu6(relu(x))`."""
    if not _is_float32(x) or (six is not None and not broadcasts_into(six.shape, x.shape)):
        return None
    result: Value = b.Relu6(x)
    return result


@rule(P.Maximum(_SCALED, "x"), P.Maximum("x", _SCALED))
def recognise_leaky_relu(b: RuleBuilder, x: Value, alpha: Array) -> Value | None:
    """`max(x, alpha * x)`. At an alpha of 0 the two differ for infinity."""
    slope = uniform_slope(x, alpha)
    return leaky_relu(b, x, slope) if slope is not None and 0 < slope <= 1 else None


@rule(
    P.op("Select", "SelectV2")(P.Greater("x", P.full(0, "zero")), "x", _SCALED),
    P.op("Select", "SelectV2")(P.LessEqual("x", P.full(0, "zero")), _SCALED, "x"),
)
def recognise_selected_leaky_relu(
    b: RuleBuilder, x: Value, alpha: Array, zero: Array
) -> Value | None:
    """`x if x > 0 else alpha * x`."""
    slope = uniform_slope(x, alpha)
    is_plain = slope is not None and 0 < slope <= 1 and broadcasts_into(zero.shape, x.shape)
    return leaky_relu(b, x, slope) if slope and is_plain else None


def uniform_slope(x: Value, alpha: Array) -> float | None:
    """The attribute of LeakyRelu is a float32, so only that dtype is sure to round the same."""
    if not _is_float32(x) or not alpha.size or not broadcasts_into(alpha.shape, x.shape):
        return None
    first = float(alpha.flat[0])
    return first if (alpha == first).all() else None


def leaky_relu(b: RuleBuilder, x: Value, slope: float) -> Value:
    result: Value = b.LeakyRelu(x, alpha=slope)
    return result


def _is_float32(value: Value) -> bool:
    return value.dtype is not None and value.dtype.name == "float32"
