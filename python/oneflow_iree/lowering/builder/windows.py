"""Sliding windows for convolutions and pools, of any rank and in either layout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.sizes import Extent
from oneflow_iree.ir.type_rules import or_else, require
from oneflow_iree.ir.types import BOOL, INT64, DType
from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.generic import (
    Index,
    Loop,
    Read,
    cast,
    elementwise,
    generate,
    loops,
)
from oneflow_iree.lowering.builder.indexing import clamped, flat_position
from oneflow_iree.lowering.builder.movement import pad
from oneflow_iree.lowering.builder.reductions import SUM, Fold, fold
from oneflow_iree.lowering.builder.scalars import (
    Scalar,
    constant,
    lowest_value,
    maximum,
    minimum,
    select,
    working_dtype,
)
from oneflow_iree.lowering.builder.tensors import Size, Tensor, size_as, static
from oneflow_iree.support.errors import Error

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


CHANNELS_FIRST = Layout("channels_first")

PatchElement: TypeAlias = Callable[[Scalar, Scalar, list[Scalar], list[Scalar]], Scalar]
"""Reads the patches, given the batch, the channel, the taps and the steps."""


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


@dataclass(frozen=True)
class Window:
    """An op's window, with a number for each spatial axis. `padding` is on both ends of an axis."""

    kernel: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    padding: Sequence[int]
    ceil_mode: bool = False

    @classmethod
    def of(cls, attributes: Attributes) -> Window:
        """OneFlow's convolutions and pools name these attributes differently."""
        kernel = attributes["kernel_size"]
        dilations: Sequence[int] = attributes.get("dilation", [1] * len(kernel))
        return cls(
            kernel,
            attributes["strides" if "strides" in attributes else "stride"],
            attributes.get("dilation_rate", dilations),
            attributes["padding_before" if "padding_before" in attributes else "padding"],
            attributes.get("ceil_mode", False),
        )

    @property
    def settings(self) -> tuple[Sequence[int], ...]:
        return self.kernel, self.strides, self.dilations, self.padding

    def counts(self, sizes: Sequence[Extent]) -> list[Extent]:
        """For a type rule: how many places the window takes along each axis."""
        if any(len(values) != len(sizes) for values in self.settings):
            raise Error(f"needs a kernel size, stride, dilation and padding for {len(sizes)} axes")
        counts = []
        for size, taps, stride, dilation, padding in zip(sizes, *self.settings, strict=True):
            extent = (taps - 1) * dilation + 1
            reach = self._reach(extent, stride, padding)
            with or_else(f"has a window of {extent}, which is larger than its padded input"):
                require(size, ">=", -reach, "the input is too small for its window")
            counts.append((size + reach) // stride + 1)
        return counts

    def over(self, sizes: Sequence[Size]) -> list[WindowDim]:
        """For a lowering: the loops that slide it along axes of these sizes."""
        dims = []
        for size, taps, stride, dilation, padding in zip(sizes, *self.settings, strict=True):
            reach = self._reach((taps - 1) * dilation + 1, stride, padding)
            step, tap = loops((size + reach + stride) // stride, taps)
            dims.append(WindowDim(size, step, tap, stride, dilation, padding))
        return dims

    def _reach(self, extent: int, stride: int, padding: int) -> int:
        """The last window starts at most `size + reach` elements into the padded axis."""
        reach = 2 * padding - extent
        # Rounding up adds a window only if that starts before the padding at the end.
        return min(reach + stride - 1, padding - 1) if self.ceil_mode else reach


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


def overlap_add(
    element: PatchElement,
    batch_size: Size,
    channels: Size,
    window: Sequence[WindowDim],
    dtype: DType,
    layout: Layout = CHANNELS_FIRST,
) -> Tensor:
    """The image that `window` slides over. Each pixel gathers from the patches that cover it."""
    batch, channel, *pixel = loops(batch_size, channels, *(dim.size for dim in window))
    candidates = loops(*map(_most_overlaps, window))

    def term() -> Scalar:
        taps, steps, covers = [], [], constant(True, BOOL)
        for dim, place, candidate in zip(window, pixel, candidates, strict=True):
            target = place.value + dim.padding
            tap, step = _tap_and_step(dim, target, candidate)
            taps.append(clamped(tap, dim.tap.size))
            steps.append(clamped(step, dim.step.size))
            lands = (steps[-1] * dim.stride + taps[-1] * dim.dilation).equals(target)
            covers &= lands & taps[-1].equals(tap)
        return select(covers, element(batch.value, channel.value, taps, steps), 0)

    over = layout.join([batch], [channel], pixel)
    sums = fold(SUM, over, [], term, working_dtype(dtype), reducing=candidates)
    return cast(sums, dtype)


def _most_overlaps(dim: WindowDim) -> int:
    taps = static(dim.tap.size)
    return -(-taps // dim.stride) if dim.dilation == 1 else taps


def _tap_and_step(dim: WindowDim, target: Scalar, candidate: Loop) -> tuple[Scalar, Scalar]:
    """A patch element that may land on `target`. Without dilation, every stride-th tap does."""
    if dim.dilation == 1:
        tap = target % dim.stride + candidate.value * dim.stride
        return tap, target // dim.stride - candidate.value
    return candidate.value, (target - candidate.value * dim.dilation) // dim.stride
