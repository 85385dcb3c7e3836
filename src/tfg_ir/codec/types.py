"""`DataType` and `TensorShapeProto` as the IR's dtypes and shapes."""

from __future__ import annotations

from functools import lru_cache

from tfg_ir.errors import FormatError
from tfg_ir.ir.types import BY_ENUM, BY_NAME, DType, Shape, TensorType, Type
from tfg_ir.proto import Message
from tfg_ir.proto.wire import delimited, integer


class UnsupportedError(FormatError):
    """A well-formed proto says something that the IR cannot hold, or the reverse."""


def decode_dtype(enum: int) -> DType:
    if enum not in BY_ENUM:
        raise UnsupportedError(f"unknown dtype {enum}")
    return BY_ENUM[enum]


def encode_dtype(type_: Type) -> int:
    """Return the `DataType` of a dtype, or of a tensor type's elements."""
    dtype = type_.dtype if isinstance(type_, TensorType) else type_
    if isinstance(dtype, DType):
        # MLIR has signed integers beside its signless ones, and TensorFlow has one kind.
        known = dtype if dtype.enum else BY_NAME.get(f"{dtype.category}{dtype.bits}")
        if known is not None and known.enum:
            return known.enum
    raise UnsupportedError(f"Converting {dtype.text} to DataType")


def decode_shape(shape: Message) -> Shape:
    if shape.unknown_rank:
        return None
    return tuple([dim.size if dim.size >= 0 else None for dim in shape.dim])


@lru_cache(maxsize=1024)
def encode_shape(shape: Shape) -> bytes:
    if shape is None:
        return integer(3, True)
    sizes = (-1 if size is None else size for size in shape)
    return b"".join([delimited(2, integer(1, size) if size else b"") for size in sizes])
