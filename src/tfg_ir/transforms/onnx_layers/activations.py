"""Activations that TensorFlow spells out."""

from __future__ import annotations

import numpy as np

from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value
from tfg_ir.rewrite.patterns import P
from tfg_ir.rewrite.rule import RuleBuilder, rule
from tfg_ir.transforms.onnx_layers.ops import GELU_TANH
from tfg_ir.transforms.onnx_layers.polynomials import (
    ARITHMETIC,
    Polynomial,
    expanded,
    is_close,
    is_recognisable,
    is_sum,
    nodes_behind,
    operands_behind,
    term,
)
from tfg_ir.transforms.rules.shared import broadcasts_into

_ARITHMETIC = P.op(*ARITHMETIC)("_", "_")


def _scalars(b: RuleBuilder, value: Value, *variables: Value) -> Polynomial:
    """Return a polynomial whose coefficients are single numbers."""
    return expanded(b, value, variables, (1,) * len(variables[0].shape or ()))


def _is_candidate(b: RuleBuilder, op: Operation) -> bool:
    """Return whether an activation may end here, and not at a scale that follows."""
    for reader in op.output.users if b.rewriter.is_used_once(op.output) else ():
        if reader.is_a("Mul", "RealDiv") and any(
            v.shape == () and b.rewriter.constant(v) for v in reader.inputs
        ):
            return False
    return is_recognisable(op.output)


def _scaled(b: RuleBuilder, y: Value, factor: Array) -> Value:
    """Return an activation with what is left of its factor, since the optimizer may have moved
    some of that into a layer."""
    return y if is_close(factor, 1, y) else b.call("Mul", y, b.const(factor.item(), y.dtype))


@rule(_ARITHMETIC)
def recognise_gelu(b: RuleBuilder, op: Operation) -> Value | None:
    """`x * (1 + erf(x / sqrt(2))) / 2`, its form with erfc and its tanh approximation are Gelu."""
    for curve in nodes_behind(b, op.output, "Erf", "Erfc", "Tanh") if _is_candidate(b, op) else ():
        outside = set(operands_behind(b, op.output))
        for x in (v for v in operands_behind(b, curve.inputs[0]) if v in outside):
            scale, cubic = GELU_TANH
            argument = {term(x): 0.5**0.5 * (-1 if curve.is_a("Erfc") else 1)}
            if curve.is_a("Tanh"):
                argument = {term(x): scale, term(x, x, x): scale * cubic}
            if not is_sum(_scalars(b, curve.inputs[0], x), argument, x):
                continue
            found, terms = _scalars(b, op.output, x), [term(x, curve.output), term(x)]
            half = found.get(terms[0])
            if half is not None and is_sum(
                found, dict.fromkeys(terms[: 1 if curve.is_a("Erfc") else 2], half), x
            ):
                return _scaled(b, b.call("_Gelu", x, approximate=curve.is_a("Tanh")), 2 * half)
    return None


def _hard_sigmoid(b: RuleBuilder, value: Value, divisor: int) -> Value:
    """Return `value / divisor` between 0 and 1, with the scale and the shift that made it."""
    x, alpha, beta = value, 1.0, 0.0
    for operand in operands_behind(b, value):
        line = _scalars(b, value, operand)
        shift = line.pop(term(), np.array(0.0))
        if line.keys() == {term(operand)}:
            x, alpha, beta = operand, line[term(operand)].item(), shift.item()
    result: Value = b.call("_HardSigmoid", x, alpha=alpha / divisor, beta=beta / divisor)
    return result


@rule(_ARITHMETIC)
def recognise_hard_activation(b: RuleBuilder, op: Operation) -> Value | None:
    """`relu6(x) / 6` is a HardSigmoid, and `x * relu6(x + 3) / 6` is HardSwish."""
    for clip in nodes_behind(b, op.output, "Relu6") if _is_candidate(b, op) else ():
        if is_sum(_scalars(b, op.output, clip.output), {term(clip.output): 1 / 6}, clip.output):
            return _hard_sigmoid(b, clip.inputs[0], 6)
        for x in operands_behind(b, clip.inputs[0])[1:]:
            found, wanted = _scalars(b, op.output, x), term(x, clip.output)
            if found.keys() == {wanted} and is_sum(
                _scalars(b, clip.inputs[0], x), {term(x): 1, term(): 3}, x
            ):
                return _scaled(b, b.call("_HardSwish", x), 6 * found[wanted])
    return None


_ZERO, _ONE = P.full(0, "zero"), P.full(1, "one")


@rule(
    P.Maximum(P.Minimum("x", _ONE).once(), _ZERO),
    P.Minimum(P.Maximum("x", _ZERO).once(), _ONE),
    P.ClipByValue("x", _ZERO, _ONE),
)
def recognise_clipped_line(b: RuleBuilder, x: Value, zero: Array, one: Array) -> Value | None:
    """`clip_by_value(alpha * x + beta, 0, 1)` is a HardSigmoid."""
    is_line = b.producer(x, "Add", "AddV2", "Mul") and b.rewriter.is_used_once(x)
    if not is_line or not is_recognisable(x) or zero.ndim or one.ndim:
        return None
    result = _hard_sigmoid(b, x, 1)
    return None if result.op is None or result.op.inputs[0] is x else result


@rule(P.Mul("x", P.op("_HardSigmoid")("x").once().named("gate")))
def recognise_hard_swish(b: RuleBuilder, x: Value, gate: Operation) -> Value | None:
    """`x * hard_sigmoid(x)` is HardSwish, with the slope 1/6."""
    is_usual = is_close(gate.attrs["alpha"], 1 / 6, x) and is_close(gate.attrs["beta"], 0.5, x)
    return b.call("_HardSwish", x) if is_usual else None


def _slopes(b: RuleBuilder, value: Value, x: Value) -> tuple[int, int] | None:
    """Return a tensor's slopes for positive and for negative `x`, if it is a kink of `x` at 0."""
    op = b.producer(value, "Relu", "Abs", "Minimum", "Maximum")
    if op is None or value is x:
        return (1, 1) if value is x else None
    if (
        op.is_a("Relu")
        and (negation := b.producer(op.inputs[0], "Neg"))
        and negation.inputs[0] is x
    ):
        return 0, -1
    others = [b.value_of(v) for v in op.inputs if v is not x]
    if len(others) == len(op.inputs) or any(a is None or a.ndim or a for a in others):
        return None
    slopes = {"Abs": (1, -1), "Minimum": (0, 1)}.get(op.kind.name, (1, 0))
    return slopes if len(others) == len(op.inputs) - 1 else None


@rule(P.op("Add", "AddV2", "Sub")("_", "_"))
def recognise_prelu(b: RuleBuilder, op: Operation) -> Value | None:
    """`relu(x) - slope * relu(-x)`, and any other sum that has those two slopes, is PRelu."""
    kinks = nodes_behind(b, op.output, "Relu", "Maximum") if is_recognisable(op.output) else []
    for x in (value for kink in kinks[:2] for value in kink.inputs if value.shape):
        positive = negative = np.array(0.0)
        for factors, coefficient in expanded(b, op.output, [x], x.shape).items():
            values = [value for value, exponent in factors if exponent == 1]
            slopes = _slopes(b, values[0], x) if len(values) == len(factors) == 1 else None
            if slopes is None:
                break
            positive, negative = (
                positive + coefficient * slopes[0],
                negative + coefficient * slopes[1],
            )
        else:
            if (positive == 1).all() and broadcasts_into(negative.shape, x.shape):
                result: Value = b.call("_PRelu", x, b.const(negative, x.dtype))
                return result
    return None


_SIGN_TEST = P.op("Greater", "GreaterEqual", "Less", "LessEqual")("x", _ZERO).named("test")


@rule(P.op("Select", "SelectV2")(_SIGN_TEST, "then", "otherwise"))
def recognise_selected_prelu(
    b: RuleBuilder, test: Operation, x: Value, zero: Array, then: Value, otherwise: Value
) -> Value | None:
    """`where(x > 0, x, slope * x)` is PRelu."""
    is_upper = test.is_a("Greater", "GreaterEqual")
    positive, negative = (then, otherwise) if is_upper else (otherwise, then)
    if positive is not x or zero.ndim or not x.shape or not is_recognisable(x):
        return None
    line = expanded(b, negative, [x], x.shape)
    if line.keys() != {term(x)}:
        return None
    result: Value = b.call("_PRelu", x, b.const(line[term(x)], x.dtype))
    return result
