# REQUIRES: slow, oneflow, host-cpu
# RUN: env PYTHONPATH=%S/../../benchmarks %python %s
"""A 3-layer GCN on a power-law graph, whose hubs make long sums, matches eager.

`verify` would run eager three times, and each run takes minutes.
"""

import numpy as np
import oneflow as flow
from graph_networks import gcn, power_law_graph

import oneflow_iree as ofi
from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare

x, edge_index = power_law_graph(170_000, 1_200_000)
assert np.bincount(edge_index[1]).max() > 10_000
module = gcn()
compiled = ofi.compile(module, x, edge_index)
with flow.no_grad():
    expected = module(flow.tensor(x), flow.tensor(edge_index)).numpy()
comparison = compare(compiled(x, edge_index), expected, MODEL_TOLERANCE)
print(comparison)
assert comparison.ok
# The comparison can fail: the same nodes with each edge reversed are far off.
assert compare(compiled(x, edge_index[::-1].copy()), expected, MODEL_TOLERANCE).severity > 100
