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

STEPS = {
    "two behind": lambda c, row: ((row.sigmoid(), c[0]), c[1]),
    "constant": lambda c, row: ((flow.ones(4), c[0] + row), c[1]),
    "swapped": lambda c, row: ((c[1], c[0].tanh()), c[0] * row),
    "the row itself": lambda c, row: ((row, c[0] * 2), c[0] + c[1]),
    "reduced": lambda c, row: ((row.softmax(0), row.cumsum(0)), (c[0] * c[1]).sum()),
    "branch": lambda c, row: ((ofi.cond(row[0] > 0, flow.exp, flow.sin, row), c[0]), c[1]),
}
for name, step in STEPS.items():
    for kept, pick in (("rows", lambda found: found[1]), ("one", lambda found: found[0][1])):
        case(
            f"scan/{name}/{kept}",
            lambda x, step=step, pick=pick: pick(ofi.scan(step, (x[0], x[0] * 0), x)),
            f32("n", 4),
            sizes=[{"n": 5}, {"n": 1}, {"n": 2}],
            slow=True,
        )
        case(
            f"scan/{name}/{kept}/static",
            lambda x, step=step, pick=pick: pick(ofi.scan(step, (flow.zeros(4),) * 2, x)),
            f32(5, 4),
            slow=True,
        )

LOOPS = {
    "topk": lambda y: y.topk(3, 0)[0],
    "sort": lambda y: y.sort(0)[0][:3],
    "searchsorted": lambda y: flow.searchsorted(y.abs().cumsum(0), y[:3]).float(),
    "scan": lambda y: ofi.scan(lambda c, row: (c + row, c), flow.zeros(()), y)[1][:3],
}
for name, loop in LOOPS.items():
    case(
        f"only its size/{name}",
        lambda x, loop=loop: flow.ones(len(ofi.cond(x.abs().sum() > 0, loop, lambda y: y, x))),
        f32("n"),
        sizes=[{"n": 8}, {"n": 5}],
        slow=name != "topk",
    )
