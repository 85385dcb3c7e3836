"""How a model is called: its signatures, as plain objects."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tfg_ir.codec.types import decode_shape, encode_shape
from tfg_ir.ir.types import BY_ENUM, DType, Shape
from tfg_ir.proto import Message

DEFAULT_SIGNATURE = "serving_default"
PREDICT_METHOD = "tensorflow/serving/predict"
_SPARSE_PARTS = ("indices", "values", "dense_shape")


class TensorInfo(NamedTuple):
    """An input or an output of a model."""

    name: str
    """The tensor, as `node:0`; empty for a sparse or a composite one."""
    dtype: DType | None
    shape: Shape
    components: tuple[str, ...] = ()
    """The tensors of a composite one; for a sparse one, indices, values and dense shape."""

    @property
    def tensors(self) -> tuple[str, ...]:
        return (self.name,) if self.name else self.components


class Signature(NamedTuple):
    """A `SignatureDef`: the inputs and the outputs of a model, by key."""

    inputs: Mapping[str, TensorInfo]
    outputs: Mapping[str, TensorInfo]
    method: str = PREDICT_METHOD


def decode_signature(signature: Message) -> Signature:
    """Decode a `SignatureDef`, sorting its keys, since a proto's map has no order."""
    inputs, outputs = (
        {key: decode_tensor_info(infos[key]) for key in sorted(infos)}
        for infos in (signature.inputs, signature.outputs)
    )
    return Signature(inputs, outputs, signature.method_name)


def decode_tensor_info(info: Message) -> TensorInfo:
    shape = decode_shape(info.tensor_shape) if info.HasField("tensor_shape") else None
    names = () if info.name else tuple(getattr(*field) for field in name_fields(info))
    return TensorInfo(info.name, BY_ENUM.get(info.dtype), shape, names)


def name_fields(info: Message) -> list[tuple[Message, str]]:
    """Return the fields of a `TensorInfo` message that hold the names of its tensors."""
    encoding = info.WhichOneof("encoding")
    if encoding == "coo_sparse":
        return [(info.coo_sparse, f"{part}_tensor_name") for part in _SPARSE_PARTS]
    if encoding == "composite_tensor":
        return [field for part in info.composite_tensor.components for field in name_fields(part)]
    return [(info, "name")] if encoding else []


def tensor_infos(signature: Message) -> list[Message]:
    return [*signature.inputs.values(), *signature.outputs.values()]


def set_type(info: Message, dtype: DType | None, shape: Shape) -> None:
    """Give a `TensorInfo` message a dtype and a shape."""
    info.dtype = (dtype and dtype.base.enum) or 0
    info.tensor_shape.SetInParent()
    info.tensor_shape.ParseFromString(encode_shape(shape))


def part_names(info: Message) -> list[str]:
    """Return what each tensor of a `TensorInfo` message is called after its key and a slash."""
    encoding = info.WhichOneof("encoding")
    if encoding == "coo_sparse":
        return list(_SPARSE_PARTS)
    return [""] if encoding == "name" else [str(index) for index in range(len(name_fields(info)))]
