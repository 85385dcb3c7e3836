"""How to draw a plausible call of each op on sparse and ragged tensors."""

import numpy as np
from support.op_case import case
from support.op_generators import WIDE, generates, int64


def sparse_tensor(d, shape, dtypes="float32"):
    indices = np.argwhere(d.array(shape, "bool"))
    return indices, d.array([len(indices)], dtypes), int64(shape)


@generates("SparseToDense SparseReshape SparseFillEmptyRows SparseTensorDenseMatMul SparseReorder")
def sparse(d, op):
    mask = d.tensor(2, 2, "bool")
    indices, shape = np.argwhere(mask), int64(mask.shape)
    values = d.array([len(indices)])
    return {
        "SparseToDense": lambda: case(op, indices, shape, values, 7.0),
        "SparseReshape": lambda: case(op, indices, shape, int64([-1, 1, len(mask)])),
        "SparseReorder": lambda: case(op, indices[::-1], values, shape),
        "SparseFillEmptyRows": lambda: case(op, indices[:: d.pick(1, -1)], values, shape, 7.0),
    }.get(op, lambda: case(op, indices, values, shape, d.array([mask.shape[1], 2])))()


@generates("""SparseSlice SparseConcat SparseTensorDenseAdd SparseDenseCwiseAdd SparseDenseCwiseMul
    SparseDenseCwiseDiv SparseReduceSum SparseReduceMax""")
def sparse_math(d, op):
    shape = d.ints(d.int(1, 3), 1, 4)
    parts, rank = sparse_tensor(d, shape, (*WIDE, "int32")), len(shape)
    if op == "SparseSlice":
        return case(op, *parts, int64(d.ints(rank, 0, 2)), int64(d.ints(rank, 0, 4)))
    if op == "SparseConcat":
        axis = d.axis(rank)
        shape[axis] = d.size()
        return case(op, *zip(parts, sparse_tensor(d, shape, parts[1].dtype)), concat_dim=axis)
    if "Reduce" in op:
        return case(op, *parts, d.axes(rank), keep_dims=d.flag())
    dense = d.like(parts[1], d.broadcastable(shape) if "Cwise" in op else shape)
    return case(op, *parts, np.where(dense == 0, np.ones_like(dense), dense))


@generates("SparseAdd SparseSparseMaximum SparseSparseMinimum SparseSplit SparseSoftmax")
def sparse_results(d, op):
    shape = d.ints(d.int(2, 3), 2, 4)
    parts = sparse_tensor(d, shape, WIDE if op == "SparseSoftmax" else (*WIDE, "int32"))
    if op == "SparseSoftmax":
        return case(op, *parts)
    if op == "SparseSplit":
        return case(op, int64(d.axis(len(shape))), *parts, num_split=d.int(1, 3))
    threshold = [parts[1].dtype.type(d.int(0, 2))] * (op == "SparseAdd")
    return case(op, *parts, *sparse_tensor(d, shape, parts[1].dtype), *threshold)


@generates("DenseToDenseSetOperation DenseToSparseSetOperation SparseToSparseSetOperation SetSize")
def sets(d, op):
    shape, dtype = d.ints(d.int(1, 2), 1, 3), d.pick("int32", "int64", "string")

    def operand(kind):
        sizes = [*shape, d.int(1, 6)]
        return [d.array(sizes, dtype)] if kind == "Dense" else sparse_tensor(d, sizes, dtype)

    if op == "SetSize":
        return case(op, *operand("Sparse"))
    first, second = map(operand, op.removesuffix("SetOperation").split("To"))
    return case(op, *first, *second, set_operation=d.pick("a-b", "b-a", "Intersection", "UNION"))


@generates("SparseCross SparseCrossV2")
def crosses(d, op):
    rows, dtypes = d.int(1, 3), ("int64", "string")
    features = [sparse_tensor(d, [rows, 3], dtypes) for _ in range(d.int(1, 2))]
    dense = [d.array([rows, d.int(1, 2)], dtypes) for _ in range(d.int(0, 1))]
    if op == "SparseCrossV2":
        return case(op, *zip(*features), dense, d.pick(b"", b"+"))
    dtype, internal = d.pick(*dtypes), d.pick("int64", *dtypes)
    attrs = {"num_buckets": d.pick(0, 100), "hash_key": d.pick(0xDECAFCAFFE, -5)}
    attrs |= {"hashed_output": dtype == "int64", "out_type": dtype, "internal_type": internal}
    return case(op, *zip(*features), dense, **attrs)


def ragged_tensor(d, dtypes=("float32", "int32", "string")):
    """Row splits for one to three ragged axes, and the flat values."""
    splits, count = [], d.int(1, 3)
    for _ in range(d.pick(1, 1, 2, 3)):
        splits.append(int64(np.cumsum([0, *d.ints(count, 0, 3)])))
        count = splits[-1][-1]
    return splits, d.array([count, *d.shape(0, 1)], dtypes)


@generates("RaggedGather RaggedTensorToTensor RaggedTensorToSparse")
def ragged(d, op):
    splits, values = ragged_tensor(d)
    if op == "RaggedTensorToSparse":
        return case(op, splits, values)
    if op == "RaggedGather":
        indices = d.indices(d.shape(0, 2), len(splits[0]) - 1)
        return case(op, splits, values, indices, OUTPUT_RAGGED_RANK=indices.ndim - 1 + len(splits))
    shape = d.pick(-1, [*d.ints(len(splits) + 1, -1, 4), *values.shape[1:]])
    parts, types = splits, ["ROW_SPLITS"] * len(splits)
    if d.flag():
        rows = [np.repeat(int64(range(len(s) - 1)), np.diff(s)) for s in splits]
        parts = [int64(len(splits[0]) - 1), *rows]
        types = ["FIRST_DIM_SIZE", *["VALUE_ROWIDS"] * len(splits)]
    default = d.like(values, d.pick([], values.shape[1:]))
    return case(op, int64(shape), values, default, parts, row_partition_types=types)


@generates("RaggedCross")
def ragged_cross(d, op):
    dtypes, splits = ("int64", "string"), d.index_vector(np.cumsum([0, *d.ints(3, 0, 3)]))
    sparse = [[part] for part in sparse_tensor(d, [3, 3], dtypes)]
    inputs = [d.array([splits[-1]], dtypes)], [splits], *sparse, [d.array([3, 2], dtypes)]
    dtype = d.pick(*dtypes)
    attrs = {"num_buckets": d.pick(0, 100), "hash_key": 7, "hashed_output": dtype == "int64"}
    attrs |= {"out_values_type": dtype, "out_row_splits_type": splits.dtype}
    return case(op, *inputs, input_order="".join(d.rng.permutation(list("RSD"))), **attrs)


@generates("RaggedFillEmptyRows")
def ragged_fill(d, op):
    rows = np.sort(d.indices([d.size()], 5, "int64"))
    return case(op, rows, d.array(rows.shape), int64(d.int(5, 6)), 7.0)


@generates("RaggedRange")
def ragged_range(d, op):
    if d.flag():
        return case(op, d.ints(3, -3, 3), d.ints(3, -3, 6), d.pick(1, 2, -1))
    starts = d.array([3], WIDE[d.flag()])
    return case(op, starts, d.like(starts, d.pick([], [3])), starts.dtype.type(d.pick(0.3, -0.7)))


@generates("RaggedBincount SparseBincount")
def counts(d, op):
    if op == "RaggedBincount":
        splits = int64(np.cumsum([0, *d.ints(3, 0, 4)]))
        arguments = [splits, values := d.indices([splits[-1]], 6)]
    else:
        indices, _, shape = sparse_tensor(d, d.ints(d.int(1, 2), 2, 5))
        arguments = [indices, values := d.indices([len(indices)], 6), shape]
    weights = d.array(d.pick([0], values.shape))
    return case(op, *arguments, d.int(1, 7), weights, binary_output=d.flag(0.3))
