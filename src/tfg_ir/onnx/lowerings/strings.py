"""The string ops that ONNX has, and those that can be made of them."""

from __future__ import annotations

import math
import re
from functools import reduce

from tfg_ir.ir.types import BOOL, STRING
from tfg_ir.onnx.builder import Step
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import Int, OnnxValue, require
from tfg_ir.onnx.lowerings.sparse import compacted
from tfg_ir.onnx.table import family, lowers
from tfg_ir.ops.kernels.regex import Pattern

_WHITE_SPACE = "\t\n\v\f\r"
_LITERAL = r"(?:[^\\^$.|?*+()\[\]{}]|\\[^\w\s])+"
_ASCII_SET = r"\[(?!\^)(?:[ -Z^-~]|\[(?!:)|\\[^\w\s])+\]"


def _recased(b: Converter, x: OnnxValue, action: str, encoding: str) -> OnnxValue:
    """StringNormalizer takes a vector that is not empty. In the C locale it keeps to ASCII."""
    require(
        not encoding, "ONNX Runtime's case conversion of non-ASCII letters depends on the system"
    )
    flat = b.Concat(b.reshape(x, [-1]), [b"a"], axis=0)
    changed = b.StringNormalizer(flat, case_change_action=action, is_case_sensitive=1, locale="C")
    return b.reshape(b.slice(changed, 0, 0, -1), b.shape(x))


family(
    StringLower=lambda b, x, *, encoding: _recased(b, x, "LOWER", encoding),
    StringUpper=lambda b, x, *, encoding: _recased(b, x, "UPPER", encoding),
    StaticRegexFullMatch=lambda b, x, *, pattern: b.RegexFullMatch(x, pattern=pattern),
    RegexFullMatch=lambda b, x, pattern: b.RegexFullMatch(
        x, pattern=b.static(pattern, "the pattern").item()
    ),
    StringToNumber=lambda b, x, *, out_type: b.cast(x, out_type),
)


@lowers("AsString")
def as_string(b: Converter, x: OnnxValue, *, width: int, fill: str) -> OnnxValue:
    is_plain = not x.dtype.is_float and width <= 0 and fill not in ("+", " ")
    require(is_plain, "ONNX formats only integers as TensorFlow does, and cannot pad them")
    return b.Where(x, b"true", b"false") if x.dtype is BOOL else b.cast(x, STRING)


@lowers("StringJoin")
def join(b: Converter, inputs: list[OnnxValue], *, separator: str) -> OnnxValue:
    return reduce(lambda joined, x: _appended(b, joined, separator, x), inputs)


def _appended(b: Converter, x: OnnxValue, separator: str, y: OnnxValue) -> OnnxValue:
    return b.StringConcat(b.StringConcat(x, separator) if separator else x, y)


def _joined(b: Converter, x: OnnxValue, counts: Int, separator: str) -> OnnxValue:
    """Join the first `counts` strings along the last axis."""

    def step(index: OnnxValue, state: list[OnnxValue]) -> Step:
        item = b.Gather(x, index, axis=-1)
        longer = b.Where(index > 0, _appended(b, state[0], separator, item), item)
        return None, [b.Where(index < counts, longer, state[0])], []

    return b.loop(b.size(x, -1), None, [b.zeros(b.sizes(x)[:-1], STRING)], step)[0]


@lowers("ReduceJoin")
def reduce_join(
    b: Converter, x: OnnxValue, axes: OnnxValue, *, keep_dims: bool, separator: str
) -> OnnxValue:
    """The axis that is named first varies fastest."""
    named, sizes = [axis % x.rank for axis in b.ints(axes, "the axes")], b.sizes(x)
    kept = [axis for axis in range(x.rank) if axis not in named]
    count = math.prod(sizes[axis] for axis in named)
    rows = b.reshape(
        b.transpose(x, [*kept, *named[::-1]]), [*(sizes[axis] for axis in kept), count]
    )
    joined = _joined(b, rows, count, separator)
    return b.Unsqueeze(joined, sorted(named)) if keep_dims and named else joined


def _split(
    b: Converter, x: OnnxValue, delimiter: str | bytes, limit: int | None
) -> list[OnnxValue]:
    """Return the parts of each string, padded along a new axis, and how many each has."""
    return b.op_outputs("StringSplit", 2, x, delimiter=delimiter or None, maxsplit=limit)


def _replaced(
    b: Converter, x: OnnxValue, old: str, new: str, limit: int | None = None
) -> OnnxValue:
    parts, counts = _split(b, x, old, limit)
    return _joined(b, parts, counts, new).with_shape(x.shape)


@lowers("StaticRegexReplace")
def replace(
    b: Converter, x: OnnxValue, *, pattern: str, rewrite: str, replace_global: bool
) -> OnnxValue:
    """ONNX cannot replace, but it can split at a fixed text, and join."""
    require(isinstance(pattern, str) and isinstance(rewrite, str), "ONNX's strings are UTF-8")
    require("\\" not in rewrite, "ONNX cannot refer to what a pattern matched")
    if re.fullmatch(_LITERAL, pattern):
        return _replaced(
            b, x, re.sub(r"\\(.)", r"\1", pattern), rewrite, None if replace_global else 1
        )
    is_set = replace_global and re.fullmatch(_ASCII_SET, pattern)
    require(is_set, "ONNX can replace only a fixed text, or each of a set of ASCII characters")
    compiled = Pattern(pattern)
    require(not any(compiled.matches(rewrite)), "the replacement would itself be replaced")
    characters = filter(compiled.fullmatch, map(chr, range(128)))
    return reduce(lambda text, old: _replaced(b, text, old, rewrite), characters, x)


@lowers("StringSplitV2")
def split(
    b: Converter, x: OnnxValue, separator: OnnxValue, *, maxsplit: int
) -> tuple[OnnxValue, ...]:
    delimiter = b.static(separator, "the separator").item()
    if not delimiter:
        # ONNX Runtime takes only spaces for white space.
        require(
            maxsplit < 0, "ONNX Runtime applies maxsplit differently when it splits at white space"
        )
        x = reduce(lambda text, old: _replaced(b, text, old, " "), _WHITE_SPACE, x)
    parts, counts = _split(b, x, delimiter, maxsplit if maxsplit >= 0 else None)
    # At a separator, an empty string has one part.
    parts = b.Concat(parts, b.zeros([b.size(x, 0), 1], STRING), axis=1)
    counts = b.Max(counts, 1) if delimiter else counts
    return compacted(b, parts, b.Range(0, b.size(parts, 1), 1) < b.Unsqueeze(counts, [1]))
