"""A gather and the scatter that it feeds, as one op. `--fuse-gather-scatter` makes these.

An index out of range fails the call. In the kernel for a CPU, each workgroup owns some rows of the
result, reads every edge, and adds those that end in its rows. So no two threads write one row, and
a row's terms are added in the order of the edges, as in eager.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from iree.compiler import ir

from oneflow_iree.autodiff.reverse import vjp
from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, where
from oneflow_iree.autodiff.terms import size as size_term
from oneflow_iree.ir.attributes import INT, INTS
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import (
    axis_index,
    expect,
    or_else,
    same,
    same_sizes,
    stretches_to,
    type_rule,
    with_size,
)
from oneflow_iree.ir.types import INT64, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, only_if
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.generic import broadcast_read, elementwise, generate, loops
from oneflow_iree.lowering.builder.indexing import (
    clamped,
    overwrite,
    require_in_range,
    scatter_along,
)
from oneflow_iree.lowering.builder.kernels import CACHE_LINE, Buffer, run_kernel
from oneflow_iree.lowering.builder.processor import can_run_kernels
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, size_as
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.ops.gathers import stretched_to
from oneflow_iree.ops.scatters import dim_scatter, dim_scatter_type, dim_update_gradient
from oneflow_iree.support.errors import Error

_EDGES: dict[str, Any] = {"axis": INT, "sources_from_end": False, "targets_from_end": False}

_LANES = (16, 4, 1)
_ROWS_AHEAD = 4
_BLOCK = 16
"""Rows go to the workgroups in turn, 16 at a time: whole cache lines, and hubs are spread out."""

_MOST_WORKGROUPS = 16
_COLUMNS_PER_WORKGROUP = 16
"""Each workgroup reads all the edges, which pays only if rows are wide."""

# `input`, with `table[*b, sources[*b, e]]` added to its row `[*b, targets[*b, e]]` for each edge e
# in turn. `b` indexes the axes before `axis`, along which the ids may broadcast.
define(
    "gather_scatter_add",
    "input table sources:int targets:int -> output",
    Trait.OURS | Trait.FLOAT,
    **_EDGES,
)
# The same, with each row first multiplied by each of `scales`, or divided by those whose positions
# are in `divisors`. A scale has the rank of `input`, and the edges along `axis`; it may broadcast.
define(
    "scaled_gather_scatter_add",
    "input table sources:int targets:int scales* -> output",
    Trait.OURS | Trait.FLOAT,
    divisors=INTS.defaulting_to(()),
    **_EDGES,
)


@type_rule("gather_scatter_add scaled_gather_scatter_add")
def _gather_scatter(
    x: TensorType,
    table: TensorType,
    sources: TensorType,
    targets: TensorType,
    scales: Sequence[TensorType] = (),
    *,
    axis: int,
    divisors: Sequence[int] = (),
) -> TensorType:
    """The kernel trusts these shapes."""
    axis = axis_index(axis, x.rank)
    batch, row = x.sizes[:axis], x.sizes[axis + 1 :]
    with or_else(problem := f"cannot add rows of {table} to {x} along axis {axis}"):
        expect((table.rank, table.dtype) == (x.rank, x.dtype), problem)
        same_sizes(with_size(table, axis).sizes, (*batch, *row))
    with or_else(problem := f"cannot take {sources} and {targets} as edges along axis {axis}"):
        expect(sources.rank == targets.rank == axis + 1, problem)
        edges = same(sources.sizes[-1], targets.sizes[-1])
        for ids in (sources, targets):
            stretches_to(ids, (*batch, edges))
    messages = with_size(x, axis, edges)
    for scale in scales:
        with or_else(problem := f"cannot scale {messages} by {scale}"):
            expect((scale.rank, scale.dtype) == (x.rank, x.dtype), problem)
            stretches_to(scale, messages.sizes)
    if not set(divisors) <= set(range(len(scales))):
        raise Error(f"has {len(scales)} scales, so {list(divisors)} cannot be their positions")
    return x


@lowers("gather_scatter_add", "scaled_gather_scatter_add")
def gather_scatter_add(
    x: Tensor,
    table: Tensor,
    sources: Tensor,
    targets: Tensor,
    scales: list[Tensor] | None = None,
    *,
    axis: int,
    sources_from_end: bool,
    targets_from_end: bool,
    divisors: tuple[int, ...] = (),
) -> Tensor:
    axis, scales = axis_index(axis, x.rank), scales or []
    require_in_range([sources], [table.shape[axis]], sources_from_end)
    require_in_range([targets], [x.shape[axis]], targets_from_end)
    if targets.type.is_empty:
        return x
    ends = Ends(sources, sources_from_end), Ends(targets, targets_from_end)
    add = add_rows if can_run_kernels() else _add_rows_unfused
    return add(x, table, *ends, scales, [i in divisors for i in range(len(scales))])


def _add_rows_unfused(
    x: Tensor,
    table: Tensor,
    sources: Ends,
    targets: Ends,
    scales: Sequence[Tensor],
    divides: Sequence[bool],
) -> Tensor:
    """It holds a message for each edge."""
    axis = targets.ids.rank - 1
    over = loops(*x.shape[:axis], targets.ids.shape[-1], *x.shape[axis + 1 :])

    def message(source: Scalar, *factors: Scalar) -> Scalar:
        place = [loop.value for loop in over]
        place[axis] = clamped(source, table.shape[axis], sources.from_end)
        term = table.gather(*place)
        for factor, is_divisor in zip(factors, divides, strict=True):
            term = term / factor if is_divisor else term * factor
        return term

    def row(target: Scalar) -> Scalar:
        return clamped(target, x.shape[axis], targets.from_end).to(INT64)

    reads = [broadcast_read(sources.ids, over[: axis + 1])]
    messages = generate(over, reads + [broadcast_read(s, over) for s in scales], message, x.dtype)
    rows = elementwise(row, targets.ids, dtype=INT64)
    return scatter_along(x, axis, rows, messages, operator.add)


@gradient("gather_scatter_add scaled_gather_scatter_add")
def _gather_scatter_gradient(
    g: Term,
    x: Term,
    table: Term,
    sources: Term,
    targets: Term,
    scales: Sequence[Term] = (),
    *,
    axis: int,
    sources_from_end: bool,
    targets_from_end: bool,
    divisors: Sequence[int] = (),
) -> tuple[Term, Term | None, None, None, list[Term | None]]:
    """That of the ops that were fused. The pass then fuses these in turn."""
    axis = axis_index(axis, x.rank)
    sizes = with_size(x.type, axis, targets.sizes[-1]).sizes

    def index_into(rows: Term, ids: Term, from_end: bool) -> Term:
        if from_end:
            ids = where(ids < 0, ids + size_term(rows.sizes[axis], ids.dtype), ids)
        return stretched_to(ids, sizes)

    def messages(table: Term, *scales: Term) -> Term:
        rows = apply("dim_gather", table, index_into(table, sources, sources_from_end), dim=axis)
        for position, scale in enumerate(scales):
            rows = rows / scale if position in divisors else rows * scale
        return rows

    received = apply("dim_gather", g, index_into(x, targets, targets_from_end), dim=axis)
    of_table, *of_scales = vjp(messages, received, table, *scales)
    return g, of_table, None, None, of_scales


# As `dim_scatter_update`, but of the updates to one element the largest is kept, not the last.
define("dim_scatter_largest", "input index:int src -> output", Trait.OURS, dim=INT)
type_rule("dim_scatter_largest")(dim_scatter_type)
gradient("dim_scatter_largest")(dim_update_gradient)


@lowers("dim_scatter_largest")
def dim_scatter_largest(x: Tensor, index: Tensor, source: Tensor, *, dim: int) -> Tensor:
    # Overwrite first, so that the old element does not count toward the maximum.
    updated = dim_scatter(overwrite, x, index, source, dim=dim)
    return dim_scatter(maximum, updated, index, source, dim=dim)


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
        start: Buffer | Scalar
        if fill is None:
            start = others.pop()
        else:
            start = Scalar(emit("arith.constant", [], fill.type, value=fill), base.dtype)
        ends = _End(source_ids, sources.from_end, rows), _End(target_ids, targets.from_end, result)
        with _each_index(result.shape[:axis]) as batch:
            share = _Share(workgroup, workgroups, batch, *ends)
            share.start_from(start)
            with for_(0, target_ids.shape[-1]) as edge:
                share.prefetch_after(edge)
                share.add(edge, list(zip(others, divides, strict=True)))

    inputs = [sources.ids, targets.ids, table, *scales, *([base] if fill is None else [])]
    return run_kernel("add_rows", inputs, base.shape, base.dtype, workgroups, body)


@dataclass(frozen=True)
class _End:
    ids: Buffer
    from_end: bool
    rows: Buffer

    def of(self, batch: Sequence[Scalar], edge: Scalar) -> tuple[Scalar, Scalar]:
        """The row at this end of an edge, and whether there is such a row."""
        row = self.ids.element(*batch, edge).to(INT64)
        count = size_as(self.rows.shape[len(batch)], INT64)
        if self.from_end:
            row = select(row < 0, row + count, row)
        return row.as_index(), (row >= 0) & (row < count)


@dataclass(frozen=True)
class _Share:
    """One workgroup's part of one graph of the batch."""

    workgroup: Scalar
    workgroups: int
    batch: Sequence[Scalar]
    source: _End
    target: _End

    @property
    def _row_shape(self) -> Sequence[Size]:
        return self.target.rows.shape[len(self.batch) + 1 :]

    def start_from(self, start: Buffer | Scalar) -> None:
        result = self.target.rows
        count = as_index(result.shape[len(self.batch)])
        with (
            for_(self.workgroup * _BLOCK, count, self.workgroups * _BLOCK) as first,
            for_(first, minimum(first + _BLOCK, count)) as row,
        ):
            for lanes, at in _each_vector(self._row_shape):
                place = (*self.batch, row, *at)
                result.store(
                    start.repeated(lanes)
                    if isinstance(start, Scalar)
                    else start.load(lanes, *place),
                    *place,
                )

    def add(self, edge: Scalar, scales: Sequence[tuple[Buffer, bool]]) -> None:
        with self._if_ours(edge) as (source, target):
            for lanes, at in _each_vector(self._row_shape):
                term = self.source.rows.load(lanes, *source, *at)
                for scale, divides in scales:
                    factor = scale.load(lanes, *self.batch, edge, *at)
                    term = term / factor if divides else term * factor
                result = self.target.rows
                result.store(result.load(lanes, *target, *at) + term, *target, *at)

    def prefetch_after(self, edge: Scalar) -> None:
        """Rows lie anywhere in memory, so the processor cannot guess the next ones."""
        last = as_index(self.target.ids.shape[-1] - 1)
        step = CACHE_LINE // self.target.rows.dtype.itemsize
        later = minimum(edge + self.workgroups * _ROWS_AHEAD, last)
        with (
            self._if_ours(later) as (source, target),
            _each_index(self._row_shape[:-1]) as outer,
            for_(0, self._row_shape[-1], step) as column,
        ):
            self.source.rows.prefetch(*source, *outer, column)
            self.target.rows.prefetch(*target, *outer, column)

    @contextmanager
    def _if_ours(self, edge: Scalar) -> Iterator[tuple[list[Scalar], list[Scalar]]]:
        """Gives the places of the edge's two rows."""
        target, is_target = self.target.of(self.batch, edge)
        owner = (target >> _BLOCK.bit_length() - 1) & self.workgroups - 1
        with only_if(owner.equals(self.workgroup)):
            source, is_source = self.source.of(self.batch, edge)
            with only_if(is_source & is_target):
                yield [*self.batch, source], [*self.batch, target]


@contextmanager
def _each_index(shape: Sequence[Size]) -> Iterator[list[Scalar]]:
    with ExitStack() as nest:
        yield [nest.enter_context(for_(0, size)) for size in shape]


def _each_vector(shape: Sequence[Size]) -> Iterator[tuple[int, list[Scalar]]]:
    """The width and the indices in each loop over a row: wide vectors first, then the rest."""
    with _each_index(shape[:-1]) as outer:
        done: Size = 0
        for lanes in _LANES:
            stop = shape[-1] // lanes * lanes
            if stop != done:
                with for_(done, stop, lanes) as column:
                    yield lanes, [*outer, column]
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
