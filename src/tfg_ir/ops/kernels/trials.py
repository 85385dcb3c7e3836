"""Evaluating ops several times, with each inexact result moved as far as TensorFlow's may lie."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.attributes import DictAttr
from tfg_ir.ir.kinds import OpKind, Trait
from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import broadcast_shape, require
from tfg_ir.ops.kernels.engine import evaluate
from tfg_ir.ops.kernels.rounding import Spread, is_inexact, spreads, widened
from tfg_ir.ops.kernels.storage import flushed, is_narrow_float
from tfg_ir.ops.kernels.table import Mode, built_in_kernel

# Inexact elements are numbered. A pair of trials moves them all up and all down, and a further
# pair for each bit moves those that have it against those that lack it.
_BITS = 7
_COUNT = 2 * (_BITS + 1)
_TRIAL, _NUMBER = np.ogrid[:_COUNT, : 2**_BITS]
_SIGNS = (1 - 2 * ((_NUMBER << 1 >> _TRIAL // 2 ^ _TRIAL) & 1)).astype(np.int8)
_LARGE, _COUNT_IF_LARGE = 2**14, 4

# What counts as the same result: a share of the element, a share of the largest one, and an amount.
_RELATIVE, _OF_LARGEST, _ABSOLUTE = 1e-3, 5e-4, 1e-6


class UnstableError(EvaluationError):
    """Rounding upstream decides the result."""


class Estimate(NamedTuple):
    """A tensor as it is computed here, and as it is in each trial."""

    array: Array
    trials: Array | None = None
    """Along a first axis. `None` if no trial differs."""
    is_source: bool = False
    """Whether the op that made it is inexact itself, whatever its inputs are."""

    def compare(self) -> tuple[bool, bool]:
        """Return whether every trial has the same numbers, and whether it has them but for
        rounding."""
        if self.trials is None:
            return True, True
        y = widened(self.array)
        with np.errstate(all="ignore"):
            size = np.where(np.isfinite(y), np.abs(y), 0)
            share = 0 if is_narrow_float(self.array.dtype) else _OF_LARGEST
            allowed = _RELATIVE * size + share * size.max(initial=0) + _ABSOLUTE
            gap = _gap(y, self.trials)
        return not gap.any(), bool((gap <= allowed).all())


class Trials:
    """Evaluates the ops of one graph, so that no two are moved alike in every trial."""

    def __init__(self) -> None:
        self._moved = 0

    def evaluate(
        self, kind: OpKind, inputs: Sequence[Estimate], attributes: DictAttr, most: int
    ) -> list[Estimate]:
        """Return what `evaluate` does, with its trials, if no output has over `most` elements.

        Raises `UnstableError` if a trial fails, or gives another shape, integer or whole step.
        """
        arrays = [x.array for x in inputs]
        outputs = evaluate(kind, arrays, attributes)
        require(all(y.size <= most for y in outputs), "the result is too large")
        tried = _outputs_of_trials(kind, inputs, attributes, outputs)
        found = spreads(kind, arrays, attributes, outputs)
        results = []
        for y, trials, spread in zip(outputs, tried, found):
            with np.errstate(all="ignore"):
                if trials is not None and (_jumps(kind, y, trials) or _may_tie(kind, inputs, y)):
                    raise UnstableError("rounding decides the result")
                if spread is not None:
                    require(np.isfinite(spread.error).all(), "the result depends on the platform")
                    trials = self._spread_out(y, trials, spread)
            differs = trials is not None and is_inexact(y) and not _is_same(y, trials)
            results.append(Estimate(y, trials, spread is not None) if differs else Estimate(y))
        return results

    def _spread_out(self, y: Array, trials: Array | None, spread: Spread) -> Array:
        center, count = spread.center, _count(y.size, [trials])
        if trials is not None:
            shifted = widened(trials[:count])
            center = np.where(shifted == y, center, shifted)
        numbers = (np.arange(y.size) + self._moved) % (2**_BITS - 1)
        self._moved += y.size
        step = _SIGNS[:count, numbers].reshape(count, *y.shape) * spread.error
        step = step * (1 + 1j) if y.dtype.kind == "c" else step
        return flushed(np.where(step == 0, center, center + step).astype(y.dtype))


def _count(size: int, trials: Sequence[Array | None]) -> int:
    most = _COUNT if size <= _LARGE else _COUNT_IF_LARGE
    return min([most, *(len(each) for each in trials if each is not None)])


def _outputs_of_trials(
    kind: OpKind, inputs: Sequence[Estimate], attributes: DictAttr, outputs: list[Array]
) -> Sequence[Array | None]:
    if all(x.trials is None for x in inputs):
        return [None] * len(outputs)
    count = _count(max(y.size for y in outputs), [x.trials for x in inputs])
    try:
        if (found := built_in_kernel(kind.name)) and Mode.BROADCAST in found.mode:
            # All at once, which is many times faster.
            rank = outputs[0].ndim
            stacked = [
                x if trials is None else trials[(slice(count), *[None] * (rank - x.ndim))]
                for x, trials, _ in inputs
            ]
            return evaluate(kind, stacked, attributes)
        rows = [
            evaluate(kind, [x if of is None else of[t, ...] for x, of, _ in inputs], attributes)
            for t in range(count)
        ]
    except EvaluationError as error:
        raise UnstableError(error.message) from None
    if any(trial.shape != y.shape for row in rows for trial, y in zip(row, outputs)):
        raise UnstableError("rounding decides the shape")
    return [np.stack(column) for column in zip(*rows)]


def _is_same(y: Array, trials: Array) -> bool:
    return trials.tobytes() == y.tobytes() * len(trials)


def _gap(y: Array, trial: Array) -> Array:
    """Return how far apart they are: 0 for two NaNs, and infinite for one."""
    y, trial = widened(y), widened(trial)
    gap: Array = np.abs(y - trial)
    if not np.isnan(gap).any():
        return gap
    is_equal = (y == trial) | (np.isnan(y) & np.isnan(trial))
    return np.where(is_equal, 0, np.where(np.isnan(gap), np.inf, gap))


def _may_tie(kind: OpKind, inputs: Sequence[Estimate], y: Array) -> bool:
    """Return whether a test for equality could hold between trials, which would step over it."""
    if kind.name == "Where" or (kind.name == "Cast" and y.dtype == bool):
        inputs = [inputs[0], Estimate(np.zeros(()))]
    elif kind.name not in ("Equal", "NotEqual"):
        return False
    first, second = (x.array for x in inputs)
    broadcast_shape([first.shape, second.shape])
    reach = sum(_gap(x, trials).max(0) for x, trials, _ in inputs if trials is not None)
    return bool(np.any((reach > 0) & (_gap(first, second) <= reach)))


def _jumps(kind: OpKind, y: Array, trials: Array) -> bool:
    if not is_inexact(y):
        return bool((y != trials).any())
    return kind.has(Trait.STEP) and bool((_gap(y, trials) >= 0.5).any())
