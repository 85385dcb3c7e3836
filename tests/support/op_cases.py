"""Seeded calls of every op that has a kernel, most of them valid and some not.

Each module of generators adds to `GENERATORS` when it is imported.
"""

import zlib
from collections.abc import Iterator

import numpy as np
from support import layer_generators, sparse_generators, text_generators  # noqa: F401
from support.op_case import Case, Draw, HarshDraw, case, run_in_tensorflow
from support.op_generators import GENERATORS

__all__ = ["Case", "case", "cases", "harsh_case", "run_in_tensorflow", "varied_case"]

_ABORT_ON_BAD_INPUT = {
    "SparseTensorDenseMatMul",
    "Dequantize",
    "RaggedGather",
    "RaggedTensorToTensor",
    "_FusedConv2D",
    "Conv",
    "LSTMBlockCell",
    "SparseCrossV2",
    "RaggedCross",
} | {op for op in GENERATORS if "RFFT" in op}
"""TensorFlow ends the process instead of raising an error."""


def cases(seed: int, ops=None, *, bad: bool = True) -> Iterator[Case]:
    """For each op, or each of `ops`: a plausible case, and with `bad` a damaged copy of it."""
    for op in GENERATORS if ops is None else ops:
        draw = Draw([seed, zlib.crc32(op.encode())])
        plausible = GENERATORS[op](draw, op)
        yield plausible
        if bad and plausible.inputs and op not in _ABORT_ON_BAD_INPUT:
            yield damaged(plausible, draw)


def harsh_case(seed: int, op: str) -> Case:
    with np.errstate(all="ignore"):
        return GENERATORS[op](HarshDraw([seed, zlib.crc32(op.encode())]), op)


def varied_case(seed: int, op: str) -> Case | None:
    """A plausible case, with other values for the attributes that its generator leaves alone."""
    draw = Draw([seed, zlib.crc32(op.encode())])
    plausible, changes = GENERATORS[op](draw, op), {}
    for name, declared in plausible.kind.definition.attrs.items():
        # Our kernels also run the layouts that TensorFlow has only on GPUs.
        if name in plausible.attrs or name.endswith("_format") or declared.default is None:
            continue
        default = declared.default.plain()
        if declared.allowed:
            changes[name] = draw.pick(*declared.allowed).plain()
        elif isinstance(default, bool):
            changes[name] = draw.flag()
        elif isinstance(default, float):
            changes[name] = default * draw.pick(0.5, 3.0) + 0.25
        elif name == "bad_indices_policy":
            changes[name], plausible = "IGNORE", _with_bad_indices(plausible)
    return plausible._replace(attrs=plausible.attrs | changes) if changes else None


def _with_bad_indices(original: Case) -> Case:
    inputs, position = list(original.inputs), int(original.op != "ScatterNd")
    inputs[position] = inputs[position] * np.int32(2) - np.int32(1)
    return original._replace(inputs=inputs)


def damaged(original: Case, draw: Draw) -> Case:
    """With the rank, a size or an integer of one input changed."""
    inputs = list(original.inputs)
    position = draw.int(0, len(inputs) - 1)
    x = inputs[position]
    if x.dtype.kind == "i" and x.size and draw.flag(0.6):
        x = x.copy()
        x.flat[draw.int(0, x.size - 1)] = draw.pick(-7, -2, -1, 0, 1, 2, 5, 9)
    elif x.ndim and draw.flag(0.6):
        shape = list(x.shape)
        shape[draw.int(0, x.ndim - 1)] = draw.int(0, 5)
        x = np.resize(x, shape) if x.size else draw.like(x, shape)
    else:
        x = x[0, ...] if x.ndim and len(x) and draw.flag() else x[None]
    inputs[position] = x
    return original._replace(inputs=inputs)
