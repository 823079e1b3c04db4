"""The kernel that looks up rows of a linear layer's weight in its panels.

A language model often has one table for its embeddings and its head. It is then held only once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from oneflow_iree.backend.cpu.contraction import rows_by_weight, shared_tile
from oneflow_iree.backend.cpu.gemm import in_panels
from oneflow_iree.backend.cpu.narrow_weights import FORMATS, WEIGHT_FORMAT, Format
from oneflow_iree.backend.cpu.registry import Kernel, register
from oneflow_iree.backend.cpu.tasks import run_tasks
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import POSITIVE_INT, POWER_OF_TWO
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, type_rule
from oneflow_iree.ir.types import FLOAT32, TensorType
from oneflow_iree.lowering.builder.control_flow import for_
from oneflow_iree.lowering.builder.indexing import clamped, require_in_range
from oneflow_iree.lowering.builder.kernels import Buffer
from oneflow_iree.lowering.builder.scalars import Scalar, select
from oneflow_iree.lowering.builder.tensors import Size, Tensor, product
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.toolchain.target import VectorUnit
from oneflow_iree.transforms.rewrite import Rewriter


def _applies(op: Op, _: VectorUnit) -> bool:
    table = op.operands[0]
    is_by_row = table.type.rank == 2 and op.attributes.get("axis", 0) % 2 == 0
    return is_by_row and table.produced_by("variable") is not None


def _rewrite(rewriter: Rewriter, unit: VectorUnit) -> None:
    table, ids = rewriter.op.operands
    assert table.producer
    if uses := rewriter.once(rows_by_weight).get((table.producer.attributes["op_name"], True)):
        filters, terms = table.type.shape
        tile = shared_tile(uses[0], uses, filters, unit)
        panels = in_panels(rewriter, rewriter.reshape(table, [1, filters, terms]), tile)
        rewriter.replace(
            rewriter.add("panel_rows", [ids, panels], filters=filters, lanes=tile.lanes)
        )


register(
    Kernel(
        "tied-embedding-kernel",
        "panel_rows",
        ("gather", "embedding"),
        _applies,
        _rewrite,
        refines="matmul-kernel",
    )
)

define(
    "panel_rows",
    "ids weight -> out",
    Trait.OURS | Trait.READS_IN_PLACE,
    filters=POSITIVE_INT,
    lanes=POWER_OF_TWO,
    weight_format=WEIGHT_FORMAT,
)


@type_rule("panel_rows")
def _panel_rows(
    ids: TensorType, weight: TensorType, *, filters: int, lanes: int, weight_format: str
) -> TensorType:
    """Without a narrow format, it gives the elements as they are stored."""
    expect(ids.dtype.kind in "iu" and weight.rank == 3 and weight.is_static, "needs ids and panels")
    (count, terms, width), narrow = weight.shape, FORMATS.get(weight_format)
    fits = terms and width % lanes == 0 and lanes <= filters <= count * width
    is_stored = not narrow or narrow.storage == weight.dtype
    expect(fits and is_stored, f"has the weight {weight}, which does not fit its attributes")
    return TensorType.sized((*ids.sizes, terms), FLOAT32 if narrow else weight.dtype)


@lowers("panel_rows")
def panel_rows(
    ids: Tensor, weight: Tensor, *, filters: int, lanes: int, weight_format: str, context: Context
) -> Tensor:
    require_in_range([ids], [filters])
    kernel, dtype = (
        _Microkernel(filters, lanes, FORMATS.get(weight_format)),
        context.result_types[0].dtype,
    )
    return run_tasks("panel_rows", [ids, weight], context.result_shape(), kernel, dtype=dtype)


@dataclass(frozen=True)
class _Microkernel:
    """A task is a row."""

    filters: int
    lanes: int
    narrow: Format | None

    @staticmethod
    def tasks(shape: Sequence[Size]) -> Size:
        return product(shape[:-1])

    def __call__(self, task: Scalar, result: Buffer, ids: Buffer, weight: Buffer) -> None:
        row, (_, terms, width) = clamped(ids.flat.element(task), self.filters), weight.shape
        # The filters after the last whole vector are at the end of one that overlaps it.
        rest = self.filters % self.lanes
        column = select(row < self.filters - rest, row, row + (self.lanes - rest))
        with for_(0, terms) as term:
            element = weight.element(column // width, term, column % width)
            result.rows.store(
                self.narrow.in_registers(element) if self.narrow else element, task, term
            )
