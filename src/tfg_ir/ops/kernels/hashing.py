"""Ops that hash strings into buckets."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import STRING, DType
from tfg_ir.ops.kernels.checks import min_rank, require, reserve, scalar
from tfg_ir.ops.kernels.fingerprint import MASK, fingerprint64, rotate, shift_mix, words
from tfg_ir.ops.kernels.strings import numbers_of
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


def chained(first: int, second: int) -> int:
    """Return one fingerprint for two."""
    state = (first ^ _MURMUR_FACTOR) ^ shift_mix(second * _MURMUR_FACTOR) * _MURMUR_FACTOR
    return shift_mix(shift_mix(state * _MURMUR_FACTOR) * _MURMUR_FACTOR)
