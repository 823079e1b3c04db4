# REQUIRES: oneflow
# RUN: %differential %s
"""A driver that sees a constant 0 must not simplify the arithmetic around it."""

import numpy as np
import oneflow as flow

from oneflow_iree.testing import case

EDGES = [0, -0.0, 1, -2, np.inf, -np.inf, np.nan, 1e4]


def with_zeros(x):
    zeros = flow.zeros_like(x)
    return x * 0, x / 0, x * zeros, zeros / x, 1 / (x + 0.0), 1 / x.sqrt().abs()


case("vectors", with_zeros, np.float32(EDGES))
case("odd_size", with_zeros, np.float32(EDGES[:-1]))
case("float64", with_zeros, np.float64(EDGES), slow=True)
