# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import case, f16, f32, f64, i8, i32, i64, u8

EDGES = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3])

for op, function in {"square": flow.square, "sqrt": flow.sqrt, "rsqrt": flow.rsqrt}.items():
    case(op, function, EDGES, ops=op)
    case(f"{op}/float64", function, f64(33, low=0.01), ops=op, slow=True)
    case(f"{op}/integers", function, i32(9), ops=op, slow=True)
    case(f"{op}/tiny", function, f32(9, low=1e-18, high=2e-18), slow=True)

for of in (f32, f64):
    t, slow, edges = of.dtype, of is f64, EDGES.astype(of.dtype)
    case(f"pow/{t}", flow.pow, of(5, 33, low=0.2), of(5, 33, low=-2, high=2), ops="pow")
    case(f"pow/{t}/edges", flow.pow, edges[:, None], edges, ops="broadcast_pow")
    case(
        f"pow/{t}/near_one",
        flow.pow,
        of(33, low=0.9999, high=1.0001),
        of(33, low=1e4, high=2e4),
        slow=True,
    )
    case(f"pow/{t}/large", flow.pow, of(33, low=9.9, high=10), of(33, low=37, high=38), slow=True)
    case(
        f"pow/{t}/overflow",
        flow.pow,
        np.array([[-1e30], [1e-30]], t),
        np.array([21, -21, 1e30], t),
        slow=True,
    )
    case(
        f"pow/{t}/whole_results_are_exact",
        lambda x, y: flow.pow(x, y).long(),
        np.arange(-10, 11, dtype=t)[:, None],
        np.arange(8, dtype=t),
        slow=not slow,
    )
    for exponent in (0, 1, 2, 3.0, 4, 5, -1, -2, -7, 0.5, -0.5, 1.5):
        is_slow = slow or exponent not in (2, 3, -2, 0.5, 1.5)
        case(
            f"scalar_pow/{t}/{exponent}", flow.pow, edges, exponent, ops="scalar_pow", slow=is_slow
        )
    for base in (10000, 0.5, -2, 0):
        is_slow = slow or base != 10000
        x = of(33, low=0, high=1) if base == 10000 else edges
        case(
            f"scalar_reverse_pow/{t}/{base}",
            flow.pow,
            base,
            x,
            ops="scalar_reverse_pow",
            slow=is_slow,
        )
case("pow/float16", flow.pow, f16(3, 1, low=0.2), f16(9, low=-2, high=2), slow=True)
case("pow/integers", flow.pow, i32(9, low=-5, high=5), i32(9, low=0, high=5), slow=True)
case("pow/0-d", flow.pow, f32(low=1), f32(), slow=True)
case("scalar_pow/float16", flow.pow, f16(9, low=0.2), 1.3, slow=True)

for of in (i8, u8, i32, i64):
    t, low = of.dtype, 0 if of is u8 else -9
    for exponent in (0, 3, 7):
        is_slow = (of, exponent) not in ((i8, 3), (i32, 7))
        case(
            f"scalar_pow/{t}/{exponent}", flow.pow, of(33, low=low, high=9), exponent, slow=is_slow
        )
    case(
        f"scalar_reverse_pow/{t}",
        flow.pow,
        -3 if low else 3,
        of(33, low=low, high=15),
        slow=of is not i64,
    )
case("scalar_pow/negative_power_of_integers", flow.pow, np.int32([1, -1, 2, -2]), -3)
case("scalar_pow/beyond_53_bits", flow.pow, np.int64([3, -3, 2]), 39)
# Eager gives the lowest integer for whatever is out of range.
case("scalar_pow/int64_wraps", flow.pow, np.int64([3, -7, 2]), 70, expected=np.power)
case("scalar_pow/int32_wraps", flow.pow, np.int32([70001, -9999]), 3, expected=np.power, slow=True)
case(
    "scalar_pow/negative_power_of_zero",
    flow.pow,
    np.int32([0]),
    -1,
    expected=np.int32([0]),
    slow=True,
)
case(
    "scalar_pow/after_matmul",
    lambda x, w: (x @ w).abs() ** 1.7,
    f32(19, 24),
    f32(24, 40),
    slow=True,
)
