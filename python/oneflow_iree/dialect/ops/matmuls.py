"""Matrix products."""

from oneflow_iree.dialect.spec import define

define(
    "matmul batch_matmul broadcast_matmul",
    "a b -> out",
    transpose_a=False,
    transpose_b=False,
    alpha=1.0,
)
define("dot", "x y -> out")
define("matrix_vector_product vector_matrix_product", "a b -> out")
