"""Cutting an image into patches, and adding patches up to an image."""

from typing import Any

from oneflow_iree.dialect.attributes import INTS, POSITIVE_INTS, one_of
from oneflow_iree.dialect.spec import define

_WINDOW: dict[str, Any] = {
    "kernel_size": POSITIVE_INTS,
    "strides": POSITIVE_INTS,
    "dilation_rate": POSITIVE_INTS,
    "padding": INTS,
    # OneFlow's kernels read a channels-last tensor as if it were channels-first.
    "data_format": one_of("channels_first"),
}

define("unfold", "x -> y", **_WINDOW)
define("fold", "x -> y", **_WINDOW, output_size=POSITIVE_INTS)
