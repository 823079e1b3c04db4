"""Ops that write at indices that come from data. An index out of range fails the call."""

import operator

from oneflow_iree.lowering.builder import (
    Size,
    Tensor,
    axis_index,
    full,
    product,
    reshape,
    slice_axes,
)
from oneflow_iree.lowering.builder.indices import coordinates_of
from oneflow_iree.lowering.builder.scatter import Combine, overwrite, scatter_along, scatter_at
from oneflow_iree.lowering.builder.tensors import exceeds
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.support.errors import Error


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


@lowers("tensor_scatter_nd_update")
def tensor_scatter_nd_update(x: Tensor, updates: Tensor, indices: Tensor) -> Tensor:
    return scatter_at(x, coordinates_of(indices, x), updates)


@lowers("scatter_nd")
def scatter_nd(indices: Tensor, updates: Tensor, *, shape: tuple[Size, ...]) -> Tensor:
    return scatter_nd_like(full(shape, 0, updates.dtype), indices, updates)


@lowers("scatter_nd_like")
def scatter_nd_like(like: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    zeros = full(like.shape, 0, updates.dtype)
    return scatter_at(zeros, coordinates_of(indices, zeros), updates, operator.add)


@lowers("index_add")
def index_add(x: Tensor, index: Tensor, source: Tensor, *, dim: int, alpha: float) -> Tensor:
    target, source = (reshape(tensor, tensor.shape or [1]) for tensor in (x, source))
    dim = axis_index(dim, target.rank)
    rows = reshape(index, [*[1] * dim, product(index.shape)])
    total = scatter_along(target, dim, rows, source, lambda old, update: old + update * alpha)
    return reshape(total, x.shape)


@lowers("unsorted_segment_sum")
def unsorted_segment_sum(x: Tensor, segments: Tensor, *, axis: int, num_segments: Size) -> Tensor:
    axis = axis_index(axis, x.rank + 1)
    before, after = x.shape[:axis], x.shape[axis + segments.rank :]
    zeros = full([*before, num_segments, *after], 0, x.dtype)
    source = reshape(x, [*before, product(segments.shape), *after])
    return index_add(zeros, segments, source, dim=axis, alpha=1)
