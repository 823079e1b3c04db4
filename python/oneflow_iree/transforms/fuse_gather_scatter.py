"""Fuses a gather of rows with the scatter-add that it feeds, so that the rows are never stored.

The same pass finds a maximum for each segment where that is written as a sort and a scatter.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from oneflow_iree.ir import Op, Trait, Value
from oneflow_iree.ir.sizes import Extent, product
from oneflow_iree.ir.types import INT64, TensorType
from oneflow_iree.transforms.matching import number_of
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter

PASS = Pass(
    "fuse-gather-scatter",
    "Merge a gather of rows, their scaling and a scatter-add; drop a sort before a scatter.",
    (Stage.FUSION, 60),
    optional=True,
)


@dataclass(frozen=True)
class Rows:
    """Rows along `axis`, named by `ids`."""

    axis: int
    ids: Value
    ids_shape: tuple[Extent, ...]
    """What to reshape `ids` to: the axes before `axis`, which may broadcast, and the edges."""

    from_end: bool = False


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


@PASS.rule()
def fuse_gather_scatter(rewriter: Rewriter) -> None:
    op = rewriter.op
    if (added := _added_rows(op)) and _is_fusible(op.result.type):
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
    if not op or not _is_fusible(value.type):
        return None
    if not value.has_one_use and not (_gathered_rows(op) and all(map(_passes_on, value.users))):
        return None
    if op.has(Trait.RESHAPE):
        return _messages_in(op.operands[0], leading)
    if op.name not in ("mul", "div"):
        return _gathered_messages(op, leading)
    if value.type.sizes[: len(leading)] != leading:
        return None
    for position in range(2 if op.has(Trait.COMMUTATIVE) else 1):
        rows = op.operands[position]
        if rows.type == value.type and (messages := _messages_in(rows, leading)):
            messages.scales.append(_scale_in(op, position))
            return messages
    return None


def _passes_on(user: Op | None) -> bool:
    """Whether it scales or scatters messages. Layers that gather the same rows all get fused."""
    return user is not None and (user.name in ("mul", "div") or _added_rows(user) is not None)


def _scale_in(op: Op, position_of_rows: int) -> _Scale:
    divides, scaled = op.name == "div", op.result.type.sizes
    if (number := number_of(op, op.name)) is not None and position_of_rows == 0:
        return _Scale(number, divides)
    factor, shape = _unstretched(op.operands[1 - position_of_rows], len(scaled))
    return _Scale(factor, divides, shape, scaled)


def _gathered_messages(op: Op, leading: tuple[Extent, ...]) -> _Messages | None:
    permutation = None
    # `x[:, ids]` is traced as a gather between two transposes.
    if op.name == "transpose" and op.operands[0].has_one_use and (inner := op.operands[0].producer):
        op, permutation = inner, op.attributes["perm"]
    if not (rows := _gathered_rows(op)) or not _is_fusible(op.operands[0].type):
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


def _gathered_rows(op: Op) -> Rows | None:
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


def _added_rows(op: Op) -> tuple[Rows, Value] | None:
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
    ids, shape = _unstretched(index)
    pairs = enumerate(zip(index.type.sizes, x.type.sizes, strict=True))
    spans_x = all(own == whole for i, (own, whole) in pairs if i != axis)
    if not spans_x or shape[axis] != index.type.sizes[axis] or product(shape[axis + 1 :]) != 1:
        return None
    return Rows(axis, ids, shape[: axis + 1])


def _unstretched(value: Value, rank: int | None = None) -> tuple[Value, tuple[Extent, ...]]:
    """What `value` is a broadcast of, and its shape with 1 for each axis that is stretched."""
    rank = value.type.rank if rank is None else rank
    while op := value.produced_by("expand", "broadcast_like", Trait.RESHAPE):
        source = op.operands[0]
        if op.name == "broadcast_like":
            stretched = {axis % value.type.rank for axis in op.attributes["broadcast_axes"]}
            sizes = [1 if i in stretched else size for i, size in enumerate(value.type.sizes)]
            return source, (*[1] * (rank - len(sizes)), *sizes)
        if op.name != "expand" and source.type != value.type:
            break
        value = source
    return value, (*[1] * (rank - value.type.rank), *value.type.sizes)


@PASS.rule("dim_scatter_update")
def skip_sort_before_scatter(rewriter: Rewriter) -> None:
    """Rewrite `scatter(x, index.gather(order), updates.gather(order))`, if `order` sorts them.

    OneFlow has no scatter that keeps the largest update. But its scatter keeps the last, so a
    program can sort the updates first. The sort is then most of the work, and none of it is needed.
    """
    x, *sorted_operands = rewriter.op.operands
    rank = x.type.rank
    if not rank:
        return
    axis = rewriter.op.attributes["dim"] % rank
    gathers = [op for value in sorted_operands if (op := _gather_along(value, axis))]
    if len(gathers) != len(sorted_operands):
        return
    (index, order), (updates, same_order) = (op.operands for op in gathers)
    is_whole = index.type.sizes == updates.type.sizes and updates.type.has_known_sizes
    if order == same_order and is_whole and _sorts(order, updates, axis):
        rewriter.replace(rewriter.add("dim_scatter_largest", [x, index, updates], x.type, dim=axis))


def _gather_along(value: Value, axis: int) -> Op | None:
    op = value.produced_by("dim_gather")
    is_along = op and value.type.rank and op.attributes["dim"] % value.type.rank == axis
    return op if is_along and value.has_one_use else None


def _sorts(order: Value, updates: Value, axis: int) -> bool:
    """Whether `order` is the ascending `argsort` of `updates` along `axis`."""
    if order.type.sizes != updates.type.sizes:
        return False
    order, order_axes = _unmoved(order)
    sort = order.produced_by("arg_sort")
    if not sort or sort.attributes["direction"] != "ASCENDING":
        return False
    (keys, key_axes), (values, value_axes) = _unmoved(sort.operands[0]), _unmoved(updates)
    is_along = order_axes[axis] == len(key_axes) - 1
    moved = [key_axes[i] if i is not None else None for i in order_axes]
    return keys == values and is_along and moved == value_axes


def _unmoved(value: Value) -> tuple[Value, list[int | None]]:
    """What `value` is a transpose of, and for each axis that is longer than 1, its axis there."""
    axes = [None if size == 1 else i for i, size in enumerate(value.type.sizes)]
    while op := value.produced_by("transpose", "cast", Trait.RESHAPE):
        source = op.operands[0]
        if op.name == "transpose":
            origins = dict(enumerate(op.attributes["perm"]))
        elif op.name == "cast" and (value.type.dtype != INT64 or source.type.dtype.kind != "i"):
            break
        else:
            after, before = (_long_axes(x) for x in (value, source))
            if list(after.values()) != list(before.values()):
                break
            origins = dict(zip(after, before, strict=True))
        value, axes = source, [None if i is None else origins[i] for i in axes]
    return value, axes


def _long_axes(value: Value) -> dict[int, object]:
    return {i: size for i, size in enumerate(value.type.sizes) if size != 1}
