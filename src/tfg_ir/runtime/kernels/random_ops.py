"""Random numbers. With a seed they are TensorFlow's own, from the Philox generator."""

from __future__ import annotations

import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import FLOAT32, FLOAT64, DType
from tfg_ir.ops.kernels.checks import require, reserve, scalar, valid_shape, vector
from tfg_ir.ops.kernels.lists import unwrapped
from tfg_ir.runtime.kernels.variables import Variable
from tfg_ir.runtime.state import Node, stateful

_WORD, _LOW_WORD = np.uint64(32), np.uint64(2**32 - 1)
_PHILOX, _AUTOMATIC = 1, 3
BLOCKS_PER_OUTPUT = 256
"""How far TensorFlow moves a generator on for each number that it gives."""


@dataclass
class Philox:
    key: int
    counter: int

    def blocks(self, offsets: Array) -> Array:
        """Return four 32-bit words for each offset from the counter."""
        start = np.uint64(self.counter % 2**64)
        low = offsets.astype(np.uint64) + start
        high = (low < start).astype(np.uint64) + np.uint64((self.counter >> 64) % 2**64)
        a, b, c, d = low & _LOW_WORD, low >> _WORD, high & _LOW_WORD, high >> _WORD
        for round_number in range(10):
            first = np.uint64((self.key + round_number * 0x9E3779B9) % 2**32)
            second = np.uint64(((self.key >> 32) + round_number * 0xBB67AE85) % 2**32)
            x, y = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
            a, b, c, d = (
                y >> _WORD ^ b ^ first,
                y & _LOW_WORD,
                x >> _WORD ^ d ^ second,
                x & _LOW_WORD,
            )
        return np.stack([a, b, c, d], -1).astype(np.uint32)

    def words(self, count: int) -> Array:
        return self.blocks(np.arange(-(-count // 4))).ravel()[:count]


def _joined(first: int, second: int) -> int:
    return first % 2**64 | (second % 2**64) << 64


def unit_interval(words: Array, dtype: DType) -> Any:
    """Turn random bits into floats from 0 to 1, by way of the fraction of a number from 1 to 2."""
    widths = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}
    if dtype is FLOAT64:
        words = words[..., ::2].astype(np.uint64) << _WORD | words[..., 1::2]
    scale = 2 ** widths[dtype.name]
    return (words % words.dtype.type(scale) / scale).astype(dtype.numpy)


def _box_muller(words: Array, dtype: DType) -> Array:
    uniform = unit_interval(words, dtype if dtype is FLOAT64 else FLOAT32)
    radius = np.sqrt(-2 * np.log(np.maximum(uniform[..., ::2], 1e-7)))
    angle = 2 * np.pi * uniform[..., 1::2]
    return np.stack([np.sin(angle) * radius, np.cos(angle) * radius], -1).reshape(uniform.shape)


def _words_each(dtype: DType) -> int:
    return 2 if dtype.bits == 64 else 1


def _uniform(source: Philox, count: int, dtype: DType) -> Any:
    return unit_interval(source.words(count * _words_each(dtype)), dtype)


def _normal(source: Philox, count: int, dtype: DType) -> Array:
    return _box_muller(source.words((count + count % 2) * _words_each(dtype)), dtype)[:count]


def _truncated_normal(source: Philox, count: int, dtype: DType) -> Array:
    """Return truncated normal values. Each group of results has its own stream, and takes its first
    draws within 2 of zero."""
    group = 4 // _words_each(dtype)
    streams = np.arange(-(-count // group)) * (BLOCKS_PER_OUTPUT * group // 4)
    reserve([len(streams), 24], np.float64)
    words = source.blocks(streams[:, None] + np.arange(6)).reshape(len(streams), 24)
    draws = _box_muller(words, dtype)
    order = np.argsort(np.abs(draws) >= 2, 1, "stable")[:, :group]
    return np.take_along_axis(draws, order, 1).ravel()[:count]


def _bits(source: Philox, count: int, dtype: DType) -> Array:
    require(dtype.bits >= 32, f"{dtype.name} is not supported")
    return source.words(count * _words_each(dtype)).view(dtype.numpy)


def _between(low: Array, high: Array) -> Distribution:
    span = scalar(high, "the maximum") - scalar(low, "the minimum")

    def draw(source: Philox, count: int, dtype: DType) -> Any:
        require(span > 0 or not count, "the minimum must be below the maximum")
        bits = _bits(source, count, dtype).view(f"u{dtype.itemsize}")
        return (bits % bits.dtype.type(max(span, 1))).view(dtype.numpy) + low

    return draw


Distribution = Callable[[Philox, int, DType], Array]


def _sample(distribution: Distribution, source: Philox, shape: Array, dtype: DType) -> Array:
    sizes = reserve(vector(shape, "the shape"), np.uint64)
    return distribution(source, math.prod(sizes), dtype).reshape(sizes)


def reserved(node: Node, blocks: int) -> Philox:
    """Return the node's own generator where its last run left it, and move it on by some blocks."""
    if node.op not in node.state.resources:
        seeds = node.op.attrs["seed"], node.op.attrs["seed2"]
        key, stream = seeds if any(seeds) else (secrets.randbits(64), secrets.randbits(64))
        node.state.resources[node.op] = Philox(key % 2**64, _joined(0, stream))
    source = node.state.resources[node.op]
    source.counter += blocks
    return Philox(source.key, source.counter - blocks)


def _from_node(node: Node, distribution: Distribution, shape: Array, dtype: DType) -> Array:
    count = math.prod(valid_shape(vector(shape, "the shape")))
    return _sample(distribution, reserved(node, count * BLOCKS_PER_OUTPUT), shape, dtype)


def from_seed(seed: Array) -> Philox:
    mixer = Philox(0x02461E293EC8F720, _joined(*vector(seed, "the seed", 2)))
    key, stream = mixer.words(4).view(np.uint64).tolist()
    return Philox(key, _joined(0, stream))


def from_counter(key: Array, counter: Array, algorithm: Array) -> Philox:
    _require_philox(algorithm)
    return Philox(vector(key, "the key", 1)[0], _joined(*vector(counter, "the counter", 2)))


def _require_philox(algorithm: Array) -> None:
    is_philox = scalar(algorithm, "the algorithm") in (_PHILOX, _AUTOMATIC)
    require(is_philox, "only the Philox algorithm is supported")


def _declare(name: str, stateless_name: str, distribution: Callable[..., Distribution]) -> None:
    """Declare the stateful and the stateless kernel of a distribution. `distribution` takes the
    inputs that follow the shape and the seed."""

    def with_node(
        node: Node, shape: Array, *rest: Array, dtype: Any = None, Tout: Any = None
    ) -> Array:
        return _from_node(node, distribution(*rest), shape, dtype or Tout)

    def with_seed(node: Node, shape: Array, seed: Array, *rest: Array, dtype: DType) -> Array:
        return _sample(distribution(*rest), from_seed(seed), shape, dtype)

    def with_counter(node: Node, shape: Array, *rest: Array, dtype: DType) -> Array:
        return _sample(distribution(*rest[3:]), from_counter(*rest[:3]), shape, dtype)

    if name:
        stateful(name)(with_node)
    stateful(stateless_name)(with_seed)
    stateful(f"{stateless_name}V2")(with_counter)


_declare("RandomUniform", "StatelessRandomUniform", lambda: _uniform)
_declare("RandomStandardNormal", "StatelessRandomNormal", lambda: _normal)
_declare("TruncatedNormal", "StatelessTruncatedNormal", lambda: _truncated_normal)
_declare("RandomUniformInt", "StatelessRandomUniformInt", _between)
_declare("", "StatelessRandomUniformFullInt", lambda: _bits)


@stateful("StatelessRandomGetKeyCounter")
def key_and_counter(node: Node, seed: Array) -> tuple[Array, Array]:
    source = from_seed(seed)
    return np.array([source.key], np.uint64), np.array([0, source.counter >> 64], np.uint64)


@stateful("StatelessRandomGetAlg")
def algorithm(node: Node) -> int:
    return _PHILOX


@stateful("StatelessRandomGetKeyCounterAlg")
def key_counter_and_algorithm(node: Node, seed: Array) -> tuple[Array, Array, int]:
    return *key_and_counter(node, seed), _PHILOX


@stateful("RngReadAndSkip")
def read_and_skip(node: Node, handle: Array, algorithm: Array, delta: Array) -> Array:
    _require_philox(algorithm)
    variable = unwrapped(handle, Variable)
    state = variable.dereferenced()
    require(state.dtype == np.int64, "the state must be int64")
    low, high, key = vector(state, "the state", 3)
    counter = _joined(low, high) + scalar(delta, "the step") * BLOCKS_PER_OUTPUT
    moved = [number % 2**64 for number in (counter, counter >> 64, key)]
    variable.assign(np.array(moved, np.uint64).view(np.int64))
    return state
