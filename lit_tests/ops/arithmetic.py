# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import boolean, case, f16, f32, f64, i8, i32, i64, u8

NUMBERS = (f32, f64, i8, u8, i32, i64)

for of in (*NUMBERS, f16):
    t = of.dtype
    case(f"add/{t}", lambda x, y: x + y, of(3, 5), of(3, 5), ops="add_n")
    case(f"add/broadcast/{t}", lambda x, y: x + y, of(2, 1, 5), of(3, 1), ops="broadcast_add")
    case(f"sub/{t}", lambda x, y: x - y, of(2, 3, 5), of(5), ops="broadcast_sub")
    case(f"mul/{t}", lambda x, y: x * y, of(3, 1), of(1, 5), ops="broadcast_mul")
    case(f"div/{t}", lambda x, y: x / y, of(3, 5), of(5, low=1, high=4), ops="broadcast_div")
    case(f"scalar_add/{t}", lambda x: x + 3, of(7), ops="scalar_add")
    case(f"scalar_mul/{t}", lambda x: x * 3, of(7), ops="scalar_mul")

case("add/0-d", lambda x, y: x + y, f32(), f32())
case("add/empty", lambda x, y: x + y, f32(0, 3), f32(3))
case("add/three", lambda *xs: flow._C.add(xs), f32(4), f32(4), f32(4), ops="add_n")
case(
    "add/int32_is_summed_in_float32",
    lambda x, y: x + y,
    np.int32([2**24 + 1, 2**31 - 1, -(2**31)]),
    np.int32([0, 5, -5]),
)
case("add/int8_saturates", lambda x: x + x, np.int8([100, -100]))
case("add/bool", lambda x, y: x + y, boolean(4, 4), boolean(4))
case("mul/bool", lambda x, y: x * y, boolean(4, 4), boolean(4))
case("scalar_add/float", lambda x: x - 0.25, f32(7), ops="scalar_add")
case("scalar_mul/float_on_int", lambda x: x * 1.5, i32(7), ops="cast scalar_mul")
case("scalar_div", lambda x: x / 3, f32(7), ops="scalar_div")
case("scalar_div/by_zero", lambda x: x / 0.0, np.float32([1, -1, 0]), ops="scalar_div")
case("rsqrt", flow.rsqrt, f32(9, low=0.01), ops="rsqrt")
case("rsqrt/float64", flow.rsqrt, f64(9, low=0.01), ops="rsqrt")
case("rsqrt/edges", flow.rsqrt, np.float32([0, -1, np.inf, np.nan, 1e-30]))
for axis in (0, 1, 2):
    case(
        f"bias_add/{axis}",
        lambda x, b, a: flow._C.bias_add(x, b, axis=a),
        f32(3, 3, 3),
        f32(3),
        axis,
        ops="bias_add",
    )

DTYPES = [getattr(flow, of.dtype) for of in (*NUMBERS, f16, boolean)]
for of in (*NUMBERS, f16, boolean):
    case(f"cast/{of.dtype}", lambda x: [x.to(dtype) for dtype in DTYPES], of(16), ops="cast")
case("cast/lossy_round_trip", lambda x: x.to(flow.int32).to(flow.float32), f32(9, low=-9, high=9))
case("cast/lossless_round_trip", lambda x: x.to(flow.float64).to(flow.float32), f32(9))
case("cast/nan_to_bool", lambda x: x.to(flow.bool), np.float32([np.nan, 0, -0.0, 0.1]))
case(
    "constant",
    lambda x: (x + flow.full((2, 3), 2.5), flow.ones(2, dtype=flow.int64)),
    f32(3),
    ops="constant",
)
