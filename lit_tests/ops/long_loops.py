# REQUIRES: oneflow
# RUN: %differential %s
"""More steps in a row than llvmpipe gives a thread. For Vulkan they are cut into pieces."""

import numpy as np
import oneflow as flow

from oneflow_iree.testing import case, f32, i64

LONG = 70_001
SIZES = [{"n": 1}, {"n": 5}, {"n": LONG}]
ROWS = np.zeros((3, LONG), np.float32)
ROWS[0, -2:], ROWS[1, [5, -1]], ROWS[2] = 1, (np.inf, np.nan), -np.inf

case("argmax", lambda x: x.argmax(1), ROWS, expected=ROWS.argmax(1))
case("argmax/dynamic", lambda x: x.argmax(1), f32(8, "n"), sizes=SIZES, slow=True)
case("any", lambda x: (x > 0).any(1), ROWS[:1])
case("cumsum", lambda x: x.cumsum(1), f32(3, "n", 2, low=0, high=1), sizes=SIZES)
case("index_add", flow.index_add, f32(7, 4), 0, i64("n", low=0, high=7), f32("n", 4), sizes=SIZES)
case(
    "last_index_out_of_range",
    lambda x, index: x[index],
    f32(3),
    np.int64([0] * LONG + [3]),
    raises="out of range",
    slow=True,
)
