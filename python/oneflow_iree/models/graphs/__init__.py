"""Graph layers in OneFlow, with the arguments and parameter names of PyTorch Geometric's.

Importing this package imports OneFlow.
"""

from oneflow_iree.models.graphs.attention import GATConv
from oneflow_iree.models.graphs.convolutions import GCNConv, GINConv, SAGEConv
from oneflow_iree.models.graphs.networks import GAT, GCN, GIN, GraphSAGE
from oneflow_iree.models.graphs.pooling import global_add_pool, global_max_pool, global_mean_pool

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
