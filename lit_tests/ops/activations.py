# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import boolean, case, f32, f64, i8, i32, i64, u8


def quick_gelu(x):
    return flow._C.quick_gelu(x)


EDGES = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 0.5, -0.5, 0.75, -0.75, 3, -3])
FAR_OUT = np.float32([-300, -100, -89, -50, -20, -10, 10, 20, 50, 89, 100, 300])
ACTIVATIONS = {
    "relu": flow.relu,
    "leaky_relu": nn.LeakyReLU(0.2),
    "hardtanh": nn.Hardtanh(-0.5, 1.5),
    "hardsigmoid": F.hardsigmoid,
    "hardswish": F.hardswish,
    "hardshrink": nn.Hardshrink(0.75),
    "softshrink": nn.Softshrink(0.75),
    "threshold": nn.Threshold(0.5, -7.0),
    "sigmoid": flow.sigmoid,
    "log_sigmoid": F.logsigmoid,
    "silu": F.silu,
    "tanh": flow.tanh,
    "gelu": F.gelu,
    "fast_gelu": lambda x: F.gelu(x, approximate="tanh"),
    "quick_gelu": quick_gelu,
    "elu": nn.ELU(0.7),
    "celu": nn.CELU(1.7),
    "selu": F.selu,
    "softsign": F.softsign,
    "softplus": F.softplus,
    "mish": F.mish,
}
# Eager's kernels for these overflow far out.
OVERFLOWING = {
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "log_sigmoid": lambda x: -np.logaddexp(0, -x),
}

for op, function in ACTIVATIONS.items():
    right = OVERFLOWING.get(op)
    case(op, function, f32(5, 33, low=-5, high=5), ops=op)
    case(f"{op}/edges", function, np.append(EDGES, FAR_OUT), expected=right)
    case(f"{op}/near_zero", function, f32(64, low=-1e-4, high=1e-4), slow=True)
    case(f"{op}/huge", function, np.float32([-1e30, 1e30, 3e30]), expected=right, slow=True)
    is_slow = op not in ("sigmoid", "tanh", "gelu", "fast_gelu")
    case(f"{op}/float64", function, f64(5, 33, low=-5, high=5), ops=op, slow=is_slow)
    case(
        f"{op}/float64/edges",
        function,
        np.float64([*EDGES, *FAR_OUT, -800, 800]),
        expected=right,
        slow=True,
    )

for of in (i8, u8, i32, i64, boolean):
    case(f"relu/{of.dtype}", flow.relu, of(9), slow=of is not i32)
case("relu/in_place", lambda x: nn.ReLU(inplace=True)(x * 2), f32(9))
case("relu/0-d", flow.relu, f32(), slow=True)
case("relu6", nn.ReLU6(), f32(32, low=-3, high=9), ops="hardtanh")
case("hardswish/empty", F.hardswish, f32(2, 0), slow=True)
case("leaky_relu/negative_slope", nn.LeakyReLU(-2.0), f32(32), slow=True)
case("celu/negative_alpha", nn.CELU(-0.5), f32(32), slow=True)
case("sigmoid/integers", flow.sigmoid, i32(9, low=-5, high=5), slow=True)
case("sigmoid/tail", flow.sigmoid, f32(32, low=-80, high=-78), slow=True)
case("elu/of_integers", nn.ELU(), i32(9), raises="does not support int32; cast to a float")
case("softplus/beta_and_threshold", nn.Softplus(2, 1.5), f32(64), ops="softplus")
case("softplus/negative_beta", nn.Softplus(-2, 1.5), f32(64), slow=True)
case("softplus/tail", F.softplus, f32(32, low=-20, high=-18), slow=True)
case("softplus/high_threshold", nn.Softplus(1, 1000), f32(32, low=80, high=200), slow=True)
case("log_sigmoid/tail", F.logsigmoid, f32(32, low=18, high=20), slow=True)
case("log_sigmoid/far_out", F.logsigmoid, f32(32, low=-300, high=300), slow=True)
case("mish/before_overflow", F.mish, f32(32, low=-80, high=80), slow=True)

case("prelu/shared", F.prelu, f32(2, 3, 5), f32(1), ops="prelu")
case("prelu/per_channel", F.prelu, f32(3, 3, 3, 3), f32(3), ops="prelu")
case("prelu/matrix", F.prelu, f32(4, 5), f32(5), slow=True)
case("prelu/vector", F.prelu, f32(9), f32(1), slow=True)
case("prelu/float64", F.prelu, f64(2, 3, 5), f64(3), slow=True)
case("prelu/not_finite", F.prelu, EDGES[None], np.float32([0.25]), slow=True)
case("prelu/module", nn.PReLU(4, 0.3), f32(2, 4, 3, 3), slow=True)

for op, function in {"softmax": flow.softmax, "log_softmax": flow.log_softmax}.items():
    for dim in (0, 1, -1):
        case(f"{op}/dim{dim}", function, f32(3, 4, 17), dim, ops=op, slow=dim == 0)
    case(f"{op}/large", function, f32(3, 9, low=900, high=1000), 1)
    case(f"{op}/very_negative", function, f32(3, 9, low=-1000, high=-990), 1, slow=True)
    case(f"{op}/masked", function, np.float32([[1, -np.inf, 2], [-np.inf] * 3]), 1)
    # Eager gives numbers for the rest of such a row.
    spoiled = np.float32([[1, np.nan, 2], [np.inf, 1, 2]])
    case(f"{op}/nan", function, spoiled, 1, expected=spoiled * np.nan, slow=True)
    case(f"{op}/float64", function, f64(3, 17), 1, slow=True)
    case(f"{op}/long_rows", function, f32(2, 5000), 1, slow=True)
case("softmax/one_class", flow.softmax, f32(3, 1), 1, slow=True)
