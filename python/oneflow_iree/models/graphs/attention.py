"""The graph attention layer."""

from __future__ import annotations

import math

import oneflow as flow
from oneflow import nn

from oneflow_iree.models.graphs.segments import (
    Tensor,
    ends_of,
    rows_of,
    segment_max,
    segment_sum,
)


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
