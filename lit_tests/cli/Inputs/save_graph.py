"""Writes a saved graph, an input and its result into the current folder."""

import numpy as np
import oneflow as flow
from programs import Graph

graph, x = Graph(), flow.randn(2, 4)
np.save("x.npy", x.numpy())
np.save("y.npy", graph.net.to(flow.nn.Module)(x).numpy())
graph._compile(x)  # A short call can crash nn.Graph: see docs/benchmarking.md.
flow.save(graph, "saved")
