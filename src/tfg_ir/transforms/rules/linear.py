"""Linear layers: a convolution or a matrix product with constant weights, and its bias."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tfg_ir.ir.operations import Operation
from tfg_ir.ir.tensors import Array, tensor_taking
from tfg_ir.ir.values import Value
from tfg_ir.ops.data_formats import has_channels_first
from tfg_ir.ops.equations import Equation
from tfg_ir.rewrite.rule import RuleBuilder

_TRANSPOSED = ("Conv2DBackpropInput", "Conv3DBackpropInputV2")
_PRODUCTS = ("MatMul", "BatchMatMulV2", "Einsum")
LINEAR_OPS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative", *_TRANSPOSED, *_PRODUCTS)
_RANKS = {"Conv3D": 5, "Conv3DBackpropInputV2": 5, "MatMul": 2, "BatchMatMulV2": 2}
# A term this much smaller than another is an epsilon: adding the two first would lose it.
_EPSILON_RATIO = 1e-4
# A bias this much larger than the weights is there to cancel, and would magnify their rounding.
_OFFSET_RATIO = 1e4
_LARGE_BIAS = 100
_FOLDED = "/folded"


@dataclass
class Layer:
    op: Operation
    weights: Array
    reshapes: list[Operation]
    """Those between the op and its bias, first to last. They leave the channels alone."""
    bias: Array | None
    axis: int
    """Of the weights, along which the result's channels run."""
    rank: int | None
    """Of the layer's result."""

    @property
    def channels_first(self) -> bool:
        return has_channels_first(self.op.attrs.get("data_format"))

    @property
    def _unbiased(self) -> Value:
        return (self.reshapes[-1] if self.reshapes else self.op).output

    @property
    def channels(self) -> int:
        shape = self.weights.shape
        return int(shape[self.axis] * (shape[-2] if self.op.is_a("DepthwiseConv2dNative") else 1))

    def per_channel(self, constant: Array) -> Array | None:
        """Return a constant that broadcasts against the result, as a number for each channel."""
        if constant.ndim > (self.rank or 1):
            return None
        if constant.size == 1:
            return np.full(self.channels, constant.item(), np.float64)
        axis = 1 - (self.rank or 0) if self.channels_first else -1
        if constant.ndim < -axis or not constant.shape[axis] == constant.size == self.channels:
            return None
        return constant.astype(np.float64).ravel()

    def scaled_weights(self, scale: Array) -> Array | None:
        if self.op.is_a("DepthwiseConv2dNative"):
            scale = scale.reshape(self.weights.shape[-2:])
        else:
            scale = scale.reshape(-1, *[1] * (-1 - self.axis))
        return finite_product(self.weights, scale.astype(self.weights.dtype))

    def rebuild(self, b: RuleBuilder, scale: Array | None, shift: Array | None) -> Value | None:
        """Return the layer that gives `scale * result + shift`, if its weights are sound."""
        dtype = self.weights.dtype
        with np.errstate(all="ignore"):
            weights = self.scaled_weights(scale) if scale is not None else None
            if scale is not None and (weights is None or not is_moderate(scale)):
                return None
            bias = self.bias if scale is None or self.bias is None else self.bias * scale
            if bias is not None and shift is not None and loses_a_term(bias, shift):
                return None
            if shift is not None:
                bias = shift if bias is None else bias + shift
            bias = None if bias is None else bias.astype(dtype)
        if bias is not None and not np.isfinite(bias).all():
            return None
        if weights is not None and bias is not None and _dwarfs(bias, weights):
            return None
        if bias is not None and (self.rank or 0) < 2:
            return None
        value = self._unbiased if weights is None else with_weights(b, self.op, weights)
        for reshape in self.reshapes if weights is not None else ():
            value = b.like(reshape, [value, *reshape.inputs[1:]])
        if bias is not None:
            layout = "NCHW" if self.channels_first else "NHWC"
            value = b.BiasAdd(value, b.const(bias, name=f"{b.scope}bias"), data_format=layout)
        return value


def with_weights(b: RuleBuilder, op: Operation, weights: Array, x: Value | None = None) -> Value:
    """Return a copy of a linear op with other weights, which it takes over. It computes something
    else, so its name is only derived from the old one."""
    stem = (op.name or op.kind.name).partition(_FOLDED)[0] + _FOLDED
    constant = b.const(tensor_taking(weights), name=f"{stem}/weights")
    value = b.like(op, [x or op.inputs[0], constant, *op.inputs[2:]])
    b.created[-1].set_name(b.block.unique_name(stem))
    return value


def finite_product(weights: Array, scale: Array) -> Array | None:
    """Return `weights * scale`, unless that has an infinity or a NaN."""
    with np.errstate(all="ignore"):
        product: Array = weights * scale
    return product if np.isfinite(product).all() else None


def is_moderate(scale: Array) -> bool:
    """Return whether moving the scale into the weights cannot push them all out of the normal
    range."""
    return bool(1e-12 < np.abs(scale).max(initial=0) < 1e12)


def loses_a_term(bias: Array, shift: Array) -> bool:
    """Return whether the shift is an epsilon, is there to round, or cancels the bias."""
    first, second, total = (np.abs(term).max(initial=0) for term in (bias, shift, bias + shift))
    is_epsilon = 0 < second < _EPSILON_RATIO * first
    is_huge = first > 0 and _EPSILON_RATIO * second > max(first, 1)
    return bool(is_epsilon or is_huge or total < _EPSILON_RATIO * first)


def _dwarfs(bias: Array, weights: Array) -> bool:
    largest = np.abs(bias).max()
    return bool(largest > _LARGE_BIAS and largest > _OFFSET_RATIO * np.abs(weights).max())


def linear_weights(b: RuleBuilder, op: Operation) -> Array | None:
    """Return the constant weights of a linear op, if they are float32 or float64. Half precision
    would round too far."""
    weights = b.value_of(op.inputs[1]) if len(op.inputs) > 1 else None
    if weights is None or weights.dtype not in (np.float32, np.float64) or not weights.size:
        return None
    return weights if op.is_a("Einsum") or weights.ndim == _RANKS.get(op.kind.name, 4) else None


def _channel_axis(op: Operation, weights: Array) -> int | None:
    """Return the weights' axis of output channels, counted from the end."""
    if not op.is_a("Einsum"):
        is_flipped = op.is_a(*_TRANSPOSED) or op.attrs.get("transpose_b") or op.attrs.get("adj_y")
        return -2 if is_flipped else -1
    terms, result = Equation.of(op.attrs["equation"])
    if len(terms) != 2 or not (terms[0] and terms[1].isalnum() and result[-1:].isalnum()):
        return None
    of_input, of_weights, channel = *terms, result[-1]
    if channel in of_input or of_weights.count(channel) != 1 or len(of_weights) != weights.ndim:
        return None
    return of_weights.index(channel) - weights.ndim


def find_layer(b: RuleBuilder, value: Value) -> Layer | None:
    """Return the layer that makes `value`, if nothing else reads any part of it."""

    def take(*kinds: str) -> Operation | None:
        return b.producer(value, *kinds) if b.rewriter.is_used_once(value) else None

    add = take("BiasAdd", "Add", "AddV2")
    bias = None
    if add is not None:
        is_flipped = not add.is_a("BiasAdd") and b.value_of(add.inputs[1]) is None
        value, constant = add.inputs[::-1] if is_flipped else add.inputs
        if (bias := b.value_of(constant)) is None:
            return None
    reshapes: list[Operation] = []
    while reshape := take("Squeeze", "Reshape"):
        reshapes.insert(0, reshape)
        value = reshape.inputs[0]
    op = take(*LINEAR_OPS)
    weights = linear_weights(b, op) if op else None
    if op is None or weights is None:
        return None
    if (axis := _channel_axis(op, weights)) is None:
        return None
    layer = Layer(op, weights, reshapes, None, axis, None)
    last = (reshapes[-1] if reshapes else op).output.shape
    if reshapes and (layer.channels_first or not last or last[-1] != layer.channels):
        return None
    # A grouped transposed convolution has more channels than its weights show.
    if op.is_a(*_TRANSPOSED) and layer.channels != _channels_of(layer):
        return None
    layer.rank = len(last) if last else None if op.is_a("BatchMatMulV2", "Einsum") else weights.ndim
    if add is not None and bias is not None:
        layer.bias = addend(layer, add, bias)
        if layer.bias is None:
            return None
    return layer


def _channels_of(layer: Layer) -> int | None:
    shape = layer.op.output.shape
    return shape[1 if layer.channels_first else -1] if shape and len(shape) > 1 else None


def addend(layer: Layer, add: Operation, constant: Array) -> Array | None:
    """Return what an Add or a BiasAdd adds to each channel of the layer."""
    if not add.is_a("BiasAdd"):
        return layer.per_channel(constant)
    is_aligned = has_channels_first(add.attrs["data_format"]) == layer.channels_first
    return (
        constant.astype(np.float64) if is_aligned and constant.shape == (layer.channels,) else None
    )
