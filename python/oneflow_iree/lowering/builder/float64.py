"""Exponentials and logarithms of a float64, for which IREE has no code of its own."""

from __future__ import annotations

import math
from decimal import Decimal

from oneflow_iree.ir.types import INT32
from oneflow_iree.lowering.builder.floats import (
    exact,
    scaled,
    split_exponent,
    to_integer,
    with_sign_of,
)
from oneflow_iree.lowering.builder.polynomials import polynomial
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select

_LN2 = math.log(2)
# The head has so few bits that its product with any exponent is exact.
_LN2_HEAD = math.floor(_LN2 * 2**32) / 2**32
_LN2_TAIL = float(Decimal(2).ln() - Decimal(_LN2_HEAD))
_BEYOND_ANY_EXPONENT = 1100


def exp(x: Scalar) -> Scalar:
    x = _clamped(x, _BEYOND_ANY_EXPONENT * _LN2)
    exponent = exact("floor", x * (1 / _LN2) + 0.5)
    rest = x - exponent * _LN2_HEAD - exponent * _LN2_TAIL
    return scaled(1 + _expm1_near_zero(rest), to_integer(exponent, INT32))


def exp2(x: Scalar) -> Scalar:
    x = _clamped(x, _BEYOND_ANY_EXPONENT)
    exponent = exact("floor", x + 0.5)
    return scaled(1 + _expm1_near_zero((x - exponent) * _LN2), to_integer(exponent, INT32))


def expm1(x: Scalar) -> Scalar:
    return select(abs(x) < _LN2 / 2, _expm1_near_zero(x), exp(x) - 1)


def tanh(x: Scalar) -> Scalar:
    decay = expm1(-2 * abs(x))
    return with_sign_of(x, decay / (decay + 2))


def log(x: Scalar) -> Scalar:
    exponent, rest = _log_parts(x)
    return _with_log_limits(x, exponent * _LN2 + rest)


def log2(x: Scalar) -> Scalar:
    exponent, rest = _log_parts(x)
    return _with_log_limits(x, exponent + rest * (1 / _LN2))


def log1p(x: Scalar) -> Scalar:
    rounded = 1 + x
    # The quotient undoes the rounding of the sum.
    corrected = log(rounded) * (x / (rounded - 1))
    return select(rounded.equals(1) | x.equals(math.inf), x, corrected)


def _clamped(x: Scalar, bound: float) -> Scalar:
    return minimum(maximum(x, -bound), bound)


def _expm1_near_zero(x: Scalar) -> Scalar:
    """Taylor's series, which is enough for `abs(x) <= log(2) / 2`."""
    return x * polynomial(x, [1 / math.factorial(n) for n in range(1, 14)])


def _log_parts(x: Scalar) -> tuple[Scalar, Scalar]:
    """A whole `exponent` and a small `rest` for which `log(x) = exponent * log(2) + rest`."""
    fraction, exponent = split_exponent(x)
    is_high = fraction > math.sqrt(2)
    fraction = select(is_high, fraction * 0.5, fraction)
    ratio = (fraction - 1) / (fraction + 1)
    twice_atanh = ratio * polynomial(ratio * ratio, [2 / n for n in range(1, 23, 2)])
    return select(is_high, exponent + 1, exponent), twice_atanh


def _with_log_limits(x: Scalar, logarithm: Scalar) -> Scalar:
    logarithm = select(x.equals(0), -math.inf, select(x < math.inf, logarithm, x))
    return select(x < 0, math.nan, logarithm)
