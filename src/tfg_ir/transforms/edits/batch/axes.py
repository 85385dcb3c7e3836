"""What ops do along the axes of their inputs: which must agree, and which are independent."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from tfg_ir.ir.kinds import Trait
from tfg_ir.ir.operations import Operation
from tfg_ir.ops.data_formats import has_channels_first
from tfg_ir.ops.equations import Equation, labels_of
from tfg_ir.ops.shapes import Fact
from tfg_ir.ops.traits import EXAMPLE_PARSERS, ops_with


def _names(*groups: str) -> frozenset[str]:
    return frozenset(" ".join(groups).split())


_MATRIX_PRODUCTS = _names("MatMul SparseMatMul _FusedMatMul QuantizedMatMul")
_BATCH_PRODUCTS = _names("BatchMatMul BatchMatMulV2 BatchMatMulV3")
_ALIKE = _names("AddN AccumulateNV2 Pack Select ClipByValue StringJoin")
_CONVOLUTIONS = _names("Conv2D Conv3D _FusedConv2D DepthwiseConv2dNative")
_BATCH_NORMS = _names(*ops_with(Trait.BATCH_NORM), "_FusedBatchNormEx")
_SAME_ROWS = _names(
    "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits InTopK InTopKV2",
    "LowerBound UpperBound CombinedNonMaxSuppression",
)
_ANY_AXIS = _names(
    "Identity RefIdentity IdentityN Snapshot StopGradient PreventGradient GuaranteeConst DeepCopy",
    "CheckNumerics CheckNumericsV2 DebugIdentity DebugIdentityV2 Print ExpandDims Transpose",
    "ConjugateTranspose Pad PadV2 MirrorPad OneHot Bitcast Unpack Split SplitV Einsum Concat",
    "ConcatV2 BiasAdd BiasAddV1 Gather GatherV2 GatherNd ResourceGather ResourceGatherNd",
    "Bucketize LookupTableFindV2 Dequantize FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars",
    "QuantizeV2 QuantizedRelu QuantizedRelu6 QuantizedBiasAdd Requantize AsString StringToNumber",
    "StringLower StringUpper StringStrip StringLength StringToHashBucket StringToHashBucketFast",
    "RegexReplace StringToHashBucketStrong StaticRegexReplace StaticRegexFullMatch RegexFullMatch",
    "DecodeBase64 EncodeBase64 DecodeRaw",
    *(*_ALIKE, *_MATRIX_PRODUCTS, *_BATCH_PRODUCTS),
)
_REDUCTIONS = _names("ArgMax ArgMin EuclideanNorm ReduceJoin L2Loss BiasAddGrad")
_INNER_AXES = {
    **dict.fromkeys(_names("Softmax LogSoftmax LRN TopK TopKV2 NthElement MatrixDiag"), 1),
    **dict.fromkeys(_names("FFT IFFT RFFT IRFFT FakeQuantWithMinMaxVarsPerChannel"), 1),
    **dict.fromkeys(_names("AdjustHue AdjustSaturation HSVToRGB RGBToHSV"), 1),
    **dict.fromkeys(_names("FFT2D IFFT2D RFFT2D IRFFT2D MatrixBandPart MatrixInverse"), 2),
    **dict.fromkeys(_names("Cholesky MatrixDeterminant MatrixDiagPart MatrixDiagPartV3"), 2),
    **dict.fromkeys(_names("Qr Svd SelfAdjointEigV2"), 2),
    **dict.fromkeys(_names("FFT3D IFFT3D RFFT3D IRFFT3D AdjustContrastv2"), 3),
}
"""How many of the last axes of its first input each of these ops works along."""
_AXIS_INPUT = {"Cumsum": 1, "Cumprod": 1, "CumulativeLogsumexp": 1, "ReverseV2": 1, "Roll": 2}
_FIRST_AXIS = _names(
    "_FusedDepthwiseConv2dNative Dilation2D AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolV2",
    "ExtractImagePatches ExtractVolumePatches SpaceToDepth DepthToSpace ResizeArea ResizeBicubic",
    "ResizeBilinear ResizeNearestNeighbor ScaleAndTranslate BatchNormWithGlobalNormalization",
    "QuantizedConv2D QuantizedAvgPool QuantizedMaxPool DenseBincount Mfcc Multinomial",
    "ImageProjectiveTransformV2 ImageProjectiveTransformV3",
    *(*_CONVOLUTIONS, *_BATCH_NORMS),
)


class Tie(NamedTuple):
    """Axes that must be equally long, each as an input's position and an axis of it."""

    members: list[tuple[int, int]]
    broadcasts: bool = False
    """Whether a size of 1 is allowed too."""


class Treatment(Enum):
    """What an op does with the slices of an input along one axis."""

    SEPARATE = auto()
    """Wherever the size of the axis appears in an output, each slice there comes from its own."""
    COMBINED = auto()
    UNKNOWN = auto()


def is_product(op: Operation) -> bool:
    """Return whether the op sums over each tied axis that its output lacks."""
    return op.kind.name in _MATRIX_PRODUCTS or op.kind.name in _BATCH_PRODUCTS or op.is_a("Einsum")


def treatment(op: Operation, inputs: Sequence[Fact], slot: int, axis: int) -> Treatment:
    name, rank = op.kind.name, len(inputs[slot].dims)
    if op.kind.has(Trait.SWITCH):
        return Treatment.UNKNOWN if slot else Treatment.SEPARATE
    if op.kind.has(Trait.ELEMENTWISE | Trait.DATAFLOW) or name in _ANY_AXIS:
        return Treatment.SEPARATE
    if name in _SAME_ROWS and slot < 2 and axis == 0:
        return Treatment.SEPARATE
    if name == "ReverseSequence" and (slot or axis != op.attrs["seq_dim"] % rank):
        return Treatment.SEPARATE
    if name.startswith("QuantizeAndDequantize") and not slot and op.attrs.get("axis") != axis:
        return Treatment.SEPARATE if op.attrs.get("range_given") else Treatment.COMBINED
    if slot:
        return Treatment.UNKNOWN
    if op.kind.has(Trait.REDUCTION) or name in _REDUCTIONS:
        axes = inputs[1] if inputs[1:] else None
        if axes is not None and not (axes.is_constant or axes.size == 0):
            return Treatment.UNKNOWN
        is_kept = axes is not None and axis not in {n % rank for n in axes.ints}
    elif name in EXAMPLE_PARSERS and _parses_fixed_lengths(op):
        is_kept = True
    elif name in _INNER_AXES:
        is_kept = axis < rank - _INNER_AXES[name]
    elif name in _AXIS_INPUT and (axes := inputs[_AXIS_INPUT[name]]).is_constant:
        is_kept = axis not in {n % rank for n in axes.ints}
    elif name in _FIRST_AXIS and axis == 0 and rank > 1:
        is_kept = not (name in _BATCH_NORMS and op.attrs["is_training"])
    else:
        return Treatment.UNKNOWN
    return Treatment.SEPARATE if is_kept else Treatment.COMBINED


def _parses_fixed_lengths(op: Operation) -> bool:
    """Return whether all of a parser's features are dense, and need no padding to fit the batch."""
    shapes = op.attrs["dense_shapes"]
    return len(shapes) == len(op.outputs) and all(s is not None and None not in s for s in shapes)


def keeps_first_axis(op: Operation, inputs: Sequence[Fact]) -> bool:
    """Return whether a node takes any size on the first axis of its first input, whose rank may be
    unknown, and keeps the slices along that axis apart."""
    name = op.kind.name
    if op.is_a("Reshape"):
        return (inputs[1].elements or ())[:1] == (-1,)
    if op.kind.has(Trait.REDUCTION) or op.is_a("ArgMax", "ArgMin"):
        return inputs[1].is_constant and 0 not in inputs[1].ints
    if name in _MATRIX_PRODUCTS:
        return not op.attrs["transpose_a"]
    if name in _BATCH_NORMS:
        return not op.attrs["is_training"]
    is_listed = name in _FIRST_AXIS or name in _INNER_AXES or op.is_a("BiasAdd", "BiasAddV1")
    return is_listed or op.kind.has(Trait.FORWARDS | Trait.READS_SHAPE)


def concat_axis(op: Operation, inputs: Sequence[Fact]) -> tuple[range, int]:
    """Return the positions of the inputs that a concatenation joins, and its axis."""
    slots = range(len(inputs))
    parts, axis = (slots[1:], inputs[0]) if op.is_a("Concat") else (slots[:-1], inputs[-1])
    return parts, axis.integer % max(len(inputs[slot].shape or "?") for slot in parts)


def gather_axis(op: Operation, inputs: Sequence[Fact]) -> tuple[int, int]:
    """Return the axis that a Gather picks along, and its `batch_dims`."""
    if not op.is_a("GatherV2"):
        return 0, 0
    shared = op.attrs["batch_dims"]
    return inputs[2].integer % len(inputs[0].dims), shared + len(inputs[1].dims) * (shared < 0)


def ties(op: Operation, inputs: Sequence[Fact]) -> list[Tie]:
    """Return the axes of a node's inputs that must agree. Its shape rule must accept the inputs.

    Raises `NoAnswerError` if a rank or an axis that matters is unknown.
    """
    name, slots = op.kind.name, range(len(inputs))
    if op.kind.has(Trait.ELEMENTWISE):
        return _aligned(inputs, slots, broadcasts=True)
    if name == "Select" and inputs[0].rank == 1:
        rows = [(slot, 0) for slot in slots]
        return [Tie(rows), *_aligned(inputs, slots[1:])[:-1]]
    if name in _ALIKE:
        return _aligned(inputs, slots)
    if name in ("Concat", "ConcatV2"):
        parts, axis = concat_axis(op, inputs)
        return [tie for tie in _aligned(inputs, parts) if tie.members[0][1] != axis]
    if name in _MATRIX_PRODUCTS:
        return [Tie([(0, int(not op.attrs["transpose_a"])), (1, int(op.attrs["transpose_b"]))])]
    if name in _BATCH_PRODUCTS:
        left, right = (len(fact.dims) for fact in inputs)
        inner = Tie([(0, left - 1 - op.attrs["adj_x"]), (1, right - 2 + op.attrs["adj_y"])])
        return [inner, *_aligned(inputs, slots, broadcasts=name != "BatchMatMul")[2:]]
    if name == "Einsum":
        return _einsum_ties(op.attrs["equation"], inputs)
    if name in _CONVOLUTIONS or name in _BATCH_NORMS or name in ("BiasAdd", "BiasAddV1"):
        is_first = has_channels_first(op.attrs.get("data_format"))
        weights = len(inputs[1].shape or "??") - 2 if name in _CONVOLUTIONS else 0
        return [Tie([(0, 1 if is_first else len(inputs[0].dims) - 1), (1, weights)])]
    if name == "GatherV2":
        return [Tie([(0, axis), (1, axis)]) for axis in range(gather_axis(op, inputs)[1])]
    if name == "ReverseSequence":
        return [Tie([(0, op.attrs["batch_dim"] % len(inputs[0].dims)), (1, 0)])]
    return [Tie([(0, 0), (1, 0)])] if name in _SAME_ROWS else []


def _aligned(inputs: Sequence[Fact], slots: Iterable[int], broadcasts: bool = False) -> list[Tie]:
    """Return a tie for each axis of these inputs, from the last axis to the first."""
    members = defaultdict[int, list[tuple[int, int]]](list)
    for slot in slots:
        for depth, axis in enumerate(reversed(range(len(inputs[slot].dims)))):
            members[depth].append((slot, axis))
    return [Tie(each, broadcasts) for each in members.values()]


def _einsum_ties(equation: str, inputs: Sequence[Fact]) -> list[Tie]:
    members = defaultdict[str | int, list[tuple[int, int]]](list)
    for slot, term in enumerate(Equation.of(equation).terms):
        for axis, key in enumerate(labels_of(term, len(inputs[slot].dims))):
            members[key].append((slot, axis))
    return [Tie(each, isinstance(key, int)) for key, each in members.items()]
