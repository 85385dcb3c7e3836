"""Each kernel gives what TensorFlow gives, and refuses whatever TensorFlow refuses."""

from contextlib import suppress

import numpy as np
import pytest
from support.op_cases import cases, run_in_tensorflow, varied_case
from support.op_generators import GENERATORS
from support.refusals import expected_reasons, reason_of

from tfg_ir.errors import EvaluationError
from tfg_ir.ops.kernels import evaluate
from tfg_ir.ops.kernels.table import all_kernels, families_of

SEEDS = range(16)
TOLERANCES = {"float16": 2e-2, "bfloat16": 1e-1, "float64": 1e-7, "complex128": 1e-7}
# TensorFlow's vector and scalar code disagree on the sign of these ops' zeros, or sums decide it.
KEEP_THE_SIGN_OF_ZERO = set(
    """Neg Abs Add AddV2 Sub Mul Div RealDiv FloorDiv Mod FloorMod Floor Ceil Rint Round Sqrt Cast
    Square Pow Reciprocal Select SelectV2 LeakyRelu""".split()  # noqa: SIM905
)


def problem(case, expected):
    """How the kernel is wrong, or nothing. Raises `EvaluationError` if only the kernel refuses."""
    for x in case.inputs:
        x.flags.writeable = False
    try:
        actual = evaluate(case.kind, case.inputs, case.attributes)
    except EvaluationError:
        if expected is None:
            return None
        raise
    if expected is None:
        return "TensorFlow refuses it"
    if case.op.startswith("FusedBatchNorm"):
        written = 5 if case.attrs["is_training"] else 3  # TensorFlow only allocates the rest
        expected, actual = expected[:written], actual[:written]
    for want, got in zip(expected, actual, strict=True):
        if (want.dtype, want.shape) != (got.dtype, got.shape) or not agree(case, want, got):
            return f"{got!r} instead of {want!r}"
    return None


def agree(case, want, got):
    if want.dtype.kind in "biuO":
        return np.array_equal(want, got)
    tolerance = max(TOLERANCES.get(x.dtype.name, 2e-5) for x in (want, *case.inputs))
    want, got = (x.astype(np.complex128) for x in (want, got))
    zeros = (want == 0) & (got == 0)
    if case.op in KEEP_THE_SIGN_OF_ZERO:
        same_signs = np.array_equal(np.signbit(want.real[zeros]), np.signbit(got.real[zeros]))
        return same_signs and np.allclose(got, want, tolerance, 0, equal_nan=True)
    scale = np.abs(want[np.isfinite(want)]).max(initial=1)
    return np.allclose(got, want, tolerance, tolerance * min(scale, 10), equal_nan=True)


@pytest.mark.parametrize("op", GENERATORS)
def test_kernel(op):
    computed, reasons = 0, set()
    for case in (case for seed in SEEDS for case in cases(seed, [op])):
        expected = run_in_tensorflow(case)
        try:
            assert problem(case, expected) is None, case
        except EvaluationError as error:
            reasons.add(reason_of(error))
        else:
            computed += expected is not None
    assert reasons == expected_reasons(op)
    assert computed >= 3


@pytest.mark.parametrize("op", [op for op in GENERATORS if varied_case(0, op)])
def test_attributes_that_generators_leave_alone(op):
    computed = 0
    for case in filter(None, (varied_case(seed, op) for seed in SEEDS[:8])):
        expected = run_in_tensorflow(case)
        with suppress(EvaluationError):
            assert problem(case, expected) is None, case
            computed += expected is not None
    assert computed


def test_every_kernel_of_plain_tensors_has_cases():
    untested = {op for op in all_kernels() if op not in GENERATORS}
    of_variants = {op for op in untested if "TensorList" in op or "Optional" in op}
    of_variants |= {"RaggedTensorToVariant", "RaggedTensorFromVariant"}
    only_in_graphs = {"BatchNormWithGlobalNormalization", "ParallelConcat"}
    assert untested - of_variants - only_in_graphs == {"ParseSingleExample"}


def test_each_kernel_is_found_without_importing_every_family():
    for op, found in all_kernels().items():
        package, _, module = getattr(found.function, "__module__", "").rpartition(".")
        assert package != "tfg_ir.ops.kernels" or module in families_of(op), op
