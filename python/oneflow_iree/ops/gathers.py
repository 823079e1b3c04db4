"""Ops that read at indices that come from data. An index out of range fails the call."""

from __future__ import annotations

from oneflow_iree.ir.attributes import DTYPE, INT, SIZE
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import require, require_static, same_sizes, type_rule, with_size
from oneflow_iree.ir.types import INT64, DType, TensorType
from oneflow_iree.lowering.builder import (
    Read,
    Scalar,
    Size,
    Tensor,
    axis_index,
    constant,
    generate,
    loops,
    reshape,
    select,
)
from oneflow_iree.lowering.builder.indexing import clamped, coordinates_of, require_in_range
from oneflow_iree.lowering.builder.tensors import exceeds
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.support.errors import Error

define("gather", "in indices -> out", axis=INT)
define("embedding", "weight indices -> out", ignored="padding_idx scale_grad_by_freq")


@type_rule("gather embedding")
def _gather(x: TensorType, indices: TensorType, *, axis: int = 0) -> TensorType:
    return with_size(x, axis, *indices.sizes)


@lowers("gather")
def gather(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = axis_index(axis, x.rank)
    require_in_range([indices], [x.shape[axis]])
    before, picks, after = (
        loops(*x.shape[:axis]),
        loops(*indices.shape),
        loops(*x.shape[axis + 1 :]),
    )

    def element(index: Scalar) -> Scalar:
        outer, inner = [loop.value for loop in before], [loop.value for loop in after]
        return x.gather(*outer, clamped(index, x.shape[axis]), *inner)

    return generate([*before, *picks, *after], [Read(indices, *picks)], element, x.dtype)


@lowers("embedding")
def embedding(weight: Tensor, indices: Tensor) -> Tensor:
    return gather(weight, indices, axis=0)


define("dim_gather", "input index -> output", dim=INT)


@type_rule("dim_gather")
def _dim_gather(x: TensorType, index: TensorType, *, dim: int) -> TensorType:
    for axis, (own, most) in enumerate(zip(index.sizes, x.sizes, strict=False)):
        if axis != dim % x.rank:
            require(own, "<=", most)
    return index.with_dtype(x.dtype)


@lowers("dim_gather")
def dim_gather(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    source, picks = (reshape(tensor, tensor.shape or [1]) for tensor in (x, index))
    if source.rank != picks.rank:
        raise Error(f"needs an index of the rank of {x.type}, not {index.type}")
    return reshape(_gather_along(source, axis_index(dim, source.rank), picks), index.shape)


define("batch_gather", "in indices -> out")


@type_rule("batch_gather")
def _batch_gather(x: TensorType, indices: TensorType) -> TensorType:
    batch = same_sizes(x.sizes[: indices.rank - 1], indices.sizes[:-1])
    return x.with_shape(*batch, indices.sizes[-1], *x.sizes[indices.rank :])


@lowers("batch_gather")
def batch_gather(x: Tensor, indices: Tensor) -> Tensor:
    return _gather_along(x, axis_index(-1, indices.rank), indices)


def _gather_along(x: Tensor, axis: int, index: Tensor) -> Tensor:
    """`index` spans the leading axes of `x`, and replaces each element's position on `axis`."""
    limits = enumerate(zip(index.shape, x.shape, strict=False))
    if index.rank > x.rank or any(i != axis and exceeds(*pair) for i, pair in limits):
        raise Error(f"cannot gather from {x.type} along axis {axis} with {index.type}")
    require_in_range([index], [x.shape[axis]])
    over = loops(*index.shape, *x.shape[index.rank :])

    def element(target: Scalar) -> Scalar:
        positions = [loop.value for loop in over]
        positions[axis] = clamped(target, x.shape[axis])
        return x.gather(*positions)

    return generate(over, [Read(index, *over[: index.rank])], element, x.dtype)


define("gather_nd", "params indices -> out")


@type_rule("gather_nd")
def _gather_nd(x: TensorType, indices: TensorType) -> TensorType:
    return x.with_shape(*indices.sizes[:-1], *x.sizes[require_static(indices.sizes[-1]) :])


@lowers("gather_nd")
def gather_nd(x: Tensor, indices: Tensor) -> Tensor:
    coordinates = coordinates_of(indices, x)
    sizes = x.shape[: len(coordinates)]
    require_in_range(coordinates, sizes, from_end=True)
    picks, after = loops(*indices.shape[:-1]), loops(*x.shape[len(sizes) :])

    def element(*targets: Scalar) -> Scalar:
        positions = [clamped(*pair, from_end=True) for pair in zip(targets, sizes, strict=True)]
        return x.gather(*positions, *(loop.value for loop in after))

    reads = [Read(coordinate, *picks) for coordinate in coordinates]
    return generate([*picks, *after], reads, element, x.dtype)


define(
    "one_hot",
    "indices -> out",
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
