# REQUIRES: oneflow
# RUN: %differential %s
"""Tensors with no axis or no element, for which many rules have a branch of their own."""

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F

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
