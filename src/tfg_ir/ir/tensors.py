"""Constant tensors, held as the bytes that they came in and turned into arrays on demand."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

from tfg_ir.errors import EditError, LimitError
from tfg_ir.ir import collector
from tfg_ir.ir.attributes import Attribute
from tfg_ir.ir.types import FLOAT32, INT32, INT64, STRING, DType, TensorType, as_dtype
from tfg_ir.limits import MAX_TENSOR_BYTES

if TYPE_CHECKING:
    import numpy as np

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"
TensorData: TypeAlias = bytes | memoryview | tuple[bytes, ...]

BLOCK_ELEMENTS = 2**20
"""How much of a large tensor to work on at once, so that temporary arrays stay small."""

MAX_SPELLED_OUT_BYTES = 2**14
"""Up to this size a new tensor holds every element, since OpenCV cannot read a splat."""

_HASHED_BYTES = 4096


class Tensor(Attribute):
    """A constant of known shape.

    `data` is little-endian elements (a flat byte buffer), or a tuple of bytes for strings. As in
    a `TensorProto` it may stop early, and then its last element repeats: a splat is one element.
    It is empty only if the tensor is.
    """

    __slots__ = ("_hash", "data", "dtype", "shape")

    def __init__(self, dtype: DType, shape: tuple[int, ...], data: TensorData) -> None:
        self.dtype = dtype
        self.shape = shape
        if 0 in shape:
            data = b"" if dtype.bits else ()
        elif not data:
            data = bytes(dtype.itemsize) if dtype.bits else (b"",)
        elif len(data) > collector.OBJECT_BYTES:
            collector.note_allocation(len(data))
        self.data = data
        self.printed = None
        self._hash: int | None = None

    @classmethod
    def of(cls, value: object, dtype: object = None) -> Tensor:
        """Make a tensor from an array or a Python literal. As in TensorFlow, literals are float32
        or int32. A broadcast scalar or a splat is spelled out, unless it is large."""
        if isinstance(value, Tensor):
            if dtype is None or as_dtype(dtype) is value.dtype:
                return value._spelled_out()
            value = value.numpy()
        import numpy as np

        array = np.asarray(value)
        wanted = _natural_dtype(value, array) if dtype is None else as_dtype(dtype).base
        if wanted is STRING:
            # NumPy's own string dtypes drop trailing zero bytes.
            items = np.asarray(value, dtype=object).ravel().tolist()
            return cls(STRING, array.shape, tuple(map(_as_bytes, items)))
        if not wanted.bits:
            raise EditError(f"cannot make a constant of dtype {wanted.name}")
        shape = array.shape
        if array.size and not any(stride for stride, n in zip(array.strides, shape) if n > 1):
            array = array[(slice(1),) * array.ndim]  # a broadcast scalar
        try:
            return cls(wanted, shape, np.asarray(array, wanted.numpy).tobytes())._spelled_out()
        except (TypeError, ValueError, OverflowError) as error:
            raise EditError(f"cannot make a {wanted.name} constant: {error}") from None

    def _spelled_out(self) -> Tensor:
        is_short = len(self.data) < self.size * self.dtype.itemsize <= MAX_SPELLED_OUT_BYTES
        return Tensor(self.dtype, self.shape, self.expanded()) if is_short else self

    def compacted(self) -> Tensor:
        """Return an equal tensor, which holds one element if it is a splat."""
        width = self.dtype.itemsize or 1
        is_long = len(self.data) > width and self.is_splat
        return Tensor(self.dtype, self.shape, self.data[:width]) if is_long else self

    @property
    def type(self) -> TensorType:
        """Its dtype and its shape."""
        return TensorType(self.dtype, self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def stored_count(self) -> int:
        """The number of elements in `data`."""
        return len(self.data) // (self.dtype.itemsize or 1)

    @property
    def stored_bytes(self) -> int:
        """The number of bytes in `data`."""
        data = self.data
        return sum(map(len, data)) if isinstance(data, tuple) else len(data)

    @property
    def is_splat(self) -> bool:
        """Whether there are elements and they all have the same bits."""
        data, width = self.data, self.dtype.itemsize or 1
        if len(data) <= width:
            return len(data) > 0
        if data[:width] != data[-width:] or data[:width] != data[width : 2 * width]:
            return False
        return len(self.trimmed()) == width

    def trimmed(self) -> TensorData:
        """Return `data` without the repeats of its last element."""
        data, width = self.data, self.dtype.itemsize or 1
        if len(data) <= width or data[-2 * width : -width] != data[-width:]:
            return data
        end = len(data)
        last: Any = data[-width:] if isinstance(data, tuple) else bytes(data[-width:])
        for run in (4096, 64, 1):
            step = run * width
            while end > step and data[end - step - width : end - step] == last:
                chunk = data[end - step : end]
                if (chunk if isinstance(chunk, tuple) else bytes(chunk)) != last * run:
                    break
                end -= step
        return data[:end]

    def expanded(self) -> TensorData:
        """Return `data` with every element spelled out."""
        data, width = self.data, self.dtype.itemsize or 1
        missing = self.size - self.stored_count
        if missing <= 0:
            return data
        if self.size * (self.dtype.itemsize or 8) > MAX_TENSOR_BYTES:
            raise LimitError(
                f"{self.type} is too large to expand (limit {MAX_TENSOR_BYTES:,} bytes)"
            )
        if isinstance(data, tuple):
            return data + data[-1:] * missing
        # Joining blocks allocates the result just once.
        last, (blocks, rest) = bytes(data[-width:]), divmod(missing, BLOCK_ELEMENTS)
        padding = [last * BLOCK_ELEMENTS] * blocks if blocks else []
        return b"".join([data, *padding, last * rest])

    def blocks(self) -> Iterator[Tensor]:
        """Yield the elements in order, as vectors of `BLOCK_ELEMENTS` and then one of the rest."""
        data, width = self.data, self.dtype.itemsize or 1
        for start in range(0, self.size, BLOCK_ELEMENTS):
            count = min(BLOCK_ELEMENTS, self.size - start)
            stored = data[start * width : (start + count) * width] or data[-width:]
            yield Tensor(self.dtype, (count,), stored)

    def numpy(self) -> Array:
        """Return a read-only array that shares the tensor's memory. A splat is a broadcast view."""
        import numpy as np

        count, size = self.stored_count, self.size
        splat = count == 1
        data = self.data if splat or count == size else self.expanded()
        if isinstance(data, tuple):
            flat = np.empty(len(data), object)
            flat[:] = data
        else:
            flat = np.frombuffer(data, self.dtype.numpy)
        flat.setflags(write=False)
        try:
            if splat and size != 1:
                return np.broadcast_to(flat.reshape(()), self.shape)
            return flat.reshape(self.shape)
        except ValueError:
            raise LimitError(f"NumPy cannot hold a {self.type}") from None

    def plain(self) -> Array:
        return self.numpy()

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Tensor) or (self.dtype, self.shape) != (other.dtype, other.shape):
            return False
        mine, theirs = self.trimmed(), other.trimmed()
        if isinstance(mine, tuple) or isinstance(theirs, tuple):
            return mine == theirs
        # Views compare an element at a time, so this compares copies, a block at a time.
        return len(mine) == len(theirs) and all(
            bytes(mine[at : at + BLOCK_ELEMENTS]) == bytes(theirs[at : at + BLOCK_ELEMENTS])
            for at in range(0, len(mine), BLOCK_ELEMENTS)
        )

    def __hash__(self) -> int:
        if self._hash is None:
            data = self.trimmed()
            if not isinstance(data, tuple):
                # Weights are large, and a sample tells nearly all of them apart.
                data = bytes(data[:: len(data) // _HASHED_BYTES | 1])
            self._hash = hash((self.dtype, self.shape, data))
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        data = self.data
        return Tensor, (self.dtype, self.shape, data if isinstance(data, tuple) else bytes(data))

    def __repr__(self) -> str:
        return f"Tensor({self.dtype.name}{list(self.shape)})"


def tensor_taking(array: Array, dtype: DType | None = None) -> Tensor:
    """Return `Tensor.of(array, dtype)`, which takes over the memory of a large array. Nothing may
    write to the array afterwards."""
    is_part = getattr(array.base, "nbytes", 0) > array.nbytes  # it would keep the whole alive
    if is_part or array.nbytes <= MAX_SPELLED_OUT_BYTES or not array.flags.c_contiguous:
        return Tensor.of(array, dtype)
    dtype = as_dtype(array.dtype) if dtype is None else dtype.base
    if not dtype.bits or dtype.numpy != array.dtype:
        return Tensor.of(array, dtype)
    return Tensor(dtype, array.shape, array.reshape(-1).view("uint8").data.toreadonly())


def scalar_of(tensor: Tensor) -> int:
    """Return the first element of a bool or signed integer tensor, without importing NumPy."""
    assert not isinstance(tensor.data, tuple)
    return int.from_bytes(tensor.data[: tensor.dtype.itemsize], "little", signed=True)


def _natural_dtype(value: object, array: Array) -> DType:
    if not hasattr(value, "dtype"):
        if array.dtype.kind == "f":
            return FLOAT32
        if array.dtype.kind == "i":
            return INT32 if (array.astype("int32") == array).all() else INT64
    return as_dtype(array.dtype)


def _as_bytes(item: object) -> bytes:
    if isinstance(item, str):
        return item.encode("utf-8", "surrogateescape")
    if isinstance(item, bytes):
        return bytes(item)
    raise EditError(f"a string constant cannot hold {item!r}")
