"""Sliding windows for convolutions and pools, of any rank and in either layout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from oneflow_iree.ir.types import INT64
from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.generic import Index, Loop, Read, elementwise, generate, loops
from oneflow_iree.lowering.builder.indexing import flat_position
from oneflow_iree.lowering.builder.movement import pad
from oneflow_iree.lowering.builder.reductions import SUM, Fold, fold
from oneflow_iree.lowering.builder.scalars import (
    Scalar,
    lowest_value,
    maximum,
    minimum,
    select,
    working_dtype,
)
from oneflow_iree.lowering.builder.tensors import Size, Tensor, size_as

T = TypeVar("T")


@dataclass(frozen=True)
class Layout:
    """Where the channels stand among the axes: [batch, channels, *space] or last."""

    data_format: str

    @property
    def is_channels_last(self) -> bool:
        return self.data_format == "channels_last"

    def split(self, axes: Sequence[T]) -> tuple[T, T, list[T]]:
        """The batch, the channels and the spatial axes."""
        if self.is_channels_last:
            return axes[0], axes[-1], list(axes[1:-1])
        return axes[0], axes[1], list(axes[2:])

    def join(self, batch: Sequence[T], channels: Sequence[T], space: Sequence[T]) -> list[T]:
        return [*batch, *space, *channels] if self.is_channels_last else [*batch, *channels, *space]


@dataclass(frozen=True)
class WindowDim:
    """A window that slides along one axis: `step` picks its place and `tap` an element of it."""

    size: Size
    step: Loop
    tap: Loop
    stride: int
    dilation: int
    padding: int

    @property
    def index(self) -> Index:
        """The element of the padded axis that is read."""
        return self.step * self.stride + self.tap * self.dilation

    @property
    def position(self) -> Scalar:
        """In a generic's body: the element that is read, counted in the axis without padding."""
        return self.step.value * self.stride + self.tap.value * self.dilation - self.padding

    @property
    def padding_after(self) -> Size:
        """What makes the padded axis end with its last window. It may be negative."""
        end = (self.step.size - 1) * self.stride + (self.tap.size - 1) * self.dilation + 1
        spare = end - self.padding - self.size
        # A dynamic amount cannot be told to be negative, so pad by the most that it can be.
        return spare if isinstance(spare, int) else self.padding + self.stride - 1


def sliding_window(
    sizes: Sequence[Size],
    kernel: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool = False,
) -> list[WindowDim]:
    windows = zip(sizes, kernel, strides, dilations, padding, strict=True)
    return [_window_dim(*window, ceil_mode) for window in windows]


def _window_dim(
    size: Size, taps: int, stride: int, dilation: int, padding: int, ceil: bool
) -> WindowDim:
    extent = (taps - 1) * dilation + 1
    # Rounding up adds a window only if that starts before the padding at the end.
    reach = min(2 * padding - extent + stride - 1, padding - 1) if ceil else 2 * padding - extent
    count = (size + reach + stride) // stride
    return WindowDim(size, Loop(count), Loop(taps), stride, dilation, padding)


def padded_for(x: Tensor, layout: Layout, window: Sequence[WindowDim], fill: float) -> Tensor:
    """`x` with the padding that `WindowDim.index` counts on."""
    none: list[Size] = [0]
    before = layout.join(none, none, [dim.padding for dim in window])
    after = layout.join(none, none, [dim.padding_after for dim in window])
    return pad(x, before, after, fill)


def window_read(
    x: Tensor, layout: Layout, window: Sequence[WindowDim], fill: float
) -> tuple[list[Loop], Read]:
    """The loops over the windows of each channel, and the read of each window's elements."""
    batch, channel = loops(*layout.split(x.shape)[:2])
    positions: list[Index] = [dim.index for dim in window]
    pixel = Read(padded_for(x, layout, window, fill), *layout.join([batch], [channel], positions))
    return layout.join([batch], [channel], [dim.step for dim in window]), pixel


def window_means(
    x: Tensor, layout: Layout, window: Sequence[WindowDim], divisor: Callable[[], Size]
) -> Tensor:
    """Each window's sum over `divisor()`, which may use the window's steps."""
    over, pixel = window_read(x, layout, window, 0)
    sums = fold(SUM, over, [pixel], lambda element: element, working_dtype(x.dtype))

    def mean(total: Scalar) -> Scalar:
        return total / size_as(divisor(), total.dtype)

    return generate(over, [Read(sums, *over)], mean, x.dtype)


def taps_within(dim: WindowDim, margin: int) -> Scalar:
    """How many taps of the current window are at most `margin` outside the axis."""
    begin = dim.step.value * dim.stride - dim.padding
    return minimum(begin + dim.tap.size, dim.size + margin) - maximum(begin, -margin)


def window_maxima(
    x: Tensor, layout: Layout, window: Sequence[WindowDim], with_places: bool
) -> tuple[Tensor, Tensor | None]:
    lowest = lowest_value(x.dtype)
    over, pixel = window_read(x, layout, window, lowest)
    largest = fold(Fold(lowest, maximum), over, [pixel], lambda element: element, x.dtype)
    if not with_places:
        return largest, None

    def candidate(element: Scalar) -> tuple[Scalar, list[Scalar]]:
        return element, [dim.position for dim in window]

    return with_places_of(largest, x, layout, over, [pixel], candidate)


def with_places_of(
    largest: Tensor,
    x: Tensor,
    layout: Layout,
    over: Sequence[Loop],
    reads: Sequence[Read],
    candidate: Callable[..., tuple[Scalar, list[Scalar]]],
    taps: Sequence[Loop] = (),
) -> tuple[Tensor, Tensor]:
    """`largest`, and the flat index in `x` of each window's first largest element or last NaN.

    `candidate(*elements read)` gives an element of the window and its spatial position.
    """
    largest = materialized(largest, "pool-indices")

    def score(best: Scalar, *elements: Scalar) -> Scalar:
        element, positions = candidate(*elements)
        is_largest = element.equals(best) | element.is_nan()
        # Padding at the end needs no test: it comes after any element that it ties with.
        for position in positions:
            is_largest &= position >= 0
        place = flat_position(positions, layout.split(x.shape)[2])
        if layout.is_channels_last:
            place = place * over[-1].size + over[-1].value
        # Ranked so that a plain maximum picks the place: NaNs from 0 up, others from -1 down.
        rank = select(element.is_nan(), place, -1 - place).to(INT64)
        return select(is_largest, rank, lowest_value(INT64))

    highest = Fold(lowest_value(INT64), maximum)
    ranks = fold(highest, over, [Read(largest, *over), *reads], score, INT64, reducing=taps)
    return largest, elementwise(lambda rank: select(rank >= 0, rank, -1 - rank), ranks)
