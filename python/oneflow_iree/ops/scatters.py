"""Ops that write at indices that come from data. An index out of range fails the call."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from oneflow_iree.ir.attributes import FLOAT, INT, SIZE, SIZES
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import require, require_static, same_sizes, type_rule, with_size
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder import (
    Size,
    Tensor,
    axis_index,
    full,
    product,
    reshape,
    slice_axes,
)
from oneflow_iree.lowering.builder.indexing import (
    Combine,
    coordinates_of,
    overwrite,
    scatter_along,
    scatter_at,
)
from oneflow_iree.lowering.builder.tensors import exceeds
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.support.errors import Error

define("dim_scatter_update dim_scatter_add dim_scatter_mul", "input index src -> output", dim=INT)
define(
    "dim_scatter_update_scalar dim_scatter_add_scalar",
    "input index -> output",
    dim=INT,
    src_scalar=FLOAT,
)


@type_rule(
    "dim_scatter_update dim_scatter_add dim_scatter_mul",
    "dim_scatter_update_scalar dim_scatter_add_scalar",
)
def _dim_scatter(x: TensorType, index: TensorType, *source: TensorType, dim: int) -> TensorType:
    for axis, size in enumerate(index.sizes):
        for other in (*source, *[x] * (axis != dim % index.rank)):
            require(size, "<=", other.sizes[axis] if other.rank else 1)
    return x


@lowers("dim_scatter_update")
def dim_scatter_update(x: Tensor, index: Tensor, source: Tensor, *, dim: int) -> Tensor:
    return dim_scatter(x, dim, index, source, overwrite)


@lowers("dim_scatter_add")
def dim_scatter_add(x: Tensor, index: Tensor, source: Tensor, *, dim: int) -> Tensor:
    return dim_scatter(x, dim, index, source, operator.add)


@lowers("dim_scatter_mul")
def dim_scatter_mul(x: Tensor, index: Tensor, source: Tensor, *, dim: int) -> Tensor:
    return dim_scatter(x, dim, index, source, operator.mul)


@lowers("dim_scatter_update_scalar")
def dim_scatter_update_scalar(x: Tensor, index: Tensor, *, dim: int, src_scalar: float) -> Tensor:
    return dim_scatter_update(x, index, full(index.shape, src_scalar, x.dtype), dim=dim)


@lowers("dim_scatter_add_scalar")
def dim_scatter_add_scalar(x: Tensor, index: Tensor, *, dim: int, src_scalar: float) -> Tensor:
    return dim_scatter_add(x, index, full(index.shape, src_scalar, x.dtype), dim=dim)


def dim_scatter(x: Tensor, dim: int, index: Tensor, source: Tensor, combine: Combine) -> Tensor:
    if index.type.is_empty:
        return x
    target, index, source = (reshape(tensor, tensor.shape or [1]) for tensor in (x, index, source))
    if not target.rank == index.rank == source.rank or any(map(exceeds, index.shape, source.shape)):
        raise Error(f"cannot scatter {source.type} into {x.type} with {index.type}")
    dim = axis_index(dim, target.rank)
    updates = slice_axes(source, [0] * source.rank, index.shape)
    scattered = scatter_along(target, dim, _index_of_rows(index, target, dim), updates, combine)
    return reshape(scattered, x.shape)


def _index_of_rows(index: Tensor, x: Tensor, dim: int) -> Tensor:
    """Drop the last axes while `index` is a broadcast across them, so that whole rows move."""
    compact, depth = index.stretched_from or index, index.rank
    while depth > dim + 1 and compact.shape[depth - 1] == 1:
        if index.shape[depth - 1] != x.shape[depth - 1]:
            break
        depth -= 1
    return reshape(compact, compact.shape[:depth])


define("tensor_scatter_nd_update", "params updates indices -> out")


@type_rule("tensor_scatter_nd_update")
def _scatter_nd_update(x: TensorType, updates: TensorType, indices: TensorType) -> TensorType:
    return _scatter_nd(indices, updates, shape=x.sizes)


@lowers("tensor_scatter_nd_update")
def tensor_scatter_nd_update(x: Tensor, updates: Tensor, indices: Tensor) -> Tensor:
    return scatter_at(x, coordinates_of(indices, x), updates)


define("scatter_nd", "indices updates -> out", shape=SIZES)


@type_rule("scatter_nd")
def _scatter_nd(indices: TensorType, updates: TensorType, *, shape: Sequence[Extent]) -> TensorType:
    same_sizes(updates.sizes, (*indices.sizes[:-1], *shape[require_static(indices.sizes[-1]) :]))
    return updates.with_shape(*shape)


@lowers("scatter_nd")
def scatter_nd(indices: Tensor, updates: Tensor, *, shape: tuple[Size, ...]) -> Tensor:
    return scatter_nd_like(full(shape, 0, updates.dtype), indices, updates)


define("scatter_nd_like", "like indices updates -> out")


@type_rule("scatter_nd_like")
def _scatter_nd_like(like: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
    return _scatter_nd(indices, updates, shape=like.sizes)


@lowers("scatter_nd_like")
def scatter_nd_like(like: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    zeros = full(like.shape, 0, updates.dtype)
    return scatter_at(zeros, coordinates_of(indices, zeros), updates, operator.add)


define("index_add", "input index source -> output", dim=INT, alpha=1.0)


@type_rule("index_add")
def _index_add(x: TensorType, index: TensorType, source: TensorType, *, dim: int) -> TensorType:
    if x.rank and index.rank:
        same_sizes(source.sizes, with_size(x, dim, *index.sizes).sizes)
    return x


@lowers("index_add")
def index_add(x: Tensor, index: Tensor, source: Tensor, *, dim: int, alpha: float) -> Tensor:
    target, source = (reshape(tensor, tensor.shape or [1]) for tensor in (x, source))
    dim = axis_index(dim, target.rank)
    rows = reshape(index, [*[1] * dim, product(index.shape)])
    total = scatter_along(target, dim, rows, source, lambda old, update: old + update * alpha)
    return reshape(total, x.shape)


define("unsorted_segment_sum", "data segment_ids -> out", axis=INT, num_segments=SIZE)


@type_rule("unsorted_segment_sum")
def _segment_sum(
    data: TensorType, ids: TensorType, *, axis: int, num_segments: Extent
) -> TensorType:
    same_sizes(data.sizes[axis : axis + ids.rank], ids.sizes)
    require(num_segments, ">=", 0)
    return data.with_shape(*data.sizes[:axis], num_segments, *data.sizes[axis + ids.rank :])


@lowers("unsorted_segment_sum")
def unsorted_segment_sum(x: Tensor, segments: Tensor, *, axis: int, num_segments: Size) -> Tensor:
    axis = axis_index(axis, x.rank + 1)
    before, after = x.shape[:axis], x.shape[axis + segments.rank :]
    zeros = full([*before, num_segments, *after], 0, x.dtype)
    source = reshape(x, [*before, product(segments.shape), *after])
    return index_add(zeros, segments, source, dim=axis, alpha=1)
