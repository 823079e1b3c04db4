"""Values between the elements of a tensor, for resizing and sampling."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oneflow_iree.ir.types import BOOL, INT32
from oneflow_iree.lowering.builder.floats import exact
from oneflow_iree.lowering.builder.indices import clamped
from oneflow_iree.lowering.builder.scalars import Scalar, constant, select
from oneflow_iree.lowering.builder.tensors import Tensor, size_as

_CUBIC_SLOPE = -0.75


@dataclass(frozen=True)
class Filter:
    """Weighs the elements at `offsets` from the last whole index, given the fraction past it."""

    offsets: Sequence[int]
    weights: Callable[[Scalar], Sequence[Scalar]]

    def blend(self, fraction: Scalar, element_at: Callable[[int], Scalar]) -> Scalar:
        pairs = zip(self.offsets, self.weights(fraction), strict=True)
        first, *rest = (element_at(offset) * weight for offset, weight in pairs)
        return sum(rest, first)


def _cubic_weights(fraction: Scalar) -> list[Scalar]:
    """Keys' cubic convolution kernel."""

    def near(distance: Scalar) -> Scalar:
        return (distance * (_CUBIC_SLOPE + 2) - (_CUBIC_SLOPE + 3)) * distance * distance + 1

    def far(distance: Scalar) -> Scalar:
        return (((distance - 5) * distance + 8) * distance - 4) * _CUBIC_SLOPE

    return [far(fraction + 1), near(fraction), near(1 - fraction), far(2 - fraction)]


LINEAR = Filter((0, 1), lambda fraction: (1 - fraction, fraction))
CUBIC = Filter((-1, 0, 1, 2), _cubic_weights)


def interpolate(
    kernel: Filter, positions: Sequence[Scalar], element_at: Callable[..., Scalar]
) -> Scalar:
    """The value at a point. `element_at` takes a whole number, as a float, for each axis."""
    if not positions:
        return element_at()
    first, *rest = positions
    whole = exact("floor", first)

    def line_at(offset: int) -> Scalar:
        return interpolate(kernel, rest, functools.partial(element_at, whole + offset))

    return kernel.blend(first - whole, line_at)


def element_or_zero(x: Tensor, leading: Sequence[Scalar], *places: Scalar) -> Scalar:
    """`x[*leading, *places]`, where `places` are floats that may be outside `x`, or NaN."""
    indices, is_inside = list(leading), constant(True, BOOL)
    for place, size in zip(places, x.shape[len(leading) :], strict=True):
        fits = (place >= 0) & (place < size_as(size, place.dtype))
        indices.append(clamped(select(fits, place, 0).to(INT32), size))
        is_inside &= fits
    return select(is_inside, x.gather(*indices), 0)
