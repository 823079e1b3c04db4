"""The largest and the mean element of each window."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oneflow_iree.ir.types import INT64
from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.folds import SUM, Fold, fold
from oneflow_iree.lowering.builder.indices import flat_position
from oneflow_iree.lowering.builder.loops import Loop, Read, generate
from oneflow_iree.lowering.builder.maps import elementwise
from oneflow_iree.lowering.builder.scalars import (
    Scalar,
    lowest_value,
    maximum,
    minimum,
    select,
    working_dtype,
)
from oneflow_iree.lowering.builder.tensors import Size, Tensor, size_as
from oneflow_iree.lowering.builder.windows import Layout, WindowDim, window_read


def window_means(
    x: Tensor, layout: Layout, window: Sequence[WindowDim], divisor: Callable[[], Size]
) -> Tensor:
    """Each window's sum over `divisor()`, which may use the window's steps."""
    over, pixel = window_read(x, layout, window, 0)
    sums = fold(SUM, over, [pixel], lambda element: element, working_dtype(x.dtype))

    def mean(total: Scalar) -> Scalar:
        return total / size_as(divisor(), total.dtype)

    return generate(over, [Read(sums, *over)], mean, x.dtype)


def taps_within(slide: WindowDim, margin: int) -> Scalar:
    """How many taps of the current window are at most `margin` outside the axis."""
    begin = slide.step.value * slide.stride - slide.padding
    return minimum(begin + slide.tap.size, slide.size + margin) - maximum(begin, -margin)


def window_maxima(
    x: Tensor, layout: Layout, window: Sequence[WindowDim], with_places: bool
) -> tuple[Tensor, Tensor | None]:
    lowest = lowest_value(x.dtype)
    over, pixel = window_read(x, layout, window, lowest)
    largest = fold(Fold(lowest, maximum), over, [pixel], lambda element: element, x.dtype)
    if not with_places:
        return largest, None

    def candidate(element: Scalar) -> tuple[Scalar, list[Scalar]]:
        return element, [slide.position for slide in window]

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
    # IREE would fuse the two reductions into a dispatch that it then fails to distribute.
    largest = materialized(largest)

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
