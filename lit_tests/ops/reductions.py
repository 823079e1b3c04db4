# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import boolean, case, f16, f32, f64, i8, i32, i64, u8

nan, inf = np.nan, np.inf
INTEGERS = [i8, u8, i32, i64]

case("sum/all", flow.sum, f32(3, 4, 5), ops="reduce_sum")
case("sum/axes", lambda x: x.sum([0, 2]), f32(3, 4, 5), ops="reduce_sum")
case("sum/keepdim", lambda x: x.sum(-2, keepdim=True), f32(3, 4, 5), ops="reduce_sum")
case("sum/float64", lambda x: x.sum(1), f64(3, 40))
case("sum/integers", lambda x: x.sum(0), i32(30, 4))
case("sum/of_nothing", lambda x: x.sum(1), f32(3, 0))
case("sum/in_two_steps", lambda x: x.sum([0, 2], keepdim=True), f32(70, 2, 70))
case("sum/image", flow.sum, f32(3, 512, 512, low=0, high=1), slow=True)
case("sum/float16", lambda x: x.sum(1), f16(3, 4, low=0), slow=True)
case("sum/infinities", lambda x: x.sum(1), np.float32([[inf, 1], [inf, -inf], [nan, 1]]), slow=True)
for random in (boolean, u8, i8):
    case(f"sum/{random.dtype}", lambda x: x.sum(1), random(3, 300), slow=random is not boolean)
case("mean", lambda x: x.mean([2, 3]), f32(2, 3, 7, 7), ops="reduce_sum scalar_mul")
case("mean/all", flow.mean, f32(4, 9), slow=True)
case("mean/float64", lambda x: x.mean(0, keepdim=True), f64(7, 3), slow=True)

for name, axes, like in [
    ("rows", [0], (4, 5)),
    ("kept", [0, 2], (1, 4, 1)),
    ("none", [], (3, 4, 5)),
]:
    case(
        f"sum_like/{name}",
        lambda x, like, axes=axes: flow._C.reduce_sum_like(x, like, axes),
        f32(3, 4, 5),
        f32(*like),
        ops="reduce_sum_like",
        slow=name != "kept",
    )

WITH_NANS = np.float32([[1, nan, 2], [nan, nan, nan], [inf, nan, 1], [4, -5, 3]])
case("nansum/axis", lambda x: flow.nansum(x, 1), WITH_NANS, ops="reduce_nansum")
# Eager drops the NaN that these make.
case(
    "nansum/infinities",
    flow.nansum,
    np.float32([inf, -inf, 3]),
    expected=np.float32(nan),
    slow=True,
)
case("nansum/all", flow.nansum, WITH_NANS[:2], slow=True)
case("nansum/float64", lambda x: flow.nansum(x, 0, True), np.float64(WITH_NANS), slow=True)
case("nansum/lone_element", lambda x: flow.nansum(x, 1), np.float32([[nan], [2]]), slow=True)
case("nansum/of_nothing", lambda x: flow.nansum(x, 1), f32(2, 0), slow=True)

case("prod/axis", lambda x: x.prod(1), f32(3, 9, 2), ops="reduce_prod")
case("prod/all", flow.prod, f32(3, 4), slow=True)
case("prod/keepdim", lambda x: x.prod(0, keepdim=True), f64(5, 3), slow=True)
case("prod/of_nothing", lambda x: x.prod(1), f32(3, 0))
case("prod/zero_and_infinity", lambda x: x.prod(1), np.float32([[0, inf], [-1, inf]]), slow=True)
for random in (*INTEGERS, boolean):
    case(f"prod/{random.dtype}", lambda x: x.prod(1), random(8, 3), slow=random is not i32)

for name, sign in [("max", 1), ("min", -1)]:
    whole, over, op = getattr(flow, name), getattr(flow, f"a{name}"), f"reduce_{name}"

    def of_rows(x, over=over):
        return over(x, 1)

    case(f"{name}/all", whole, f32(3, 4, 5), ops=op)
    case(f"{name}/axes", lambda x, over=over: over(x, (0, -1), True), f32(3, 4, 5), ops=op)
    case(f"{name}/with_indices", lambda x, f=whole: tuple(f(x, 1)), f32(3, 9, 4), ops=op)
    case(
        f"{name}/with_indices_keepdim",
        lambda x, f=whole: tuple(f(x, -1, keepdim=True)),
        i32(5, 30, low=0, high=4),
        slow=True,
    )
    case(f"{name}/far_from_zero", of_rows, -sign * np.float32([[1e30, 3e38], [5, 7]]), slow=True)
    case(f"{name}/infinities", of_rows, sign * np.float32([[-inf, -inf], [inf, 1], [-inf, 2]]))
    case(f"{name}/lone_infinity", of_rows, sign * np.float32([[-inf], [1]]), slow=True)
    # Eager drops a NaN unless it comes last.
    case(
        f"{name}/nan",
        of_rows,
        np.float32(np.where(np.eye(20, 19), nan, 1)),
        expected=lambda x, name=name: getattr(x, name)(1),
    )
    case(f"{name}/scalar", whole, f32(), slow=True)
    case(f"{name}/long", whole, f32(100_003), slow=True)
    case(f"{name}/float64", of_rows, f64(4, 19), slow=True)
    case(f"{name}/bool", of_rows, boolean(20, 2), slow=name == "min")
    for random in INTEGERS:
        limits = np.iinfo(random.dtype)
        low, high = limits.min, limits.max
        rows = np.array([[low, low], [high, high], [low, high], [1, high - 1]], random.dtype)
        case(f"{name}/{random.dtype}", of_rows, rows, slow=random is not u8)
    case(
        f"{name}/device_stage",
        lambda x, op=op: tuple(getattr(flow._C, f"{op}_device_stage")(x, [1])),
        i32(4, 9, low=0, high=4),
        ops=f"{op}_device_stage",
    )
    case(
        f"{name}/global_stage",
        lambda x, count, op=op: tuple(getattr(flow._C, f"{op}_global_stage")(x, count, [1])),
        f32(4, 9),
        i32(4, 9),
        ops=f"{op}_global_stage",
    )

for name in ("any", "all"):
    function = getattr(flow, name)

    def of_rows(x, name=name):
        return getattr(flow, name)(x, 1)

    case(f"{name}/axis", of_rows, boolean(20, 2), ops=f"reduce_{name}")
    case(f"{name}/whole", function, np.array([[False, True], [False, False]]), slow=True)
    case(f"{name}/keepdim", lambda x, f=function: f(x, 0, True), boolean(2, 4, 5), slow=True)
    case(f"{name}/floats", of_rows, np.float32([[0, -0.0], [nan, 0.5], [0, -inf], [-1, 256]]))
    case(f"{name}/of_nothing", of_rows, boolean(3, 0), slow=True)
    case(f"{name}/lone_element", of_rows, np.float32([[0], [0.5], [256]]), slow=True)
    case(f"{name}/int64", of_rows, np.int64([[0, 0], [1, 2], [0, 2**40], [-1, 256]]), slow=True)
    case(f"{name}/uint8", of_rows, np.uint8([[0, 0], [1, 2], [0, 128]]), slow=True)

case("var/all", flow.var, f32(3, 4, 5), ops="var")
case("var/biased", lambda x: x.var(1, unbiased=False, keepdim=True), f32(3, 4, 5), ops="var")
case("var/axes", lambda x: x.var([0, 2]), f32(3, 4, 5), ops="var")
case("var/large_mean", lambda x: x.var(-1), f32(2, 768, low=80_000, high=80_001))
case("var/lone_element", lambda x: (x.var(1), x.var(1, unbiased=False)), f32(3, 1))
case("var/large_values", lambda x: x.var(1), f32(2, 100, low=-2e19, high=2e19), slow=True)
case("var/not_finite", lambda x: x.var(1), WITH_NANS, slow=True)
case("var/of_nothing", lambda x: x.var(1), f32(3, 0), slow=True)
case("var/long", flow.var, f32(3, 224, 224), slow=True)
case("var/float64", lambda x: x.var(0), f64(30, 4), slow=True)
case("var/float16", lambda x: x.var(0), f16(30, 4), slow=True)
case("std/axis", lambda x: x.std(1), f32(3, 20))
case("std/biased", lambda x: x.std([0, 1], unbiased=False, keepdim=True), f32(3, 4, 5), slow=True)
case("std/float64", flow.std, f64(6, 7), slow=True)
case("logsumexp/keepdim", lambda x: flow.logsumexp(x, 1, True), WITH_NANS, slow=True)
case("logsumexp/far_out", lambda x: flow.logsumexp(x, 1, True), f32(3, 20, low=-200, high=200))
# Without keepdim, OneFlow writes through a view that it makes inside the function.
case("logsumexp", lambda x: flow.logsumexp(x, 1), WITH_NANS)


def sqrt_square_sum(x):
    return flow._C.sqrt_square_sum(x)


case("sqrt_square_sum", sqrt_square_sum, f32(4, 9), ops="sqrt_square_sum")
case("sqrt_square_sum/float64", sqrt_square_sum, f64(33), slow=True)

# 37 elements leave some lanes of the last vector unused, and those must not count.
case("max/negative_rows", lambda x: x.amax(1), f32(3, 37, high=-1))
case("softmax/far_below_zero", lambda x: x.softmax(1), f32(3, 37, low=-500, high=-490))
