"""The geometry of a window that slides over an image whose channels are last."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.data_formats import has_channels_first
from tfg_ir.ops.kernels.array import padded
from tfg_ir.ops.kernels.checks import WORK_OF_A_STEP, require, reserve_work

_T = TypeVar("_T")


def is_channels_first(data_format: str) -> bool:
    """Return `has_channels_first`, or raise for a format that no kernel takes."""
    is_known = data_format in ("NHWC", "NCHW", "NDHWC", "NCDHW")
    require(is_known, f"the data format {data_format!r} is not supported")
    return has_channels_first(data_format)


def data_format_of(rank: int, is_first: bool) -> str:
    """Return the data format of an image of rank 4 or 5, with its channels first or last."""
    space = "DHW"[5 - rank :]
    return f"NC{space}" if is_first else f"N{space}C"


def channels_last_order(rank: int) -> tuple[int, ...]:
    """Return the transpose that takes an image's channels from first to last."""
    return 0, *range(2, rank), 1


def channels_first_order(rank: int) -> tuple[int, ...]:
    """Return the transpose that takes an image's channels from last to first."""
    return 0, rank - 1, *range(1, rank - 1)


def to_channels_last(x: Array, data_format: str) -> Array:
    return np.moveaxis(x, 1, -1) if is_channels_first(data_format) else x


def from_channels_last(x: Array, data_format: str) -> Array:
    return np.moveaxis(x, -1, 1) if is_channels_first(data_format) else x


def spatial(values: Sequence[_T], data_format: str, neutral: _T, what: str) -> list[_T]:
    """Return the values for the spatial axes, given one for every axis."""
    require(len(values) == len(data_format), f"{what} must have {len(data_format)} entries")
    rest = list(values)
    outer = [rest.pop(1 if is_channels_first(data_format) else -1), rest.pop(0)]
    require(outer == [neutral] * 2, f"{what} for the batch or the channels are not supported")
    return rest


def same_padding(size: int, span: int, stride: int, axes: int) -> tuple[int, int] | None:
    """Return what `SAME` puts before and after one of a window's `axes`, if all kernels agree.

    With long strides the windows may stop short of the end. Eigen's 3-D kernels then center them,
    and all others start at the first element.
    """
    total = span - (size % stride or stride)
    if axes == 3 and total < -1:
        return None
    return max(total, 0) // 2, max(total, 0) - max(total, 0) // 2


class Window:
    """A sliding window. `image` and `size` are spatial; the rest are as in an op's attributes."""

    def __init__(
        self,
        image: Sequence[int],
        size: Sequence[int],
        strides: Sequence[int],
        padding: str,
        data_format: str = "NHWC",
        dilations: Sequence[int] | None = None,
        explicit_paddings: Sequence[int] = (),
    ) -> None:
        self.image, self.size = tuple(image), tuple(size)
        self.strides = spatial(strides, data_format, 1, "strides")
        rates = [1] * len(data_format) if dilations is None else dilations
        self.dilations = spatial(rates, data_format, 1, "dilations")
        is_positive = min(*size, *self.strides, *self.dilations) > 0
        require(is_positive, "the window, its strides and its dilations must be positive")
        spans = [(n - 1) * rate + 1 for n, rate in zip(size, self.dilations)]
        self.paddings = self._paddings(spans, padding, explicit_paddings, data_format)
        self.padded_image = tuple(n + sum(pair) for n, pair in zip(image, self.paddings))
        reserve_work(*size, WORK_OF_A_STEP)
        fits = all(n >= span for n, span in zip(self.padded_image, spans))
        require(fits, f"a window of {spans} does not fit in an image of {list(image)}")
        self.output = tuple(
            (n - span) // stride + 1
            for n, span, stride in zip(self.padded_image, spans, self.strides)
        )

    def _paddings(
        self, spans: list[int], padding: str, explicit: Sequence[int], data_format: str
    ) -> list[tuple[int, int]]:
        if padding == "EXPLICIT":
            require(
                len(explicit) % 2 == 0 and min(explicit, default=0) >= 0,
                "explicit_paddings must be pairs of sizes that are not negative",
            )
            pairs = list(zip(explicit[::2], explicit[1::2]))
            return spatial(pairs, data_format, (0, 0), "paddings")
        require(not explicit, f"{padding} padding takes no explicit paddings")
        pads = [
            same_padding(n, span, stride, len(spans)) if padding == "SAME" else (0, 0)
            for n, span, stride in zip(self.image, spans, self.strides)
        ]
        require(None not in pads, "SAME padding in 3-D with these strides depends on the platform")
        return [pair for pair in pads if pair is not None]

    def pad(self, x: Array, value: Any = 0) -> Array:
        return padded(x, [(0, 0), *self.paddings, (0, 0)], value)

    def crop(self, x: Array) -> Array:
        inside = (slice(before, before + n) for (before, _), n in zip(self.paddings, self.image))
        return x[(slice(None), *inside)]

    def taps(self, x: Array, work_each: int = 10) -> Iterator[tuple[tuple[int, ...], Array]]:
        """Yield each position in the window, with the view of a padded image that passes under it.

        `work_each` is what the caller spends on an element of a view.
        """
        elements = len(x) * math.prod(self.output) * x.shape[-1]
        reserve_work(*self.size, elements, work_each)
        return ((at, x[self._under(at)]) for at in itertools.product(*map(range, self.size)))

    def _under(self, position: tuple[int, ...]) -> tuple[slice, ...]:
        axes = zip(position, self.dilations, self.strides, self.output)
        return slice(None), *(
            slice(i * rate, i * rate + (count - 1) * stride + 1, stride)
            for i, rate, stride, count in axes
        )
