"""TensorFlow 1's TensorArrays and stacks, which its loops write in place."""

from __future__ import annotations

from dataclasses import dataclass, field

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType, Shape
from tfg_ir.ops.kernels import lists
from tfg_ir.ops.kernels.array import split_by_sizes
from tfg_ir.ops.kernels.checks import min_rank, require, scalar, vector
from tfg_ir.ops.kernels.lists import Item, unwrapped
from tfg_ir.runtime.state import Node, Resource, stateful


@dataclass(eq=False)
class TensorArray(Resource):
    dtype: DType
    shape: Shape
    items: list[Item]
    can_grow: bool
    clears_on_read: bool
    has_equal_shapes: bool
    cleared: set[int] = field(default_factory=set)

    def read(self, index: int, dtype: DType) -> Array:
        require(dtype is self.dtype, f"the array holds {self.dtype.name}, not {dtype.name}")
        require(0 <= index < len(self.items), f"index {index} is not in [0, {len(self.items)})")
        require(index not in self.cleared, f"element {index} was cleared when it was first read")
        item = self.items[index]
        if self.clears_on_read:
            self.items[index] = None
            self.cleared.add(index)
        return lists.zero_item(self.shape, dtype) if item is None else item

    def write(self, index: int, item: Array) -> None:
        require(item.dtype == self.dtype.numpy, f"the array holds {self.dtype}, not {item.dtype}")
        if self.can_grow and len(self.items) <= index < lists.MAX_LIST_LENGTH:
            self.items += lists.unset_items(index + 1 - len(self.items))
        require(0 <= index < len(self.items), f"index {index} is not in [0, {len(self.items)})")
        is_free = self.items[index] is None and index not in self.cleared
        require(is_free, f"element {index} was already written")
        merged = lists.merged_shape(self.shape, item.shape)
        self.shape = merged if self.has_equal_shapes else self.shape
        self.items[index] = item


@stateful("TensorArrayV3")
def create(
    node: Node,
    size: Array,
    *,
    dtype: DType,
    element_shape: Shape,
    dynamic_size: bool,
    clear_after_read: bool,
    identical_element_shapes: bool,
) -> tuple[TensorArray, float]:
    items = lists.unset_items(scalar(size, "the size"))
    options = dynamic_size, clear_after_read, identical_element_shapes
    return TensorArray(dtype, element_shape, items, *options), 0.0


@stateful("TensorArrayReadV3")
def read(node: Node, handle: Array, index: Array, flow: Array, *, dtype: DType) -> Array:
    return unwrapped(handle, TensorArray).read(scalar(index, "the index"), dtype)


@stateful("TensorArrayWriteV3")
def write(node: Node, handle: Array, index: Array, item: Array, flow: Array) -> Array:
    unwrapped(handle, TensorArray).write(scalar(index, "the index"), item)
    return flow


@stateful("TensorArraySizeV3")
def size(node: Node, handle: Array, flow: Array) -> int:
    return len(unwrapped(handle, TensorArray).items)


@stateful("TensorArrayGatherV3")
def gather(
    node: Node, handle: Array, indices: Array, flow: Array, *, dtype: DType, element_shape: Shape
) -> Array:
    array = unwrapped(handle, TensorArray)
    array.shape = lists.merged_shape(array.shape, element_shape)
    items: list[Item] = [array.read(index, dtype) for index in vector(indices, "the indices")]
    return lists.stacked(items, array.shape, dtype)


@stateful("TensorArrayScatterV3")
def scatter(node: Node, handle: Array, indices: Array, value: Array, flow: Array) -> Array:
    array = unwrapped(handle, TensorArray)
    for row, index in enumerate(vector(indices, "the indices", len(min_rank(value, 1)))):
        array.write(index, value[row, ...])
    return flow


@stateful("TensorArrayConcatV3")
def concat(
    node: Node, handle: Array, flow: Array, *, dtype: DType, element_shape_except0: Shape
) -> tuple[Array, Array]:
    array = unwrapped(handle, TensorArray)
    items: list[Item] = [array.read(index, dtype) for index in range(len(array.items))]
    return lists.concatenated(items, element_shape_except0, dtype)


@stateful("TensorArraySplitV3")
def split(node: Node, handle: Array, value: Array, lengths: Array, flow: Array) -> Array:
    array, sizes = unwrapped(handle, TensorArray), vector(lengths, "the lengths")
    require(
        array.can_grow or len(sizes) == len(array.items), "there must be a length for each element"
    )
    for index, part in enumerate(split_by_sizes(min_rank(value, 1), sizes, 0)):
        array.write(index, part)
    return flow


@stateful("TensorArrayCloseV3")
def close(node: Node, handle: Array) -> None:
    unwrapped(handle, TensorArray).items.clear()


@dataclass(eq=False)
class Stack(Resource):
    capacity: int
    items: list[Array] = field(default_factory=list)


@stateful("StackV2")
def create_stack(node: Node, max_size: Array) -> Stack:
    return Stack(scalar(max_size, "the size"))


@stateful("StackPushV2")
def push(node: Node, handle: Array, item: Array) -> Array:
    stack = unwrapped(handle, Stack)
    require(not 0 <= stack.capacity <= len(stack.items), "the stack is full")
    stack.items.append(item)
    return item


@stateful("StackPopV2")
def pop(node: Node, handle: Array, *, elem_type: DType) -> Array:
    items = unwrapped(handle, Stack).items
    require(items and items[-1].dtype == elem_type.numpy, f"there is no {elem_type.name} to pop")
    return items.pop()
