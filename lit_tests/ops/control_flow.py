# ofi.cond, ofi.while_loop and ofi.scan. In eager they are plain Python.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import boolean, case, f32, i64, seeded

YES, NO = np.array(True), np.array(False)
N = [{"n": 5}, {"n": 1}, {"n": 0}, {"n": 33}]
first, second = seeded(nn.Linear(4, 4)), seeded(nn.Sequential(nn.Linear(4, 4), nn.Tanh()))

for name, flag in (("true", YES), ("false", NO)):
    case(f"cond/{name}", lambda p, x: ofi.cond(p, flow.sin, flow.cos, x), flag, f32(3), ops="cond")
    case(f"cond/layers/{name}", lambda p, x: ofi.cond(p, first, second, x), flag, f32(3, 4))
    case(
        f"cond/closure/{name}",
        lambda p, x, y: ofi.cond(
            p, lambda: {"a": x + y, "b": [1.5]}, lambda: {"a": x, "b": [y.sum()]}
        ),
        *(flag, f32(2, 3), f32(3)),
    )
    case(
        f"cond/other sizes/{name}",
        lambda p, x: ofi.cond(p, lambda y: y[:2], lambda y: flow.cat([y, y]), x).softmax(0),
        *(flag, f32(5, 2)),
    )
    case(
        f"cond/nested/{name}",
        lambda p, x: ofi.cond(
            p, lambda y: ofi.cond(y.sum() > 0, flow.exp, flow.neg, y), lambda y: y * x.shape[0], x
        ),
        *(flag, f32("n", 2)),
        sizes=N,
    )
case("cond/float predicate", lambda x: ofi.cond(x[:1], flow.abs, flow.neg, x), f32(3))
case(
    "cond/an untaken branch may fail",
    lambda i, x: ofi.cond(i.max() < 4, lambda: x[i], lambda: x[:2]),
    *(np.array([1, 9]), f32(4)),
)
case(
    "cond/an untaken branch needs no size",
    lambda p, x: ofi.cond(p, lambda: x.reshape(-1, 4).sum(1).sum(), x.sum),
    *(NO, f32("n")),
    sizes=[{"n": 8}, {"n": 7}],
)


def collatz(n):
    def step(n, count):
        return flow.where(n % 2 == 0, flow.floor_divide(n, 2), 3 * n + 1), count + 1

    return ofi.while_loop(lambda n, _: n != 1, step, n, 0)


for start in (1, 27):
    case(f"while/collatz from {start}", collatz, np.array(start), ops="while")
case(
    "while/newton",
    lambda a: ofi.while_loop(
        lambda x: (x * x - a).abs().sum() > 1e-3, lambda x: ((x + a / x) / 2,), a
    ),
    f32("n", low=1, high=4),
    sizes=N,
)
case(
    "while/layer",
    lambda x, n: ofi.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, second(y)), 0, x),
    *(f32(3, 4), np.array(5)),
)
case(
    "while/swap",
    lambda a, b: (*ofi.while_loop(lambda i, *_: i < 3, lambda i, a, b: (i + 1, b, a), 0, a, b), a),
    *(f32(3), f32(3)),
)


def fill_rows(x):
    def step(i, rows):
        rows = rows.clone()
        rows[i] = rows[i - 1] + x
        return i + 1, rows

    return ofi.while_loop(lambda i, _: i < 5, step, 1, flow.zeros(5, 3))


case("while/writes a copy", fill_rows, f32(3))
case(
    "while/cond inside",
    lambda x: ofi.while_loop(
        lambda i, _: i < 6, lambda i, y: (i + 1, ofi.cond(i % 2 == 0, flow.sin, flow.exp, y)), 0, x
    ),
    f32(4),
)

case("scan/sum", lambda x: ofi.scan(lambda c, x: (c + x, c * x), x.sum(0), x), f32("n", 3), sizes=N)
case("scan/static", lambda x: ofi.scan(lambda c, x: (c + x, c), 0.0, x), f32(6), ops="scan")
case("scan/one step", lambda x: ofi.scan(lambda c, x: (c + x, c), x[0], x), f32(1, 2))
case("scan/no rows", lambda x: ofi.scan(lambda c, x: (c + x, c), flow.ones(2), x), f32(0, 2))
case(
    "cond/a static size on one side",
    lambda x: ofi.cond(
        x.sum() > 999,
        lambda y: y.reshape(9, 2).flip(0).sum(0),
        lambda y: y.flip(0).sum(0),
        ofi.cond(x.sum() > 998, lambda: flow.ones(9, 2) * x[0], lambda: x * 3),
    ),
    f32("n", 2),
    sizes=[{"n": 3}, {"n": 70}],
)
case(
    "scan/carries a constant",
    lambda x: (
        ofi.scan(
            lambda h, row: ((flow.zeros(4), h[0] * row + h[1]), None), (flow.zeros(4), x[1]), x
        )[0][1]
        + flow.arange(4.0).cumsum(0)
    ),
    f32("n", 4),
    sizes=[{"n": 5}, {"n": 3}],
)
case("scan/no y", lambda x: ofi.scan(lambda c, x: (c * 2 + x, None), 0, x), i64(9, low=0, high=2))
case("scan/no carry", lambda x: ofi.scan(lambda _, x: (None, first(x)), None, x), f32(3, 2, 4))
case(
    "scan/trees",
    lambda a, b: ofi.scan(
        lambda c, x: ({"h": second(c["h"] + x[0])}, (c["h"], x[1])), {"h": a.sum(0)}, (a, b)
    ),
    *(f32("n", "m", 4), boolean("n")),
    sizes=[{"n": 4, "m": 2}, {"n": 1, "m": 7}, {"n": 0, "m": 3}],
)
case(
    "scan/nested",
    lambda x: ofi.scan(lambda c, row: ofi.scan(lambda c, e: (c / 2 + e, c), c, row), 0.0, x),
    f32("n", "m"),
    sizes=[{"n": 3, "m": 4}, {"n": 1, "m": 9}],
)
case(
    "scan/while inside",
    lambda x: ofi.scan(lambda c, n: (c + collatz(n)[1], c), 0, x),
    i64(5, low=1, high=30),
)


def counts_its_steps(x):
    steps = []
    return ofi.scan(lambda c, e: (steps.append(1) or c + len(steps), None), 0.0, x)


def draws_from_an_iterator(x):
    factors = iter([1, 2, 3])
    return ofi.scan(lambda c, e: (c + e * next(factors), None), 0.0, x)


def loop(body, keep_going=lambda x: x.sum() < 9):
    return lambda x: ofi.while_loop(keep_going, body, x)


for name, program, message in [
    ("python state", counts_its_steps, "changes 'steps', but its Python runs only once"),
    ("iterator", draws_from_an_iterator, "changes 'factors'"),
    (
        "grows",
        loop(lambda x: (flow.cat([x, x]),)),
        r"carries \(3xf32,\), but its body gives \(6xf32,\)",
    ),
    ("no tuple", loop(lambda x: x + 1), "must return a tuple"),
    ("writes outside", loop(lambda x: (x.add_(1),)), "changes a tensor from outside its branch"),
    ("if inside", loop(lambda x: (x + 1 if x[0] > 0 else x + 2,)), "use ofi.cond there"),
    ("many elements", loop(lambda x: (x + 1,), lambda x: x < 9), "needs one element"),
    ("dtypes", lambda x: ofi.cond(x[0], flow.abs, flow.isnan, x), "not 3xf32 and 3xi1"),
    ("lengths", lambda x: ofi.scan(lambda c, e: (c, None), x, (x, x[1:])), "one length"),
]:
    case(f"refused/{name}", program, f32(3), raises=message)


def carries_what_a_branch_gave(x):
    y = ofi.cond(x[0] > 0, lambda z: z[:2] + 1, lambda z: z + 2, x)
    return ofi.while_loop(lambda a, b: b.sum() < 9, lambda a, b: (y, a.abs() + 9), y, y)[1]


case("while/a size from a branch", carries_what_a_branch_gave, f32(4))
case(
    "cond/either result",
    lambda p, x: ofi.cond(p, lambda y: (y, flow.zeros(4)), lambda y: (flow.zeros(4), y), x),
    *(NO, f32(4)),
)
