"""Moves the channels of convolutions to the last axis, where they can be vectorised.

The ops that follow a convolution take its layout too, so that few transposes remain.
"""

from __future__ import annotations

from typing import Any

from oneflow_iree.ir import Op, Trait, Value
from oneflow_iree.ops.pooling import ADAPTIVE_AVERAGE_POOLS, AVERAGE_POOLS, MAX_POOLS
from oneflow_iree.transforms.registry import Pass, Stage
from oneflow_iree.transforms.rewrite import Rewriter, permuted

PASS = Pass(
    "channels-last",
    "Run convolutions, and the ops that follow them, with the channels as the last axis.",
    (Stage.CPU, 10),
)

_CONVOLUTIONS = ("conv", "integer_conv")
_WINDOWED = (*_CONVOLUTIONS, *MAX_POOLS, *AVERAGE_POOLS, *ADAPTIVE_AVERAGE_POOLS)
_ALONG_AN_AXIS = ("normalization", "concat")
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
        if (changes := _changed_attributes(op, order)) is not None:
            _convert(rewriter, order, changes)


def _changed_attributes(op: Op, order: tuple[int, ...]) -> dict[str, Any] | None:
    """How the op's attributes change when its axes are put in `order`; None if it cannot be."""
    attributes, rank = op.attributes, len(order)
    if op.result.type.rank != rank or any(result.is_used for result in op.results[1:]):
        return None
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
    return {} if op.has(Trait.ELEMENTWISE) and fits else None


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
    result = rewriter.clone(op, [convert(x) for x in op.operands], types, **changes).result
    restored = rewriter.transpose(result, [order.index(axis) for axis in range(rank)])
    channels_last[restored] = result
    rewriter.replace(restored)
