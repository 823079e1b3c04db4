# REQUIRES: oneflow
# RUN: %differential %s
"""Tensors with no axis or no element, for which many rules have a branch of their own."""

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F

import oneflow_iree as ofi
from oneflow_iree.testing import case, f32, i64

case("0-d/flip", lambda x: x.flip(0), f32())
case("0-d/unfold", lambda x: x.unfold(0, 1, 1), f32(), slow=True)
# Eager ends the process on these.
case("0-d/cumsum", lambda x: x.cumsum(0), f32(), expected=lambda x: x, slow=True)
case("0-d/cumprod", lambda x: x.cumprod(0), f32(), expected=lambda x: x, slow=True)

EMPTY = f32(0)
case("empty/concat", lambda x: flow.cat([x, x]), EMPTY, slow=True)
case("empty/as_strided", lambda x: x.as_strided((0, 3), (9, 9)), f32(4), slow=True)
case("empty/gather", lambda x, i: x.index_select(0, i), f32(3, 2), i64(0), slow=True)
case(
    "empty/conv",
    F.conv2d,
    f32(0, 2, 4, 4),
    f32(3, 2, 3, 3),
    expected=np.zeros((0, 3, 2, 2), np.float32),
    slow=True,
)
case("empty/gather from none", lambda x, i: x.index_select(0, i), f32(0, 3), i64(0), slow=True)
case("empty/adaptive pool", lambda x: F.adaptive_avg_pool2d(x, (0, 2)), f32(1, 2, 3, 3), slow=True)
case(
    "empty/scatter product",
    lambda x, index, factors: flow.scatter(x, 0, index, factors, reduce="multiply"),
    *(f32(3), i64(0), EMPTY),
    slow=True,
)
case(
    "empty/messages",
    lambda x, sources, targets: flow.scatter_add(x, 0, targets, flow.gather(x, 0, sources)),
    *(f32(3), i64(0), i64(0)),
    slow=True,
)
case(
    "empty/ctc targets",
    flow.nn.CTCLoss(reduction="none"),
    *(f32(4, 2, 3, low=-4, high=0), i64(2, 0), np.int64([4, 3]), np.int64([0, 0])),
    slow=True,
)


def in_cond(x, none):
    return ofi.cond(x.sum() > 0, lambda: (none * 2, x + 1), lambda: (none, x * 2))


def in_while_loop(x, none):
    return ofi.while_loop(lambda *y: y[2] < 3, lambda a, b, i: (a * 2, b * x, i + 1), none, x, 0)


def in_scan(x, none):
    return ofi.scan(lambda y, row: ((y[0] * 2, y[1] * row), (row[:0], row * 2)), (none, x[0]), x)


for program in in_cond, in_while_loop, in_scan:
    case(f"empty/{program.__name__}", program, f32(3, 2), EMPTY, slow=True)

for name, program in {
    "scatter": lambda x, index, updates: flow.scatter(x, 0, index, updates),
    "index_add": lambda x, index, updates: flow.index_add(x, 0, index, updates),
    "scatter_nd": lambda x, index, updates: flow.scatter_nd(index[:, None], updates, x.shape),
    "segment_sum": lambda x, index, updates: flow._C.unsorted_segment_sum(updates, index, 0, 0),
}.items():
    inputs = EMPTY, np.int64([0]), f32(1)
    case(f"empty/{name} into none", program, *inputs, raises="out of range for the size 0")
case(
    "empty/min_max_observer",
    lambda x: flow._C.min_max_observer(x, "google", 8, "affine", True),
    EMPTY,
    raises="needs elements",
)
