"""Random numbers. They have TensorFlow's distributions, but are not its numbers."""

from __future__ import annotations

import math
from functools import reduce

from tfg_ir.ir.types import FLOAT32, FLOAT64, INT64, DType
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import OnnxValue
from tfg_ir.onnx.opset import schema_of
from tfg_ir.onnx.table import family, lowers
from tfg_ir.ops.kernels.storage import float_info

_TRUNCATED_DRAWS = 8
"""All of them are out of range once in 50 billion times."""


def _seed(b: Converter, offset: int = 0) -> float | None:
    """Return ONNX's seed for the node, if TensorFlow's is set."""
    seeds = [b.node.attrs[key] for key in ("seed", "seed2")]
    if not any(seeds):
        return None
    b.notes.append("seeded random ops draw other numbers in ONNX than in TensorFlow")
    offset += 4_099 * (b.copies[b.node] - 1)  # or two calls of a function would draw alike
    return float((seeds[0] * 65_537 + seeds[1] * 17 + offset) % 2**24)


def _drawn(b: Converter, op: str, shape: OnnxValue, dtype: DType, offset: int = 0) -> OnnxValue:
    wide, seed = FLOAT64 if dtype is FLOAT64 else FLOAT32, _seed(b, offset)
    if not schema_of(op, b.opset).has_kernel:
        uniform = _from_bits(b, shape, wide, seed)
        if op == "RandomUniform":
            return uniform
        angle = _from_bits(b, shape, FLOAT32, _seed(b, offset + _TRUNCATED_DRAWS)) * math.tau
        return b.Sqrt(b.Log(1 - uniform) * -2) * b.cast(b.Cos(angle), wide)  # Box-Muller
    if shape.array is not None and shape.array.size:
        return b.op(op, shape=b.ints(shape, ""), dtype=wide, seed=seed)
    return b.op(f"{op}Like", b.zeros(shape, wide), seed=seed)


def _from_bits(b: Converter, shape: OnnxValue, dtype: DType, seed: float | None) -> OnnxValue:
    """Return uniform numbers whose bits are a Dropout's mask, which ONNX Runtime has at opsets
    where it lacks the random ops."""
    b.notes.append(
        f"ONNX Runtime lacks the random ops of opset {b.opset}, so their bits are drawn with "
        "Dropout; opset 21 is faster"
    )
    count = float_info(dtype.numpy).nmant + 1
    bits = b.zeros(b.Concat(b.cast(shape, INT64), [count], axis=0), FLOAT32)
    whole = None if seed is None else int(seed)
    _, mask = b.op_outputs("Dropout", 2, bits, b.const(0.5, FLOAT32), True, seed=whole)
    # The least significant bit comes first, since the generator's first number follows its seed.
    weights = b.const([2.0**-place for place in range(count, 0, -1)], dtype)
    return b.ReduceSum(b.cast(mask, dtype) * weights, [-1], keepdims=0)


@lowers("RandomUniform")
def uniform(b: Converter, shape: OnnxValue, *, dtype: DType) -> OnnxValue:
    drawn = _drawn(b, "RandomUniform", shape, dtype)
    if dtype.bits >= 32:
        return drawn
    steps = 1 / float(float_info(dtype.numpy).eps)  # rounding to nearest could give 1
    return b.Floor(drawn * steps) / steps


family(RandomStandardNormal=lambda b, shape, *, dtype: _drawn(b, "RandomNormal", shape, dtype))


@lowers("TruncatedNormal")
def truncated_normal(b: Converter, shape: OnnxValue, *, dtype: DType) -> OnnxValue:
    draws = [_drawn(b, "RandomNormal", shape, dtype, i) for i in range(_TRUNCATED_DRAWS)]
    return b.Clip(reduce(lambda kept, new: b.Where(b.Abs(kept) < 2, kept, new), draws), -2, 2)


@lowers("RandomUniformInt")
def uniform_int(b: Converter, shape: OnnxValue, low: OnnxValue, high: OnnxValue) -> OnnxValue:
    low, high = b.cast(low, INT64), b.cast(high, INT64)
    width = b.cast(high, FLOAT64) - b.cast(low, FLOAT64)
    offset = b.cast(b.Floor(_drawn(b, "RandomUniform", shape, FLOAT64) * width), INT64)
    return b.Where(low + offset < high, low + offset, high - 1)


@lowers("Multinomial")
def multinomial(b: Converter, logits: OnnxValue, count: OnnxValue) -> OnnxValue:
    """Adding Gumbel noise makes the largest logit a sample."""
    shape = b.tensor([b.size(logits, 0), *b.items(count, 1), b.size(logits, 1)], INT64)
    noise = b.Log(-b.Log(_drawn(b, "RandomUniform", shape, FLOAT64)))
    return b.ArgMax(b.Unsqueeze(b.cast(logits, FLOAT64), [1]) - noise, axis=2, keepdims=0)


@lowers("RandomShuffle")
def shuffle(b: Converter, x: OnnxValue) -> OnnxValue:
    if x.shape == ():
        return x
    count = b.tensor([b.size(x, 0)], INT64)
    order = b.op_outputs("TopK", 2, _drawn(b, "RandomUniform", count, FLOAT64), count)[1]
    return b.Gather(x, order)
