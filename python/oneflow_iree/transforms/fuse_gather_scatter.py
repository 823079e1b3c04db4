"""Fuses a gather of rows with the scatter-add that it feeds, so that the rows are never stored."""

from __future__ import annotations

from dataclasses import dataclass, field

from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.sizes import Extent, product
from oneflow_iree.ir.types import TensorType
from oneflow_iree.ops.arithmetic import scalar_operand
from oneflow_iree.ops.shapes import RESHAPES
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter
from oneflow_iree.transforms.row_indexing import Rows, added_rows, gathered_rows, unstretched
from oneflow_iree.transforms.scatter_largest import skip_sort_before_scatter

PASS = Pass(
    "fuse-gather-scatter",
    "Merge a gather of rows, their scaling and a scatter-add; drop a sort before a scatter.",
    (Stage.FUSION, 60),
    optional=True,
)

_PRODUCTS = ("broadcast_mul", "scalar_mul")
_QUOTIENTS = ("broadcast_div", "scalar_div")


@dataclass(frozen=True)
class _Scale:
    factor: Value | float
    divides: bool = False
    shape: tuple[Extent, ...] = ()
    """What to reshape a tensor to, so that it broadcasts against `scaled`."""

    scaled: tuple[Extent, ...] = ()


@dataclass(frozen=True)
class _Messages:
    """Rows of `table`, and the scales that apply to them in turn."""

    table: Value
    permutation: tuple[int, ...] | None
    """A transpose of `table` that `sources` refers to."""

    sources: Rows
    scales: list[_Scale] = field(default_factory=list)


PASS.rule("dim_scatter_update")(skip_sort_before_scatter)


@PASS.rule()
def fuse_gather_scatter(rewriter: Rewriter) -> None:
    op = rewriter.op
    if (added := added_rows(op)) and _is_fusible(op.result.type):
        targets, updates = added
        leading = (*op.result.type.sizes[: targets.axis], targets.ids_shape[-1])
        if messages := _messages_in(updates, leading):
            _fuse(rewriter, messages, targets)


def _is_fusible(tensor_type: TensorType) -> bool:
    is_float = tensor_type.dtype.kind == "f"
    return is_float and tensor_type.has_known_sizes and not tensor_type.is_empty


def _messages_in(value: Value, leading: tuple[Extent, ...]) -> _Messages | None:
    """`leading` is the shape of the messages up to their axis of edges, which it ends with."""
    op = value.producer
    if not op or not value.has_one_use or not _is_fusible(value.type):
        return None
    if op.name in RESHAPES:
        return _messages_in(op.operands[0], leading)
    if op.name not in (*_PRODUCTS, *_QUOTIENTS):
        return _gathered_messages(op, leading)
    if value.type.sizes[: len(leading)] != leading:
        return None
    for position in range(2 if op.name == "broadcast_mul" else 1):
        rows = op.operands[position]
        if rows.type == value.type and (messages := _messages_in(rows, leading)):
            messages.scales.append(_scale_in(op, position))
            return messages
    return None


def _scale_in(op: Op, position_of_rows: int) -> _Scale:
    divides, scaled = op.name in _QUOTIENTS, op.result.type.sizes
    if len(op.operands) == 1:
        return _Scale(scalar_operand(op.attributes), divides)
    factor, shape = unstretched(op.operands[1 - position_of_rows], len(scaled))
    return _Scale(factor, divides, shape, scaled)


def _gathered_messages(op: Op, leading: tuple[Extent, ...]) -> _Messages | None:
    permutation = None
    # `x[:, ids]` is traced as a gather between two transposes.
    if op.name == "transpose" and op.operands[0].has_one_use and (inner := op.operands[0].producer):
        op, permutation = inner, op.attributes["perm"]
    if not (rows := gathered_rows(op)) or not _is_fusible(op.operands[0].type):
        return None
    table, edges = op.operands[0], rows.ids_shape[-1]
    sizes = table.type.sizes
    if permutation:
        is_one_list = product(rows.ids_shape[:-1]) == 1
        kept = (*sizes[: rows.axis], edges, *sizes[rows.axis + 1 :])
        if not is_one_list or op.result.type.sizes != kept:
            return None
        axis, sizes = permutation.index(rows.axis), tuple(sizes[i] for i in permutation)
        rows = Rows(axis, rows.ids, (*[1] * axis, edges), rows.from_end)
    spans_table = product(op.result.type.sizes) == product([*leading, *sizes[rows.axis + 1 :]])
    if (*sizes[: rows.axis], edges) != leading or not spans_table:
        return None
    return _Messages(table, permutation, rows)


def _fuse(rewriter: Rewriter, messages: _Messages, targets: Rows) -> None:
    op, result, depth = rewriter.op, rewriter.op.result.type, targets.axis + 1
    alpha = op.attributes.get("alpha", 1)
    scales = [*messages.scales, *([_Scale(alpha)] if alpha != 1 else [])]
    # A scale that varies within a row, as one for each head does, decides how rows are shaped.
    row_shapes = {x.scaled[depth:] for x in scales if product(x.shape[depth:]) != 1}
    if len(row_shapes) > 1:
        return
    row = next(iter(row_shapes), result.sizes[depth:])

    def in_rows(x: Value) -> Value:
        return rewriter.reshape(x, (*x.type.sizes[:depth], *row))

    def as_operand(scale: _Scale) -> Value:
        ones = (1,) * (depth + len(row))
        if not isinstance(scale.factor, Value):
            return rewriter.filled(result.with_shape(*ones), scale.factor)
        varies = product(scale.shape[depth:]) != 1
        shape = scale.shape if varies else (*scale.shape[:depth], *ones[depth:])
        return rewriter.reshape(scale.factor, shape)

    has_base = op.name in ("dim_scatter_add", "index_add")
    base = in_rows(op.operands[0] if has_base else rewriter.filled(result, 0))
    table, sources = messages.table, messages.sources
    if messages.permutation:
        table = rewriter.transpose(table, messages.permutation)
    ids = [rewriter.reshape(rows.ids, rows.ids_shape) for rows in (sources, targets)]
    divisors = {"divisors": [i for i, x in enumerate(scales) if x.divides]} if scales else {}
    fused = rewriter.add(
        "scaled_gather_scatter_add" if scales else "gather_scatter_add",
        [base, in_rows(table), *ids, *map(as_operand, scales)],
        base.type,
        axis=targets.axis,
        sources_from_end=sources.from_end,
        targets_from_end=targets.from_end,
        **divisors,
    )
    rewriter.replace(rewriter.reshape(fused, result.sizes))
