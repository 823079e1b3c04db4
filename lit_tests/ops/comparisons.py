# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import boolean, case, f16, f32, f64, i8, i32, i64, u8

EDGES = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, 2, -2])
OTHER_DTYPES = ("float64", "float16", "int8", "uint8", "int32", "int64", "bool")
RELATIONS = {
    "equal": flow.eq,
    "not_equal": flow.ne,
    "less": flow.lt,
    "less_equal": flow.le,
    "greater": flow.gt,
    "greater_equal": flow.ge,
}
CONNECTIVES = {"and": flow.logical_and, "or": flow.logical_or, "xor": flow.logical_xor}


def samples(dtype):
    """The negative ones are large as uint8s."""
    return np.array([0, 1, 2, -2, 100, -100]).astype(dtype)


for name, relation in RELATIONS.items():
    op, scalar_op = f"broadcast_{name}", f"scalar_logical_{name}"
    case(name, relation, EDGES[1:, None], EDGES[1:], ops=op)
    # For some shapes of float32, eager finds NaN greater than anything.
    case(
        f"{name}/nan",
        relation,
        *np.meshgrid(EDGES, EDGES),
        expected=getattr(np, name),
        slow=name != "greater",
    )
    case(f"{name}/number", relation, EDGES, 1.0, ops=scalar_op)
    for t in OTHER_DTYPES:
        is_slow = (name, t) not in (
            ("less", "uint8"),
            ("greater_equal", "int8"),
            ("greater", "bool"),
        )
        case(f"{name}/{t}", relation, samples(t)[:, None], samples(t), ops=op, slow=is_slow)
    for t in ("uint8", "int64"):
        case(f"{name}/number/{t}", relation, samples(t), 2, ops=scalar_op, slow=True)
case("equal/number/float16", flow.eq, np.float16([0.1, 0.2]), 0.1)
case("equal/number/beyond_53_bits", flow.eq, np.int64([2**60, 2**60 + 1]), 2**60 + 1, slow=True)
case("greater/number/wraps_for_uint8", flow.gt, np.uint8([0, 254, 255]), -2, slow=True)
case("greater/number/fraction_on_integers", flow.gt, i32(33, low=0, high=4), 1.5, slow=True)
case("less/mixed_dtypes", flow.lt, i32(33), u8(33), slow=True)
case("less/0-d", flow.lt, f32(), f32(), slow=True)
case("less/empty", flow.lt, f32(2, 0), f32(1), slow=True)

for name, connective in CONNECTIVES.items():
    op, scalar_op = f"broadcast_logical_{name}", f"scalar_logical_{name}"
    case(f"{name}/float32", connective, EDGES[:, None], EDGES, ops=op, slow=True)
    for t in ("bool", "uint8", "int64"):
        case(f"{name}/{t}", connective, samples(t)[:, None], samples(t), ops=op, slow=t != "bool")
    case(f"{name}/number", lambda x, f=connective: (f(x, 0), f(x, 0.5)), EDGES, ops=scalar_op)
case("mask_operators", lambda x, y: (~x & y) | (x ^ y), boolean(33), boolean(33), slow=True)

for op in ("isnan", "isinf", "isfinite", "logical_not"):
    case(op, getattr(flow, op), EDGES, ops=op)
    case(f"{op}/float64", getattr(flow, op), np.float64([*EDGES, 1e300]), slow=True)
    case(f"{op}/int32", getattr(flow, op), np.int32([0, 1, -(2**31), 2**31 - 1]), slow=True)
case("logical_not/bool", flow.logical_not, boolean(9), slow=True)
for t in ("float32", "float64"):
    case(
        f"not_equal_zero/{t}",
        lambda x: flow.linalg.vector_norm(x, 0, dim=1),
        EDGES.astype(t)[:, None],
        ops="not_equal_zero",
        slow=t == "float64",
    )

for equal_nan, op in ((False, "broadcast_isclose_neq_nan"), (True, "broadcast_isclose_eq_nan")):
    options = {"equal_nan": equal_nan, "atol": 0.3, "rtol": 0.2}
    case(f"{op}/edges", flow.isclose, EDGES[:, None], EDGES, kwargs=options, ops=op)
    for of in (f32, f64, f16):
        is_slow = equal_nan or of is not f32
        case(f"{op}/{of.dtype}", flow.isclose, of(33, 1), of(33), kwargs=options, slow=is_slow)
case(
    "isclose/defaults",
    flow.isclose,
    np.float32([1.000005, 1.00002, 5e-9, 2e-8]),
    np.float32([1, 1, 0, 0]),
    slow=True,
)
case(
    "isclose/no_tolerance",
    flow.isclose,
    EDGES[:, None],
    EDGES,
    kwargs={"atol": 0.0, "rtol": 0.0},
    slow=True,
)
for of in (i8, u8, i32, i64):
    x, y = (of(*shape, low=0 if of is u8 else -20, high=20) for shape in ((17, 1), (17,)))
    case(
        f"isclose/{of.dtype}",
        flow.isclose,
        x,
        y,
        kwargs={"atol": 2.5, "rtol": 1.5},
        slow=of is not i32,
    )
for atol, rtol in ((0.0, 0.0), (0.0, 0.5), (0.5, 0.0)):
    case(
        f"isclose/bool/{atol}/{rtol}",
        flow.isclose,
        np.bool_([[0], [1]]),
        np.bool_([0, 1]),
        kwargs={"atol": atol, "rtol": rtol},
        slow=True,
    )
for t in ("int8", "int64"):
    # Eager's difference overflows.
    ends = np.array([np.iinfo(t).min, np.iinfo(t).max], t)
    case(
        f"isclose/{t}/far_apart",
        flow.isclose,
        ends[:, None],
        ends,
        kwargs={"atol": 5.0},
        expected=np.equal,
        slow=True,
    )
