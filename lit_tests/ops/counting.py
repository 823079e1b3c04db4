# Functions whose result's length is a count of their input's values.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
from oneflow.nn import functional as F
from varying import K, counts, number, ranks, with_mask

from oneflow_iree.testing import case, f32, f64, i32, i64

LENGTHS = [{"n": 9}, {"n": 1}, {"n": 300}, {"n": 0}]
SELECTING = {
    "nonzero": lambda x, m: ((x * m).nonzero(), flow.nonzero(m, as_tuple=True)),
    "argwhere": lambda x, m: (m.argwhere(), flow.argwhere(m.long(), dtype=flow.int64)),
    "where": lambda x, m: x[flow.where(m)],
    "masked_select": lambda x, m: (x.masked_select(m), flow.masked_select(x, m[:, :1])),
}
for name, program in SELECTING.items():
    inputs = f32(2, 3, 4), ranks(2, 3, 4), K
    case(name, with_mask(program), *inputs, sizes=counts(7, 0, 1, 24), slow=True)
    case(
        f"{name}/dynamic",
        with_mask(program),
        *(f32(2, "n"), i64(2, "n", low=0, high=10), K),
        sizes=[{"n": 7, "k": 4}, {"n": 3, "k": 0}, {"n": 1, "k": 10}, {"n": 50, "k": 10}],
        slow=True,
    )
case("nonzero/special", flow.nonzero, np.float32([np.nan, -0.0, 1e-40, 0, -np.inf]), slow=True)
case("nonzero/no axes", lambda x: x.nonzero(as_tuple=True), np.array(2.0), slow=True)
case("nonzero/no columns", flow.nonzero, np.array(2.0), raises="is always empty", slow=True)
case("nonzero/empty", flow.nonzero, f32(0, 3), slow=True)
case("nonzero/long", flow.nonzero, i32(300, 301, low=0, high=2), slow=True)


def all_of_unique(x, is_sorted=True):
    return flow.unique(x, sorted=is_sorted, return_inverse=True, return_counts=True)


case("unique", all_of_unique, i64(3, 5, low=-3, high=4), slow=True)
case("unique/unsorted", all_of_unique, i32(20, low=-4, high=4), False, slow=True)
case("unique/distinct", flow.unique, f32(4, 5), slow=True)
case("unique/equal", all_of_unique, np.float64([0.0, -0.0, 0.0]), slow=True)
case("unique/one", all_of_unique, np.float32([2]), slow=True)
case(
    "unique/int64 counts",
    lambda x: flow.unique(x, return_counts=True, dtype=flow.int64),
    i32(9, low=0, high=3),
    slow=True,
)
NANS = np.float32([2, np.nan, 1, 2, np.nan])
case("unique/nan/unsorted", all_of_unique, NANS, False, slow=True)
case("unique/nan", flow.unique, NANS, expected=np.float32([1, 2, np.nan, np.nan]), slow=True)
for is_sorted in (True, False):
    inputs = i64("n", low=0, high=20), is_sorted
    case(f"unique/dynamic/{is_sorted}", all_of_unique, *inputs, sizes=LENGTHS, slow=True)


def bincount(*args):
    return flow.bincount(*args)


def one_hot(x):
    return F.one_hot(x)


case("bincount", bincount, i64(20, low=0, high=6))
case("bincount/weights", bincount, i32(20, low=0, high=6), f64(20), slow=True)
case(
    "bincount/minlength",
    lambda x, w: (flow.bincount(x, minlength=3), flow.bincount(x, w, 9)),
    *(i64("n", low=0, high=6), f32("n")),
    sizes=LENGTHS[:3],
    slow=True,
)
case(
    "bincount/confusion matrix",
    lambda a, b: flow.bincount(a * 3 + b, minlength=9).reshape(3, 3),
    *[i64(20, low=0, high=3)] * 2,
    slow=True,
)
case("bincount/negative", bincount, np.int64([1, -1]), raises="not negative", slow=True)
case("bincount/floats", bincount, f32(3), raises="needs integers", slow=True)

case("one_hot", one_hot, i64(2, 3, low=0, high=5), slow=True)
case(
    "one_hot/dynamic",
    lambda x: F.one_hot(x, on_value=0.9, off_value=0.1),
    i64("n", low=0, high=30),
    sizes=LENGTHS[:3],
    slow=True,
)
case("one_hot/negative", one_hot, np.int64([2, -1]), raises="out of range", slow=True)

case(
    "repeat_interleave",
    lambda x, order, k: x.repeat_interleave((number(k) - order).clamp(min=0), dim=-1),
    *(f32(2, 4), ranks(4), K),
    sizes=counts(3, 0, 1, 9),
    slow=True,
)
case(
    "repeat_interleave/dynamic",
    lambda x, n: flow.repeat_interleave(x, n, 0),
    *(f32("n", 2), i64("n", low=1, high=4)),
    sizes=LENGTHS[:3],
    slow=True,
)
REPEATS = flow.tensor([2, 0, 3])
case(
    "repeat_interleave/constant",
    lambda x: x.repeat_interleave(REPEATS, 0) + flow.ones(5),
    f32(3),
    slow=True,
)
case(
    "repeat_interleave/negative",
    flow.Tensor.repeat_interleave,
    *(f32(2), np.int64([3, -1]), 0),
    raises="must not be negative",
    slow=True,
)
