"""Ops that pass on, describe, make or rearrange tensors."""

from __future__ import annotations

import math
from functools import reduce
from itertools import chain, repeat

from tfg_ir.ir.types import INT64, DType
from tfg_ir.messages import counted
from tfg_ir.ops.registry import SCALAR_PLACEHOLDERS_SINCE
from tfg_ir.ops.shapes.facts import MAX_ELEMENTS, Fact
from tfg_ir.ops.shapes.rules import Output, Outputs, fixed, like_input, shape
from tfg_ir.ops.shapes.sizes import (
    UNKNOWN,
    Declared,
    Dims,
    Shape,
    Size,
    Symbol,
    axis_index,
    broadcast,
    declared,
    exact_div,
    inserted,
    insist,
    product,
    replaced,
    require,
    same,
    same_shape,
    total,
    unknown_dims,
)

like_input(
    0,
    "CheckNumerics CheckNumericsV2 DeepCopy DebugIdentity DebugIdentityV2 GuaranteeConst Print",
    "Reverse ReverseV2 ReverseSequence Roll InvertPermutation InplaceAdd InplaceSub InplaceUpdate",
)
fixed((), "LoopCond")
fixed([(UNKNOWN,), (UNKNOWN,)], "ListDiff BroadcastGradientArgs")


@shape(
    "Identity RefIdentity Snapshot StopGradient PreventGradient Switch RefSwitch _SwitchN",
    "Enter RefEnter Exit RefExit NextIteration RefNextIteration",
)
def identity(x: Fact, *_: Fact) -> Fact:
    return x


@shape("IdentityN")
def identity_n(xs: list[Fact]) -> Outputs:
    return list(xs)


@shape("Merge RefMerge")
def merge(xs: list[Fact]) -> Outputs:
    return [reduce(Fact.join, xs), ()]


@shape("Placeholder PlaceholderV2 PlaceholderWithDefault ImmutableConst _ParallelConcatStart")
def placeholder(*_: Fact, shape: Declared) -> Shape:
    return declared(shape)


def placeholder_of_version(fact: Fact, producer: int) -> Fact:
    """Return the fact about a Placeholder as a graph of that version means it."""
    return Fact(fact.dtype) if producer < SCALAR_PLACEHOLDERS_SINCE and fact.shape == () else fact


@shape("EnsureShape")
def ensure_shape(x: Fact, *, shape: Declared) -> Fact:
    return Fact(x.dtype, same_shape(x.shape, declared(shape)), x.elements, x.held)


@shape("Shape")
def shape_of(x: Fact) -> Fact:
    return Fact(INT64, (x.rank,), x.shape)


@shape("ShapeN")
def shape_n(xs: list[Fact]) -> Outputs:
    return [shape_of(x) for x in xs]


@shape("Size")
def size(x: Fact) -> Fact:
    return Fact(INT64, (), [x.size])


@shape("Rank")
def rank(x: Fact) -> Fact:
    return Fact(INT64, (), [x.rank])


@shape("ZerosLike")
def zeros_like(x: Fact) -> Fact:
    return Fact(x.dtype, x.shape, repeat(0, _tracked_count(x.shape)))


@shape("OnesLike")
def ones_like(x: Fact) -> Fact:
    return Fact(x.dtype, x.shape, repeat(1, _tracked_count(x.shape)))


@shape("Fill")
def fill(dims: Fact, value: Fact) -> Fact:
    insist(all(n >= 0 for n in dims.items if isinstance(n, int)), "a size is negative")
    return Fact(value.dtype, dims.items, repeat(value.item, _tracked_count(dims.items)))


def _tracked_count(dims: Shape) -> int:
    count = UNKNOWN if dims is None else product(dims)
    return count if isinstance(count, int) and count <= MAX_ELEMENTS else 0


@shape("Empty")
def empty(dims: Fact) -> Shape:
    return dims.items


@shape("BroadcastTo")
def broadcast_to(x: Fact, dims: Fact) -> Output:
    if x.size == 1:
        return fill(dims, x)
    target, source = dims.items, x.shape or ()
    insist(len(source) <= len(target), "broadcasting cannot lower the rank")
    known = (n if isinstance(n, int) and n > 1 else UNKNOWN for n in source)
    return same_shape(target, (*unknown_dims(len(target) - len(source)), *known))


@shape("BroadcastArgs")
def broadcast_args(a: Fact, b: Fact) -> Output:
    if not (isinstance(a.size, int) and isinstance(b.size, int)):
        return (UNKNOWN,)
    dims = broadcast(a.items, b.items) or ()
    return Fact(a.dtype, (len(dims),), dims)


@shape("Reshape")
def reshape(x: Fact, dims: Fact) -> Fact:
    target = dims.items
    free = [axis for axis, n in enumerate(target) if n is UNKNOWN or n == -1]
    insist(target.count(-1) <= 1, "only one size may be -1")
    insist(all(n >= -1 for n in target if isinstance(n, int)), "a size is below -1")
    _check_element_count(x.shape, target)
    if len(free) == 1 and x.shape is not None:
        others = replaced(target, free[0])
        target = replaced(target, free[0], _missing_size(x.shape, others, target[free[0]] == -1))
    result = declared(target) or ()
    return x.reshaped(result)


def _check_element_count(source: Shape, target: Dims) -> None:
    """Insist that the unknown sizes can be chosen to give both shapes the same count."""
    if source is None:
        return
    have, want = ([n for n in dims if isinstance(n, int) and n >= 0] for dims in (source, target))
    count, wanted = math.prod(have), math.prod(want)
    is_whole, is_all = len(have) == len(source), len(want) == len(target)
    if is_whole and is_all:
        insist(count == wanted, f"{counted(count, 'element')} cannot be reshaped to {wanted:,}")
    elif is_whole and count:
        reason = f"{counted(count, 'element')} cannot be reshaped to a multiple of {wanted:,}"
        insist(wanted and count % wanted == 0, reason)
    elif is_all and count:
        insist(
            wanted % count == 0,
            f"a multiple of {counted(count, 'element')} cannot be reshaped to {wanted:,}",
        )


def _missing_size(source: Dims, others: Dims, is_wildcard: bool) -> Size:
    divisor = product(others)
    if isinstance(divisor, int) and divisor:
        return product(source) // divisor
    if not is_wildcard:
        return UNKNOWN
    # Where the target has a 0, the kernel leaves out the zeros of both shapes. So a size that may
    # be 0 cancels only against itself, and only if no other may be.
    remaining, rest = list(source), []
    for n in others:
        if (n == 0 or isinstance(n, Symbol)) and n in remaining:
            remaining.remove(n)
        else:
            rest.append(n)
    if all(isinstance(n, int) and n for n in (*remaining, *rest)):
        return product(remaining) // product(rest)
    return UNKNOWN


@shape("ExpandDims")
def expand_dims(x: Fact, axis: Fact) -> Output:
    if not axis.is_constant:
        return unknown_dims(x.rank + 1)
    return x.reshaped(inserted(x.dims, axis.integer, 1))


@shape("Squeeze")
def squeeze(x: Fact, *, squeeze_dims: list[int]) -> Fact:
    axes = {axis_index(axis, len(x.dims)) for axis in squeeze_dims}
    if not axes:
        require(all(isinstance(n, int) for n in x.dims))
        axes = {axis for axis, n in enumerate(x.dims) if n == 1}
    same(1, *(x.dims[axis] for axis in axes))
    return x.reshaped(tuple(n for axis, n in enumerate(x.dims) if axis not in axes))


@shape("Transpose ConjugateTranspose")
def transpose(x: Fact, perm: Fact) -> Shape:
    dims = x.ranked(perm.size)
    if len(dims) <= 1:
        return dims
    axes = perm.vector(len(dims))
    return tuple(dims[axis_index(i, len(dims))] if isinstance(i, int) else UNKNOWN for i in axes)


@shape("Pack")
def pack(xs: list[Fact], *, axis: int) -> Output:
    part = same_shape(*(x.shape for x in xs))
    if part is None:
        return None
    return _stacked(xs, inserted(part, axis, len(xs)), axis)


def _stacked(xs: list[Fact], dims: Dims, axis: int) -> Output:
    """Return the fact about joined tensors. Their elements are tracked if no axis before `axis` is
    longer than 1."""
    if _tracked_count(dims) and product(dims[: axis_index(axis, len(dims))]) == 1:
        known = [x for x in xs if x.elements is not None]
        if known and all(isinstance(x.size, int) for x in xs):
            return Fact(known[0].dtype, dims, chain.from_iterable(x.items for x in xs))
    return dims


@shape("ConcatV2")
def concat(xs: list[Fact], axis: Fact) -> Output:
    rank = same(*(x.rank for x in xs))
    if not axis.is_constant:
        return unknown_dims(rank)
    parts, index = [x.ranked(rank) for x in xs], axis.integer
    others = same_shape(*(replaced(part, index) for part in dict.fromkeys(parts))) or ()
    return _stacked(xs, inserted(others, index, total(part[index] for part in parts)), index)


@shape("Concat")
def concat_axis_first(axis: Fact, xs: list[Fact]) -> Output:
    return concat(xs, axis)


@shape("ConcatOffset")
def concat_offset(axis: Fact, shapes: list[Fact]) -> Shape:
    return (same(*(x.size for x in shapes)),)


@shape("Tile")
def tile(x: Fact, multiples: Fact) -> Output:
    dims = x.ranked(multiples.size)
    tiled = tuple(n * times for n, times in zip(dims, multiples.vector(len(dims))))
    if len(dims) == 1 and x.elements and _tracked_count(tiled):
        return Fact(x.dtype, tiled, x.elements * multiples.integer)
    return tiled


def padded(dims: Dims, paddings: Fact, sign: int = 1) -> Dims:
    amounts = paddings.vector(2 * len(dims))
    return tuple(n + sign * (amounts[2 * i] + amounts[2 * i + 1]) for i, n in enumerate(dims))


@shape("Pad PadV2 MirrorPad")
def pad(x: Fact, paddings: Fact, *_: Fact) -> Shape:
    return padded(x.ranked(paddings.dim(0)), paddings)


@shape("MirrorPadGrad")
def mirror_pad_grad(x: Fact, paddings: Fact) -> Shape:
    return padded(x.ranked(paddings.dim(0)), paddings, -1)


def _space_to_batch(dims: Dims, blocks: Dims, paddings: Fact) -> Dims:
    end = 1 + len(blocks)
    space = map(exact_div, padded(dims[1:end], paddings), blocks)
    return (dims[0] * product(blocks), *space, *dims[end:])


def _batch_to_space(dims: Dims, blocks: Dims, crops: Fact) -> Dims:
    end = 1 + len(blocks)
    space = tuple(n * block for n, block in zip(dims[1:end], blocks, strict=True))
    return (exact_div(dims[0], product(blocks)), *padded(space, crops, -1), *dims[end:])


@shape("SpaceToBatchND")
def space_to_batch_nd(x: Fact, blocks: Fact, paddings: Fact) -> Shape:
    if not isinstance(blocks.size, int):
        return unknown_dims(x.rank)
    return _space_to_batch(x.at_least(1 + blocks.size), blocks.items, paddings)


@shape("BatchToSpaceND")
def batch_to_space_nd(x: Fact, blocks: Fact, crops: Fact) -> Shape:
    if not isinstance(blocks.size, int):
        return unknown_dims(x.rank)
    return _batch_to_space(x.at_least(1 + blocks.size), blocks.items, crops)


@shape("SpaceToBatch")
def space_to_batch(x: Fact, paddings: Fact, *, block_size: int) -> Shape:
    return _space_to_batch(x.ranked(4), (block_size, block_size), paddings)


@shape("BatchToSpace")
def batch_to_space(x: Fact, crops: Fact, *, block_size: int) -> Shape:
    return _batch_to_space(x.ranked(4), (block_size, block_size), crops)


@shape("OneHot")
def one_hot(indices: Fact, depth: Fact, on: Fact, off: Fact, *, axis: int) -> Shape:
    return inserted(indices.dims, axis, depth.item)


@shape("Bitcast")
def bitcast(x: Fact, *, T: DType, type: DType) -> Shape:
    if T.itemsize == type.itemsize:
        return x.shape
    return (*x.dims, T.itemsize // type.itemsize) if T.itemsize > type.itemsize else x.dims[:-1]


@shape("Where")
def where(x: Fact) -> Shape:
    return (UNKNOWN, x.rank)


@shape("Unique")
def unique(x: Fact) -> Outputs:
    return [(UNKNOWN,), x.ranked(1)]


@shape("UniqueWithCounts")
def unique_with_counts(x: Fact) -> Outputs:
    return [*unique(x), (UNKNOWN,)]


@shape("UniqueV2")
def unique_along(x: Fact, axis: Fact) -> Outputs:
    if axis.size == 0:
        return unique(x)
    if x.shape is None or not axis.is_constant:
        return [None, (UNKNOWN,)]
    return [replaced(x.shape, axis.integer, UNKNOWN), (x.shape[axis.integer],)]


@shape("UniqueWithCountsV2")
def unique_along_with_counts(x: Fact, axis: Fact) -> Outputs:
    return [*unique_along(x, axis), (UNKNOWN,)]


@shape("UnravelIndex")
def unravel_index(indices: Fact, dims: Fact) -> Shape:
    return (dims.size, *indices.dims)


@shape("LowerBound UpperBound")
def search_sorted(sorted_inputs: Fact, values: Fact) -> Shape:
    return values.ranked(2)
