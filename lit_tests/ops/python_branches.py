# Python's own `if` and `assert`, on tensors and on dynamic sizes. Each side is traced.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import case, f32, seeded

POSITIVE, MIXED, NEGATIVE = np.float32([1, 2, 3]), np.float32([-4, 2, 3]), np.float32([-1, -2, -3])
first, second = seeded(nn.Linear(3, 3)), seeded(nn.Sequential(nn.Linear(3, 3), nn.Tanh()))


def two_in_a_row(x):
    x = first(x) if x.min() > 0 else second(x)
    if x.sum() > 0:
        x = x * flow.tensor([1.0, 2.0, 3.0])
    return first(x).relu() + flow.tensor([3.0, 2.0, 1.0])


def early_exit(x):
    for step in range(4):
        if x.max() > 4:
            return x * step
        x = x + 1
    return -x


def asks_twice(x):
    if x.sum() > 0:
        y = x * 2
    return y.exp() if x.sum() > 0 else x


def writes_on_one_side(x):
    y = x + 1
    if x[0] < 0 and not x[1] < 0:
        y[1:] *= 3
    return y


PROGRAMS = {
    "two in a row": two_in_a_row,
    "early exit": early_exit,
    "asks twice": asks_twice,
    "writes on one side": writes_on_one_side,
    "other sizes": lambda x: (x[:1] if x[0] > 0 else flow.cat([x, x])).cumsum(0),
    "nothing on one side": lambda x: x[:0] if (x < 0).all() else x,
}
PROGRAMS["changes its input"] = lambda x: x.mul_(-1).sum() if x.sum() < 0 else x.sum()
for name, program in PROGRAMS.items():
    for kind, x in (("positive", POSITIVE), ("mixed", MIXED), ("negative", NEGATIVE)):
        case(f"{name}/{kind}", program, x, ops="cond", slow=kind == "positive")


def checked(x):
    assert x.max() > 0, "it has no positive element"
    if x.min() < 0:
        raise ValueError("it has a negative element")
    return x.log()


case("assert/holds", checked, POSITIVE, ops="require")
case("assert/fails", checked, NEGATIVE, raises="raises AssertionError: it has no positive element")
case("raise", checked, MIXED, raises="raises ValueError: it has a negative element")


def sizes(*values):
    return [{"n": value} for value in values]


def by_size_and_value(x):
    if x.shape[0] > 4:
        return x[:4].sum(0) if x.sum() > 0 else x[-1]
    return x.sum(0) * 2 if x.shape[0] % 2 else x.sum(0)


def empty_is_special(x):
    return flow.full((2,), 7.0) if len(x) == 0 else x.max(0)[0]


X = f32("n", 2)
case("size/one", lambda x: x * 2 if len(x) == 1 else x - x.mean(0), X, sizes=sizes(8, 1, 2))
case("size/example is one", lambda x: x * 2 if len(x) == 1 else x.flip(0), X, sizes=sizes(1, 6))
case("size/and value", by_size_and_value, X, sizes=sizes(8, 9, 11, 5, 4, 3, 1))
case("size/zero", empty_is_special, X, sizes=sizes(3, 0, 1))
case("size/cut", lambda x: x[:16].softmax(0), X, sizes=sizes(5, 16, 17, 40, 0))
case("size/cut from the end", lambda x: x[-4:] * 2, X, sizes=sizes(9, 4, 3))
case("size/min", lambda x: x[: min(len(x), 6)].sum(0) / min(len(x), 6), X, sizes=sizes(9, 6, 2))
case("size/squeeze", lambda x: x.squeeze().reshape(-1), X, sizes=sizes(3, 1))
case(
    "size/other ranks stay a guard",
    lambda x: x.squeeze(),
    X,
    sizes=sizes(3, 1),
    raises="needs n != 1",
    expected=lambda x: x,
)


def with_equal_constants(x):
    y = x * flow.tensor(3.0) + flow.tensor(3.0)
    if y.min() > 0:
        y[1:] = 3
    return y


case("equal constants/taken", with_equal_constants, POSITIVE)
case("equal constants/not taken", with_equal_constants, MIXED, slow=True)


def until_small(x):
    while x.max() > 1:
        x = x / 2
    return x


def fails_either_way(x):
    raise ValueError("yes" if x.sum() > 0 else "no")


for name, program, message in [
    ("while", until_small, "over 16 paths; use ofi.cond or ofi.while_loop"),
    (
        "ranks",
        lambda x: x if x[0] else x.sum(),
        "one side of this branch gives 3xf32, and the other f32",
    ),
    ("constants", lambda x: (x, "yes" if x[0] else "no"), "different Python values"),
    ("many elements", lambda x: x if x > 0 else -x, "needs one element"),
    ("fails either way", fails_either_way, "on each of its paths the program raises ValueError"),
]:
    case(f"refused/{name}", program, MIXED, raises=message)
