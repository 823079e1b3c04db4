# Sorting, where any axis may be dynamic.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

import oneflow_iree as ofi
from oneflow_iree.testing import case, f32, i32

MATRIX = f32("b", "n")
SIZES = [{"b": 2, "n": 7}, {"b": 1, "n": 1}, {"b": 3, "n": 64}, {"b": 5, "n": 1000}]
WITH_NO_ROWS = [*SIZES, {"b": 0, "n": 4}]


def ordered(x):
    return np.sort(x), np.argsort(x, kind="stable").astype(np.int32)


# Eager ends the process on rows without elements.
case("sort", flow.sort, MATRIX, sizes=[*WITH_NO_ROWS, {"b": 2, "n": 0}], expected=ordered)
case("sort/ties", lambda x: x.sort(0, True), i32("n", "b", low=0, high=4), sizes=SIZES, slow=True)
case("sort/long", flow.argsort, f32("n"), sizes=[{"n": 9}, {"n": 200_000}], slow=True)
case("topk/of_a_batch", lambda x: x.topk(300, 1), f32("b", 1000), sizes=WITH_NO_ROWS, slow=True)
case("topk/two_batch_axes", lambda x: x.topk(3, 2), f32("b", "n", 9), sizes=SIZES, slow=True)
case("topk/may_be_too_many", lambda x: flow.topk(x, 200), MATRIX, sizes=SIZES, slow=True)
case("topk/half", lambda x: x.topk((x.shape[1] + 1) // 2, 1), MATRIX, sizes=WITH_NO_ROWS)
case(
    "topk/of_another_size",
    lambda x: flow.topk(x, k=len(x), dim=1, largest=False),
    f32("b", 4),
    sizes=SIZES,
    slow=True,
)
case(
    "topk/from_data",
    lambda x: x.topk((x > 1).sum().item() + 1, 0),
    f32("n"),
    sizes=SIZES,
    slow=True,
)
case("median", flow.median, MATRIX, sizes=WITH_NO_ROWS, slow=True)
case("median/integers", flow.median, i32("b"), sizes=WITH_NO_ROWS, slow=True)
case("median/axis", lambda x: x.median(1), MATRIX, sizes=WITH_NO_ROWS, slow=True)
case(
    "median/empty_axis",
    lambda x: x.median(1),
    MATRIX,
    sizes=[SIZES[0], {"b": 2, "n": 0}],
    raises="needs n > 0",
    slow=True,
)


def swapped(x):
    def step(count, a, b):
        return count + 1, a + b, a - 2 * b

    return ofi.while_loop(lambda count, *_: count < 3, step, flow.zeros(()), x, x * 3)


# Like the sort's own loops, these lose a tensor's place without the workaround `lost-offset`.
case("carried/while", swapped, MATRIX, sizes=WITH_NO_ROWS, slow=True)
case(
    "carried/scan",
    lambda x: ofi.scan(lambda c, row: ((c[0] + row, c[0] - c[1]), c[1]), (x.sum(0), x.amax(0)), x)[
        1
    ],
    f32("b", "n", 300),
    sizes=WITH_NO_ROWS,
    slow=True,
)
case(
    "carried/cond",
    lambda x: ofi.cond(x.sum() > 0, lambda y: (y + 1, y * 2), lambda y: (y, y - 1), x),
    MATRIX,
    sizes=[*SIZES, *SIZES],
    slow=True,
)
