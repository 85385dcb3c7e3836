"""Tensors that MLIR has no syntax for, as upstream holds them: the text of a `TensorProto`."""

from __future__ import annotations

from tfg_ir.errors import FormatError
from tfg_ir.ir.attributes import TensorProtoAttr
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import TensorType
from tfg_ir.schemas.fields import Buffer, to_bytes, to_str
from tfg_ir.wire.tensors import with_content

_PREFIX = b"tftensor$"


def mangle(type_: TensorType, proto: Buffer) -> TensorProtoAttr:
    from tfg_ir.schemas.text_printer import format_text

    return TensorProtoAttr(
        type_, _PREFIX + to_bytes(format_text(proto, "TensorProto", one_line=True))
    )


def mangle_tensor(tensor: Tensor) -> TensorProtoAttr:
    """As upstream does it, with every element spelled out."""
    return mangle(tensor.type, b"".join(with_content(tensor)))


def demangle(attribute: TensorProtoAttr) -> bytes:
    """The serialized `TensorProto`."""
    from tfg_ir.schemas.text_parser import parse_text

    if not attribute.data.startswith(_PREFIX):
        raise FormatError(f"a tensor_proto must begin with {_PREFIX.decode()!r}")
    try:
        return parse_text(to_str(attribute.data[len(_PREFIX) :]), "TensorProto")
    except FormatError as error:
        raise FormatError(f"Could not parse TFTensor mangled proto: {error.message}") from None
