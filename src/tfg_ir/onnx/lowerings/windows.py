"""What convolutions, pools and resizes share: the layout of images, and padding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, OnnxValue, require
from tfg_ir.ops.kernels.windows import (
    channels_first_order,
    channels_last_order,
    is_channels_first,
    spatial,
)

Pads: TypeAlias = list[tuple[Int, Int]]
"""Before and after, for each spatial axis."""


def with_rank(x: OnnxValue, rank: int) -> OnnxValue:
    """Return a tensor whose op takes only this rank."""
    require(x.shape is None or x.rank == rank, f"an input does not have rank {rank}")
    return x.with_shape([None] * rank) if x.shape is None else x


def to_channels_first(b: Converter, x: OnnxValue, data_format: str = "NHWC") -> OnnxValue:
    x = with_rank(x, len(data_format))
    return x if is_channels_first(data_format) else b.transpose(x, channels_first_order(x.rank))


def from_channels_first(b: Converter, y: OnnxValue, data_format: str = "NHWC") -> OnnxValue:
    order = channels_last_order(len(data_format))
    return y if is_channels_first(data_format) else b.transpose(y, order)


def padded(b: Converter, x: OnnxValue, pads: Pads, value: Any = None, first: int = 2) -> OnnxValue:
    """Pad the spatial axes, which begin at the axis `first`."""
    if all(pair == (0, 0) for pair in pads):
        return x
    pairs = [*[(0, 0)] * first, *pads, *[(0, 0)] * (x.rank - first - len(pads))]
    y = b.Pad(x, [n for side in zip(*pairs) for n in side], value)
    if y.shape is not None and any(isinstance(n, int) for n in y.shape):
        return y
    return y.with_shape([n if pair == (0, 0) else None for n, pair in zip(x.dims, pairs)])


def zero_padding(x: OnnxValue) -> tuple[OnnxValue, Pads] | None:
    """Return the image and the amounts, if `x` is an image with zeros around its spatial axes."""
    if (
        x.node is None
        or x.node.op != "Pad"
        or x.node.attributes.get("mode", "constant") != "constant"
    ):
        return None
    image, amounts, *rest = x.node.inputs
    if image is None or amounts is None or amounts.array is None or len(rest) > 1:
        return None
    if any(value is None or value.array is None or value.array.any() for value in rest):
        return None
    pairs = amounts.array.reshape(2, -1).T
    if pairs[:2].any() or (pairs < 0).any() or image.shape is None:
        return None
    return image, [(before, after) for before, after in pairs[2:].tolist()]


@dataclass
class Sliding:
    """How a window moves over the spatial axes."""

    size: Sequence[Int]
    strides: list[int]
    dilations: list[int]
    explicit: Pads | None
    """`None` stands for SAME."""

    @classmethod
    def of(
        cls,
        size: Sequence[Int],
        strides: Sequence[int],
        padding: str,
        data_format: str = "NHWC",
        dilations: Sequence[int] = (),
        explicit_paddings: Sequence[int] = (),
    ) -> Self:
        """Read an op's attributes. Only `size` is spatial already."""
        steps = spatial(strides, data_format, 1, "strides")
        rates = spatial(dilations or [1] * len(data_format), data_format, 1, "dilations")
        require(min(*steps, *rates) > 0, "its strides and its dilations must be positive")
        pairs: Pads = [(0, 0)] * len(data_format)
        if padding == "EXPLICIT":
            pairs = list(zip(explicit_paddings[::2], explicit_paddings[1::2]))
        explicit = None if padding == "SAME" else spatial(pairs, data_format, (0, 0), "paddings")
        return cls(size, steps, rates, explicit)

    @property
    def spans(self) -> list[Int]:
        return [(n - 1) * rate + 1 for n, rate in zip(self.size, self.dilations)]

    def pads(self, b: Converter, image: Sequence[Int]) -> Pads:
        """Return the padding for an image of these sizes."""
        if self.explicit is not None:
            return self.explicit
        pads: Pads = []
        for size, span, stride in zip(image, self.spans, self.strides):
            last = 1 if stride == 1 or span == 1 else (size + (stride - 1)) % stride + 1
            total = b.maximum(span - last, 0)
            pads.append((total // 2, total - total // 2))
        return pads

    def attributes(self, b: Converter, x: OnnxValue) -> tuple[dict[str, Any], Pads]:
        """Return the attributes of ONNX's op for an image with its channels first, and the padding
        that no attribute can say."""
        attributes: dict[str, Any] = {"strides": self.strides}
        if all(isinstance(n, int) for n in self.size):
            attributes["kernel_shape"] = self.size
        if is_dilated := set(self.dilations) != {1}:
            attributes["dilations"] = self.dilations
        pads = self.pads(b, b.sizes(x)[2:])
        flat = [n for side in zip(*pads) for n in side]
        if all(isinstance(n, int) for n in flat):
            return {**attributes, "pads": flat}, []
        # Where windows have gaps between them, ONNX Runtime's automatic padding is negative.
        has_no_gaps = all((n >= step) is True for n, step in zip(self.size, self.strides))
        if has_no_gaps and not is_dilated:
            return {**attributes, "auto_pad": "SAME_UPPER"}, []
        return attributes, pads
