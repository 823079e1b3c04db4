"""Pooling."""

from typing import Any

from oneflow_iree.dialect.attributes import DATA_FORMAT, INTS, POSITIVE_INTS, one_of
from oneflow_iree.dialect.spec import define

MAX_POOLS = ("max_pool_1d", "max_pool_2d", "max_pool_3d")
AVERAGE_POOLS = ("avg_pool_1d", "avg_pool_2d", "avg_pool_3d")
ADAPTIVE_AVERAGE_POOLS = ("adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d")
ADAPTIVE_MAX_POOLS = ("adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d")
MAX_UNPOOLS = ("max_unpool_1d", "max_unpool_2d", "max_unpool_3d")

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
define(" ".join(ADAPTIVE_MAX_POOLS), "x -> y index", output_size=INTS, data_format=DATA_FORMAT)
define(
    "tf_avg_pool_2d tf_max_pool_2d",
    "x -> y",
    pool_size=POSITIVE_INTS,
    strides=POSITIVE_INTS,
    padding=one_of("customized", "valid", "same_upper", "same_lower"),
    padding_before=(0, 0),
    padding_after=(0, 0),
    ceil_mode=False,
    data_format=DATA_FORMAT,
)
define(
    " ".join(MAX_UNPOOLS),
    "x indices -> y",
    kernel_size=POSITIVE_INTS,
    stride=POSITIVE_INTS,
    padding=INTS,
    has_output_size=False,
    output_size=(),
)
