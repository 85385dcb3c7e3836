"""`DataType`, `TensorShapeProto` and `TensorProto` as the IR's own objects."""

from __future__ import annotations

import struct

from tfg_ir.errors import FormatError
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import BY_ENUM, STRING, DType, Shape
from tfg_ir.schemas import Message

# dtype -> the field that lists its values, and the struct code of one of them
_VALUE_FIELDS = {
    "float32": ("float_val", "f"),
    "float64": ("double_val", "d"),
    "int32": ("int_val", "i"),
    "int64": ("int64_val", "q"),
    "bool": ("bool_val", "?"),
    "uint8": ("int_val", "B"),
}


def decode_dtype(enum: int) -> DType:
    if enum not in BY_ENUM:
        raise FormatError(f"unknown dtype {enum}")
    return BY_ENUM[enum]


def decode_shape(shape: Message) -> Shape:
    if shape.unknown_rank:
        return None
    return tuple([dim.size if dim.size >= 0 else None for dim in shape.dim])


def decode_tensor(tensor: Message) -> Tensor:
    dtype = decode_dtype(tensor.dtype)
    shape = tuple([dim.size for dim in tensor.tensor_shape.dim])
    if dtype is STRING:
        return Tensor(dtype, shape, tuple(tensor.string_val))
    if tensor.tensor_content:
        return Tensor(dtype, shape, tensor.tensor_content)
    field, code = _VALUE_FIELDS[dtype.name]
    values = getattr(tensor, field)
    return Tensor(dtype, shape, struct.pack(f"<{len(values)}{code}", *values))
