# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import boolean, case, f32, f64, i8, i32, i64, u8

nan, inf = np.nan, np.inf

for name in ("cumsum", "cumprod"):

    def along(axis, name=name):
        return lambda x: getattr(flow, name)(x, axis)

    case(f"{name}/last", along(-1), f32(5, 19), ops=name)
    case(f"{name}/middle", along(1), f32(3, 7, 17), ops=name)
    case(f"{name}/first", along(0), f32(32, 64), slow=True)
    case(f"{name}/vector", along(0), f32(16), slow=True)
    case(f"{name}/lone_element", along(1), f32(3, 1), slow=True)
    case(f"{name}/empty", along(1), f32(3, 0), slow=True)
    case(f"{name}/not_finite", along(1), np.float32([[1, nan, 2], [inf, -inf, 0], [2, inf, 3]]))
    for random in (f64, i8, u8, i32, i64, boolean):
        case(f"{name}/{random.dtype}", along(1), random(3, 8), slow=random is not i64)

case("cumsum/long", lambda x: x.cumsum(0), f32(100_000, low=0, high=1))
case("cumsum/fused", lambda x: ((x * 2).cumsum(1) + x).sum(0), f32(9, 40))
case("cumsum/integral_image", lambda x: x.cumsum(2).cumsum(3), f32(2, 3, 64, 48), slow=True)
case("cumsum/dtype", lambda x: flow.cumsum(x, 1, dtype=flow.float32), boolean(3, 9), slow=True)
# Regrouping these products would overflow, and give NaN.
case("cumprod/from_zero", lambda x: x.cumprod(0), np.arange(300, dtype=np.float32))
case("cumprod/long", lambda x: x.cumprod(0), f32(1000, low=0.98, high=1), slow=True)
