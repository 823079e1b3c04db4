"""Stacks of one kind of layer with ReLUs between, as in `torch_geometric.nn.models`."""

from __future__ import annotations

import itertools
from typing import Any

from oneflow import nn

from oneflow_iree.models.graphs.attention import GATConv
from oneflow_iree.models.graphs.convolutions import GCNConv, GINConv, SAGEConv
from oneflow_iree.models.graphs.segments import Tensor
from oneflow_iree.support.errors import Error


class _Stack(nn.Module):
    """`options` go to each layer."""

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
