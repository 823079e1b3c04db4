"""Programs that overwrite a large state, each with the ops that its tuned IR must have, or lack."""

import math

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from decoding_cases import Holds

from oneflow_iree.testing import boolean, f32, i64

CASES = {}
SHAPE = (131, 133)
"""Enough to be overwritten, and no whole number of vectors."""


def random(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def add(name, ops, forward, *inputs, **options):
    """Three calls, so that each finds what the one before it has left."""

    def detached(self, *given):
        """A gradient case has no state to overwrite, so it would check nothing here."""
        results = forward(self, *(x.detach() for x in given))
        return [x.detach() for x in (results if isinstance(results, tuple) else [results])]

    program = Holds(detached, a=random(*SHAPE), b=abs(random(*SHAPE)), count=np.zeros((), np.int64))
    CASES[name] = (ops.split(), program, inputs, {"sizes": [{}] * 3} | options)


def moments(self, g, rate):
    self.count += 1
    self.b.copy_(self.b * 0.9 + g.clamp(-1, 1).square() * 0.1)
    self.a -= flow.where(rate > 0, g / (self.b.sqrt() + 0.1) * rate, -self.a.abs() * 0.5)
    return self.count


def reads_the_old_value_late(self, x):
    old = self.a.clone()
    self.a += x
    return self.a @ x.T @ old, old.sum(0), old[3:5], old


def reads_in_kernels(self, x, ids):
    y = (x @ self.a.T).tanh() @ self.a
    rows = F.embedding(ids, self.a)
    self.a -= y * 0.01
    return rows


def swaps(self, x):
    a, b = self.a.clone(), self.b.clone()
    self.a.copy_(b + x)
    self.b.copy_(a - x)
    return self.a


def reads_transposed(self, x):
    self.a += self.a.T.reshape(SHAPE) * x
    return x.sum()


def checks_the_new_value(self, x):
    self.a *= x.tanh()
    return x[(self.a[:, 0].abs() > 1).long()]


def accumulates(self, g):
    self.count += 1
    self.b += g
    if self.count % 2 == 0:
        self.a.copy_(self.a - self.b * 0.1)
        self.b.zero_()
    return self.count


def trains(self, x, rows):
    """The layers on `rows` are static, so their tensors lie in the arena."""
    hidden = ((rows @ self.a.T).softmax(1) @ self.a).tanh()
    y = (x @ self.a.T).tanh()
    self.a -= (y.T @ x + (hidden @ self.a.T).T @ rows * 0.01) * 0.001
    self.b[: x.shape[0] % 3 + 1] = 1
    return y


add("state/moments", "overwrite_state", moments, f32(*SHAPE), f32())
add("state/read_late", "overwrite_state", reads_the_old_value_late, f32(*SHAPE))
add("state/read_in_kernels", "table_rows", reads_in_kernels, f32(*SHAPE), i64(40, low=0, high=131))
add("state/accumulated", "overwrite_state -cond", accumulates, f32(*SHAPE))
add(
    "state/dynamic",
    "overwrite_state",
    trains,
    *(f32("n", 133), f32(1500, 133)),
    sizes=[{"n": 5}, {"n": 300}, {"n": 1}],
)
add("state/swapped", "overwrite_state", swaps, f32(*SHAPE))
add("state/read_transposed", "overwrite_state", reads_transposed, f32(*SHAPE))
add("state/checked", "overwrite_state", checks_the_new_value, f32(*SHAPE))


def add_rows(name, function, *inputs, ops="fused_rows", **options):
    def forward(self, *given):
        self.a *= 0.5
        return function(*given)

    add(f"rows/{name}", ops, forward, *inputs, sizes=[{}], **options)


def with_gradients(function):
    def both(g, *inputs):
        y = function(*(x.requires_grad_() if x.is_floating_point() else x for x in inputs))
        return y, *flow.autograd.grad(y, [x for x in inputs if x.is_floating_point()], g)

    return both


def special():
    x = random(40, 133)
    x[0, 5], x[1, 132], x[2, 0], x[3], x[4] = math.nan, math.inf, -math.inf, 7, x[4] - 200
    return x


def with_nans(x):
    """Eager's maximum passes over a NaN."""
    with np.errstate(invalid="ignore"):
        weights = np.exp(x - x.max(1, keepdims=True))
        return [weights / weights.sum(1, keepdims=True), x.max(1), x.sum(0)]


def activations(x, y):
    chain = F.hardtanh(F.leaky_relu(F.gelu(x) + y, 0.3), -0.5, 2.0).sigmoid().log()
    return flow.maximum(chain, x.erf()), flow.logical_or(x > y, flow.logical_not(x < y * 2))


ROWS = f32(3, 17, 133)
add_rows(
    "layer_norm",
    with_gradients(lambda x, scale, shift: F.layer_norm(x, (133,), scale, shift)),
    *(ROWS, ROWS, f32(133), f32(133)),
    ops="fused_rows -var",
)
add_rows(
    "softmax",
    with_gradients(lambda x, bias, hidden: (x * 0.3 + bias).masked_fill(hidden, -1e9).softmax(-1)),
    *(f32(2, 3, 21, 37), f32(2, 3, 21, 37), f32(2, 1, 1, 37), boolean(21, 37)),
    ops="fused_rows -softmax -masked_softmax",
)
add_rows("not_finite", lambda x: (x.softmax(1), x.amax(1), x.sum(0)), special(), expected=with_nans)
add_rows("large_mean", lambda x: x.var(1), random(40, 133) + np.float32(1e4))
add_rows(
    "long", lambda x: (F.log_softmax(x, 1), (x * 0 + 0.1).sum(1), x.abs().sum()), f32(4, 50_001)
)
add_rows("many", lambda x: (x * 0 + 0.1).sum((0, 1)), f32(7, 10_001, 16))
add_rows("activations", activations, ROWS, f32(17, 1))
add_rows("column_sum_read", lambda x: (x - x.mean((0, 1))) * x.mean(2, keepdim=True), ROWS)
add_rows(
    "embedding",
    with_gradients(lambda table, ids: F.embedding(ids, table)),
    *(f32(5, 30, 37), f32(50, 37), i64(5, 30, low=0, high=50)),
    ops="table_rows sum_into_table",
)
