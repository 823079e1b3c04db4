"""The kernel that adds rows of one tensor to rows of another, one edge at a time.

Each workgroup owns some rows of the result, reads every edge, and adds those that end in its rows.
So no two threads write one row, and a row's terms are added in the order of the edges, as in eager.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from iree.compiler import ir

from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.kernels import Buffer, counting, only_if, run_kernel, splat
from oneflow_iree.lowering.builder.scalars import Scalar, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, size_as
from oneflow_iree.tensor_types import INT64

_LANES = (16, 4, 1)
_BLOCK_BITS = 4
"""Rows go to the workgroups in turn, 16 at a time: whole cache lines, and hubs are spread out."""

_MOST_WORKGROUPS = 16
_COLUMNS_PER_WORKGROUP = 16
"""Each workgroup reads all the edges, which pays only if rows are wide."""


@dataclass(frozen=True)
class Ends:
    """One end of each edge. The last axis of `ids` runs over the edges."""

    ids: Tensor
    from_end: bool


def add_rows(
    base: Tensor,
    table: Tensor,
    sources: Ends,
    targets: Ends,
    scales: Sequence[Tensor],
    divides: Sequence[bool],
) -> Tensor:
    """`base`, with row `source` of `table`, scaled, added to row `target` for each edge.

    An edge that has an id out of range is passed over.
    """
    axis = targets.ids.rank - 1
    groups = _merged_row_axes(base, scales, axis)
    workgroups = _workgroup_count(base.shape[axis + 1 :])
    fill = _constant_in(base)

    def merged(x: Buffer) -> Buffer:
        row = (product(x.shape[i] for i in group) for group in groups)
        return replace(x, shape=(*x.shape[: axis + 1], *row))

    def body(
        workgroup: Scalar, result: Buffer, source_ids: Buffer, target_ids: Buffer, *floats: Buffer
    ) -> None:
        result, rows, *others = map(merged, (result, *floats))
        factors, row_shape = others[: len(scales)], result.shape[axis + 1 :]

        def start(lanes: int, *at: Scalar) -> Scalar:
            if fill is None:
                return others[-1].load(lanes, *at)
            return splat(
                Scalar(emit("arith.constant", [], fill.type, value=fill), base.dtype), lanes
            )

        with _each_index(result.shape[:axis]) as batch:
            with _each_own_row(workgroup, workgroups, result.shape[axis]) as row:
                place = (*batch, row)
                _each_vector(
                    row_shape, lambda n, *at: result.store(start(n, *place, *at), *place, *at)
                )
            with counting(0, target_ids.shape[-1]) as edge:
                target, is_target = _row(target_ids.element(*batch, edge), targets, result)
                with only_if(((target >> _BLOCK_BITS) & workgroups - 1).equals(workgroup)):
                    source, is_source = _row(source_ids.element(*batch, edge), sources, rows)

                    def add(lanes: int, *at: Scalar) -> None:
                        term = rows.load(lanes, *batch, source, *at)
                        for factor, is_divisor in zip(factors, divides, strict=True):
                            scale = factor.load(lanes, *batch, edge, *at)
                            term = term / scale if is_divisor else term * scale
                        place = (*batch, target, *at)
                        result.store(result.load(lanes, *place) + term, *place)

                    with only_if(is_source & is_target):
                        _each_vector(row_shape, add)

    inputs = [sources.ids, targets.ids, table, *scales, *([base] if fill is None else [])]
    return run_kernel("add_rows", inputs, base.shape, base.dtype, workgroups, body)


def _row(stored: Scalar, ends: Ends, x: Buffer) -> tuple[Scalar, Scalar]:
    """The row of `x` that an id names, and whether there is one."""
    row, count = stored.to(INT64), size_as(x.shape[ends.ids.rank - 1], INT64)
    if ends.from_end:
        row = select(row < 0, row + count, row)
    return row.as_index(), (row >= 0) & (row < count)


@contextmanager
def _each_index(shape: Sequence[Size]) -> Iterator[list[Scalar]]:
    with ExitStack() as nest:
        yield [nest.enter_context(counting(0, size)) for size in shape]


@contextmanager
def _each_own_row(workgroup: Scalar, workgroups: int, count: Size) -> Iterator[Scalar]:
    with (
        counting(workgroup << _BLOCK_BITS, count, workgroups << _BLOCK_BITS) as first,
        counting(first, minimum(first + (1 << _BLOCK_BITS), as_index(count))) as row,
    ):
        yield row


def _each_vector(shape: Sequence[Size], step: Callable[..., None]) -> None:
    """`step(lanes, *indices)` over a row: wide vectors first, and narrower ones for the rest."""
    with _each_index(shape[:-1]) as outer:
        done: Size = 0
        for lanes in _LANES:
            stop = shape[-1] // lanes * lanes
            if stop != done:
                with counting(done, stop, lanes) as column:
                    step(lanes, *outer, column)
            done = stop


def _merged_row_axes(base: Tensor, scales: Sequence[Tensor], axis: int) -> list[list[int]]:
    """Runs of a row's axes that can be walked as one, since each scale broadcasts all or none."""
    long_axes = [i for i in range(axis + 1, base.rank) if base.shape[i] != 1]
    runs = itertools.groupby(long_axes, lambda i: [x.shape[i] == 1 for x in scales])
    return [list(run) for _, run in runs] or [[]]


def _workgroup_count(row_shape: Sequence[Size]) -> int:
    """A power of two. A row of unknown width is taken to be wide."""
    static = [size for size in row_shape if isinstance(size, int)]
    if len(static) < len(row_shape):
        return _MOST_WORKGROUPS
    wanted = min(max(math.prod(static) // _COLUMNS_PER_WORKGROUP, 1), _MOST_WORKGROUPS)
    return 1 << wanted.bit_length() - 1


def _constant_in(x: Tensor) -> ir.Attribute | None:
    """The constant that `x` is filled with, if it is. The kernel then has no need to read `x`."""
    while x.reshaped_from is not None:
        x = x.reshaped_from
    owner = x.mlir.owner
    if isinstance(owner, ir.Block) or owner.operation.name != "linalg.fill":
        return None
    element = owner.operands[0].owner
    is_constant = not isinstance(element, ir.Block) and element.operation.name == "arith.constant"
    return element.attributes["value"] if is_constant else None
