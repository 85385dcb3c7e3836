"""How to draw a plausible call of each op on dense numbers."""

import numpy as np
from support.op_case import ANY, COMPLEX, INTEGERS, NUMBERS, REALS, case

from tfg_ir.ops.registry import op_kind

GENERATORS = {}
WIDE = ("float32", "float64")


def generates(names):
    def declare(function):
        GENERATORS.update(dict.fromkeys(names.split(), function))
        return function

    return declare


def allowed(op, among=ANY, attribute="T"):
    declared = op_kind(op).definition.attrs.get(attribute)
    if declared is None:
        return ("bool",)
    names = [item.value.name for item in declared.allowed or ()]
    return tuple(name for name in among if name in names or not names)


def int64(values):
    return np.array(values, np.int64)


# Elementwise


@generates("""Neg Abs Conj Invert LogicalNot Exp Expm1 Log Log1p Sqrt Sin Cos Tan Sinh Cosh Tanh
    Asin Acos Atan Asinh Acosh Atanh Floor Ceil Rint IsNan IsInf IsFinite Erf Erfc Lgamma Square
    Rsqrt Sigmoid Inv Reciprocal Softplus Softsign Elu Selu Relu Relu6 LeakyRelu Round Sign
    PopulationCount Identity Snapshot StopGradient PreventGradient ZerosLike OnesLike Shape Size
    Rank Where""")
def unary(d, op):
    return case(op, d.tensor(dtypes=allowed(op), special=True))


@generates("""Add AddV2 Sub Mul Div RealDiv TruncateDiv FloorDiv Mod TruncateMod FloorMod Pow
    Maximum Minimum Less LessEqual Greater GreaterEqual Equal NotEqual LogicalAnd LogicalOr
    BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift Atan2 MulNoNan DivNoNan Xdivy Xlogy
    Xlog1py NextAfter SquaredDifference""")
def binary(d, op):
    shape = d.shape()
    x = d.array(d.broadcastable(shape), allowed(op), special=True)
    return case(op, x, d.like(x, d.broadcastable(shape), special=True))


@generates("""ReluGrad Relu6Grad EluGrad SeluGrad SoftplusGrad TanhGrad SigmoidGrad SqrtGrad
    RsqrtGrad ReciprocalGrad LeakyReluGrad SoftsignGrad ApproximateEqual""")
def same_shapes(d, op):
    x = d.tensor(dtypes=allowed(op, WIDE + COMPLEX))
    return case(op, x, d.like(x))


@generates("Real Imag Angle ComplexAbs Complex")
def complex_parts(d, op):
    real, whole = d.pick(*zip(WIDE, COMPLEX))
    if op == "Complex":
        x = d.tensor(dtypes=real, special=True)
        return case(op, x, d.like(x, d.broadcastable(x.shape)), Tout=whole)
    return case(op, d.tensor(dtypes=whole), Tout=real)


@generates("Cast Bitcast")
def casts(d, op):
    if op == "Bitcast":
        x = d.array([*d.shape(), d.pick(1, 2, 4)], NUMBERS)
        return case(op, x, type=d.pick(*INTEGERS))
    x = d.tensor(dtypes=(*NUMBERS, "bool"), special=d.flag())
    return case(op, x, DstT=d.pick(*NUMBERS, "bool"), Truncate=d.flag(0.1))


@generates("Select SelectV2 ClipByValue")
def ternary(d, op):
    x = d.tensor(dtypes=REALS if op == "ClipByValue" else ANY, special=True)
    if op == "ClipByValue":
        return case(op, x, *(d.like(x, d.pick([], x.shape)) for _ in "lh"))
    if op == "Select":
        return case(op, d.array(d.pick([], x.shape[:1], x.shape), "bool"), x, d.like(x))
    condition = d.array(d.broadcastable(x.shape), "bool")
    return case(op, condition, x, d.like(x, d.broadcastable(x.shape)))


# Reductions


@generates("Sum Mean Prod Max Min All Any EuclideanNorm")
def reduction(d, op):
    x = d.tensor(dtypes=allowed(op, NUMBERS), special=d.flag(0.3))
    return case(op, x, d.index_vector(d.axes(x.ndim)), keep_dims=d.flag())


@generates("ArgMax ArgMin Cumsum Cumprod CumulativeLogsumexp")
def along_an_axis(d, op):
    if op.startswith("Arg"):
        x = d.tensor(1, dtypes=REALS, special=True)
        return case(op, x, d.axis(x.ndim), output_type=d.pick("int32", "int64"))
    x = d.tensor(1, dtypes=allowed(op, NUMBERS))
    return case(op, x, d.axis(x.ndim), exclusive=d.flag(), reverse=d.flag())


@generates("TopKV2 InTopKV2 LowerBound UpperBound Bucketize")
def ordering(d, op):
    x = d.tensor(2, 2, ("float32", "int32", "uint8") if op[0] in "TLU" else "float32")
    bounds = sorted(map(float, d.ints(3, -3, 3)))
    return {
        "TopKV2": lambda: case(op, x, d.int(0, x.shape[1])),
        "InTopKV2": lambda: case(op, x, d.indices([len(x)], 5), d.int(0, 3)),
        "Bucketize": lambda: case(op, x.round(), boundaries=bounds),
    }.get(op, lambda: case(op, np.sort(x), d.like(x, [len(x), 3])))()


@generates("InTopK NthElement")
def ranks(d, op):
    x = d.tensor(2, 2, ("float32", "int32") if op == "NthElement" else "float32")
    if op == "InTopK":
        return case(op, x, d.indices([len(x)], 5), k=d.int(0, 3))
    return case(op, x, d.int(0, max(x.shape[1] - 1, 0)), reverse=d.flag())


@generates("UniqueV2 UniqueWithCountsV2")
def unique_slices(d, op):
    pool = d.array([2], ("int32", "float32", "string"))
    x = pool[d.indices(d.shape(1, 3), 2)]
    return case(op, x, d.index_vector([d.axis(x.ndim)] * (x.ndim > 1 or d.flag())))


@generates("Unique UniqueWithCounts ListDiff Bincount DenseBincount")
def counting(d, op):
    x = d.array([d.int(0, 12)], ("int32", "int64", "float32", "string"))
    if op.endswith("Bincount"):
        shape, attrs = d.pick(x.shape, d.shape(2, 2)), {"binary_output": d.flag(0.3)}
        attrs = attrs if op == "DenseBincount" else {}
        return case(op, d.indices(shape, 6), d.int(0, 7), d.array(d.pick([0], shape)), **attrs)
    return case(op, x, d.like(x, [4])) if op == "ListDiff" else case(op, x)


# Making and rearranging


@generates("Fill BroadcastTo BroadcastArgs BroadcastGradientArgs EnsureShape Reshape")
def from_shape(d, op):
    shape = d.shape()
    if op == "Fill":
        return case(op, d.index_vector(shape), d.array([], ANY))
    if op == "BroadcastTo":
        return case(op, d.array(d.broadcastable(shape), ANY), d.index_vector(shape))
    if op == "EnsureShape":
        return case(op, d.array(shape), shape=[None if d.flag() else n for n in shape])
    if op == "Reshape":
        sizes = [-1 if i == 1 else n for i, n in enumerate(shape[::-1] + [1] * d.flag())]
        return case(op, d.array(shape, ANY), d.index_vector(sizes))
    return case(op, d.broadcastable(shape), d.broadcastable(shape))


@generates("Range LinSpace")
def sequences(d, op):
    if op == "LinSpace":
        return case(op, *d.array([2], WIDE), d.int(1, 6))
    start, limit, step = d.array([3], (*WIDE, "int32", "int64"))
    return case(op, start, limit, abs(step) if limit > start else -abs(step))


@generates(
    "ExpandDims Squeeze Transpose ConjugateTranspose InvertPermutation Reverse ReverseV2 Roll Tile"
)
def rearrange(d, op):
    x = d.tensor(1, dtypes=NUMBERS if op == "ConjugateTranspose" else ANY)
    order = d.index_vector(d.rng.permutation(x.ndim))
    ones = [axis for axis in d.axes(x.ndim) if x.shape[axis] == 1]
    return {
        "ExpandDims": lambda: case(op, x, d.axis(x.ndim + 1)),
        "Squeeze": lambda: case(op, x, squeeze_dims=ones),
        "InvertPermutation": lambda: case(op, order),
        "Reverse": lambda: case(op, x, d.array([x.ndim], "bool")),
        "ReverseV2": lambda: case(op, x, d.axes(x.ndim)),
        "Roll": lambda: case(op, x, d.ints(2, -5, 5), [d.axis(x.ndim), d.axis(x.ndim)]),
        "Tile": lambda: case(op, x, d.index_vector([d.size() for _ in x.shape])),
    }.get(op, lambda: case(op, x, order))()


@generates("ReverseSequence")
def reverse_sequence(d, op):
    x = d.tensor(2)
    batch, time = d.rng.permutation(x.ndim)[:2].tolist()
    lengths = d.indices([x.shape[batch]], x.shape[time] + 1, "int64")
    return case(op, x, lengths, seq_dim=time, batch_dim=batch)


@generates("Pack AddN IdentityN ShapeN")
def several(d, op):
    x = d.tensor(dtypes=NUMBERS if op == "AddN" else ANY)
    attrs = {"axis": d.axis(x.ndim + 1)} if op == "Pack" else {}
    return case(op, [d.like(x) for _ in range(d.int(1, 3))], **attrs)


@generates("Concat ConcatV2 ConcatOffset Split SplitV Unpack")
def join_and_split(d, op):
    x = d.tensor(1)
    axis, sizes = d.axis(x.ndim), d.shape(2, 3)
    parts = [d.like(x, np.where(np.arange(x.ndim) == axis % x.ndim, n, x.shape)) for n in sizes]
    whole, count = np.concatenate(parts, axis), len(sizes)
    return {
        "Concat": lambda: case(op, axis, parts),
        "ConcatV2": lambda: case(op, parts, axis),
        "ConcatOffset": lambda: case(op, axis, [part.shape for part in parts]),
        "Split": lambda: case(op, axis, np.concatenate([x] * count, axis), num_split=count),
        "SplitV": lambda: case(op, whole, int64([-1, *sizes[1:]]), axis, num_split=count),
        "Unpack": lambda: case(op, x, num=x.shape[axis], axis=axis),
    }[op]()


@generates("Pad PadV2 MirrorPad")
def pads(d, op):
    x = d.tensor(1)
    pairs = d.indices([x.ndim, 2], 2 if op == "MirrorPad" else 3)
    if op == "MirrorPad":
        return case(op, x, pairs, mode=d.pick("REFLECT", "SYMMETRIC"))
    return case(op, x, pairs) if op == "Pad" else case(op, x, pairs, d.like(x, []))


@generates("Slice")
def plain_slice(d, op):
    x = d.tensor()
    begin = [d.int(0, n) for n in x.shape]
    return case(op, x, begin, [d.int(-1, n - start) for n, start in zip(x.shape, begin)])


@generates("StridedSlice StridedSliceGrad TensorStridedSliceUpdate")
def strided(d, op):
    x = d.tensor(1, dtypes=REALS)
    count = d.int(1, x.ndim)
    steps = [d.pick(1, 1, 1, 2, -1, -2) for _ in range(count)]
    bounds = d.ints(count, -2, 2), d.ints(count, -5, 5), steps
    if op == "StridedSlice":
        masks = {
            f"{name}_mask": d.int(0, 2**count - 1) * d.flag()
            for name in ("begin", "end", "new_axis", "shrink_axis")
        }
        return case(op, x, *bounds, **masks, ellipsis_mask=d.flag(0.3) << d.int(0, count - 1))
    part = d.like(x[tuple(map(slice, *bounds))])
    return case(op, x.shape if op == "StridedSliceGrad" else x, *bounds, part)


@generates("SpaceToDepth DepthToSpace SpaceToBatchND BatchToSpaceND SpaceToBatch BatchToSpace")
def blocks(d, op):
    size, (n, h, w, c) = d.int(2, 3), d.shape(4, 4)
    edges = [[1, size - 1], [0, 0]]
    shape = {"Sp": [n, h * size, w * size, c], "De": [n, h, w, c * size**2]}.get(op[:2])
    x = d.array(shape or [n * size**2, h, w, c], REALS)
    if "Depth" in op:
        return case(op, x, block_size=size)
    return case(op, x, [size] * 2, edges) if "ND" in op else case(op, x, edges, block_size=size)


@generates("""Diag DiagPart MatrixDiag MatrixDiagPart MatrixSetDiag MatrixBandPart MatrixDiagV2
    MatrixDiagV3 MatrixDiagPartV2 MatrixDiagPartV3 MatrixSetDiagV2 MatrixSetDiagV3""")
def diagonals(d, op):
    x = d.tensor(2, 3, ("float32", "int32"))
    k = d.int(-1, 1)
    diagonal, filler = d.like(np.diagonal(x, k if "V" in op else 0, -2, -1)), d.like(x, [])
    attrs = {}
    if "V" in op and min(x.shape[-2:]) > 1 and d.flag(0.7):
        rows, columns = x.shape[-2:]
        k = low, high = sorted(d.rng.permutation(range(1 - rows, columns))[:2].tolist())
        longest = min(rows + min(high, 0), columns - max(low, 0))
        diagonal = d.like(x, [*x.shape[:-2], high - low + 1, longest])
    if op.endswith("V3"):
        attrs["align"] = "_".join(d.pick("LEFT", "RIGHT") for _ in "ab")
    arguments = {
        "DiagPart": [d.like(x, x.shape * 2)],
        "MatrixSetDiag": [x, diagonal],
        "MatrixBandPart": [x, int64(d.int(-1, 1)), int64(d.int(-1, 1))],
        "MatrixDiagV": [diagonal, k, *d.pick((-1, -1), x.shape[-2:]), filler],
        "MatrixDiagPartV": [x, k, filler],
        "MatrixSetDiagV": [x, diagonal, k],
    }
    return case(op, *arguments.get(op.rstrip("23"), [x]), **attrs)


# Indexing


@generates("Gather GatherV2 OneHot")
def gathers(d, op):
    x = d.tensor(1)
    if op == "OneHot":
        indices = d.indices(d.shape(0, 3), 6) - np.int32(1)
        return case(op, indices, d.size(), *(d.like(x, []) for _ in "10"), axis=d.int(-1, 1))
    if op == "Gather":
        return case(op, x, d.indices(d.shape(0, 2), len(x)))
    axis = d.axis(x.ndim)
    batch = d.int(0, axis % x.ndim)
    indices = d.indices([*x.shape[:batch], *d.shape(0, 2)], x.shape[axis], "int64")
    return case(op, x, indices, axis, batch_dims=batch)


@generates("""GatherNd ScatterNd TensorScatterUpdate TensorScatterAdd TensorScatterSub
    TensorScatterMin TensorScatterMax""")
def coordinates(d, op):
    x = d.tensor(1, dtypes=(*WIDE, "int32", "int64"))
    depth, outer = d.int(1, x.ndim), d.pick([1], d.shape(1, 2))
    indices = np.stack([d.indices(outer, size) for size in x.shape[:depth]], -1)
    updates = d.like(x, [*outer, *x.shape[depth:]])
    if op == "ScatterNd":
        return case(op, indices, updates, x.shape)
    return case(op, x, indices) if op == "GatherNd" else case(op, x, indices, updates)


@generates("UnravelIndex")
def unravel(d, op):
    shape = d.ints(d.int(1, 3), 1, 4)
    return case(op, d.indices(d.shape(0, 1), np.prod(shape)), shape)


@generates("DynamicPartition DynamicStitch ParallelDynamicStitch")
def partitions(d, op):
    x = d.tensor(1, dtypes=REALS)
    if op == "DynamicPartition":
        return case(op, x, d.indices(x.shape[: d.int(0, 2)], 3), num_partitions=3)
    order = d.rng.permutation(len(x)).astype("int32")
    return case(op, [order[:1], order[1:]], [x[:1], x[1:]])


@generates("""SegmentSum SegmentProd SegmentMean SegmentMax SegmentMin UnsortedSegmentSum
    UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin SparseSegmentSum SparseSegmentMean
    SparseSegmentSqrtN SparseSegmentSumWithNumSegments SparseSegmentMeanWithNumSegments
    SparseSegmentSqrtNWithNumSegments""")
def segments(d, op):
    x = d.tensor(1, 3, allowed(op, (*WIDE, "int32")))
    if op.startswith("Unsorted"):
        return case(op, x, d.indices(x.shape[: d.int(1, 2)], 5) - np.int32(1), 4)
    if op.startswith("Segment"):
        return case(op, x, np.sort(d.indices([len(x)], 4)))
    count = [5] * op.endswith("Segments")
    return case(op, x, d.indices([4], len(x)), np.sort(d.indices([4], 4)), *count)


# Examples


@generates("ParseExample ParseExampleV2")
def examples(d, op):
    import tensorflow as tf

    def example():
        message = tf.train.Example()
        features = message.features.feature
        if d.flag():
            features["pair"].float_list.value.extend(d.array([2]))
        features["words"].bytes_list.value.extend(d.array([d.size()], "string"))
        features["ids"].int64_list.value.extend(d.array([d.size()], "int64", special=True))
        return message.SerializeToString()

    batch, defaults = [example() for _ in range(d.int(1, 3))], [[1.0, 2.0], int64(-1)]
    none = np.empty(0, object)
    attrs = {"sparse_types": ["string"], "dense_shapes": [[2], [None]]}
    if op == "ParseExample":
        return case(op, batch, none, [b"words"], [b"pair", b"ids"], defaults, **attrs)
    attrs |= {"num_sparse": 1, "ragged_value_types": ["int64"], "ragged_split_types": ["int32"]}
    keys = [b"words"], [b"pair", b"ids"], [b"other"]
    return case(op, d.pick(batch, batch[0]), none, *keys, defaults, **attrs)
