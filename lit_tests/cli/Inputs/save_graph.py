"""Writes a saved graph, an input and its result into the current folder."""

import numpy as np
import oneflow as flow
from programs import Graph

graph, x = Graph(), flow.randn(2, 4)
np.save("x.npy", x.numpy())
np.save("y.npy", graph(x).numpy())
flow.save(graph, "saved")
