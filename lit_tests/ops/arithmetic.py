# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import boolean, case, f16, f32, f64, i8, i32, i64, u8

NUMBERS = (f32, f64, i8, u8, i32, i64)
EDGES = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1.5, -1.5])

for of in (*NUMBERS, f16):
    t, slow = of.dtype, of not in (f32, u8)
    case(f"add/{t}", lambda x, y: x + y, of(3, 5), of(3, 5), ops="add_n", slow=slow)
    case(
        f"add/broadcast/{t}",
        lambda x, y: x + y,
        of(2, 1, 5),
        of(3, 1),
        ops="broadcast_add",
        slow=slow,
    )
    case(f"sub/{t}", lambda x, y: x - y, of(2, 3, 5), of(5), ops="broadcast_sub", slow=slow)
    case(f"mul/{t}", lambda x, y: x * y, of(3, 1), of(1, 5), ops="broadcast_mul", slow=slow)
    case(f"scalar_add/{t}", lambda x: x + 3, of(7), ops="scalar_add", slow=slow)
    case(f"scalar_mul/{t}", lambda x: x * -3, of(7), ops="scalar_mul", slow=slow)

case("add/0-d", lambda x, y: x + y, f32(), f32())
case("add/empty", lambda x, y: x + y, f32(0, 3), f32(3))
case("add/three", lambda *xs: flow._C.add(xs), f32(4), f32(4), f32(4), ops="add_n")
case("add/alpha", lambda x, y: flow.add(x, y, alpha=2.5), f32(4), f32(4), slow=True)
case(
    "add/int32_is_summed_in_float32",
    lambda x, y: x + y,
    np.int32([2**24 + 1, 2**31 - 1, -(2**31)]),
    np.int32([0, 5, -5]),
)
case("add/int8_saturates", lambda x: x + x, np.int8([100, -100]))
case("add/bool", lambda x, y: x + y, boolean(4, 4), boolean(4))
case("sub/bool", lambda x, y: x - y, np.bool_([[0], [1]]), np.bool_([0, 1]))
case("sub/from_number", lambda x: 2 - x, u8(7), slow=True)
case("sub/uint8_from_int32", lambda x, y: x - y, i32(9), u8(9), slow=True)
case("mul/bool", lambda x, y: x * y, boolean(4, 4), boolean(4))
case("mul/not_finite", lambda x, y: x * y, EDGES[:, None], EDGES, slow=True)
case("addcmul", lambda x, y, z: flow.addcmul(x, y, z, value=0.5), f32(4), f32(4), f32(4), slow=True)
case("scalar_add/float", lambda x: x - 0.25, f32(7), ops="scalar_add")
case("scalar_add/large_int64", lambda x: x + (2**62 + 1), i64(7), slow=True)
case("scalar_mul/float_on_int", lambda x: x * 1.5, i32(7), ops="cast scalar_mul")
case("scalar_mul/by_zero", lambda x: x * 0, EDGES, slow=True)
case("scalar_mul/beyond_float16", lambda x: x * 1e5, np.float16([0.01, -0.01, 0]))
for axis in (0, 1, 2):
    case(
        f"bias_add/{axis}",
        lambda x, b, a: flow._C.bias_add(x, b, axis=a),
        f32(3, 3, 3),
        f32(3),
        axis,
        ops="bias_add",
        slow=axis != 1,
    )
for of in (f32, f64, f16):
    case(
        f"fused_weighted_sum/{of.dtype}",
        lambda *xs: flow._C.fused_weighted_sum(xs, [0.5, -2.0, 0.3], 1.5),
        *[of(2, 5)] * 3,
        ops="fused_weighted_sum",
        slow=of is not f32,
    )

for op, function in {"negative": flow.neg, "abs": flow.abs, "sign": flow.sign}.items():
    case(op, function, np.append(EDGES, np.float32([-1e-3, 7])), ops=op)
    for of in (f64, i8, u8, i32, i64):
        case(f"{op}/{of.dtype}", function, of(17), ops=op, slow=True)
case("abs/lowest", flow.abs, np.int8([-128, -127, 127]))

for name, function in {"maximum": flow.maximum, "minimum": flow.minimum}.items():
    for of in NUMBERS:
        t = of.dtype
        case(
            f"{name}/{t}",
            function,
            of(3, 5),
            of(3, 5),
            ops=f"elementwise_{name}",
            slow=of is not f32,
        )
        case(
            f"{name}/broadcast/{t}",
            function,
            of(3, 1),
            of(5),
            ops=f"broadcast_{name}",
            slow=of is not u8,
        )
    for of in (f16, boolean):
        case(f"{name}/broadcast/{of.dtype}", function, of(6, 1), of(5), slow=True)
    # Eager drops a NaN on the left.
    case(f"{name}/nan", function, EDGES[:, None], EDGES, expected=getattr(np, name))

for of in (f32, f64, f16, i8, i32, i64):
    x, slow = of(64, low=-9, high=9), of not in (f32, i32)
    case(f"clip/{of.dtype}", flow.clamp, x, -2.5, 4.5, ops="clip_by_scalar", slow=slow)
    case(f"clip/min/{of.dtype}", lambda x: x.clamp(min=-3), x, ops="clip_by_scalar_min", slow=slow)
    case(f"clip/max/{of.dtype}", lambda x: x.clamp(max=3), x, ops="clip_by_scalar_max", slow=slow)
case("clip/not_finite", flow.clamp, EDGES, -1, 1)
case("clip/crossed_bounds", flow.clamp, f32(9), 1, -1, slow=True)
case(
    "clip/large_int64", flow.clamp, np.int64([-(2**63), 2**63 - 1]), 1 - 2**62, 2**62 + 1, slow=True
)

DTYPES = [getattr(flow, of.dtype) for of in (*NUMBERS, f16, boolean)]
for of in (*NUMBERS, f16, boolean):
    case(
        f"cast/{of.dtype}",
        lambda x: [x.to(dtype) for dtype in DTYPES],
        of(16),
        ops="cast",
        slow=of in (f64, i32, i64),
    )
for dtype in ("float32", "float64"):
    case(
        f"cast/{dtype}/out_of_range",
        lambda x: [x.to(dtype) for dtype in DTYPES],
        np.array(
            [np.nan, np.inf, -np.inf, 300.5, -300.5, 7e4, 2**31, -(2**31), 2**63, -1e30], dtype
        ),
        slow=dtype == "float64",
    )
case(
    "cast/wrapping",
    lambda x: [x.to(dtype) for dtype in DTYPES],
    i64(16, low=-(2**40), high=2**40),
    slow=True,
)
case("cast/lossy_round_trip", lambda x: x.to(flow.int32).to(flow.float32), f32(9, low=-9, high=9))
case("cast/lossless_round_trip", lambda x: x.to(flow.float64).to(flow.float32), f32(9))
case("cast/nan_to_bool", lambda x: x.to(flow.bool), np.float32([np.nan, 0, -0.0, 0.1]))
