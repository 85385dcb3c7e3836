"""The `_Fused` ops that the remapper makes: a product, then a bias or a batch norm, and so on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import FLOAT32
from tfg_ir.messages import counted
from tfg_ir.ops.kernels.checks import require, same_shape
from tfg_ir.ops.kernels.elementwise import leaky_relu
from tfg_ir.ops.kernels.layers import bias_add
from tfg_ir.ops.kernels.linalg import matmul
from tfg_ir.ops.kernels.table import Mode, built_in_kernel, kernel

_ACTIVATIONS = ("Relu", "Relu6", "Elu", "LeakyRelu", "Tanh", "Sigmoid")


def _unfused(name: str) -> Callable[..., Any]:
    found = built_in_kernel(name)
    assert found is not None
    return found.function


def require_known_fusion(ops: list[str], argument_count: int) -> None:
    """Refuse all but a bias or a batch norm, followed by at most one activation."""
    is_known = len(ops) <= 2 and all(name in _ACTIVATIONS for name in ops[1:])
    is_known &= (ops[:1], argument_count) in ((["BiasAdd"], 1), (["FusedBatchNorm"], 4))
    require(is_known, f"fusing {ops} with {counted(argument_count, 'argument')} is not supported")


def _finish(x: Array, args: list[Array], ops: list[str], epsilon: float, alpha: float) -> Any:
    require_known_fusion(ops, len(args))
    head, activation = ops[:1], ops[1:]
    require(all(arg.dtype == x.dtype for arg in args), "the arguments differ in dtype")
    if head == ["BiasAdd"]:
        x = bias_add(x, args[0])
    else:
        same_shape(*args)
        scale, offset, mean, variance = args
        x = bias_add(x, -mean) * (scale * (variance + epsilon) ** -0.5) + offset
    if activation == ["LeakyRelu"]:
        return leaky_relu(x, alpha=alpha, T=FLOAT32)
    return _unfused(activation[0])(x) if activation else x


@kernel("_FusedMatMul", mode=Mode.NUMERIC)
def fused_matmul(
    a: Array,
    b: Array,
    args: list[Array],
    *,
    transpose_a: bool,
    transpose_b: bool,
    fused_ops: list[str],
    leakyrelu_alpha: float,
) -> Any:
    require(fused_ops[:1] == ["BiasAdd"], "the first fused op must be BiasAdd")
    product = matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return _finish(product, args, fused_ops, 0, leakyrelu_alpha)


@kernel("_FusedConv2D", mode=Mode.NUMERIC)
def fused_convolution(
    x: Array,
    filters: Array,
    args: list[Array],
    host_args: list[Array],
    *,
    strides: list[int],
    padding: str,
    explicit_paddings: list[int],
    data_format: str,
    dilations: list[int],
    fused_ops: list[str],
    epsilon: float,
    leakyrelu_alpha: float,
) -> Any:
    is_plain = data_format == "NHWC" and x.dtype.kind == "f" and not host_args
    require(is_plain and x.shape[3:] == filters.shape[2:3], "only plain NHWC floats are supported")
    require(not {"Tanh", "Sigmoid"} & set(fused_ops), f"fusing {fused_ops} is not supported")
    convolved = _unfused("Conv2D")(
        x,
        filters,
        strides=strides,
        padding=padding,
        explicit_paddings=explicit_paddings,
        data_format=data_format,
        dilations=dilations,
    )
    return _finish(convolved, args, fused_ops, epsilon, leakyrelu_alpha)
