"""Matrix products, solvers and Fourier transforms.

Decompositions whose signs are a matter of choice (QR, SVD, eigenvectors) have no kernel.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tfg_ir.errors import EvaluationError
from tfg_ir.ir.tensors import Array
from tfg_ir.ir.types import DType
from tfg_ir.messages import counted
from tfg_ir.ops.kernels.checks import (
    broadcast_shape,
    min_rank,
    ranked,
    require,
    reserve,
    reserve_work,
    same_shape,
    vector,
)
from tfg_ir.ops.kernels.storage import converted, is_integer
from tfg_ir.ops.kernels.table import Mode, kernel

_INTEGER_PRODUCT_COST = 20
_EQUATION = re.compile(r"{0}(,{0})?->{0}".format(r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?"))


def _adjoint(x: Array, wanted: bool = True) -> Array:
    if not wanted:
        return x
    return (np.conj(x) if x.dtype.kind == "c" else x).swapaxes(-1, -2)


def _product(a: Array, b: Array) -> Any:
    require(a.shape[-1] == b.shape[-2], f"cannot multiply {list(a.shape)} by {list(b.shape)}")
    batch = broadcast_shape([a.shape[:-2], b.shape[:-2]])
    shape = reserve((*batch, a.shape[-2], b.shape[-1]), a.dtype)
    reserve_work(*shape, a.shape[-1], _INTEGER_PRODUCT_COST if is_integer(a) else 1)
    # BLAS takes only whole rows or columns.
    return np.matmul(*(x if x.flags.forc else np.ascontiguousarray(x) for x in (a, b)))


@kernel("MatMul", mode=Mode.NUMERIC)
def matmul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Any:
    a, b = ranked(a, 2, "the first input"), ranked(b, 2, "the second input")
    return _product(a.T if transpose_a else a, b.T if transpose_b else b)


@kernel("BatchMatMulV2", "BatchMatMulV3", mode=Mode.NUMERIC)
def batch_matmul(a: Array, b: Array, *, adj_x: bool, adj_y: bool, Tout: DType | None = None) -> Any:
    if Tout is not None and Tout.is_integer:
        a, b = converted(a, Tout.numpy), converted(b, Tout.numpy)
    return _product(_adjoint(min_rank(a, 2), adj_x), _adjoint(min_rank(b, 2), adj_y))


@kernel("BatchMatMul", mode=Mode.NUMERIC)
def batch_matmul_without_broadcast(a: Array, b: Array, *, adj_x: bool, adj_y: bool) -> Any:
    require(a.shape[:-2] == b.shape[:-2], "the batch sizes differ")
    return batch_matmul(a, b, adj_x=adj_x, adj_y=adj_y)


@kernel("Einsum", mode=Mode.NUMERIC)
def einsum(inputs: list[Array], *, equation: str) -> Any:
    from tfg_ir.ops.equations import Equation, labels_of

    require(isinstance(equation, str) and _EQUATION.fullmatch(equation), "the equation is invalid")
    terms, result = Equation.of(equation)
    require(len(terms) == len(inputs), f"the equation needs {counted(len(terms), 'input')}")
    sizes: dict[str, int] = {}
    batches = []
    for term, x in zip(terms, inputs):
        axes = labels_of(term, x.ndim)
        require(len(axes) == x.ndim, f"{term!r} does not fit {list(x.shape)}")
        batches.append(tuple(n for label, n in zip(axes, x.shape) if isinstance(label, int)))
        for label, size in zip(axes, x.shape):
            if isinstance(label, str):
                require(sizes.setdefault(label, size) == size, f"{label!r} has two sizes")
    batch, labels = broadcast_shape(batches), result.replace("...", "")
    require(not batch or "..." in result, "the result has no ellipsis")
    require(len(set(labels) & set(sizes)) == len(labels), "a result label is unknown or repeated")
    require(len(batch) + len(sizes) <= 26, "there are too many axes")
    reserve((*batch, *(sizes[label] for label in labels)), inputs[0].dtype)
    reserve_work(*batch, *sizes.values())
    return np.einsum(equation, *inputs, optimize=len(inputs) > 1 and all(x.size for x in inputs))


@kernel("Cross", mode=Mode.NUMERIC)
def cross(a: Array, b: Array) -> Array:
    same_shape(a, b)
    require(a.shape[-1:] == (3,), "the last axis must have size 3")
    return np.cross(a, b)


def _square(x: Array) -> Array:
    require(min_rank(x, 2).shape[-1] == x.shape[-2], "the matrices must be square")
    require(np.isfinite(x).all(), "the result for infinities and NaN depends on the platform")
    reserve(x.shape, np.complex128 if x.dtype.kind == "c" else np.float64)
    reserve_work(x.size, x.shape[-1], 10)
    return x


def _solvable(x: Array) -> Array:
    """Return the matrices, or raise if one is nearly singular: rounding would then decide whether
    TensorFlow fails and what it gives."""
    if _square(x).size:
        is_stable = np.linalg.cond(x) * np.finfo(x.dtype).eps < 0.01
        require(is_stable.all(), "a matrix is singular, or nearly")
    return x


@kernel("MatrixInverse", mode=Mode.NUMERIC)
def inverse(x: Array, *, adjoint: bool) -> Any:
    return np.linalg.inv(_adjoint(_solvable(x), adjoint))


@kernel("MatrixDeterminant", mode=Mode.NUMERIC)
def determinant(x: Array) -> Any:
    return np.linalg.det(_square(x))


@kernel("LogMatrixDeterminant", mode=Mode.NUMERIC)
def log_determinant(x: Array) -> tuple[Any, ...]:
    return tuple(np.linalg.slogdet(_solvable(x)))


@kernel("Cholesky", mode=Mode.NUMERIC)
def cholesky(x: Array) -> Any:
    try:
        return np.linalg.cholesky(_square(x))
    except np.linalg.LinAlgError:
        raise EvaluationError("a matrix is not positive definite") from None


def _solve(matrix: Array, rhs: Array) -> Any:
    require(min_rank(rhs, 2).shape[-2] == matrix.shape[-1], "the numbers of rows differ")
    batch = broadcast_shape([matrix.shape[:-2], rhs.shape[:-2]])
    reserve_work(*reserve((*batch, *rhs.shape[-2:]), np.complex128), matrix.shape[-1])
    reserve_work(*batch, matrix.shape[-1] ** 3)
    # With equal ranks, no version of NumPy takes the right side for a stack of vectors.
    return np.linalg.solve(*(np.broadcast_to(x, batch + x.shape[-2:]) for x in (matrix, rhs)))


@kernel("MatrixSolve", mode=Mode.NUMERIC)
def solve(matrix: Array, rhs: Array, *, adjoint: bool) -> Any:
    require(matrix.shape[:-2] == rhs.shape[:-2], "the batch sizes differ")
    return _solve(_adjoint(_solvable(matrix), adjoint), rhs)


@kernel("MatrixTriangularSolve", mode=Mode.NUMERIC)
def solve_triangular(matrix: Array, rhs: Array, *, lower: bool, adjoint: bool) -> Any:
    triangle = np.tril(_square(matrix)) if lower else np.triu(_square(matrix))
    return _solve(_adjoint(_solvable(triangle), adjoint), rhs)


def _fourier(transform: Callable[..., Any], rank: int) -> Callable[..., Any]:
    axes = tuple(range(-rank, 0))

    def run(
        x: Array, fft_length: Array | None = None, *, Tcomplex: DType, Treal: DType | None = None
    ) -> Any:
        require(Treal is None or 2 * Treal.bits == Tcomplex.bits, "the precisions differ")
        given = list(min_rank(x, rank).shape[-rank:])
        lengths = given if fft_length is None else vector(fft_length, "the length", rank)
        require(min(*lengths, *given) > 0, "empty transforms are not supported")
        last = lengths[-1] // 2 + 1 if transform is np.fft.irfftn else lengths[-1]
        is_enough = all(n >= needed for n, needed in zip(given, [*lengths[:-1], last]))
        require(is_enough, "the input is shorter than the transform")
        reserve((math.prod(x.shape[:-rank]), *lengths), np.complex128)
        return transform(x, lengths, axes)

    return run


for _suffix, _rank in (("", 1), ("2D", 2), ("3D", 3)):
    for _prefix in ("", "I", "R", "IR"):
        _transform = getattr(np.fft, f"{_prefix.lower()}fftn")
        kernel(f"{_prefix}FFT{_suffix}", mode=Mode.NUMERIC)(_fourier(_transform, _rank))
