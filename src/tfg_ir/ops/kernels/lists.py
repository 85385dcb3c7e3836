"""TensorLists and optionals: Python objects, each in an array of no dimensions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType, Shape, is_compatible
from tfg_ir.messages import counted
from tfg_ir.ops.kernels.array import concatenate, split_by_sizes
from tfg_ir.ops.kernels.checks import (
    min_rank,
    require,
    reserve,
    same_shape,
    scalar,
    valid_shape,
    vector,
)
from tfg_ir.ops.kernels.storage import splat, zero_of
from tfg_ir.ops.kernels.table import Mode, kernel

MAX_LIST_LENGTH = 10_000_000

_T = TypeVar("_T")
_CHUNK = 256
Item: TypeAlias = "Array | None"
"""`None` is an element that was never set."""


class Items:
    """An immutable sequence, in chunks so that a loop that sets each item copies little."""

    def __init__(self, items: Iterable[Item] = ()) -> None:
        flat = tuple(items)
        self._chunks = [flat[start : start + _CHUNK] for start in range(0, len(flat), _CHUNK)]

    def __len__(self) -> int:
        return (len(self._chunks) - 1) * _CHUNK + len(self._chunks[-1]) if self._chunks else 0

    def __getitem__(self, index: int) -> Item:
        require(0 <= index < len(self), f"index {index} is not in a list of {len(self)}")
        return self._chunks[index // _CHUNK][index % _CHUNK]

    def flat(self) -> list[Item]:
        return list(chain.from_iterable(self._chunks))

    def spliced(self, index: int, *new: Item) -> Items:
        """Return a copy with an item replaced, one added at the end, or the last one removed."""
        number, offset = divmod(index, _CHUNK)
        old = self._chunks[number] if number < len(self._chunks) else ()
        chunk = old[:offset] + new + old[offset + 1 :]
        result = Items()
        result._chunks = self._chunks.copy()
        result._chunks[number : number + 1] = [chunk] if chunk else []
        return result


@dataclass(frozen=True, eq=False)
class TensorList:
    dtype: DType
    shape: Shape
    items: Items
    capacity: int = -1


@dataclass(frozen=True, eq=False)
class OptionalValue:
    components: list[Array] | None


def unwrapped(handle: Array, cls: type[_T]) -> _T:
    """Return the object in a variant or resource tensor."""
    held = handle.item() if handle.size == 1 else None
    if not isinstance(held, cls):
        raise EvaluationError(f"the input is not a handle of a {cls.__name__}")
    return held


def _list(handle: Array, dtype: DType | None = None) -> TensorList:
    held = unwrapped(handle, TensorList)
    require(dtype in (None, held.dtype), f"the list holds {held.dtype}, not {dtype}")
    return held


def unset_items(count: int) -> list[Item]:
    require(0 <= count <= MAX_LIST_LENGTH, f"a length of {count} is not in [0, {MAX_LIST_LENGTH}]")
    return [None] * count


def _partial_shape(x: Array) -> Shape:
    if not x.ndim:
        require(x == -1, "a shape that is a scalar must be -1")
        return None
    sizes = vector(x, "the element shape")
    valid_shape(1 if size == -1 else size for size in sizes)
    return tuple(None if size == -1 else size for size in sizes)


def merged_shape(first: Shape, second: Shape) -> Shape:
    if first is None or second is None or first == second:
        return second if first is None else first
    agree = len(first) == len(second) and all(None in p or p[0] == p[1] for p in zip(first, second))
    require(agree, f"the element shapes {first} and {second} differ")
    return tuple(b if a is None else a for a, b in zip(first, second))


def zero_item(shape: Shape, dtype: DType) -> Array:
    if shape is None or None in shape:
        raise EvaluationError(f"an element is not set, and its shape, {shape}, is not known")
    require(dtype.category != "variant", "an element of a list of variants is not set")
    return splat(zero_of(dtype.numpy), (size or 0 for size in shape), dtype.numpy)


def stacked(items: list[Item], shape: Shape, dtype: DType) -> Array:
    """Stack the items. Those that are not set count as zeros."""
    present = [item for item in items if item is not None]
    same_shape(*present)
    if present:
        merged_shape(shape, present[0].shape)
    filler = (
        present[0]
        if len(present) == len(items) > 0
        else zero_item(present[0].shape if present else shape, dtype)
    )
    result = np.empty(reserve((len(items), *filler.shape), filler.dtype), filler.dtype)
    for i, item in enumerate(items):
        result[i, ...] = filler if item is None else item
    return result


def rows_of(x: Array) -> list[Item]:
    return [x[i, ...] for i in range(len(unset_items(len(min_rank(x, 1)))))]


def _fitting(held: TensorList, item: Array) -> Array:
    fits = is_compatible(held.shape, item.shape)
    require(fits, f"an element of shape {list(item.shape)} does not fit a list of {held.shape}")
    return item


@kernel("EmptyTensorList")
def empty_list(shape: Array, capacity: Array, *, element_dtype: DType) -> TensorList:
    return TensorList(element_dtype, _partial_shape(shape), Items(), scalar(capacity, "the limit"))


@kernel("TensorListReserve")
def reserve_list(shape: Array, count: Array, *, element_dtype: DType) -> TensorList:
    items = Items(unset_items(scalar(count, "the length")))
    return TensorList(element_dtype, _partial_shape(shape), items)


@kernel("TensorListFromTensor", mode=Mode.VIEW)
def from_tensor(x: Array, shape: Array, *, element_dtype: DType) -> TensorList:
    items = Items(rows_of(x))
    merged_shape(_partial_shape(shape), x.shape[1:])
    return TensorList(element_dtype, _partial_shape(shape), items)


@kernel("TensorListSplit")
def split(x: Array, shape: Array, lengths: Array, *, element_dtype: DType) -> TensorList:
    declared = _partial_shape(shape)
    merged_shape(declared, (None, *min_rank(x, 1).shape[1:]))
    items = Items(split_by_sizes(x, vector(lengths, "the lengths"), 0))
    return TensorList(element_dtype, declared, items)


@kernel("TensorListLength")
def length(handle: Array) -> int:
    return len(_list(handle).items)


@kernel("TensorListElementShape")
def element_shape(handle: Array) -> Array:
    shape = _list(handle).shape
    return np.array(-1 if shape is None else [-1 if n is None else n for n in shape], np.int64)


@kernel("TensorListResize")
def resize(handle: Array, size: Array) -> TensorList:
    held, count = _list(handle), scalar(size, "the size")
    return replace(held, items=Items((held.items.flat() + unset_items(count))[:count]))


@kernel("TensorListPushBack")
def push_back(handle: Array, item: Array, *, element_dtype: DType) -> TensorList:
    held = _list(handle, element_dtype)
    count = len(held.items)
    require(held.capacity == -1 or count < held.capacity, "the list is full")
    return replace(held, items=held.items.spliced(count, _fitting(held, item)))


@kernel("TensorListPopBack")
def pop_back(handle: Array, shape: Array, *, element_dtype: DType) -> tuple[TensorList, Array]:
    held = _list(handle, element_dtype)
    last = len(held.items) - 1
    item = get_item(handle, np.array(last), shape, element_dtype=element_dtype)
    return replace(held, items=held.items.spliced(last)), item


@kernel("TensorListGetItem")
def get_item(handle: Array, index: Array, shape: Array, *, element_dtype: DType) -> Array:
    held = _list(handle, element_dtype)
    item = held.items[scalar(index, "the index")]
    if item is not None:
        return item
    known = merged_shape(held.shape, _partial_shape(shape))
    if known is None or None in known:
        for other in held.items.flat():
            known = known if other is None else merged_shape(known, other.shape)
    return zero_item(known, element_dtype)


@kernel("TensorListSetItem")
def set_item(
    handle: Array,
    index: Array,
    item: Array,
    *,
    element_dtype: DType,
    resize_if_index_out_of_bounds: bool,
) -> TensorList:
    held, position = _list(handle, element_dtype), scalar(index, "the index")
    items = held.items
    if resize_if_index_out_of_bounds and position > len(items):
        items = Items(items.flat() + unset_items(position - len(items)))
    fits = 0 <= position < len(items) + resize_if_index_out_of_bounds
    require(fits, f"index {position} is not in a list of {len(items)}")
    return replace(held, items=items.spliced(position, _fitting(held, item)))


@kernel("TensorListStack")
def stack(handle: Array, shape: Array, *, element_dtype: DType, num_elements: int) -> Array:
    held = _list(handle, element_dtype)
    require(
        num_elements in (-1, len(held.items)), f"the list has {counted(len(held.items), 'element')}"
    )
    return stacked(held.items.flat(), merged_shape(held.shape, _partial_shape(shape)), held.dtype)


@kernel("TensorListGather")
def gather(handle: Array, indices: Array, shape: Array, *, element_dtype: DType) -> Array:
    held = _list(handle, element_dtype)
    items = [held.items[index] for index in vector(indices, "the indices")]
    return stacked(items, merged_shape(held.shape, _partial_shape(shape)), held.dtype)


@kernel("TensorListScatterIntoExistingList")
def scatter_into(handle: Array, x: Array, indices: Array, *, element_dtype: DType) -> TensorList:
    held, rows = _list(handle, element_dtype), rows_of(x)
    positions = vector(indices, "the indices", len(rows))
    require(min(positions, default=0) >= 0, "an index is negative")
    items = held.items.flat()
    items += unset_items(max(positions, default=-1) + 1)[len(items) :]
    for position, row in zip(positions, rows):
        items[position] = row
    return replace(held, items=Items(items))


@kernel("TensorListScatter", "TensorListScatterV2")
def scatter(
    x: Array, indices: Array, shape: Array, count: Array | None = None, *, element_dtype: DType
) -> TensorList:
    size = -1 if count is None else scalar(count, "the length")
    require(size == -1 or (indices < size).all(), f"an index is not in a list of {size}")
    items = Items(unset_items(0 if size == -1 else size))
    start = np.asarray(TensorList(element_dtype, _partial_shape(shape), items))
    return scatter_into(start, x, indices, element_dtype=element_dtype)


def concatenated(items: list[Item], shape: Shape, dtype: DType) -> tuple[Array, Array]:
    """Return the items joined, and the length of each. `shape` leaves out their first axis."""
    present = [item for item in items if item is not None]
    require(len(present) == len(items), "joining elements that are not set is not supported")
    if not present:
        return zero_item(None if shape is None else (0, *shape), dtype), np.zeros(0, np.int64)
    joined = concatenate(present, 0)
    merged_shape(shape, joined.shape[1:])
    return joined, np.array([len(item) for item in present])


@kernel("TensorListConcatV2")
def concat(handle: Array, shape: Array, _: Array, *, element_dtype: DType) -> tuple[Array, Array]:
    held = _list(handle, element_dtype)
    known = merged_shape(held.shape, _partial_shape(shape))
    return concatenated(held.items.flat(), known and known[1:], held.dtype)


@kernel("TensorListConcat")
def concat_by_attribute(
    handle: Array, *, element_dtype: DType, element_shape: Shape
) -> tuple[Array, Array]:
    held = _list(handle, element_dtype)
    known = merged_shape(held.shape and held.shape[1:], element_shape and element_shape[1:])
    return concatenated(held.items.flat(), known, held.dtype)


@kernel("OptionalNone", "OptionalFromValue")
def optional(components: list[Array] | None = None) -> OptionalValue:
    return OptionalValue(components)


@kernel("OptionalHasValue")
def has_value(handle: Array) -> bool:
    return unwrapped(handle, OptionalValue).components is not None


@kernel("OptionalGetValue")
def get_value(handle: Array, *, output_types: list[DType]) -> Any:
    components = unwrapped(handle, OptionalValue).components or []
    fits = [x.dtype for x in components] == [dtype.numpy for dtype in output_types]
    require(fits, "the optional has no value of these dtypes")
    return components
