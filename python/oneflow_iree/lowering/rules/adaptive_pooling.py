"""Pooling to a given size, over bins that may overlap and differ in length."""

from __future__ import annotations

from collections.abc import Sequence

from oneflow_iree.ir.ops.pooling import ADAPTIVE_AVERAGE_POOLS, ADAPTIVE_MAX_POOLS
from oneflow_iree.ir.types import FLOAT32
from oneflow_iree.lowering.builder import (
    SUM,
    Fold,
    Loop,
    Read,
    Scalar,
    Size,
    Tensor,
    fold,
    generate,
    loops,
    lowest_value,
    maximum,
    mean_over,
    minimum,
    product,
    select,
    size_as,
    working_dtype,
)
from oneflow_iree.lowering.builder.floats import exact
from oneflow_iree.lowering.builder.pools import window_maxima, window_means, with_places_of
from oneflow_iree.lowering.builder.windows import Layout, WindowDim
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.support.errors import Error

_EXACT_IN_FLOAT32 = 2**24


class _Bins:
    """An axis of `size` cut into `count` bins: `step` picks a bin and `tap` an element of it."""

    def __init__(self, size: Size, count: int) -> None:
        self.size, self.count = size, count
        self.is_exact = isinstance(size, int) and size * count <= _EXACT_IN_FLOAT32
        self.is_even = self.is_exact and size % count == 0
        overhang = 0 if self.is_even else 2 if self.is_exact else 3
        self.step, self.tap = loops(count, size // count + overhang)

    def bounds(self) -> tuple[Scalar, Scalar]:
        first, last = self.step.value * self.size, (self.step.value + 1) * self.size
        if self.is_exact:
            return first // self.count, (last + (self.count - 1)) // self.count
        # OneFlow divides in float32, which moves some bounds of a long axis.
        begin = exact("floor", first.to(FLOAT32) / self.count).as_index()
        end = exact("ceil", last.to(FLOAT32) / self.count).as_index()
        return begin, minimum(end, self.size)

    def length(self) -> Scalar:
        begin, end = self.bounds()
        return end - begin

    def position(self) -> Scalar:
        """Taps past the end of a bin repeat its last element."""
        begin, end = self.bounds()
        return minimum(begin + self.tap.value, end - 1)


@lowers(*ADAPTIVE_AVERAGE_POOLS)
def adaptive_average_pool(x: Tensor, *, output_size: tuple[int, ...], data_format: str) -> Tensor:
    layout = Layout(data_format)
    over, axes = _bins_of(x, layout, output_size)
    taps = [bins.tap for bins in axes]
    if set(output_size) == {1}:
        return mean_over(x, layout.split(range(x.rank))[2], keepdims=True)
    if window := _as_window(axes):
        return window_means(x, layout, window, lambda: product(tap.size for tap in taps))

    def term() -> Scalar:
        element, _ = _current_element(x, layout, over, axes)
        for bins in axes:
            element = select(bins.tap.value < bins.length(), element, 0)
        return element

    def mean(total: Scalar) -> Scalar:
        return total / size_as(product(bins.length() for bins in axes), total.dtype)

    sums = fold(SUM, over, [], term, working_dtype(x.dtype), reducing=taps)
    return generate(over, [Read(sums, *over)], mean, x.dtype)


@lowers(*ADAPTIVE_MAX_POOLS)
def adaptive_max_pool(
    x: Tensor, *, output_size: tuple[int, ...], data_format: str, context: Context
) -> tuple[Tensor, Tensor | None]:
    layout = Layout(data_format)
    over, axes = _bins_of(x, layout, output_size)
    if window := _as_window(axes):
        return window_maxima(x, layout, window, with_places=context.is_used[1])

    def candidate() -> tuple[Scalar, list[Scalar]]:
        return _current_element(x, layout, over, axes)

    taps = [bins.tap for bins in axes]
    highest = Fold(lowest_value(x.dtype), maximum)
    largest = fold(highest, over, [], lambda: candidate()[0], x.dtype, reducing=taps)
    if not context.is_used[1]:
        return largest, None
    return with_places_of(largest, x, layout, over, [], candidate, taps)


def _bins_of(
    x: Tensor, layout: Layout, output_size: tuple[int, ...]
) -> tuple[list[Loop], list[_Bins]]:
    """The loops over the result, and the bins of each spatial axis."""
    batch_size, channels, sizes = layout.split(x.shape)
    counts = output_size * len(sizes) if len(output_size) == 1 else output_size
    if len(counts) != len(sizes) or min(counts) < 1 or 0 in sizes:
        raise Error(f"needs elements and a positive output size for each spatial axis of {x.type}")
    axes = [_Bins(size, count) for size, count in zip(sizes, counts, strict=True)]
    return layout.join(loops(batch_size), loops(channels), [bins.step for bins in axes]), axes


def _as_window(axes: Sequence[_Bins]) -> list[WindowDim] | None:
    """Bins of one length are a plain window, which needs no gather."""
    window = [
        WindowDim(bins.size, bins.step, bins.tap, bins.size // bins.count, 1, 0)
        for bins in axes
        if isinstance(bins.size, int) and bins.is_even
    ]
    return window if len(window) == len(axes) else None


def _current_element(
    x: Tensor, layout: Layout, over: Sequence[Loop], axes: Sequence[_Bins]
) -> tuple[Scalar, list[Scalar]]:
    batch, channel, _ = layout.split(over)
    positions = [bins.position() for bins in axes]
    return x.gather(*layout.join([batch.value], [channel.value], positions)), positions
