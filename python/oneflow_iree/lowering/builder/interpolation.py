"""Values between the elements of a tensor, for resizing and sampling."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum
from oneflow_iree.lowering.builder.tensors import Size, as_index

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


def clamped(index: Scalar, size: Size) -> Scalar:
    """The nearest index that an axis of `size` has."""
    return minimum(maximum(index.as_index(), 0), as_index(size - 1))
