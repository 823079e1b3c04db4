"""Pooling over sliding windows, and unpooling."""

from __future__ import annotations

import numpy as np

from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.ops.pooling import AVERAGE_POOLS, MAX_POOLS, MAX_UNPOOLS
from oneflow_iree.lowering.builder import (
    Loop,
    Size,
    Tensor,
    elementwise,
    full,
    maximum,
    product,
    reshape,
    static,
)
from oneflow_iree.lowering.builder.pools import taps_within, window_maxima, window_means
from oneflow_iree.lowering.builder.scatter import scatter_along
from oneflow_iree.lowering.builder.windows import Layout, WindowDim, slides
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.support.errors import Error


@lowers(*MAX_POOLS)
def max_pool(
    x: Tensor,
    *,
    kernel_size: tuple[int, ...],
    stride: tuple[int, ...],
    dilation: tuple[int, ...],
    padding: tuple[int, ...],
    ceil_mode: bool,
    data_format: str,
    context: Context,
) -> tuple[Tensor, Tensor | None]:
    layout = Layout(data_format)
    window = slides(layout.split(x.shape)[2], kernel_size, stride, dilation, padding, ceil_mode)
    return window_maxima(x, layout, window, with_places=context.is_used[1])


@lowers(*AVERAGE_POOLS)
def average_pool(
    x: Tensor,
    *,
    kernel_size: tuple[int, ...],
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor_override: int = 0,
    data_format: str,
) -> Tensor:
    layout = Layout(data_format)
    dilation = [1] * len(kernel_size)
    window = slides(layout.split(x.shape)[2], kernel_size, stride, dilation, padding, ceil_mode)

    def counted(slide: WindowDim) -> Size:
        margin = slide.padding if count_include_pad else 0
        is_always_whole = not ceil_mode and margin == slide.padding
        return slide.tap.size if is_always_whole else taps_within(slide, margin)

    return window_means(
        x, layout, window, lambda: divisor_override or product(map(counted, window))
    )


@lowers("tf_avg_pool_2d")
def tf_average_pool(x: Tensor, *, context: Context) -> Tensor:
    layout, window = _tf_window(x, context.attributes)
    return window_means(x, layout, window, lambda: product(taps_within(s, 0) for s in window))


@lowers("tf_max_pool_2d")
def tf_max_pool(x: Tensor, *, context: Context) -> Tensor:
    largest, _ = window_maxima(x, *_tf_window(x, context.attributes), with_places=False)
    # OneFlow starts from the lowest finite number.
    return elementwise(lambda element: maximum(element, float(np.finfo(x.dtype).min)), largest)


def _tf_window(x: Tensor, attributes: Attributes) -> tuple[Layout, list[WindowDim]]:
    layout = Layout(attributes["data_format"])
    sizes = [static(size) for size in layout.split(x.shape)[2]]
    names = ("pool_size", "strides", "padding_before", "padding_after")
    if x.dtype.kind != "f" or any(len(attributes[name]) != len(sizes) for name in names):
        raise Error(f"needs floats, and a window for each spatial axis, but has {x.type}")
    axes = zip(sizes, *(attributes[name] for name in names), strict=True)
    return layout, [_tf_slide(attributes["padding"], attributes["ceil_mode"], *a) for a in axes]


def _tf_slide(
    padding: str, ceil_mode: bool, size: int, taps: int, stride: int, before: int, after: int
) -> WindowDim:
    """Unlike in the other pools, a window may lie wholly in the padding."""
    if padding == "customized":
        count = (size + before + after - taps + (stride - 1 if ceil_mode else 0)) // stride + 1
    elif padding == "valid":
        count, before = (size - taps) // stride + 1, 0
    else:
        count = -(-size // stride)
        needed = max((count - 1) * stride + taps - size, 0)
        before = needed // 2 if padding == "same_upper" else needed - needed // 2
    return WindowDim(size, Loop(count), Loop(taps), stride, 1, before)


@lowers(*MAX_UNPOOLS)
def max_unpool(
    x: Tensor,
    indices: Tensor,
    *,
    kernel_size: tuple[int, ...],
    stride: tuple[int, ...],
    padding: tuple[int, ...],
    has_output_size: bool,
    output_size: tuple[int, ...],
) -> Tensor:
    batch_size, channels, counts = Layout("channels_first").split(x.shape)
    ranks = {len(values) for values in (counts, kernel_size, stride, padding)}
    if len(ranks) > 1 or indices.type.shape != x.type.shape:
        raise Error(f"needs a window for each spatial axis of {x.type}, and indices of its shape")
    if has_output_size and (len(output_size) != x.rank or output_size[1] != channels):
        raise Error(f"needs an output size that starts with the batch and channels of {x.type}")
    axes = zip(counts, kernel_size, stride, padding, strict=True)
    inferred = [(count - 1) * step + taps - 2 * margin for count, taps, step, margin in axes]
    sizes = output_size[2:] if has_output_size else inferred

    planes = full([batch_size, channels, product(sizes)], 0, x.dtype)
    flat_shape = [batch_size, channels, product(counts)]
    planes = scatter_along(planes, 2, reshape(indices, flat_shape), reshape(x, flat_shape))
    return reshape(planes, [batch_size, channels, *sizes])
