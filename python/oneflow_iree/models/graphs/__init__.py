"""Graph layers in OneFlow, with the arguments and parameter names of PyTorch Geometric's.

Importing this package imports OneFlow.
"""

from oneflow_iree.models.graphs.layers import (
    GAT,
    GCN,
    GIN,
    GATConv,
    GCNConv,
    GINConv,
    GraphSAGE,
    SAGEConv,
)
from oneflow_iree.models.graphs.segments import global_add_pool, global_max_pool, global_mean_pool

__all__ = [
    "GAT",
    "GCN",
    "GIN",
    "GATConv",
    "GCNConv",
    "GINConv",
    "GraphSAGE",
    "SAGEConv",
    "global_add_pool",
    "global_max_pool",
    "global_mean_pool",
]
