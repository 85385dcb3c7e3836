"""Ops that hash strings into buckets, and those that cross features."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import STRING, DType
from tfg_ir.ops.kernels.checks import min_rank, ranked, require, reserve, scalar, vector
from tfg_ir.ops.kernels.fingerprint import MASK, fingerprint64, rotate, shift_mix, words
from tfg_ir.ops.kernels.sparse import positions_of, require_one_each, sparse_rows
from tfg_ir.ops.kernels.strings import joined, numbers_of, string_array
from tfg_ir.ops.kernels.table import kernel

_MURMUR_FACTOR, _MURMUR_SEED = 0xC6A4A7935BD1E995, 0xDECAFCAFFE
_SIP_STATE = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")


def _murmur(data: bytes) -> int:
    """Return MurmurHash64A, with TensorFlow's seed."""
    whole = len(data) // 8 * 8
    state = _MURMUR_SEED ^ len(data) * _MURMUR_FACTOR
    for word in words(data[:whole]):
        state = (state ^ shift_mix(word * _MURMUR_FACTOR) * _MURMUR_FACTOR) * _MURMUR_FACTOR & MASK
    if data[whole:]:
        state = (state ^ int.from_bytes(data[whole:], "little")) * _MURMUR_FACTOR
    return shift_mix(shift_mix(state) * _MURMUR_FACTOR)


def _sip_rounds(state: Sequence[int], count: int) -> list[int]:
    a, b, c, d = state
    for left, other in [(13, 16), (17, 21)] * count:
        a, c = (a + b) & MASK, (c + d) & MASK
        b, d = rotate(b, 64 - left) ^ a, rotate(d, 64 - other) ^ c
        a, c = c, rotate(a, 32)
    return [a, b, c, d]


def _sip(data: bytes, key: Sequence[int]) -> int:
    """Return SipHash-2-4."""
    state = [word ^ part & MASK for word, part in zip(_SIP_STATE, [*key, *key])]
    for word in words(data + bytes(7 - len(data) % 8) + bytes([len(data) % 256])):
        state[3] ^= word
        state = _sip_rounds(state, 2)
        state[0] ^= word
    state[2] ^= 0xFF
    a, b, c, d = _sip_rounds(state, 4)
    return a ^ b ^ c ^ d


def _buckets(function: Callable[[bytes], int], x: Array, count: int) -> Array:
    return numbers_of(lambda text: function(text) % count, x, np.int64)


@kernel("StringToHashBucketFast")
def fast_bucket(x: Array, *, num_buckets: int) -> Array:
    return _buckets(fingerprint64, x, num_buckets)


@kernel("StringToHashBucket")
def bucket(x: Array, *, num_buckets: int) -> Array:
    return _buckets(_murmur, x, num_buckets)


@kernel("StringToHashBucketStrong")
def keyed_bucket(x: Array, *, num_buckets: int, key: list[int]) -> Array:
    require(len(key) == 2, "the key must have 2 elements")
    return _buckets(lambda text: _sip(text, key), x, num_buckets)


@kernel("Fingerprint")
def fingerprint(x: Array, method: Array, *, T: DType) -> Array:
    require(scalar(method, "the method") == b"farmhash64", "the method must be 'farmhash64'")
    require(T is STRING or x.dtype.kind != "O", f"{T.name} has no fingerprint")
    reserve([len(min_rank(x, 1))], "V64")
    require(x.size or not len(x), "the fingerprint of an empty row is not defined")
    rows = x.reshape(len(x), math.prod(x.shape[1:]))
    if T is STRING:
        rows = numbers_of(fingerprint64, rows, np.uint64)
    if T is not STRING or rows.shape[1] != 1:
        rows = np.array([fingerprint64(row.tobytes()) for row in rows], np.uint64)
    return rows.reshape(-1, 1).view(np.uint8)


def _chained(first: int, second: int) -> int:
    """Return one fingerprint for two."""
    state = (first ^ _MURMUR_FACTOR) ^ shift_mix(second * _MURMUR_FACTOR) * _MURMUR_FACTOR
    return shift_mix(shift_mix(state * _MURMUR_FACTOR) * _MURMUR_FACTOR)


def _crosses(
    indices: list[Array], values: list[Array], shapes: list[Array], dense: list[Array]
) -> tuple[Array, list[tuple[Any, ...]], Array]:
    """Return a sparse matrix with, in each row, every choice of a value from each feature."""
    require(len(indices) == len(values), "each sparse feature must have indices and values")
    counts = {vector(shape, "a dense shape", 2)[0] for shape in shapes}
    counts |= {len(ranked(x, 2, "a dense feature")) for x in dense}
    require(len(counts) == 1, "the features differ in their batch size")
    (count,) = reserve(counts, f"V{64 * (len(values) + len(dense))}")
    features = []
    for places, items, shape in zip(indices, values, shapes):
        positions_of(places, shape)
        require_one_each(places, items)
        require((np.diff(places[:, 0]) >= 0).all(), "the rows are out of order")
        ends = np.searchsorted(places[:, 0], np.arange(count + 1))
        features.append([items[start:stop] for start, stop in itertools.pairwise(ends)])
    rows = list(zip(*features, *dense))
    lengths = [math.prod(map(len, row)) for row in rows]
    reserve((sum(lengths), len(values) + len(dense)), "V64")
    chosen = [c for row in rows for c in itertools.product(*(items.tolist() for items in row))]
    places, shape = sparse_rows(lengths)
    return places, chosen, shape


def _spelled(chosen: list[tuple[Any, ...]], separator: bytes) -> Array:
    parts = ([b"%d" % item if isinstance(item, int) else item for item in c] for c in chosen)
    return string_array((joined(part, separator) for part in parts), [len(chosen)])


@kernel("SparseCross")
def cross(
    *features: list[Array], out_type: DType, internal_type: DType, num_buckets: int, hash_key: int
) -> tuple[Array, Array, Array]:
    are_strings = all(x.dtype.kind == "O" for x in (*features[1], *features[3]))
    require(are_strings or internal_type is not STRING, "the features must all be strings")
    indices, chosen, shape = _crosses(*features)
    if out_type is STRING:
        return indices, _spelled(chosen, b"_X_"), shape
    numbers = ([n & MASK if isinstance(n, int) else fingerprint64(n) for n in c] for c in chosen)
    hashes = [
        reduce(_chained, row, hash_key & MASK) % (num_buckets or 2**63 - 1) for row in numbers
    ]
    return indices, np.array(hashes, np.int64), shape


@kernel("SparseCrossV2")
def cross_with_separator(*inputs: Any) -> tuple[Array, Array, Array]:
    indices, chosen, shape = _crosses(*inputs[:4])
    return indices, _spelled(chosen, scalar(inputs[4], "the separator")), shape
