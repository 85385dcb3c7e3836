"""Matrices and batches of them."""

from __future__ import annotations

from tfg_ir.ops.shapes.facts import Fact
from tfg_ir.ops.shapes.rules import Outputs, like_input, shape
from tfg_ir.ops.shapes.sizes import (
    UNKNOWN,
    Dims,
    Shape,
    Size,
    broadcast,
    insist,
    maximum,
    minimum,
    require,
    same,
    same_shape,
)

like_input(
    0,
    "CholeskyGrad MatrixBandPart MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3",
)
like_input(1, "TridiagonalSolve")


def _multiplied(a: Dims, b: Dims, transpose_a: bool, transpose_b: bool) -> Dims:
    rows, inner = a[::-1] if transpose_a else a
    other_inner, columns = b[::-1] if transpose_b else b
    same(inner, other_inner)
    return rows, columns


@shape("MatMul SparseMatMul _FusedMatMul")
def mat_mul(a: Fact, b: Fact, *_: object, transpose_a: bool, transpose_b: bool) -> Shape:
    return _multiplied(a.ranked(2), b.ranked(2), transpose_a, transpose_b)


@shape("QuantizedMatMul")
def quantized_mat_mul(a: Fact, b: Fact, *_: Fact, transpose_a: bool, transpose_b: bool) -> Outputs:
    return [mat_mul(a, b, transpose_a=transpose_a, transpose_b=transpose_b), (), ()]


def _batch(a: Fact, b: Fact) -> Dims:
    return broadcast(a.dims[:-2], b.dims[:-2]) or ()


@shape("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def batch_mat_mul(a: Fact, b: Fact, *, adj_x: bool, adj_y: bool) -> Shape:
    return _batch(a, b) + _multiplied(a.at_least(2)[-2:], b.at_least(2)[-2:], adj_x, adj_y)


@shape("Einsum")
def einsum(xs: list[Fact], *, equation: str) -> Shape:
    from tfg_ir.ops.equations import Equation, labels_of

    parsed = Equation.of(equation)
    require("->" in equation and len(parsed.terms) == len(xs))
    sizes: dict[str, Size] = {}
    batch: Shape = ()
    for term, x in zip(parsed.terms, xs, strict=True):
        if x.shape is None:
            batch = None if "..." in term else batch
            continue
        labels = labels_of(term, len(x.shape))
        insist(len(labels) == x.rank, f"{term!r} does not describe an input of rank {x.rank}")
        axes = list(zip(labels, x.shape))
        batch = broadcast(batch, tuple(n for label, n in axes if isinstance(label, int)))
        for label, size in axes:
            if isinstance(label, str):
                sizes[label] = same(sizes.get(label, UNKNOWN), size)
    if batch is None and "..." in parsed.result:
        return None
    batch = batch or ()
    labels = parsed.result_labels(len(batch))
    return tuple(batch[n] if isinstance(n, int) else sizes.get(n, UNKNOWN) for n in labels)


@shape("Cholesky MatrixExponential MatrixInverse MatrixLogarithm MatrixSquareRoot")
def square(x: Fact) -> Dims:
    side = same(*x.at_least(2)[-2:])
    return (*x.dims[:-2], side, side)


@shape("MatrixDeterminant LogMatrixDeterminant")
def determinant(x: Fact) -> Shape:
    return x.dims[:-2]


@shape("MatrixSolve MatrixTriangularSolve MatrixSolveLs")
def solve(a: Fact, b: Fact, *_: Fact) -> Shape:
    return (*_batch(a, b), a.at_least(2)[-1], b.at_least(2)[-1])


@shape("Lu")
def lu(x: Fact) -> Outputs:
    return [x.shape, x.dims[:-1]]


@shape("Qr")
def qr(x: Fact, *, full_matrices: bool) -> Outputs:
    *batch, rows, columns = x.at_least(2)
    inner = rows if full_matrices else minimum(rows, columns)
    return [(*batch, rows, inner), (*batch, inner, columns)]


@shape("Svd")
def svd(x: Fact, *, compute_uv: bool, full_matrices: bool) -> Outputs:
    *batch, rows, columns = x.at_least(2)
    count = minimum(rows, columns)
    vectors = [(*batch, n, n if full_matrices else count) for n in (rows, columns)]
    return [(*batch, count), *(vectors if compute_uv else (None, None))]


@shape("SelfAdjointEigV2 Eig")
def eig(x: Fact, *, compute_v: bool) -> Outputs:
    return [square(x)[:-1], square(x) if compute_v else None]


@shape("Diag")
def diag(x: Fact) -> Shape:
    return x.dims * 2


@shape("DiagPart")
def diag_part(x: Fact) -> Shape:
    half = len(x.dims) // 2
    return same_shape(x.dims[:half], x.dims[half:])


@shape("MatrixDiag")
def matrix_diag(x: Fact) -> Shape:
    return (*x.dims, x.dim(-1))


@shape("MatrixDiagPart")
def matrix_diag_part(x: Fact) -> Shape:
    return (*x.dims[:-2], minimum(*x.at_least(2)[-2:]))


def _band(k: Fact) -> tuple[int, int]:
    require(k.ints)
    return k.ints[0], k.ints[-1]


@shape("MatrixDiagV2 MatrixDiagV3")
def banded_matrix(x: Fact, k: Fact, num_rows: Fact, num_cols: Fact, padding: Fact) -> Shape:
    low, high = _band(k)
    batch = x.at_least(1)[: -1 if low == high else -2]
    least = x.dims[-1] - min(high, 0), x.dims[-1] + max(low, 0)
    given = num_rows.item, num_cols.item
    if UNKNOWN in given:
        return (*batch, *(UNKNOWN if n == -1 else n for n in given))
    if given == (-1, -1):
        return (*batch, maximum(*least), maximum(*least))
    return (*batch, *(fallback if n == -1 else n for n, fallback in zip(given, least)))


@shape("MatrixDiagPartV2 MatrixDiagPartV3")
def band_of_matrix(x: Fact, k: Fact, padding: Fact) -> Shape:
    *batch, rows, columns = x.at_least(2)
    low, high = _band(k)
    length = minimum(rows + min(high, 0), columns - max(low, 0))
    return (*batch, length) if low == high else (*batch, high - low + 1, length)
