"""Ops that write at indices that come from data. An index out of range fails the call."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import partial

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, where, zeros_like
from oneflow_iree.ir.attributes import FLOAT, INT, SIZE, SIZES
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import (
    axis_index,
    has_sizes,
    or_else,
    require,
    same,
    same_dtype,
    same_sizes,
    size_at,
    type_rule,
    with_an_axis,
    with_size,
)
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder.indexing import (
    Combine,
    coordinates_of,
    overwrite,
    scatter_along,
    scatter_at,
)
from oneflow_iree.lowering.builder.movement import reshape, slice_axes
from oneflow_iree.lowering.builder.tensors import Size, Tensor, full, product
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.ops.gathers import coordinate_count

_Gradients = tuple[Term | None, ...]

define(
    "dim_scatter_update dim_scatter_add dim_scatter_mul", "input index:int src -> output", dim=INT
)
define(
    "dim_scatter_update_scalar dim_scatter_add_scalar",
    "input index:int -> output",
    dim=INT,
    src_scalar=FLOAT,
)


@type_rule(
    "dim_scatter_update dim_scatter_add dim_scatter_mul",
    "dim_scatter_update_scalar dim_scatter_add_scalar",
)
def dim_scatter_type(x: TensorType, index: TensorType, *source: TensorType, dim: int) -> TensorType:
    same_dtype(x, *source)
    if index.is_empty:
        return x
    target, picks, updates = map(with_an_axis, (x, index, *(source or [index])))
    with or_else(f"cannot scatter {updates} into {x} with {index} along axis {dim}"):
        same(target.rank, picks.rank, updates.rank)
        dim = axis_index(dim, picks.rank)
        for axis, size in enumerate(picks.sizes):
            for other in (updates, *[target] * (axis != dim)):
                require(size, "<=", other.sizes[axis])
    _require_room([target.sizes[dim]], index)
    return x


def _require_room(sizes: Sequence[Extent], indices: TensorType) -> None:
    """An op with an empty result is not lowered, so no call would check its indices."""
    if 0 in sizes:
        require(math.prod(indices.sizes), "==", 0, "any index is out of range for the size 0")


def _with_number(
    combine: Combine, x: Tensor, index: Tensor, *, dim: int, src_scalar: float
) -> Tensor:
    return dim_scatter(combine, x, index, full(index.shape, src_scalar, x.dtype), dim=dim)


def dim_scatter(combine: Combine, x: Tensor, index: Tensor, source: Tensor, *, dim: int) -> Tensor:
    if index.type.is_empty:
        return x
    target, index, source = (reshape(tensor, tensor.shape or [1]) for tensor in (x, index, source))
    dim = axis_index(dim, target.rank)
    updates = slice_axes(source, [0] * source.rank, index.shape)
    scattered = scatter_along(target, dim, _index_of_rows(index, target, dim), updates, combine)
    return reshape(scattered, x.shape)


lowers("dim_scatter_update")(partial(dim_scatter, overwrite))
lowers("dim_scatter_add")(partial(dim_scatter, operator.add))
lowers("dim_scatter_mul")(partial(dim_scatter, operator.mul))
lowers("dim_scatter_update_scalar")(partial(_with_number, overwrite))
lowers("dim_scatter_add_scalar")(partial(_with_number, operator.add))


@gradient("dim_scatter_update")
def dim_update_gradient(g: Term, x: Term, index: Term, source: Term, *, dim: int) -> _Gradients:
    """As in eager, an update that a later one overwrites gets the element's gradient too."""
    kept = _with_number_gradient(g, x, index, dim=dim)
    return kept, *_dim_add_gradient(g, x, index, source, dim=dim)[1:]


@gradient("dim_scatter_add")
def _dim_add_gradient(g: Term, _: Term, index: Term, source: Term, *, dim: int) -> _Gradients:
    if index.type.is_empty:
        return g, None, None
    return g, None, _padded_like(source, apply("dim_gather", g, index, dim=dim))


@gradient("dim_scatter_mul")
def _dim_mul_gradient(g: Term, x: Term, index: Term, source: Term, *, dim: int) -> _Gradients:
    """A factor's gradient has the product of the others. Zeros are counted, not divided by."""
    if index.type.is_empty:
        return g, None, None

    def combined(name: str, start: Term, updates: Term) -> Term:
        return apply("dim_gather", apply(name, start, index, updates, dim=dim), index, dim=dim)

    used = source.reshape(with_an_axis(source.type).sizes)
    for axis, size in enumerate(with_an_axis(index.type).sizes):
        used = used.narrow(axis, 0, size)
    used = used.reshape(index.sizes)
    is_zero = used.equals(0)
    factors, zeros = where(is_zero, 1, used), is_zero.to(x.dtype)
    others = combined("dim_scatter_mul", g * x, factors) / factors
    others = where(combined("dim_scatter_add", zeros_like(x), zeros) > zeros, 0, others)
    return apply("dim_scatter_mul", g, index, source, dim=dim), None, _padded_like(source, others)


@gradient("dim_scatter_update_scalar")
def _with_number_gradient(g: Term, _: Term, index: Term, *, dim: int) -> Term:
    return apply("dim_scatter_update_scalar", g, index, dim=dim, src_scalar=0.0)


gradient("dim_scatter_add_scalar")(lambda g, x, index: g)


def _padded_like(source: Term, g: Term) -> Term:
    """A source may be larger than its index, and the rest of it is not read."""
    whole = with_an_axis(source.type).sizes
    g = g.reshape(with_an_axis(g.type).sizes)
    if g.sizes != whole:
        corner = {"start": [0] * g.rank, "stop": g.sizes, "step": [1] * g.rank}
        g = apply("slice_update", zeros_like(source).reshape(whole), g, **corner)
    return g.reshape(source.sizes)


def _index_of_rows(index: Tensor, x: Tensor, dim: int) -> Tensor:
    """Drop the last axes while `index` is a broadcast across them, so that whole rows move."""
    compact, depth = index.stretched_from or index, index.rank
    while depth > dim + 1 and compact.shape[depth - 1] == 1:
        if index.shape[depth - 1] != x.shape[depth - 1]:
            break
        depth -= 1
    return reshape(compact, compact.shape[:depth])


define("tensor_scatter_nd_update", "params updates indices:int -> out")


@type_rule("tensor_scatter_nd_update")
def _scatter_nd_update(x: TensorType, updates: TensorType, indices: TensorType) -> TensorType:
    same_dtype(x, updates)
    return _scatter_nd(indices, updates, shape=x.sizes)


@lowers("tensor_scatter_nd_update")
def tensor_scatter_nd_update(x: Tensor, updates: Tensor, indices: Tensor) -> Tensor:
    return scatter_at(x, coordinates_of(indices), updates)


@gradient("tensor_scatter_nd_update")
def _nd_update_gradient(g: Term, _: Term, updates: Term, indices: Term) -> _Gradients:
    """As in eager, an update that a later one overwrites gets the element's gradient too."""
    kept = apply("tensor_scatter_nd_update", g, zeros_like(updates), indices)
    return kept, apply("gather_nd", g, indices)


define("scatter_nd", "indices:int updates -> out", shape=SIZES)


@type_rule("scatter_nd")
def _scatter_nd(indices: TensorType, updates: TensorType, *, shape: Sequence[Extent]) -> TensorType:
    for size in shape:
        require(size, ">=", 0)
    result = updates.with_shape(*shape)
    needed = (*indices.sizes[:-1], *shape[coordinate_count(indices, result) :])
    with or_else(f"needs updates of the type {updates.with_shape(*needed)}, not {updates}"):
        same_sizes(updates.sizes, needed)
    _require_room(shape[: coordinate_count(indices, result)], indices)
    return result


@lowers("scatter_nd")
def scatter_nd(indices: Tensor, updates: Tensor, *, shape: tuple[Size, ...]) -> Tensor:
    return scatter_nd_like(full(shape, 0, updates.dtype), indices, updates)


define("scatter_nd_like", "like:any indices:int updates -> out")


@type_rule("scatter_nd_like")
def _scatter_nd_like(like: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
    return _scatter_nd(indices, updates, shape=like.sizes)


@lowers("scatter_nd_like")
def scatter_nd_like(like: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    zeros = full(like.shape, 0, updates.dtype)
    return scatter_at(zeros, coordinates_of(indices), updates, operator.add)


gradient("scatter_nd")(lambda g, indices, _: (None, apply("gather_nd", g, indices)))
gradient("scatter_nd_like")(lambda g, _, indices, __: (None, None, apply("gather_nd", g, indices)))


define("index_add", "input index:int source -> output", dim=INT, alpha=1.0)


@type_rule("index_add")
def _index_add(x: TensorType, index: TensorType, source: TensorType, *, dim: int) -> TensorType:
    same_dtype(x, source)
    has_sizes(with_an_axis(source), *with_size(with_an_axis(x), dim, math.prod(index.sizes)).sizes)
    _require_room([size_at(with_an_axis(x), dim)], index)
    return x


@lowers("index_add")
def index_add(x: Tensor, index: Tensor, source: Tensor, *, dim: int, alpha: float) -> Tensor:
    target, source = (reshape(tensor, tensor.shape or [1]) for tensor in (x, source))
    dim = axis_index(dim, target.rank)
    rows = reshape(index, [*[1] * dim, product(index.shape)])
    total = scatter_along(target, dim, rows, source, lambda old, update: old + update * alpha)
    return reshape(total, x.shape)


@gradient("index_add")
def _index_add_gradient(
    g: Term, x: Term, index: Term, source: Term, *, dim: int, alpha: float
) -> _Gradients:
    table = g.reshape(with_an_axis(x.type).sizes)
    rows = apply("gather", table, index, axis=axis_index(dim, table.rank)).reshape(source.sizes)
    return g, None, rows if alpha == 1 else rows * alpha


define("unsorted_segment_sum", "data segment_ids:int -> out", axis=INT, num_segments=SIZE)


@type_rule("unsorted_segment_sum")
def _segment_sum(
    data: TensorType, ids: TensorType, *, axis: int, num_segments: Extent
) -> TensorType:
    axis = axis_index(axis, data.rank + 1)
    same_sizes(data.sizes[axis : axis + ids.rank], ids.sizes)
    require(num_segments, ">=", 0)
    _require_room([num_segments], ids)
    return data.with_shape(*data.sizes[:axis], num_segments, *data.sizes[axis + ids.rank :])


@lowers("unsorted_segment_sum")
def unsorted_segment_sum(x: Tensor, segments: Tensor, *, axis: int, num_segments: Size) -> Tensor:
    axis = axis_index(axis, x.rank + 1)
    before, after = x.shape[:axis], x.shape[axis + segments.rank :]
    zeros = full([*before, num_segments, *after], 0, x.dtype)
    source = reshape(x, [*before, product(segments.shape), *after])
    return index_add(zeros, segments, source, dim=axis, alpha=1)


@gradient("unsorted_segment_sum")
def _segment_sum_gradient(g: Term, x: Term, segments: Term, *, axis: int) -> Term:
    return apply("gather", g, segments, axis=axis_index(axis, x.rank + 1))
