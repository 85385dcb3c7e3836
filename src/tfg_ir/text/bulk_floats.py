"""Formatting many float32 numbers at once, to the same digits as `floats.format_float`.

Each number becomes a row of characters in which unused columns are NUL, and those are then squeezed
out. Numbers outside the usual range, or too near a rounding boundary for doubles to decide, go to
`format_float`.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfg_ir.ir.tensors import Array
from tfg_ir.text.floats import (
    FORMATS,
    MAX_ZEROS,
    SHORT_DIGITS,
    bits_for_digits,
    format_float,
)

_LONG_DIGITS = 9
_LOWEST, _HIGHEST = 1e-9, 1e4
_MARGIN = 1e-5
_POWERS = 10.0 ** np.arange(23)

# A row: sign, "0.00" before small numbers, digits with room for a point after each of the first
# four, "E-4", and what separates it from the next.
_FIRST_DIGIT, _POINTS = 5, 4
_SUFFIX = _FIRST_DIGIT + _LONG_DIGITS + _POINTS
_SEPARATOR = _SUFFIX + 4
_WIDTH = _SEPARATOR + 2


def format_lists(data: bytes, sizes: Sequence[int]) -> list[str]:
    """Cut these little-endian numbers into lists of these sizes, and return the text of each
    without brackets."""
    values = np.frombuffer(data, "<f4")
    with np.errstate(invalid="ignore"):
        magnitudes = np.abs(values).astype(np.float64)
        is_sure = (
            (magnitudes > _LOWEST) & (magnitudes < _HIGHEST) & (np.floor(magnitudes) != magnitudes)
        )
    magnitudes[~is_sure] = 0.1

    fractions, exponents = np.frexp(magnitudes)
    mantissas = (fractions * 2**24).astype(np.int32)
    halvings = 25 - exponents - np.frexp(mantissas & -mantissas)[1]
    logarithms = np.log2(magnitudes) + halvings * np.log2(10)
    is_sure &= np.abs(logarithms - np.rint(logarithms)) > 1e-9
    lengths = logarithms.astype(np.int32) + 1

    short, short_powers = _round(magnitudes, halvings, lengths, SHORT_DIGITS, is_sure)
    digits, powers = _round(magnitudes, halvings, lengths, _LONG_DIGITS, is_sure)
    read_back = (short / _POWERS[SHORT_DIGITS - 1 - short_powers]).astype(np.float32)
    is_short = read_back == magnitudes
    digits = np.where(is_short, short * 10 ** (_LONG_DIGITS - SHORT_DIGITS), digits)
    powers = np.where(is_short, short_powers, powers)

    rows = _rows(np.signbit(values), digits.astype(np.int32), powers.astype(np.int8), is_short)
    unsure = np.flatnonzero(~is_sure)
    texts = [format_float(bits, FORMATS["f32"]) for bits in values.view("<u4")[unsure].tolist()]
    characters = np.array(texts, f"S{_SEPARATOR}").view(np.uint8)
    rows[:_SEPARATOR, unsure] = characters.reshape(-1, _SEPARATOR).T
    rows[_SEPARATOR:] = [[ord(",")], [ord(" ")]]
    rows[_SEPARATOR:, np.cumsum(sizes) - 1] = [[ord("\n")], [0]]
    return rows.T.tobytes().translate(None, b"\0").decode().split("\n")[:-1]


def _round(
    magnitudes: Array, halvings: Array, lengths: Array, precision: int, is_sure: Array
) -> tuple[Array, Array]:
    """Return `precision` digits of each, and the power of ten of the first. Updates `is_sure`."""
    cut = np.maximum(lengths - bits_for_digits(precision), 0) * 59 // 196
    scale = halvings - cut
    scaled = magnitudes * _POWERS[scale]
    kept = np.floor(scaled)
    is_sure &= (cut == 0) | (np.abs(scaled - kept - 0.5) < 0.5 - _MARGIN)
    count = np.searchsorted(_POWERS, kept, side="right")
    padded = kept * _POWERS[precision + 3 - count]
    digits = np.floor((padded + 500) / 1000)
    is_sure &= digits < 10**precision
    return digits, count - 1 - scale


def _rows(is_negative: Array, digits: Array, powers: Array, is_short: Array) -> Array:
    """Return the characters, transposed: `rows[column]` has that column of every number."""
    rows = np.zeros((_WIDTH, len(digits)), np.uint8)

    def put(column: int, character: str | Array, where: Array) -> None:
        rows[column] = where * (
            np.uint8(ord(character)) if isinstance(character, str) else character
        )

    has_exponent = is_short | (powers < -MAX_ZEROS)
    is_small = ~has_exponent & (powers < 0)
    put(0, "-", is_negative)
    put(1, "0", is_small)
    put(2, ".", is_small)
    put(3, "0", is_small & (powers < -1))
    put(4, "0", is_small & (powers < -2))

    points = np.where(has_exponent, 0, powers)
    is_significant = np.zeros(len(digits), bool)
    for place in reversed(range(_LONG_DIGITS)):
        rest = digits // 10
        digit, digits = (digits - rest * 10).astype(np.uint8), rest
        is_significant |= digit != 0
        if place == SHORT_DIGITS:
            is_significant |= is_short
        column = _FIRST_DIGIT + place + min(place, _POINTS)
        put(column, digit + np.uint8(ord("0")), is_significant)
        if place < _POINTS:
            put(column + 1, ".", points == place)

    rows[_SUFFIX] = np.where(is_short, ord("e"), ord("E")) * has_exponent
    rows[_SUFFIX + 1] = np.where(powers < 0, ord("-"), ord("+")) * has_exponent
    put(_SUFFIX + 2, "0", is_short)
    put(_SUFFIX + 3, (np.abs(powers) + ord("0")).astype(np.uint8), has_exponent)
    return rows
