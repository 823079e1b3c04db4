# Buffers and inputs that a program changes in place. Each case is called several times.
# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
from oneflow import nn

import oneflow_iree as ofi
from oneflow_iree.testing import case, f32

THRICE = [{}] * 3


class Keeps(nn.Module):
    def __init__(self, forward, **buffers):
        super().__init__()
        self.step = forward
        for name, value in buffers.items():
            self.register_buffer(name, flow.tensor(value))

    def forward(self, *inputs):
        return self.step(self, *inputs)


def average(m, x):
    m.count += 1
    m.mean.add_((x - m.mean) / m.count)
    return m.mean


def gives_the_old_value(m, x):
    old = m.mean.clone()
    m.mean.copy_(x)
    return old


def shifts(m, x):
    m.rows[1:] = m.rows[:-1].clone()
    m.rows[0] = x
    return m.rows


def reads_then_writes(m, x):
    old = m.rows[1] * 2
    m.rows[1] = x
    return old


def writes_a_copy(m, x):
    m.count += 1
    rows = m.rows.clone()
    rows[flow.tensor([0, 2])] += x
    return rows


def through_data(m, x):
    m.mean.data.mul_(0.5)
    m.mean.detach()[1:].add_(x[1:])
    return m.mean + m.mean.data


def python_reads_it(m, x):
    m.count += 1
    return x * m.count.item() if m.count > 1 else -x


def on_one_side(m, x):
    if x.sum() > 0:
        m.mean += x
    else:
        m.count += 1
    return m.mean * m.count


def at_its_position(m, x):
    m.rows[m.count] = x
    m.count += 1
    return m.rows.sum(0)


def in_a_loop(m, x):
    m.mean.copy_(ofi.scan(lambda c, row: (c / 2 + row + m.mean, None), x, m.rows)[0])
    return m.mean


def swaps(m, x):
    old = m.mean.clone()
    m.mean.copy_(m.rows[0] + x)
    m.rows[0] = old
    return m.mean - m.rows[0]


for step in (
    *(average, gives_the_old_value, shifts, reads_then_writes, writes_a_copy, through_data),
    *(python_reads_it, on_one_side, at_its_position, in_a_loop, swaps),
):
    rows = np.arange(12, dtype="f4").reshape(4, 3)
    module = Keeps(step, count=np.array(0), mean=np.float32([1, 2, 3]), rows=rows)
    case(
        step.__name__,
        module,
        f32(3),
        sizes=THRICE * 2 if step is on_one_side else THRICE,
        ops="update_state",
    )


def attends(m, new, mask):
    count, total = new.shape[0], mask.shape[0]
    m.keys[total - count : total] = new
    keys = m.keys[:total]
    return (new @ keys.t() + mask).softmax(-1) @ keys


case(
    "cache",
    Keeps(attends, keys=np.zeros((32, 4), "f4")),
    *(f32("new", 4), f32("total")),
    sizes=[
        {"new": 3, "total": 5},
        {"new": 1, "total": 6},
        {"new": 9, "total": 15},
        {"new": 2, "total": 32},
    ],
)

total = flow.zeros(3)
case("closure", lambda x: total.add_(x) * 2, f32(3), sizes=THRICE)

case("constructor", lambda x: x + flow.Tensor([1, 2, 3]), f32("n", 3), sizes=[{"n": 2}])
case("input", lambda x, y: x.mul_(y).sum(), f32(2, 3), f32(3))
case("input/relu", nn.ReLU(inplace=True), f32("n", 3), sizes=[{"n": 4}, {"n": 1}])
case("input/view", lambda x, y: y.t()[1:].add_(x[0, 0]) * 2, f32(2, 3), f32(2, 3))
case("input/both", lambda x, y: (x.add_(y), y.mul_(x)), f32(3), f32(3))

case(
    "refused/read by a constructor",
    Keeps(lambda m, x: flow.Tensor(m.mean.add_(x)), mean=np.float32([1, 2, 3])),
    f32(3),
    raises="data-dependent value",
)
view = Keeps(average, count=np.array(0), mean=np.float32([1, 2, 3]))
view.first = view.mean[:1]
case("refused/view", view, f32(3), raises="changes 'mean' in place, and keeps another view")
case(
    "refused/made in the call",
    lambda x: flow.from_numpy(np.ones(3, "f4")).add_(x),
    f32(3),
    raises="which is not the program's own",
)


def beside_nothing(m, x):
    m.none.mul_(2)
    m.rows[1:1] = x[:0]
    m.rows[-1] += x[0]
    return m.rows * 1


case(
    "empty buffer and part",
    Keeps(beside_nothing, none=np.zeros((0, 2), np.float32), rows=np.zeros((4, 3), np.float32)),
    f32(2, 3),
    sizes=THRICE,
    slow=True,
)
