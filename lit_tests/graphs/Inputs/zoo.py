"""Layers and graphs that are built alike from our package and from PyTorch Geometric's."""

import numpy as np

NODES, EDGES, FEATURES, GRAPHS = 34, 156, 34, 5  # the karate club's, so that one compile serves
WEIGHTED = ("gcn_weighted", "gcn_raw", "gcn_stack")
POOLS = ("global_add_pool", "global_mean_pool", "global_max_pool")


def layers(graphs, nn):
    """`graphs` has the graph layers, and `nn` is their framework's."""
    mlp = nn.Sequential(nn.Linear(FEATURES, 8), nn.ReLU(), nn.Linear(8, 5))
    return nn.ModuleDict(
        {
            "gcn": graphs.GCNConv(FEATURES, 20),
            "gcn_weighted": graphs.GCNConv(FEATURES, 3),
            "gcn_no_loops": graphs.GCNConv(FEATURES, 3, add_self_loops=False, bias=False),
            "gcn_raw": graphs.GCNConv(FEATURES, 3, normalize=False),
            "sage": graphs.SAGEConv(FEATURES, 5),
            "sage_sum": graphs.SAGEConv(FEATURES, 5, "sum", normalize=True, root_weight=False),
            "sage_max": graphs.SAGEConv(FEATURES, 5, "max", bias=False),
            "gin": graphs.GINConv(mlp, eps=0.3, train_eps=True),
            "gat": graphs.GATConv(FEATURES, 5, heads=3),
            "gat_one_head": graphs.GATConv(FEATURES, 6),
            "gat_no_loops": graphs.GATConv(
                FEATURES, 4, 2, concat=False, negative_slope=0.1, add_self_loops=False
            ),
            "gcn_stack": graphs.GCN(FEATURES, 8, 3, 4),
            "sage_stack": graphs.GraphSAGE(FEATURES, 8, 2),
            "gin_stack": graphs.GIN(FEATURES, 8, 2, 4),
            "gat_stack": graphs.GAT(FEATURES, 8, 2, 3, heads=2),
        }
    )


def results(graphs, modules, x, edge_index, edge_weight, batch):
    found = {
        name: layer(x, edge_index, *([edge_weight] if name in WEIGHTED else []))
        for name, layer in modules.items()
    }
    for name in POOLS:
        found[name] = getattr(graphs, name)(x, batch, GRAPHS)
        found[f"{name}_of_all"] = getattr(graphs, name)(x, None)
    return found


def inputs(karate_features, karate_edges):
    """For each graph: `x`, `edge_index`, `edge_weight` and `batch`."""
    rng = np.random.default_rng(5)
    x = rng.standard_normal((NODES, FEATURES), np.float32)
    anywhere = rng.integers(0, NODES, (2, EDGES))
    loops = anywhere.copy()
    loops[:, ::3] = rng.integers(0, 9, EDGES // 3)  # several on each of some nodes
    graphs = {
        "karate_club": (karate_features, karate_edges),
        "isolated_nodes": (x, np.stack([anywhere[0] % 20, anywhere[1] % 10 + 5])),
        "repeated_edges": (x, np.tile(anywhere[:, :52], 3)),
        "self_loops": (x, loops),
        "wide_scores": (x * np.float32(10) ** rng.integers(-2, 4, (NODES, 1)), anywhere),
        "no_edges": (x, anywhere[:, :0]),
    }
    batch = rng.choice([0, 1, 3], NODES)  # not sorted, and two graphs have no node
    return {
        name: (np.float32(x), edges, np.float32(rng.uniform(0.1, 2, edges.shape[1])), batch)
        for name, (x, edges) in graphs.items()
    }
