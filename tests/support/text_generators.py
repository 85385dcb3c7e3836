"""How to draw a plausible call of each op on strings."""

import base64

import numpy as np
from support.op_case import INTEGERS, case
from support.op_generators import WIDE, generates, int64


def texts(d, alphabet, shape=(4,), longest=8):
    """Strings of pieces from the alphabet."""
    words = [
        "".join(d.pick(*alphabet) for _ in range(d.int(0, longest))).encode()
        for _ in range(int(np.prod(shape)))
    ]
    return np.array(words, object).reshape(shape)


@generates("""StringJoin ReduceJoin UnsortedSegmentJoin StringLength StringLower StringUpper
    StringStrip""")
def strings(d, op):
    x = d.tensor(0, 3, "string")
    if op in ("StringLower", "StringUpper"):
        x = d.pick(x.ravel()[:2], texts(d, "aZ éÉßΣσǅİıŉ."))
        return case(op, x, encoding=d.pick("", "utf-8"))
    ids = d.indices(x.shape[: d.int(1, 2)], 3)
    return {
        "StringJoin": lambda: case(op, [x, b"-", d.like(x)], separator=d.pick("", ", ")),
        "ReduceJoin": lambda: case(op, x, d.axes(x.ndim), keep_dims=d.flag(), separator="|"),
        "UnsortedSegmentJoin": lambda: case(op, x, ids, d.int(3, 4), separator=d.pick("", "|")),
        "StringLength": lambda: case(op, x, unit=d.pick("BYTE", "UTF8_CHAR")),
    }.get(op, lambda: case(op, x))()


@generates("Substr")
def substrings(d, op):
    shape = d.shape(0, 2)
    x = d.array(d.pick(shape, shape, d.broadcastable(shape)), "string")
    places = d.pick([], x.shape, d.broadcastable(shape))
    start = d.indices(places, 3) * np.int32(d.pick(0, 1, -1))
    x = np.asarray(x + np.asarray(d.pick(b"", "é€".encode(), b"xy"), object), object)
    count = d.indices(places, 5) - np.int32(d.flag(0.2))
    return case(op, x, start, count, unit=d.pick("BYTE", "UTF8_CHAR"))


@generates("StringSplit StringSplitV2")
def splits(d, op):
    x = d.pick(d.tensor(1, 1, "string"), texts(d, "ab, ^]\t"))
    if op == "StringSplit":
        return case(op, x, d.pick(b"", b",", b", ", b"^]-"), skip_empty=d.flag())
    return case(op, x, d.pick(b"", b",", b"a,"), maxsplit=d.int(-1, 2))


@generates("StringNGrams")
def n_grams(d, op):
    ends = int64(np.cumsum([0, *d.ints(d.size(), 0, 4)]))
    attrs = {"separator": d.pick("", " "), "left_pad": "<", "right_pad": d.pick("", ">")}
    attrs |= {"ngram_widths": d.ints(d.int(1, 2), 1, 5), "pad_width": d.int(-1, 2)}
    return case(op, d.array([ends[-1]], "string"), ends, preserve_short_sequences=d.flag(), **attrs)


_ATOMS = r"""a a b b c . é A \. \d \w \W \s \S \n \x61 \141 \x{e9} \pL \p{Lu} \P{L} [a-c] [^a] []a]
    [^\W\d] [a\-c] [[:alpha:]] [[:^punct:]_] [-a] [a-] \Qa.\E { a{,2} ] \_ [\x{80}-\x{10FFFF}]
    Σ ß k""".split()  # noqa: SIM905
_ANCHORS = ("^", "$", r"\A", r"\z", r"\b", "(?i)", "(?s)", "(?m)", "(?U)", "(?-i)")
_COUNTS = ("*", "+", "?", "*?", "+?", "??", "{2}", "{1,}", "{0,2}", "{1,2}?")


def pattern(d, depth=2):
    """A regular expression in RE2's syntax."""

    def item():
        if d.flag(0.12):
            return d.pick(*_ANCHORS)
        body = d.pick(*_ATOMS)
        if depth and d.flag(0.3):
            body = d.pick("(", "(", "(?:", "(?i:") + pattern(d, depth - 1) + ")"
        return body + d.pick(*_COUNTS) * d.flag(0.4)

    branches = range(d.pick(1, 1, 2, 3))
    return "|".join("".join(item() for _ in range(d.pick(1, 1, 2, 3))) for _ in branches)


@generates("StaticRegexReplace StaticRegexFullMatch RegexReplace RegexFullMatch")
def regular_expressions(d, op):
    x = texts(d, "aaaabbbcAéÉςẞ\u212a. \n1_]", [d.size(), 3], d.pick(2, 8))
    old = d.pick("[a-c,]", r"\. ", pattern(d), pattern(d), pattern(d))
    new = d.pick("_", "", r"<\0>", r"\\", r"[\1]" if "(" in old.replace("(?", "") else "é")
    if op.endswith("Match"):
        return case(op, x, pattern=old) if "Static" in op else case(op, x, old.encode())
    if "Static" in op:
        return case(op, x, pattern=old, rewrite=new, replace_global=d.flag(0.7))
    return case(op, x, old.encode(), new.encode(), replace_global=d.flag(0.7))


@generates("UnicodeDecode UnicodeDecodeWithOffsets UnicodeTranscode UnicodeEncode")
def unicode(d, op):
    attrs = {"errors": d.pick("replace", "ignore", "strict"), "replacement_char": d.pick(63, 65533)}
    if op in ("UnicodeEncode", "UnicodeTranscode"):
        attrs["output_encoding"] = d.pick("UTF-8", "UTF-16-BE", "UTF-32-BE")
    if op == "UnicodeEncode":
        ends = int64(np.cumsum([0, *d.ints(d.size(), 0, 3)]))
        odd = (-1, 0xD800, 0xDC00, 0xFFFE, 0xFDD0, 0x110000) * d.flag(0.4)
        return case(
            op, [d.pick(0, 65, 233, 8364, 0x1F600, *odd) for _ in range(ends[-1])], ends, **attrs
        )
    encoding = d.pick("UTF-8", "utf8", "UTF-8", "UTF-16-BE", "UTF-32LE", "ISO-8859-1")
    x = texts(d, "a\0\né" if "ISO" in encoding else "a\0\né€😀\ufeff", d.shape(0, 2))
    for at in np.ndindex(x.shape):
        x[at] = x[at].decode().encode(encoding)
        if encoding == "UTF-8" and d.flag(0.3):
            odd = (0x41, 0x80, 0x90, 0xA0, 0xBF, 0xC0, 0xC3, 0xE0, 0xE2, 0xED, 0xF0, 0xF4, 0xFF)
            x[at] += bytes(d.pick(*odd) for _ in range(d.int(1, 4)))
    return case(op, x, input_encoding=encoding, replace_control_characters=d.flag(0.3), **attrs)


@generates("AsString StringToNumber DecodeRaw DecodePaddedRaw EncodeBase64 DecodeBase64")
def conversions(d, op):
    if op == "AsString":
        x = d.tensor(dtypes=(*WIDE, "int32", "int64", "bool"))
        floats = {"precision": d.int(-1, 3), d.pick("scientific", "shortest"): d.flag()}
        attrs = floats if x.dtype.kind == "f" else {}
        if x.dtype.kind == "b" and d.flag():
            return case(op, texts(d, "aé "), width=d.pick(-1, 7), fill=d.pick("", "0", "-"))
        return case(op, x, width=d.pick(-1, 7), fill=d.pick("", "0"), **attrs)
    if op == "StringToNumber":
        choices = (b"12", b"-7", b" 3 ", b"+4", b"12", b"1.5e1", b"x", b"-Inf", b"nan", b"1e99")
        return case(op, [d.pick(*choices) for _ in "ab"], out_type=d.pick(*WIDE, "int32", "int64"))
    if op == "DecodeRaw":
        return case(op, [d.rng.bytes(8)] * 2, out_type="int16", little_endian=d.flag())
    data = [d.rng.bytes(d.int(0, 9)) for _ in range(3)]
    if op == "DecodePaddedRaw":
        dtype = d.pick("uint8", "int16", "int32")
        return case(op, data, d.pick(4, 8), out_type=dtype, little_endian=d.flag())
    if op == "EncodeBase64":
        return case(op, data, pad=d.flag())
    encoded = [base64.urlsafe_b64encode(item).rstrip(d.pick(b"", b"=")) for item in data]
    return case(op, [*encoded, d.pick(b"", texts(d, "Qa-_=+", ()).item())])


@generates("DecodeCSV")
def csv(d, op):
    delimiter, quotes = d.pick(",", "\t", "|"), d.flag(0.8)
    columns = [
        ("1", " -2", "", "NA", '"3"'),
        ("a b", "", '"x""y"', f'"p{delimiter}q"', '"\n"', "NA", "é"),
        ("0.1", "1e3", "", "inf"),
    ]
    records = [delimiter.join(d.pick(*c) for c in columns).encode() for _ in range(d.size())]
    if d.flag(0.2):
        records = [texts(d, ["1", delimiter, delimiter, '"', "\n"], (), 6).item()]
    defaults = [int64([7]), np.array([b"none"], object), d.array(d.pick([], [1], [0]), WIDE)]
    chosen = d.pick([], [], [0, 2], [1], [2])
    defaults = [defaults[i] for i in chosen or range(3)]
    attrs = {"field_delim": delimiter, "use_quote_delim": quotes, "select_cols": chosen}
    return case(op, np.array(records, object), defaults, na_value="NA", **attrs)


@generates("StringFormat")
def formatting(d, op):
    numbers = d.tensor(0, 3, (*WIDE, *INTEGERS, "float16", "bool"))
    x = d.pick(numbers, texts(d, "a é\"'\\\n\0\x7f1", d.shape(0, 2)))
    attrs = {"template": "x={} and {}.", "placeholder": "{}", "summarize": d.pick(-1, 1, 3)}
    return case(op, [x, d.like(x, [])], **attrs)


@generates("StringToHashBucket StringToHashBucketFast StringToHashBucketStrong Fingerprint")
def hashes(d, op):
    if op == "Fingerprint":
        return case(op, d.tensor(1, 3), b"farmhash64")
    words = [d.rng.bytes(d.int(0, limit)) for limit in (3, 8, 16, 32, 64, 300)]
    key = {"key": d.ints(2, -(2**62), 2**62)} if op.endswith("Strong") else {}
    return case(op, words, num_buckets=2**62 + 1, **key)
