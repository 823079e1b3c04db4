# REQUIRES: oneflow, slow
# RUN: %python %s
"""OneFlow aborts after about 1,365 compiled graphs in one process. Traces must not count."""

import numpy as np
import oneflow as flow

from oneflow_iree.compiler import to_program

for count in range(1500):
    program = to_program(lambda x, k: x + flow.tensor([float(k)]), np.ones(1, np.float32), count)
    assert program.weights["tensor#0"].tolist() == [count]
