# Slices and ranges whose bounds are tensors' values.
# REQUIRES: oneflow
# RUN: %differential %s
import itertools

import numpy as np
import oneflow as flow
from varying import K, counts, number

import oneflow_iree as ofi
from oneflow_iree.testing import case, f32, i64

PAIRS = [(1, 4), *itertools.product((-9, -2, 0, 3, 5, 8), repeat=2)]


def bounded(name, program, x, slow=True, lengths=({},)):
    """The program gets each pair of bounds."""
    sizes = [{"a": a + 10, "b": b + 10, **n} for n in lengths for a, b in PAIRS]

    def given(x, a, b):
        return program(x, number(a) - 10, number(b) - 10)

    case(name, given, x, i64("a"), i64("b"), sizes=sizes, slow=slow)


def filled(x, a, b):
    y = x.clone()
    y[a:b] = 7
    y[:b, 1] = -x[:b, 0]
    return y


def through_a_view(x, a, b):
    y = x.clone()
    part = y[a:b]
    y *= 2
    part[:, 0] += 1
    return y, part


SLICES = {
    "between": lambda x, a, b: x[a:b],
    "items": lambda x, a, b: (x[a.item() :], x[: int(b), None], x[1 : b.item()]),
    "both axes": lambda x, a, b: x[..., a:, :b] * 2,
    "step": lambda x, a, b: x[a:b:2],
    "window": lambda x, a, b: x[a : a + 2].sum(0),
    "beside indices": lambda x, a, b: x[a:b, [2, 0]],
    "filled": filled,
    "through a view": through_a_view,
}
for name, program in SLICES.items():
    bounded(f"slice/{name}", program, f32(5, 3), slow=name != "between")
for name in ("between", "filled", "through a view"):
    lengths = [{"n": 6}, {"n": 1}, {"n": 0}]
    bounded(f"slice/dynamic/{name}", SLICES[name], f32("n", 3), lengths=lengths)
bounded("slice/one row", SLICES["between"], f32(1, 3))


def placed(x, at, value):
    y = x.clone()
    y[at : at + 2] = value
    return y


def positions_added(x, table, at):
    end = at.item() + x.shape[0]
    return x + table[at:end] + flow.arange(at, end)[:, None]


case("window", positions_added, f32(3, 2), f32(9, 2), np.array(4), slow=True)
case(
    "window/dynamic",
    positions_added,
    *(f32("n", 2), f32(30, 2), np.array(4)),
    sizes=[{"n": 3}, {"n": 1}, {"n": 26}],
    slow=True,
)
case("window/cut", positions_added, f32(3, 2), f32(9, 2), np.array(7), raises="== 3", slow=True)
case("placed", placed, f32(5, 3), np.array(-4), f32(2, 3), slow=True)
case("placed/past the end", placed, f32(5), np.array(4), f32(2), raises="one value to", slow=True)
case("float bound", lambda x, a: x[a:], f32(5), f32(), raises="must be an integer", slow=True)


def row_doubled(x, k):
    y = x.clone()
    y[number(k).item() - 5].mul_(2)
    row = y[number(k) - 5]
    y[number(k) - 5] += 1
    row *= 3
    return y


case("index", row_doubled, f32(5, 2), K, sizes=counts(6, 0, 4, 5, 9), slow=True)
case("index/beside indices", lambda x, i: x[i, :, [1, 0]], f32(2, 3, 4), np.array(1), slow=True)


def many_rows(x, indices, is_written=False):
    y = x.clone()
    rows = [y[i] for i in indices]
    if is_written:
        rows[-1] += 1
    return flow.stack(rows), y[indices[0], None, ..., indices[1]], y[1, indices[2]], y


INDICES = np.int64([1, -1, 0, 2, -3, 1, 1, 0, 2])
case("index/many", many_rows, f32(3, 4, 5), INDICES, slow=True)
case("index/many/written", many_rows, f32(3, 4, 5), INDICES, True, raises="in-place", slow=True)
case("index/outside", lambda x, i: x[i.item()], f32(5), np.array(-6), raises="out of", slow=True)
case(
    "in a loop",
    lambda x, ends: ofi.scan(lambda a, b: (b, x[a:b].sum(0)), 0, ends)[1],
    *(f32(9, 2), np.int64([2, 2, 3, -1, 20])),
    slow=True,
)

RANGES = {
    "end": lambda n: flow.arange(n * 2) + flow.ones(n.item() * 2),
    "negative": lambda n: flow.arange(-n.item() - 4, end=abs(n.item() - 4) + 4),
    "backwards": lambda n: flow.arange(n, -n, -3, dtype=flow.int32),
    "floats": lambda n: flow.arange(n * -0.3, n * 0.7, 0.4),
    "float64": lambda n: flow.arange(n.double() / 4, dtype=flow.float64),
    "truncated": lambda n: flow.arange(n * -0.6, n * 0.6, dtype=flow.int64),
    "step": lambda n: flow.arange(1, 20, n + 1),
}
for name, program in RANGES.items():
    sizes = counts(5, 0, 1, 30)
    case(f"arange/{name}", lambda k, f=program: f(number(k)), K, sizes=sizes, slow=True)


def arange(*bounds):
    return flow.arange(*bounds)


for name, bounds in {"against its step": (3, 1, 1), "no step": (1, 3, 0)}.items():
    case(f"arange/{name}", arange, *map(np.array, bounds), raises="needs a step", slow=True)
