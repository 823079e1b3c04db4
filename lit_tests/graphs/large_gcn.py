# REQUIRES: slow, oneflow
# RUN: env PYTHONPATH=%S/../../benchmarks %python %s
"""A 3-layer GCN on a power-law graph, whose hubs make long sums, matches eager."""

import numpy as np
import oneflow as flow
from graph_networks import gcn, power_law_graph

import oneflow_iree as ofi

x, edge_index = power_law_graph(170_000, 1_200_000)
assert np.bincount(edge_index[1]).max() > 10_000
with flow.no_grad():
    report = ofi.verify(gcn(), x, edge_index, repeats=1, localise=False)
print(report)
assert report.ok
