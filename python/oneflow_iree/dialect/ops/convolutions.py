"""Convolutions."""

from typing import Any

from oneflow_iree.dialect.attributes import DATA_FORMAT, INTS, POSITIVE_INT, POSITIVE_INTS
from oneflow_iree.dialect.spec import define

CONVOLUTIONS = ("conv1d", "conv2d", "conv3d")

# Despite its name, `padding_before` pads both ends of each axis.
WINDOW: dict[str, Any] = {
    "kernel_size": POSITIVE_INTS,
    "strides": POSITIVE_INTS,
    "dilation_rate": POSITIVE_INTS,
    "padding_before": INTS,
}

define(
    " ".join(CONVOLUTIONS),
    "in weight bias? -> out",
    **WINDOW,
    groups=POSITIVE_INT.defaulting_to(1),
    data_format=DATA_FORMAT,
    ignored="filters",
)

# Ours, not OneFlow's: [batch, *size, channels] -> [batch, *output size, *kernel_size, channels].
define("im2col", "in -> out", ours=True, **WINDOW)
