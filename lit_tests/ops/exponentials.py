# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import case, f32, f64, i32

EDGES = [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 2, -2, -1e30]
# Each function's usual inputs, and where its result is near zero.
DOMAINS = {
    "exp": (-3, 3, -80),
    "expm1": (-3, 3, 0),
    "log": (0.01, 9, 1),
    "log2": (0.01, 9, 1),
    "log10": (0.01, 9, 1),
    "log1p": (-0.99, 9, 0),
    "sinh": (-3, 3, 0),
    "cosh": (-3, 3, 0),
    "asinh": (-9, 9, 0),
    "acosh": (1, 9, 1),
    "atanh": (-0.999, 0.999, 0),
}

for op, (low, high, small) in DOMAINS.items():
    function = getattr(flow, op)
    for of in (f32, f64):
        name, slow = f"{op}/{of.dtype}", of is f64
        is_basic = op in ("exp", "expm1", "log", "log2", "log1p")
        case(name, function, of(5, 33, low=low, high=high), ops=op, slow=slow and not is_basic)
        case(
            f"{name}/edges",
            function,
            np.array(EDGES, of.dtype),
            slow=slow and op not in ("exp", "log"),
        )
        case(f"{name}/small", function, of(33, low=small - 1e-5, high=small + 1e-5), slow=True)

for of in (f32, f64):
    limits = np.finfo(of.dtype)
    overflow = np.log(limits.max)
    for op in ("exp", "expm1", "sinh", "cosh"):
        near_overflow = of(33, low=overflow - 2, high=overflow + 1)
        case(f"{op}/{of.dtype}/near_overflow", getattr(flow, op), near_overflow, slow=True)
    sizes = np.geomspace(limits.tiny * 2, limits.max / 2, 99).astype(of.dtype)
    for op in ("log", "log2", "log10", "log1p", "asinh", "acosh"):
        case(f"{op}/{of.dtype}/every_size", getattr(flow, op), sizes, slow=True)
    tens, twos = (np.array([base**n for n in range(11)], of.dtype) for base in (10, 2))
    case(f"log10/{of.dtype}/counts_digits", lambda x: flow.log10(x).floor(), tens, slow=of is f32)
    case(f"log2/{of.dtype}/counts_bits", lambda x: flow.log2(x).floor(), twos, slow=True)
case("exp/integers", flow.exp, i32(9, low=-3, high=3), slow=True)
case("exp/0-d", flow.exp, f64(), slow=True)
case("log/empty", flow.log, f32(3, 0), slow=True)
