"""Convolutions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from oneflow_iree.ir.attributes import DATA_FORMAT, INTS, POSITIVE_INT, POSITIVE_INTS, Attributes
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, has_sizes, or_else, same_dtype, same_sizes, type_rule
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder.generic import (
    Index,
    Loop,
    Read,
    along,
    elementwise,
    generate,
    loops,
)
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.reductions import contraction
from oneflow_iree.lowering.builder.tensors import Tensor
from oneflow_iree.lowering.builder.windows import Layout, Window, padded_for
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.canonical import canonicalizes, renamed

CONVOLUTIONS = ("conv1d", "conv2d", "conv3d")
"""OneFlow's spellings of `conv`."""

# Despite its name, `padding_before` pads both ends of each axis.
WINDOW: dict[str, Any] = {
    "kernel_size": POSITIVE_INTS,
    "strides": POSITIVE_INTS,
    "dilation_rate": POSITIVE_INTS,
    "padding_before": INTS,
}


def image_sizes(x: TensorType, data_format: str) -> tuple[Extent, list[Extent]]:
    """The channels, and the spatial sizes."""
    expect(x.rank >= 3, f"needs a tensor of rank 3 or more, not {x.rank}")
    return Layout(data_format).split(x.sizes)[1:]


def image_type(
    x: TensorType, data_format: str, sizes: Sequence[Extent], channels: Extent | None = None
) -> TensorType:
    """The type of an image like `x`, with other spatial sizes."""
    channels = image_sizes(x, data_format)[0] if channels is None else channels
    return x.with_shape(*Layout(data_format).join(x.sizes[:1], [channels], sizes))


_CONV: dict[str, Any] = {
    **WINDOW,
    "groups": POSITIVE_INT.defaulting_to(1),
    "data_format": DATA_FORMAT,
    "ignored": "filters",
    "implied": lambda _, x, weight, bias: {"filters": len(weight)},
}
define("conv", "in weight bias? -> out", Trait.CONTRACTION | Trait.OURS, **_CONV)
define(" ".join(CONVOLUTIONS), "in weight bias? -> out", Trait.CONTRACTION, **_CONV)
canonicalizes(*CONVOLUTIONS)(renamed("conv"))


@type_rule("conv", *CONVOLUTIONS)
def convolution_type(
    x: TensorType, weight: TensorType, bias: TensorType | None = None, *, attributes: Attributes
) -> TensorType:
    window, groups, data_format = (
        Window.of(attributes),
        attributes["groups"],
        attributes["data_format"],
    )
    (channels, sizes), (of_group, taps) = (image_sizes(y, data_format) for y in (x, weight))
    same_dtype(x, weight)
    with or_else(f"has the weight {weight}, which does not fit {x} and its attributes"):
        filters = weight.sizes[0]
        same_sizes((channels, filters % groups, *taps), (of_group * groups, 0, *window.kernel))
    if bias:
        has_sizes(bias, filters)
    return image_type(x, data_format, window.counts(sizes), filters)


@lowers("conv")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    context: Context,
    contract: Callable[..., Tensor] = contraction,
) -> Tensor:
    layout, groups = Layout(context.attributes["data_format"]), context.attributes["groups"]
    batch_size, _, sizes = layout.split(x.shape)
    filters, group_channels, _ = layout.split(weight.shape)
    window = Window.of(context.attributes).over(sizes)
    steps, taps = [dim.step for dim in window], [dim.tap for dim in window]
    batch = Loop(batch_size)
    # Leaving out loops of one step gives the plain and depthwise forms that IREE vectorises.
    group = loops(groups) if groups > 1 else []
    is_depthwise = groups > 1 and group_channels == 1
    inward = [] if is_depthwise else loops(group_channels)
    outward = [] if is_depthwise and filters == groups else loops(filters // groups)

    padded = padded_for(x, layout, window, 0)
    group_sizes = [loop.size for loop in (*group, *inward)]
    padded = reshape(padded, layout.join([batch_size], group_sizes, layout.split(padded.shape)[2]))
    positions: list[Index] = [dim.index for dim in window]
    pixel = Read(padded, *layout.join([batch], [*group, *inward], positions))
    weight_loops = layout.join([*group, *outward], inward, taps)
    weight = reshape(weight, [loop.size for loop in weight_loops])
    over = layout.join([batch], [*group, *outward], steps)
    result = contract(over, pixel, Read(weight, *weight_loops))

    result = reshape(result, layout.join([batch_size], [filters], [step.size for step in steps]))
    channel_axis = -1 if layout.is_channels_last else 1
    return elementwise(operator.add, result, along(bias, channel_axis, result)) if bias else result


# Ours, not OneFlow's: [batch, *size, channels] -> [batch, *output size, *kernel_size, channels].
define("im2col", "in -> out", Trait.OURS, **WINDOW)


@type_rule("im2col")
def _im2col(x: TensorType, *, attributes: Attributes) -> TensorType:
    window, (_, sizes) = Window.of(attributes), image_sizes(x, "channels_last")
    return image_type(x, "channels_last", (*window.counts(sizes), *window.kernel))


@lowers("im2col")
def im2col(x: Tensor, *, context: Context) -> Tensor:
    layout = Layout("channels_last")
    batch_size, channels, sizes = layout.split(x.shape)
    window = Window.of(context.attributes).over(sizes)
    batch, channel = loops(batch_size, channels)
    pixel = Read(padded_for(x, layout, window, 0), batch, *(s.index for s in window), channel)
    over = [batch, *(s.step for s in window), *(s.tap for s in window), channel]
    return generate(over, [pixel], lambda element: element)
