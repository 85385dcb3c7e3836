"""Quantized tensors, which MLIR has no literal for. Upstream writes their proto's text instead."""

from __future__ import annotations

from tfg_ir.errors import Error
from tfg_ir.ir.attributes import TensorProtoAttr
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import DType, TensorType
from tfg_ir.wire import mangling
from tfg_ir.wire.tensors import encode_tensor, read_tensor, with_content


def is_quantized(dtype: DType) -> bool:
    return dtype.category in ("qint", "quint")


def mangle(tensor: Tensor) -> bytes:
    """A tensor that is stored compactly stays so."""
    encode = encode_tensor if tensor.stored_count < tensor.size else with_content
    return mangling.mangle(tensor.type, b"".join(encode(tensor))).data


def demangle(attribute: TensorProtoAttr) -> Tensor | TensorProtoAttr:
    """The tensor that `mangle` would write in just this way, if there is one."""
    type_ = attribute.type
    if not isinstance(type_, TensorType) or not is_quantized(type_.dtype):
        return attribute
    try:
        tensor = read_tensor(mangling.demangle(attribute)).tensor
        return tensor if tensor.type is type_ and mangle(tensor) == attribute.data else attribute
    except Error:
        return attribute  # the exporter reports what is wrong with it
