# REQUIRES: oneflow
# RUN: %differential %s
"""Eager gets the compiled model's masks here. `distributions.py` checks the masks."""

import numpy as np
import oneflow as flow
from flowvision.layers import DropPath
from oneflow import nn
from oneflow.nn.functional import dropout as imported_early

import oneflow_iree as ofi
from oneflow_iree.testing import boolean, case, f16, f32, f64, i64, seeded

F, C = nn.functional, flow._C
TWICE = [{}, {}]

mlp = nn.Sequential(nn.Linear(9, 33), nn.Dropout(0.1), nn.Linear(33, 4), nn.Dropout(0.5))
case("module", seeded(mlp).train(), f32(5, 9), sizes=TWICE, ops="random_mask update_state")
case(
    "any_size",
    lambda x: F.dropout(x, 0.3),
    f32("n", "m", 3),
    sizes=[{"n": 3, "m": 5}, {"n": 70, "m": 9}, {"n": 0, "m": 2}],
)
SPECIAL = np.tile(np.float32([np.inf, np.nan, -0.0, 1]), 8)
case("dropped_infinity", lambda x: x / 1 + 1 / F.dropout(x), SPECIAL, slow=True)
case("float64", lambda x: F.dropout(x, 0.1), f64(40), slow=True)
case("float16", lambda x: F.dropout(x, 0.1), f16(40), slow=True)
case("no_axes", F.dropout, f32(), sizes=TWICE * 3, slow=True)
case("empty", lambda x, y: (F.dropout(x), F.dropout(y)), f32(0, 3), f32(20), slow=True)
case("unused", lambda x: (F.dropout(x), F.dropout(x))[1], f32(20), sizes=TWICE, slow=True)
case("addend", nn.Dropout(0.4), f32(4, 9), f32(4, 9), slow=True)
case("addend/eval", nn.Dropout(0.4).eval(), f32(4, 9), f32(4, 9), slow=True)
case("in_place/input", nn.Dropout(0.4, inplace=True), f32(4, 9), f32(4, 9), slow=True)
case("in_place/view", lambda x: (y := x + 1, F.dropout(y[1], inplace=True)), f32(3, 9), slow=True)
case(
    "rate_from_data",
    lambda x, p: F.dropout(x, p.item()),
    f32(40),
    f32(low=0.2, high=0.8),
    sizes=TWICE,
    slow=True,
)
case("channels/1d", nn.Dropout1d(), f32(4, 5, 3), slow=True)
case("channels/2d", nn.Dropout2d(), f32("n", 5, 3, 2), sizes=[{"n": 4}], slow=True)
case("channels/3d", nn.Dropout3d(), f32(15, 3, 2, 2), slow=True)
case("channels/eval", nn.Dropout2d().eval(), f32(4, 5, 3, 2), slow=True)
case("drop_path", DropPath(0.4), f32("n", 3, 4), sizes=[{"n": 9}, {"n": 20}], slow=True)


def on_global_tensors(x):
    x = x.to_global(flow.placement("cpu", [0]), flow.sbp.broadcast)
    noise = flow.rand(4, 9, placement=x.placement, sbp=x.sbp)
    return (F.dropout(x) + noise).to_local()


case("global", on_global_tensors, f32(4, 9), slow=True)
case(
    "fused/bias_add",
    lambda x, b: C.fused_bias_add_dropout(x, b, p=0.3, axis=-1),
    f32(4, 9),
    f32(9),
    ops="random_mask",
    slow=True,
)
case(
    "fused/softmax",
    lambda x, keep: (
        C.fused_scale_mask_softmax_dropout(x, keep, fill_value=-9, p=0.3),
        C.fused_bias_add_scale_mask_softmax_dropout(x, x, keep, p=0.2),
        C.fused_scale_tril_softmax_mask_scale(x, p=0.1, diagonal=0, tril_scale_value=2),
    ),
    f32(2, 6, 6),
    boolean(2, 6, 6),
    ops="random_mask",
    slow=True,
)
case(
    "fused/mlp",
    lambda x, w, b: C.fused_matmul_bias_add_relu_dropout(x, w, b, True, [0.2, 0.5]),
    f32(6, 4),
    [f32(7, 4), f32(5, 7)],
    [f32(7), f32(5)],
    ops="random_mask",
    slow=True,
)
case(
    "recurrent/lstm",
    seeded(nn.LSTM(4, 5, 3, dropout=0.3, bidirectional=True, batch_first=True)).train(),
    f32(2, "t", 4),
    sizes=[{"t": 3}, {"t": 6}],
    ops="random_mask scan",
    slow=True,
)


def against_oneflow(name, program, *inputs):
    """At a rate of 0 or 1 nothing is left to chance, so OneFlow's own functions are the truth."""

    def expected(*arrays):
        return [y.numpy() for y in program(*map(flow.tensor, arrays))]

    case(f"against_oneflow/{name}", program, *inputs, expected=expected, slow=True)


gru = seeded(nn.GRU(4, 5, 3, dropout=1.0, bidirectional=True)).train()
against_oneflow("gru", gru, f32(3, 2, 4), f32(6, 2, 5))
against_oneflow(
    "mlp",
    lambda x, w, b: [
        C.fused_matmul_bias_add_relu_dropout(x, [w, w], [b, b], is_plain, [first, 0.0])
        for is_plain, first in [(True, 0.0), (False, 0.0), (True, 1.0)]
    ],
    f32(6, 4),
    f32(4, 4),
    f32(4),
)
against_oneflow("rate_one", lambda x: [F.dropout(x, 1.0), F.dropout(x, 1.0, addend=x)], SPECIAL)


def in_a_scan(xs):
    total, rows = ofi.scan(lambda c, x: (c + F.dropout(x), F.dropout(x)), F.dropout(xs.sum(0)), xs)
    return F.dropout(total), rows


def in_one_branch(x):
    return F.dropout(ofi.cond(x[0] > 0, lambda: F.dropout(F.dropout(x)), lambda: x * 2))


def in_a_python_branch(x):
    return F.dropout(F.dropout(x) if x[0] > 0 else x * 2)


def layer_drop(x):
    for factor in (2, 3):
        x = x * factor if flow.rand(()) < 0.5 else x
    return x


def in_a_loop_and_its_test(x):
    def body(count, y):
        return count + 1, y + ofi.cond(flow.rand(()) < 0.5, lambda: F.dropout(x), lambda: x)

    return ofi.while_loop(lambda *_: flow.rand(()) < 0.8, body, 0, x), F.dropout(x)


def in_a_branch_of_a_test(x):
    def keep_going(y):
        return ofi.cond(y[0] > 0, lambda: flow.rand(()), lambda: y[0]) > 0.5

    return ofi.while_loop(keep_going, lambda y: (y - 1,), x)


case("scan", in_a_scan, f32("n", 20), sizes=[{"n": 3}, {"n": 0}, {"n": 5}])
case("cond", in_one_branch, f32(20), sizes=TWICE * 4, slow=True)
case("python_branch", in_a_python_branch, f32(20), sizes=TWICE * 4, slow=True)
case("layer_drop", layer_drop, f32(3), sizes=TWICE * 6, slow=True)
case("while_loop", in_a_loop_and_its_test, f32(20), sizes=TWICE * 3, slow=True)
case("while_loop/nested_test", in_a_branch_of_a_test, f32(3), raises="draw them in its body")

case("integers", F.dropout, i64(4), raises="dropout takes floats")
case("addend/shape", nn.Dropout(), f32(4), f32(1), raises="must have the shape")
case("channels/axes", nn.Dropout2d(), f32(4, 5), raises="takes 3 or 4 axes")
case("imported_early", lambda x: imported_early(x, 0.5), f32(4), raises="imported earlier")
OWN = flow.Generator().manual_seed(1)
case("generator", nn.Dropout(generator=OWN), f32(4), raises="generator= cannot be followed")
case(
    "generator/fused",
    lambda x: C.fused_bias_add_dropout(x, x, axis=0, generator=OWN),
    f32(4),
    raises="generator= cannot be followed",
)
