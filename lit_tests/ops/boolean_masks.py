# Reading and assigning through masks. Most cases select several elements, none, one and all.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
from oneflow import nn
from varying import K, counts, ranks, with_mask

import oneflow_iree as ofi
from oneflow_iree.testing import boolean, case, f32, i64, seeded

linear = seeded(nn.Linear(4, 3))
MIXED = np.array([True, False, True, True, False])
ROWS = [{"n": 9, "k": 5}, {"n": 6, "k": 0}, {"n": 1, "k": 10}, {"n": 40, "k": 10}, {"n": 0, "k": 3}]


def static(name, program, x, mask_shape, *others, slow=True):
    inputs, sizes = (x, ranks(*mask_shape), K, *others), counts(3, 0, 1, np.prod(mask_shape))
    case(name, with_mask(program), *inputs, sizes=sizes, slow=slow)


def dynamic(name, program, x, mask_shape, slow=True):
    order = i64(*mask_shape, low=0, high=10)
    case(f"dynamic/{name}", with_mask(program), x, order, K, sizes=ROWS, slow=slow)


def assigning(key, value):
    def program(x, m, *others):
        y = x.clone()
        y[key(m)] = value(x, m, *others)
        return y

    return program


def pick(x, m):
    return x[m]


static("read/elements", pick, f32(4, 5), (4, 5), slow=False)
static("read/rows", pick, f32(5, 2, 3), (5,))
static("read/middle", lambda x, m: (x[:, m], x[1:, m, None, ::2], x[1, m]), f32(2, 3, 2, 4), (3, 2))
static("read/last", lambda x, m: x[..., m], i64(2, 3, 5), (5,))
static("read/bytes", lambda x, m: x[m.to(flow.uint8) * 3], boolean(5), (5,))
static("read/two masks", lambda x, m: (x[m, m], x[m, :, m.flip(0)]), f32(5, 5, 5), (5,))
static("read/beside a column", lambda x, m, i: x[m, i], f32(5, 4), (5,), np.int64([[3], [-1]]))
static("read/beside a scalar", lambda x, m, i: x[i, :, m], f32(3, 2, 5), (5,), np.array(-1))
dynamic("read/elements", pick, f32("n", 3), ("n", 3))
dynamic("read/columns", lambda x, m: x[:, m], f32(3, "n"), ("n",))
for flag in (True, False):
    case(f"read/no axes/{flag}", lambda x, m: x[:, m], f32(2, 3), np.array(flag), slow=True)
case("read/empty", pick, f32(0, 3), boolean(0), slow=True)

WEIGHT = flow.tensor([*MIXED.tolist(), True])
case(
    "constant",
    lambda x: linear(x[:, WEIGHT] + x[:, WEIGHT.numpy()] * x[:, WEIGHT.tolist()]),
    f32(2, 6),
    ops="gather",
    slow=True,
)


def marked(x, index):
    mask = flow.tensor([False, False, True])
    mask[index] = True
    return x[mask]


case("constant/written", marked, f32(3, 2), np.int64([0]), slow=True)


def beside(x, m, i):
    return x[m, i]


case("indices", beside, f32(5, 4), MIXED, np.int64([3, 0, -1]), slow=True)
case("indices/one", beside, f32(5, 4), ranks(5) == 2, np.int64([3, 0, -1]), slow=True)
case("indices/fewer", beside, f32(5, 4), MIXED, np.int64([3, 0]), raises="as many", slow=True)
case("other shape", pick, f32(4, 3), MIXED, raises="mask must have the sizes", slow=True)

WRITES = {
    "number": assigning(lambda m: m, lambda x, m: 2.5),
    "row": assigning(lambda m: m, lambda x, m: x.sum(0)),
    "function": assigning(lambda m: m, lambda x, m: x[m].exp()),
    "column": assigning(lambda m: (m, 1), lambda x, m: x[m, 2] * 2),
    "part": assigning(lambda m: (m, slice(1, 3)), lambda x, m: x[m][:, :1]),
}
for name, program in WRITES.items():
    static(f"write/{name}", program, f32(5, 4), (5,), slow=True)
for name in ("number", "function"):
    dynamic(f"write/{name}", WRITES[name], f32("n", 4), ("n",))
static(
    "write/last axes",
    assigning(lambda m: (..., m), lambda x, m: -x[0][m]),
    *(f32(2, 3, 4), (3, 4)),
)
static(
    "write/two masks",
    assigning(lambda m: (m, m.flip(0)), lambda x, m: x[m, 0]),
    *(f32(5, 5), (5,)),
)


def increment(x, m):
    y = x.clone()
    row = y[1]
    y[m] += 1
    x[m] *= 2
    return y, row


static("write/in place", increment, f32(3, 4), (3, 4))

given = assigning(lambda m: m, lambda x, m, values: values)
case("write/given", given, f32(5, 2), MIXED, f32(3, 2), slow=True)
case("write/given/one row", given, f32(5, 2), MIXED, f32(1, 2), slow=True)
case(
    "write/given/too few", given, f32(5, 2), MIXED, f32(2, 2), raises="one value to each", slow=True
)
case("write/given/too many", given, f32(5, 2), MIXED, f32(4, 2), raises="one value to", slow=True)
paired = assigning(lambda m: (m, [0, 1, 1]), lambda x, m, values: values)
case("write/given/indices", paired, f32(5, 2), MIXED, f32(3), slow=True)


def unless_empty(x, m):
    kept = x[m]
    return x.sum(0) if len(kept) == 0 else kept.mean(0)


def padded(x, m):
    kept, out = x[m], flow.zeros_like(x)
    out[: len(kept)] = kept
    return out


def best(x, m):
    scores = x[m][:, 0]
    return tuple(flow.topk(scores, min(2, len(scores))))


def in_a_loop(x, m):
    def body(i, total):
        return i + 1, total + x[m & (x[:, 0] > i * 0.2 - 0.5)].sum(0)

    return ofi.while_loop(lambda i, _: i < 3, body, 0, flow.zeros(4))[1]


THEN = {
    "unless empty": unless_empty,
    "padded": padded,
    "reshaped": lambda x, m: flow.cat([x[m].reshape(-1, 2), x[~m].reshape(-1, 2)]),
    "linear": lambda x, m: linear(x[m]).relu().softmax(1),
    # Eager crashes if it sorts an axis without elements.
    "sorted": lambda x, m: tuple(flow.sort(x[m], dim=0)) if len(x[m]) else (x[m], x[m].int()),
    "best": best,
    "counted": lambda x, m: x[m] * x[: m.sum()] / flow.arange(1, m.sum() + 1)[:, None],
    "again": lambda x, m: x[m][x[m][:, 0] > 0],
    "in a branch": lambda x, m: ofi.cond(m.sum() > 1, lambda: x[m] * 2, lambda: x[~m]) + 1,
    "in a loop": in_a_loop,
}
for name, program in THEN.items():
    static(f"then/{name}", program, f32(5, 4), (5,))
    dynamic(f"then/{name}", program, f32("n", 4), ("n",))
case("then/fixed", lambda x, m: x[m][flow.arange(3)] + flow.ones(3), f32(5), MIXED, slow=True)
case("then/not fixed", lambda x, m: x[m].reshape(3, 1), f32(5), MIXED, raises="made-up", slow=True)
