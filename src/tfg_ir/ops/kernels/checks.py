"""The checks that kernels make of their inputs, and of what they are about to allocate."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.tensors import Array
from tfg_ir.limits import MAX_TENSOR_BYTES
from tfg_ir.messages import counted
from tfg_ir.ops.kernels.allowance import scaled

MAX_RANK = 32
"""What every supported NumPy can hold."""

MAX_KERNEL_WORK = 10**11
"""Multiply-adds of one op."""
WORK_OF_A_STEP = 100_000
"""The least cost of one iteration of a Python loop, in multiply-adds."""

_MAX_VIEW_ELEMENTS = 2**58


def require(condition: object, message: str) -> None:
    if not condition:
        raise EvaluationError(message)


def valid_shape(shape: Iterable[int]) -> tuple[int, ...]:
    """Return the shape as a tuple, or raise if no view can have it."""
    sizes = tuple(shape)
    if len(sizes) > MAX_RANK:
        raise EvaluationError(f"a rank of {len(sizes)} is above the limit of {MAX_RANK}")
    if sizes and min(sizes) < 0:
        raise EvaluationError(f"the shape {list(sizes)} has a negative size")
    if math.prod(filter(None, sizes)) > _MAX_VIEW_ELEMENTS:
        raise EvaluationError(f"the shape {list(sizes)} has too many elements")
    return sizes


def reserve(shape: Iterable[int], dtype: Any) -> tuple[int, ...]:
    """Return the shape as a tuple, or raise if such an array may not be allocated."""
    sizes = valid_shape(shape)
    size = math.prod(sizes) * np.dtype(dtype).itemsize
    if size > MAX_TENSOR_BYTES and size > (limit := scaled(MAX_TENSOR_BYTES)):
        raise EvaluationError(
            f"a tensor of shape {list(sizes)} is above the limit of {limit:,} bytes"
        )
    return sizes


def reserve_work(*factors: int) -> None:
    if math.prod(factors) > (limit := scaled(MAX_KERNEL_WORK)):
        raise EvaluationError(f"it takes more than the limit of {limit:,} operations")


def ranked(x: Array, rank: int, what: str = "the input") -> Array:
    if x.ndim != rank:
        raise EvaluationError(f"{what} must have rank {rank}, but its shape is {list(x.shape)}")
    return x


def min_rank(x: Array, rank: int, what: str = "the input") -> Array:
    if x.ndim < rank:
        raise EvaluationError(f"{what} must have rank {rank} or more, not shape {list(x.shape)}")
    return x


def same_shape(*arrays: Array) -> None:
    for other in arrays[1:]:
        if other.shape != arrays[0].shape:
            shapes = f"{list(arrays[0].shape)} and {list(other.shape)}"
            raise EvaluationError(f"the shapes must be equal, but are {shapes}")


def scalar(x: Array, what: str) -> Any:
    return ranked(x, 0, what).item()


def vector(x: Array, what: str, length: int | None = None) -> list[Any]:
    reserve(ranked(x, 1, what).shape, "V32")  # a Python number takes that much
    if length is not None and length != len(x):
        raise EvaluationError(f"{what} must have {counted(length, 'element')}, not {len(x)}")
    return list(x.tolist())


def valid_axis(axis: int, rank: int) -> int:
    """Return the axis, counted from the front."""
    if not -rank <= axis < rank:
        raise EvaluationError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def distinct_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """Return the axes, counted from the front, or raise if one is repeated."""
    found = tuple(valid_axis(axis, rank) for axis in axes)
    require(len(set(found)) == len(found), "an axis is repeated")
    return found


def require_no_nan(*arrays: Array) -> None:
    """Refuse NaN, for an op that compares its inputs."""
    has_nan = any(x.dtype.kind not in "Obiu" and np.isnan(x).any() for x in arrays)
    require(not has_nan, "the result for NaN depends on the platform")


def in_range(indices: Array, size: int, what: str = "index") -> Array:
    if indices.size:
        for bound in (int(indices.min()), int(indices.max())):
            require(0 <= bound < size, f"{what} {bound} is not in [0, {size})")
    return indices


def broadcast_shape(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    result = shapes[0]
    for shape in shapes[1:]:
        if shape and shape != result:
            rank = max(len(shape), len(result))
            pairs = list(zip(*((1,) * (rank - len(s)) + s for s in (result, shape))))
            if any(a != b and a != 1 and b != 1 for a, b in pairs):
                raise EvaluationError(f"incompatible shapes: {list(result)} and {list(shape)}")
            result = valid_shape(b if a == 1 else a for a, b in pairs)
    return result
