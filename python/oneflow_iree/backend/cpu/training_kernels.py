"""A training step's kernels for embeddings and for the masks of dropout.

IREE's code for these is quick enough. But it would need a copy of the table, and its results cannot
lie in the arena.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from iree.compiler import ir

from oneflow_iree.backend.cpu.formulas import as_stored
from oneflow_iree.backend.cpu.registry import require_float32
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.backend.cpu.tiles import ELEMENTS_PER_TASK, ceil_div, for_each_vector, splats
from oneflow_iree.backend.cpu.training import LEAST_ELEMENTS, unit_for_step
from oneflow_iree.ir.attributes import FLOAT, POSITIVE_INT, POSITIVE_INTS, POWER_OF_TWO
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import TYPE_RULES, expect, type_rule
from oneflow_iree.ir.types import BOOL, FLOAT32, INT32, INT64, UINT8, TensorType
from oneflow_iree.lowering.builder.control_flow import for_, only_if
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.indexing import clamped, require_in_range
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, minimum
from oneflow_iree.lowering.builder.tensors import Size, Tensor, as_index, product, static
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.ops.random import is_kept, threefry
from oneflow_iree.support.errors import Error
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter

PASS = Pass(
    "use-training-kernels",
    "Give a training step's embeddings and dropout masks kernels.",
    (Stage.CPU, 91),
    optional=True,
)

_PARTS_OF_A_TABLE = 12
"""The task for each goes through all the indices."""


@PASS.rule("gather", "embedding", "unsorted_segment_sum", "random_mask")
def use_kernel(rewriter: Rewriter) -> None:
    op, unit = rewriter.op, unit_for_step(rewriter)
    x, result = op.operands[0].type, op.result.type
    if not (unit and x.is_static and result.is_static) or x.is_empty or result.is_empty:
        return
    if max(x.size, result.size) < LEAST_ELEMENTS:
        return
    if op.name == "random_mask":
        name, given = "vector_random_mask", op.attributes
    elif x.dtype != FLOAT32 or op.attributes.get("axis", 0) or x.shape[-1] < unit.lanes:
        return
    elif op.name == "unsorted_segment_sum" and result.rank == 2:
        name, given = "sum_into_table", {"rows": result.shape[0]}
    elif op.name != "unsorted_segment_sum" and x.rank == 2:
        name, given = "table_rows", {}
    else:
        return
    rewriter.replace(rewriter.add(name, op.operands, result, lanes=unit.lanes, **given))


_KERNEL = Trait.OURS | Trait.READS_IN_PLACE
define("table_rows", "table indices:int -> out", _KERNEL, lanes=POWER_OF_TWO)
define("sum_into_table", "data indices:int -> out", _KERNEL, rows=POSITIVE_INT, lanes=POWER_OF_TWO)
define(
    "vector_random_mask", "key -> out", _KERNEL, shape=POSITIVE_INTS, rate=FLOAT, lanes=POWER_OF_TWO
)
type_rule("vector_random_mask")(TYPE_RULES["random_mask"])


@type_rule("table_rows")
def _rows_type(table: TensorType, indices: TensorType) -> TensorType:
    expect(table.rank == 2 and table.is_static and indices.is_static, "needs a static matrix")
    return table.with_shape(*indices.shape, table.shape[1])


@type_rule("sum_into_table")
def _table_type(data: TensorType, indices: TensorType, *, rows: int) -> TensorType:
    fits = data.rank and data.is_static and data.shape[:-1] == indices.shape
    expect(fits, f"needs a static row of {data} for each of {indices}")
    return data.with_shape(rows, data.shape[-1])


@lowers("table_rows")
def table_rows(table: Tensor, indices: Tensor, *, lanes: int) -> Tensor:
    require_float32(table)
    require_in_range([indices], table.shape[:1])
    return run_tasks("lookup", [table, indices], [*indices.shape, table.shape[1]], _Lookup(lanes))


@lowers("sum_into_table")
def sum_into_table(data: Tensor, indices: Tensor, *, rows: int, lanes: int) -> Tensor:
    require_float32(data)
    require_in_range([indices], [rows])
    return run_tasks("segment_sum", [data, indices], [rows, data.shape[-1]], _SegmentSum(lanes))


@lowers("vector_random_mask")
def random_mask(key: Tensor, *, shape: tuple[int, ...], rate: float, lanes: int) -> Tensor:
    if ELEMENTS_PER_TASK % lanes:
        raise Error(f"needs a power of two for its lanes, not {lanes}")
    return run_tasks("random_mask", [key], shape, _Mask(rate, lanes), dtype=BOOL)


@dataclass(frozen=True)
class _Lookup:
    lanes: int

    @staticmethod
    def tasks(shape: Sequence[Size]) -> Size:
        return product(shape[:-1])

    def __call__(self, task: Scalar, result: Buffer, table: Buffer, indices: Buffer) -> None:
        row = clamped(indices.flat.element(task), table.shape[0])

        def copy(column: Size, into: Buffer, source: Buffer) -> None:
            into.store(source.load(self.lanes, row, column), task, column)

        for_each_vector(static(table.shape[1]), self.lanes, copy, result.rows, table)


@dataclass(frozen=True)
class _SegmentSum:
    """A task has some rows of the table. It adds to them in the order of the indices, as eager."""

    lanes: int

    @staticmethod
    def tasks(shape: Sequence[Size]) -> Size:
        return min(_PARTS_OF_A_TABLE, static(shape[0]))

    def __call__(self, task: Scalar, table: Buffer, data: Buffer, indices: Buffer) -> None:
        lanes, (rows, width) = self.lanes, map(static, table.shape)
        first, stop = ((task + i) * rows // self.tasks(table.shape) for i in (0, 1))
        with for_(first, stop) as row:
            zeros = splats(0, lanes, 1)[0]
            for_each_vector(width, lanes, lambda at, into: into.store(zeros, row, at), table)
        with for_(0, product(indices.shape)) as index:
            row = clamped(indices.flat.element(index), rows)

            def add(at: Size, into: Buffer, source: Buffer) -> None:
                into.store(into.load(lanes, row, at) + source.load(lanes, index, at), row, at)

            with only_if((row >= first) & (row < stop)):
                for_each_vector(width, lanes, add, table, data.rows)


@dataclass(frozen=True)
class _Mask:
    rate: float
    lanes: int

    @staticmethod
    def tasks(shape: Sequence[Size]) -> Size:
        return ceil_div(product(shape), ELEMENTS_PER_TASK)

    def __call__(self, task: Scalar, result: Buffer, key: Buffer) -> None:
        lanes, size, first = self.lanes, static(product(result.shape)), task * ELEMENTS_PER_TASK
        steps = ir.Attribute.parse(f"dense<{list(range(lanes))}> : vector<{lanes}xi32>")
        offsets = Scalar(emit("arith.constant", [], steps.type, value=steps), INT32)

        def halves(x: Scalar) -> list[Scalar]:
            return [(x.to(INT64) >> shift).to(INT32).repeated(lanes) for shift in (0, 32)]

        key_low, key_high = halves(key.flat.element(0))
        with for_(first, minimum(first + ELEMENTS_PER_TASK, size), lanes) as at:
            low, high = halves(at)  # A vector never carries into the high half.
            kept = is_kept(threefry((key_low, key_high), (low + offsets, high)), self.rate)
            into = as_stored(result).flat
            if size % lanes:
                into = into.first_lanes(as_index(size) - at, lanes)
            into.store(kept.to(UINT8), at)
