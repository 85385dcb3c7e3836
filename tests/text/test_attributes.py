"""Attributes and types read back, in the spelling that MLIR gives them."""

import struct

import ml_dtypes
import numpy as np
import pytest

from tfg_ir.errors import ParseError
from tfg_ir.ir.attributes import ShapeAttr, TensorProtoAttr
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ir.types import BY_TEXT, FLOAT32, INT32, QINT8, QUINT16, STRING
from tfg_ir.text import dense_printer
from tfg_ir.text.bulk_floats import format_lists
from tfg_ir.text.floats import FORMATS, format_float
from tfg_ir.text.parser import parse
from tfg_ir.text.printer import to_text

BEFORE, AFTER = "module attributes {a.a = ", "} {\n}\n"


def read(text):
    return parse(BEFORE + text + AFTER).attributes["a.a"]


def show(attribute, **options):
    module = parse("")
    module.set_attribute("a.a", attribute)
    return to_text(module, **options).removeprefix(BEFORE).removesuffix(AFTER)


@pytest.mark.parametrize(
    "text",
    [
        "true",
        "-9223372036854775808 : i64",
        "18446744073709551615 : ui64",
        "3 : index",
        "0.00999999977 : f32",
        "-0.000000e+00 : f32",
        "0x7FC00001 : f32",
        "0.123456789012 : f64",
        '[1, 1.000000e+00, 1 : i32, 0x7FF0000000000000 : f64, unit, "a" : i32]',
        r'"\0A\22\\\C3\A9\FF\00"',
        '{a, "b c" = {}}',
        '@"a b"::@c',
        "array<i64>",
        "array<i1: true, false>",
        "dense<> : tensor<0x3xf32>",
        "dense<[[1, 2], [3, 255]]> : tensor<2x2xui8>",
        "dense<[1, -2]> : tensor<2xi4>",
        "dense<[true, false]> : tensor<2xi1>",
        "dense<[0x4B800000, 1.23456788, 1.23456772E-7]> : tensor<3xf32>",
        "dense<(1.000000e+00,2.500000e+00)> : tensor<2xcomplex<f64>>",
        'dense<["0x00", "b"]> : tensor<2x!tf_type.string>',
        'dense<"0x00"> : tensor<!tf_type.string>',
        "dense<1> : vector<2xi32>",
        "dense<7> : tensor<1000000x1000000xi32>",
        "(i1, tensor<?x2xbf16>) -> ((i8) -> i8)",
        "tuple<memref<?xf32>, none, si8>",
        "tensor<*x!tf_type.resource<tensor<3xf32>, tensor<!tf_type.variant>>>",
        "#tf_type.shape<0x1x-1x?>",
        "#tf_type.shape<>",
        "#tf_type.shape<*>",
        '#tf_type.func<"", {}>',
        '#tf_type.func<@f, {T = #tf_type.placeholder<"T">}>',
        "#tf_type.version<producer = 1, min_consumer = 0, bad_consumers = [2, 3]>",
        '#tf_type.full_type<product<named "a", tensor<var 1 : i64>>>',
        '#tf_type<tensor_proto : "0x0A0B"> : tensor<!tf_type.variant>',
        "#tfg.region_attrs<{a} [{}] []>",
    ],
)
def test_canonical_text_is_unchanged(text):
    assert show(read(text)) == text


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("255 : i8", "-1 : i8"),
        ("1 : i1", "true"),
        ("1.1 : f16", "1.099610e+00 : f16"),
        ("1.0e300 : f32", "0x7F800000 : f32"),
        (r'"\n\t\"é"', r'"\0A\09\22\C3\A9"'),
        ("{b = 1, a = unit}", "{a, b = 1 : i64}"),
        ("dense<[2, 2]> : tensor<2xi32>", "dense<2> : tensor<2xi32>"),
        (
            "dense<[1.5, 1.0e300]> : tensor<2xf32>",
            "dense<[1.500000e+00, 0x7F800000]> : tensor<2xf32>",
        ),
        ('dense<"0x01000200"> : tensor<2xi16>', "dense<[1, 2]> : tensor<2xi16>"),
        ('dense<"0xFF"> : tensor<9xi1>', "dense<true> : tensor<9xi1>"),
        ("tensor< 2 x ? x f32 >", "tensor<2x?xf32>"),
        ("!tf_type<variant<tensor<f32>>>", "!tf_type.variant<tensor<f32>>"),
        ("#tf_type<shape<2>>", "#tf_type.shape<2>"),
    ],
)
def test_other_spellings(text, canonical):
    assert show(read(text)) == canonical


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("256 : i8", "out of range"),
        ("-1 : ui8", "negative integer"),
        ("1 : f32", "trailing dot"),
        ("1.0 : i32", "not valid for specified type"),
        ("9" * 5000, "too large"),
        (r'"\q"', "unknown escape"),
        ("{a, a}", "duplicate key"),
        ("dense<[1, 2]> : tensor<3xi32>", "does not match"),
        ("dense<[[1], [2, 3]]> : tensor<3xi32>", "not consistent"),
        ("dense<[1., 2]> : tensor<2xf32>", "trailing dot"),
        ("dense<> : tensor<1xi32>", "zero elements"),
        ("dense<1> : tensor<?xi32>", "static shape"),
        (f"dense<1> : tensor<{'1x' * 300}i32>", "dimensions"),
        ('dense<"0x0102"> : tensor<1000000000000xi32>', "hex data size"),
        ("#nothing", "undefined symbol alias"),
        ("#other.thing<1>", "unregistered dialect"),
    ],
    ids=lambda text: text[:24],
)
def test_refused(text, message):
    with pytest.raises(ParseError, match=message):
        read(text)


def test_a_negative_size_is_unknown():
    shape = read("#tf_type.shape<-1x8>")
    assert isinstance(shape, ShapeAttr)
    assert shape.value == (None, 8)


def test_tensors_go_hex_past_a_hundred_elements():
    assert show(Tensor.of(np.arange(100))).startswith("dense<[0, 1, ")
    tensor = Tensor.of(np.arange(100_000))
    assert show(tensor).startswith('dense<"0x0000000000000000010')
    assert read(show(tensor)) == tensor


@pytest.mark.parametrize("size", [4096, 2**16 + 2, 2**16 + 3])
def test_the_table_of_hex_digits_gives_the_same_text(monkeypatch, size):
    monkeypatch.setattr(dense_printer, "_BULK_BYTES", 0)
    elements = np.random.default_rng(0).integers(0, 256, size, "uint8")
    assert show(Tensor.of(elements)).startswith(f'dense<"0x{elements.tobytes().hex().upper()}">')


@pytest.mark.parametrize("size", [3, 100_000])
def test_a_stored_prefix_is_spelled_out(size):
    for tensor in (
        Tensor(INT32, (size,), struct.pack("<2i", 1, 2)),
        Tensor(STRING, (size,), (b"a", b"b")),
    ):
        assert read(show(tensor)).data == tensor.expanded()


def test_a_prefix_of_a_huge_tensor_stays_a_prefix():
    tensor = Tensor(FLOAT32, (10**12,), struct.pack("<2f", 1, 2))
    for each in (tensor, Tensor(STRING, (10**7,), (b"a", b"b"))):
        assert len(show(each)) < 400
        assert read(show(each)) == each
    with pytest.raises(ParseError, match="elided"):
        read(show(tensor, elide=True))


@pytest.mark.parametrize(
    "tensor",
    [Tensor(QINT8, (256,), bytes(range(256))), Tensor(QUINT16, (10**12, 1), b"\xff\xff")],
)
def test_quantized_tensors_travel_as_protos(tensor):
    assert show(tensor).startswith("#tf_type<tensor_proto")
    assert read(show(tensor)) == tensor


def test_a_proto_that_we_did_not_write_stays_a_proto():
    attribute = TensorProtoAttr(Tensor(QINT8, (1,), b"a").type, b"tftensor$dtype: DT_QINT8")
    assert read(show(attribute)) is attribute


@pytest.mark.parametrize("name", [name for name in FORMATS if BY_TEXT[name].bits <= 16])
def test_narrow_floats_agree_with_ml_dtypes(name):
    dtype, form = BY_TEXT[name], FORMATS[name]
    patterns = np.arange(0, 2**dtype.bits, 1 if dtype.bits <= 8 else 37).astype(
        f"u{dtype.itemsize}"
    )
    with np.errstate(invalid="ignore"):
        expected = patterns.view(getattr(ml_dtypes, dtype.name, dtype.name)).astype("f8")
    np.testing.assert_array_equal([form.decode(bits) for bits in patterns.tolist()], expected)
    for chunk in np.array_split(patterns, len(patterns) // 64 + 1):
        tensor = Tensor(dtype, chunk.shape, chunk.tobytes())
        assert read(show(tensor)) == tensor


def test_bulk_and_single_formatting_agree():
    random = np.random.default_rng(0)
    spread = random.standard_normal(20_000) * 10.0 ** random.integers(-11, 6, 20_000)
    powers = (10.0 ** np.arange(-10, 6)).astype("<f4").view("<u4")
    bits = np.concatenate(
        [
            spread.astype("<f4").view("<u4"),
            spread.round(3).astype("<f4").view("<u4"),
            (powers[:, None] + np.arange(-20, 20)).ravel().astype("<u4"),
            random.integers(0, 2**32, 2000, dtype="<u4"),
        ]
    )
    texts = [format_float(b, FORMATS["f32"]) for b in bits.tolist()]
    assert format_lists(bits.tobytes(), [1] * len(bits)) == texts
    assert format_lists(bits[:5].tobytes(), [3, 2]) == [", ".join(texts[:3]), ", ".join(texts[3:5])]
