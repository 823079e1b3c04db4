"""Sums, products and extremes of any length, and contractions such as matmuls and convolutions.

Taken one term after another, a sum's rounding errors grow with its length. So one that may be long
is kept in float64, or else is taken in blocks, whose results are folded in turn.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from oneflow_iree.ir.type_rules import axis_index
from oneflow_iree.ir.types import FLOAT32, FLOAT64, DType
from oneflow_iree.lowering.builder.barriers import force_copy, materialized
from oneflow_iree.lowering.builder.generic import (
    Loop,
    Read,
    accumulate,
    cast,
    elementwise,
    folded_loops,
    generate,
    loops,
)
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.origins import is_float_product, may_need_no_input
from oneflow_iree.lowering.builder.processor import has_float64, is_for_gpu, works_around
from oneflow_iree.lowering.builder.scalars import Scalar, minimum, select, working_dtype
from oneflow_iree.lowering.builder.tensors import (
    Size,
    Tensor,
    as_index,
    at_least,
    full,
    product,
    size_as,
)

LONGEST_PLAIN_SUM = 1024
_BLOCK = 1024

_MOST_ON_STACK = 1024

LONGEST_PLAIN_PRODUCT = 4608
"""The rounding errors of more terms, taken in one go, can pass an op's tolerance."""

_NARROW = 8
"""A matmul with so few rows or columns gains little from IREE's tiles."""


@dataclass(frozen=True)
class Fold:
    """`combine(total, term)` is associative but for rounding, and `start` changes no total."""

    start: float
    combine: Callable[[Scalar, Scalar], Scalar]
    rounds: bool = False


SUM = Fold(0, operator.add, rounds=True)
PRODUCT = Fold(1, operator.mul, rounds=True)


def is_within(count: Size, limit: int) -> bool:
    return isinstance(count, int) and count <= limit


def fold(
    how: Fold,
    over: Sequence[Loop],
    reads: Sequence[Read],
    term: Callable[..., Scalar],
    dtype: DType,
    *,
    reducing: Sequence[Loop] = (),
    longest_plain: int | None = LONGEST_PLAIN_SUM,
) -> Tensor:
    """Fold `term(*elements read)`, which has `dtype`, over the loops as `accumulate` would.

    The totals of float32 terms may be float64. Up to `longest_plain` terms, or any number if it is
    None, are taken as they come.
    """
    inner = folded_loops(over, reads, reducing)
    count = 0 if any(x.size == 0 for x in inner) else product(loop.size for loop in inner)
    is_long = longest_plain is not None and not is_within(count, longest_plain)
    drifts = is_long and how.rounds and dtype.kind == "f"
    widens = drifts and dtype == FLOAT32 and has_float64()
    wide = FLOAT64 if widens else dtype
    # On a GPU each total is one thread's, which is slow, and which llvmpipe may cut short.
    if (drifts and not widens) or (is_long and is_for_gpu()):
        return _in_blocks(how, over, inner, reads, term, wide)
    return _in_order(how, over, inner, reads, term, wide)


def _in_order(
    how: Fold,
    over: Sequence[Loop],
    inner: Sequence[Loop],
    reads: Sequence[Read],
    term: Callable[..., Scalar],
    dtype: DType,
) -> Tensor:
    def step(*elements: Scalar) -> Scalar:
        value = term(*elements[:-1])
        return how.combine(elements[-1], value.to(working_dtype(dtype)))

    starts = full([loop.size for loop in over], how.start, dtype)
    return accumulate(over, reads, step, starts, reducing=inner)[0]


def _in_blocks(
    how: Fold,
    over: Sequence[Loop],
    inner: Sequence[Loop],
    reads: Sequence[Read],
    term: Callable[..., Scalar],
    dtype: DType,
) -> Tensor:
    count = product(loop.size for loop in inner)
    blocks, size = blocks_of(count, _BLOCK)
    block, place = loops(blocks, size)
    sources = [materialized(read.tensor) for read in reads]

    def term_of_block() -> Scalar:
        position = block.value * size + place.value
        with at_position(inner, minimum(position, as_index(count) - 1)):
            value = term(*(read.gather_from(x) for read, x in zip(reads, sources, strict=True)))
        return select(position < count, value, how.start)

    parts = _in_order(how, [*over, block], [place], [], term_of_block, dtype)
    read = Read(materialized(parts), *over, block)
    again = _in_blocks if isinstance(blocks, int) and blocks > _BLOCK else _in_order
    return again(how, over, [block], [read], lambda part: part, dtype)


def blocks_of(count: Size, longest: Size) -> tuple[Size, Size]:
    """How many blocks of equal size cover `count` terms, and that size. There is at least one."""
    if isinstance(count, Scalar):
        count = Scalar(count.mlir, count.dtype)  # These are no sizes of the program's own.
    blocks = at_least((count + (longest - 1)) // longest, 1)
    return blocks, (count + blocks - 1) // blocks


@contextmanager
def at_position(nest: Sequence[Loop], position: Scalar) -> Iterator[None]:
    """Within the `with` block, the loops have the values of that step of their nest."""
    with ExitStack() as stack:
        for loop in reversed(nest[1:]):
            stack.enter_context(loop.standing_at(position % loop.size))
            position //= loop.size
        for loop in nest[:1]:
            stack.enter_context(loop.standing_at(position))
        yield


def reduce(
    x: Tensor,
    axes: Iterable[int],
    start: float,
    combine: Callable[[Scalar, Scalar], Scalar],
    keepdims: bool = False,
) -> Tensor:
    """Fold `combine(total, element)`, which does not round, over axes."""
    return fold_axes(Fold(start, combine), x, axes, keepdims)


def fold_axes(
    how: Fold,
    x: Tensor,
    axes: Iterable[int],
    keepdims: bool = False,
    term: Callable[[Scalar], Scalar] = lambda element: element,
) -> Tensor:
    reduced = {axis_index(axis, x.rank) for axis in axes}
    source = loops(*x.shape)
    over = [loop for axis, loop in enumerate(source) if axis not in reduced]
    if all(loop.size == 1 for loop in over) and _may_fill_the_stack(x):
        x = force_copy(x, "reduction-without-input")
    totals = fold(how, over, [Read(x, *source)], term, working_dtype(x.dtype))
    kept_shape = [1 if axis in reduced else size for axis, size in enumerate(x.shape)]
    return reshape(cast(totals, x.dtype), kept_shape if keepdims else totals.shape)


def _may_fill_the_stack(x: Tensor) -> bool:
    is_small = x.type.is_static and x.type.size <= _MOST_ON_STACK
    return not is_small and may_need_no_input(x.mlir)


def sum_over(x: Tensor, axes: Iterable[int], keepdims: bool = False) -> Tensor:
    if is_float_product(x.mlir) and works_around("sum-of-products"):
        # Adding 0 changes no sum, and IREE cannot drop it, because of -0.
        return fold_axes(SUM, x, axes, keepdims, lambda element: element + 0.0)
    return fold_axes(SUM, x, axes, keepdims)


def mean_over(x: Tensor, axes: Sequence[int], keepdims: bool = False) -> Tensor:
    totals = sum_over(cast(x, working_dtype(x.dtype)), axes, keepdims)
    count = product(x.shape[axis] for axis in axes)
    return elementwise(lambda total: total / size_as(count, total.dtype), totals, dtype=x.dtype)


def contraction(over: Sequence[Loop], left: Read, right: Read) -> Tensor:
    """The sum of the two reads' products, over the loops not in `over`."""
    dtype = left.tensor.dtype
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
        if not batch and works_around("gather-from-fewer-axes"):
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
