"""Polynomials of one element."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from oneflow_iree.ir.types import FLOAT64
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.processor import has_fma
from oneflow_iree.lowering.builder.scalars import Scalar


def polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    """The coefficients start with the constant term."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _multiply_add(total, x, x.like(coefficient))
    return total


def _multiply_add(x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    if not has_fma():
        return x * y + z
    return Scalar(emit("math.fma", [x.mlir, y.mlir, z.mlir], x.mlir.type), x.dtype)


def terms_for(x: Scalar, float64_terms: int) -> int:
    """A float32 has under half the digits, so it needs about half the terms of a series."""
    return float64_terms if x.dtype == FLOAT64 else float64_terms // 2 + 1


def interpolated(
    function: Callable[[float], float], x: Scalar, low: float, high: float, float64_terms: int
) -> Scalar:
    """A smooth `function` of an `x` between `low` and `high`, as a Chebyshev interpolant."""
    middle, radius = (high + low) / 2, (high - low) / 2
    count = terms_for(x, float64_terms)
    angles = (np.arange(count) + 0.5) * np.pi / count
    values = np.array([function(middle + radius * node) for node in np.cos(angles)])
    series = [2 * np.mean(values * np.cos(degree * angles)) for degree in range(count)]
    series[0] /= 2
    coefficients = np.polynomial.chebyshev.cheb2poly(series)  # type: ignore[no-untyped-call]
    return polynomial((x - middle) * (1 / radius), coefficients.tolist())
