"""Pooling."""

from typing import Any

from oneflow_iree.dialect.attributes import DATA_FORMAT, INTS, POSITIVE_INTS
from oneflow_iree.dialect.spec import define

MAX_POOLS = ("max_pool_1d", "max_pool_2d", "max_pool_3d")
AVERAGE_POOLS = ("avg_pool_1d", "avg_pool_2d", "avg_pool_3d")
ADAPTIVE_AVERAGE_POOLS = ("adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d")

_WINDOW: dict[str, Any] = {
    "kernel_size": POSITIVE_INTS,
    "stride": POSITIVE_INTS,
    "padding": INTS,
    "ceil_mode": False,
    "data_format": DATA_FORMAT,
}

define(
    " ".join(MAX_POOLS),
    "x -> y indice",
    **_WINDOW,
    dilation=POSITIVE_INTS,
    ignored="return_indices",
)
define(" ".join(AVERAGE_POOLS), "x -> y", **_WINDOW, count_include_pad=False, divisor_override=0)
# `data_format` is ours: OneFlow's adaptive pools are always channels-first.
define(" ".join(ADAPTIVE_AVERAGE_POOLS), "x -> y", output_size=INTS, data_format=DATA_FORMAT)
