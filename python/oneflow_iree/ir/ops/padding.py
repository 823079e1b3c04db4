"""Padding with a tensor's own elements."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow_iree.ir.attributes import DATA_FORMAT, INTS
from oneflow_iree.ir.ops.convolutions import image_sizes, image_type
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import require, type_rule
from oneflow_iree.ir.types import TensorType

REFLECTION_PADS = ("reflection_pad1d", "reflection_pad2d")
REPLICATION_PADS = ("replication_pad1d", "replication_pad2d")

# `padding` has both ends of each spatial axis, from the last axis back. `data_format` is ours.
define(
    " ".join(REFLECTION_PADS + REPLICATION_PADS), "x -> y", padding=INTS, data_format=DATA_FORMAT
)


@type_rule(*REPLICATION_PADS)
def _replication(x: TensorType, *, padding: Sequence[int], data_format: str) -> TensorType:
    ends = zip(image_sizes(x, data_format)[1], padding[-2::-2], padding[::-2], strict=True)
    return image_type(x, data_format, [before + size + after for size, before, after in ends])


@type_rule(*REFLECTION_PADS)
def _reflection(x: TensorType, *, padding: Sequence[int], data_format: str) -> TensorType:
    for index, size in enumerate(image_sizes(x, data_format)[1][::-1]):
        require(size, ">", max(padding[2 * index : 2 * index + 2]), "it reflects that many")
    return _replication(x, padding=padding, data_format=data_format)
