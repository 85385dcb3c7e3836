"""Reductions over the rows that share a segment number."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType
from tfg_ir.ops.kernels.checks import (
    in_range,
    min_rank,
    ranked,
    require,
    require_no_nan,
    reserve,
    scalar,
)
from tfg_ir.ops.kernels.elementwise import divide
from tfg_ir.ops.kernels.indexing import gather_along
from tfg_ir.ops.kernels.storage import highest_finite, lowest_finite, zeros
from tfg_ir.ops.kernels.table import Mode, family


def _require_ordered(data: Array, combine: Any) -> None:
    if combine in (np.minimum, np.maximum):
        require_no_nan(data)


def _unsorted(combine: Any) -> Any:
    def run(data: Array, ids: Array, num_segments: Array, *, T: DType) -> Array:
        require(data.shape[: ids.ndim] == ids.shape, "the segment IDs do not match the data")
        _require_ordered(data, combine)
        shape = (scalar(num_segments, "the number of segments"), *data.shape[ids.ndim :])
        start = combine.identity
        if start is None:
            start = (lowest_finite if combine is np.maximum else highest_finite)(T, data.dtype)
        result = np.full(reserve(shape, data.dtype), start, data.dtype)
        kept = ids >= 0
        combine.at(result, in_range(ids[kept], len(result), "segment"), data[kept])
        return result

    return run


def _sorted(combine: Any, divisor: Any = None) -> Any:
    """Return the kernel of a sorted segment reduction. `divisor` maps the size of each segment to
    what its total is divided by."""

    def run(data: Array, ids: Array, count: int | None = None) -> Array:
        require(ranked(ids, 1).shape == data.shape[:1], "there must be a segment ID for each row")
        require((ids[1:] >= ids[:-1]).all(), "the segment IDs are not sorted")
        _require_ordered(data, combine)
        count = int(ids.max(initial=-1)) + 1 if count is None else count
        result = zeros((count, *data.shape[1:]), data.dtype)
        result += combine is np.multiply
        present, starts, sizes = np.unique(in_range(ids, count), True, return_counts=True)
        if data.size:
            totals = combine.reduceat(data, starts, 0, data.dtype)
            if divisor is not None:
                divisors = divisor(sizes).astype(data.dtype)
                totals = divide(totals, divisors.reshape(-1, *[1] * (data.ndim - 1)))
            result[present] = totals
        return result

    return run


def _sparse(divisor: Any = None) -> Any:
    def run(data: Array, indices: Array, ids: Array, num_segments: Array | None = None) -> Any:
        in_range(ranked(indices, 1, "the indices"), len(min_rank(data, 1)))
        count = None if num_segments is None else scalar(num_segments, "the number of segments")
        return _sorted(np.add, divisor)(gather_along(data, indices, 0, 0), ids, count)

    return run


_REDUCTIONS = {"Sum": np.add, "Prod": np.multiply, "Max": np.maximum, "Min": np.minimum}
_DIVISORS = {"Sum": None, "Mean": np.positive, "SqrtN": np.sqrt}

family(Mode.NUMERIC, SegmentMean=_sorted(np.add, np.positive))
family(Mode.NUMERIC, **{f"Segment{name}": _sorted(f) for name, f in _REDUCTIONS.items()})
family(Mode.NUMERIC, **{f"UnsortedSegment{name}": _unsorted(f) for name, f in _REDUCTIONS.items()})
for _suffix in ("", "WithNumSegments"):
    family(Mode.NUMERIC, **{f"SparseSegment{n}{_suffix}": _sparse(f) for n, f in _DIVISORS.items()})
