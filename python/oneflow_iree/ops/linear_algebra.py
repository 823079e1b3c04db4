"""Products of matrices and vectors, and inverses."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply
from oneflow_iree.ir.attributes import INT
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import (
    axis_index,
    broadcast,
    expect,
    or_else,
    require,
    same,
    same_dtype,
    same_sizes,
    size_at,
    type_rule,
)
from oneflow_iree.ir.types import BOOL, FLOAT64, TensorType
from oneflow_iree.lowering.builder.control_flow import repeat
from oneflow_iree.lowering.builder.generic import (
    Loop,
    Read,
    broadcast_shape,
    broadcast_to,
    cast,
    elementwise,
    from_indices,
    loops,
)
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.builder.movement import reshape, slice_axes
from oneflow_iree.lowering.builder.reductions import contraction, reduce
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, full, product, type_of
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.ops.canonical import canonicalizes, renamed
from oneflow_iree.ops.sorting import index_of_largest

_MATMUL: dict[str, Any] = {"transpose_a": False, "transpose_b": False, "alpha": 1.0}

# OneFlow's `matmul` takes only matrices. Ours also takes batches, which it broadcasts.
define("matmul batch_matmul broadcast_matmul", "a b -> out", Trait.CONTRACTION, **_MATMUL)
canonicalizes("batch_matmul", "broadcast_matmul")(renamed("matmul"))


@type_rule("matmul batch_matmul broadcast_matmul")
def matmul_type(
    a: TensorType, b: TensorType, *, transpose_a: bool, transpose_b: bool
) -> TensorType:
    expect(min(a.rank, b.rank) >= 2, f"needs operands of rank 2 or more, not {a} and {b}")
    same_dtype(a, b)
    rows, terms = a.sizes[-2:][:: -1 if transpose_a else 1]
    others, columns = b.sizes[-2:][:: -1 if transpose_b else 1]
    with or_else(f"needs the size {terms} where {b} has {others}"):
        same(terms, others)
    return a.with_shape(*broadcast(a.sizes[:-2], b.sizes[:-2]), rows, columns)


@lowers("matmul")
def matmul(
    a: Tensor,
    b: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1,
    contract: Callable[..., Tensor] = contraction,
) -> Tensor:
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    rows = a.shape[-1 if transpose_a else -2]
    # IREE tiles only plain matmuls, with at most one batch axis.
    if b.rank == 2 and not transpose_a:
        a = reshape(a, [product(a.shape[:-1]), a.shape[-1]]) if batch else a
    elif batch:
        a, b = (_with_one_batch_axis(x, batch) for x in (a, b))
    result = contract(*_loops_and_reads(a, b, transpose_a, transpose_b))
    if alpha != 1:
        result = elementwise(lambda element: element * alpha, result)
    return reshape(result, [*batch, rows, result.shape[-1]])


@gradient("matmul")
def _matmul_gradient(
    g: Term, a: Term, b: Term, *, transpose_a: bool, transpose_b: bool, alpha: float
) -> tuple[Term, Term]:
    def times(left: Term, right: Term, of_left: bool, of_right: bool) -> Term:
        return apply("matmul", left, right, transpose_a=of_left, transpose_b=of_right, alpha=alpha)

    of_a = times(b, g, transpose_b, True) if transpose_a else times(g, b, False, not transpose_b)
    if b.rank == 2 and not transpose_a:  # One product sums a weight's gradient over the batch.
        a, g = (x.reshape([math.prod(x.sizes[:-1]), x.sizes[-1]]) for x in (a, g))
    of_b = times(g, a, True, transpose_a) if transpose_b else times(a, g, not transpose_a, False)
    return of_a, of_b


# These are not a `matmul`: they have no matrix to tile, pack or quantise on one side.
define("dot", "x y -> out")
define("matrix_vector_product vector_matrix_product", "a b -> out")


def _with_vector(a: TensorType, b: TensorType, ranks: tuple[int, int] = (1, 1)) -> TensorType:
    for x, rank in zip((a, b), ranks, strict=True):
        expect(x.rank == rank, f"needs a {'matrix' if rank == 2 else 'vector'}, not {x}")
    same_dtype(a, b)
    same(a.sizes[-1], b.sizes[0])
    return a.with_shape(*a.sizes[:-1], *b.sizes[1:])


type_rule("dot")(_with_vector)
type_rule("matrix_vector_product")(lambda a, b: _with_vector(a, b, (2, 1)))
type_rule("vector_matrix_product")(lambda a, b: _with_vector(a, b, (1, 2)))


@lowers("dot")
def dot(x: Tensor, y: Tensor) -> Tensor:
    k = Loop(product(x.shape))
    return contraction([], Read(x, k), Read(y, k))


@lowers("matrix_vector_product")
def matrix_vector_product(matrix: Tensor, vector: Tensor) -> Tensor:
    m, k = loops(*matrix.shape)
    return contraction([m], Read(matrix, m, k), Read(vector, k))


@lowers("vector_matrix_product")
def vector_matrix_product(vector: Tensor, matrix: Tensor) -> Tensor:
    k, n = loops(*matrix.shape)
    return contraction([n], Read(vector, k), Read(matrix, k, n))


def _outer(column: Term, row: Term) -> Term:
    return column.reshape([*column.sizes, 1]) * row


gradient("dot")(lambda g, x, y: (g * y, g * x))
gradient("matrix_vector_product")(
    lambda g, a, b: (_outer(g, b), apply("vector_matrix_product", g, a))
)
gradient("vector_matrix_product")(
    lambda g, a, b: (apply("matrix_vector_product", b, g), _outer(a, g))
)


def _with_one_batch_axis(x: Tensor, batch: list[Size]) -> Tensor:
    shape = (*batch, *x.shape[-2:])
    stretched = x if type_of(shape, x.dtype) == x.type else broadcast_to(x, shape)
    return reshape(stretched, [product(batch), *x.shape[-2:]])


def _loops_and_reads(
    a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool
) -> tuple[list[Loop], Read, Read]:
    *batch, m, k = loops(*a.shape)
    if transpose_a:
        m, k = k, m
    (n,) = loops(b.shape[-2 if transpose_b else -1])
    left = Read(a, *batch, *((k, m) if transpose_a else (m, k)))
    right = Read(b, *batch, *((n, k) if transpose_b else (k, n)))
    return [*batch, m, n], left, right


define("linalg_cross", "input other -> out", dim=INT)


@type_rule("linalg_cross")
def _cross(x: TensorType, other: TensorType, *, dim: int) -> TensorType:
    same_dtype(x, other)
    with or_else(f"needs operands of one type with 3 components, not {x} and {other}"):
        same(size_at(x, dim), 3)
        return x.with_shape(*same_sizes(x.sizes, other.sizes))


@lowers("linalg_cross")
def cross(a: Tensor, b: Tensor, *, dim: int) -> Tensor:
    axis = axis_index(dim, a.rank)

    def component(*indices: Scalar) -> Scalar:
        second, third = (
            [*indices[:axis], (indices[axis] + turn) % 3, *indices[axis + 1 :]] for turn in (1, 2)
        )
        return a.gather(*second) * b.gather(*third) - a.gather(*third) * b.gather(*second)

    return from_indices(a.shape, component, a.dtype)


@gradient("linalg_cross")
def _cross_gradient(g: Term, a: Term, b: Term, *, dim: int) -> tuple[Term, Term]:
    return apply("linalg_cross", b, g, dim=dim), apply("linalg_cross", g, a, dim=dim)


define("inv", "x -> y")


@type_rule("inv")
def _inverse(x: TensorType) -> TensorType:
    with or_else(f"needs square matrices, not {x}"):
        require(x.rank, ">=", 2)
        same(*x.sizes[-2:])
    return x


@lowers("inv")
def inverse(x: Tensor) -> Tensor:
    """Gauss-Jordan elimination with partial pivoting, which turns [x | I] into [I | inverse]."""
    count, n = product(x.shape[:-2]), x.shape[-1]
    matrices = reshape(x, [count, n, n])

    def beside_identity(matrix: Scalar, row: Scalar, column: Scalar) -> Scalar:
        element = matrices.gather(matrix, row, minimum(column, n - 1)).to(FLOAT64)
        return select(column < n, element, column.equals(row + n).to(FLOAT64))

    augmented = from_indices([count, n, n * 2], beside_identity, FLOAT64)
    augmented, is_regular = repeat(n, _eliminate, augmented, full([count], 1, BOOL))
    require_all(lambda flag: flag, is_regular, problem="a matrix to invert is singular")
    return reshape(cast(slice_axes(augmented, [0, 0, n], [count, n, n]), x.dtype), x.shape)


@gradient("inv")
def _inverse_gradient(g: Term, _: Term, *, y: Term) -> Term:
    return -apply("matmul", y, apply("matmul", g, y, transpose_b=True), transpose_a=True)


def _eliminate(step: Scalar, rows: Tensor, is_regular: Tensor) -> list[Tensor]:
    """Swap the best pivot into row `step`, and use it to clear the rest of column `step`."""

    def magnitude(matrix: Scalar, row: Scalar) -> Scalar:
        element = rows.gather(matrix, row, step)
        return select(row >= step, maximum(element, -element), -1)

    magnitudes = from_indices(rows.shape[:2], magnitude, FLOAT64)
    pivot_rows = index_of_largest(magnitudes)

    def updated(matrix: Scalar, row: Scalar, column: Scalar) -> Scalar:
        pivot_row = pivot_rows.gather(matrix).as_index()
        source = select(row.equals(pivot_row), step, row)
        pivot, of_pivot_row = (rows.gather(matrix, pivot_row, i) for i in (step, column))
        factor = rows.gather(matrix, source, step) / pivot
        cleared = rows.gather(matrix, source, column) - factor * of_pivot_row
        return select(row.equals(step), of_pivot_row / pivot, cleared)

    pivots = reduce(magnitudes, [1], 0, maximum)
    is_regular = elementwise(lambda flag, pivot: flag & pivot.differs_from(0), is_regular, pivots)
    return [from_indices(rows.shape, updated, FLOAT64), is_regular]
