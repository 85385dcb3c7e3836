"""The private ops that stand for ONNX's between their recognition and their lowering."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tfg_ir.formats.prototext import parse_text
from tfg_ir.ir.tensors import Array
from tfg_ir.ops.custom import CUSTOM_KERNELS, CUSTOM_RULES, declarations_changed
from tfg_ir.ops.kernels.elementwise import erfc
from tfg_ir.ops.registry import register

GELU_TANH = (2 / np.pi) ** 0.5, 0.044715
"""The tanh form's argument is `scale * (x + cubic * x**3)`."""


def declare_op(
    name: str, fields: str, rule: Callable[..., Any], kernel: Callable[..., Any]
) -> None:
    """Declare a private op from the text of its `OpDef`, its shape rule and its kernel."""
    register(parse_text(f'name: "{name}" {fields}', "OpDef"))
    CUSTOM_RULES[name], CUSTOM_KERNELS[name] = rule, kernel
    declarations_changed()


def _op(name: str, inputs: str, **attributes: str) -> Callable[[Callable[..., Any]], None]:
    """Declare an op whose output is like its first input, with the function as its kernel."""

    def declare(kernel: Callable[..., Any]) -> None:
        fields = ['output_arg { name: "y" type_attr: "T" }']
        fields += [f'input_arg {{ name: "{arg}" type_attr: "T" }}' for arg in inputs.split()]
        typed = {"T": "type", **attributes}
        fields += [f'attr {{ name: "{key}" type: "{type}" }}' for key, type in typed.items()]
        declare_op(name, " ".join(fields), lambda x, *_: x.shape, kernel)

    return declare


@_op("_LayerNorm", "x scale offset", epsilon="float")
def _layer_norm(x: Array, scale: Array, offset: Array, *, epsilon: float) -> Any:
    """Normalize the last axes, as many as the scale has."""
    axes = tuple(range(-scale.ndim, 0))
    centered = x - x.mean(axes, keepdims=True)
    return centered / np.sqrt((centered**2).mean(axes, keepdims=True) + epsilon) * scale + offset


@_op("_Gelu", "x", approximate="bool")
def _gelu(x: Array, *, approximate: bool) -> Any:
    if approximate:
        return x * (1 + np.tanh(GELU_TANH[0] * (x + GELU_TANH[1] * x**3))) / 2
    return x * erfc(x * -(0.5**0.5)) / 2


@_op("_HardSigmoid", "x", alpha="float", beta="float")
def _hard_sigmoid(x: Array, *, alpha: float, beta: float) -> Any:
    return np.clip(x * alpha + beta, 0, 1)


@_op("_HardSwish", "x")
def _hard_swish(x: Array) -> Any:
    return x * np.clip(x / 6 + 0.5, 0, 1)


@_op("_PRelu", "x slope")
def _prelu(x: Array, slope: Array) -> Any:
    return np.where(x < 0, x * slope, x)
