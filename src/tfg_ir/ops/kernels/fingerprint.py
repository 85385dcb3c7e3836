"""FarmHash's `Fingerprint64`, by which TensorFlow puts strings into buckets."""

from __future__ import annotations

import struct

MASK = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def rotate(value: int, bits: int) -> int:
    value &= MASK
    return (value >> bits | value << 64 - bits) & MASK


def shift_mix(value: int) -> int:
    value &= MASK
    return value ^ value >> 47


def _mix(u: int, v: int, factor: int) -> int:
    return shift_mix((v ^ shift_mix((u ^ v) * factor)) * factor) * factor & MASK


def words(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 8}Q", data)


def fingerprint64(data: bytes) -> int:
    size = len(data)
    factor = _K2 + size * 2
    if size > 64:
        return _long(data)
    if size > 16:
        return _medium(data, factor)
    if size >= 8:
        first, last = words(data[:8] + data[-8:])
        first += _K2
        u, v = rotate(last, 37) * factor + first, (rotate(first, 25) + last) * factor
        return _mix(u, v, factor)
    if size >= 4:
        first, last = struct.unpack("<2I", data[:4] + data[-4:])
        return _mix(size + (first << 3), last, factor)
    if size:
        y, z = data[0] + (data[size // 2] << 8), size + (data[-1] << 2)
        return shift_mix(y * _K2 ^ z * _K0) * _K2 & MASK
    return _K2


def _medium(data: bytes, factor: int) -> int:
    a, b, d, c = words(data[:16] + data[-16:])
    a, c, d = a * (_K1 if len(data) <= 32 else _K2), c * factor, d * _K2
    y = rotate(a + b, 43) + rotate(c, 30) + d
    z = _mix(y, a + rotate(b + _K2, 18) + c, factor)
    if len(data) <= 32:
        return z
    e, f, g, h = words(data[16:32] + data[-32:-16])
    e, g, h = e * factor, (y + g) * factor, (z + h) * factor
    return _mix(rotate(e + f, 43) + rotate(g, 30) + h, e + rotate(f + a, 18) + g, factor)


def _weak_pair(words: tuple[int, ...], a: int, b: int) -> tuple[int, int]:
    a += words[0]
    total = a + words[1] + words[2]
    b = rotate(b + a + words[3], 21) + rotate(total, 44)
    return (total + words[3]) & MASK, (b + a) & MASK


def _long(data: bytes) -> int:
    y = (81 * _K1 + 113) & MASK
    x, z = 81 * _K2 + words(data[:8])[0], shift_mix(y * _K2 + 113) * _K2
    v = w = (0, 0)
    factor, weight = _K1, 1
    for start in [*range(0, len(data) - 64, 64), -64]:
        if start < 0:
            factor, weight = _K1 + ((z & 0xFF) << 1), 9
            w = (w[0] + (len(data) - 1) % 64, w[1])
            v = (v[0] + w[0], v[1])
            w = (w[0] + v[0], w[1])
        block = words(data[start : start + 64 or None])
        x = rotate(x + y + v[0] + block[1], 37) * factor ^ w[1] * weight
        y = rotate(y + v[1] + block[6], 42) * factor + v[0] * weight + block[5]
        z = rotate(z + w[0], 33) * factor
        v = _weak_pair(block[:4], v[1] * factor, x + w[0])
        w = _weak_pair(block[4:], z + w[1], y + block[2])
        x, z = z, x
    first = _mix(v[0], w[0], factor) + shift_mix(y) * _K0 + z
    return _mix(first, _mix(v[1], w[1], factor) + x, factor)
