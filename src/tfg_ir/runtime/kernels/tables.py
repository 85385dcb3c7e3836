"""Lookup tables."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType, Shape
from tfg_ir.ops.kernels.checks import ranked, require, reserve, scalar, vector
from tfg_ir.ops.kernels.lists import unwrapped
from tfg_ir.ops.traits import ops_with
from tfg_ir.runtime.state import Node, Resource, stateful


class Table(Resource):
    def __init__(
        self, node: Node, keys: DType, values: DType, shape: Shape, markers: Sequence[Array] = ()
    ) -> None:
        """Make an empty table. A dense table is saved bucket by bucket, with `markers` as the keys
        of vacant ones."""
        require(shape is not None and None not in shape, "the shape of the values is not known")
        self.key_dtype, self.value_dtype = keys, values
        self.value_shape = tuple(size or 0 for size in shape or ())
        self.is_mutable = "Mutable" in node.op.kind.name
        self.is_initialized = self.is_mutable
        self.markers = [scalar(marker, "a key") for marker in markers]
        self.entries: dict[object, Array] = {}
        if restored := node.state.restored_table(node.op):
            self.fill(*(tensor.numpy() for tensor in restored))

    def listed(self, keys: Array) -> list[object]:
        fits = keys.dtype == self.key_dtype.numpy
        require(fits, f"the table's keys are {self.key_dtype.name}, not {keys.dtype}")
        return vector(keys.ravel(), "the keys")

    def rows(self, values: Array, shape: tuple[int, ...]) -> Array:
        """Return `values` as rows, checking that it has one for each key of an array of that
        shape."""
        fits = (values.dtype, values.shape) == (self.value_dtype.numpy, shape + self.value_shape)
        require(fits, f"the values do not fit the table: {values.dtype}{list(values.shape)}")
        return values.reshape(math.prod(shape), *self.value_shape)

    def insert(self, keys: Array, values: Array) -> None:
        rows = self.rows(values, keys.shape)
        for i, key in enumerate(self.listed(keys)):
            if key in self.markers:
                continue
            old, self.entries[key] = self.entries.get(key), rows[i, ...]
            is_allowed = old is None or self.is_mutable or np.array_equal(old, rows[i])
            require(is_allowed, f"the key {key!r} has two values")

    def fill(self, keys: Array, values: Array) -> None:
        if self.is_mutable:
            self.entries.clear()
        elif self.is_initialized:
            return
        if self.markers:
            is_whole = values.size == keys.size * math.prod(self.value_shape)
            require(is_whole, "the buckets do not fit the table")
            keys, values = keys.ravel(), values.reshape(keys.size, *self.value_shape)
        self.insert(ranked(keys, 1, "the keys"), values)
        self.is_initialized = True


def _versions(*names: str) -> list[str]:
    return [name + version for name in names for version in ("", "V2")]


@stateful(*_versions("HashTable", "MutableHashTable", "MutableHashTableOfTensors"))
def table(node: Node, *, key_dtype: DType, value_dtype: DType, value_shape: Shape = ()) -> Resource:
    return node.shared(lambda: Table(node, key_dtype, value_dtype, value_shape))


@stateful(*(name for name in ops_with(Trait.TABLE) if name.startswith("Anonymous")))
def anonymous_table(
    node: Node, *markers: Array, key_dtype: DType, value_dtype: DType, value_shape: Shape = ()
) -> Resource:
    return Table(node, key_dtype, value_dtype, value_shape, markers)


@stateful(*_versions("MutableDenseHashTable"))
def dense_table(
    node: Node, *markers: Array, key_dtype: DType, value_dtype: DType, value_shape: Shape
) -> Resource:
    return node.shared(lambda: Table(node, key_dtype, value_dtype, value_shape, markers))


@stateful(*_versions("InitializeTable", "LookupTableImport"))
def fill(node: Node, handle: Array, keys: Array, values: Array) -> None:
    unwrapped(handle, Table).fill(keys, values)


@stateful(*_versions("InitializeTableFromTextFile"))
def fill_from_file(node: Node, handle: Array, filename: Array) -> None:
    target, path = unwrapped(handle, Table), scalar(filename, "the file name")
    contents = node.state.read_vocabulary(path, node.op, target.key_dtype, target.value_dtype)
    target.fill(*(tensor.numpy() for tensor in contents))


@stateful(*_versions("LookupTableFind"))
def find(node: Node, handle: Array, keys: Array, default: Array) -> Array:
    source = unwrapped(handle, Table)
    require(source.is_initialized, "the table is not initialized")
    source.rows(default, () if default.shape == source.value_shape else keys.shape)
    shape = reserve(keys.shape + source.value_shape, default.dtype)
    result = np.broadcast_to(default, shape).copy()
    rows = result.reshape(keys.size, *source.value_shape)
    for i, key in enumerate(source.listed(keys)):
        if key in source.entries:
            rows[i, ...] = source.entries[key]
    return result


def _mutable(handle: Array) -> Table:
    target = unwrapped(handle, Table)
    require(target.is_mutable, "the table cannot be changed")
    return target


@stateful(*_versions("LookupTableInsert"))
def insert(node: Node, handle: Array, keys: Array, values: Array) -> None:
    _mutable(handle).insert(keys, values)


@stateful("LookupTableRemoveV2")
def remove(node: Node, handle: Array, keys: Array) -> None:
    target = _mutable(handle)
    for key in target.listed(keys):
        target.entries.pop(key, None)


@stateful(*_versions("LookupTableSize"))
def size(node: Node, handle: Array) -> int:
    return len(unwrapped(handle, Table).entries)
