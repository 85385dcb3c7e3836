"""The lowerings that rearrange elements give what TensorFlow gives."""

import numpy as np
import pytest
from support.exporting import DYNAMIC, FED, STATIC, check_lowering, ops_lowered_in, run_exported
from support.op_case import case, run_in_tensorflow
from support.op_cases import varied_case

STRINGS = "ONNX Runtime has no (Pad|Trilu) of string"
REFUSALS = {
    "Bitcast": ["only between integers of one width"],
    "ScatterNd": ["cannot add up the strings"],
    "Squeeze": ["rank is not the same"],
}


@pytest.mark.parametrize(
    "op", ops_lowered_in("array", "slicing", "indexing", "blocks", "diagonals")
)
def test_lowering(op):
    check_lowering(op, [STRINGS, *REFUSALS.get(op, ())])


@pytest.mark.parametrize(
    "op", ["GatherNd", "ScatterNd", "TensorScatterUpdate", "TensorScatterSub", "TensorScatterMax"]
)
def test_bad_indices_are_ignored_if_the_node_says_so(op):
    check_lowering(op, REFUSALS.get(op, ()), draw=lambda seed: varied_case(seed, op))


@pytest.mark.parametrize("mode", [STATIC, DYNAMIC, FED])
@pytest.mark.parametrize("step", [-1, 2])
@pytest.mark.parametrize("end", [np.int32(2**31 - 1), np.int64(2**31 - 1), np.int64(2**63 - 1)])
def test_a_slice_that_ends_at_the_largest_integer(end, step, mode):
    bounds = (np.array([n], end.dtype) for n in (2, end, step))
    call = case("StridedSlice", np.arange(5, dtype="float32"), *bounds)
    assert run_exported(call, mode, 20)[0].tolist() == run_in_tensorflow(call)[0].tolist()


@pytest.mark.parametrize("mode", [STATIC, DYNAMIC])
def test_parallel_concat(mode):
    rows = np.arange(12, dtype="float32").reshape(3, 1, 2, 2)
    (joined,) = run_exported(case("ParallelConcat", list(rows), shape=[3, 2, 2]), mode, 20)
    np.testing.assert_array_equal(joined, rows[:, 0], strict=True)
