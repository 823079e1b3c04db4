# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import boolean, case, f32, f64, i8, i32, i64, u8

SPECIAL = np.float32([np.nan, np.inf, -np.inf, np.nan, np.inf, 1])
HALF = np.array([True, True, True, False, False, False])

case("where", flow.where, boolean(5, 33), f32(5, 33), f32(5, 33), ops="where")
case("where/broadcast", flow.where, boolean(4, 1, 3), f32(2, 1), f32(3), ops="where")
# OneFlow on its own aborts while it traces these.
case("where/y_has_most_axes", flow.where, boolean(3), f32(), f32(2, 3))
case(
    "where/y_by_name",
    lambda c, x, y: flow.where(y=y, condition=c, x=x),
    boolean(3),
    f32(3),
    f32(2, 3),
)
case("where/method", lambda c, x, y: c.where(x, y), boolean(3), f32(3), f32(2, 3))
case("where/nan", flow.where, HALF, SPECIAL, f32(6))
case("where/integer_condition", flow.where, np.int32([0, 256, -1, 0]), f32(4), f32(4))
case("where/int64_condition", flow.where, np.int64([0, 2**32, 1]), f32(3), f32(3), slow=True)
case("where/int8_condition", flow.where, np.int8([0, 2, -128]), f32(3), f32(3), slow=True)
case("where/0d", flow.where, boolean(), f32(), f32(), slow=True)
case("where/0d_condition", flow.where, boolean(), f32(2, 3), f32(2, 3), slow=True)
case("where/empty", flow.where, boolean(0, 3), f32(0, 3), f32(0, 3), slow=True)
case("where/comparison", lambda x, y: flow.where(x > y, x, y * 2), f32(7, 9), f32(9), slow=True)
case(
    "where/transposed",
    lambda c, x, y: flow.where(c.t(), x.t(), y).t(),
    boolean(3, 4),
    f32(3, 4),
    f32(3),
    slow=True,
)
for make in (f64, i8, i32, i64, boolean):
    case(f"where/{make.dtype}", flow.where, boolean(19), make(19), make(19), slow=True)

for kind, number, make in [("float", -1.1, f32), ("int", 2**53 + 1, i64), ("bool", True, boolean)]:
    slow = kind != "float"
    case(
        f"where_scalar_x/{kind}",
        flow.where,
        boolean(3, 8),
        number,
        make(8),
        ops="where_scalar_x",
        slow=slow,
    )
    case(
        f"where_scalar_y/{kind}",
        flow.where,
        boolean(8),
        make(3, 8),
        number,
        ops="where_scalar_y",
        slow=slow,
    )
for x, y in [(1.1, -np.inf), (3, -4), (False, True)]:
    case(f"where_scalar_xy/{type(x).__name__}", flow.where, HALF, x, y, ops="where_scalar_xy")

case("masked_fill", flow.masked_fill, f32(5, 33), boolean(5, 33), 2.5, ops="masked_fill")
case("masked_fill/broadcast", flow.masked_fill, f32(2, 3, 4, 4), boolean(2, 1, 1, 4), -np.inf)
case("masked_fill/integers", flow.masked_fill, i64(6), HALF, -(2**53) - 1, ops="masked_fill")
case("masked_fill/bool", flow.masked_fill, boolean(19), boolean(19), True)
case("masked_fill/larger_mask", flow.masked_fill, f32(4), boolean(3, 4), 1, slow=True)
case("masked_fill/integer_mask", flow.masked_fill, f32(3), np.int32([0, 256, -1]), 1, slow=True)
case("masked_fill/over_nan", flow.masked_fill, SPECIAL, HALF, 0, slow=True)
case("masked_fill/with_nan", flow.masked_fill, f32(6), HALF, np.nan, slow=True)
case("masked_fill/beyond_float32", flow.masked_fill, f32(6), HALF, -1e300, slow=True)
case("masked_fill/0d", flow.masked_fill, f32(), np.array(True), 3, slow=True)
case("masked_fill/empty", flow.masked_fill, f32(0, 2), boolean(0, 2), 3, slow=True)
for make in (f64, i8, i32):
    case(f"masked_fill/{make.dtype}", flow.masked_fill, make(6), HALF, -3.7, slow=True)

for name in ("tril", "triu"):
    triangle = getattr(flow, name)
    case(f"{name}/above", triangle, f32(2, 4, 5), 1, ops=name)
    case(f"{name}/below", triangle, i64(5, 3), -2, ops=name)
    case(f"{name}/main", triangle, f32(33, 33), slow=True)
    case(f"{name}/far_above", triangle, f32(3, 3), 2**40, slow=True)
    case(f"{name}/far_below", triangle, f32(3, 3), -7, slow=True)
    case(f"{name}/one_row", triangle, f32(1, 5), 2, slow=True)
    case(f"{name}/nan", triangle, np.full((3, 3), np.nan, np.float32), slow=True)
    case(f"{name}/empty", triangle, f32(0, 3), slow=True)
    for make in (f64, i8, u8, i32, boolean):
        case(f"{name}/{make.dtype}", triangle, make(4, 5), slow=True)
case(
    "causal_mask",
    lambda x: x.masked_fill(flow.tril(flow.ones(17, 17)) == 0, -np.inf).softmax(-1),
    f32(2, 3, 17, 17),
    slow=True,
)
