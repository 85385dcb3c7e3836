"""Parsing and serializing `tf.train.Example`s, which many served models take as their input."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfg_ir.errors import EvaluationError, FormatError
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType, Shape
from tfg_ir.messages import counted
from tfg_ir.ops.kernels.checks import ranked, require, reserve, scalar, vector
from tfg_ir.ops.kernels.sparse import sparse_rows
from tfg_ir.ops.kernels.strings import as_bytes
from tfg_ir.ops.kernels.table import kernel
from tfg_ir.proto.wire import DELIMITED, Buffer, delimited, read_varint, scan, varint

Example = dict[bytes, Array]
_LIST_DTYPES = {1: np.dtype(object), 2: np.dtype(np.float32), 3: np.dtype(np.int64)}
"""By the number of the field in `Feature`."""


def _parts(message: Buffer, number: int) -> list[memoryview]:
    return [f.payload for f in scan(message) if (f.number, f.wire_type) == (number, DELIMITED)]


def _values(number: int, payload: memoryview) -> Array:
    pieces = [bytes(field.payload) for field in scan(payload) if field.number == 1]
    if number == 1:
        return np.array(pieces, object)
    # Numbers look the same packed as one by one, once their tags are gone.
    data, position, integers = b"".join(pieces), 0, []
    if number == 2:
        require(len(data) % 4 == 0, "an example has a malformed list of floats")
        return np.frombuffer(data, np.float32)
    while position < len(data):
        value, position = read_varint(data, position)
        integers.append(value % 2**64)
    return np.array(integers, np.uint64).view(np.int64)


def _parse(serialized: bytes) -> Example:
    example = {}
    try:
        for features in _parts(serialized, 1):
            for entry in _parts(features, 1):
                key = b"".join(_parts(entry, 1)[-1:])
                for field in scan(b"".join(_parts(entry, 2))):
                    require(field.number in _LIST_DTYPES, "an example has a malformed feature")
                    example[key] = _values(field.number, field.payload)
    except FormatError as error:
        raise EvaluationError(f"the input is not a serialized Example: {error.message}") from None
    return example


def serialize_example(features: Mapping[str, Array]) -> bytes:
    """Return the Example that holds these vectors of strings, float32 or int64, by name."""
    entries = (
        delimited(1, delimited(1, as_bytes(name)) + delimited(2, _feature(values)))
        for name, values in features.items()
    )
    return delimited(1, b"".join(entries))


def _feature(values: Array) -> bytes:
    """Return a `Feature` message, which holds a list of bytes, of floats or of integers."""
    if values.dtype.kind == "O":
        return delimited(1, b"".join(delimited(1, item) for item in values))
    if values.dtype.kind == "f":
        number, packed = 2, values.astype("<f4").tobytes()
    else:
        number, packed = 3, b"".join(map(varint, values.tolist()))
    return delimited(number, delimited(1, packed) if packed else b"")


def _column(examples: list[Example], key: bytes, dtype: Any, default: Array | None) -> list[Array]:
    column = []
    for example in examples:
        values = example.get(key, default)
        if values is None:
            raise EvaluationError(f"the feature {key!r} is required, and is missing")
        require(values.dtype == dtype, f"the feature {key!r} is {values.dtype}, not {dtype}")
        column.append(values.ravel())
    return column


def _dense(examples: list[Example], key: bytes, default: Array, shape: Shape) -> Array:
    if shape is None or None in shape[1:]:
        raise EvaluationError(f"the shape of the feature {key!r} is not known")
    sizes = [size or 0 for size in shape]
    if shape[:1] == (None,):
        require(default.size == 1, f"the padding of the feature {key!r} must be one value")
        column = _column(examples, key, default.dtype, default.ravel()[:0])
        stride = math.prod(sizes[1:])
        require(
            stride and not any(len(v) % stride for v in column),
            f"the values of {key!r} do not fill whole rows",
        )
        sizes[0] = max(map(len, column), default=0) // stride
    else:
        require(not default.size or default.shape == shape, f"the default of {key!r} does not fit")
        column = _column(examples, key, default.dtype, default if default.size else None)
        count = math.prod(sizes)
        require(
            all(len(v) == count for v in column), f"{key!r} must have {counted(count, 'value')}"
        )
    result = np.empty(reserve((len(examples), math.prod(sizes)), default.dtype), default.dtype)
    for row, values in zip(result, column):
        row[: len(values)], row[len(values) :] = values, default.ravel()[:1] if default.size else 0
    return result.reshape(reserve((len(examples), *sizes), default.dtype))


def _ragged(examples: list[Example], key: bytes, dtype: DType) -> tuple[Array, Array]:
    """Return the values, and where those of each example begin."""
    nothing = np.empty(0, dtype.numpy)
    column = [nothing, *_column(examples, key, dtype.numpy, nothing)]
    reserve([sum(map(len, column)), 2], np.int64)
    return np.concatenate(column), np.cumsum([len(values) for values in column])


def _sparse(examples: list[Example], key: bytes, dtype: DType) -> tuple[Array, Array, Array]:
    values, splits = _ragged(examples, key, dtype)
    indices, shape = sparse_rows(np.diff(splits))
    return indices, values, shape


@kernel("ParseExampleV2")
def parse_examples(
    serialized: Array,
    names: Array,
    sparse_keys: Array,
    dense_keys: Array,
    ragged_keys: Array,
    defaults: list[Array],
    *,
    sparse_types: list[DType],
    dense_shapes: list[Shape],
    ragged_value_types: list[DType],
) -> tuple[list[Array], ...]:
    require(serialized.ndim <= 1, "the examples must be a scalar or a vector")
    require(not names.size or names.shape == serialized.shape, "the names do not match")
    require(len(dense_shapes) == len(defaults), "there must be a shape for each dense feature")
    keys = [
        vector(given.ravel(), "the keys", len(described))
        for given, described in (
            (sparse_keys, sparse_types),
            (dense_keys, defaults),
            (ragged_keys, ragged_value_types),
        )
    ]
    require(len({key for some in keys for key in some}) == sum(map(len, keys)), "a key is repeated")
    examples = [_parse(item) for item in vector(serialized.ravel(), "the examples")]
    sparse = [_sparse(examples, *feature) for feature in zip(keys[0], sparse_types)]
    dense = [_dense(examples, *feature) for feature in zip(keys[1], defaults, dense_shapes)]
    ragged = [_ragged(examples, *feature) for feature in zip(keys[2], ragged_value_types)]
    if not serialized.ndim:
        sparse = [(indices[:, 1:], values, shape[1:]) for indices, values, shape in sparse]
        ragged = [(values, splits[:0]) for values, splits in ragged]
        dense = [batch[0, ...] for batch in dense]
    return (
        *([parts[i] for parts in sparse] for i in range(3)),
        dense,
        *([parts[i] for parts in ragged] for i in range(2)),
    )


def _parse_without_ragged(
    serialized: Array, names: Array, sparse: list[Any], dense: list[Any], *rest: Any
) -> tuple[list[Array], ...]:
    defaults, types, shapes = rest
    sparse_keys, dense_keys, no_keys = (np.array(some, object) for some in (sparse, dense, []))
    return parse_examples(
        *(serialized, names, sparse_keys, dense_keys, no_keys, defaults),
        sparse_types=types,
        dense_shapes=shapes,
        ragged_value_types=[],
    )


@kernel("ParseExample")
def parse_batch(
    serialized: Array,
    names: Array,
    sparse_keys: list[Array],
    dense_keys: list[Array],
    defaults: list[Array],
    *,
    sparse_types: list[DType],
    dense_shapes: list[Shape],
) -> tuple[list[Array], ...]:
    sparse, dense = ([scalar(k, "a key") for k in ks] for ks in (sparse_keys, dense_keys))
    batch = ranked(serialized, 1, "the examples")
    return _parse_without_ragged(batch, names, sparse, dense, defaults, sparse_types, dense_shapes)


@kernel("ParseSingleExample")
def parse_one(
    serialized: Array,
    defaults: list[Array],
    *,
    sparse_keys: list[str],
    dense_keys: list[str],
    sparse_types: list[DType],
    dense_shapes: list[Shape],
) -> tuple[list[Array], ...]:
    sparse, dense = (list(map(as_bytes, keys)) for keys in (sparse_keys, dense_keys))
    one = ranked(serialized, 0, "the example")
    return _parse_without_ragged(one, one, sparse, dense, defaults, sparse_types, dense_shapes)
