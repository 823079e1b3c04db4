"""The layers GCN, GraphSAGE, GIN and GAT, and a network of each."""

from __future__ import annotations

import itertools
import math
from typing import Any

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
        # The two steps commute, and moving rows along the edges is the slower.
        widens = self.lin.out_features > self.lin.in_features
        x, count = x if widens else self.lin(x), x.shape[0]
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
        y = self.lin(y) if widens else y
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


class GATConv(nn.Module):
    """Veličković and others' layer. Each head weighs the edges into a node by a softmax."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int = 1,
        *,
        concat: bool = True,
        negative_slope: float = 0.2,
        add_self_loops: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.heads, self.out_channels, self.concat = heads, out_channels, concat
        self.negative_slope = negative_slope
        self.add_self_loops = add_self_loops
        self.lin = nn.Linear(in_channels, heads * out_channels, bias=False)
        nn.init.xavier_uniform_(self.lin.weight)
        bound = math.sqrt(6 / (heads + out_channels))
        self.att_src, self.att_dst = (
            nn.Parameter(flow.empty(1, heads, out_channels).uniform_(-bound, bound))
            for _ in range(2)
        )
        width = heads * out_channels if concat else out_channels
        self.bias = nn.Parameter(flow.zeros(width)) if bias else None

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        sources, targets = ends_of(edge_index, x)
        count = x.shape[0]
        x = self.lin(x).reshape(count, self.heads, self.out_channels)
        weights, loops = self._unnormalized_weights(x, sources, targets)
        totals = segment_sum(weights, targets, count)
        y = segment_sum(rows_of(x, sources) * weights.unsqueeze(2), targets, count)
        if loops is not None:
            totals, y = totals + loops, y + x * loops.unsqueeze(2)
        # A node's largest weight is 1, so this changes only the total of a node without edges.
        y = y / totals.clamp(min=0.5).unsqueeze(2)
        y = y.flatten(1) if self.concat else y.mean(1)
        return y if self.bias is None else y + self.bias

    def _unnormalized_weights(
        self, x: Tensor, sources: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """For each edge and head, and for each node's loop, which replaces any among the edges.

        Scores are shifted by the largest into their own node. One shift for the whole graph would
        let all of another node's weights underflow.
        """
        as_source, as_target = _dot_by_head(x, self.att_src), _dot_by_head(x, self.att_dst)
        scores = self._activated(rows_of(as_source, sources) + rows_of(as_target, targets))
        if not self.add_self_loops:
            largest = segment_max(scores, targets, flow.zeros_like(as_target))
            return flow.exp(scores - rows_of(largest, targets)), None
        loops = self._activated(as_source + as_target)
        # A loop among the edges has the score of the one that replaces it, so it may stay for now.
        largest = flow.maximum(segment_max(scores, targets, loops), loops)
        weights = flow.exp(scores - rows_of(largest, targets))
        is_loop = (sources == targets).unsqueeze(1)
        return weights.masked_fill(is_loop, 0), flow.exp(loops - largest)

    def _activated(self, scores: Tensor) -> Tensor:
        return nn.functional.leaky_relu(scores, self.negative_slope)


def _dot_by_head(x: Tensor, vectors: Tensor) -> Tensor:
    """`(x * vectors).sum(2)` as one matmul, by a matrix with each head's vector on its diagonal."""
    heads = x.shape[1]
    blocks = vectors[0].unsqueeze(2) * flow.eye(heads, dtype=x.dtype, device=x.device).unsqueeze(1)
    return flow.matmul(x.flatten(1), blocks.flatten(0, 1))


class _Stack(nn.Module):
    """Layers of one kind with ReLUs between, as in `torch_geometric.nn.models`.

    `options` go to each layer.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        num_layers: int,
        out_channels: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if num_layers < 1:
            raise Error(f"num_layers must be at least 1, not {num_layers}")
        hidden = [hidden_channels] * (num_layers - (out_channels is not None))
        widths = [in_channels, *hidden]
        layers = [self._layer(*pair, **options) for pair in itertools.pairwise(widths)]
        if out_channels is not None:
            layers.append(self._output_layer(widths[-1], out_channels, **options))
        self.convs = nn.ModuleList(layers)

    def _layer(self, in_channels: int, out_channels: int, **options: Any) -> nn.Module:
        raise NotImplementedError

    def _output_layer(self, in_channels: int, out_channels: int, **options: Any) -> nn.Module:
        return self._layer(in_channels, out_channels, **options)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self._through_layers(x, edge_index)

    def _through_layers(self, x: Tensor, *graph: Tensor) -> Tensor:
        for position, layer in enumerate(self.convs):
            x = layer(x.relu() if position else x, *graph)
        return x


class GCN(_Stack):
    def _layer(self, in_channels: int, out_channels: int, **options: Any) -> nn.Module:
        return GCNConv(in_channels, out_channels, **options)

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        return self._through_layers(x, edge_index, edge_weight)


class GraphSAGE(_Stack):
    def _layer(self, in_channels: int, out_channels: int, **options: Any) -> nn.Module:
        return SAGEConv(in_channels, out_channels, **options)


class GIN(_Stack):
    def _layer(self, in_channels: int, out_channels: int, **options: Any) -> nn.Module:
        return GINConv(_Perceptron(in_channels, out_channels), **options)


class _Perceptron(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lins = nn.ModuleList(nn.Linear(n, out_channels) for n in (in_channels, out_channels))

    def forward(self, x: Tensor) -> Tensor:
        return self.lins[1](self.lins[0](x).relu())


class GAT(_Stack):
    """Hidden layers share their channels out among the heads. The output layer averages heads."""

    def _layer(self, in_channels: int, out_channels: int, **options: Any) -> nn.Module:
        heads = options.get("heads", 1) if options.get("concat", True) else 1
        if out_channels % heads:
            raise Error(f"{heads} heads cannot share {out_channels} hidden channels equally")
        return GATConv(in_channels, out_channels // heads, **options)

    def _output_layer(self, in_channels: int, out_channels: int, **options: Any) -> nn.Module:
        return self._layer(in_channels, out_channels, **options | {"concat": False})
