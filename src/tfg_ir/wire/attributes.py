"""`AttrValue` and `FullTypeDef` as attributes."""

from __future__ import annotations

from collections.abc import Callable

from tfg_ir.errors import FormatError
from tfg_ir.ir.attributes import (
    ArrayAttr,
    Attribute,
    BoolAttr,
    DictAttr,
    FloatAttr,
    FullTypeAttr,
    FuncAttr,
    IntAttr,
    PlaceholderAttr,
    ShapeAttr,
    StringAttr,
    TypeAttr,
    UnitAttr,
)
from tfg_ir.schemas import Message
from tfg_ir.wire.tensors import decode_dtype, decode_shape, decode_tensor


def _decode_func(func: Message) -> FuncAttr:
    entries = {name: decode_attribute(func.attr[name]) for name in sorted(func.attr)}
    return FuncAttr(func.name, DictAttr(entries))


_DECODERS: dict[str, Callable[[Message], Attribute]] = {
    "i": IntAttr,
    "s": StringAttr,
    "f": FloatAttr,
    "b": BoolAttr,
    "type": lambda enum: TypeAttr(decode_dtype(enum)),
    "shape": lambda shape: ShapeAttr(decode_shape(shape)),
    "tensor": decode_tensor,
    "func": _decode_func,
}


def decode_attribute(value: Message) -> Attribute:
    case = value.WhichOneof("value")
    if case is None:
        return UnitAttr()
    if case == "placeholder":
        return PlaceholderAttr(value.placeholder)
    if case == "list":
        lists = value.list
        return ArrayAttr(
            [decode(x) for name, decode in _DECODERS.items() for x in getattr(lists, name)]
        )
    if case not in _DECODERS:
        raise FormatError(f"unknown kind of attribute {case!r}")
    return _DECODERS[case](getattr(value, case))


def decode_full_type(full_type: Message) -> FullTypeAttr:
    case = full_type.WhichOneof("attr")
    payload = None if case is None else _DECODERS[case](getattr(full_type, case))
    return FullTypeAttr(full_type.type_id, map(decode_full_type, full_type.args), payload)
