"""Types. Each is interned, so `is` compares them, and each knows its text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from tfg_ir.errors import EditError, NotFoundError, suggest
from tfg_ir.threads import publish

if TYPE_CHECKING:
    import numpy as np

Shape: TypeAlias = tuple[int | None, ...] | None
"""`None` is an unknown rank and, inside the tuple, an unknown size."""


class Type:
    """A type that is nothing but its text; the base of the others."""

    __slots__ = ("text",)
    _by_text: ClassVar[dict[str, Type]] = {}
    text: str

    def __new__(cls, text: str) -> Type:
        known = Type._by_text.get(text)
        if known is None:
            known = object.__new__(cls)
            known.text = text
            known = publish(Type._by_text, text, known)
        return known

    def __reduce__(self) -> tuple[Any, ...]:
        return Type, (self.text,)

    def __repr__(self) -> str:
        return self.text

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


CONTROL = Type("!tf_type.control")
OPAQUE = Type("!tf_type.tensor")
"""A tensor whose dtype is unknown, or all the results of a node in a generic function."""


class DType(Type):
    """The type of a tensor's elements."""

    __slots__ = (
        "_numpy",
        "base",
        "bits",
        "category",
        "enum",
        "is_ref",
        "itemsize",
        "name",
        "subtypes",
    )
    _named: ClassVar[dict[str, DType]] = {}
    _variants: ClassVar[dict[tuple[DType, tuple[TensorType, ...]], DType]] = {}

    name: str
    """TensorFlow's name, such as `float32` or `int64_ref`."""
    category: str
    """bool, int, uint, float, complex, qint, quint, string, resource, variant or index."""
    bits: int
    """0 where elements have no fixed size."""
    itemsize: int
    """Bytes for one element; narrow types take a whole byte."""
    enum: int | None
    """The number in `DataType`; `None` for a type of MLIR's that TensorFlow lacks."""
    is_ref: bool
    """Whether it is that of a reference variable of TensorFlow 1."""
    base: DType
    """The same dtype with no reference and no subtypes."""
    subtypes: tuple[TensorType, ...]
    """What a resource or a variant holds, if that is known."""
    _numpy: np.dtype[Any] | None

    def __new__(cls, text: str, name: str, category: str, bits: int, enum: int | None) -> DType:
        known = DType._named.get(text)
        if known is None:
            known = publish(DType._named, text, cls._make(text, name, category, bits, enum))
            Type._by_text[text] = known
        return known

    @classmethod
    def _make(cls, text: str, name: str, category: str, bits: int, enum: int | None) -> DType:
        new = object.__new__(cls)
        new.text, new.name, new.category = text, name, category
        new.bits, new.enum, new.base, new.subtypes = bits, enum, new, ()
        new.itemsize, new._numpy = (bits + 7) // 8, None
        new.is_ref = enum is not None and enum > _REF_OFFSET
        return new

    def __reduce__(self) -> tuple[Any, ...]:
        if self.subtypes:
            return self.base.holding, (self.subtypes,)
        return DType, (self.text, self.name, self.category, self.bits, self.enum)

    def __repr__(self) -> str:
        return self.name

    @property
    def ref(self) -> DType:
        """The dtype of a reference variable that holds this one."""
        return BY_ENUM[self.base.enum + _REF_OFFSET] if self.base.enum else self

    @property
    def is_float(self) -> bool:
        """Whether it is a real floating-point dtype."""
        return self.category == "float"

    @property
    def is_integer(self) -> bool:
        """Whether it is a signed or an unsigned integer, and not a quantized one."""
        return self.category in ("int", "uint")

    @property
    def numpy(self) -> np.dtype[Any]:
        """Quantized dtypes are plain integers; strings and handles are Python objects."""
        if self._numpy is None:
            self._numpy = self._find_numpy()
        return self._numpy

    def _find_numpy(self) -> np.dtype[Any]:
        import numpy as np

        if not self.bits:
            return np.dtype(object)
        if self.category in ("qint", "quint"):
            return np.dtype(self.base.name[1:])
        if self.enum is None:
            return np.dtype(f"{'u' if self.category == 'uint' else 'i'}{self.itemsize}")
        if self.category == "bool" or hasattr(np, self.base.name):
            return np.dtype(self.base.name)
        import ml_dtypes

        extended: np.dtype[Any] = np.dtype(getattr(ml_dtypes, self.base.name))
        return extended

    def holding(self, subtypes: Iterable[TensorType]) -> DType:
        """Return the resource or variant dtype with these subtypes."""
        base, held = self.base, tuple(subtypes)
        if not held:
            return base
        known = DType._variants.get((base, held))
        if known is None:
            text = f"{base.text}<{', '.join(subtype.text for subtype in held)}>"
            known = DType._make(text, base.name, base.category, 0, base.enum)
            known.base, known.subtypes = base, held
            known = publish(DType._variants, (base, held), known)
        return known


class TensorType(Type):
    """A dtype and a shape, as in `TensorType("float32", [None, 3])`."""

    __slots__ = ("dtype", "shape")
    _interned: ClassVar[dict[tuple[object, object], TensorType]] = {}
    dtype: DType
    shape: Shape

    def __new__(cls, dtype: object, shape: Sequence[int | None] | None = None) -> TensorType:
        is_plain = shape is None or type(shape) is tuple
        known = cls._interned.get((dtype, shape)) if is_plain else None
        if known is None:
            known = object.__new__(cls)
            known.dtype = dtype = as_dtype(dtype)
            if shape is None:
                known.shape, sizes = None, "*x"
            else:
                known.shape = tuple(
                    None if size in (None, -1) else int(size or 0) for size in shape
                )
                sizes = "".join("?x" if size is None else f"{size}x" for size in known.shape)
            known.text = f"tensor<{sizes}{dtype.text}>"
            known = publish(cls._interned, (dtype, known.shape), known)
        return known

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorType, (self.dtype, self.shape)


class FunctionType(Type):
    """The types of a function's arguments and results."""

    __slots__ = ("inputs", "results")
    _interned: ClassVar[dict[tuple[tuple[Type, ...], tuple[Type, ...]], FunctionType]] = {}
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    def __new__(cls, inputs: Iterable[Type], results: Iterable[Type]) -> FunctionType:
        key = tuple(inputs), tuple(results)
        known = cls._interned.get(key)
        if known is None:
            known = object.__new__(cls)
            known.inputs, known.results = key
            before, after = (", ".join(type_.text for type_ in side) for side in key)
            bare = len(known.results) == 1 and not isinstance(known.results[0], FunctionType)
            known.text = f"({before}) -> {after}" if bare else f"({before}) -> ({after})"
            known = publish(cls._interned, key, known)
        return known

    def __reduce__(self) -> tuple[Any, ...]:
        return FunctionType, (self.inputs, self.results)


_REF_OFFSET = 100
BY_ENUM: dict[int, DType] = {}
BY_NAME: dict[str, DType] = {}
BY_TEXT: dict[str, DType] = {}


def _define(enum: int, name: str, text: str, category: str, bits: int, ref: str = "") -> DType:
    plain = DType(text, name, category, bits, enum)
    ref_text = f"!tf_type.{ref or name.replace('_', '')}ref"
    reference = DType(ref_text, f"{name}_ref", category, bits, enum + _REF_OFFSET)
    reference.base = plain
    for number, dtype in ((enum, plain), (enum + _REF_OFFSET, reference)):
        BY_ENUM[number] = BY_NAME[dtype.name] = BY_TEXT[dtype.text] = dtype
    return plain


FLOAT32 = _define(1, "float32", "f32", "float", 32, ref="f32")
FLOAT64 = _define(2, "float64", "f64", "float", 64, ref="f64")
INT32 = _define(3, "int32", "i32", "int", 32)
_define(4, "uint8", "ui8", "uint", 8)
INT16 = _define(5, "int16", "i16", "int", 16)
INT8 = _define(6, "int8", "i8", "int", 8)
STRING = _define(7, "string", "!tf_type.string", "string", 0)
_define(8, "complex64", "complex<f32>", "complex", 64)
INT64 = _define(9, "int64", "i64", "int", 64)
BOOL = _define(10, "bool", "i1", "bool", 1)
QINT8 = _define(11, "qint8", "!tf_type.qint8", "qint", 8)
_define(12, "quint8", "!tf_type.quint8", "quint", 8)
_define(13, "qint32", "!tf_type.qint32", "qint", 32)
BFLOAT16 = _define(14, "bfloat16", "bf16", "float", 16)
_define(15, "qint16", "!tf_type.qint16", "qint", 16)
QUINT16 = _define(16, "quint16", "!tf_type.quint16", "quint", 16)
_define(17, "uint16", "ui16", "uint", 16)
_define(18, "complex128", "complex<f64>", "complex", 128)
FLOAT16 = _define(19, "float16", "f16", "float", 16, ref="half")
RESOURCE = _define(20, "resource", "!tf_type.resource", "resource", 0)
VARIANT = _define(21, "variant", "!tf_type.variant", "variant", 0)
UINT32 = _define(22, "uint32", "ui32", "uint", 32)
UINT64 = _define(23, "uint64", "ui64", "uint", 64)
_define(24, "float8_e5m2", "f8E5M2", "float", 8)
_define(25, "float8_e4m3fn", "f8E4M3FN", "float", 8)
_define(26, "float8_e4m3fnuz", "f8E4M3FNUZ", "float", 8)
_define(27, "float8_e4m3b11fnuz", "f8E4M3B11FNUZ", "float", 8)
_define(28, "float8_e5m2fnuz", "f8E5M2FNUZ", "float", 8)
_define(29, "int4", "si4", "int", 4)
_define(30, "uint4", "ui4", "uint", 4)
_define(31, "int2", "si2", "int", 2)
_define(32, "uint2", "ui2", "uint", 2)
_define(33, "float4_e2m1fn", "f4E2M1FN", "float", 4)

_ALIASES = {"float": FLOAT32, "double": FLOAT64, "half": FLOAT16, "object": STRING}


def as_dtype(value: object) -> DType:
    """Return the dtype that a name, a NumPy dtype or a TensorFlow dtype stands for."""
    if isinstance(value, DType):
        return value
    if isinstance(value, type):
        import numpy as np

        value = np.dtype(value)
    if getattr(value, "kind", None) in ("S", "U"):
        return STRING
    name = str(getattr(value, "name", value))
    dtype = BY_NAME.get(name) or _ALIASES.get(name)
    if dtype is None:
        raise NotFoundError(f"unknown dtype {name!r}{suggest(name, BY_NAME)}")
    return dtype


def takes_floats(dtype: DType) -> bool:
    """Return whether a literal float can become a constant of this dtype."""
    return dtype.category in ("float", "complex")


_UNKNOWN_SIZES = ("?", "-1", "none", "dynamic")


def format_shape(shape: Sequence[int | None] | None, unknown: str = "unknown shape") -> str:
    """Format a shape as messages and tables show it: `[?, 3]`."""
    if shape is None:
        return unknown
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def parse_shape(text: str) -> tuple[int | None, ...]:
    """Read sizes with `,` or `x` between them. `?`, `-1`, `none` and `dynamic` are unknown."""
    bare = text.strip("[]() ").lower()
    sizes = [size.strip() for size in bare.replace("x", ",").split(",")] if bare else []
    for size in sizes:
        if size not in _UNKNOWN_SIZES and not (
            size.isascii() and size.isdigit() and len(size) < 19
        ):
            raise EditError(f"{size!r} is neither a size nor ? for a dynamic one")
    return tuple(None if size in _UNKNOWN_SIZES else int(size) for size in sizes)


def element_count(shape: Shape) -> int | None:
    """Return the number of elements, or `None` unless the shape is fully known."""
    if shape is None:
        return None
    count = 1
    for size in shape:
        if size is None:
            return None
        count *= size
    return count


def is_compatible(
    declared: Sequence[int | None] | None, shape: Sequence[int | None] | None
) -> bool:
    """Return whether every tensor of a shape is one that a declared shape allows."""
    if declared is None or shape is None:
        return declared is None
    return len(declared) == len(shape) and all(a is None or a == b for a, b in zip(declared, shape))
