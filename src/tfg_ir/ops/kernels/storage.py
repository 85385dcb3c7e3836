"""How arrays hold their elements: broadcast views, narrow floats and denormals."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType
from tfg_ir.ops.kernels.checks import reserve, valid_shape

_SMALLEST_NORMAL = {code: float(np.finfo(code).tiny) for code in "fd"}
_FEW = 32
"""Up to this many elements, Python looks at each sooner than NumPy gets started."""


def compact(x: Array) -> Array:
    """Return a broadcast view without its repeats: each repeated axis has size 1."""
    if 0 not in x.strides or not x.size:
        return x
    return x[tuple(slice(None if stride else 1) for stride in x.strides)]


def expand(x: Any, shape: tuple[int, ...]) -> Array:
    array = np.asarray(x)
    return array if array.shape == shape else np.broadcast_to(array, shape)


def splat(value: Any, shape: Iterable[int], dtype: Any) -> Array:
    return np.broadcast_to(np.asarray(value, dtype), valid_shape(shape))


def zero_of(dtype: Any) -> Array:
    return np.asarray(b"", object) if np.dtype(dtype).kind == "O" else np.zeros((), dtype)


def zeros(shape: Iterable[int], dtype: Any) -> Array:
    """Return a new, writable array."""
    return np.full(reserve(shape, dtype), zero_of(dtype), dtype)


def converted(x: Array, dtype: Any) -> Array:
    if x.dtype == dtype:
        return x
    stored = compact(x)
    reserve(stored.shape, dtype)
    return expand(stored.astype(dtype), x.shape)


def reshaped(x: Array, shape: Iterable[int]) -> Array:
    """Reshape `x`, so that a splat stays one and a copy is within the limit."""
    sizes = valid_shape(shape)
    if not x.flags.c_contiguous:
        stored = compact(x)
        if stored.size == 1:
            return np.broadcast_to(stored.reshape(()), sizes)
        reserve(sizes, x.dtype)
    return x.reshape(sizes)


def is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


def is_narrow_float(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize <= 2 and dtype.kind in "fV" and "float" in dtype.type.__name__


def flushed(x: Array) -> Array:
    """Flush denormals to zero, since TensorFlow has the processor do so."""
    if x.dtype.kind == "c":
        stored = compact(x).copy()
        stored.real, stored.imag = flushed(stored.real), flushed(stored.imag)
        return expand(stored, x.shape)
    smallest = _SMALLEST_NORMAL.get(x.dtype.char)
    if smallest is None:
        return x
    stored = compact(x)
    if stored.size <= _FEW and not any(0 < abs(n) < smallest for n in stored.ravel().tolist()):
        return x
    denormal = (stored < smallest) & (stored > -smallest) & (stored != 0)
    if not np.count_nonzero(denormal):  # which starts sooner than `any`
        return x
    return expand(np.where(denormal, stored * x.dtype.type(0), stored), x.shape)


def has_denormals(x: Array) -> bool:
    wide = converted(x, np.float32) if is_narrow_float(x.dtype) else x
    return x.dtype.kind != "c" and flushed(wide) is not wide


def computable(x: Array) -> Array:
    """Return `x` as the processor sees it: narrow floats as float32, and denormals as zero."""
    return flushed(converted(x, np.float32) if is_narrow_float(x.dtype) else x)


def lowest_finite(dtype: DType, held_as: np.dtype[Any]) -> Any:
    if not dtype.is_float:
        return held_as.type(np.iinfo(dtype.numpy).min)
    return held_as.type(float_info(dtype.numpy).min)


def highest_finite(dtype: DType, held_as: np.dtype[Any]) -> Any:
    lowest = lowest_finite(dtype, held_as)
    return -lowest if dtype.is_float else ~lowest


def float_info(dtype: np.dtype[Any]) -> Any:
    """Return `np.finfo`, also for the floats that NumPy lacks."""
    is_numpys = issubclass(dtype.type, np.inexact)  # then the slow import is not needed
    return np.finfo(dtype) if is_numpys else import_module("ml_dtypes").finfo(dtype)
