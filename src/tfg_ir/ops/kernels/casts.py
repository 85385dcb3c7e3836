"""Conversions between dtypes."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType
from tfg_ir.ops.kernels.checks import require, valid_shape
from tfg_ir.ops.kernels.storage import computable, flushed
from tfg_ir.ops.kernels.table import Mode, kernel

_CASTABLE = ("bool", "int", "uint", "float", "complex")


@kernel("Cast", mode=Mode.BROADCAST)
def cast(x: Array, *, SrcT: DType, DstT: DType, Truncate: bool) -> Any:
    if SrcT is DstT:
        return x
    for dtype in (SrcT, DstT):
        is_supported = dtype.category in _CASTABLE and dtype.bits >= (16 if dtype.is_float else 8)
        require(is_supported or dtype.category == "bool", f"casting {dtype.name} is not supported")
    inexact = ("float", "complex")
    if Truncate and SrcT.category in inexact and DstT.category in inexact:
        require(SrcT.is_float and DstT.bits > SrcT.bits, "truncating casts are not supported")
    if SrcT.category == "complex" and DstT.category != "complex":
        require(DstT.category != "bool", "casting complex numbers to bool is not supported")
        x = x.real
    if _moves_bits(x, DstT):
        return x.astype(np.float32) if SrcT.name == "bfloat16" else x
    x = computable(x)
    if DstT.is_integer and x.dtype.kind == "f":
        return to_integer(x, DstT.numpy)
    if DstT.is_float and DstT.bits == 16:
        x = x.astype(np.float32)  # TensorFlow rounds twice
    return flushed(x.astype(DstT.numpy))


def _moves_bits(x: Array, target: DType) -> bool:
    """Return whether no arithmetic is involved, so that denormals survive."""
    sources = {"float32": ("bfloat16", "float32"), "float64": ("float64",)}
    sources |= {"complex64": sources["float32"], "complex128": sources["float64"]}
    return x.dtype.name in sources.get(target.name, ())


def to_integer(x: Array, dtype: np.dtype[Any]) -> Any:
    """Round floats toward zero. Those that do not fit are refused: their result depends on the
    processor."""
    whole = np.trunc(x)
    if whole.size:
        bounds = np.iinfo(dtype)
        fits = bounds.min <= float(whole.min()) and float(whole.max()) <= bounds.max
        require(fits, f"a value does not fit in {dtype}, so the result depends on the platform")
    return whole.astype(dtype)


def round_away(x: Any) -> Any:
    """Round halves away from zero, as C's `round` does."""
    return np.trunc(np.asarray(x, np.float64) + np.copysign(0.5, x)).astype(np.float32)


@kernel("Bitcast")
def bitcast(x: Array, *, T: DType, type: DType) -> Array:
    require(T.bits >= 8 and type.bits >= 8, "both dtypes must take whole bytes")
    shape = x.shape
    if T.bits > type.bits:
        shape = valid_shape((*shape, T.bits // type.bits))
    elif T.bits < type.bits:
        ratio = type.bits // T.bits
        require(shape[-1:] == (ratio,), f"the last axis must have size {ratio}")
        shape = shape[:-1]
    return np.ascontiguousarray(x).reshape(-1).view(type.numpy).reshape(shape)
