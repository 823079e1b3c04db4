# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import case, f32, f64

EDGES = [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 2, -2, 0.5, -0.5, 30, -30]


def lgamma(x):
    return flow._C.lgamma(x)


FUNCTIONS = {
    "erf": (flow.erf, 4),
    "erfc": (flow.erfc, 4),
    "erfinv": (flow.erfinv, 0.99),
    "lgamma": (lgamma, 12),
}

for of in (f32, f64):
    t = of.dtype
    for op, (function, reach) in FUNCTIONS.items():
        case(f"{op}/{t}", function, of(5, 33, low=-reach, high=reach), ops=op)
        case(f"{op}/{t}/edges", function, np.array(EDGES, t), slow=of is f64)
        case(f"{op}/{t}/near_zero", function, of(33, low=-1e-25, high=1e-25), slow=True)
    for start in (5, 9):
        case(f"erfc/{t}/from_{start}", flow.erfc, of(33, low=start, high=start + 0.1), slow=True)
    case(f"erfinv/{t}/tail", flow.erfinv, of(33, low=0.99, high=0.999), slow=True)
    case(f"lgamma/{t}/between_zeros", lgamma, of(33, low=0.99, high=2.01), slow=True)
    for zero in (1, 2):
        for reach in (1e-6, 0.01):
            x = of(33, low=zero - reach, high=zero + reach)
            case(f"lgamma/{t}/within_{reach}_of_{zero}", lgamma, x, slow=True)
    case(f"lgamma/{t}/large", lgamma, of(33, low=1e30, high=1e31), slow=True)
    case(f"lgamma/{t}/very_negative", lgamma, of(33, low=-1e4, high=-1e3), slow=True)
case("erfc/float64/near_underflow", flow.erfc, f64(33, low=26, high=26.1), slow=True)
case(
    "erfinv/float32/next_to_one", flow.erfinv, np.float32(1 - np.arange(1, 9) * 2.0**-24), slow=True
)


def digamma(x):
    x = x.detach().requires_grad_()
    return flow.autograd.grad(lgamma(x).sum(), x)[0].unbind(0)


# Eager's gradient is 0, and finite differences would step over a pole.
case(
    "lgamma/slope",
    digamma,
    np.float64([1e-25, -1e-25, -9999.5, -9999.75, np.inf]),
    expected=tuple(
        np.float64(
            [
                -1e25,
                1e25,
                np.log(1e4) + 1 / 24e8,
                np.log(10000.25) + 1 / (24 * 10000.25**2) - np.pi,
                np.inf,
            ]
        )
    ),
    slow=True,
)
