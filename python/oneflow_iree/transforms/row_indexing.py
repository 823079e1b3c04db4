"""Recognises the ops that gather whole rows or add to them, in each of OneFlow's spellings."""

from __future__ import annotations

from dataclasses import dataclass

from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.sizes import Extent, product
from oneflow_iree.ops.shapes import RESHAPES


@dataclass(frozen=True)
class Rows:
    """Rows along `axis`, named by `ids`."""

    axis: int
    ids: Value
    ids_shape: tuple[Extent, ...]
    """What to reshape `ids` to: the axes before `axis`, which may broadcast, and the edges."""

    from_end: bool = False


def gathered_rows(op: Op) -> Rows | None:
    """The rows of its first operand that `op` reads, if it is a gather of rows."""
    if op.name not in ("gather", "embedding", "gather_nd", "dim_gather", "batch_gather"):
        return None
    table, index = op.operands
    if op.name == "gather_nd":
        return _by_coordinates(index)
    if op.name == "dim_gather":
        return _by_stretched_index(index, table, op.attributes["dim"])
    if op.name == "batch_gather":
        return Rows(index.type.rank - 1, index, index.type.sizes)
    return _by_list(index, table, op.attributes.get("axis", 0))


def added_rows(op: Op) -> tuple[Rows, Value] | None:
    """The rows that `op` adds to and what it adds, if it is a scatter-add of rows."""
    operands, rows = op.operands, None
    if op.name == "dim_scatter_add" and operands[1].type.sizes == operands[2].type.sizes:
        rows = _by_stretched_index(operands[1], op.result, op.attributes["dim"])
    elif op.name == "index_add":
        rows = _by_list(operands[1], op.result, op.attributes["dim"])
    elif op.name in ("scatter_nd", "scatter_nd_like"):
        rows = _by_coordinates(operands[-2])
    elif op.name == "unsorted_segment_sum":
        rows = _by_list(operands[1], op.result, op.attributes["axis"])
    return (rows, operands[0 if op.name == "unsorted_segment_sum" else -1]) if rows else None


def _by_list(index: Value, x: Value, axis: int) -> Rows | None:
    if not -x.type.rank <= axis < x.type.rank:
        return None
    axis %= x.type.rank
    return Rows(axis, index, (*[1] * axis, product(index.type.sizes)))


def _by_coordinates(index: Value) -> Rows | None:
    if index.type.sizes[-1:] != (1,):
        return None
    return Rows(0, index, (product(index.type.sizes),), from_end=True)


def _by_stretched_index(index: Value, x: Value, axis: int) -> Rows | None:
    """For an index with an id for each element, which must be the same all along each row."""
    if index.type.rank != x.type.rank or not -x.type.rank <= axis < x.type.rank:
        return None
    axis %= x.type.rank
    ids, shape = unstretched(index)
    pairs = enumerate(zip(index.type.sizes, x.type.sizes, strict=True))
    spans_x = all(own == whole for i, (own, whole) in pairs if i != axis)
    if not spans_x or shape[axis] != index.type.sizes[axis] or product(shape[axis + 1 :]) != 1:
        return None
    return Rows(axis, ids, shape[: axis + 1])


def unstretched(value: Value, rank: int | None = None) -> tuple[Value, tuple[Extent, ...]]:
    """What `value` is a broadcast of, and its shape with 1 for each axis that is stretched."""
    rank = value.type.rank if rank is None else rank
    while op := value.produced_by("expand", "broadcast_like", *RESHAPES):
        source = op.operands[0]
        if op.name == "broadcast_like":
            stretched = {axis % value.type.rank for axis in op.attributes["broadcast_axes"]}
            sizes = [1 if i in stretched else size for i, size in enumerate(value.type.sizes)]
            return source, (*[1] * (rank - len(sizes)), *sizes)
        if op.name != "expand" and source.type != value.type:
            break
        value = source
    return value, (*[1] * (rank - value.type.rank), *value.type.sizes)
