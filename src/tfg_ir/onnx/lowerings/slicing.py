"""Slices."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tfg_ir.onnx.builder import END
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, OnnxValue
from tfg_ir.onnx.table import lowers
from tfg_ir.ops.slices import SliceMasks

_MAX_INT32 = 2**31 - 1


@lowers("Slice")
def slice_(b: Converter, x: OnnxValue, begin: OnnxValue, size: OnnxValue) -> OnnxValue:
    rank = None if x.shape is None else x.rank
    bounds = [
        (start, b.where(count < 0, END, start + count), axis)
        for axis, (start, count) in enumerate(zip(b.items(begin, rank), b.items(size, rank)))
        if (start, count) not in ((0, -1), (0, x.shape and x.shape[axis]))
    ]
    return b.Slice(x, *zip(*bounds)) if bounds else x


def _strided(b: Converter, x: OnnxValue, spec: Sequence[OnnxValue], masks: SliceMasks) -> OnnxValue:
    """Slice, then take the single indices, then add the new axes. What follows an ellipsis is
    counted from the back, so the rank need not be known."""
    lengths = (part.dims[0] for part in spec if part.shape)
    count = next((n for n in lengths if isinstance(n, int)), None)
    bounds = list(zip(*(b.items(part, count) for part in spec)))
    # One more axis marks the place of all those that are taken whole.
    entries = list(masks.entries(len(bounds), masks.indexed_axes(len(bounds)) + 1))
    gap = next(i for i, e in enumerate(entries) if e.axis is not None and e.position is None)
    ranges: list[tuple[Int, Int, int, Int]] = []
    singles: list[tuple[int, Int]] = []
    added: list[int] = []
    for side, first, step in ((entries[:gap], 0, 1), (entries[:gap:-1], -1, -1)):
        axis = place = first
        for entry in side:
            if entry.position is None:
                added.append(place)
            elif entry.is_index:
                singles.append((axis, bounds[entry.position][0]))
            else:
                ranges += _range(b, x, axis, entry.span(*bounds[entry.position]))
            axis += step * (entry.axis is not None)
            place += step * (not entry.is_index)
    if ranges:
        starts, stops, axes, steps = zip(*ranges)
        x = b.Slice(x, starts, stops, axes, None if set(steps) == {1} else steps)
    # Those furthest from the end that they are counted from go first, so that the rest stay put.
    for axis, index in reversed(singles):
        x = b.Gather(x, index, axis=axis)
    return b.Unsqueeze(x, added) if added else x


def _range(b: Converter, x: OnnxValue, axis: int, span: slice) -> list[tuple[Int, Int, int, Int]]:
    """Return ONNX's start, end, axis and step for one axis, unless all of it is taken."""
    start, stop, step = span.start, span.stop, span.step
    if start in (None, 0) and stop is None and step == 1:
        return []
    is_forward = step > 0
    if stop is None:
        stop = b.where(is_forward, END, -END)
    elif is_forward is not True and (stop >= _MAX_INT32) is not False:
        # Going backwards, ONNX Runtime takes the largest int32 or int64 for "to the first element".
        stop = b.minimum(stop, b.size(x, axis))
    if start is None:
        start = b.where(is_forward, 0, -1)
    elif is_forward is not True and (start >= -1) is not True:
        # Going backwards from before the first element, ONNX would still take that one.
        stop = b.where(is_forward, stop, b.where(start < -b.size(x, axis), 0, stop))
    return [(start, stop, axis, step)]


def _updated(
    b: Converter, x: OnnxValue, spec: Sequence[OnnxValue], masks: SliceMasks, value: OnnxValue
) -> OnnxValue:
    """Slice the positions of the elements, and scatter to those."""
    shape = b.shape(x)
    positions = b.reshape(b.Range(0, b.Size(x), 1), shape).with_shape(x.shape)
    chosen = _strided(b, positions, spec, masks)
    values = b.reshape(b.Expand(value, b.shape(chosen)), [-1])
    flat = b.ScatterElements(b.reshape(x, [-1]), b.reshape(chosen, [-1]), values)
    return b.reshape(flat, shape).with_shape(x.shape)


def _with_masks(name: str, function: Callable[..., OnnxValue]) -> None:
    @lowers(name)
    def lower(
        b: Converter,
        x: OnnxValue,
        *inputs: OnnxValue,
        begin_mask: int,
        end_mask: int,
        ellipsis_mask: int,
        new_axis_mask: int,
        shrink_axis_mask: int,
    ) -> OnnxValue:
        masks = SliceMasks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
        return function(b, x, inputs[:3], masks, *inputs[3:])


_with_masks("StridedSlice", _strided)
_with_masks("TensorStridedSliceUpdate", _updated)
_with_masks(
    "StridedSliceGrad",
    lambda b, shape, spec, masks, dy: _updated(b, b.zeros(shape, dy.dtype), spec, masks, dy),
)
