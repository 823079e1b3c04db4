"""One row for each graph of a batch. `batch` gives each node's graph, and `size` counts the graphs.

A graph without nodes gets zeros. Without `batch`, all the nodes are one graph.
"""

from __future__ import annotations

from oneflow_iree.models.graphs.segments import (
    Tensor,
    check_features,
    check_ids,
    segment_max,
    segment_mean,
    segment_sum,
    zero_rows,
)
from oneflow_iree.support.errors import Error


def global_add_pool(x: Tensor, batch: Tensor | None = None, size: int | None = None) -> Tensor:
    count = _graph_count(x, batch, size)
    return x.sum(0, keepdim=True) if batch is None else segment_sum(x, batch, count)


def global_mean_pool(x: Tensor, batch: Tensor | None = None, size: int | None = None) -> Tensor:
    count = _graph_count(x, batch, size)
    return x.mean(0, keepdim=True) if batch is None else segment_mean(x, batch, count)


def global_max_pool(x: Tensor, batch: Tensor | None = None, size: int | None = None) -> Tensor:
    count = _graph_count(x, batch, size)
    return x.amax(0, keepdim=True) if batch is None else segment_max(x, batch, zero_rows(count, x))


def _graph_count(x: Tensor, batch: Tensor | None, size: int | None) -> int:
    check_features(x)
    if batch is None:
        return 1
    if tuple(batch.shape) != (x.shape[0],):
        raise Error(f"batch must have the shape ({x.shape[0]},), not {tuple(batch.shape)}")
    if size is None:
        raise Error("pooling needs size, the number of graphs, since no shape may depend on data")
    check_ids(batch, size, "batch")
    return size
