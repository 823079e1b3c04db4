"""Padding with a tensor's own elements."""

from oneflow_iree.dialect.attributes import DATA_FORMAT, INTS
from oneflow_iree.dialect.spec import define

REFLECTION_PADS = ("reflection_pad1d", "reflection_pad2d")
REPLICATION_PADS = ("replication_pad1d", "replication_pad2d")

# `padding` has both ends of each spatial axis, from the last axis back. `data_format` is ours.
define(
    " ".join(REFLECTION_PADS + REPLICATION_PADS), "x -> y", padding=INTS, data_format=DATA_FORMAT
)
