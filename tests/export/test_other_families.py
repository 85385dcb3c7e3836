"""Sparse, image, quantized, string and complex lowerings give what TensorFlow gives."""

import numpy as np
import pytest
from support.exporting import check_lowering, ops_lowered_in
from support.op_case import Draw, case
from support.op_generators import GENERATORS

from tfg_ir.onnx.table import Operands, built_in_lowerings

REFUSALS = {
    "AsString": ["spells only integers"],
    "SparseConcat": ["a vector whose length is unknown"],
    "StaticRegexReplace": ["can replace only a fixed text", "cannot refer to what"],
    "StringLower": ["other letters than ASCII's"],
    "StringUpper": ["other letters than ASCII's"],
    "StringSplitV2": ["limits the splits at white space"],
}


@pytest.mark.parametrize(
    "op", ops_lowered_in("sparse", "ragged", "image", "quantization", "strings")
)
def test_lowering(op):
    check_lowering(op, REFUSALS.get(op, ()))


def floats(d, *shape):
    return d.rng.random(shape, np.float32)


def splits(d, rows):
    return np.cumsum([0, *d.ints(rows, 0, 3)])


def nested(d):
    outer = splits(d, 3)
    inner = splits(d, outer[-1])
    return [outer, inner], floats(d, inner[-1], 2)


def quantized(d, op):
    axis = d.pick(-1, 1)
    low, high = (sign * (1 + floats(d, *[3] * (axis > 0))) for sign in (-1, 1))
    flags = {key: d.flag() for key in ("signed_input", "range_given", "narrow_range")}
    x, bits = d.array([2, 3, 4]), d.pick(4, 8, 12)
    if op.endswith("V3"):
        return case(op, x, low, high, bits, axis=axis, **flags)
    mode = d.pick("HALF_TO_EVEN", "HALF_UP")
    return case(op, x, low, high, axis=axis, num_bits=bits, round_mode=mode, **flags)


def combined(d, op):
    boxes, scores = floats(d, 2, 6, d.pick(1, 3), 4) * 1.2, floats(d, 2, 6, 3)
    flags = {"pad_per_class": d.flag(), "clip_boxes": d.flag()}
    return case(op, boxes, scores, d.int(1, 3), d.int(2, 12), 0.3, 0.4, **flags)


def sets(d, op):
    how = d.pick("a-b", "b-a", "intersection", "union")
    return case(op, d.indices([2, 2, 4], 5), d.indices([2, 2, 3], 5), set_operation=how)


def replacement(d, op):
    return case(op, WORDS, pattern=d.pick(r"[!\(-\.]", r"\. "), rewrite=d.pick("", "_"))


def sparse_sum(d, op):
    return case(op, d.indices([4, 2], 2), floats(d, 4), [2, 3], floats(d, 2, 3))


def decoded(d, op):
    return case(op, floats(d, 6, 3, 3), d.ints(3, 0, 6), merge_repeated=d.flag())


def sparse(d, *shape):
    indices = np.argwhere(floats(d, *shape) < 0.5)
    return indices, floats(d, len(indices)), np.array(shape)


def sparse_with_dense(d, op):
    return case(op, *sparse(d, 2, 3, 4), floats(d, *d.broadcastable([2, 3, 4])) + np.float32(1))


def sparse_joined(d, op):
    parts = sparse(d, 2, 3, 2), sparse(d, 2, 1, 2), sparse(d, 2, 2, 2)
    return case(op, *map(list, zip(*parts)), concat_dim=d.pick(1, -2))


WORDS = np.array([b"", b"a,b. (c)", b" Two\t words\n", b"..", b"caf\xc3\xa9!"], object)
OWN_CASES = {
    "AdjustHue": lambda d, op: case(op, floats(d, 2, 3, 3), d.rng.uniform(-1, 1)),
    "AdjustSaturation": lambda d, op: case(op, floats(d, 2, 3, 3), d.rng.uniform(0, 3)),
    "CombinedNonMaxSuppression": combined,
    "CTCGreedyDecoder": decoded,
    "DenseToDenseSetOperation": sets,
    "NonMaxSuppression": lambda d, op: case(
        op, floats(d, 6, 4), floats(d, 6), 3, iou_threshold=0.2
    ),
    **dict.fromkeys([f"QuantizeAndDequantizeV{version}" for version in (2, 3, 4)], quantized),
    "RaggedGather": lambda d, op: case(op, *nested(d), d.indices([2, 2], 3), OUTPUT_RAGGED_RANK=3),
    "RaggedTensorToSparse": lambda d, op: case(op, *nested(d)),
    "SparseTensorDenseAdd": sparse_sum,
    **dict.fromkeys([f"SparseDenseCwise{op}" for op in ("Add", "Mul", "Div")], sparse_with_dense),
    "SparseConcat": sparse_joined,
    "SparseReduceSum": lambda d, op: case(op, *sparse(d, 2, 3, 4), d.axes(3), keep_dims=d.flag()),
    "SparseSlice": lambda d, op: case(op, *sparse(d, 4, 5), *d.indices([2, 2], 6, "int64")),
    "LeakyReluGrad": lambda d, op: case(op, d.array([9]), d.array([9]).round(), alpha=0.3),
    "SoftsignGrad": lambda d, op: case(op, d.array([9]), d.array([9])),
    "NthElement": lambda d, op: case(op, floats(d, 2, 5), d.int(0, 4), reverse=d.flag()),
    "UnravelIndex": lambda d, op: case(op, d.indices(d.pick([], [5]), 24), [2, 3, 4]),
    "StaticRegexReplace": replacement,
    "StringSplitV2": lambda d, op: case(op, WORDS, d.pick(b"", b".")),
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
        inputs = floats(d, 2, d.pick(1, 4), 5, 2), transforms, [6, 7]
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
