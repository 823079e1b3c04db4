"""Sums, products and extremes of any length.

Taken one term after another, a sum's rounding errors grow with its length. So one that may be long
is kept in float64, or else is taken in blocks, whose results are folded in turn.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from oneflow_iree.ir.types import FLOAT32, FLOAT64, DType
from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.loops import Loop, Read, accumulate, folded_loops, loops
from oneflow_iree.lowering.builder.processor import has_float64, may_cut_loops_short
from oneflow_iree.lowering.builder.scalars import Scalar, minimum, select, working_dtype
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, full, product

LONGEST_PLAIN_SUM = 1024
_BLOCK = 1024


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
    if (drifts and not widens) or (is_long and may_cut_loops_short()):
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
    """How many blocks of equal size cover `count` terms, and that size."""
    if isinstance(count, Scalar):
        count = Scalar(count.mlir, count.dtype)  # These are no sizes of the program's own.
    blocks = (count + (longest - 1)) // longest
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
