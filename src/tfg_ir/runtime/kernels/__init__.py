"""The kernels of ops that read or change state."""

from tfg_ir.runtime.kernels import (
    assertions,
    media,
    random_ops,
    retired,
    sampling,
    tables,
    tensor_arrays,
    variables,
)

__all__ = [
    "assertions",
    "media",
    "random_ops",
    "retired",
    "sampling",
    "tables",
    "tensor_arrays",
    "variables",
]
