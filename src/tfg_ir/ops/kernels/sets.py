"""Set operations. The last axis of a dense or a sparse tensor holds the members of each set."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import min_rank, require, reserve
from tfg_ir.ops.kernels.sparse import ordered_positions, places_in_rows
from tfg_ir.ops.kernels.storage import zeros
from tfg_ir.ops.kernels.table import kernel

_OPERATIONS = {
    "a-b": operator.sub,
    "b-a": lambda a, b: b - a,
    "intersection": operator.and_,
    "union": operator.or_,
}


class _Sets(NamedTuple):
    shape: tuple[int, ...]
    """Without the axis of the members."""
    members: defaultdict[int, set[Any]]
    """By the set's position in the flattened shape."""


def _grouped(positions: Array, values: Array, shape: tuple[int, ...]) -> _Sets:
    require(len(shape) >= 2, "sets must have a rank of 2 or more")
    reserve(values.shape, "V256")
    members = defaultdict(set)
    for group, value in zip((positions // max(shape[-1], 1)).tolist(), values.tolist()):
        members[group].add(value)
    return _Sets(shape[:-1], members)


def _dense(x: Array) -> _Sets:
    reserve(min_rank(x, 2).shape, "V256")
    return _grouped(np.arange(x.size), x.ravel(), x.shape)


def _sparse(indices: Array, values: Array, shape: Array) -> _Sets:
    positions = ordered_positions(indices, values, shape)
    return _grouped(positions, values, tuple(shape.tolist()))


@kernel("DenseToDenseSetOperation", "DenseToSparseSetOperation", "SparseToSparseSetOperation")
def combine(*inputs: Array, set_operation: str) -> tuple[Array, Array, Array]:
    require(set_operation.lower() in _OPERATIONS, f"the operation {set_operation!r} is unknown")
    operation = _OPERATIONS[set_operation.lower()]
    a = _sparse(*inputs[:3]) if len(inputs) == 6 else _dense(inputs[0])
    b = _dense(inputs[1]) if len(inputs) == 2 else _sparse(*inputs[-3:])
    require(a.shape == b.shape, f"the sets have the shapes {list(a.shape)} and {list(b.shape)}")
    groups = sorted({*a.members, *b.members})
    found = [sorted(operation(a.members[group], b.members[group])) for group in groups]
    rows, columns = places_in_rows(np.array([len(members) for members in found], np.int64))
    places = np.unravel_index(np.array(groups, np.int64)[rows], np.maximum(a.shape, 1))
    dtype = inputs[-1 if len(inputs) == 2 else -2].dtype
    values = np.array([value for members in found for value in members], dtype)
    shape = [*a.shape, max(map(len, found), default=0)]
    return np.stack([*places, columns], 1), values, np.array(shape)


@kernel("SetSize")
def size(indices: Array, values: Array, shape: Array) -> Array:
    sets = _sparse(indices, values, shape)
    sizes = zeros([math.prod(sets.shape)], np.int32)
    sizes[list(sets.members)] = [len(members) for members in sets.members.values()]
    return sizes.reshape(sets.shape)
