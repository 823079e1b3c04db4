"""Ops that write at indices that come from data."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow_iree.ir.attributes import FLOAT, INT, SIZE, SIZES
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import require, same_sizes, static, type_rule, with_size
from oneflow_iree.ir.types import TensorType

define("dim_scatter_update dim_scatter_add dim_scatter_mul", "input index src -> output", dim=INT)
define(
    "dim_scatter_update_scalar dim_scatter_add_scalar",
    "input index -> output",
    dim=INT,
    src_scalar=FLOAT,
)
define("scatter_nd", "indices updates -> out", shape=SIZES)
define("scatter_nd_like", "like indices updates -> out")
define("tensor_scatter_nd_update", "params updates indices -> out")
define("index_add", "input index source -> output", dim=INT, alpha=1.0)
define("unsorted_segment_sum", "data segment_ids -> out", axis=INT, num_segments=SIZE)


@type_rule(
    "dim_scatter_update dim_scatter_add dim_scatter_mul",
    "dim_scatter_update_scalar dim_scatter_add_scalar",
)
def _dim_scatter(x: TensorType, index: TensorType, *source: TensorType, dim: int) -> TensorType:
    for axis, size in enumerate(index.sizes):
        for other in (*source, *[x] * (axis != dim % index.rank)):
            require(size, "<=", other.sizes[axis] if other.rank else 1)
    return x


@type_rule("scatter_nd")
def _scatter_nd(indices: TensorType, updates: TensorType, *, shape: Sequence[Extent]) -> TensorType:
    same_sizes(updates.sizes, (*indices.sizes[:-1], *shape[static(indices.sizes[-1]) :]))
    return updates.with_shape(*shape)


@type_rule("scatter_nd_like")
def _scatter_nd_like(like: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
    return _scatter_nd(indices, updates, shape=like.sizes)


@type_rule("tensor_scatter_nd_update")
def _scatter_nd_update(x: TensorType, updates: TensorType, indices: TensorType) -> TensorType:
    return _scatter_nd(indices, updates, shape=x.sizes)


@type_rule("index_add")
def _index_add(x: TensorType, index: TensorType, source: TensorType, *, dim: int) -> TensorType:
    if x.rank and index.rank:
        same_sizes(source.sizes, with_size(x, dim, *index.sizes).sizes)
    return x


@type_rule("unsorted_segment_sum")
def _segment_sum(
    data: TensorType, ids: TensorType, *, axis: int, num_segments: Extent
) -> TensorType:
    same_sizes(data.sizes[axis : axis + ids.rank], ids.sizes)
    require(num_segments, ">=", 0)
    return data.with_shape(*data.sizes[:axis], num_segments, *data.sizes[axis + ids.rank :])
