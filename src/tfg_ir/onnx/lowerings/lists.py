"""The ops of tensor lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NoReturn, Self

from tfg_ir.analysis.shapes.list_facts import ListShape, list_shape
from tfg_ir.errors import ExportError
from tfg_ir.ir.types import FLOAT32, FLOAT64, INT64, VARIANT
from tfg_ir.ir.values import Value
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import (
    Composite,
    Int,
    Lowered,
    OnnxValue,
    joined,
    parts_of,
    require,
    with_parts,
)
from tfg_ir.onnx.lowerings.complex import Complex
from tfg_ir.onnx.lowerings.indexing import largest
from tfg_ir.onnx.lowerings.list_forms import TensorList, from_items, from_rows, reserved
from tfg_ir.onnx.lowerings.ragged_lists import Ragged, RaggedList, variant_list_lowering
from tfg_ir.onnx.table import Lowering, Operands, lowers


@dataclass(frozen=True, eq=False)
class ComplexList(Composite):
    """A list of real parts, and one of imaginary parts."""

    lists: Sequence[Lowered]

    def parts(self) -> Sequence[OnnxValue]:
        return parts_of(self.lists)

    def with_parts(self, parts: Sequence[OnnxValue]) -> Self:
        return type(self)(with_parts(self.lists, parts))

    def joined(self, other: Composite) -> Self:
        if not isinstance(other, ComplexList):
            raise ExportError("it merges lists of different dtypes")
        return type(self)(joined(self.lists, other.lists))


def _list_op(names: str) -> Callable[[Lowering], Lowering]:
    """Declare a lowering for lists of real tensors, which also serves for complex ones."""

    def declare(lowering: Lowering) -> Lowering:
        @lowers(names, of=Operands.HANDLES)
        def dispatch(b: Converter, *inputs: Any) -> Sequence[Lowered]:
            dtype = b.node.attrs.get("element_dtype")
            if dtype is VARIANT or any(isinstance(x, Ragged | RaggedList) for x in inputs):
                return b.call(variant_list_lowering(b.node.kind.name), inputs)
            is_complex = dtype is not None and dtype.category == "complex"
            if not is_complex and not isinstance(inputs[0], ComplexList):
                return b.call(lowering, inputs)
            halves = (b.call(lowering, [_half(x, i) for x in inputs]) for i in (0, 1))
            return [_whole(*each) for each in zip(b.node.outputs, *halves)]

        return lowering

    return declare


def _half(x: Lowered, index: int) -> Lowered:
    if isinstance(x, ComplexList):
        return x.lists[index]
    return x.parts()[index] if isinstance(x, Complex) else x


def _whole(value: Value, real: Lowered, imag: Lowered) -> Lowered:
    if not isinstance(real, OnnxValue) or not isinstance(imag, OnnxValue):
        return ComplexList([real, imag])
    return Complex(real, imag) if value.dtype and value.dtype.category == "complex" else real


def _known(b: Converter) -> ListShape:
    """Return what is known of the list that the node makes."""
    return list_shape(b.facts, b.node.outputs[0])


def _reserved(b: Converter, spec: OnnxValue, count: Int) -> TensorList:
    dtype = b.node.attrs["element_dtype"]
    if dtype.category == "complex":
        dtype = FLOAT32 if dtype.bits == 64 else FLOAT64
    return reserved(b, _known(b), spec, count, dtype)


def _int(b: Converter, x: OnnxValue) -> Int:
    return b.items(x, 1)[0]


def last_index(b: Converter, indices: OnnxValue) -> Int:
    """Return the largest of the indices, or -1 if there are none."""
    if indices.array is not None:
        return int(indices.array.max(initial=-1))
    return largest(b, indices + 1) - 1


@_list_op("TensorListScatter TensorListScatterV2")
def scatter(
    b: Converter,
    rows: OnnxValue,
    indices: OnnxValue,
    spec: OnnxValue,
    count: OnnxValue | None = None,
) -> TensorList:
    length = b.maximum(last_index(b, indices) + 1, 0 if count is None else _int(b, count))
    return _reserved(b, spec, length).scatter(indices, rows)


@_list_op("TensorListSplit")
def split(b: Converter, x: OnnxValue, spec: OnnxValue, lengths: OnnxValue) -> TensorList:
    known, count = _known(b), b.size(lengths, 0)
    if known.is_uniform and known.element is not None:
        first, *rest = b.sizes(x)
        return from_rows(b, known, spec, b.reshape(x, [count, first // b.maximum(count, 1), *rest]))
    ends = b.CumSum(lengths, 0)

    def item(i: OnnxValue) -> OnnxValue:
        return b.slice(x, 0, b.Gather(ends, i) - b.Gather(lengths, i), b.Gather(ends, i))

    return from_items(b, known, spec, count, item, x.dtype)


@_list_op("TensorListSetItem")
def set_item(
    b: Converter,
    items: TensorList,
    index: OnnxValue,
    item: OnnxValue,
    *,
    resize_if_index_out_of_bounds: bool,
) -> TensorList:
    position = _int(b, index)
    return (items.grown(position) if resize_if_index_out_of_bounds else items).set(position, item)


@_list_op("TensorListPopBack")
def pop_back(b: Converter, items: TensorList, spec: OnnxValue) -> tuple[TensorList, OnnxValue]:
    last = items.length() - 1
    return items.resized(last), items.get(last, spec)


@_list_op("TensorListElementShape")
def element_shape(b: Converter, items: TensorList) -> OnnxValue:
    if items.declared is None:
        raise ExportError("the list may be one of several that declare different shapes")
    return items.declared


@_list_op("TensorListConcat")
def concat(
    b: Converter, items: TensorList, *, element_shape: Sequence[int | None] | None = None
) -> tuple[OnnxValue, OnnxValue]:
    sizes = -1 if element_shape is None else [-1 if n is None else n for n in element_shape]
    return items.concat(b.const(sizes, INT64))


@_list_op("TensorListScatterIntoExistingList")
def scatter_into(
    b: Converter, items: TensorList, rows: OnnxValue, indices: OnnxValue
) -> TensorList:
    return items.grown(last_index(b, indices)).scatter(indices, rows)


_PLAIN: dict[str, Lowering] = {
    "EmptyTensorList": lambda b, spec, limit: _reserved(b, spec, 0),
    "TensorListReserve": lambda b, spec, count: _reserved(b, spec, _int(b, count)),
    "TensorListFromTensor": lambda b, rows, spec: from_rows(b, _known(b), spec, rows),
    "TensorListLength": lambda b, items: b.tensor(items.length()),
    "TensorListGetItem": lambda b, items, index, spec: items.get(index, spec),
    "TensorListPushBack": lambda b, items, item: items.push(item),
    "TensorListResize": lambda b, items, length: items.resized(_int(b, length)),
    "TensorListStack": lambda b, items, spec: items.stack(spec),
    "TensorListGather": lambda b, items, indices, spec: items.stack(spec, indices),
    "TensorListConcatV2": lambda b, items, spec, lengths: items.concat(spec),
}
for _name, _lowering in _PLAIN.items():
    _list_op(_name)(_lowering)


@lowers("TensorArrayV3", of=Operands.HANDLES)
def tensor_array(b: Converter, size: OnnxValue) -> NoReturn:
    raise ExportError(
        "this TensorArray could not be made a tensor list; the pass `functionalize` tells why"
    )


@lowers("AddN", of=Operands.HANDLES)
def add(b: Converter, operands: list[Lowered]) -> TensorList:
    lists = [each for each in operands if isinstance(each, TensorList)]
    require(len(lists) == len(operands), "it is exported for tensors and lists only")
    return reduce(lambda total, each: total.joined(each).add(each), lists)
