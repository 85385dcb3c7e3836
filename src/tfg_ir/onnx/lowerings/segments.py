"""Reductions over the rows that share a segment number."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tfg_ir.ir.types import INT64, DType
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, OnnxValue
from tfg_ir.onnx.lowerings.indexing import as_rows, scatter_rows
from tfg_ir.onnx.table import lowers
from tfg_ir.ops.kernels.storage import highest_finite, lowest_finite

_SCATTERS = {"Sum": "add", "Prod": "mul", "Max": "max", "Min": "min"}


def _identity(how: str, dtype: DType) -> Any:
    if how in ("Sum", "Prod"):
        return int(how == "Prod")
    return (lowest_finite if how == "Max" else highest_finite)(dtype, dtype.numpy)


def _combined(
    b: Converter, how: str, data: OnnxValue, ids: OnnxValue, count: Int, start: Any
) -> OnnxValue:
    initial = b.full([count, *b.sizes(data)[1:]], b.const(start, data.dtype), data.dtype)
    return scatter_rows(b, initial, ids, data, _SCATTERS[how])


def _unsorted(
    how: str, b: Converter, data: OnnxValue, ids: OnnxValue, segments: OnnxValue
) -> OnnxValue:
    """The rows whose number is negative go to a further segment, which is dropped."""
    (count,), flat = b.items(segments, 1), b.cast(as_rows(b, ids, ids), INT64)
    rows, start = b.Where(flat < 0, count, flat), _identity(how, data.dtype)
    return b.slice(_combined(b, how, as_rows(b, data, ids), rows, count + 1, start), 0, 0, count)


def _sorted(
    how: str, b: Converter, data: OnnxValue, ids: OnnxValue, segments: OnnxValue | None = None
) -> OnnxValue:
    ids = b.cast(ids, INT64)
    last = b.Gather(b.Concat([-1], ids, axis=0), -1)
    count = last + 1 if segments is None else b.items(segments, 1)[0]
    if how in ("Sum", "Prod"):
        return _combined(b, how, data, ids, count, _identity(how, data.dtype))
    sizes = _combined(b, "Sum", b.full(b.shape(ids), 1, INT64), ids, count, 0)
    sizes = b.reshape(sizes, [count, *[1] * (data.rank - 1)])
    if how in ("Max", "Min"):
        start = _identity(how, data.dtype) * (math.inf if data.dtype.is_float else 1)
        return b.Where(sizes > 0, _combined(b, how, data, ids, count, start), 0)
    divisors = b.cast(b.Max(sizes, 1), data.dtype)
    return _combined(b, "Sum", data, ids, count, 0) / (
        divisors if how == "Mean" else b.Sqrt(divisors)
    )


def _sparse(
    how: str, b: Converter, data: OnnxValue, indices: OnnxValue, *rest: OnnxValue
) -> OnnxValue:
    return _sorted(how, b, b.Gather(data, indices), *rest)


def _declare(names: str, function: Callable[..., OnnxValue], how: str) -> None:
    lowers(names)(lambda b, *inputs: function(how, b, *inputs))


for _how in _SCATTERS:
    _declare(f"UnsortedSegment{_how}", _unsorted, _how)
    _declare(f"Segment{_how} Segment{_how}V2", _sorted, _how)
_declare("SegmentMean", _sorted, "Mean")
for _how in ("Sum", "Mean", "SqrtN"):
    _declare(f"SparseSegment{_how} SparseSegment{_how}WithNumSegments", _sparse, _how)
