"""Matrix products and solvers."""

from __future__ import annotations

import math
from functools import partial
from string import ascii_lowercase
from typing import TYPE_CHECKING

from tfg_ir.ir.types import INT32, DType
from tfg_ir.onnx.builder import Step
from tfg_ir.onnx.converter import Converter
from tfg_ir.onnx.graph import OnnxValue
from tfg_ir.onnx.lowerings.reductions import reduced
from tfg_ir.onnx.table import family, lowers

if TYPE_CHECKING:
    from tfg_ir.ops.equations import Label


def _adjoint(b: Converter, x: OnnxValue, is_wanted: bool = True) -> OnnxValue:
    return b.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2]) if is_wanted else x


@lowers("MatMul")
def matmul(
    b: Converter, x: OnnxValue, y: OnnxValue, *, transpose_a: bool, transpose_b: bool
) -> OnnxValue:
    x, y = (
        b.transpose(v, [1, 0]) if flag else v for v, flag in ((x, transpose_a), (y, transpose_b))
    )
    return b.MatMul(x, y)


@lowers("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def batch_matmul(
    b: Converter, x: OnnxValue, y: OnnxValue, *, adj_x: bool, adj_y: bool, Tout: DType | None = None
) -> OnnxValue:
    if Tout is not None and Tout.category != "complex":
        x, y = b.cast(x, Tout), b.cast(y, Tout)
    return b.MatMul(_adjoint(b, x, adj_x), _adjoint(b, y, adj_y))


@lowers("Einsum")
def einsum(b: Converter, inputs: list[OnnxValue], *, equation: str) -> OnnxValue:
    """Most equations are a MatMul, which runtimes have faster kernels for than they have for
    Einsum."""
    from tfg_ir.ops.equations import Equation, labels_of

    parsed = Equation.of(equation.replace(" ", ""))
    operands = [labels_of(term, x.rank) for term, x in zip(parsed.terms, inputs, strict=True)]
    wanted = parsed.result_labels(max(sum(isinstance(n, int) for n in axes) for axes in operands))
    if any(len(set(axes)) < len(axes) for axes in operands):
        letters = dict(
            zip(dict.fromkeys(label for axes in operands for label in axes), ascii_lowercase)
        )
        *spelled, output = ("".join(map(letters.__getitem__, axes)) for axes in (*operands, wanted))
        return b.Einsum(*inputs, equation=f"{','.join(spelled)}->{output}")
    pairs = []
    for x, axes in zip(inputs, operands):
        needed = {*wanted, *(label for other in operands if other is not axes for label in other)}
        summed = [axis for axis, label in enumerate(axes) if label not in needed]
        pairs.append((reduced(b, "ReduceSum", x, summed), [n for n in axes if n in needed]))
    y, axes = pairs[0] if len(pairs) == 1 else _contracted(b, *pairs[0], *pairs[1], wanted)
    return b.transpose(y, [axes.index(label) for label in wanted])


def _contracted(
    b: Converter,
    x: OnnxValue,
    left: list[Label],
    y: OnnxValue,
    right: list[Label],
    wanted: list[Label],
) -> tuple[OnnxValue, list[Label]]:
    """Return the product of two operands, and the labels of its axes."""
    rows, columns = (
        [n for n in own if n not in other] for own, other in ((left, right), (right, left))
    )
    is_swapped = bool(rows and columns) and wanted.index(rows[0]) > wanted.index(columns[0])
    if is_swapped and y.array is None:
        return _contracted(b, y, right, x, left, wanted)
    shared = [n for n in wanted if n in left and n in right]
    summed = [n for n in left if n in right and n not in wanted]

    def arranged(v: OnnxValue, axes: list[Label], groups: list[list[Label]]) -> OnnxValue:
        sizes = dict(zip(axes, b.sizes(v)))
        moved = b.transpose(v, [axes.index(n) for group in groups for n in group])
        if all(len(group) == 1 for group in groups):
            return moved
        return b.reshape(moved, [math.prod(sizes[n] for n in group) for group in groups])

    # With no batch, MatMul takes any number of axes for the rows.
    batch, is_flat = [[n] for n in shared], bool(shared) or not rows
    row_groups = [rows] if is_flat else [[n] for n in rows]
    product = b.MatMul(
        arranged(x, left, [*batch, *row_groups, summed]),
        arranged(y, right, [*batch, summed, columns]),
    )
    if len(columns) != 1 or (is_flat and len(rows) != 1):
        own = [b.size(x, left.index(n)) for n in rows] + [
            b.size(y, right.index(n)) for n in columns
        ]
        product = b.reshape(product, [*b.sizes(product)[: len(shared)], *own])
    return product, [*shared, *rows, *columns]


@lowers("Cross")
def cross(b: Converter, x: OnnxValue, y: OnnxValue) -> OnnxValue:
    following, preceding = (partial(b.Gather, indices=i, axis=-1) for i in ([1, 2, 0], [2, 0, 1]))
    return following(x) * preceding(y) - preceding(x) * following(y)


family(MatrixDeterminant=lambda b, x: b.Det(x))


def _numbers(b: Converter, x: OnnxValue) -> OnnxValue:
    """Return the number of each row, as a column."""
    return b.Unsqueeze(b.Range(0, b.size(x, -2), 1), [1])


def _row(b: Converter, x: OnnxValue, index: OnnxValue) -> OnnxValue:
    return b.Gather(x, b.Unsqueeze(index, [0]), axis=-2)


def _column(b: Converter, x: OnnxValue, index: OnnxValue) -> OnnxValue:
    return b.Gather(x, b.Unsqueeze(index, [0]), axis=-1)


def _solved(b: Converter, matrix: OnnxValue, right: OnnxValue) -> OnnxValue:
    """Solve by Gauss-Jordan elimination, with partial pivoting."""
    first, second = (b.zeros([*b.sizes(x)[:-2], 1, 1], INT32) for x in (matrix, right))
    batch = b.shape(first + second)
    both = b.Concat(b.Expand(matrix, batch), b.Expand(right, batch), axis=-1)
    both = both.with_shape([None] * max(matrix.rank, right.rank))
    size, numbers = b.size(matrix, -1), _numbers(b, matrix)

    def eliminate(k: OnnxValue, state: list[OnnxValue]) -> Step:
        (a,) = state
        best = b.ArgMax(b.Where(numbers < k, -1, b.Abs(_column(b, a, k))), axis=a.rank - 2)
        is_best, is_current = b.Equal(numbers, best), b.Equal(numbers, k)
        pivot = reduced(b, "ReduceSum", b.Where(is_best, a, 0), [-2], keep_dims=True)
        a, pivot = b.Where(is_best, _row(b, a, k), a), pivot / _column(b, pivot, k)
        return None, [b.Where(is_current, pivot, a - _column(b, a, k) * pivot)], []

    return b.slice(b.loop(size, None, [both], eliminate)[0], -1, size)


@lowers("MatrixSolve")
def solve(b: Converter, matrix: OnnxValue, right: OnnxValue, *, adjoint: bool) -> OnnxValue:
    return _solved(b, _adjoint(b, matrix, adjoint), right)


@lowers("MatrixTriangularSolve")
def triangular_solve(
    b: Converter, matrix: OnnxValue, right: OnnxValue, *, lower: bool, adjoint: bool
) -> OnnxValue:
    return solve(b, b.Trilu(matrix, upper=not lower), right, adjoint=adjoint)


@lowers("MatrixInverse")
def inverse(b: Converter, matrix: OnnxValue, *, adjoint: bool) -> OnnxValue:
    numbers = _numbers(b, matrix)
    identity = b.cast(b.Equal(numbers, _adjoint(b, numbers)), matrix.dtype)
    return solve(b, matrix, identity, adjoint=adjoint)


@lowers("Cholesky")
def cholesky(b: Converter, matrix: OnnxValue) -> OnnxValue:
    numbers = _numbers(b, matrix)

    def step(k: OnnxValue, state: list[OnnxValue]) -> Step:
        (a,) = state
        column = _column(b, a, k)
        column = b.Where(numbers < k, 0, column / b.Sqrt(_row(b, column, k)))
        rest = a - column * _adjoint(b, column)
        return None, [b.Where(b.Equal(_adjoint(b, numbers), k), column, rest)], []

    return b.Trilu(b.loop(b.size(matrix, -1), None, [matrix], step)[0], upper=0)
