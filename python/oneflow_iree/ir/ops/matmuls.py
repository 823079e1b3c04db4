"""Matrix products."""

from __future__ import annotations

from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import broadcast, same, type_rule
from oneflow_iree.ir.types import TensorType

define(
    "matmul batch_matmul broadcast_matmul",
    "a b -> out",
    transpose_a=False,
    transpose_b=False,
    alpha=1.0,
)
define("dot", "x y -> out")
define("matrix_vector_product vector_matrix_product", "a b -> out")


@type_rule("matmul batch_matmul broadcast_matmul")
def matmul_type(
    a: TensorType, b: TensorType, *, transpose_a: bool, transpose_b: bool
) -> TensorType:
    rows, terms = a.sizes[-2:][:: -1 if transpose_a else 1]
    others, columns = b.sizes[-2:][:: -1 if transpose_b else 1]
    same(terms, others)
    return a.with_shape(*broadcast(a.sizes[:-2], b.sizes[:-2]), rows, columns)


@type_rule("dot matrix_vector_product vector_matrix_product")
def _with_vector(a: TensorType, b: TensorType) -> TensorType:
    same(a.sizes[-1], b.sizes[0])
    return a.with_shape(*a.sizes[:-1], *b.sizes[1:])
