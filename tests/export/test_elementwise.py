"""The lowerings of arithmetic give what TensorFlow gives."""

import numpy as np
import pytest
from support.exporting import STATIC, check_lowering, ops_lowered_in, run_exported
from support.op_case import case, run_in_tensorflow

OPS = ops_lowered_in("elementwise", "activations", "reductions", "segments", "linalg")


def without_denormals(case):
    """TensorFlow flushes them to zero, and ONNX Runtime does not."""

    def flushed(x):
        is_float = x.dtype.kind == "f" or x.dtype.name == "bfloat16"
        return np.where(np.abs(x.astype(float)) < 1e-37, np.zeros_like(x), x) if is_float else x

    return case._replace(inputs=[flushed(x) for x in case.inputs])


@pytest.mark.parametrize("op", OPS)
def test_lowering(op):
    check_lowering(op, adjust=without_denormals)


@pytest.mark.parametrize("op", ["Elu", "LeakyRelu", "Lgamma", "Selu", "Softplus", "Softsign"])
def test_float64_keeps_its_digits(op):
    call = case(op, np.array([-40.5, -2.5, -1e-9, 1e-30, 0.3, 7.9, 8.1, 1e9]))
    (got,), (want,) = run_exported(call, STATIC, 20), run_in_tensorflow(call)
    np.testing.assert_allclose(got, want, 1e-11, 1e-15)
