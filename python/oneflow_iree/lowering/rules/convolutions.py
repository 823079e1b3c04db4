"""Convolutions."""

import operator
from collections.abc import Callable

from oneflow_iree.ir.ops.convolutions import CONVOLUTIONS
from oneflow_iree.lowering.builder import (
    Index,
    Loop,
    Read,
    Tensor,
    along,
    elementwise,
    generate,
    loops,
    reshape,
    sum_of_products,
)
from oneflow_iree.lowering.builder.windows import Layout, padded_for, slides
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.support.errors import Error


@lowers(*CONVOLUTIONS)
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    kernel_size: tuple[int, ...],
    strides: tuple[int, ...],
    dilation_rate: tuple[int, ...],
    padding_before: tuple[int, ...],
    groups: int,
    data_format: str,
    contract: Callable[..., Tensor] = sum_of_products,
) -> Tensor:
    layout = Layout(data_format)
    batch_size, channels, sizes = layout.split(x.shape)
    filters, group_channels, kernel = layout.split(weight.type.shape)
    if channels != groups * group_channels or filters % groups or tuple(kernel) != kernel_size:
        raise Error(f"has the weight {weight.type}, which does not fit {x.type} and its attributes")
    window = slides(sizes, kernel_size, strides, dilation_rate, padding_before)
    steps, taps = [slide.step for slide in window], [slide.tap for slide in window]
    batch = Loop(batch_size)
    # Leaving out loops of one step gives the plain and depthwise forms that IREE vectorises.
    group = loops(groups) if groups > 1 else []
    is_depthwise = groups > 1 and group_channels == 1
    inward = [] if is_depthwise else loops(group_channels)
    outward = [] if is_depthwise and filters == groups else loops(filters // groups)

    padded = padded_for(x, layout, window, 0)
    group_sizes = [loop.size for loop in (*group, *inward)]
    padded = reshape(padded, layout.join([batch_size], group_sizes, layout.split(padded.shape)[2]))
    positions: list[Index] = [slide.index for slide in window]
    pixel = Read(padded, *layout.join([batch], [*group, *inward], positions))
    weight_loops = layout.join([*group, *outward], inward, taps)
    weight = reshape(weight, [loop.size for loop in weight_loops])
    over = layout.join([batch], [*group, *outward], steps)
    result = contract(over, pixel, Read(weight, *weight_loops))

    result = reshape(result, layout.join([batch_size], [filters], [step.size for step in steps]))
    channel_axis = -1 if layout.is_channels_last else 1
    return elementwise(operator.add, result, along(bias, channel_axis, result)) if bias else result


@lowers("im2col")
def im2col(
    x: Tensor,
    *,
    kernel_size: tuple[int, ...],
    strides: tuple[int, ...],
    dilation_rate: tuple[int, ...],
    padding_before: tuple[int, ...],
) -> Tensor:
    layout = Layout("channels_last")
    batch_size, channels, sizes = layout.split(x.shape)
    window = slides(sizes, kernel_size, strides, dilation_rate, padding_before)
    batch, channel = loops(batch_size, channels)
    pixel = Read(padded_for(x, layout, window, 0), batch, *(s.index for s in window), channel)
    over = [batch, *(s.step for s in window), *(s.tap for s in window), channel]
    return generate(over, [pixel], lambda element: element)
