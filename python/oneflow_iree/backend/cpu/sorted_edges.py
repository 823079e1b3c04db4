"""The kernel for a gather and scatter of wide rows: it sorts the edges by target, then sums.

Each row of the result is then summed in registers and written once, where unsorted edges would read
and write it once each. Layers on one graph share the sort. It is stable, so a row's terms are still
added in the order of the edges.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from oneflow_iree.backend.cpu.post_ops import POST_OPS, PostOps, replace_with_post_ops
from oneflow_iree.backend.cpu.registry import Kernel, register, require_float32
from oneflow_iree.backend.cpu.tiles import ceil_div, lanes_for, splats
from oneflow_iree.ir import Builder, Op, Trait, Value
from oneflow_iree.ir.attributes import POSITIVE_INT, POWER_OF_TWO, SIZE
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import OPS, define
from oneflow_iree.ir.type_rules import expect, infer, require, same, same_sizes, type_rule
from oneflow_iree.ir.types import FLOAT32, INT32, INT64, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, fori_loop
from oneflow_iree.lowering.builder.indexing import clamped, require_in_range
from oneflow_iree.lowering.builder.kernels import CACHE_LINE, Buffer, run_kernel
from oneflow_iree.lowering.builder.kernels import run_kernel_with_results as run_with_results
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, can_hold, static
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.support.errors import Error
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter

_FEWEST_COLUMNS = 16
_PARTS = 4
"""Of the edges, which are sorted at once. Each needs a count for every row."""
_ROWS_OF_A_WORKGROUP = 64
_EDGES_AHEAD = 16
"""Rows lie anywhere in memory, so the processor cannot guess the next ones."""
_LINES_AHEAD = 96
_MOST_ROWS = 2**31 - 1


def _applies(op: Op, _: VectorUnit) -> bool:
    x, _table, sources, targets, *scales = op.operands
    if x.type.rank != 2 or op.attributes["axis"] % 2 or op.attributes.get("divisors"):
        return False
    edges, columns = sources.type.sizes, x.type.sizes[1]
    is_by_edge = all(y.type.sizes == (*edges, 1) for y in scales) and targets.type.sizes == edges
    is_wide = isinstance(columns, int) and columns >= _FEWEST_COLUMNS
    return is_by_edge and is_wide and len(scales) <= 1 and _is_zero(x)


def _is_zero(x: Value) -> bool:
    fill = x.produced_by("constant")
    return fill is not None and not any(
        fill.attributes[f"{x}_value"] for x in ("floating", "integer")
    )


def _rewrite(rewriter: Rewriter, unit: VectorUnit) -> None:
    op = rewriter.op
    x, table, *edges = op.operands
    given = {name: op.attributes[name] for name in ("sources_from_end", "targets_from_end")}
    given |= {"source_rows": table.type.sizes[0], "target_rows": x.type.sizes[0]}
    key = (*edges, *given.values())
    if key not in rewriter.memo:
        types = infer(OPS["sort_edges"], [y.type for y in edges], given).types[: len(edges)]
        rewriter.memo[key] = Builder.in_front_of(op).op("sort_edges", edges, types, **given).results
    inputs = [table, *rewriter.memo[key]]
    tile = {"lanes": lanes_for(x.type.shape[1], unit), "vectors": unit.registers // 2}
    name = "scaled_sum_of_rows" if edges[2:] else "sum_of_rows"
    replace_with_post_ops(rewriter, name, inputs, **tile)


register(
    Kernel(
        "sorted-edges-kernel",
        "sum_of_rows",
        ("gather_scatter_add", "scaled_gather_scatter_add"),
        _applies,
        _rewrite,
        variants=("scaled_sum_of_rows",),
    )
)

# The edges into row r are those from starts[r] up to starts[r + 1].
define(
    "sort_edges",
    "sources targets scales? -> starts sorted_sources sorted_scales?",
    Trait.OURS | Trait.READS_IN_PLACE,
    source_rows=SIZE,
    target_rows=SIZE,
    sources_from_end=False,
    targets_from_end=False,
)
_TILE = {"lanes": POWER_OF_TWO, "vectors": POSITIVE_INT, **POST_OPS}
define(
    "sum_of_rows",
    "table starts sources operands*? -> out",
    Trait.OURS | Trait.READS_IN_PLACE,
    **_TILE,
)
define(
    "scaled_sum_of_rows",
    "table starts sources scales operands*? -> out",
    Trait.OURS | Trait.READS_IN_PLACE,
    **_TILE,
)


@type_rule("sort_edges")
def _sort_edges(
    sources: TensorType,
    targets: TensorType,
    scales: TensorType | None = None,
    *,
    target_rows: Extent,
) -> list[TensorType]:
    expect(sources.rank == 1 and {sources.dtype.kind, targets.dtype.kind} <= {*"iu"}, "needs ids")
    same_sizes(sources.sizes, targets.sizes)
    require(target_rows, ">=", 0)
    if scales:
        same_sizes(scales.sizes, (*sources.sizes, 1))
    starts = sources.with_shape(target_rows + 1).with_dtype(INT64)
    return [starts, sources.with_dtype(INT32), *([scales] if scales else [])]


@type_rule("sum_of_rows")
def _sum_of_rows(
    table: TensorType, starts: TensorType, sources: TensorType, *_: object
) -> TensorType:
    found = [(x.rank, x.dtype) for x in (table, starts, sources)]
    expect(found == [(2, FLOAT32), (1, INT64), (1, INT32)], "needs a table and sorted edges")
    require(starts.sizes[0], ">=", 1, "the starts end with the number of edges")
    return table.with_shape(starts.sizes[0] - 1, table.sizes[1])


@type_rule("scaled_sum_of_rows")
def _scaled_sum_of_rows(
    table: TensorType, starts: TensorType, sources: TensorType, scales: TensorType, *_: object
) -> TensorType:
    result = _sum_of_rows(table, starts, sources)
    expect(scales.rank == 2 and scales.dtype == FLOAT32, "needs a float32 scale for each edge")
    same(scales.sizes[0], sources.sizes[0])
    return result


@lowers("sort_edges")
def sort_edges(
    sources: Tensor,
    targets: Tensor,
    scales: Tensor | None,
    *,
    source_rows: Size,
    target_rows: Size,
    sources_from_end: bool,
    targets_from_end: bool,
) -> list[Tensor]:
    """A counting sort. An id out of range fails the call, and until then is taken for another."""
    require_in_range([sources], [source_rows], sources_from_end)
    require_in_range([targets], [target_rows], targets_from_end)
    if not can_hold(source_rows, "<=", _MOST_ROWS, "sorted edges have ids of 32 bits"):
        raise Error(f"takes at most {_MOST_ROWS} rows")
    by_part = (_PARTS, target_rows)
    counts = run_kernel("count_edges", [targets], by_part, INT64, _PARTS, _Counts(targets_from_end))
    layouts = [((target_rows + 1,), INT64), (by_part, INT64)]
    starts, firsts = run_with_results("place_edges", [counts], layouts, 1, _places)
    carried = [scales] if scales else []
    layouts = [(by_part, INT64), (sources.shape, INT32), *((x.shape, x.dtype) for x in carried)]
    inputs = [firsts, targets, sources, *carried]
    mover = _Moves(targets_from_end, len(carried))
    return [starts, *run_with_results("sort_edges", inputs, layouts, _PARTS, mover)[1:]]


def _usable(edges: Size, rows: Size) -> Size:
    """Without rows, no id can be taken for another."""
    return edges if isinstance(rows, int) else select(rows > 0, as_index(edges), 0)


def _edges_of(part: Scalar, edges: Size) -> tuple[Scalar, Scalar]:
    return part * edges // _PARTS, (part + 1) * edges // _PARTS


@dataclass(frozen=True)
class _Counts:
    from_end: bool

    def __call__(self, part: Scalar, counts: Buffer, targets: Buffer) -> None:
        rows = counts.shape[1]
        with for_(0, rows) as row:
            counts.store(as_index(0).to(INT64), part, row)
        with for_(*_edges_of(part, _usable(targets.shape[0], rows))) as edge:
            row = clamped(targets.element(edge), rows, self.from_end)
            counts.store(counts.element(part, row) + 1, part, row)


def _places(_: Scalar, starts: Buffer, firsts: Buffer, counts: Buffer) -> None:
    def place(row: Scalar, totals: list[Scalar]) -> list[Scalar]:
        (total,) = totals
        starts.store(total, row)
        for part in range(_PARTS):
            firsts.store(total, part, row)
            total += counts.element(part, row)
        return [total]

    rows = counts.shape[1]
    starts.store(fori_loop([as_index(0).to(INT64)], (0, rows, 1), place)[0], rows)


@dataclass(frozen=True)
class _Moves:
    from_end: bool
    scales: int

    def __call__(self, part: Scalar, cursors: Buffer, *buffers: Buffer) -> None:
        moved, (firsts, targets, *given) = buffers[: 1 + self.scales], buffers[1 + self.scales :]
        rows, last = cursors.shape[1], as_index(targets.shape[0] - 1)

        def row_of(edge: Scalar) -> Scalar:
            return clamped(targets.element(minimum(edge, last)), rows, self.from_end)

        with for_(0, rows) as row:
            cursors.store(firsts.element(part, row), part, row)
        with for_(*_edges_of(part, _usable(targets.shape[0], rows))) as edge:
            cursors.prefetch(part, row_of(edge + 2 * _EDGES_AHEAD))
            soon = cursors.element(part, row_of(edge + _EDGES_AHEAD)).as_index()
            place = cursors.element(part, row := row_of(edge))
            cursors.store(place + 1, part, row)
            for result, source in zip(moved, given, strict=True):
                result.flat.prefetch(soon)
                result.flat.store(source.flat.element(edge).to(result.dtype), place.as_index())


@lowers("sum_of_rows")
def sum_of_rows(
    table: Tensor, starts: Tensor, sources: Tensor, operands: list[Tensor], *, context: Context
) -> Tensor:
    return _lower([table, starts, sources], operands, context)


@lowers("scaled_sum_of_rows")
def scaled_sum_of_rows(
    table: Tensor,
    starts: Tensor,
    sources: Tensor,
    scales: Tensor,
    operands: list[Tensor],
    *,
    context: Context,
) -> Tensor:
    return _lower([table, starts, sources, scales], operands, context)


def _lower(inputs: list[Tensor], operands: list[Tensor], context: Context) -> Tensor:
    require_float32(table := inputs[0])
    lanes, shape = context.attributes["lanes"], context.result_shape()
    if static(table.shape[1]) < lanes or inputs[2].type.is_empty:
        raise Error(f"needs some edges, and rows of {lanes} elements or more")
    post_ops = PostOps.of(context, operands, shape)
    kernel = _Sums(lanes, context.attributes["vectors"], len(inputs) > 3, post_ops)
    # Many small workgroups, since a few rows may have most of the edges.
    workgroups = ceil_div(shape[0], _ROWS_OF_A_WORKGROUP)
    return run_kernel("sum_of_rows", [*inputs, *operands], shape, FLOAT32, workgroups, kernel)


@dataclass(frozen=True)
class _Sums:
    lanes: int
    most_vectors: int
    is_scaled: bool
    post_ops: PostOps

    def __call__(
        self, workgroup: Scalar, result: Buffer, table: Buffer, starts: Buffer, *others: Buffer
    ) -> None:
        (sources, *scales), operands = others[: 1 + self.is_scaled], others[1 + self.is_scaled :]
        lanes, (rows, columns) = self.lanes, result.shape
        edges = as_index(_usable(sources.shape[0], table.shape[0]))
        needed = math.ceil(static(columns) / lanes)
        vectors = math.ceil(needed / math.ceil(needed / self.most_vectors))
        line = CACHE_LINE // FLOAT32.itemsize
        ahead = math.ceil(_LINES_AHEAD * line / (vectors * lanes))

        def source_of(edge: Scalar) -> Scalar:
            return clamped(sources.element(edge), table.shape[0], from_end=True)

        first = workgroup * _ROWS_OF_A_WORKGROUP
        with (
            for_(first, minimum(first + _ROWS_OF_A_WORKGROUP, as_index(rows))) as row,
            for_(0, columns, vectors * lanes) as start,
        ):
            places = [minimum(start + i * lanes, columns - lanes) for i in range(vectors)]

            def add_edge(edge: Scalar, sums: list[Scalar]) -> list[Scalar]:
                later = source_of(minimum(edge + ahead, edges - 1))
                for at in (*places[:: max(line // lanes, 1)], places[-1] + (lanes - 1)):
                    table.prefetch(later, at)
                source = source_of(edge)
                terms = [table.load(lanes, source, at) for at in places]
                for scale in scales:
                    terms = [x * scale.flat.element(edge) for x in terms]
                return [x + y for x, y in zip(sums, terms, strict=True)]

            low, high = (starts.element(row + i).as_index() for i in (0, 1))
            sums = fori_loop(
                splats(0, lanes, vectors), (maximum(low, 0), minimum(high, edges), 1), add_edge
            )
            for at, total in zip(places, sums, strict=True):
                self.post_ops.store(total, result, [x.rows for x in operands], row, at)
