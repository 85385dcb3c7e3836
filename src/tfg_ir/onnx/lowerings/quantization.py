"""Quantized weights and fake quantization, as QuantizeLinear and DequantizeLinear.

Those take a constant scale and 8-bit integers. Any other case is spelled out in arithmetic.
"""

from __future__ import annotations

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import FLOAT32, as_dtype
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import OnnxValue
from tfg_ir.onnx.lowerings.elementwise import round_away
from tfg_ir.onnx.lowerings.reductions import reduced
from tfg_ir.onnx.table import lowers
from tfg_ir.ops.kernels.storage import float_info


def _along(b: Converter, per_channel: OnnxValue, x: OnnxValue, axis: int | None) -> OnnxValue:
    """Return a scalar, or a vector that broadcasts along one axis of `x`."""
    return b.reshape(per_channel, [] if axis is None else [-1, *[1] * (x.rank - 1 - axis)])


def _linear(
    b: Converter, op: str, x: OnnxValue, step: OnnxValue, zero: OnnxValue, axis: int | None
) -> OnnxValue:
    scale, point = (b.reshape(v, [] if axis is None else [-1]) for v in (step, zero))
    return b.op(op, x, scale, point, axis=axis)


def _rounded(
    b: Converter, x: OnnxValue, step: OnnxValue, zero: OnnxValue, levels: range, axis: int | None
) -> OnnxValue | None:
    """Return `x` quantized to these levels and back, if ONNX's ops can do that."""
    dtype = as_dtype("int8" if levels.start < 0 else "uint8")
    if step.array is None or zero.array is None or x.dtype is not FLOAT32:
        return None
    if levels[-1] > np.iinfo(dtype.numpy).max or not (step.array > 0).all():
        return None
    if len(levels) < 256:
        low, high = ((level - zero) * step for level in (levels[0], levels[-1]))
        x = b.Clip(x, low, high) if axis is None else b.Max(b.Min(x, high), low)
    point = b.const(np.broadcast_to(zero.array, step.array.shape), dtype)
    quantized = _linear(b, "QuantizeLinear", x, step, point, axis)
    return _linear(b, "DequantizeLinear", quantized, step, point, axis)


@lowers("Dequantize")
def dequantize(
    b: Converter,
    x: OnnxValue,
    low: OnnxValue,
    high: OnnxValue,
    *,
    mode: str,
    narrow_range: bool,
    axis: int,
) -> OnnxValue:
    channels, bounds = None if axis < 0 else axis, np.iinfo(x.dtype.numpy)
    low, high = (_along(b, v, x, channels) for v in (low, high))
    least, most, offset = float(bounds.min), float(bounds.max), None
    if mode == "SCALED":
        step = b.Max(low / (least + narrow_range), high / most) if least else high / most
    else:
        step = (high - low) / (most - least)
        if mode == "MIN_FIRST":
            low = b.Where(b.Equal(low, high), low, round_away(b, low / step) * step)
        offset = low - least * step
    if x.dtype.bits > 8 or step.array is None:
        scaled = b.cast(x, FLOAT32) * step
    else:
        zero = np.zeros(step.array.shape)
        if mode == "MIN_FIRST" and offset is not None and step.array.all():
            steps = np.rint(-b.static(offset, "the range") / step.array)
            zero, offset = (steps, None) if least <= steps <= most else (zero, offset)
        scaled = _linear(b, "DequantizeLinear", x, step, b.const(zero, x.dtype), channels)
    return scaled if offset is None else scaled + offset


def _fake_quantized(
    b: Converter, x: OnnxValue, low: OnnxValue, high: OnnxValue, levels: range, axis: int | None
) -> OnnxValue:
    """The range is moved so that zero is one of its steps. From zero to zero, it gives zero."""
    least, most = levels[0], levels[-1]
    step = (high - low) / (most - least)
    zero = round_away(b, b.Min(b.Max(least - low / step, least), most))
    if (rounded := _rounded(b, x, step, zero, levels, axis)) is not None:
        return rounded
    start, stop = (least - zero) * step, (most - zero) * step
    steps = b.Floor((b.Max(b.Min(x, stop), start) - start) * ((most - least) / (high - low)) + 0.5)
    return b.Where(b.Equal(low, high), 0, steps * step + start)


@lowers("FakeQuantWithMinMaxArgs")
def fake_quantize(
    b: Converter, x: OnnxValue, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> OnnxValue:
    return _fake_quantized(b, x, b.const(min), b.const(max), range(narrow_range, 2**num_bits), None)


@lowers("FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def fake_quantize_to(
    b: Converter,
    x: OnnxValue,
    low: OnnxValue,
    high: OnnxValue,
    *,
    num_bits: int,
    narrow_range: bool,
) -> OnnxValue:
    axis = None if b.node.is_a("FakeQuantWithMinMaxVars") else x.rank - 1
    return _fake_quantized(b, x, low, high, range(narrow_range, 2**num_bits), axis)


def _fits(weights: Array, scale: OnnxValue, levels: range) -> bool:
    steps = np.inf if scale.array is None else np.rint(weights * scale.array)
    return bool(np.all((steps >= levels[0]) & (steps <= levels[-1])))


@lowers("QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4")
def quantize_and_dequantize(
    b: Converter,
    x: OnnxValue,
    low: OnnxValue,
    high: OnnxValue,
    bits: OnnxValue | None = None,
    *,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
    num_bits: int = 0,
    round_mode: str = "HALF_TO_EVEN",
) -> OnnxValue:
    """The range is widened on one side, so that zero is a level and both ends are."""
    count = 2 ** (num_bits if bits is None else b.ints(bits, "the number of bits")[0])
    levels = range(narrow_range - count // 2, count // 2) if signed_input else range(count)
    least, most, channels = levels[0], levels[-1], None if axis < 0 else axis
    if not range_given:
        others = [i for i in range(x.rank) if i != channels]
        low, high = (
            reduced(b, op, x, others) if x.array is None else b.const(find(x.array, tuple(others)))
            for op, find in (("ReduceMin", np.min), ("ReduceMax", np.max))
        )
    low, high = (_along(b, v, x, channels) for v in (low, high))
    huge = float(float_info(x.dtype.numpy).max)
    from_low = b.Where(low * least > 0, least / low, huge)
    from_high = b.Where(high * most > 0, most / high, huge)
    is_low = from_low < from_high
    scale, step = b.Min(from_low, from_high), b.Where(is_low, low / least, high / most)
    # Unless the range was given, TensorFlow does not clip, and QuantizeLinear would.
    is_inside = range_given or (x.array is not None and _fits(x.array, scale, levels))
    is_plain = is_inside and round_mode == "HALF_TO_EVEN"
    if is_plain and (y := _rounded(b, x, step, b.const(0.0), levels, channels)) is not None:
        return y
    if range_given:
        x = b.Max(b.Min(x, b.Where(is_low, most * step, high)), b.Where(is_low, low, least * step))
    scaled = x * scale
    return (b.Round(scaled) if round_mode == "HALF_TO_EVEN" else b.Floor(scaled + 0.5)) * step
