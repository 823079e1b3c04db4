# RUN: %differential %s
import numpy as np
import oneflow as flow

import oneflow_iree as ofi
from oneflow_iree.testing import case, f32

total = flow.zeros(2)
case("state", lambda x: x * 2 + total.add_(x.sum(0)).numel(), f32(3, 2), sizes=[{}] * 3)
case("cut", lambda x, n: x[: n.item()].tanh(), f32(4), np.array(3))
case("nothing", lambda x, n: (x[: n.item()], x.add_(1).sum().item()), f32(4), np.array(0))
case(
    "scan",
    lambda x: ofi.scan(lambda c, row: (c + row, c), x.sum(0), x),
    f32("n", 2),
    sizes=[{"n": 3}, {"n": 0}],
)
