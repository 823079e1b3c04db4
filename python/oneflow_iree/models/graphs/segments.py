"""Sums and maxima over the rows that share an id: a node's edges, or a graph's nodes."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import oneflow as flow

from oneflow_iree.support.errors import Error

Tensor: TypeAlias = Any


def global_add_pool(x: Tensor, batch: Tensor | None = None, size: int | None = None) -> Tensor:
    """One row for each graph. `batch` gives each node's graph, and `size` counts the graphs.

    A graph without nodes gets zeros. Without `batch`, all the nodes are one graph.
    """
    count = _graph_count(x, batch, size)
    return x.sum(0, keepdim=True) if batch is None else segment_sum(x, batch, count)


def global_mean_pool(x: Tensor, batch: Tensor | None = None, size: int | None = None) -> Tensor:
    count = _graph_count(x, batch, size)
    return x.mean(0, keepdim=True) if batch is None else segment_mean(x, batch, count)


def global_max_pool(x: Tensor, batch: Tensor | None = None, size: int | None = None) -> Tensor:
    count = _graph_count(x, batch, size)
    return x.amax(0, keepdim=True) if batch is None else segment_max(x, batch, zero_rows(count, x))


def _graph_count(x: Tensor, batch: Tensor | None, size: int | None) -> int:
    _check_features(x)
    if batch is None:
        return 1
    if tuple(batch.shape) != (x.shape[0],):
        raise Error(f"batch must have the shape ({x.shape[0]},), not {tuple(batch.shape)}")
    if size is None:
        raise Error("pooling needs size, the number of graphs, since no shape may depend on data")
    _check_ids(batch, size, "batch")
    return size


def ends_of(edge_index: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """The source and the target of each edge, between the nodes whose features are `x`."""
    _check_features(x)
    if edge_index.ndim != 2 or edge_index.shape[0] != 2:
        raise Error(f"edge_index must have the shape (2, edges), not {tuple(edge_index.shape)}")
    _check_ids(edge_index, x.shape[0], "edge_index")
    return edge_index[0], edge_index[1]


def _check_features(x: Tensor) -> None:
    if x.ndim != 2:
        raise Error(f"x must have the shape (nodes, features), not {tuple(x.shape)}")


def _check_ids(ids: Tensor, count: int, name: str) -> None:
    """Eager's kernels abort on a bad id, or write through it. A compiled model checks its own."""
    if ids.dtype not in (flow.int32, flow.int64):
        raise Error(f"{name} must hold int32 or int64 ids, not {ids.dtype}")
    if not ids.is_lazy and ids.numel():
        for extreme in (ids.min().item(), ids.max().item()):
            if not 0 <= extreme < count:
                raise Error(f"{name} holds {extreme}, which is out of range for the size {count}")


def rows_of(x: Tensor, ids: Tensor) -> Tensor:
    """`x[ids]`, except that a negative id is an error."""
    return flow.index_select(x, 0, ids)


def zero_rows(count: int, like: Tensor) -> Tensor:
    return like.new_zeros((count, *like.shape[1:]))


def segment_sum(values: Tensor, ids: Tensor, count: int) -> Tensor:
    zeros = zero_rows(count, values)
    if values.requires_grad and flow.is_grad_enabled():
        # `index_add` is far quicker in eager, but has no gradient.
        return flow.scatter_add(zeros, 0, _for_each_element(ids, values), values)
    return flow.index_add(zeros, 0, ids, values)


def _for_each_element(ids: Tensor, values: Tensor) -> Tensor:
    return ids.reshape(ids.shape[0], *[1] * (values.ndim - 1)).expand(*values.shape)


def segment_mean(values: Tensor, ids: Tensor, count: int) -> Tensor:
    """0 for a segment without rows."""
    sizes = segment_sum(values.new_ones((ids.shape[0], 1)), ids, count)
    return segment_sum(values, ids, count) / sizes.clamp(min=1)


def segment_max(values: Tensor, ids: Tensor, otherwise: Tensor) -> Tensor:
    """For a matrix. A segment without rows keeps its row of `otherwise`.

    OneFlow has no scatter that takes a maximum, but on the CPU the last write wins. So each column
    is written in ascending order. `fuse-gather-scatter` knows this form, and drops the sort.
    """
    if values.is_cuda:
        raise Error("a maximum over segments needs its tensors on the CPU")
    if not values.is_lazy and not values.numel():
        return otherwise  # Eager's sort would crash.
    if not values.is_lazy and (is_nan := flow.isnan(values)).any():
        # One NaN upsets eager's sort of its whole column.
        has_nan = segment_sum(is_nan.to(values.dtype), ids, otherwise.shape[0]) > 0
        largest = segment_max(values.masked_fill(is_nan, 0), ids, otherwise)
        return largest.masked_fill(has_nan, math.nan)
    order, index = flow.argsort(values, dim=0).long(), _for_each_element(ids, values)
    return flow.scatter(otherwise, 0, flow.gather(index, 0, order), flow.gather(values, 0, order))
