"""The lowerings that rearrange elements give what TensorFlow gives."""

import pytest
from support.exporting import check_lowering, ops_lowered_in
from support.op_cases import varied_case

STRINGS = "ONNX Runtime has no (Pad|Trilu) of string"
REFUSALS = {
    "Bitcast": ["only integers of one width"],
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
