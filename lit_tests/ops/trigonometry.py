# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import case, f32, f64, i64

EDGES = [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 1.5, -1.5]
# The floats that are nearest to a multiple of pi / 2.
HARDEST = {"float32": 16367173 * 2.0**72, "float64": 6381956970095103 * 2.0**797}


def every_exponent(dtype):
    exponents = np.arange(-8, np.finfo(dtype).maxexp)
    significands = np.random.default_rng(0).uniform(1, 1.99, exponents.size)
    return np.ldexp(significands * (-1.0) ** exponents, exponents).astype(dtype)


for of in (f32, f64):
    t, slow = of.dtype, of is f64
    for op in ("sin", "cos", "tan", "asin", "acos", "atan"):
        function, reach = getattr(flow, op), 1 if op in ("asin", "acos") else 7
        case(
            f"{op}/{t}",
            function,
            of(5, 33, low=-reach, high=reach),
            ops=op,
            slow=slow and op not in ("sin", "atan"),
        )
        case(f"{op}/{t}/edges", function, np.array(EDGES, t), slow=slow)
        case(f"{op}/{t}/near_zero", function, of(33, low=-1e-20, high=1e-20), slow=True)
    for op in ("sin", "cos", "tan", "atan"):
        case(f"{op}/{t}/every_exponent", getattr(flow, op), every_exponent(t), slow=op != "cos")
    case(f"sin/{t}/multiples_of_pi", flow.sin, (np.arange(1, 34) * np.pi).astype(t), slow=True)
    case(f"tan/{t}/poles", flow.tan, (np.arange(1, 34, 2) * np.pi / 2).astype(t), slow=True)
    case(f"cos/{t}/hardest", flow.cos, np.array([HARDEST[t]], t))
    case(f"acos/{t}/near_one", flow.acos, of(33, low=1 - 1e-6, high=1), slow=True)
    case(f"atan2/{t}", flow.atan2, of(5, 33), of(5, 33), ops="atan2", slow=slow)
    case(f"atan2/{t}/edges", flow.atan2, *np.meshgrid(*[np.array(EDGES, t)] * 2), slow=slow)
    case(f"atan2/{t}/huge", flow.atan2, *[of(33, low=-1e37, high=1e37)] * 2, slow=True)
case("sin/positions", flow.sin, i64(33, low=0, high=10**6), slow=True)
case("cos/0-d", flow.cos, f32(), slow=True)
case("sin/in_place", lambda x: (x * 2).sin_(), f32(9), slow=True)
for of in (f32, f64):
    case(
        f"sin/{of.dtype}/between_matmul_and_sum",
        lambda x, w: flow.sin(x @ w).sum(1),
        of(19, 24),
        of(24, 40),
        slow=True,
    )
