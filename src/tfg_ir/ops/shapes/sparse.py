"""Sparse and ragged tensors. A sparse tensor is its indices, its values and its dense shape."""

from __future__ import annotations

from tfg_ir.ops.shapes.arithmetic import reduction, segment_count
from tfg_ir.ops.shapes.facts import Fact
from tfg_ir.ops.shapes.rules import Output, Outputs, fixed, like_input, shape
from tfg_ir.ops.shapes.sizes import (
    UNKNOWN,
    Shape,
    Size,
    declared,
    replaced,
    require,
    same,
    total,
    unknown_dims,
)

like_input(1, "SparseDenseCwiseAdd SparseDenseCwiseDiv SparseDenseCwiseMul SparseSoftmax")
like_input(3, "SparseTensorDenseAdd")
fixed([(UNKNOWN,), (UNKNOWN,)], "RaggedCross")
fixed((3,), "SerializeSparse")
fixed((UNKNOWN, 3), "SerializeManySparse")
fixed([(UNKNOWN, 2), (UNKNOWN,), (2,)], "SparseCross SparseCrossV2 SparseCrossHashed")
fixed(
    [(UNKNOWN, UNKNOWN), (UNKNOWN,), (UNKNOWN,)],
    "DeserializeSparse DeserializeManySparse SparseReduceSumSparse",
    "SparseReduceMaxSparse SparseToSparseSetOperation",
)


def _sparse(rank: Size) -> Outputs:
    return [(UNKNOWN, rank), (UNKNOWN,), (rank,)]


@shape("SparseToDense")
def to_dense(indices: Fact, dims: Fact, values: Fact, default: Fact) -> Shape:
    return dims.items


@shape("SparseReshape")
def reshape(indices: Fact, old: Fact, new: Fact) -> Outputs:
    (rank,) = new.ranked(1)
    return [(indices.dim(0), rank), Fact(new.dtype, (rank,), declared(new.elements))]


@shape("SparseReorder")
def reorder(indices: Fact, values: Fact, dims: Fact) -> Outputs:
    return [indices.ranked(2), values.ranked(1)]


@shape("SparseFillEmptyRows")
def fill_empty_rows(indices: Fact, values: Fact, dims: Fact, default: Fact) -> Outputs:
    rows = dims.elements[0] if dims.elements else UNKNOWN
    return [
        (UNKNOWN, same(indices.dim(1), dims.size)),
        (UNKNOWN,),
        (rows,),
        (same(indices.dim(0), values.size),),
    ]


@shape("SparseFillEmptyRowsGrad")
def fill_empty_rows_grad(reverse_index_map: Fact, gradient: Fact) -> Outputs:
    return [reverse_index_map.ranked(1), ()]


@shape("SparseAdd SparseSlice")
def same_rank(indices: Fact, values: Fact, dims: Fact, *_: Fact) -> Outputs:
    return _sparse(dims.size)


@shape("SparseSplit")
def split(axis: Fact, indices: Fact, values: Fact, dims: Fact, *, num_split: int) -> Outputs:
    return [part for part in _sparse(dims.size) for _ in unknown_dims(num_split)]


@shape("SparseSparseMaximum SparseSparseMinimum")
def extreme(indices: Fact, values: Fact, dims: Fact, *_: Fact) -> Outputs:
    return _sparse(dims.size)[:2]


@shape("SparseConcat")
def concat(indices: list[Fact], values: list[Fact], shapes: list[Fact]) -> Outputs:
    rank, count = same(*(dims.size for dims in shapes)), total(x.size for x in values)
    return [(count, rank), (count,), (rank,)]


@shape("DenseToDenseSetOperation DenseToSparseSetOperation")
def set_operation(dense: Fact, *_: Fact) -> Outputs:
    return _sparse(dense.rank)


@shape("SparseTensorDenseMatMul")
def mat_mul(
    indices: Fact, values: Fact, dims: Fact, b: Fact, *, adjoint_a: bool, adjoint_b: bool
) -> Shape:
    return (dims.vector(2)[1 if adjoint_a else 0], b.ranked(2)[0 if adjoint_b else 1])


@shape("SparseSegmentMean SparseSegmentSqrtN SparseSegmentSum")
def segment(x: Fact, indices: Fact, ids: Fact) -> Shape:
    return replaced(x.dims, 0, segment_count(ids))


@shape(
    "SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments",
    "SparseSegmentSumWithNumSegments SparseSegmentMeanGrad SparseSegmentSqrtNGrad",
    "SparseSegmentSumGrad",
)
def counted_segment(x: Fact, indices: Fact, ids: Fact, count: Fact) -> Shape:
    return replaced(x.dims, 0, count.item)


@shape("SetSize")
def set_size(indices: Fact, values: Fact, dims: Fact) -> Shape:
    return dims.items[:-1]


@shape("SparseReduceSum SparseReduceMax")
def reduced(indices: Fact, values: Fact, dims: Fact, axes: Fact, *, keep_dims: bool) -> Output:
    return reduction(Fact(values.dtype, dims.items), axes, keep_dims=keep_dims)


@shape("SparseBincount")
def sparse_bincount(indices: Fact, values: Fact, dims: Fact, size: Fact, weights: Fact) -> Shape:
    return (*dims.items[:-1][:1], size.item)


@shape("RaggedBincount")
def ragged_bincount(splits: Fact, values: Fact, size: Fact, weights: Fact) -> Shape:
    return (splits.size - 1, size.item)


@shape("RaggedFillEmptyRows")
def fill_empty_ragged_rows(rows: Fact, values: Fact, count: Fact, default: Fact) -> Outputs:
    return [(UNKNOWN,), (UNKNOWN,), (count.item,), (rows.size,)]


@shape("RaggedTensorToSparse")
def ragged_to_sparse(splits: list[Fact], values: Fact) -> Outputs:
    rank = values.rank + len(splits)
    return [(values.size, rank), (values.size,), (rank,)]


@shape("RaggedTensorToVariant")
def ragged_to_variant(splits: list[Fact], values: Fact, *, batched_input: bool) -> Shape:
    if not batched_input:
        return ()
    return (splits[0].size - 1 if splits else values.dim(0),)


@shape("RaggedTensorFromVariant")
def ragged_from_variant(encoded: Fact, *, output_ragged_rank: int) -> Outputs:
    """The variants do not tell the rank of their values."""
    return [*((n,) for n in unknown_dims(output_ragged_rank)), None]


@shape("RaggedRange")
def ragged_range(*bounds: Fact) -> Outputs:
    rows = 1 if all(x.shape == () for x in bounds) else same(*(x.size for x in bounds if x.shape))
    return [(rows + 1,), (UNKNOWN,)]


@shape("RaggedGather")
def ragged_gather(
    splits: list[Fact], values: Fact, indices: Fact, *, OUTPUT_RAGGED_RANK: int
) -> Outputs:
    require(len(unknown_dims(indices.rank + len(splits) - 1)) == OUTPUT_RAGGED_RANK)
    return [*[(UNKNOWN,)] * OUTPUT_RAGGED_RANK, values.shape and replaced(values.shape, 0, UNKNOWN)]


@shape("RaggedTensorToTensor")
def ragged_to_dense(
    dims: Fact,
    values: Fact,
    default: Fact,
    partitions: list[Fact],
    *,
    row_partition_types: list[str],
) -> Shape:
    ragged_rank = sum(kind != "FIRST_DIM_SIZE" for kind in row_partition_types)
    if dims.rank == 1 and dims.elements:
        wanted = dims.elements
    else:
        wanted = (-1 if dims.rank == 0 else UNKNOWN,) * (ragged_rank + len(values.dims))
    natural = (*unknown_dims(ragged_rank + 1), *values.ranked(len(wanted) - ragged_rank)[1:])
    return tuple(n if given == -1 else given for given, n in zip(wanted, natural))
