# REQUIRES: oneflow
# RUN: %differential %s
import oneflow as flow
from oneflow import nn

from oneflow_iree.testing import case, f32, f64, i32, seeded


def product(**attributes):
    return lambda a, b: flow.matmul(a, b, **attributes)


for op, a, b in [
    ("matmul", (), ()),
    ("batch_matmul", (2, 3), (2, 3)),
    ("broadcast_matmul", (2, 3), ()),
]:
    case(op, product(), f32(*a, 5, 7), f32(*b, 7, 9), ops=op)
    case(f"{op}/transpose_a", product(transpose_a=True), f32(*a, 7, 5), f32(*b, 7, 9), ops=op)
    case(f"{op}/transpose_b", product(transpose_b=True), f32(*a, 5, 7), f32(*b, 9, 7), ops=op)
    case(f"{op}/alpha", product(alpha=0.3), f32(*a, 5, 7), f32(*b, 7, 9), ops=op)
case(
    "broadcast_matmul/both_sides", product(), f32(2, 1, 5, 7), f32(3, 7, 4), ops="broadcast_matmul"
)
case("broadcast_matmul/left", product(), f32(5, 7), f32(3, 7, 4), ops="broadcast_matmul")
case("matmul/one_row", product(), f32(1, 70), f32(70, 33))
case("matmul/one_column", product(), f32(33, 70), f32(70, 1))
case("matmul/outer", product(), f32(5, 1), f32(1, 4))
case("matmul/float64", product(), f64(5, 7), f64(7, 9))
case("matmul/integers", product(), i32(5, 7), i32(7, 9))
case("linear", seeded(nn.Linear(20, 11)), f32(3, 20))
case("linear/no_bias", seeded(nn.Linear(20, 11, bias=False)), f32(2, 3, 20))
case(
    "mlp",
    seeded(nn.Sequential(nn.Linear(9, 33), nn.ReLU(), nn.Dropout(), nn.Linear(33, 4))),
    f32(5, 9),
)
