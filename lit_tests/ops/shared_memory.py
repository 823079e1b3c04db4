# An update must not show in any other tensor, though IREE may keep the two in one buffer.
# REQUIRES: oneflow
# RUN: %differential %s
import itertools

import numpy as np
import oneflow as flow

import oneflow_iree as ofi
from oneflow_iree.testing import case, f32

WEIGHT = flow.tensor(np.arange(64, dtype=np.float32).reshape(4, 16))
YES, TWICE = np.array(True), np.array(2)

SOURCES = {
    "input": lambda x: x,
    "weight": lambda _: WEIGHT,
    "sum": lambda x: x + 1,
    "zeros": lambda _: flow.zeros(4, 16),
    "product": lambda x: x[:, :4] @ x,
}
UPDATES = {
    "scatter": lambda t, row: flow.scatter_add(t, 0, flow.ones(1, 16, dtype=flow.int64), row),
    "slice": lambda t, row: flow._C.slice_update(t, row, [1, 0], [2, 16], [1, 1], inplace=False),
}


def loop(count, body, *starts):
    return ofi.while_loop(lambda i, *_: i < count, lambda i, *x: (i + 1, *body(*x)), 0, *starts)[1:]


def through_branch(t, flag):
    return ofi.cond(flag, lambda t: t, lambda t: -t, t)


def beside_its_row(t, update, flag, count):
    return t[1], update(t)


def beside_a_scan(t, update, flag, count):
    sums = t.cumsum(0)
    return update(t), sums


def in_a_branch(t, update, flag, count):
    return t, ofi.cond(flag, update, lambda t: t, t)


def in_a_branch_then_read(t, update, flag, count):
    return ofi.cond(flag, update, lambda t: t, t) - t


def of_what_a_branch_gives(t, update, flag, count):
    return update(through_branch(t, flag)), t


def beside_what_a_branch_gives(t, update, flag, count):
    same = through_branch(t, flag)
    return update(t), same


def of_one_of_two_results(t, update, flag, count):
    first, second = ofi.cond(flag, lambda t: (y := t * 2, y), lambda t: (t, -t), t)
    return update(first), second


def of_what_a_loop_only_reads(t, update, flag, count):
    return loop(count, lambda total: [total + update(t) + t], t * 2)


def of_what_a_loop_takes_from_outside(t, update, flag, count):
    return *loop(count + 1, lambda a, b: (t, update(a) + b), t * 2, t * 3), t


def of_what_a_loop_carries_twice(t, update, flag, count):
    return loop(count, lambda a, b: (y := update(a) + b, y), t, t * 3)


def of_what_a_loop_carries_with_its_row(t, update, flag, count):
    return loop(count, lambda a, b: (y := update(update(a) * 2) + b, y[1]), t, t[1])


def of_what_a_loop_keeps_too(t, update, flag, count):
    return loop(count, lambda a, _: (update(a), a), t, t * 3)


def in_the_test_of_a_loop(t, update, flag, count):
    return ofi.while_loop(
        lambda i, a: (i < count) & (update(a).sum() < 1e9), lambda i, a: (i + 1, a * 2), 0, t
    )


def of_what_a_scan_only_reads(t, update, flag, count):
    return ofi.scan(lambda total, row: (total + update(t) + t, row), t * 2, t)


def of_a_scanned_row(t, update, flag, count):
    rows = flow.stack([t, t * 2])
    return ofi.scan(lambda total, row: (total + update(row), ()), t, rows)[0], rows


def of_what_a_scan_carries_and_gives(t, update, flag, count):
    return ofi.scan(lambda a, _: (update(a), a), t, t)


PLACES = (
    beside_its_row,
    beside_a_scan,
    in_a_branch,
    in_a_branch_then_read,
    of_what_a_branch_gives,
    beside_what_a_branch_gives,
    of_one_of_two_results,
    of_what_a_loop_only_reads,
    of_what_a_loop_takes_from_outside,
    of_what_a_loop_carries_twice,
    of_what_a_loop_carries_with_its_row,
    of_what_a_loop_keeps_too,
    in_the_test_of_a_loop,
    of_what_a_scan_only_reads,
    of_a_scanned_row,
    of_what_a_scan_carries_and_gives,
)


def declare(place, source, kind, slow):
    def program(x, row, flag, count):
        return place(SOURCES[source](x), lambda t: UPDATES[kind](t, row), flag, count)

    name = f"{place.__name__}/{kind}/{source}"
    case(name, program, f32(4, 16), f32(1, 16), YES, TWICE, slow=slow)


# Each place meets both updates and three sources, in turn.
sources, kinds = itertools.cycle(SOURCES), itertools.cycle(UPDATES)
for place, is_slow in itertools.product(PLACES, (False, True, True)):
    declare(place, next(sources), next(kinds), is_slow)

for kind, update in UPDATES.items():
    # IREE merges equal tensors, so two that we made apart may share a buffer too.
    case(
        f"equal_zeros/{kind}",
        lambda row, flag, update=update: (
            through_branch(flow.zeros(4, 16), flag),
            update(flow.zeros(4, 16), row),
            update(flow.zeros(4, 16).abs(), -row),
            update(flow.zeros(4, 16).relu(), row * 2),
        ),
        *(f32(1, 16), YES),
    )

case(
    "dynamic",
    lambda x, row, flag: in_a_branch(x + 1, lambda t: UPDATES["scatter"](t, row), flag, 0),
    *(f32("n", 16), f32(1, 16), YES),
    sizes=[{"n": 4}, {"n": 9}],
)


class Swap(flow.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", flow.tensor(np.arange(85, dtype=np.float32).reshape(5, 17)))

    def forward(self, x):
        old = self.rows[2].clone()
        self.rows[2] = x * (x > 0).sum()
        return old


class Total(flow.nn.Module):
    """Large enough for the kernel that overwrites it."""

    def __init__(self):
        super().__init__()
        self.register_buffer("total", flow.ones(160, 128))

    def forward(self, x, flag):
        old = through_branch(self.total, flag)
        return old, self.total.add_(x).clone()


def shifted(x):
    y = x + 1
    for row in range(1, 4):
        y[row] += y[row - 1].tanh()
    return y


case("old_row_of_a_state", Swap(), f32(17))
case("old_value_of_a_state", Total(), f32(160, 128), YES)
case("each_row_from_the_last", shifted, f32(4, 16))
