"""Ops that read at indices that come from data. An index out of range fails the call."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, full, where, zeros_like
from oneflow_iree.ir.attributes import DTYPE, INT, SIZE
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import (
    axis_index,
    expect,
    or_else,
    require,
    require_static,
    same_sizes,
    type_rule,
    with_an_axis,
    with_size,
)
from oneflow_iree.ir.types import INT32, INT64, DType, TensorType
from oneflow_iree.lowering.builder.generic import Read, generate, loops
from oneflow_iree.lowering.builder.indexing import clamped, coordinates_of, require_in_range
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.scalars import Scalar, constant, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor
from oneflow_iree.lowering.registry import lowers

define("gather", "in indices:int -> out", axis=INT)
# Only the gradient reads these attributes.
define("embedding", "weight indices:int -> out", padding_idx=-1, scale_grad_by_freq=False)


@type_rule("gather embedding")
def _gather(x: TensorType, indices: TensorType, *, axis: int = 0) -> TensorType:
    return with_size(x, axis, *indices.sizes)


@lowers("gather", "embedding")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = axis_index(axis, x.rank)
    require_in_range([indices], [x.shape[axis]])
    before, after = loops(*x.shape[:axis]), loops(*x.shape[axis + 1 :])
    picks = loops(*indices.shape)

    def element(index: Scalar) -> Scalar:
        outer, inner = [loop.value for loop in before], [loop.value for loop in after]
        return x.gather(*outer, clamped(index, x.shape[axis]), *inner)

    return generate([*before, *picks, *after], [Read(indices, *picks)], element, x.dtype)


@gradient("gather")
def _gather_gradient(g: Term, x: Term, indices: Term, *, axis: int) -> Term:
    return segment_sum(g, indices, x.sizes[axis], axis_index(axis, x.rank))


@gradient("embedding")
def _embedding_gradient(
    g: Term, table: Term, indices: Term, *, padding_idx: int, scale_grad_by_freq: bool
) -> Term:
    """It masks and scales the rows that were read, which are far fewer than the table's."""
    rows, column = table.sizes[0], (*indices.sizes, *[1] * (table.rank - 1))
    if padding_idx >= 0:
        g = where(indices.to(INT64).equals(padding_idx).reshape(column), 0, g)
    if scale_grad_by_freq:
        counts = segment_sum(full(indices.sizes, 1, INT32), indices, rows)
        g /= apply("gather", counts, indices, axis=0).to(g.dtype).reshape(column)
    return segment_sum(g, indices, rows)


def segment_sum(x: Term, ids: Term, count: Extent, axis: int = 0) -> Term:
    """The transpose of a `gather` of `ids` from an axis of `count` elements."""
    return apply("unsorted_segment_sum", x, ids, axis=axis, num_segments=count)


define("dim_gather", "input index:int -> output", dim=INT)


@type_rule("dim_gather")
def _dim_gather(x: TensorType, index: TensorType, *, dim: int) -> TensorType:
    source, picks = with_an_axis(x), with_an_axis(index)
    expect(source.rank == picks.rank, f"needs an index of the rank of {x}, not {index}")
    with or_else(f"cannot gather from {x} along axis {dim} with {index}"):
        for own, most in zip(
            with_size(picks, dim).sizes, with_size(source, dim).sizes, strict=True
        ):
            require(own, "<=", most)
    return index.with_dtype(x.dtype)


@lowers("dim_gather")
def dim_gather(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    source, picks = (reshape(tensor, tensor.shape or [1]) for tensor in (x, index))
    return reshape(_gather_along(source, axis_index(dim, source.rank), picks), index.shape)


@gradient("dim_gather")
def _dim_gather_gradient(g: Term, x: Term, index: Term, *, dim: int) -> Term:
    return apply("dim_scatter_add", zeros_like(x), index, g, dim=dim)


define("batch_gather", "in indices:int -> out")


@type_rule("batch_gather")
def _batch_gather(x: TensorType, indices: TensorType) -> TensorType:
    expect(0 < indices.rank <= x.rank, f"cannot gather from {x} with {indices}")
    batch = same_sizes(x.sizes[: indices.rank - 1], indices.sizes[:-1])
    return x.with_shape(*batch, indices.sizes[-1], *x.sizes[indices.rank :])


@lowers("batch_gather")
def batch_gather(x: Tensor, indices: Tensor) -> Tensor:
    return _gather_along(x, axis_index(-1, indices.rank), indices)


@gradient("batch_gather")
def _batch_gather_gradient(g: Term, x: Term, indices: Term) -> Term:
    return _dim_gather_gradient(g, x, stretched_to(indices, g.sizes), dim=indices.rank - 1)


def stretched_to(ids: Term, sizes: Sequence[Extent]) -> Term:
    """An index for each element, from those of whole rows."""
    return ids.reshape([*ids.sizes, *[1] * (len(sizes) - ids.rank)]).expand(sizes)


def _gather_along(x: Tensor, axis: int, index: Tensor) -> Tensor:
    """`index` spans the leading axes of `x`, and replaces each element's position on `axis`."""
    require_in_range([index], [x.shape[axis]])
    over = loops(*index.shape, *x.shape[index.rank :])

    def element(target: Scalar) -> Scalar:
        positions = [loop.value for loop in over]
        positions[axis] = clamped(target, x.shape[axis])
        return x.gather(*positions)

    return generate(over, [Read(index, *over[: index.rank])], element, x.dtype)


define("gather_nd", "params indices:int -> out")


@type_rule("gather_nd")
def _gather_nd(x: TensorType, indices: TensorType) -> TensorType:
    return x.with_shape(*indices.sizes[:-1], *x.sizes[coordinate_count(indices, x) :])


def coordinate_count(indices: TensorType, x: TensorType) -> int:
    """The last axis of `indices` runs over that many leading axes of `x`."""
    count = require_static(indices.sizes[-1]) if indices.rank else 0
    expect(0 < count <= x.rank, f"cannot take the last axis of {indices} as coordinates in {x}")
    return count


@lowers("gather_nd")
def gather_nd(x: Tensor, indices: Tensor) -> Tensor:
    coordinates = coordinates_of(indices)
    sizes = x.shape[: len(coordinates)]
    require_in_range(coordinates, sizes, from_end=True)
    picks, after = loops(*indices.shape[:-1]), loops(*x.shape[len(sizes) :])

    def element(*targets: Scalar) -> Scalar:
        positions = [clamped(*pair, from_end=True) for pair in zip(targets, sizes, strict=True)]
        return x.gather(*positions, *(loop.value for loop in after))

    reads = [Read(coordinate, *picks) for coordinate in coordinates]
    return generate([*picks, *after], reads, element, x.dtype)


gradient("gather_nd")(lambda g, x, indices: apply("scatter_nd", indices, g, shape=x.sizes))


define(
    "one_hot",
    "indices:int -> out",
    depth=SIZE,
    dtype=DTYPE,
    floating_on_value=0.0,
    floating_off_value=0.0,
    integer_on_value=0,
    integer_off_value=0,
)


@type_rule("one_hot")
def _one_hot(indices: TensorType, *, depth: Extent, dtype: DType) -> TensorType:
    require(depth, ">", 0)
    return TensorType.sized((*indices.sizes, depth), dtype)


@lowers("one_hot")
def one_hot(
    indices: Tensor,
    *,
    depth: Size,
    dtype: DType,
    floating_on_value: float,
    floating_off_value: float,
    integer_on_value: int,
    integer_off_value: int,
) -> Tensor:
    require_in_range([indices], [depth])
    on = floating_on_value if dtype.kind == "f" else integer_on_value
    off = floating_off_value if dtype.kind == "f" else integer_off_value
    *picks, label = loops(*indices.shape, depth)

    def element(index: Scalar) -> Scalar:
        return select(index.to(INT64).equals(label.value), constant(on, dtype), off)

    return generate([*picks, label], [Read(indices, *picks)], element, dtype)
