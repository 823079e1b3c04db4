"""Layers that add up each node's neighbours: GCN, GraphSAGE and GIN."""

from __future__ import annotations

import oneflow as flow
from oneflow import nn

from oneflow_iree.models.graphs.segments import (
    Tensor,
    ends_of,
    rows_of,
    segment_max,
    segment_mean,
    segment_sum,
    zero_rows,
)
from oneflow_iree.support.errors import Error


class GCNConv(nn.Module):
    """Kipf and Welling's convolution. Edges are scaled by the roots of their ends' in-degrees."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if add_self_loops and not normalize:
            raise Error("GCNConv adds self-loops only when it normalizes")
        self.add_self_loops = normalize if add_self_loops is None else add_self_loops
        self.normalize = normalize
        self.lin = nn.Linear(in_channels, out_channels, bias=False)
        nn.init.xavier_uniform_(self.lin.weight)
        self.bias = nn.Parameter(flow.zeros(out_channels)) if bias else None

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        sources, targets = ends_of(edge_index, x)
        if edge_weight is not None and edge_weight.shape != sources.shape:
            shapes = f"{tuple(sources.shape)}, not {tuple(edge_weight.shape)}"
            raise Error(f"edge_weight must have the shape {shapes}")
        x, count = self.lin(x), x.shape[0]
        weights = x.new_ones(sources.shape) if edge_weight is None else edge_weight
        loops = (x.new_ones if self.add_self_loops else x.new_zeros)((count,))
        if self.add_self_loops:
            # Each node gets exactly one loop, kept apart so that the edges keep their number.
            is_loop = sources == targets
            if edge_weight is not None:
                loops = _loop_weights(sources, is_loop, weights, count)
            weights = weights.masked_fill(is_loop, 0)
        if self.normalize:
            degrees = segment_sum(weights, targets, count) + loops
            scales = degrees.rsqrt().masked_fill(degrees == 0, 0)
            weights = rows_of(scales, sources) * weights * rows_of(scales, targets)
            loops = scales * loops * scales
        y = segment_sum(rows_of(x, sources) * weights.unsqueeze(1), targets, count)
        if self.add_self_loops:
            y = y + x * loops.unsqueeze(1)
        return y if self.bias is None else y + self.bias


def _loop_weights(nodes: Tensor, is_loop: Tensor, weights: Tensor, count: int) -> Tensor:
    """The weight of each node's last loop, or 1. The other edges write to a spare first place."""
    places = (nodes + 1).masked_fill(~is_loop, 0)
    return flow.scatter(weights.new_ones((count + 1,)), 0, places, weights)[1:]


class SAGEConv(nn.Module):
    """Hamilton, Ying and Leskovec's GraphSAGE. `aggr` is "mean", "sum" or "max"."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        aggr: str = "mean",
        *,
        normalize: bool = False,
        root_weight: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if aggr not in ("mean", "sum", "max"):
            raise Error(f"SAGEConv has no aggr {aggr!r}; choose among mean, sum, max")
        self.aggr = aggr
        self.normalize = normalize
        self.lin_l = nn.Linear(in_channels, out_channels, bias=bias)
        self.lin_r = nn.Linear(in_channels, out_channels, bias=False) if root_weight else None

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        sources, targets = ends_of(edge_index, x)
        messages, count = rows_of(x, sources), x.shape[0]
        if self.aggr == "max":
            y = segment_max(messages, targets, zero_rows(count, x))
        else:
            y = (segment_mean if self.aggr == "mean" else segment_sum)(messages, targets, count)
        y = self.lin_l(y) if self.lin_r is None else self.lin_l(y) + self.lin_r(x)
        return nn.functional.normalize(y, dim=1) if self.normalize else y


class GINConv(nn.Module):
    """Xu and others' isomorphism layer: `nn((1 + eps) * x + the sum of the neighbours)`."""

    def __init__(self, nn: nn.Module, eps: float = 0.0, train_eps: bool = False) -> None:
        super().__init__()
        self.nn = nn
        start = flow.full((1,), float(eps), dtype=flow.float32)
        if train_eps:
            self.eps = flow.nn.Parameter(start)
        else:
            self.register_buffer("eps", start)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        sources, targets = ends_of(edge_index, x)
        return self.nn(segment_sum(rows_of(x, sources), targets, x.shape[0]) + (1 + self.eps) * x)
