"""Constants, shapes, and ops that only rearrange elements."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import INT64, DType
from tfg_ir.onnx.builder import END
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, Lowered, OnnxValue, require
from tfg_ir.onnx.opset import stored_dtype
from tfg_ir.onnx.table import Operands, family, lowers
from tfg_ir.ops.traits import ops_with

_MAX_SPELLED_SPLAT_BYTES = 2**20


@lowers("Const")
def const(b: Converter, *, value: Array, dtype: DType) -> OnnxValue:
    if value.nbytes > _MAX_SPELLED_SPLAT_BYTES and not any(value.strides):
        return b.full(value.shape, b.const(value.flat[0], dtype), dtype)
    return b.const(value, dtype)


@lowers(*ops_with(Trait.FORWARDS), "PlaceholderWithDefault EnsureShape DeepCopy", of=Operands.ANY)
def identity(b: Converter, x: Lowered) -> Lowered:
    return x


@lowers("IdentityN", of=Operands.ANY)
def identities(b: Converter, inputs: Sequence[Lowered]) -> list[Lowered]:
    return list(inputs)


# Shapes

family(
    Shape=lambda b, x: b.shape(x),
    ShapeN=lambda b, inputs: [b.shape(x) for x in inputs],
    Size=lambda b, x: b.Size(x),
    Rank=lambda b, x: b.Size(b.shape(x)),
)


def _aligned(b: Converter, first: OnnxValue, second: OnnxValue) -> list[OnnxValue]:
    """Return two shapes with ones before the shorter."""
    length = b.Max(b.Size(first), b.Size(second))
    return [b.Pad(x, [length - b.Size(x), 0], 1) for x in (first, second)]


@lowers("BroadcastArgs")
def broadcast_args(b: Converter, first: OnnxValue, second: OnnxValue) -> OnnxValue:
    first, second = _aligned(b, first, second)
    return b.Where(b.Equal(first, 1), second, first)


@lowers("BroadcastGradientArgs")
def broadcast_gradient_args(b: Converter, first: OnnxValue, second: OnnxValue) -> list[OnnxValue]:
    left, right = _aligned(b, first, second)
    differences = b.Size(b.NonZero(~b.Equal(left, right)))
    differ = (differences > 0) | ~b.Equal(b.Size(first), b.Size(second))
    return [b.Reshape(b.NonZero(b.Equal(x, 1) & differ), [-1]) for x in (left, right)]


# New tensors


@lowers("Fill")
def fill(b: Converter, dims: OnnxValue, value: OnnxValue) -> OnnxValue:
    return b.full(dims if dims.shape else b.reshape(dims, [-1]), b.reshape(value, []), value.dtype)


family(
    ZerosLike=lambda b, x: b.zeros(b.shape(x), x.dtype),
    OnesLike=lambda b, x: b.full(b.shape(x), 1, x.dtype),
    BroadcastTo=lambda b, x, shape: b.Expand(x, shape),
)


@lowers("Empty")
def empty(b: Converter, shape: OnnxValue, *, dtype: DType) -> OnnxValue:
    return b.zeros(shape, dtype)


@lowers("Range")
def range_(b: Converter, start: OnnxValue, limit: OnnxValue, delta: OnnxValue) -> OnnxValue:
    start, limit, delta = (b.reshape(x, []) for x in (start, limit, delta))
    if not start.dtype.is_float:
        return b.Range(start, limit, delta)
    # ONNX's Range adds up its steps, and so its errors.
    count = b.cast(b.Ceil(b.Abs((limit - start) / delta)), INT64)
    return start + b.cast(b.Range(0, count, 1), start.dtype) * delta


@lowers("LinSpace")
def linspace(b: Converter, start: OnnxValue, stop: OnnxValue, count: OnnxValue) -> OnnxValue:
    last = b.Max(count - 1, 1)
    steps = b.Range(0, count, 1)
    spaced = start + b.cast(steps, start.dtype) * ((stop - start) / b.cast(last, start.dtype))
    return b.Where(b.Equal(steps, last), stop, spaced)


# Reshaping


def _input_of(x: OnnxValue, op: str, index: int = 0) -> OnnxValue | None:
    """Return an input of the node that made `x`, if that is of this op."""
    inputs = x.node.inputs if x.node is not None and x.node.op == op else ()
    return inputs[index] if index < len(inputs) else None


@lowers("Reshape")
def reshape(b: Converter, x: OnnxValue, shape: OnnxValue) -> OnnxValue:
    flattened = _input_of(x, "Flatten")
    rest = () if flattened is None else (flattened.static_shape or ())[1:]
    if flattened is not None and rest and all(rest) and rest == (b.expected() or ())[1:]:
        return flattened
    if shape.array is not None:
        return b.reshape(x, b.items(shape))
    wanted, old = b.expected(), x.shape or ()
    if wanted is not None and 0 not in wanted:
        # To ONNX, 0 means the size that the axis has already.
        sizes = [
            n if isinstance(n, int) else 0 if old[i : i + 1] == (n,) else -1
            for i, n in enumerate(wanted)
        ]
        if sizes == [0, -1]:
            return b.Flatten(x)
        # With an empty batch, -1 could be any size.
        is_safe = 0 not in sizes or -1 in (shape.elements or ())
        if -1 not in sizes or (sizes.count(-1) == 1 and is_safe):
            return b.Reshape(x, sizes)
    return b.reshape(x, shape if shape.shape else b.reshape(shape, [-1]))


@lowers("ExpandDims")
def expand_dims(b: Converter, x: OnnxValue, axis: OnnxValue) -> OnnxValue:
    source, squeezed = _input_of(x, "Squeeze"), _input_of(x, "Squeeze", 1)
    removed = None if squeezed is None or squeezed.array is None else b.items(squeezed)
    if source is not None and axis.array is not None and removed == b.items(axis):
        return source
    y = b.Unsqueeze(x, b.reshape(axis, [1]))
    return y.with_shape([None] * (x.rank + 1)) if y.shape is None and x.shape is not None else y


@lowers("Squeeze")
def squeeze(b: Converter, x: OnnxValue, *, squeeze_dims: list[int]) -> OnnxValue:
    if not squeeze_dims:
        return x if x.shape == () else b.Squeeze(x)
    return b.Squeeze(x, sorted({axis % x.rank if x.shape else axis for axis in squeeze_dims}))


@lowers("Transpose ConjugateTranspose")
def transpose(b: Converter, x: OnnxValue, order: OnnxValue) -> OnnxValue:
    axes = b.ints(order, "the permutation")
    return b.transpose(x, [axis % len(axes) for axis in axes])


@lowers("Bitcast")
def bitcast(b: Converter, x: OnnxValue, *, type: DType) -> OnnxValue:
    dtype = stored_dtype(type)
    is_plain = x.dtype.is_integer and dtype.is_integer and x.dtype.bits == dtype.bits
    require(is_plain or dtype is x.dtype, "ONNX can bitcast only between integers of one width")
    return b.cast(x, dtype)


# Reordering


@lowers("InvertPermutation")
def invert_permutation(b: Converter, x: OnnxValue) -> OnnxValue:
    return b.ScatterElements(x, x, b.cast(b.Range(0, b.size(x, 0), 1), x.dtype))


def reversed_along(b: Converter, x: OnnxValue, axes: Sequence[Int]) -> OnnxValue:
    count = len(axes)
    if not count:
        return x
    return b.Slice(x, [-1] * count, [-END] * count, axes, [-1] * count).with_shape(x.shape)


family(ReverseV2=lambda b, x, axes: reversed_along(b, x, b.items(axes)))


@lowers("Reverse")
def reverse(b: Converter, x: OnnxValue, dims: OnnxValue) -> OnnxValue:
    return reversed_along(b, x, [i for i, is_on in enumerate(b.ints(dims, "the axes")) if is_on])


@lowers("ReverseSequence")
def reverse_sequence(
    b: Converter, x: OnnxValue, lengths: OnnxValue, *, seq_dim: int, batch_dim: int
) -> OnnxValue:
    if {seq_dim, batch_dim} == {0, 1}:
        return b.ReverseSequence(x, lengths, batch_axis=batch_dim, time_axis=seq_dim)
    order = [seq_dim, batch_dim, *(i for i in range(x.rank) if i not in (seq_dim, batch_dim))]
    y = b.ReverseSequence(b.transpose(x, order), lengths, batch_axis=1, time_axis=0)
    return b.transpose(y, [order.index(axis) for axis in range(x.rank)])


@lowers("Roll")
def roll(b: Converter, x: OnnxValue, shifts: OnnxValue, axes: OnnxValue) -> OnnxValue:
    for shift, axis in zip(b.items(shifts), b.ints(axes, "the axes")):
        size = b.size(x, axis)
        cut = size - shift % b.maximum(size, 1)
        parts = b.slice(x, axis, cut), b.slice(x, axis, 0, cut)
        x = b.Concat(*parts, axis=axis).with_shape(x.shape)
    return x


# Joining and splitting


def concatenated(b: Converter, parts: Sequence[OnnxValue], axis: int) -> OnnxValue:
    return parts[0] if len(parts) == 1 else b.Concat(*parts, axis=axis)


family(
    ConcatV2=lambda b, parts, axis: concatenated(b, parts, b.axis(axis)),
    Concat=lambda b, axis, parts: concatenated(b, parts, b.axis(axis)),
)


@lowers("ConcatOffset")
def concat_offset(b: Converter, axis: OnnxValue, shapes: list[OnnxValue]) -> list[OnnxValue]:
    rank = b.size(shapes[0], 0)
    is_along = b.Equal(b.Range(0, rank, 1), b.cast(axis, INT64) % rank)
    totals = accumulate(shapes[:-1], initial=b.zeros([rank], shapes[0].dtype))
    return [b.Where(is_along, total, 0) for total in totals]


family(ParallelConcat=lambda b, parts: concatenated(b, parts, 0))


@lowers("Pack")
def pack(b: Converter, parts: list[OnnxValue], *, axis: int) -> OnnxValue:
    if all(x.shape == () for x in parts):
        return b.tensor(parts)
    return concatenated(b, [b.Unsqueeze(x, [axis]) for x in parts], axis)


@lowers("Unpack")
def unpack(b: Converter, x: OnnxValue, *, num: int, axis: int) -> list[OnnxValue]:
    return [b.Gather(x, index, axis=axis) for index in range(num)]


@lowers("Split")
def split(b: Converter, axis: OnnxValue, x: OnnxValue, *, num_split: int) -> list[OnnxValue]:
    along = b.axis(axis)
    return split_into(b, x, [b.size(x, along) // num_split] * num_split, along)


@lowers("SplitV")
def split_v(
    b: Converter, x: OnnxValue, sizes: OnnxValue, axis: OnnxValue, *, num_split: int
) -> list[OnnxValue]:
    along, given = b.axis(axis), b.items(sizes, num_split)
    rest = b.size(x, along) - sum(given) - 1
    resolved = [b.where(n < 0, rest, n) for n in given]
    return split_into(b, x, resolved, along)


def split_into(b: Converter, x: OnnxValue, sizes: Sequence[Int], axis: int) -> list[OnnxValue]:
    return [x] if len(sizes) == 1 else b.op_outputs("Split", len(sizes), x, sizes, axis=axis)


@lowers("Tile")
def tile(b: Converter, x: OnnxValue, multiples: OnnxValue) -> OnnxValue:
    return x if x.shape == () else b.Tile(x, multiples)


# Padding


def _pads(b: Converter, paddings: OnnxValue) -> OnnxValue:
    """Return TensorFlow's pair for each axis as ONNX's list: all the starts, then all the ends."""
    return b.reshape(b.Transpose(b.cast(paddings, INT64), perm=[1, 0]), [-1])


@lowers("Pad PadV2")
def pad(
    b: Converter, x: OnnxValue, paddings: OnnxValue, value: OnnxValue | None = None
) -> OnnxValue:
    return x if x.shape == () else b.Pad(x, _pads(b, paddings), value)


@lowers("MirrorPad")
def mirror_pad(b: Converter, x: OnnxValue, paddings: OnnxValue, *, mode: str) -> OnnxValue:
    if x.shape == ():
        return x
    if mode == "REFLECT":
        return b.Pad(x, _pads(b, paddings), mode="reflect")
    if paddings.array is not None and paddings.array.max() <= 1:
        return b.Pad(x, _pads(b, paddings), mode="edge")
    amounts = b.items(paddings, None if x.shape is None else 2 * x.rank)
    for axis, (before, after) in enumerate(zip(amounts[::2], amounts[1::2])):
        if (before, after) != (0, 0):
            size = b.size(x, axis)
            edges = b.slice(x, axis, 0, before), b.slice(x, axis, size - after)
            first, last = (reversed_along(b, edge, [axis]) for edge in edges)
            x = b.Concat(first, x, last, axis=axis)
    return x
