# A value that a loop carries to its next step, though nothing reads it after the last.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

import oneflow_iree as ofi
from oneflow_iree.testing import case, f32


def lags(x):
    return ofi.scan(lambda last, row: (row.sigmoid(), last), flow.zeros(4), x)[1]


def lags_in_a_while_loop(x, n):
    def body(i, last, _):
        return i + 1, (x * i).sigmoid(), last

    return ofi.while_loop(lambda i, *_: i < n, body, 0, x, x)[2]


case("scan", lags, f32(3, 4))
case("scan/dynamic", lags, f32("n", 4), sizes=[{"n": 3}, {"n": 1}])
case("scan/sum", lambda x: ofi.scan(lambda c, row: (c + row, c), x[0], x)[1], f32(3, 4))
case("while", lags_in_a_while_loop, f32(4), np.array(3))
case(
    "scan/only carried",
    lambda x: ofi.scan(lambda c, row: ((row.sigmoid(), c[0]), None), (x[0], x[1]), x)[0][1],
    f32(3, 4),
)
