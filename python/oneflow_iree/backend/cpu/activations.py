"""Quicker forms of the usual activations, for vectors of float32. They keep its precision."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from oneflow_iree.backend.cpu.tiles import multiply_add
from oneflow_iree.ir.types import FLOAT32, INT32
from oneflow_iree.lowering.builder.functions import polynomial
from oneflow_iree.lowering.builder.scalars import Scalar, reinterpreted, select

_FRACTION_BITS, _EXPONENT_BIAS = 23, 127
_ROUNDER = 1.5 * 2**_FRACTION_BITS + _EXPONENT_BIAS
"""Adding it rounds to a whole number, and leaves that as an exponent in the lowest bits."""
_GAUSSIAN_ENDS = 5.7
"""Beyond it, `1 + erf` is 0 or 2 in float32."""


def _fitted(
    function: Callable[[float], float],
    low: float,
    high: float,
    degree: int,
    weight: Callable[[float], float] = lambda _: 1,
) -> list[float]:
    """A polynomial by least squares at Chebyshev's nodes. The constant term comes first."""
    nodes = low + (high - low) * (np.cos(np.linspace(0, np.pi, 200)) + 1) / 2
    values, weights = (list(map(each, nodes)) for each in (function, weight))
    # Rounded, so that the program's text does not depend on the machine's LAPACK.
    return [float(f"{x:.8g}") for x in np.polyfit(nodes, values, degree, w=weights)[::-1]]


def _gaussian_tail(x: float) -> float:
    return math.erfc(x / math.sqrt(2)) / 2


_EXP2_SLOPE = _fitted(lambda x: math.expm1(x * math.log(2)) / x, -0.5, 0.5, 4)
_LOG2_OF_TAIL = _fitted(
    lambda x: math.log2(_gaussian_tail(x)), 0, _GAUSSIAN_ENDS, 7, lambda x: _gaussian_tail(x) + 1e-5
)


def _power_of_two(rounded: Scalar) -> Scalar:
    """0 for the exponent -127, and infinity for 128."""
    return reinterpreted(reinterpreted(rounded, INT32) << _FRACTION_BITS, FLOAT32)


def _exp_in_parts(x: Scalar, factor: float) -> tuple[Scalar, Scalar]:
    """Their product is `exp(factor * x)`, within 3e-7 and the rounding of `factor / log(2)`."""
    low, high = sorted((-88 / factor, 89 / factor))
    x, slope = select(x < low, low, x), x.like(factor / math.log(2))
    x = select(x > high, high, x)
    rounded = multiply_add(x, slope, x.like(_ROUNDER))
    fraction = multiply_add(x, slope, _ROUNDER - rounded)
    return polynomial(fraction, [1, *_EXP2_SLOPE]), _power_of_two(rounded)


def exp(x: Scalar) -> Scalar:
    """It gives 0 in place of most denormal numbers, and infinity from 88.4 on."""
    mantissa, power = _exp_in_parts(x, 1)
    return mantissa * power


def _one_plus_exp(x: Scalar, factor: float) -> Scalar:
    return multiply_add(*_exp_in_parts(x, factor), x.like(1))


def _sigmoid(x: Scalar) -> Scalar:
    mantissa, power = _exp_in_parts(abs(x), -0.5)
    root = mantissa * power  # Its square can be denormal, which `power` cannot.
    return select(x < 0, tail := root * root, 1) / (1 + tail)


def _gelu(x: Scalar) -> Scalar:
    exponent = polynomial(abs(x), _LOG2_OF_TAIL)
    rounded = exponent + _ROUNDER
    tail = polynomial(exponent - (rounded - _ROUNDER), [1, *_EXP2_SLOPE]) * _power_of_two(rounded)
    tail = select(abs(x) < _GAUSSIAN_ENDS, tail, 0)
    return x * select(x > 0, 1 - tail, tail)


def _fast_gelu(x: Scalar) -> Scalar:
    factor = -2 * math.sqrt(2 / math.pi)
    return x / _one_plus_exp(x * polynomial(x * x, [factor, 0.044715 * factor]), 1)


QUICKER: dict[str, Callable[[Scalar], Scalar]] = {
    "sigmoid": _sigmoid,
    "silu": lambda x: x / _one_plus_exp(x, -1),
    "quick_gelu": lambda x: x / _one_plus_exp(x, -1.702),
    "gelu": _gelu,
    "fast_gelu": _fast_gelu,
}
