"""Quantized tensors, which MLIR has no literal for. Upstream writes their proto's text instead."""

from __future__ import annotations

import codecs
import re
import struct

from tfg_ir.ir.attributes import TensorProtoAttr
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import DType, TensorType
from tfg_ir.text.literals import MAX_RANK

_CODES = {"qint8": "b", "quint8": "B", "qint16": "h", "quint16": "H", "qint32": "i"}
_ESCAPES = {code: f"\\{code:03o}" for code in range(256) if not 32 <= code < 127}
_ESCAPES.update({ord(raw): "\\" + letter for raw, letter in zip("\n\r\t\"'\\", "nrt\"'\\")})
_VALUES = re.compile(
    rb' tensor_content: "((?:[^"\\]++|\\[0-3][0-7]{2}|\\[nrt"\'\\])*+)"'
    rb"|((?: int_val: -?[0-9]{1,10})*+)"
)


def is_quantized(dtype: DType) -> bool:
    return dtype.name in _CODES


def _heading(dtype: DType, shape: tuple[int | None, ...]) -> str:
    sizes = "".join(f"dim {{ size: {size} }} " if size else "dim { } " for size in shape)
    return f"tftensor$dtype: DT_{dtype.name.upper()} tensor_shape {{ {sizes}}}"


def mangle(tensor: Tensor) -> bytes:
    data, count = tensor.data, tensor.stored_count
    assert not isinstance(data, tuple)
    text = _heading(tensor.dtype, tensor.shape)
    if count < tensor.size:
        values = struct.unpack(f"<{count}{_CODES[tensor.dtype.name]}", data)
        text += "".join(f" int_val: {value}" for value in values)
    elif count:
        text += f' tensor_content: "{str(data, "latin-1").translate(_ESCAPES)}"'
    return text.encode()


def demangle(attribute: TensorProtoAttr) -> Tensor | TensorProtoAttr:
    """The tensor that `mangle` would write in just this way, if there is one."""
    type_ = attribute.type
    if not isinstance(type_, TensorType) or not is_quantized(type_.dtype) or type_.shape is None:
        return attribute
    dtype, shape = type_.dtype, tuple(size for size in type_.shape if size is not None)
    found = _VALUES.fullmatch(attribute.data, len(_heading(dtype, shape)))
    if not found or shape != type_.shape or len(shape) > MAX_RANK:
        return attribute
    try:
        if found[1] is not None:
            data = codecs.decode(found[1], "unicode_escape").encode("latin-1")
        else:
            values = [int(value) for value in found[2].split()[1::2]]
            data = struct.pack(f"<{len(values)}{_CODES[dtype.name]}", *values)
        tensor = Tensor(dtype, shape, data)
        fits = len(data) % dtype.itemsize == 0 and tensor.stored_count <= tensor.size
        return tensor if fits and mangle(tensor) == attribute.data else attribute
    except struct.error:
        return attribute
