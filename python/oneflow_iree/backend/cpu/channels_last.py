"""Moves the channels of convolutions to the last axis, where they can be vectorised.

The ops that follow a convolution take its layout too, so that few transposes remain.
"""

from __future__ import annotations

from typing import Any

from oneflow_iree.ir import Op, Trait, Value
from oneflow_iree.ops.pooling import ADAPTIVE_AVERAGE_POOLS, AVERAGE_POOLS, MAX_POOLS
from oneflow_iree.ops.pooling_gradients import (
    ADAPTIVE_POOL_GRADIENTS,
    AVERAGE_POOL_GRADIENTS,
    MAX_POOL_GRADIENTS,
)
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter, permuted

PASS = Pass(
    "channels-last",
    "Run convolutions, and the ops that follow them, with the channels as the last axis.",
    (Stage.CPU, 10),
)

_CONVOLUTIONS = ("conv", "integer_conv", "conv_data_grad", "conv_filter_grad")
_WINDOWED = (
    *(*_CONVOLUTIONS, *MAX_POOLS, *AVERAGE_POOLS, *ADAPTIVE_AVERAGE_POOLS),
    *(*MAX_POOL_GRADIENTS, *AVERAGE_POOL_GRADIENTS, *ADAPTIVE_POOL_GRADIENTS),
)
_ALONG_AN_AXIS = ("normalization", "normalization_grad", "concat")
_WITH_A_VALUE_PER_AXIS = {
    "pad": ("padding_before", "padding_after"),
    "slice": ("start", "stop", "step"),
}


@PASS.rule()
def use_channels_last(rewriter: Rewriter) -> None:
    op = rewriter.op
    converted = [x for x in op.operands if x in rewriter.memo]
    if op.name in _CONVOLUTIONS or converted:
        rank = (converted or op.operands)[0].type.rank
        order = (0, *range(2, rank), 1)
        if op.name in MAX_POOL_GRADIENTS and op.operands[1] not in rewriter.memo:
            return  # It must have the layout of the pool that gave its indices.
        if (changes := _changed_attributes(op, order)) is not None:
            _convert(rewriter, order, changes)


def _changed_attributes(op: Op, order: tuple[int, ...]) -> dict[str, Any] | None:
    """How the op's attributes change when its axes are put in `order`; None if it cannot be."""
    attributes, rank = op.attributes, len(order)
    if axes := _axes_beside_the_channels(op, rank):
        return {axes: tuple(range(rank - 1))}
    if all(y.type.rank != rank for y in op.results):
        return None
    if op.name in MAX_POOLS and not all(_is_gradient_of(op, x) for x in op.results[1].users):
        return None  # Its indices count the elements in another order.
    if op.name in _WINDOWED:
        is_converted = attributes["data_format"] == "channels_last"
        return None if is_converted else {"data_format": "channels_last"}
    if op.name in _ALONG_AN_AXIS:
        return {"axis": order.index(attributes["axis"] % rank)}
    if op.name in _WITH_A_VALUE_PER_AXIS:
        names = _WITH_A_VALUE_PER_AXIS[op.name]
        return {name: tuple(attributes[name][axis] for axis in order) for name in names}
    if op.name == "reduce" and attributes["kind"] == "sum":
        return {"axis": tuple(sorted(order.index(axis % rank) for axis in attributes["axis"]))}
    # An operand of lower rank is reshaped, which needs its sizes.
    fits = all(x.type.rank == rank or x.type.has_known_sizes for x in op.operands)
    return {} if op.has(Trait.ELEMENTWISE) and fits and len(op.results) == 1 else None


def _axes_beside_the_channels(op: Op, rank: int) -> str | None:
    """The name of that attribute, for a sum or a variance that leaves one number a channel."""
    name = "dim" if op.name == "var" else "axis" if op.attributes.get("kind") == "sum" else None
    if not name or op.result.type.rank != 1:
        return None
    return name if {axis % rank for axis in op.attributes[name]} == {0, *range(2, rank)} else None


def _is_gradient_of(pool: Op, op: Op | None) -> bool:
    return op is not None and op.name in MAX_POOL_GRADIENTS and op.attributes == pool.attributes


def _convert(rewriter: Rewriter, order: tuple[int, ...], changes: dict[str, Any]) -> None:
    op, rank = rewriter.op, len(order)
    channels_last: dict[Value, Value] = rewriter.memo

    def convert(x: Value) -> Value:
        if x.type.rank == rank:
            return channels_last.get(x) or rewriter.transpose(x, order)
        if not op.has(Trait.ELEMENTWISE) or x.type.rank == 0:
            return x  # a bias, a batch norm's statistics or a scalar
        full_shape = (1,) * (rank - x.type.rank) + x.type.sizes
        return rewriter.transpose(rewriter.reshape(x, full_shape), order)

    types = [permuted(x.type, order) if x.type.rank == rank else x.type for x in op.results]
    restored = []
    for result in rewriter.clone(op, [convert(x) for x in op.operands], types, **changes).results:
        back = [order.index(axis) for axis in range(rank)]
        restored.append(rewriter.transpose(result, back) if result.type.rank == rank else result)
        # A weight stays as it is, and so must the ops that update it.
        if result.type.rank == rank and op.name != "conv_filter_grad":
            channels_last[restored[-1]] = result
    rewriter.replace(*restored)
