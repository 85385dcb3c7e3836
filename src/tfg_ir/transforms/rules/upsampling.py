"""Repeated rows and columns, which is how Keras 3 spells `UpSampling2D`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.values import Value, is_float
from tfg_ir.rewrite.patterns import P
from tfg_ir.rewrite.rule import RuleBuilder
from tfg_ir.transforms.rules.shared import rule

# Pixel centers lie half a new pixel from the nearest edge, so that float32 finds the right old one
# for every factor. That holds up to this size.
_NEAREST: dict[str, Any] = {"align_corners": False, "half_pixel_centers": True}
_MAX_SIZE = 2**20


@rule(P.Reshape(P.Tile("lifted", P.const("multiples")).once(), "_"))
def recognise_upsampling(
    b: RuleBuilder, op: Operation, lifted: Value, multiples: Array
) -> Value | None:
    """`tf.repeat` of the rows or the columns of an image is a ResizeNearestNeighbor."""
    counts, after = multiples.tolist(), op.output.shape
    if multiples.shape != (5,) or len(lifted.shape or ()) != 5 or not is_float(lifted):
        return None
    copies = 2 if counts[2] != 1 else 3
    before = [*(lifted.shape or ())]
    if before.pop(copies) != 1 or counts.count(1) != 4 or counts[copies] < 2:
        return None
    # Where a size may be 0, repeating works and resizing fails.
    old, new = _image(before), _image(after)
    if old is None or new is None:
        return None
    if new != [n * (counts[copies] if axis == copies - 2 else 1) for axis, n in enumerate(old)]:
        return None
    lift = b.producer(lifted, "ExpandDims", "Reshape")
    x = lift.inputs[0] if lift else lifted
    if _image(x.shape) != old:
        x = b.Reshape(x, b.const([-1, *old]))
    return b.ResizeNearestNeighbor(x, new[:2], **_NEAREST)


@rule(
    P.ResizeNearestNeighbor(
        P.ResizeNearestNeighbor("x", P.const(), **_NEAREST).once().named("inner"),
        P.const(),
        **_NEAREST,
    )
)
def merge_upsamplings(b: RuleBuilder, op: Operation, inner: Operation, x: Value) -> Value | None:
    """Two resizes that repeat each pixel a whole number of times are one."""
    first, second, third = (_image(value.shape) for value in (x, inner.output, op.output))
    if first is None or second is None or third is None:
        return None
    is_whole = not any(new % old for new, old in zip(second + third, first + second))
    return b.like(op, [x, op.inputs[1]]) if is_whole else None


def _image(shape: Sequence[int | None] | None) -> list[int] | None:
    """Return the height, width and channels of a batch of images, if they are known and not 0."""
    sizes = [size for size in (shape or ())[1:] if size and size <= _MAX_SIZE]
    return sizes if len(sizes) == 3 and len(shape or ()) == 4 else None
