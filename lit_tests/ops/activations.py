# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
import oneflow.nn.functional as F
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, i32

EDGES = np.float32([np.nan, np.inf, -np.inf, 0, -0.0])
ACTIVATIONS = {
    "relu": flow.relu,
    "leaky_relu": nn.LeakyReLU(0.2),
    "hardtanh": nn.Hardtanh(-0.5, 1.5),
    "sigmoid": flow.sigmoid,
    "silu": F.silu,
    "tanh": flow.tanh,
    "gelu": F.gelu,
}
for op, function in ACTIVATIONS.items():
    case(op, function, f32(5, 33), ops=op)
    case(f"{op}/far_out", function, f32(64, low=-300, high=300), ops=op)
    case(f"{op}/near_zero", function, f32(64, low=-1e-4, high=1e-4), ops=op)
    case(f"{op}/not_finite", function, EDGES, ops=op)

case("relu/integers", flow.relu, i32(9))
case("relu/float64", flow.relu, f64(9))
case("relu/in_place", lambda x: nn.ReLU(inplace=True)(x * 2), f32(9))
case("relu6", nn.ReLU6(), f32(32, low=-3, high=9), ops="hardtanh")

for op, function in {"softmax": flow.softmax, "log_softmax": flow.log_softmax}.items():
    for dim in (0, 1, -1):
        case(f"{op}/dim{dim}", function, f32(3, 4, 17), dim, ops=op)
    case(f"{op}/large", function, f32(3, 9, low=900, high=1000), 1)
    case(f"{op}/very_negative", function, f32(3, 9, low=-1000, high=-990), 1)
    case(f"{op}/masked", function, np.float32([[1, -np.inf, 2], [-np.inf] * 3]), 1)
