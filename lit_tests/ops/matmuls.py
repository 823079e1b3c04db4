# REQUIRES: oneflow
# RUN: %differential %s
import numpy as np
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

case(
    "matmul/not_finite",
    product(),
    np.float32([[np.inf, 1], [0, np.nan]]),
    np.float32([[0, 1], [1, 1]]),
    slow=True,
)
case("matmul/long_inner_axis", product(), f32(3, 4096), f32(4096, 5), slow=True)
case("batch_matmul/float64", flow.bmm, f64(2, 5, 7), f64(2, 7, 3), slow=True)
case("batch_matmul/batch_of_one", flow.bmm, f32(1, 5, 7), f32(1, 7, 3), slow=True)
case("mm", flow.mm, f32(17, 9), f32(9, 33), slow=True)
for op, function, a, b in [
    ("dot", flow.dot, (37,), (37,)),
    ("matrix_vector_product", flow.mv, (5, 37), (37,)),
    ("vector_matrix_product", product(), (37,), (37, 5)),
]:
    case(op, function, f32(*a), f32(*b), ops=op)
    case(f"{op}/float64", function, f64(*a), f64(*b), ops=op, slow=True)
    case(f"{op}/one_element", function, f32(*[1] * len(a)), f32(*[1] * len(b)), slow=True)
case("matrix_vector_product/integers", product(), i32(5, 7), i32(7), slow=True)
case("matrix_vector_product/large", flow.mv, f32(1000, 768), f32(768), slow=True)
case(
    "addmm",
    lambda c, a, b: flow.addmm(c, a, b, alpha=2, beta=0.5),
    f32(5, 9),
    f32(5, 7),
    f32(7, 9),
    slow=True,
)
case(
    "baddbmm",
    lambda c, a, b: flow.baddbmm(c, a, b, alpha=2, beta=0.5),
    f32(2, 5, 9),
    f32(2, 5, 7),
    f32(2, 7, 9),
    slow=True,
)
case("tensordot/count", lambda a, b: flow.tensordot(a, b, 2), f32(3, 4, 5), f32(4, 5, 6), slow=True)
case(
    "tensordot/axes",
    lambda a, b: flow.tensordot(a, b, [[0, 2], [2, 1]]),
    f32(3, 4, 5),
    f32(6, 5, 3),
    slow=True,
)
case(
    "fused_matmul_bias",
    lambda x, weight, bias: flow._C.fused_matmul_bias(x, weight, bias=bias),
    f32(3, 7),
    f32(5, 7),
    f32(5),
    slow=True,
)
case(
    "fused_mlp",
    lambda x, w1, w2, b1, b2: flow._C.fused_mlp(x, [w1, w2], [b1, b2], True),
    f32(3, 7),
    f32(5, 7),
    f32(4, 5),
    f32(5),
    f32(4),
    slow=True,
)

# These sizes are large enough for IREE to fail if it fuses the slices into the product.
case(
    "batch_matmul/transposed_slices",
    lambda x: x[..., :16].transpose(1, 2) @ x[..., 16:32].permute(0, 2, 3, 1),
    f32(1, 196, 4, 64),
)
case(
    "matmul/added_to_a_slice",
    lambda x, a, b: x[:, 0] * 2 + a @ b,
    *(f32(64, 50, 64), f32(64, 64), f32(64, 64)),
)
for name, program, shapes in [
    ("matmul", lambda a, b: a[:, 8:520] @ b[:, ::2], [(200, 600), (512, 400)]),
    ("matrix_vector_product", lambda a, v: a[:, 8:520] @ v[::2], [(200, 600), (1024,)]),
    ("vector_matrix_product", lambda v, a: v[::2] @ a[8:520, 3:], [(1024,), (600, 200)]),
]:
    case(f"{name}/slices", program, *(f32(*shape) for shape in shapes), ops=name, slow=True)


def with_two_results(a, b):
    hidden = (a @ b).relu()
    return hidden, hidden * 2 + 1


# The same, if it fuses both results into the product.
case("matmul/two_results", with_two_results, f32(12544, 27), f32(27, 64))
case(
    "matmul/of_merged_heads",
    lambda p, v, w: (p @ v).transpose(1, 2).reshape(2, 16, 1536).relu() @ w,
    *(f32(2, 12, 16, 49), f32(2, 12, 49, 128), f32(1536, 64)),
)

SIZES = {"b": 2, "h": 3, "i": 4, "j": 5, "k": 6, "d": 7, ".": 2}
QUICK_EQUATIONS = ["bhid,bhjd->bhij", "bi,ijk,bk->bj", "ii->"]
SLOW_EQUATIONS = [
    *("ij,jk", "ij->ji", "ij->", "ij->j", "i,i->", "i,j->ij", "ij,j->i", "ij,ij->ij", "ii->i"),
    *("bhij,bhjd->bihd", "bid,hjd->bhij", "...ij,...jk->...ik", "bijd,ikd->bijk"),
]
for equation in QUICK_EQUATIONS + SLOW_EQUATIONS:
    terms = equation.partition("->")[0].split(",")
    case(
        f"einsum/{equation}",
        lambda *operands, equation=equation: flow.einsum(equation, *operands),
        *(f32(*(SIZES[letter] for letter in term)) for term in terms),
        slow=equation in SLOW_EQUATIONS,
    )
