"""Where the sign of a zero cannot show, so that rules which change only that are exact."""

from __future__ import annotations

from itertools import islice

import numpy as np

from tfg_ir.ir.operations import Operation
from tfg_ir.ir.values import Value, is_float
from tfg_ir.rewrite.rule import RuleBuilder

_SUMS = ("Add", "AddV2", "BiasAdd")
# These give the same for 0.0 and -0.0.
_BLIND_OPS = {
    *("Abs", "Square", "SquaredDifference", "Exp", "Sigmoid", "Softmax", "LogSoftmax", "Softplus"),
    *("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "Shape", "Size"),
}
# If the inputs of these differ only in the signs of zeros, so do the outputs.
_PASSING_OPS = {
    *(*_SUMS, "AddN", "Sub", "Mul", "Neg", "Maximum", "Minimum", "Sum", "Mean", "Tanh"),
    *("Relu", "Relu6", "LeakyRelu", "MaxPool", "AvgPool", "MatMul", "BatchMatMulV2", "Conv2D"),
    *("DepthwiseConv2dNative", "Conv3D", "Conv2DBackpropInput", "Identity", "Reshape", "Squeeze"),
    *("ExpandDims", "Transpose", "ConcatV2", "Pad", "DepthToSpace", "SpaceToDepth"),
}
_SEARCH_STEPS = 24


def is_never_negative_zero(b: RuleBuilder, value: Value) -> bool:
    """Return whether the value cannot be -0.0. A sum is -0.0 only if all its terms are. A
    convolution's can be, when it underflows."""
    pending = [value]
    for term in islice(pending, _SEARCH_STEPS):
        op = b.producer(term, *_SUMS, "DepthToSpace", "LeakyRelu")
        if op is None or (op.is_a("LeakyRelu") and not op.attrs["alpha"] > 0):
            continue
        if _adds_no_negative_zero(b, op):
            return True
        pending += op.inputs
    return False


def hides_sign_of_zero(b: RuleBuilder, op: Operation) -> bool:
    """Return whether every path from the node soon meets an op that cannot tell 0.0 from -0.0."""
    passing = [op]
    steps = _SEARCH_STEPS
    for source in passing:
        steps -= source.output.use_count
        if steps < 0 or b.rewriter.is_protected(source):
            return False
        for user in source.output.users:
            if user.kind.name in _BLIND_OPS or _adds_no_negative_zero(b, user):
                continue
            if user.kind.name not in _PASSING_OPS:
                return False
            passing.append(user)
    return True


def _adds_no_negative_zero(b: RuleBuilder, op: Operation) -> bool:
    if not op.is_a(*_SUMS) or not is_float(op.output):
        return False
    terms = (term for term in map(b.value_of, op.inputs) if term is not None)
    return any(not np.signbit(term[term == 0]).any() for term in terms)
