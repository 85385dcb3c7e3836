"""Ops that split strings into tokens, and join tokens into n-grams."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import pairwise

from tfg_ir.ir.tensors import Array
from tfg_ir.ops.kernels.checks import require, reserve, scalar, vector
from tfg_ir.ops.kernels.ragged import row_lengths, splits_of
from tfg_ir.ops.kernels.sparse import sparse_rows
from tfg_ir.ops.kernels.strings import as_bytes, joined, string_array
from tfg_ir.ops.kernels.table import kernel


def _split(x: Array, split: Callable[[bytes], list[bytes]]) -> tuple[Array, Array, Array]:
    texts = vector(x, "the input")
    reserve([sum(map(len, texts))], "V64")
    rows = list(map(split, texts))
    indices, shape = sparse_rows([len(row) for row in rows])
    return indices, string_array((word for row in rows for word in row), [len(indices)]), shape


@kernel("StringSplit")
def split_at_bytes(x: Array, delimiter: Array, *, skip_empty: bool) -> tuple[Array, Array, Array]:
    """Split at each of the delimiter's bytes. Without any, split into single bytes."""
    delimiters = scalar(delimiter, "the delimiter")
    if not delimiters:
        return _split(x, lambda text: [bytes([byte]) for byte in text])
    split = re.compile(b"[%s]" % re.escape(delimiters)).split
    return _split(x, lambda text: [w for w in split(text) if w or (text and not skip_empty)])


@kernel("StringSplitV2")
def split_at_text(x: Array, sep: Array, *, maxsplit: int) -> tuple[Array, Array, Array]:
    separator = scalar(sep, "the separator")

    def split(text: bytes) -> list[bytes]:
        parts = text.split(separator or None, maxsplit) if maxsplit else [text]
        # At white space, TensorFlow gives the rest after the last split even if it is empty.
        return parts + [b""] * (not separator and len(parts) == maxsplit)

    return _split(x, split)


@kernel("StringNGrams")
def n_grams(
    x: Array,
    splits: Array,
    *,
    separator: str | bytes,
    ngram_widths: list[int],
    left_pad: str | bytes,
    right_pad: str | bytes,
    pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[Array, Array]:
    words = vector(x, "the data")
    count = len(row_lengths(splits, len(words)))
    require(min(ngram_widths, default=1) > 0, "the widths must be positive")
    widest = max([pad_width, *ngram_widths])
    reserve((len(words) + count * 2 * widest, sum(ngram_widths) + 1), "V16")

    def padded(row: list[bytes], width: int) -> list[bytes]:
        return [as_bytes(left_pad)] * width + row + [as_bytes(right_pad)] * width

    def grams_of(row: list[bytes]) -> list[list[bytes]]:
        grams = []
        for width in ngram_widths:
            whole = padded(row, width - 1 if pad_width < 0 else min(pad_width, width - 1))
            grams += [whole[start : start + width] for start in range(len(whole) - width + 1)]
        if preserve_short_sequences and row and not grams:
            require(pad_width >= 0, "a short sequence needs a fixed width of padding")
            return [padded(row, pad_width)]
        return grams

    # Without any word, TensorFlow does not pad the empty rows.
    rows = [grams_of(words[a:b]) if words else [] for a, b in pairwise(splits.tolist())]
    lengths = [len(row) for row in rows]
    grams = (joined(gram, as_bytes(separator)) for row in rows for gram in row)
    return string_array(grams, [sum(lengths)]), splits_of(lengths)
