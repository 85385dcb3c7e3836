"""Ops that check or log, and those that pass a value on but must not be folded."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType, Shape
from tfg_ir.ops.kernels.checks import require, vector
from tfg_ir.ops.kernels.storage import splat, zero_of
from tfg_ir.runtime.state import Node, stateful


@stateful("Assert")
def assertion(node: Node, condition: Array, data: list[Array], *, summarize: int) -> None:
    require(condition.shape in ((), (1,)), "the condition must be a scalar")
    if not condition.item():
        shown = (x.flat[: min(max(summarize, 1), 20)].tolist() for x in data[:20])
        raise EvaluationError(f"the assertion failed: {' '.join(map(str, shown)):.1000}")


@stateful("CheckNumerics", "CheckNumericsV2")
def check_numerics(node: Node, x: Array, *, message: str) -> Array:
    require(np.isfinite(x).all(), f"the tensor has a NaN or an infinity: {message!r}")
    return x


@stateful("PlaceholderWithDefault", "GuaranteeConst", "DeepCopy", "Print", "DebugGradientIdentity")
def pass_on(node: Node, x: Array, *printed: Any) -> Array:
    return x


@stateful("PrintV2")
def print_nothing(node: Node, text: Array) -> None:
    """Do nothing: a model's text reaches neither the terminal nor a file."""


@stateful("FakeParam")
def stand_in(node: Node, *, dtype: DType, shape: Shape) -> Array:
    return splat(zero_of(dtype.numpy), (size or 0 for size in shape or ()), dtype.numpy)


@stateful("Empty")
def empty(node: Node, shape: Array, *, dtype: DType) -> Array:
    """Return zeros, also where TensorFlow leaves the memory as it finds it."""
    return splat(zero_of(dtype.numpy), vector(shape, "the shape"), dtype.numpy)


@stateful("DeviceIndex")
def device_index(node: Node, *, device_names: list[str]) -> int:
    return len(device_names)  # the default branch, as when Grappler has not chosen another
