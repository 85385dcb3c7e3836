"""How far two results are apart, and where in a graph they first part."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfg_ir.analysis.frames import TOP, Frames
from tfg_ir.dialect.graphs import Graph
from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.traversal import backward_slice, dependencies, topological_order
from tfg_ir.ir.values import Value
from tfg_ir.messages import counted
from tfg_ir.ops.kernels.checks import reserve
from tfg_ir.ops.kernels.storage import float_info

TOLERANCE = 2e-4
"""Of the largest finite magnitude in a tensor; for narrow floats, ten units in the last place."""


class Difference(NamedTuple):
    largest: float
    """The largest absolute difference of two elements; infinite where there is no such number."""
    description: str = ""
    """Why the two do not agree, if they don't."""


def difference(expected: Array, actual: Array) -> Difference:
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        before, after = (f"{x.dtype}{list(x.shape)}" for x in (expected, actual))
        return Difference(np.inf, f"it was {before} and is {after}")
    reserve(expected.shape, np.float64)
    if expected.dtype.kind in "biuO":
        count = int(np.count_nonzero(expected != actual))
        if not count:
            return Difference(0.0)
        description = f"it differs in {count:,} of {counted(expected.size, 'element')}"
        if expected.dtype.kind == "O":
            return Difference(np.inf, description)
        return Difference(
            max(1.0, float(np.abs(expected.astype(float) - actual).max())), description
        )
    tolerance = max(TOLERANCE, 10 * float(float_info(expected.dtype).eps))
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        expected, actual = expected.astype(wide), actual.astype(wide)
        is_same = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
        largest = float(np.where(is_same, 0, np.abs(expected - actual)).max(initial=0))
    if not np.isfinite(largest):
        return Difference(np.inf, "its NaNs or infinities differ")
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    if largest <= tolerance * scale:
        return Difference(largest)
    return Difference(
        largest, f"it is off by {largest:.3g}, and its largest magnitude is {scale:.3g}"
    )


def shared_tensors(
    before: Graph,
    after: Graph,
    output_pair: tuple[Value, Value],
    fed: tuple[Collection[Value], ...],
) -> dict[Value, Value]:
    """Return the tensors behind an output that both graphs have under one name, and surely
    compute."""
    theirs = {value.name: value for value in _fetchable(after, output_pair[1], fed[1])}
    ours = _fetchable(before, output_pair[0], fed[0])
    return {value: theirs[value.name] for value in ours if value.name in theirs}


def _fetchable(graph: Graph, output: Value, fed: Collection[Value]) -> list[Value]:
    """Return the plain tensors outside TensorFlow 1's branches and loops, producers first."""
    needed, frames = backward_slice([output.op] if output.op else [], fed.__contains__), Frames()
    return [
        value
        for op in topological_order(graph.body)
        if op in needed and not op.is_a("Const")
        for value in op.outputs
        if value.use_count and value not in fed and _is_plain(value) and frames.of(value) == TOP
    ]


def _is_plain(value: Value) -> bool:
    dtype = value.dtype
    return dtype is not None and dtype.category not in ("resource", "variant")


def first_difference(
    output: Value, shared: Sequence[Value], compare: Callable[[Value], Difference]
) -> Value:
    """Return a tensor behind a differing output that differs though all its inputs agree. Others
    may differ harmlessly: a convolution does, once a scale is folded into it."""
    order: Mapping[Value, int] = {value: index for index, value in enumerate(shared)}
    visited: set[Operation] = set()
    current = output
    while True:
        nearest, pending = [], [current.op] if current.op else []
        while pending:
            for value in dependencies(pending.pop()):
                if value in order:
                    nearest.append(value)
                elif value.op is not None and value.op not in visited:
                    visited.add(value.op)
                    pending.append(value.op)
        earlier = (v for v in sorted(nearest, key=order.__getitem__) if v.op not in visited)
        culprit = next((value for value in earlier if compare(value).description), None)
        if culprit is None or culprit.op is None:
            return current
        visited.add(culprit.op)
        current = culprit
