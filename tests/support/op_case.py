"""One call of an op, the means to draw one at random, and TensorFlow's answer to it."""

from typing import Any, NamedTuple

import numpy as np

from tfg_ir.ir.attributes import DictAttr
from tfg_ir.ir.plain import attribute_for
from tfg_ir.ir.types import DType, as_dtype
from tfg_ir.ops.registry import op_kind


class Case(NamedTuple):
    op: str
    inputs: list[np.ndarray]
    """Flat, as on a node."""
    attrs: dict[str, Any]
    """Plain values, with the dtypes and counts that the inputs imply."""

    @property
    def kind(self):
        return op_kind(self.op)

    @property
    def attributes(self) -> DictAttr:
        definition = self.kind.definition
        return DictAttr({k: attribute_for(definition, k, v) for k, v in self.attrs.items()})


def case(op: str, *arguments, **attrs) -> Case:
    """A list input is a list of arrays. Python numbers become int32 or float32."""
    inputs, implied = [], {}
    for declared, given in zip(op_kind(op).definition.inputs, arguments, strict=True):
        arrays = [as_array(item) for item in (given if declared.is_list else [given])]
        inputs += arrays
        if declared.number_attr:
            implied[declared.number_attr] = len(arrays)
        if declared.type_list_attr:
            implied[declared.type_list_attr] = [as_dtype(x.dtype) for x in arrays]
        elif declared.type_attr and arrays:
            implied[declared.type_attr] = as_dtype(arrays[0].dtype)
    return Case(op, inputs, implied | attrs)


def as_array(value) -> np.ndarray:
    if hasattr(value, "dtype"):
        return np.asarray(value)
    array = np.asarray(value)
    if array.dtype.kind in "SU":
        return np.asarray(value, object)
    return array.astype({"f": "f4" if array.size else "i4", "i": "i4", "b": "?"}[array.dtype.kind])


def run_in_tensorflow(case: Case) -> list[np.ndarray] | None:
    """The outputs, or `None` if TensorFlow raises an error."""
    import tensorflow as tf
    from tensorflow.python.eager import context, execute

    def native(value):
        if isinstance(value, list):
            return [native(item) for item in value]
        return value.enum if isinstance(value, DType) else value

    definition, attributes = case.kind.definition, case.attributes
    given = {name: definition.attribute(attributes, name).plain() for name in definition.attrs}
    attrs = tuple(item for name, value in given.items() for item in (name, native(value)))
    dtypes = [tf.as_dtype(dtype.enum) for dtype in definition.input_dtypes(attributes)]
    try:
        inputs = [
            tf.bitcast(x, dtype) if dtype.is_quantized else tf.constant(x, dtype)
            for x, dtype in zip(case.inputs, dtypes)
        ]
        count = len(definition.output_dtypes(attributes))
        results = execute.quick_execute(case.op, count, inputs, attrs, context.context())
    except tf.errors.OpError:
        return None
    return [np.asarray(y.numpy(), object if y.dtype == tf.string else None) for y in results or ()]


FLOATS = ("float32", "float32", "float64", "float16", "bfloat16")
INTEGERS = ("int32", "int32", "int64", "int8", "int16", "uint8", "uint16", "uint32", "uint64")
COMPLEX = ("complex64", "complex128")
REALS = FLOATS + INTEGERS
NUMBERS = REALS + COMPLEX
ANY = (*NUMBERS, "bool", "string")

_SPECIAL_FLOATS = (0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, -1e-40, 0.5, 1.5, 2.5, -1.0, 1.0)
_WORDS = (b"", b"a", b" Two  Words ", b"x,y,,z", b"12", b"caf\xc3\xa9", b"\0z\0", b"long" * 9)


class Draw:
    """Random arguments. Shapes are small, and now and then empty."""

    def __init__(self, seed) -> None:
        self.rng = np.random.default_rng(seed)

    def int(self, low, high):
        """Both ends included."""
        return int(self.rng.integers(low, high + 1))

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def flag(self, chance=0.5):
        return bool(self.rng.random() < chance)

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def size(self):
        return 0 if self.flag(0.04) else self.int(1, 4)

    def shape(self, low=0, high=4):
        return [self.size() for _ in range(self.int(low, high))]

    def axis(self, rank):
        return self.int(-rank, rank - 1)

    def axes(self, rank):
        chosen = self.rng.permutation(rank)[: self.int(0, rank)]
        return [int(axis) - rank * self.flag() for axis in chosen]

    def broadcastable(self, shape):
        return [1 if self.flag(0.3) else n for n in shape[self.int(0, len(shape)) * self.flag() :]]

    def indices(self, shape, size, dtype="int32"):
        return np.asarray(self.rng.integers(0, max(size, 1), shape), dtype)

    def index_vector(self, values):
        return np.array(values, self.pick("int32", "int64"))

    def array(self, shape, dtypes=("float32",), special=False):
        """`special` mixes in NaN, infinities, signed zeros, denormals and extreme integers."""
        dtype = as_dtype(self.pick(*dtypes) if isinstance(dtypes, tuple) else dtypes)
        rng, count = self.rng, int(np.prod(shape))
        if dtype.category == "string":
            flat = np.array(_WORDS, object)[rng.integers(len(_WORDS), size=count)]
        elif dtype.category == "bool":
            flat = rng.random(count) < 0.5
        elif dtype.category == "complex":
            flat = rng.normal(size=count) + 1j * rng.normal(size=count)
        elif dtype.is_float:
            flat = rng.normal(size=count) * 2
            if special:
                flat = np.where(rng.random(count) < 0.3, rng.choice(_SPECIAL_FLOATS, count), flat)
        else:
            bounds = np.iinfo(dtype.numpy)
            wide = (bounds.min, bounds.max) if special and self.flag() else (max(bounds.min, -9), 9)
            flat = rng.integers(*wide, count, dtype.numpy, endpoint=True)
        return flat.astype(dtype.numpy).reshape(shape)

    def like(self, x, shape=None, special=False):
        return self.array(x.shape if shape is None else shape, x.dtype, special)

    def tensor(self, low=0, high=4, dtypes=ANY, special=False):
        return self.array(self.shape(low, high), dtypes, special)


_EXTREMES = (0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 0.5, 2.0, 1e4, -100.0, 3e38, 1e-30)
_ODD_WORDS = (
    *(b"", b"AB\0C", b"\0", b"\xff\xfeA", b"\xc3", b"a\x0b\x0c b\x1c\x85\xa0", b"\x80\x80a"),
    *(b"\xc3\x89\xc3\x9f", b"a\nb\n", b" \0 a\0 ", b"x,\0,", b"\xf0\x9f\x98\x80,", b"\t\r\n"),
)


class HarshDraw(Draw):
    """Every tensor is full of a few extreme numbers or odd bytes, and floats may all be narrow."""

    def __init__(self, seed) -> None:
        super().__init__(seed)
        self.extremes = self.rng.choice(_EXTREMES, self.int(1, 3))
        self.share = self.pick(0, 0.2, 0.6, 1)
        self.narrow = self.pick(None, None, "float16", "bfloat16")

    def array(self, shape, dtypes=("float32",), special=False):
        x = super().array(shape, dtypes, special)
        if x.dtype.kind == "O":
            chosen = self.rng.integers(len(_ODD_WORDS), size=x.size)
            return np.array(_ODD_WORDS, object)[chosen].reshape(x.shape)
        if x.dtype.kind == "c":
            x.real, x.imag = self._mixed(x.real), self._mixed(x.imag)
        elif "float" in x.dtype.name:
            is_free = self.narrow and isinstance(dtypes, tuple) and len(dtypes) > 1
            with np.errstate(over="ignore"):
                return self._mixed(x).astype(as_dtype(self.narrow).numpy if is_free else x.dtype)
        return x

    def _mixed(self, x):
        is_extreme = self.rng.random(x.shape) < self.share
        return np.where(is_extreme, self.rng.choice(self.extremes, x.shape), x.astype("float64"))
