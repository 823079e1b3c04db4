"""Programs with one tanh each, which a faulty toolchain gets wrong."""

import numpy as np
import oneflow as flow
from oneflow import nn

import oneflow_iree as ofi

X = np.random.default_rng(0).uniform(0.5, 2, (5, 3)).astype(np.float32)


def branch(x):
    y = x.abs() + 1
    return ofi.cond(y.sum() > 0, lambda z: flow.tanh(z.sin()) * 2, flow.cos, y).erf()


def python_branch(x):
    return (flow.tanh(x * 2) + 1 if x.max() > 0 else x.exp()).sin()


def loop(x):
    def step(i, y, other):
        return i + 1, flow.tanh(y + x).cos(), other.sin()

    return ofi.while_loop(lambda i, *_: i < 4, step, 0, x.abs(), x)[1:]


def late_step(x):
    def step(carry, row):
        index = carry[0] + 1
        y = ofi.cond(index == 4, flow.tanh, flow.sin, row + carry[1])
        return (index, y), y.exp()

    return ofi.scan(step, (0, x[0]), x)


def size_from_data(x):
    count = (x[:, 0] > 0).sum().item()
    return flow.tanh(x[: count - 1].sin()).cumsum(0)


class Keeps(nn.Module):
    """Its tanh reaches only the state, and is right in the first call."""

    def __init__(self):
        super().__init__()
        self.register_buffer("seen", flow.zeros(3))
        self.register_buffer("squashed", flow.zeros(3))

    def forward(self, x):
        self.squashed.copy_(flow.tanh(self.seen))
        self.seen.add_(x.mean(0))
        return x.sin() + self.seen


PROGRAMS = {x.__name__: x for x in (branch, python_branch, loop, late_step, size_from_data)}
PROGRAMS["state"] = Keeps()

# Each spoils the lowering of one op of control flow, and leaves what is inside it right.
SPOILT = {
    "branch": (
        "cond",
        r"(%[0-9a-z_]+) = scf.if (%[0-9a-z_]+)",
        r"%no = arith.constant false\n\1 = scf.if %no",
    ),
    "loop": (
        "while",
        r"scf.condition\(%[0-9a-z_]+\)",
        r"%no = arith.constant false\nscf.condition(%no)",
    ),
}
