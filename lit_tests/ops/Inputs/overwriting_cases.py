"""Programs that overwrite a large state, each with the ops that its tuned IR must have, or lack."""

import math

import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from decoding_cases import Holds

import oneflow_iree as ofi
from oneflow_iree.testing import boolean, f32, f64, i64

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


def reads_both_in_one_op(self, x):
    angles = flow.atan2(self.a, self.b)
    self.a += x
    self.b -= x
    return angles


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


def fills_on_one_side(self, x):
    if x.sum() > 0:
        self.a.fill_(0.5)
        self.b.fill_(3)
    return self.a + self.b * x


def trains(self, x, rows):
    """The layers on `rows` are static, so their tensors lie in the arena."""
    hidden = ((rows @ self.a.T).softmax(1) @ self.a).tanh()
    y = (x @ self.a.T).tanh()
    self.a -= (y.T @ x + (hidden @ self.a.T).T @ rows * 0.01) * 0.001
    self.b[: x.shape[0] % 3 + 1] = 1
    return y


def keeps_one_value_twice(self, x):
    new = self.a * x
    self.a.copy_(new)
    self.b.copy_(new)
    return self.a + self.b


def reads_neither(self, x):
    self.a.copy_(y := x * 2)
    self.b.copy_(y.tanh() + x)
    return y.sum(0)


def adds_many_tensors(self, *terms):
    self.a += sum(terms)
    return terms[0]


def takes_many_steps(self, x):
    for _ in range(44):
        self.a.copy_((self.a * x).tanh() + x)
    return x


def adds_a_row(self, x):
    self.a.copy_(self.a * x[0] + x)
    self.b *= x[:, :1]
    return x


def uses_one_before_the_other_is_made(self, x):
    self.a += x
    self.b += self.a * (self.a @ x.T).tanh()[:, :1].expand(*SHAPE)
    return x


def divides_on_one_side(self, x, divisor):
    """The other calls must not divide by 0."""
    self.count += 1
    if divisor != 0:
        self.a += x * (self.count // divisor)
    return self.count


def counts_on_one_side(self, x):
    """`b` is the same on both sides."""
    self.b += x
    if x.sum() > 0:
        self.a.copy_(self.a + self.b)
        self.count.copy_(self.count + 2)
    return self.count


def checks_in_a_branch(self, x, ids):
    self.a += x
    return ofi.cond(x.sum() > 0, lambda: x[ids], lambda: -x[ids])


add("state/moments", "overwrite_state", moments, f32(*SHAPE), f32())
add("state/read_together", "overwrite_state", reads_both_in_one_op, f32(*SHAPE))
add("state/read_late", "overwrite_state", reads_the_old_value_late, f32(*SHAPE))
add("state/read_in_kernels", "table_rows", reads_in_kernels, f32(*SHAPE), i64(40, low=0, high=131))
add("state/filled", "-cond", fills_on_one_side, f32(*SHAPE, low=0, high=1))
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
add("state/kept_twice", "-overwrite_state", keeps_one_value_twice, f32(*SHAPE))
add("state/only_written", "overwrite_state", reads_neither, f32(*SHAPE))
add("state/many_operands", "-overwrite_state", adds_many_tensors, *[f32(*SHAPE)] * 33)
add("state/many_steps", "-overwrite_state", takes_many_steps, f32(*SHAPE, low=-0.5, high=0.5))
add("state/broadcast", "overwrite_state", adds_a_row, f32(*SHAPE))
add("state/used_between", "", uses_one_before_the_other_is_made, f32(*SHAPE, low=-0.1, high=0.1))
add("state/division_on_one_side", "cond", divides_on_one_side, f32(*SHAPE), np.zeros((), np.int64))
add("state/counted_on_one_side", "-cond", counts_on_one_side, f32(*SHAPE))
add(
    "state/checked_in_a_branch",
    "overwrite_state",
    checks_in_a_branch,
    f32(*SHAPE),
    i64(3, low=0, high=131),
)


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
add_rows("bias_gelu", lambda x, bias: F.gelu(x + bias).sum((0, 1)), ROWS, f32(133))
add_rows("two_widths", lambda x, y: (x * (peak := x.amax(2, True)), y - peak), ROWS, f32(3, 17, 90))
add_rows("many_results", lambda x: tuple(x * float(i) for i in range(2, 36)), ROWS)
add_rows(
    "other_reductions",
    lambda x: (x.amin(2), (x * 0.01 + 1).prod(2), x.amax((0, 1)), x.var(1)),
    ROWS,
    ops="",
)
add_rows("integers", lambda x: (x.sum(2), x.sum((0, 1))), i64(3, 17, 133), ops="-fused_rows")
add_rows("narrow", lambda x: (x * x).sum(1), f32(2000, 3), ops="-fused_rows")
add_rows("few", lambda x: (x * x).sum(0), f32(3, 2000), ops="-fused_rows")
add_rows("dropout", lambda x: F.dropout(x, 0.3, True), ROWS, ops="vector_random_mask")
for name, table in {
    "small": f32(50, 37),
    "narrow": f32(5000, 3),
    "float64": f64(500, 37),
    "of_matrices": f32(50, 5, 37),
}.items():
    inputs = table, i64(7, low=0, high=50)
    add_rows(f"table/{name}", lambda x, ids: x.index_select(0, ids), *inputs, ops="-table_rows")


def used_again_late(make):
    """Many layers come between the two uses of what `make` gives."""

    def layers(x, row, weight):
        y = activation = make(x, row, weight)
        for _ in range(18):
            y = y @ weight
        return y + activation

    return layers


WIDE, TURN = f32(64, 64), np.linalg.qr(random(64, 64))[0]
for name, make in {
    "of_inputs": lambda x, row, _: (x * row.exp()).sigmoid().reshape(2, 32, 64).reshape(64, 64) * x,
    "of_a_layer": lambda x, _, weight: (x @ weight + x.T).erf(),
}.items():
    add_rows(f"recomputed/{name}", used_again_late(make), WIDE, f32(64), TURN, ops="")
