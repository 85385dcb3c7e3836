"""What is known about a tensor before it is computed."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Iterable
from typing import ClassVar, cast
from weakref import WeakValueDictionary

from tfg_ir.ir.tensors import Array, Tensor
from tfg_ir.ir.types import FLOAT32, FLOAT64, OPAQUE, DType, TensorType, Type
from tfg_ir.messages import counted
from tfg_ir.ops.shapes.sizes import (
    UNKNOWN,
    ContradictionError,
    Dims,
    NoAnswerError,
    Shape,
    Size,
    Symbol,
    axis_index,
    declared,
    either,
    either_shape,
    known_sizes,
    product,
    require,
    unknown_dims,
)
from tfg_ir.threads import publish

MAX_ELEMENTS = 256
"""The size of the largest integer tensor whose elements are followed."""

_MAX_TRACKED_RANK = 32  # what every supported NumPy can hold
_STRUCT_CODES = {
    "bool": "?",
    "int8": "b",
    "int16": "h",
    "int32": "i",
    "int64": "q",
    "uint8": "B",
    "uint16": "H",
    "uint32": "I",
    "uint64": "Q",
}


class Fact:
    """Interned, so `is` compares facts.

    The properties that promise a rank or a value raise `NoAnswerError` where there is none, which
    leaves the outputs of the rule unknown. The methods that state what a kernel insists on raise
    `ContradictionError`.
    """

    __slots__ = ("__weakref__", "dtype", "elements", "held", "is_vague", "real", "shape", "type")
    _interned: ClassVar[WeakValueDictionary[Hashable, Fact]] = WeakValueDictionary()

    dtype: DType | None
    """Without subtypes: those are in `held`."""
    shape: Shape
    elements: Dims | None
    """The flat elements of a small integer or bool tensor, if any is known."""
    held: tuple[Fact, ...]
    """What a resource or a variant holds."""
    real: float | None
    """The value of a floating-point scalar constant."""
    type: Type
    is_vague: bool
    """Whether some dimension is `UNKNOWN`."""

    def __new__(
        cls,
        dtype: DType | None,
        shape: Shape = None,
        elements: Iterable[Size] | None = None,
        held: tuple[Fact, ...] = (),
        real: float | None = None,
    ) -> Fact:
        flat = None if elements is None else _checked_elements(dtype, shape, elements)
        key = dtype, shape, flat, held, real
        known = cls._interned.get(key)
        if known is None:
            known = object.__new__(cls)
            known.dtype, known.shape, known.elements, known.held, known.real = key
            known.is_vague = shape is not None and UNKNOWN in shape
            known.type = _type_of(dtype, shape, held)
            known = publish(cls._interned, key, known)
        return known

    @staticmethod
    def of_type(type: Type) -> Fact:
        if not isinstance(type, TensorType):
            return Fact(None)
        dtype, held = type.dtype, tuple(map(Fact.of_type, type.dtype.subtypes))
        return Fact(dtype.base if held else dtype, declared(type.shape), held=held)

    @staticmethod
    def of_tensor(tensor: Tensor) -> Fact:
        """Return the fact about a constant, reading the data of scalars and small integer tensors
        only."""
        dtype, shape, data = tensor.dtype, tensor.shape, tensor.data
        if isinstance(data, tuple):
            return Fact(dtype, shape)
        if not shape and dtype in (FLOAT32, FLOAT64):
            (real,) = struct.unpack_from("<f" if dtype is FLOAT32 else "<d", data)
            return Fact(dtype, shape, real=real)
        if not _is_tracked(dtype, shape):
            return Fact(dtype, shape)
        size = tensor.size
        count = min(tensor.stored_count, size)
        stored = struct.unpack_from(f"<{count}{_STRUCT_CODES[dtype.name]}", data)
        return Fact(dtype, shape, stored + stored[-1:] * (size - count))

    def __repr__(self) -> str:
        elements = "" if self.elements is None else f" = {list(self.elements)}"
        return f"<Fact {self.type}{elements}>"

    # The shape

    @property
    def dims(self) -> Dims:
        if self.shape is None:
            raise NoAnswerError
        return self.shape

    @property
    def rank(self) -> Size:
        return UNKNOWN if self.shape is None else len(self.shape)

    @property
    def size(self) -> Size:
        """The number of elements."""
        return UNKNOWN if self.shape is None else product(self.shape)

    def dim(self, axis: int) -> Size:
        """Return one dimension, where the kernel insists that it is there."""
        return UNKNOWN if self.shape is None else self.shape[axis_index(axis, len(self.shape))]

    def ranked(self, rank: Size) -> Dims:
        """Return the dimensions, where the kernel insists on this rank."""
        if self.shape is None:
            return unknown_dims(rank)
        if isinstance(rank, int) and len(self.shape) != rank:
            raise ContradictionError(f"an input of rank {len(self.shape)} must have rank {rank}")
        return self.shape

    def at_least(self, rank: int) -> Dims:
        """Return the dimensions, where the kernel insists on this rank or a higher one."""
        if len(self.dims) < rank:
            raise ContradictionError(f"an input of rank {self.rank} must have rank {rank} or more")
        return self.dims

    # The value

    @property
    def is_tracked(self) -> bool:
        """Whether this is the kind of tensor that may have `elements`."""
        return _is_tracked(self.dtype, self.shape)

    @property
    def is_constant(self) -> bool:
        return self.elements is not None and all(isinstance(n, int) for n in self.elements)

    @property
    def items(self) -> Dims:
        """The flat elements, known or not."""
        if self.elements is not None:
            return self.elements
        size = self.size
        if not isinstance(size, int) or size > MAX_ELEMENTS:
            raise NoAnswerError
        return (UNKNOWN,) * size

    def vector(self, length: int) -> Dims:
        """Return the flat elements, where the kernel insists on this many."""
        items = (UNKNOWN,) * length if self.elements is None else self.elements
        if len(items) != length:
            raise ContradictionError(
                f"an input of {counted(len(items), 'element')} must have {length}"
            )
        return items

    @property
    def item(self) -> Size:
        """The only element, known or not."""
        require(self.elements is None or len(self.elements) == 1)
        return self.elements[0] if self.elements else UNKNOWN

    @property
    def ints(self) -> tuple[int, ...]:
        require(self.is_constant or self.size == 0)
        return cast("tuple[int, ...]", self.elements or ())

    @property
    def integer(self) -> int:
        require(len(self.ints) == 1)
        return self.ints[0]

    @property
    def value(self) -> Array | None:
        """The whole value of a small integer or bool tensor."""
        if self.dtype is None or not self.is_constant:
            return None
        import numpy as np

        return np.array(self.ints, self.dtype.numpy).reshape(cast("tuple[int, ...]", self.shape))

    # Other facts

    def reshaped(self, shape: Shape) -> Fact:
        """Return the same elements in another shape."""
        return Fact(self.dtype, shape, self.elements)

    def join(self, other: Fact) -> Fact:
        """Return what holds for a tensor that is either of the two."""
        if self is other:
            return self
        if self.dtype is not other.dtype:
            return Fact(self.dtype, either_shape(self.shape, other.shape))
        elements = None
        if self.elements and other.elements and self.shape == other.shape:
            elements = map(either, self.elements, other.elements)
        held: tuple[Fact, ...] = ()
        if [part.dtype for part in self.held] == [part.dtype for part in other.held]:
            held = tuple(map(Fact.join, self.held, other.held))
        return Fact(self.dtype, either_shape(self.shape, other.shape), elements, held)

    def substituted(self, lookup: Callable[[Symbol], Size] = lambda symbol: UNKNOWN) -> Fact:
        """Return the fact with each symbol replaced; by default, by an unknown size."""

        def convert(sizes: Dims | None) -> Dims | None:
            return sizes and tuple(lookup(n) if isinstance(n, Symbol) else n for n in sizes)

        held = tuple(part.substituted(lookup) for part in self.held)
        return Fact(self.dtype, convert(self.shape), convert(self.elements), held, self.real)

    def named(self, owner: Hashable) -> Fact:
        """Return the fact with a symbol of `owner`'s for each dimension that has none."""
        if not self.is_vague or (self.dtype is not None and self.dtype.is_ref):
            return self  # A reference variable can change its shape between two reads.
        dims = (Symbol([(owner, i)]) if n is UNKNOWN else n for i, n in enumerate(self.dims))
        return Fact(self.dtype, tuple(dims), None, self.held)


def _is_tracked(dtype: DType | None, shape: Shape) -> bool:
    if dtype is None or dtype.name not in _STRUCT_CODES or shape is None:
        return False
    if len(shape) > _MAX_TRACKED_RANK:
        return False
    return all(isinstance(n, int) and n <= MAX_ELEMENTS for n in shape) and (
        cast("int", product(shape)) <= MAX_ELEMENTS
    )


def _checked_elements(dtype: DType | None, shape: Shape, elements: Iterable[Size]) -> Dims | None:
    if dtype is None or shape is None or not _is_tracked(dtype, shape):
        return None
    low = -(2 ** (dtype.bits - 1)) if dtype.category == "int" else 0
    high = low + 2**dtype.bits

    def fitted(n: Size) -> Size:
        if isinstance(n, int):
            return int(n) if low <= n < high else UNKNOWN
        return n if dtype.bits >= 32 else UNKNOWN

    flat = tuple(map(fitted, elements))
    if len(flat) != product(shape) or (flat and flat.count(UNKNOWN) == len(flat)):
        return None
    return flat


def _type_of(dtype: DType | None, shape: Shape, held: tuple[Fact, ...]) -> Type:
    if dtype is None:
        return OPAQUE
    subtypes = [part.type for part in held if isinstance(part.type, TensorType)]
    if held and len(subtypes) == len(held):
        dtype = dtype.holding(subtypes)
    return TensorType(dtype, None if shape is None else known_sizes(shape))
