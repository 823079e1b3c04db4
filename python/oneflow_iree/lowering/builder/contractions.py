"""Sums of products, such as matmuls and convolutions."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.folds import SUM, at_position, blocks_of, fold, is_within
from oneflow_iree.lowering.builder.loops import Loop, Read, folded_loops, generate, loops
from oneflow_iree.lowering.builder.maps import cast, sum_over
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.scalars import Scalar, minimum, select, working_dtype
from oneflow_iree.lowering.builder.tensors import Tensor, as_index, product
from oneflow_iree.support.errors import Error

LONGEST_PLAIN_PRODUCT = 4608
"""The rounding errors of more terms, taken in one go, can pass an op's tolerance."""

_NARROW = 8
"""A matmul with so few rows or columns gains little from IREE's tiles."""


def sum_of_products(over: Sequence[Loop], left: Read, right: Read) -> Tensor:
    """A contraction: the sum over the loops not in `over`."""
    dtype = left.tensor.dtype
    if right.tensor.dtype != dtype:
        raise Error(f"needs operands of one dtype, not {dtype} and {right.tensor.dtype}")
    inner = folded_loops(over, [left, right])
    is_long = not is_within(product(loop.size for loop in inner), LONGEST_PLAIN_PRODUCT)
    if is_long and dtype.kind == "f" and len(inner) == 1 and _is_wide_matmul(over, left, right):
        return cast(_in_batches(over, inner[0], left, right), dtype)
    return cast(_folded(over, left, right, LONGEST_PLAIN_PRODUCT), dtype)


def _folded(over: Sequence[Loop], left: Read, right: Read, longest_plain: int | None) -> Tensor:
    dtype = working_dtype(left.tensor.dtype)
    return fold(SUM, over, [left, right], operator.mul, dtype, longest_plain=longest_plain)


def _is_wide_matmul(over: Sequence[Loop], left: Read, right: Read) -> bool:
    if len(over) < 2 or any(is_within(loop.size, _NARROW) for loop in over[-2:]):
        return False
    *batch, m, n = over
    return all(
        {*read.indices} == {*batch, own, *folded_loops(over, [read])}
        for read, own in ((left, m), (right, n))
    )


def _in_batches(over: Sequence[Loop], k: Loop, left: Read, right: Read) -> Tensor:
    """Each block of terms is one matmul of a batch, which IREE tiles like any other."""
    *batch, m, n = over
    blocks, size = blocks_of(k.size, LONGEST_PLAIN_PRODUCT)
    block = Loop(blocks)
    each, place = loops(product(loop.size for loop in (*batch, block)), size)

    def in_blocks(read: Read, *nest: Loop) -> Read:
        if not batch:  # IREE 20241104.1068 fails on a gather from fewer axes than its nest has.
            read = Read(reshape(read.tensor, [1, *read.tensor.shape]), 0, *read.indices)
        source = materialized(read.tensor)

        def element() -> Scalar:
            with at_position([*batch, block], each.value):
                position = block.value * size + place.value
                with k.standing_at(minimum(position, as_index(k.size) - 1)):
                    return select(position < k.size, read.gather_from(source), 0)

        return Read(materialized(generate(nest, [], element, source.dtype)), *nest)

    operands = in_blocks(left, each, m, place), in_blocks(right, each, place, n)
    parts = materialized(_folded([each, m, n], *operands, longest_plain=None))
    return sum_over(reshape(parts, [loop.size for loop in (*batch, block, m, n)]), [-3])
