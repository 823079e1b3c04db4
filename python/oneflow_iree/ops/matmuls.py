"""Matrix products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import broadcast, expect, or_else, same, same_dtype, type_rule
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder.generic import (
    Loop,
    Read,
    broadcast_shape,
    broadcast_to,
    elementwise,
    loops,
)
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.reductions import contraction
from oneflow_iree.lowering.builder.tensors import Size, Tensor, product, type_of
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.ops.canonical import canonicalizes, renamed

_MATMUL: dict[str, Any] = {"transpose_a": False, "transpose_b": False, "alpha": 1.0}

# OneFlow's `matmul` takes only matrices. Ours also takes batches, which it broadcasts.
define("matmul batch_matmul broadcast_matmul", "a b -> out", Trait.CONTRACTION, **_MATMUL)
canonicalizes("batch_matmul", "broadcast_matmul")(renamed("matmul"))


@type_rule("matmul batch_matmul broadcast_matmul")
def matmul_type(
    a: TensorType, b: TensorType, *, transpose_a: bool, transpose_b: bool
) -> TensorType:
    expect(min(a.rank, b.rank) >= 2, f"needs operands of rank 2 or more, not {a} and {b}")
    same_dtype(a, b)
    rows, terms = a.sizes[-2:][:: -1 if transpose_a else 1]
    others, columns = b.sizes[-2:][:: -1 if transpose_b else 1]
    with or_else(f"needs the size {terms} where {b} has {others}"):
        same(terms, others)
    return a.with_shape(*broadcast(a.sizes[:-2], b.sizes[:-2]), rows, columns)


@lowers("matmul")
def matmul(
    a: Tensor,
    b: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1,
    contract: Callable[..., Tensor] = contraction,
) -> Tensor:
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    rows = a.shape[-1 if transpose_a else -2]
    # IREE tiles only plain matmuls, with at most one batch axis.
    if b.rank == 2 and not transpose_a:
        a = reshape(a, [product(a.shape[:-1]), a.shape[-1]]) if batch else a
    elif batch:
        a, b = (_with_one_batch_axis(x, batch) for x in (a, b))
    result = contract(*_loops_and_reads(a, b, transpose_a, transpose_b))
    if alpha != 1:
        result = elementwise(lambda element: element * alpha, result)
    return reshape(result, [*batch, rows, result.shape[-1]])


# These are not a `matmul`: they have no matrix to tile, pack or quantise on one side.
define("dot", "x y -> out")
define("matrix_vector_product vector_matrix_product", "a b -> out")


def _with_vector(a: TensorType, b: TensorType, ranks: tuple[int, int] = (1, 1)) -> TensorType:
    for x, rank in zip((a, b), ranks, strict=True):
        expect(x.rank == rank, f"needs a {'matrix' if rank == 2 else 'vector'}, not {x}")
    same_dtype(a, b)
    same(a.sizes[-1], b.sizes[0])
    return a.with_shape(*a.sizes[:-1], *b.sizes[1:])


type_rule("dot")(_with_vector)
type_rule("matrix_vector_product")(lambda a, b: _with_vector(a, b, (2, 1)))
type_rule("vector_matrix_product")(lambda a, b: _with_vector(a, b, (1, 2)))


@lowers("dot")
def dot(x: Tensor, y: Tensor) -> Tensor:
    k = Loop(product(x.shape))
    return contraction([], Read(x, k), Read(y, k))


@lowers("matrix_vector_product")
def matrix_vector_product(matrix: Tensor, vector: Tensor) -> Tensor:
    m, k = loops(*matrix.shape)
    return contraction([m], Read(matrix, m, k), Read(vector, k))


@lowers("vector_matrix_product")
def vector_matrix_product(vector: Tensor, matrix: Tensor) -> Tensor:
    k, n = loops(*matrix.shape)
    return contraction([n], Read(vector, k), Read(matrix, k, n))


def _with_one_batch_axis(x: Tensor, batch: list[Size]) -> Tensor:
    shape = (*batch, *x.shape[-2:])
    stretched = x if type_of(shape, x.dtype) == x.type else broadcast_to(x, shape)
    return reshape(stretched, [product(batch), *x.shape[-2:]])


def _loops_and_reads(
    a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool
) -> tuple[list[Loop], Read, Read]:
    *batch, m, k = loops(*a.shape)
    if transpose_a:
        m, k = k, m
    (n,) = loops(b.shape[-2 if transpose_b else -1])
    left = Read(a, *batch, *((k, m) if transpose_a else (m, k)))
    right = Read(b, *batch, *((n, k) if transpose_b else (k, n)))
    return [*batch, m, n], left, right
