"""FarmHash's `Fingerprint64`, by which TensorFlow puts strings into buckets."""

from __future__ import annotations

import struct

_MASK = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def _rotate(value: int, bits: int) -> int:
    value &= _MASK
    return (value >> bits | value << 64 - bits) & _MASK


def _shift_mix(value: int) -> int:
    value &= _MASK
    return value ^ value >> 47


def _mix(u: int, v: int, factor: int) -> int:
    return _shift_mix((v ^ _shift_mix((u ^ v) * factor)) * factor) * factor & _MASK


def _words(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 8}Q", data)


def fingerprint64(data: bytes) -> int:
    size = len(data)
    factor = _K2 + size * 2
    if size > 64:
        return _long(data)
    if size > 16:
        return _medium(data, factor)
    if size >= 8:
        first, last = _words(data[:8] + data[-8:])
        first += _K2
        u, v = _rotate(last, 37) * factor + first, (_rotate(first, 25) + last) * factor
        return _mix(u, v, factor)
    if size >= 4:
        first, last = struct.unpack("<2I", data[:4] + data[-4:])
        return _mix(size + (first << 3), last, factor)
    if size:
        y, z = data[0] + (data[size // 2] << 8), size + (data[-1] << 2)
        return _shift_mix(y * _K2 ^ z * _K0) * _K2 & _MASK
    return _K2


def _medium(data: bytes, factor: int) -> int:
    a, b, d, c = _words(data[:16] + data[-16:])
    a, c, d = a * (_K1 if len(data) <= 32 else _K2), c * factor, d * _K2
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    z = _mix(y, a + _rotate(b + _K2, 18) + c, factor)
    if len(data) <= 32:
        return z
    e, f, g, h = _words(data[16:32] + data[-32:-16])
    e, g, h = e * factor, (y + g) * factor, (z + h) * factor
    return _mix(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _weak_pair(words: tuple[int, ...], a: int, b: int) -> tuple[int, int]:
    a += words[0]
    total = a + words[1] + words[2]
    b = _rotate(b + a + words[3], 21) + _rotate(total, 44)
    return (total + words[3]) & _MASK, (b + a) & _MASK


def _long(data: bytes) -> int:
    y = (81 * _K1 + 113) & _MASK
    x, z = 81 * _K2 + _words(data[:8])[0], _shift_mix(y * _K2 + 113) * _K2
    v = w = (0, 0)
    factor, weight = _K1, 1
    for start in [*range(0, len(data) - 64, 64), -64]:
        if start < 0:
            factor, weight = _K1 + ((z & 0xFF) << 1), 9
            w = (w[0] + (len(data) - 1) % 64, w[1])
            v = (v[0] + w[0], v[1])
            w = (w[0] + v[0], w[1])
        block = _words(data[start : start + 64 or None])
        x = _rotate(x + y + v[0] + block[1], 37) * factor ^ w[1] * weight
        y = _rotate(y + v[1] + block[6], 42) * factor + v[0] * weight + block[5]
        z = _rotate(z + w[0], 33) * factor
        v = _weak_pair(block[:4], v[1] * factor, x + w[0])
        w = _weak_pair(block[4:], z + w[1], y + block[2])
        x, z = z, x
    first = _mix(v[0], w[0], factor) + _shift_mix(y) * _K0 + z
    return _mix(first, _mix(v[1], w[1], factor) + x, factor)
