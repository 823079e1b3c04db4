"""Steps that run in order: loops and branches written out, and running totals."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar, cast

from iree.compiler import ir

from oneflow_iree.ir.types import INT64
from oneflow_iree.lowering.builder.barriers import materialized, sized_like
from oneflow_iree.lowering.builder.emit import create
from oneflow_iree.lowering.builder.generic import Read, accumulate_with_history, loops
from oneflow_iree.lowering.builder.movement import slice_axes, update_slice
from oneflow_iree.lowering.builder.processor import may_cut_loops_short
from oneflow_iree.lowering.builder.reductions import blocks_of, is_within
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, working_dtype
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, at_least, full

_STEPS_OF_A_PIECE = 2**14

Carried = TypeVar("Carried", bound=Tensor | Scalar)


@contextmanager
def for_(start: Size, stop: Size, step: Size = 1) -> Iterator[Scalar]:
    """What the `with` block emits runs for each index of the range."""
    loop = create("scf.for", [as_index(bound).mlir for bound in (start, stop, step)], regions=1)
    body = loop.regions[0].blocks.append(ir.IndexType.get())
    with ir.InsertionPoint(body):
        yield Scalar(body.arguments[0], INT64)
        create("scf.yield")


def fori_loop(
    values: Sequence[Scalar],
    bounds: tuple[Size, Size, Size],
    update: Callable[[Scalar, list[Scalar]], Sequence[Scalar]],
) -> list[Scalar]:
    """`values` after `values = update(index, values)` for each index of `range(*bounds)`."""
    types = [x.mlir.type for x in values]
    operands = [x.mlir for x in (*map(as_index, bounds), *values)]
    loop = create("scf.for", operands, types, regions=1)
    body = loop.regions[0].blocks.append(ir.IndexType.get(), *types)

    def wrapped(found: Sequence[ir.Value]) -> list[Scalar]:
        return [Scalar(x, like.dtype) for x, like in zip(found, values, strict=True)]

    with ir.InsertionPoint(body):
        index, *current = body.arguments
        create("scf.yield", [x.mlir for x in update(Scalar(index, INT64), wrapped(current))])
    return wrapped(list(loop.results))


@contextmanager
def only_if(condition: Scalar) -> Iterator[None]:
    branch = create("scf.if", [condition.mlir], regions=2)
    with ir.InsertionPoint(branch.regions[0].blocks.append()):
        yield
        create("scf.yield")


def replaced_if(
    condition: Scalar, values: Sequence[Scalar], compute: Callable[[], Sequence[Scalar]]
) -> list[Scalar]:
    branch = create("scf.if", [condition.mlir], [x.mlir.type for x in values], regions=2)
    with ir.InsertionPoint(branch.regions[0].blocks.append()):
        create("scf.yield", [x.mlir for x in compute()])
    with ir.InsertionPoint(branch.regions[1].blocks.append()):
        create("scf.yield", [x.mlir for x in values])
    return [Scalar(x, like.dtype) for x, like in zip(branch.results, values, strict=True)]


def repeat(count: Size, step: Callable[..., Sequence[Carried]], *starts: Carried) -> list[Carried]:
    """Replace `starts` with `step(index, *values)`, `count` times.

    A loop over tensors launches its ops at each step. One over scalars goes in a generic's body.
    """
    if count == 0:
        return list(starts)
    bounds = [as_index(bound).mlir for bound in (0, count, 1)]
    types = [start.mlir.type for start in starts]
    loop = create("scf.for", [*bounds, *(start.mlir for start in starts)], types, regions=1)
    body = loop.regions[0].blocks.append(ir.IndexType.get(), *types)
    with ir.InsertionPoint(body):
        index, *values = body.arguments
        results = step(Scalar(index, INT64), *map(_like, starts, values))
        create("scf.yield", [result.mlir for result in results])
    finals = map(_like, starts, loop.results)
    return [
        cast(Carried, materialized(x, "loop-schedule")) if isinstance(x, Tensor) else x
        for x in finals
    ]


def _like(start: Carried, value: ir.Value) -> Carried:
    if isinstance(start, Tensor):
        return cast(Carried, sized_like(start, value))
    return cast(Carried, Scalar(value, start.dtype))


def bit_length(size: Size) -> Size:
    """How many halvings bring a size to 0."""
    if isinstance(size, int):
        return size.bit_length()

    def halve(_: Scalar, rest: Scalar, length: Scalar) -> list[Scalar]:
        return [rest // 2, length + (rest > 0).to(INT64).as_index()]

    return repeat(INT64.itemsize * 8, halve, size.as_index(), as_index(0))[1]


def scan(x: Tensor, axis: int, start: float, combine: Callable[[Scalar, Scalar], Scalar]) -> Tensor:
    """Each total on the way as `combine(total, element)` is folded along an axis, in order."""
    if x.shape[axis] == 1:
        return x
    others = [size for other, size in enumerate(x.shape) if other != axis]
    totals = full(others, start, working_dtype(x.dtype))
    x = materialized(x, "scan-fusion")

    def scan_from(before: Tensor, part: Tensor) -> list[Tensor]:
        source = loops(*part.shape)
        over = [loop for loop in source if loop is not source[axis]]
        results = accumulate_with_history(over, Read(part, *source), combine, before)
        return [materialized(result, "scan-fusion") for result in results]

    if is_one_piece(x.shape[axis]):
        return scan_from(totals, x)[1]

    def scan_piece(first: Scalar, size: Size, before: Tensor, history: Tensor) -> list[Tensor]:
        after, part = scan_from(before, piece_of(x, axis, first, size))
        starts: list[Size] = [first if other == axis else 0 for other in range(x.rank)]
        return [after, update_slice(history, part, starts)]

    return in_pieces(x.shape[axis], 1, scan_piece, totals, full(x.shape, 0, x.dtype))[1]


def is_one_piece(steps: Size) -> bool:
    """Whether one dispatch can be trusted with so many steps in a row."""
    return not may_cut_loops_short() or is_within(steps, _STEPS_OF_A_PIECE)


def in_pieces(
    count: Size, steps_of_each: Size, step: Callable[..., Sequence[Tensor]], *starts: Tensor
) -> list[Tensor]:
    """`repeat` for `step(first, size, *values)`, on runs of `count` items that suit a dispatch."""
    longest = _STEPS_OF_A_PIECE // as_index(at_least(steps_of_each, 1))
    blocks, size = blocks_of(count, maximum(longest, 1))

    def piece(index: Scalar, *values: Tensor) -> Sequence[Tensor]:
        first = index * size
        return step(first, minimum(as_index(count) - first, size), *values)

    return repeat(blocks, piece, *starts)


def piece_of(x: Tensor, axis: int, first: Scalar, size: Size) -> Tensor:
    starts: list[Size] = [first if other == axis else 0 for other in range(x.rank)]
    return materialized(slice_axes(x, starts, [*x.shape[:axis], size, *x.shape[axis + 1 :]]))
