"""Pooling."""

from collections.abc import Sequence

from oneflow_iree.dialect.ops.pooling import ADAPTIVE_AVERAGE_POOLS, AVERAGE_POOLS, MAX_POOLS
from oneflow_iree.errors import Error
from oneflow_iree.lowering.builder import (
    Index,
    Loop,
    Read,
    Scalar,
    Size,
    Tensor,
    accumulate,
    cast,
    elementwise,
    full,
    loops,
    lowest_value,
    materialized,
    maximum,
    mean_over,
    minimum,
    product,
    select,
    size_as,
    static,
    tabulate,
    working_dtype,
)
from oneflow_iree.lowering.builder.tensors import as_index
from oneflow_iree.lowering.builder.windows import Layout, Slide, padded_for, slides
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.tensor_types import INT64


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
    lowest = lowest_value(x.dtype)
    over, pixel = _window_read(x, layout, window, lowest)
    start = full([loop.size for loop in over], lowest, x.dtype)
    (largest,) = accumulate(over, [pixel], maximum, start)
    if not context.is_used[1]:
        return largest, None
    # IREE would fuse the two reductions into a dispatch that it then fails to distribute.
    largest = materialized(largest)
    return largest, _places_of(largest, pixel, over, layout, window)


def _places_of(
    largest: Tensor, pixel: Read, over: Sequence[Loop], layout: Layout, window: Sequence[Slide]
) -> Tensor:
    """The flat index of each window's first largest element, or of its last NaN."""

    def score(element: Scalar, best: Scalar, chosen: Scalar) -> Scalar:
        place, inside = as_index(0), element.equals(best) | element.is_nan()
        for slide in window:
            position = slide.step.value * slide.stride + slide.tap.value * slide.dilation
            position -= slide.padding
            place, inside = place * slide.size + position, inside & (position >= 0)
            inside &= position < slide.size
        if layout.is_channels_last:
            place = place * over[-1].size + over[-1].value
        # Ranked so that a plain maximum picks the place: NaNs from 0 up, others from -1 down.
        rank = select(element.is_nan(), place, -1 - place).to(INT64)
        return maximum(chosen, select(inside, rank, lowest_value(INT64)))

    start = full(largest.shape, lowest_value(INT64), INT64)
    (ranks,) = accumulate(over, [pixel, Read(largest, *over)], score, start)
    return elementwise(lambda rank: select(rank >= 0, rank, -1 - rank), ranks)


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
    over, pixel = _window_read(x, layout, window, 0)
    zeros = full([loop.size for loop in over], 0, working_dtype(x.dtype))
    (sums,) = accumulate(over, [pixel], lambda element, total: total + element, zeros)

    def counted(slide: Slide) -> Size:
        margin = slide.padding if count_include_pad else 0
        if not ceil_mode and margin == slide.padding:
            return slide.tap.size
        begin = slide.step.value * slide.stride - slide.padding
        return minimum(begin + slide.tap.size, slide.size + margin) - maximum(begin, -margin)

    def average(total: Scalar) -> Scalar:
        return total / size_as(divisor_override or product(map(counted, window)), total.dtype)

    return tabulate(over, [Read(sums, *over)], average, x.dtype)


@lowers(*ADAPTIVE_AVERAGE_POOLS)
def adaptive_average_pool(x: Tensor, *, output_size: tuple[int, ...], data_format: str) -> Tensor:
    layout = Layout(data_format)
    axes = layout.split(range(x.rank))[2]
    counts = output_size * len(axes) if len(output_size) == 1 else output_size
    if len(counts) != len(axes) or min(counts) < 1:
        raise Error(f"needs a positive output size for each spatial axis of {x.type}")
    result = cast(x, working_dtype(x.dtype))
    if set(counts) == {1}:
        return cast(mean_over(result, axes, keepdims=True), x.dtype)
    for axis, count in zip(axes, counts, strict=True):
        result = _adaptive_average_along(result, axis, count)
    return cast(result, x.dtype)


def _adaptive_average_along(x: Tensor, axis: int, count: int) -> Tensor:
    size = static(x.shape[axis])
    if size == count:
        return x
    over = loops(*x.shape[:axis], count, *x.shape[axis + 1 :])
    tap = Loop(max(-(-(i + 1) * size // count) - i * size // count for i in range(count)))

    def bounds() -> tuple[Scalar, Scalar]:
        step = over[axis].value
        return step * size // count, ((step + 1) * size + count - 1) // count

    def add(total: Scalar) -> Scalar:
        begin, end = bounds()
        indices = [loop.value for loop in over]
        indices[axis] = minimum(begin + tap.value, end - 1)
        return total + select(begin + tap.value < end, x.gather(*indices), 0)

    def average(total: Scalar) -> Scalar:
        begin, end = bounds()
        return total / size_as(end - begin, total.dtype)

    zeros = full([loop.size for loop in over], 0, x.dtype)
    (sums,) = accumulate(over, [], add, zeros, reducing=[tap])
    return tabulate(over, [Read(sums, *over)], average)


def _window_read(
    x: Tensor, layout: Layout, window: Sequence[Slide], fill: float
) -> tuple[list[Loop], Read]:
    """The loops over a pool's result, and the read of each window's elements."""
    batch, channel = loops(*layout.split(x.shape)[:2])
    positions: list[Index] = [slide.index for slide in window]
    pixel = Read(padded_for(x, layout, window, fill), *layout.join([batch], [channel], positions))
    return layout.join([batch], [channel], [slide.step for slide in window]), pixel
