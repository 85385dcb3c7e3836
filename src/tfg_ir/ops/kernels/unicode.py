"""Conversions between encoded text and Unicode code points."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import require, reserve, vector
from tfg_ir.ops.kernels.ragged import row_lengths, splits_of
from tfg_ir.ops.kernels.strings import mapped, string_array
from tfg_ir.ops.kernels.table import kernel

_CODECS = {
    **{name: name for name in ("utf8", "ascii", "latin1")},
    **{f"utf{bits}{order}": f"utf-{bits}-{order}" for bits in (16, 32) for order in ("be", "le")},
    "usascii": "ascii",
    "iso88591": "latin1",
}
"""By the name that ICU knows, without case and punctuation."""
_SURROGATES = range(0xD800, 0xE000)
_CODE_POINTS = range(0x110000)
_MARK_ERRORS = "tfg_ir.mark"


def _mark(error: Any) -> tuple[str, int]:
    """Stand in for malformed bytes with a surrogate that tells how many they are."""
    return chr(_SURROGATES.start + error.end - error.start), error.end


codecs.register_error(_MARK_ERRORS, _mark)


class _Decoder(NamedTuple):
    encoding: str
    errors: str
    replacement: int
    replaces_controls: bool

    def codec(self) -> str:
        """Return Python's name of the encoding, or raise if an option is invalid."""
        _require_character(self.replacement)
        name = "".join(filter(str.isalnum, str(self.encoding))).lower()
        require(name in _CODECS, f"the encoding {self.encoding!r} is not supported")
        return _CODECS[name]

    def characters(self, data: bytes, codec: str) -> Iterator[tuple[int, int]]:
        """Yield each code point, with the offset of its first byte."""
        try:
            text = data.decode(codec, _MARK_ERRORS if codec == "utf8" else "strict")
        except UnicodeDecodeError:
            raise EvaluationError("malformed text is supported only in UTF-8") from None
        offset = 0
        for character in text:
            code = ord(character)
            is_malformed = code in _SURROGATES
            require(not is_malformed or self.errors != "strict", "the text is malformed")
            if not (is_malformed or (self.replaces_controls and code < 0x20)):
                yield code, offset
            elif self.errors != "ignore":
                yield self.replacement, offset
            offset += code - _SURROGATES.start if is_malformed else len(character.encode(codec))


def _require_character(replacement: int) -> None:
    is_valid = replacement in _CODE_POINTS and replacement not in _SURROGATES
    require(is_valid, f"the replacement {replacement} is not a character")


@kernel("UnicodeDecodeWithOffsets")
def decode_with_offsets(
    x: Array,
    *,
    input_encoding: str,
    errors: str,
    replacement_char: int,
    replace_control_characters: bool,
) -> tuple[Array, Array, Array]:
    decoder = _Decoder(input_encoding, errors, replacement_char, replace_control_characters)
    codec, texts = decoder.codec(), vector(x.ravel(), "the input")
    reserve([sum(map(len, texts))], "V128")
    rows = [list(decoder.characters(text, codec)) for text in texts]
    pairs = np.array([pair for row in rows for pair in row], np.int64).reshape(-1, 2)
    return splits_of([len(row) for row in rows]), pairs[:, 0], pairs[:, 1]


@kernel("UnicodeDecode")
def decode(
    x: Array,
    *,
    input_encoding: str,
    errors: str,
    replacement_char: int,
    replace_control_characters: bool,
) -> tuple[Array, Array]:
    return decode_with_offsets(
        x,
        input_encoding=input_encoding,
        errors=errors,
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
    )[:2]


@kernel("UnicodeTranscode")
def transcode(
    x: Array,
    *,
    input_encoding: str,
    output_encoding: str,
    errors: str,
    replacement_char: int,
    replace_control_characters: bool,
) -> Array:
    decoder = _Decoder(input_encoding, errors, replacement_char, replace_control_characters)
    codec = decoder.codec()

    def converted(data: bytes) -> bytes:
        reserve([len(data)], "V64")
        if errors == "strict" and replace_control_characters:
            plain = decoder._replace(replaces_controls=False).characters(data, codec)
            require(all(code >= 0x20 for code, _ in plain), "the text has a control character")
        text = "".join(chr(code) for code, _ in decoder.characters(data, codec))
        return text.encode(output_encoding)

    return mapped(converted, x)


@kernel("UnicodeEncode")
def encode(
    x: Array, splits: Array, *, errors: str, output_encoding: str, replacement_char: int
) -> Array:
    _require_character(replacement_char)
    codes = vector(x, "the code points")
    count = len(row_lengths(splits, len(codes)))

    def character(code: int) -> str:
        if code in _CODE_POINTS and code not in _SURROGATES:
            return chr(code)
        require(errors != "strict", f"{code} is not a character")
        return "" if errors == "ignore" else chr(replacement_char)

    rows = (codes[start:stop] for start, stop in pairwise(splits.tolist()))
    return string_array(("".join(map(character, r)).encode(output_encoding) for r in rows), [count])
