"""The text of tensors. Large ones are streamed, never held."""

from __future__ import annotations

import binascii
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from tfg_ir.codec.mangling import is_quantized, mangle_tensor, needs_mangling
from tfg_ir.ir.attributes import Attribute, TensorProtoAttr
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import BOOL, FLOAT32, FLOAT64, DType, TensorType
from tfg_ir.proto.wire import Buffer
from tfg_ir.text.floats import FORMATS, format_float
from tfg_ir.text.strings import quote

MAX_LISTED = 100
"""Tensors with more elements are written in hex."""

_BULK_ELEMENTS = 8192
_BULK_BYTES = 40 << 20
_LARGE_BYTES = 2048
_CHUNK_BYTES = 1 << 16


def is_large(tensor: Tensor | TensorProtoAttr) -> bool:
    if isinstance(tensor, TensorProtoAttr):
        return len(tensor.data) > _LARGE_BYTES
    if tensor.size > MAX_LISTED and not tensor.is_splat:
        return True
    is_spelled_out = not tensor.dtype.bits or is_quantized(tensor.dtype)
    return is_spelled_out and tensor.stored_bytes > _LARGE_BYTES


def format_element(bits: int, dtype: DType) -> str:
    if dtype.is_float:
        return format_float(bits & (1 << dtype.bits) - 1, FORMATS[dtype.base.text])
    if dtype.category == "complex":
        half = FLOAT32 if dtype.bits == 64 else FLOAT64
        return f"({format_element(bits, half)},{format_element(bits >> half.bits, half)})"
    if dtype.base is BOOL:
        return "true" if bits else "false"
    span = 1 << dtype.bits
    bits %= span
    return str(bits - span if dtype.category != "uint" and bits >= span // 2 else bits)


def nest(items: Sequence[str], shape: tuple[int, ...]) -> str:
    for size in reversed(shape):
        items = [f"[{', '.join(items[i : i + size])}]" for i in range(0, len(items), size)]
    return items[0]


def format_in_bulk(attributes: Iterable[Attribute | None]) -> dict[int, str]:
    """Return the text of the small float32 tensors by `id`, if there are enough to repay NumPy."""
    by_shape: dict[tuple[int, ...], dict[int, Buffer]] = {}
    for tensor in attributes:
        if (
            isinstance(tensor, Tensor)
            and tensor.dtype is FLOAT32
            and not isinstance(data := tensor.data, tuple)
            and 4 < len(data) == 4 * math.prod(tensor.shape) <= 4 * MAX_LISTED
            and not tensor.is_splat
        ):
            by_shape.setdefault(tensor.shape, {})[id(tensor)] = data
    elements = b"".join([data for alike in by_shape.values() for data in alike.values()])
    if len(elements) < 4 * _BULK_ELEMENTS:
        return {}
    from tfg_ir.text.bulk_floats import format_lists

    sizes: list[int] = []
    for shape, alike in by_shape.items():
        sizes += [shape[-1]] * (math.prod(shape[:-1]) * len(alike))
    lists, texts, end = tuple(format_lists(elements, sizes)), {}, 0
    for shape, alike in by_shape.items():
        count = math.prod(shape[:-1])
        template = (
            f"dense<{nest(['[%s]'] * count, shape[:-1])}> : {TensorType(FLOAT32, shape).text}"
        )
        for key in alike:
            start, end = end, end + count
            texts[key] = template % lists[start:end]
    return texts


def plain_hex(data: Buffer) -> bytes:
    return binascii.b2a_hex(data).upper()


def hex_encoder(tensors: Iterable[Tensor | TensorProtoAttr]) -> Callable[[Buffer], bytes]:
    """Return the quickest way to write these tensors' bytes in hex, with NumPy's import counted."""
    if sum(len(tensor.data) for tensor in tensors) < _BULK_BYTES:
        return plain_hex
    import numpy as np

    digits = np.frombuffer(plain_hex(np.arange(2**16, dtype=np.uint16).tobytes()), np.uint32)

    def table_hex(data: Buffer) -> bytes:
        if len(data) % 2:
            return plain_hex(data)
        return digits.take(np.frombuffer(data, np.uint16), mode="wrap").tobytes()

    return table_hex


def tensor_chunks(
    tensor: Tensor | TensorProtoAttr, to_hex: Callable[[Buffer], bytes] = plain_hex
) -> Iterator[bytes]:
    """Yield all of its text but the type."""
    if isinstance(tensor, TensorProtoAttr) or needs_mangling(tensor):
        yield b'#tf_type<tensor_proto : "0x'
        proto = mangle_tensor(tensor) if isinstance(tensor, Tensor) else tensor
        yield from map(to_hex, _chunks(proto.data))
        yield b'">'
    elif isinstance(tensor.data, tuple) or tensor.size <= MAX_LISTED or tensor.is_splat:
        yield f"dense<{_listed(tensor)}>".encode()
    else:
        yield b'dense<"0x'
        yield from map(to_hex, _chunks(tensor.data))
        yield from _repeats(tensor)
        yield b'">'


def _listed(tensor: Tensor) -> str:
    if not tensor.data:
        return ""
    dtype, width, is_splat = tensor.dtype, tensor.dtype.itemsize or 1, tensor.is_splat
    data = tensor.data[:width] if is_splat else tensor.data
    if isinstance(data, tuple):
        items = list(map(quote, data))
    else:
        elements = (data[start : start + width] for start in range(0, len(data), width))
        items = [format_element(int.from_bytes(bits, "little"), dtype) for bits in elements]
    if is_splat:
        return items[0]
    return nest(items + items[-1:] * (tensor.size - tensor.stored_count), tensor.shape)


def _chunks(data: Buffer) -> Iterator[Buffer]:
    view = memoryview(data)
    for start in range(0, len(view), _CHUNK_BYTES):
        yield view[start : start + _CHUNK_BYTES]


def _repeats(tensor: Tensor) -> Iterator[bytes]:
    assert not isinstance(tensor.data, tuple)
    width = tensor.dtype.itemsize
    last = plain_hex(tensor.data[-width:])
    for remaining in range(tensor.size - tensor.stored_count, 0, -_CHUNK_BYTES):
        yield last * min(remaining, _CHUNK_BYTES)
