"""Convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oneflow_iree.ir.attributes import DATA_FORMAT, INTS, POSITIVE_INT, POSITIVE_INTS
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import require, same, type_rule
from oneflow_iree.ir.types import TensorType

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
define("im2col", "in -> out", Trait.OURS, **WINDOW)


def image_sizes(x: TensorType, data_format: str) -> tuple[Extent, tuple[Extent, ...]]:
    """The channels, and the spatial sizes."""
    is_first = data_format == "channels_first"
    return (x.sizes[1], x.sizes[2:]) if is_first else (x.sizes[-1], x.sizes[1:-1])


def image_type(
    x: TensorType, data_format: str, sizes: Sequence[Extent], channels: Extent | None = None
) -> TensorType:
    """The type of an image like `x`, with other spatial sizes."""
    channels = image_sizes(x, data_format)[0] if channels is None else channels
    rest = (channels, *sizes) if data_format == "channels_first" else (*sizes, channels)
    return x.with_shape(x.sizes[0], *rest)


def window_counts(
    sizes: Sequence[Extent],
    kernel_size: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool = False,
) -> list[Extent]:
    counts = []
    for size, taps, stride, dilation, pad in zip(
        sizes, kernel_size, strides, dilations, padding, strict=False
    ):
        reach = 2 * pad - (taps - 1) * dilation - 1
        if ceil_mode:  # The last window must start before the padding that follows the image.
            reach = min(reach + stride - 1, pad - 1)
        require(size, ">=", -reach, "the input is too small for its window")
        counts.append((size + reach) // stride + 1)
    return counts


@type_rule(*CONVOLUTIONS)
def convolution_type(
    x: TensorType,
    weight: TensorType,
    _: object = None,
    *,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    dilation_rate: Sequence[int],
    padding_before: Sequence[int],
    groups: int,
    data_format: str,
) -> TensorType:
    (channels, sizes), (of_group, taps) = (image_sizes(y, data_format) for y in (x, weight))
    for pair in ((channels, of_group * groups), *zip(taps, kernel_size, strict=False)):
        same(*pair)
    counts = window_counts(sizes, kernel_size, strides, dilation_rate, padding_before)
    return image_type(x, data_format, counts, weight.sizes[0])


@type_rule("im2col")
def _im2col(
    x: TensorType,
    *,
    kernel_size: Sequence[int],
    strides: Sequence[int],
    dilation_rate: Sequence[int],
    padding_before: Sequence[int],
) -> TensorType:
    counts = window_counts(x.sizes[1:-1], kernel_size, strides, dilation_rate, padding_before)
    return image_type(x, "channels_last", (*counts, *kernel_size))
