"""Reads one element of each row, such as the score of a sample's class."""

from __future__ import annotations

from oneflow_iree.ir.types import INT64
from oneflow_iree.lowering.builder.indices import clamped
from oneflow_iree.lowering.builder.loops import Read, generate, loops
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.lowering.builder.tensors import Size, Tensor, size_as
from oneflow_iree.support.errors import Error


def is_index_of(index: Scalar, size: Size) -> Scalar:
    return (index >= 0) & (index.to(INT64) < size_as(size, INT64))


def pick_from_rows(x: Tensor, columns: Tensor) -> Tensor:
    """`x[*row, columns[*row]]`. A column out of range counts as the nearest one."""
    if x.rank == 0 or x.shape[-1] == 0:
        raise Error(f"needs an axis of classes, which {x.type} lacks")
    rows = loops(*x.shape[:-1])

    def pick(column: Scalar) -> Scalar:
        return x.gather(*(row.value for row in rows), clamped(column, x.shape[-1]))

    return generate(rows, [Read(columns, *rows)], pick, x.dtype)
