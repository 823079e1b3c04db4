"""Cutting an image into patches, and adding patches up to an image."""

import math
from collections.abc import Sequence

from oneflow_iree.lowering.builder import Scalar, Tensor, generate, product, reshape
from oneflow_iree.lowering.builder.overlap_add import overlap_add
from oneflow_iree.lowering.builder.windows import Layout, slides, window_read
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.support.errors import Error


@lowers("unfold")
def unfold(
    x: Tensor,
    *,
    kernel_size: tuple[int, ...],
    strides: tuple[int, ...],
    dilation_rate: tuple[int, ...],
    padding: tuple[int, ...],
    data_format: str,
) -> Tensor:
    layout = Layout(data_format)
    window = slides(layout.split(x.shape)[2], kernel_size, strides, dilation_rate, padding)
    over, pixel = window_read(x, layout, window, 0)
    batch, channel, steps = layout.split(over)
    taps = [slide.tap for slide in window]
    patches = generate([batch, channel, *taps, *steps], [pixel], lambda element: element)
    count = product(step.size for step in steps)
    return reshape(patches, [batch.size, channel.size * math.prod(kernel_size), count])


@lowers("fold")
def fold(
    x: Tensor,
    *,
    output_size: tuple[int, ...],
    kernel_size: tuple[int, ...],
    strides: tuple[int, ...],
    dilation_rate: tuple[int, ...],
    padding: tuple[int, ...],
    data_format: str,
) -> Tensor:
    window = slides(output_size, kernel_size, strides, dilation_rate, padding)
    if x.rank != 3:
        raise Error(f"needs a tensor of rank 3, not {x.type}")
    batch_size, channels = x.shape[0], x.shape[1] // math.prod(kernel_size)
    patches = reshape(x, [batch_size, channels, *kernel_size, *(s.step.size for s in window)])

    def element(
        batch: Scalar, channel: Scalar, taps: Sequence[Scalar], steps: Sequence[Scalar]
    ) -> Scalar:
        return patches.gather(batch, channel, *taps, *steps)

    return overlap_add(element, batch_size, channels, Layout(data_format), window, x.dtype)
