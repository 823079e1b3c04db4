# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import case, f32, f64


def rint(x):
    return flow._C.rint(x)


EDGES = [np.nan, np.inf, -np.inf, 0, 0.49999997, 0.5, -0.5, 1.5, -1.5, 2.5, -2.5, 2.7, -2.7, 3]
ROUNDINGS = {
    "ceil": flow.ceil,
    "floor": flow.floor,
    "trunc": flow.trunc,
    "round": flow.round,
    "rint": rint,
}

for op, function in ROUNDINGS.items():
    case(op, function, np.float32(EDGES), ops=op)
    case(f"{op}/float64", function, np.float64(EDGES), ops=op, slow=True)
    for of, end in ((f32, 2**25), (f64, 2**54)):
        case(
            f"{op}/{of.dtype}/where_fractions_end",
            lambda x, function=function: function(x) - x,
            of(99, low=-end, high=end),
            slow=True,
        )
case("floor/0-d", flow.floor, f32(), slow=True)
