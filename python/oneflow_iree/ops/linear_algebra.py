"""Cross products and inverses."""

from __future__ import annotations

from oneflow_iree.ir.attributes import INT
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import (
    axis_index,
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
from oneflow_iree.lowering.builder.generic import cast, elementwise, from_indices
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.builder.movement import reshape, slice_axes
from oneflow_iree.lowering.builder.reductions import reduce
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Tensor, full, product
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.ops.sorting import index_of_largest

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
