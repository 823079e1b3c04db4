# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
import oneflow as flow

from oneflow_iree.testing import boolean, case, f16, f32, f64, i8, i32, i64, u8

case("flip", flow.flip, f32(3, 4, 5), (0, -1), ops="flip")
case("flip/long_vector", flow.flip, f32(67), (0,))
case("flip/middle_axis", flow.flip, f32(2, 5, 32), (1,), slow=True)
case("flip/one_row", flow.flip, f32(1, 64), (0, 1), slow=True)
case("flip/one_column", flow.flip, f32(64, 1), (0,), slow=True)
case("flip/no_axes", flow.flip, f32(2, 3), (), slow=True)
case("flip/empty", flow.flip, f32(0, 3), (1,), slow=True)
case("flip/between_maps", lambda x: (x * 2).flip(1) + x, f32(8, 48), slow=True)

case("roll", flow.roll, f32(2, 5, 7, 16), (-2, 3), (1, 2), ops="roll")
case("roll/flattened", flow.roll, f32(3, 11), 5, ops="roll")
case("roll/beyond_the_size", flow.roll, i64(3, 4), (7, -9), (1, 0))
# Eager reads -1 as "no axis given", and passes over other negative and repeated axes.
case("roll/axis_minus_one", flow.roll, f32(3, 4), 1, -1)
case("roll/negative_axis", flow.roll, f32(3, 4, 5), (1, 2), (0, -2), slow=True)
case("roll/repeated_axis", flow.roll, f32(5, 4), (1, 2), (0, 0), slow=True)
case("roll/by_zero", flow.roll, f32(3, 4), 0, 1, slow=True)
case("roll/last_axis", flow.roll, f32(4, 64), 3, 1, slow=True)
case("roll/long_vector", flow.roll, f32(128), -5, 0, slow=True)
case("roll/unit_axis", flow.roll, f32(1, 4), 3, 0, slow=True)
case("roll/there_and_back", lambda x: (x.roll(-3, 1) * x).roll(3, 1), f32(2, 14, 32), slow=True)

case("diag/of_vector", flow.diag, f32(3), 2, ops="diag")
case("diag/of_vector_below", flow.diag, i64(4), -1, ops="diag")
case("diag/of_matrix", flow.diag, f32(4, 6), 1, ops="diag")
case("diag/of_long_vector", flow.diag, f32(32))
case("diag/of_no_elements", flow.diag, f32(0), 2, expected=np.zeros((2, 2), np.float32))
case("diag/of_one_element", flow.diag, f32(1), 1, slow=True)
case("diag/of_nan", flow.diag, np.float32([np.nan, np.inf]), slow=True)
case("diag/of_matrix_below", flow.diag, f32(5, 3), -3, slow=True)
case("diag/of_large_matrix", flow.diag, f32(64, 64), slow=True)

case("diagonal", flow.diagonal, f32(3, 2, 5), 1, 0, 2, ops="diagonal")
case("diagonal/below", flow.diagonal, f32(2, 3, 4, 5), -2, -1, 1, ops="diagonal")
case("diagonal/main", flow.diagonal, f32(32, 32), slow=True)
case("diagonal/batched", flow.diagonal, f32(3, 16, 16), 0, 1, 2, slow=True)
case("diagonal/corner", flow.diagonal, f32(3, 4), 3, slow=True)
case("diagonal/outside", flow.diagonal, f32(3, 4), 5, slow=True)

case("as_strided", flow.as_strided, f32(4, 5), (3, 2), (4, 7), 4, ops="as_strided")
case("as_strided/overlapping", flow.as_strided, f32(64), (16, 32), (1, 1), 3)
case("as_strided/zero_stride", flow.as_strided, f32(6), (3, 4), (2, 0), 1)
case("as_strided/one_run", flow.as_strided, f32(8, 8), (32,), (1,), 5, slow=True)
case(
    "as_strided/out_of_range", flow.as_strided, f32(4, 5), (3, 2), (4, 7), 5, raises="element 20\\b"
)

case("unfold", lambda x: x.unfold(1, 3, 2), f32(2, 8, 3), ops="unfold_tensor")
case("unfold/patches", lambda x: x.unfold(2, 2, 2).unfold(3, 3, 1), f32(1, 2, 4, 5))
case("unfold/frames", lambda x: x.unfold(0, 16, 1), f32(79), slow=True)
case("unfold/gaps", lambda x: x.unfold(0, 2, 5), f32(13, 2), slow=True)
case("unfold/whole_axis", lambda x: x.unfold(1, 4, 1), f32(3, 4), slow=True)
case("unfold/single_elements", lambda x: x.unfold(0, 1, 2), f32(5), slow=True)


def repeated(x, repeats, total):
    return flow.repeat_interleave(x, repeats, dim=0, output_size=total)


case(
    "repeat_interleave",
    lambda x: flow.repeat_interleave(x, 3, dim=1),
    f32(2, 5, 2),
    ops="repeat_interleave",
)
case("repeat_interleave/flattened", lambda x: flow.repeat_interleave(x, 2), i64(3, 11), slow=True)
case("repeat_interleave/one_element", lambda x: flow.repeat_interleave(x, 4), f32(1), slow=True)
case("repeat_interleave/once", lambda x: flow.repeat_interleave(x, 1, dim=-1), f32(2, 8), slow=True)
COUNTS = np.int64([0, 2, 0, 0, 3, 1, 0])
case(
    "repeat_interleave/tensor",
    repeated,
    f32(7, 2),
    COUNTS,
    6,
    ops="repeat_interleave",
)
case("repeat_interleave/wrong_total", repeated, f32(7), COUNTS, 8, raises="add up to 8")
case(
    "repeat_interleave/negative",
    repeated,
    f32(2),
    np.int64([-1, 3]),
    2,
    raises="negative",
    slow=True,
)

for make in (f64, i8, u8, i32, boolean):
    case(f"flip/{make.dtype}", flow.flip, make(3, 17), (1,), slow=True)
    case(f"roll/{make.dtype}", flow.roll, make(3, 17), 2, 1, slow=True)
for make in (f64, i8, i32, boolean):
    case(f"diag/{make.dtype}", flow.diag, make(5), slow=True)
for make in (f16, i8, i64):
    case(f"diagonal/{make.dtype}", flow.diagonal, make(4, 5), slow=True)
    case(f"as_strided/{make.dtype}", flow.as_strided, make(12), (2, 3), (1, 4), 0, slow=True)
    case(f"unfold/{make.dtype}", lambda x: x.unfold(0, 3, 2), make(9), slow=True)
