"""Finds a maximum for each segment where it is written as a sort.

OneFlow has no scatter that keeps the largest update. But its scatter keeps the last, so a program
can sort the updates first. The sort is then most of the work, and none of it is needed.
"""

from __future__ import annotations

from oneflow_iree.ir import Op, Value
from oneflow_iree.ir.types import INT64
from oneflow_iree.ops.shapes import RESHAPES
from oneflow_iree.transforms.rewrite import Rewriter


def skip_sort_before_scatter(rewriter: Rewriter) -> None:
    """Rewrite `scatter(x, index.gather(order), updates.gather(order))`, if `order` sorts them."""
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
    while op := value.produced_by("transpose", "cast", *RESHAPES):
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
