"""Our own ops for transformers, which the passes in `passes/attention` make."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from oneflow_iree.ir.attributes import (
    FLOAT,
    INT,
    POSITIVE_INT,
    AttributeKind,
    Attributes,
    one_of,
)
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import broadcast, same, type_rule, unchanged
from oneflow_iree.ir.types import TensorType

BATCH_MAJOR = "batch_major"
LAYOUTS = (BATCH_MAJOR, "time_major")

OPERANDS_OF_STEP = {"add": 1, "subtract": 1, "multiply": 1, "divide": 1, "fill": 2, "keep": 2}
"""What `masked_softmax` can do before its softmax. The last two take a mask and a value."""

GELUS = {"none": "gelu", "tanh": "fast_gelu", "sigmoid": "quick_gelu"}
"""The op that each `approximation` of `bias_gelu` stands for."""

LONGEST_NARROW_SUM = 4096
"""Rounding errors grow with the length of a sum, so a layer norm takes longer ones in float64."""


def _steps(value: Any) -> tuple[str, ...] | None:
    is_list = isinstance(value, tuple | list)
    are_known = is_list and all(isinstance(x, str) and x in OPERANDS_OF_STEP for x in value)
    return tuple(value) if are_known else None


def _are_in_range(attributes: Attributes, _: Collection[str]) -> str | None:
    for name, value in attributes.items():
        if name.endswith(("_offset", "epsilon")) and not value >= 0:
            return f"needs 0 or more for '{name}', not {value}"
        if name.endswith("_stride") and value < attributes["head_size"]:
            return f"needs at least the head size for '{name}', not {value}"
    return None


_HEADS: dict[str, Any] = {
    "heads": POSITIVE_INT,
    "head_size": POSITIVE_INT,
    "layout": one_of(*LAYOUTS),
    "check": _are_in_range,
}
SCORES: dict[str, Any] = {
    **_HEADS,
    "query_offset": 0,
    "query_stride": POSITIVE_INT,
    "query_scale": 1.0,
    "key_offset": 0,
    "key_stride": POSITIVE_INT,
    "key_scale": 1.0,
}
CONTEXT: dict[str, Any] = {**_HEADS, "value_offset": 0, "value_stride": POSITIVE_INT}
SOFTMAX_STEPS = AttributeKind("a list of steps (" + ", ".join(OPERANDS_OF_STEP) + ")", _steps)

define("attention_scores", "query key -> scores", Trait.OURS, **SCORES)
define("attention_context", "weights value -> context", Trait.OURS, **CONTEXT)
define("masked_softmax", "x operands* -> y", Trait.OURS, steps=SOFTMAX_STEPS)
define(
    "layer_normalization",
    "x gamma? beta? -> y",
    Trait.OURS,
    axis=INT,
    epsilon=FLOAT,
    check=_are_in_range,
)
define("bias_gelu", "x bias -> y", Trait.OURS, approximation=one_of(*GELUS))


def _batch_and_length(x: TensorType, layout: str) -> tuple[Extent, Extent]:
    first, second = x.sizes[:2]
    return (first, second) if layout == BATCH_MAJOR else (second, first)


@type_rule("attention_scores")
def _scores(query: TensorType, key: TensorType, *, heads: int, layout: str) -> TensorType:
    (batch, queries), (others, keys) = (_batch_and_length(x, layout) for x in (query, key))
    return query.with_shape(same(batch, others), heads, queries, keys)


@type_rule("attention_context")
def _context(
    weights: TensorType, value: TensorType, *, heads: int, head_size: int, layout: str
) -> TensorType:
    batch, keys = _batch_and_length(value, layout)
    same(keys, weights.sizes[3])
    rows = [same(batch, weights.sizes[0]), weights.sizes[2]]
    return value.with_shape(*(rows if layout == BATCH_MAJOR else rows[::-1]), heads * head_size)


@type_rule("masked_softmax")
def _masked_softmax(x: TensorType, operands: Sequence[TensorType]) -> TensorType:
    return x.with_shape(*broadcast(x.sizes, *(operand.sizes for operand in operands)))


type_rule("layer_normalization bias_gelu")(unchanged)
