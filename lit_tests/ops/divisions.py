# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import boolean, case, f16, f32, f64, i8, i32, i64, u8


def trunc_divide(x, y):
    return flow._C.trunc_divide(x, y)


def reciprocal_no_nan(x):
    return flow._C.reciprocal_no_nan(x)


EDGES = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1.5, -1.5, 7, -7])
BY_ZERO = "integer division by zero"
DIVISIONS = {
    ("broadcast_div", "scalar_div"): lambda x, y: x / y,
    ("floordiv", "scalar_floordiv"): lambda x, y: x // y,
    ("truncdiv", "scalar_truncdiv"): trunc_divide,
    ("broadcast_fmod", "scalar_fmod"): flow.fmod,
}


def divisors(dtype):
    return np.resize([3, -3, 7, -1, 1, -20, 2], (4, 8)).astype(dtype)


for (op, scalar_op), divide in DIVISIONS.items():
    for of in (f32, f64, f16, i8, u8, i32, i64):
        t, x = of.dtype, of(4, 8, low=0 if of is u8 else -100, high=128)
        # Eager has no float16 kernel for the ops that do not broadcast.
        if of is not f16 or op.startswith("broadcast"):
            case(f"{op}/{t}", divide, x, divisors(t), ops=op, slow=of not in (f32, i32))
        case(f"{scalar_op}/{t}", divide, x, -3, ops=scalar_op, slow=of not in (f32, i64))
    case(f"{op}/edges", divide, *np.meshgrid(EDGES, EDGES))
    case(f"{op}/float64/edges", divide, *np.meshgrid(*[np.float64(EDGES)] * 2), slow=True)
    case(f"{op}/0-d", divide, i64(), i64(low=1), slow=True)
    case(f"{op}/empty", divide, i64(2, 0), i64(2, 0), slow=True)
    case(f"{scalar_op}/fraction", divide, f32(33), 0.1, slow=True)
    case(f"{scalar_op}/float_zero", divide, EDGES, 0.0, slow=True)
    if op == "broadcast_div":
        continue  # It casts integers to floats first.
    for t in ("int8", "uint8", "int32", "int64"):
        x, slow = np.array([5, 6], t), t != "int32"
        case(f"{op}/{t}/by_zero", divide, x, np.array([1, 0], t), raises=BY_ZERO, slow=slow)
    case(f"{scalar_op}/by_zero", divide, i32(3), 0, raises=BY_ZERO)
    case(f"{scalar_op}/by_wrapped_zero", divide, u8(3), 256, raises=BY_ZERO, slow=True)
    # Eager's process dies on these.
    for t in ("int32", "int64"):
        lowest = np.array([np.iinfo(t).min], t)
        right = lowest * 0 if op == "broadcast_fmod" else lowest
        minus_one = np.array([-1], t)
        case(f"{op}/{t}/lowest", divide, lowest, minus_one, expected=right, slow=t == "int64")
        case(f"{scalar_op}/{t}/lowest", divide, lowest, -1, expected=right, slow=True)
    large = np.int64([2**62 + 1, -(2**60) - 3, 2**53 + 1])
    case(f"{op}/beyond_53_bits", divide, large, np.int64([1, 3, -1]), slow=op != "floordiv")
    case(f"{scalar_op}/beyond_53_bits", divide, large, 3, slow=True)

case("broadcast_div/broadcast", lambda x, y: x / y, f32(3, 1), f32(5, low=1), slow=True)
case("broadcast_fmod/broadcast", lambda x, y: x % y, i64(3, 1), i64(5, low=1), slow=True)
case("broadcast_fmod/bool", flow.fmod, boolean(8), np.bool_([True]), slow=True)
case("broadcast_fmod/huge_quotient", flow.fmod, f32(33, low=-1e38, high=1e38), f32(33, low=1))
case(
    "broadcast_fmod/float64/huge_quotient",
    flow.fmod,
    f64(33, low=-1e300, high=1e300),
    f64(33, low=1),
)
case("broadcast_fmod/float64/tiny", flow.fmod, f64(33), f64(33, low=1e-290, high=2e-290), slow=True)
case(
    "scalar_floordiv/exact_multiples",
    lambda x: x // 49,
    np.arange(50, dtype=np.float32) * 49,
    slow=True,
)

RECIPROCALS = {
    "reciprocal": flow.reciprocal,
    "reciprocal_no_nan": reciprocal_no_nan,
}
for op, function in RECIPROCALS.items():
    case(op, function, EDGES, ops=op)
    case(f"{op}/float64", function, f64(9), ops=op, slow=True)
case("reciprocal/of_integers", lambda x: 2 / x, i32(9), slow=True)


def mean_ctc_loss(scores, targets, input_lengths, target_lengths):
    """No other call gives an xdivy."""
    return nn.CTCLoss()(flow.log_softmax(scores, 2), targets, input_lengths, target_lengths)


for of in (f32, f64):
    lengths = np.int64([6, 5]), np.int64([3, 2])
    case(
        f"xdivy/{of.dtype}",
        mean_ctc_loss,
        of(6, 2, 4),
        i64(2, 3, low=1, high=4),
        *lengths,
        ops="xdivy",
        slow=of is f64,
    )
case(
    "scalar_fmod/float64/between_matmul_and_sum",
    lambda x, w: ((x @ w) % 0.75).sum(1),
    f64(19, 24),
    f64(24, 40),
    slow=True,
)
case(
    "floordiv/before_sum", lambda x, y: (x // y).sum(0), i64(19, 40), i64(19, 40, low=1), slow=True
)
