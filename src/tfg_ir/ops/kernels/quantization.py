"""From quantized integers to floats, and the rounding that imitates them in training."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import FLOAT32, DType
from tfg_ir.messages import counted
from tfg_ir.ops.kernels.casts import round_away
from tfg_ir.ops.kernels.checks import min_rank, ranked, require, require_no_nan, same_shape, scalar
from tfg_ir.ops.kernels.storage import converted, float_info, flushed
from tfg_ir.ops.kernels.table import Mode, kernel

_HALF = np.float32(0.5)


@kernel("Dequantize", mode=Mode.NUMERIC)
def dequantize(
    x: Array, low: Array, high: Array, *, mode: str, narrow_range: bool, axis: int, dtype: DType
) -> Any:
    require(-1 <= axis < x.ndim, f"axis {axis} is out of range")
    require(dtype is FLOAT32 or mode == "MIN_COMBINED", f"{mode} gives only float32")
    require(axis < 0 or mode != "MIN_FIRST", "MIN_FIRST takes no axis")
    count = 1 if axis < 0 else x.shape[axis]
    require(low.size == high.size == count, f"each bound must have {counted(count, 'element')}")
    require(max(low.ndim, high.ndim) <= 1, "the bounds must be scalars or vectors")
    shape = () if axis < 0 else (count, *[1] * (x.ndim - 1 - axis))
    low, high = low.reshape(shape), high.reshape(shape)
    least, most = np.float32(np.iinfo(x.dtype).min), np.float32(np.iinfo(x.dtype).max)
    values = converted(x, np.float32)
    if mode == "SCALED":
        scale = flushed(np.asarray(high / most))
        return values * (
            np.maximum(low / (least + np.float32(narrow_range)), scale) if least else scale
        )
    step = flushed(np.asarray((high - low) / (most - least)))
    if mode == "MIN_COMBINED":
        return (values - least) * step + low
    start = low if low == high else round_away(low / step) * step
    return (start - least * step) + values * step


def _fake_quantize(x: Array, low: Any, high: Any, num_bits: int, narrow_range: bool) -> Any:
    require(2 <= num_bits <= 16, "num_bits must be from 2 to 16")
    require(np.all(low < high), "the minimum must be below the maximum")
    require_no_nan(x)
    least, most = np.float32(narrow_range), np.float32(2**num_bits - 1)
    step, steps_per_unit = (high - low) / (most - least), (most - least) / (high - low)
    # The range is moved so that zero is one of its steps.
    zero = round_away(np.clip(least - low / step, least, most))
    low, high = (least - zero) * step, (most - zero) * step
    zero = np.floor(-low * steps_per_unit + _HALF)
    return np.floor((np.clip(x, low, high) - low) * steps_per_unit - zero + _HALF) * step


@kernel("FakeQuantWithMinMaxArgs", mode=Mode.NUMERIC)
def fake_quantize(x: Array, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Any:
    return _fake_quantize(x, np.float32(min), np.float32(max), num_bits, narrow_range)


@kernel("FakeQuantWithMinMaxVars", mode=Mode.NUMERIC)
def fake_quantize_to(
    x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool
) -> Any:
    return _unless_unset(x, ranked(low, 0), ranked(high, 0), num_bits, narrow_range)


@kernel("FakeQuantWithMinMaxVarsPerChannel", mode=Mode.NUMERIC)
def fake_quantize_channels(
    x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool
) -> Any:
    same_shape(low, high)
    require(low.shape == min_rank(x, 1).shape[-1:], "there must be a bound for each channel")
    return _unless_unset(x, low, high, num_bits, narrow_range)


def _unless_unset(x: Array, low: Array, high: Array, num_bits: int, narrow_range: bool) -> Any:
    """Fake-quantize `x`. A range from zero to zero gives zero."""
    unset = (low == 0) & (high == 0)
    high = np.where(unset, np.float32(1), high)
    return np.where(unset, np.float32(0), _fake_quantize(x, low, high, num_bits, narrow_range))


def _quantized_and_back(
    x: Array, low: Any, high: Any, levels: tuple[int, int], clips: bool, mode: str, dtype: DType
) -> Any:
    """Round `x` to the levels, whose step is the least at which they reach both bounds."""

    def stored(value: Any) -> Array:
        return converted(converted(flushed(np.asarray(value, x.dtype)), dtype.numpy), x.dtype)

    least, most = map(x.dtype.type, levels)
    huge = x.dtype.type(float_info(dtype.numpy).max)
    from_low = stored(np.where(low * least > 0, least / low, huge))
    from_high = stored(np.where(high * most > 0, most / high, huge))
    is_low = from_low < from_high
    step = stored(np.where(is_low, low / least, high / most))
    if clips:
        x = np.minimum(x, np.where(is_low, stored(most * step), high))
        x = np.maximum(x, np.where(is_low, low, stored(least * step)))
    scaled = stored(x * np.minimum(from_low, from_high))
    return (np.rint(scaled) if mode == "HALF_TO_EVEN" else np.floor(stored(scaled + 0.5))) * step


@kernel(*(f"QuantizeAndDequantizeV{version}" for version in (2, 3, 4)), mode=Mode.NUMERIC)
def quantize_and_dequantize(
    x: Array,
    low: Array,
    high: Array,
    bits: Array | None = None,
    *,
    T: DType,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
    num_bits: int = 0,
    round_mode: str = "HALF_TO_EVEN",
) -> Any:
    count = num_bits if bits is None else scalar(bits, "num_bits")
    require(0 < count < 63 - signed_input, f"num_bits cannot be {count}")
    require(-1 <= axis < x.ndim, f"axis {axis} is out of range")
    require_no_nan(x)
    half = 2 ** (count - 1)
    levels = (narrow_range - half, half - 1) if signed_input else (0, 2 * half - 1)
    if range_given:
        require(axis < 0 or bits is not None, "only V3 takes a given range for each channel")
        wanted = () if axis < 0 else (x.shape[axis],)
        require(low.shape == high.shape == wanted, f"each bound must have shape {list(wanted)}")
        require((low <= high).all(), "the minimum must not be above the maximum")
        shape = () if axis < 0 else (*wanted, *[1] * (x.ndim - 1 - axis))
        low, high = low.reshape(shape), high.reshape(shape)
    else:
        others = tuple(i for i in range(x.ndim) if i != axis)
        low = x.min(others, keepdims=True, initial=np.inf)
        high = x.max(others, keepdims=True, initial=-np.inf)
    return _quantized_and_back(x, low, high, levels, range_given, round_mode, T)
