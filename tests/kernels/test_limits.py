"""What kernels refuse, and what they never spell out."""

import tracemalloc

import numpy as np
import pytest
from support.op_case import case

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.tensors import Tensor
from tfg_ir.ops.kernels import evaluate, has_kernel
from tfg_ir.ops.registry import op_kind

MILLION = 10**6
HUGE = np.broadcast_to(np.float32(2), (MILLION, MILLION))
COLUMN = np.arange(40_000, dtype=np.float32)[:, None]
IMAGE = np.ones((1, 2, 2, 1), np.float32)
SAME = {"strides": [1] * 4, "padding": "SAME"}


def outputs(call):
    return evaluate(call.kind, call.inputs, call.attributes)


@pytest.mark.parametrize(
    "call",
    [
        case("Fill", [MILLION] * 2, 2.0),
        case("BroadcastTo", [2.0], [MILLION] * 2),
        case("Tile", [[2.0]], [MILLION] * 2),
        case("Abs", HUGE),
        case("Maximum", HUGE, 1.0),
        case("Cast", HUGE, DstT="int8"),
        case("Transpose", HUGE, [1, 0]),
        case("Reshape", HUGE, [-1, MILLION]),
    ],
    ids=lambda call: call.op,
)
def test_a_splat_stays_one_element(call):
    tensor = Tensor.of(outputs(call)[0])
    assert (tensor.shape, tensor.stored_count, tensor.numpy()[5, 5]) == (HUGE.shape, 1, 2)


@pytest.mark.parametrize(
    "call",
    [
        case("Sum", HUGE, [0]),
        case("AddV2", COLUMN, COLUMN.T),
        case("Equal", COLUMN, COLUMN.T),
        case("MatMul", COLUMN, COLUMN.T),
        case("Einsum", [COLUMN, COLUMN], equation="ab,cd->ac"),
        case("GatherV2", COLUMN.T, np.zeros(40_000, np.int32), 0),
        case("Range", 0, 2**31 - 1, 1),
        case("Tile", [1.0, 2.0], [2**30]),
        case("Pad", [1.0], [[2**30, 0]]),
        case("OneHot", [1, 2], 2**30, 1.0, 0.0),
        case("Diag", COLUMN[:, 0]),
        case("ScatterNd", [[0]], [1.0], [2**30]),
        case("UnsortedSegmentSum", [1.0], [0], 2**30),
        case("ResizeBilinear", IMAGE, [MILLION] * 2),
        case("MaxPool", IMAGE, ksize=[1, 5000, 5000, 1], **SAME),
        case("Conv2D", IMAGE, IMAGE.reshape(2, 2, 1, 1), dilations=[1, *[MILLION] * 2, 1], **SAME),
        case("TensorListReserve", -1, 2**31 - 1, element_dtype="float32"),
        case("Fill", [2**31 - 1] * 3, 1.0),
        case("Fill", [1] * 70, 1.0),
        case("RaggedRange", 0, 2**31 - 1, 1),
        case("DecodePaddedRaw", [b"a"] * 9, 2**30, out_type="uint8"),
        case("UnsortedSegmentJoin", [b"a"], [0], 2**30),
        case("AudioSpectrogram", COLUMN, window_size=2**30, stride=1),
        case("ScaleAndTranslate", IMAGE, [MILLION] * 2, [1.0, 1.0], [0.0, 0.0]),
        case(
            "ImageProjectiveTransformV2", IMAGE, [[1.0] * 8], [MILLION] * 2, interpolation="NEAREST"
        ),
        case("SparseCrossV2", [], [], [], [np.zeros((1, 1000), "int64")] * 4, b""),
    ],
    ids=lambda call: call.op,
)
def test_too_much_is_refused_before_it_is_allocated(call):
    tracemalloc.start()
    try:
        with pytest.raises(EvaluationError):
            outputs(call)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (case("Cast", [3e9], DstT="int32"), "depends on the platform"),
        (case("Cast", [-1.0], DstT="uint8"), "depends on the platform"),
        (case("Cast", [np.nan], DstT="int64"), "depends on the platform"),
        (case("FloorDiv", -(2**31), -1), "overflows"),
        (case("FloorMod", 1, 0), "division by zero"),
        (case("Rsqrt", 4), "is int32, and must be one of"),
        (case("Floor", 1.0)._replace(inputs=[np.array(1.0)]), "input 0 is float64"),
        (case("Reciprocal", 4), "no CPU kernel for T=int32"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(EvaluationError, match=message):
        outputs(call)


def test_a_pattern_does_not_backtrack_without_end():
    call = case("StaticRegexFullMatch", [b"a" * 200, b"aab"], pattern="(a+)+b")
    assert outputs(call)[0].tolist() == [False, True]


@pytest.mark.parametrize(
    "op", ["RandomUniform", "ReadVariableOp", "Assert", "PlaceholderWithDefault", "NoSuchOp"]
)
def test_what_must_not_be_folded_has_no_kernel(op):
    import tfg_ir.runtime.kernels  # noqa: F401

    assert not has_kernel(op_kind(op))
