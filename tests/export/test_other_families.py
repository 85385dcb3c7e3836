"""Sparse, image, quantized, string and complex lowerings give what TensorFlow gives."""

import numpy as np
import pytest
from support.exporting import check_lowering, ops_lowered_in
from support.op_case import Draw, case
from support.op_generators import GENERATORS

from tfg_ir.onnx.table import Operands, built_in_lowerings

REFUSALS = {
    "AsString": ["formats only integers"],
    "SparseConcat": ["a vector whose length is unknown"],
    "StaticRegexReplace": ["can replace only a fixed text", "cannot refer to what"],
    "StringLower": ["non-ASCII letters"],
    "StringUpper": ["non-ASCII letters"],
    "StringSplitV2": ["applies maxsplit differently"],
}


@pytest.mark.parametrize(
    "op", ops_lowered_in("sparse", "ragged", "image", "quantization", "strings")
)
def test_lowering(op):
    check_lowering(op, REFUSALS.get(op, ()))


def replacement(d, op):
    return case(op, WORDS, pattern=d.pick(r"[!\(-\.]", r"\. "), rewrite=d.pick("", "_"))


WORDS = np.array([b"", b"a,b. (c)", b" Two\t words\n", b"..", b"caf\xc3\xa9!"], object)
OWN_CASES = {
    "LeakyReluGrad": lambda d, op: case(op, d.array([9]), d.array([9]).round(), alpha=0.3),
    "SoftsignGrad": lambda d, op: case(op, d.array([9]), d.array([9])),
    "StaticRegexReplace": replacement,
    "StringSplitV2": lambda d, op: case(op, WORDS, d.pick(b"", b".")),
    "DenseToDenseSetOperation": lambda d, op: case(op, [[1, 2]], [[2, 3]], set_operation="UNION"),
    "RegexFullMatch": lambda d, op: case(op, WORDS, b"[a-z].*"),
}


@pytest.mark.parametrize("op", OWN_CASES)
def test_lowering_on_cases_of_its_own(op):
    check_lowering(op, REFUSALS.get(op, ()), draw=lambda seed: OWN_CASES[op](Draw(seed), op))


@pytest.mark.parametrize("interpolation", ["NEAREST", "BILINEAR"])
@pytest.mark.parametrize("fill_mode", ["CONSTANT", "NEAREST", "REFLECT", "WRAP"])
def test_projective_transform(fill_mode, interpolation):
    def draw(seed):
        d, attrs = Draw(seed), {"interpolation": interpolation, "fill_mode": fill_mode}
        transforms = d.array([d.pick(1, 2), 8]) * np.float32([1, 1, 3, 1, 1, 3, 0.01, 0.01])
        inputs = d.rng.random([2, d.pick(1, 4), 5, 2], np.float32), transforms, [6, 7]
        op = f"ImageProjectiveTransformV{2 + seed % 2}"
        return case(op, *inputs, *[0.5] * (seed % 2), **attrs)

    check_lowering(fill_mode, draw=draw)


class ComplexDraw(Draw):
    def array(self, shape, dtypes=("float32",), special=False):
        is_open = isinstance(dtypes, tuple) and "complex64" in dtypes
        return super().array(shape, "complex64" if is_open else dtypes)

    def size(self):
        return self.int(1, 4)


COMPLEX_OPS = [
    op
    for (op, operands), declared in built_in_lowerings().items()
    if operands is Operands.COMPLEX and op in GENERATORS
    if declared.__module__.endswith(("complex", "spectral"))
]


@pytest.mark.parametrize("op", COMPLEX_OPS)
def test_complex_lowering(op):
    seeds = range(4 if "FFT" in op else 1)
    refusals = ["rank is not the same"] * (op == "Squeeze")
    check_lowering(
        op, refusals, draw=lambda seed: GENERATORS[op](ComplexDraw(seed), op), seeds=seeds
    )
