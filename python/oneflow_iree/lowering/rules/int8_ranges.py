"""Fails a call in which int8 would cut off much of a layer's input."""

import math

from oneflow_iree.lowering.builder import (
    Scalar,
    Tensor,
    elementwise,
    guards,
    select,
    sum_over,
)
from oneflow_iree.lowering.registry import lowers

_LARGEST_STEPS = 1e12
"""Its square can be summed without overflow."""


@lowers("check_range")
def check_range(
    x: Tensor, multiplier: Tensor, *, low: float, high: float, share: float, check_finite: bool
) -> Tensor:
    def overdraft(element: Scalar, factor: Scalar) -> Scalar:
        steps = _clamped(element * factor, -_LARGEST_STEPS, _LARGEST_STEPS)
        beyond = steps - _clamped(steps, low, high)
        squares = beyond * beyond - steps * steps * share**2
        return squares + (element - element) if check_finite else squares

    totals = sum_over(elementwise(overdraft, x, multiplier), range(min(x.rank - 1, 1), x.rank))
    if check_finite:
        problem = "an int8 layer was given a NaN or an infinity, which it cannot represent"
        guards.require_finite(totals, problem)
    guards.require_finite(
        elementwise(lambda total: select(total > 0, total.like(math.inf), 0), totals),
        "an int8 layer was given values far outside the range that it was calibrated for; scale "
        "the input as the calibration data was, calibrate on such inputs, or exclude the layer",
    )
    return x


def _clamped(x: Scalar, low: float, high: float) -> Scalar:
    """Cheaper than a maximum and a minimum, which have to keep a NaN."""
    x = select(x > low, x, low)
    return select(x < high, x, high)
