"""Activations, and the gradients that a model computes to give a derivative or a saliency map.

ONNX Runtime lacks most activations for float64, so there they are spelled out.
"""

from __future__ import annotations

from tfg_ir.ir.types import FLOAT64
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import OnnxValue
from tfg_ir.onnx.lowerings.elementwise import expm1, log1p
from tfg_ir.onnx.table import family, lowers
from tfg_ir.ops.kernels.elementwise import SELU_SCALE, SELU_SCALE_ALPHA

family(
    Relu=lambda b, x: b.Relu(x) if x.dtype.is_float else b.Max(x, 0),
    Relu6=lambda b, x: b.Clip(x, 0, 6),
    Elu=lambda b, x: b.Where(x < 0, expm1(b, x), x) if x.dtype is FLOAT64 else b.Elu(x),
    Softsign=lambda b, x: x / (b.Abs(x) + 1) if x.dtype is FLOAT64 else b.Softsign(x),
)


@lowers("LeakyRelu")
def leaky_relu(b: Converter, x: OnnxValue, *, alpha: float) -> OnnxValue:
    return b.Where(x < 0, x * alpha, x) if x.dtype is FLOAT64 else b.LeakyRelu(x, alpha=alpha)


@lowers("Selu")
def selu(b: Converter, x: OnnxValue) -> OnnxValue:
    if x.dtype is not FLOAT64:
        return b.Selu(x)
    return b.Where(x < 0, expm1(b, x) * SELU_SCALE_ALPHA, x * SELU_SCALE)


@lowers("Softplus")
def softplus(b: Converter, x: OnnxValue) -> OnnxValue:
    return b.Max(x, 0) + log1p(b, b.Exp(-b.Abs(x))) if x.dtype is FLOAT64 else b.Softplus(x)


def _unless_zero(b: Converter, dy: OnnxValue, gradient: OnnxValue) -> OnnxValue:
    """Return a gradient that is zero where `dy` is, even if the derivative is infinite there."""
    return b.Where(b.Equal(dy, 0), 0, gradient)


family(
    ReluGrad=lambda b, dy, x: dy * b.cast(x > 0, dy.dtype),
    Relu6Grad=lambda b, dy, x: dy * b.cast((x > 0) & (x < 6), dy.dtype),
    LeakyReluGrad=lambda b, dy, x, *, alpha: b.Where(x > 0, dy, dy * alpha),
    EluGrad=lambda b, dy, y: b.Where(y < 0, (y + 1) * dy, dy),
    SeluGrad=lambda b, dy, y: dy * b.Where(y < 0, y + SELU_SCALE_ALPHA, SELU_SCALE),
    SoftplusGrad=lambda b, dy, x: dy / (b.Exp(-x) + 1),
    SoftsignGrad=lambda b, dy, x: dy / ((b.Abs(x) + 1) * (b.Abs(x) + 1)),
    TanhGrad=lambda b, y, dy: dy * (1 - y * y),
    SigmoidGrad=lambda b, y, dy: dy * y * (1 - y),
    SqrtGrad=lambda b, y, dy: _unless_zero(b, dy, 0.5 * dy / y),
    RsqrtGrad=lambda b, y, dy: _unless_zero(b, dy, -0.5 * (dy * y) * (y * y)),
    ReciprocalGrad=lambda b, y, dy: _unless_zero(b, dy, -dy * (y * y)),
)
