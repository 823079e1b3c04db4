"""Transposed convolutions: a matmul makes a patch of each pixel, and the patches are added up."""

import math
from collections.abc import Sequence

from oneflow_iree.ir.ops.deconvolutions import DECONVOLUTIONS
from oneflow_iree.lowering.builder import Loop, Scalar, Size, Tensor, product, reshape, transpose
from oneflow_iree.lowering.builder.overlap_add import overlap_add
from oneflow_iree.lowering.builder.windows import Layout, WindowDim
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.lowering.rules.matmuls import matmul
from oneflow_iree.support.errors import Error


@lowers(*DECONVOLUTIONS)
def deconvolution(
    x: Tensor,
    weight: Tensor,
    *,
    kernel_size: tuple[int, ...],
    strides: tuple[int, ...],
    dilation_rate: tuple[int, ...],
    padding_before: tuple[int, ...],
    output_padding: tuple[int, ...],
    groups: int,
    data_format: str,
) -> Tensor:
    layout = Layout(data_format)
    batch_size, channels, sizes = layout.split(x.shape)
    inputs, group_filters, kernel = layout.split(weight.type.shape)
    if channels != inputs or inputs % groups or tuple(kernel) != kernel_size:
        raise Error(f"has the weight {weight.type}, which does not fit {x.type} and its attributes")
    settings = (kernel_size, strides, dilation_rate, padding_before, output_padding)
    if any(len(values) != len(sizes) for values in settings) or x.type.is_empty:
        raise Error(f"needs elements, and a window for each spatial axis, of {x.type}")
    window = [_reversed_slide(*axis) for axis in zip(sizes, *settings, strict=True)]

    group = [groups] if groups > 1 else []
    pixels = transpose(x, [1, 0, *range(2, x.rank)])
    pixels = reshape(pixels, [*group, inputs // groups, product([batch_size, *sizes])])
    weight = reshape(weight, [*group, inputs // groups, group_filters * math.prod(kernel)])
    filters = groups * group_filters
    patches = matmul(weight, pixels, transpose_a=True)
    patches = reshape(patches, [filters, *kernel, batch_size, *sizes])

    def element(
        batch: Scalar, channel: Scalar, taps: Sequence[Scalar], steps: Sequence[Scalar]
    ) -> Scalar:
        return patches.gather(channel, *taps, batch, *steps)

    return overlap_add(element, batch_size, filters, layout, window, x.dtype)


def _reversed_slide(
    steps: Size, taps: int, stride: int, dilation: int, padding: int, extra: int
) -> WindowDim:
    """The window that takes `steps` steps over an axis of the result."""
    size = (steps - 1) * stride + (taps - 1) * dilation + 1 - 2 * padding + extra
    return WindowDim(size, Loop(steps), Loop(taps), stride, dilation, padding)
