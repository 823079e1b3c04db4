"""The error function, its relatives, and the logarithm of the gamma function."""

from __future__ import annotations

import math

import numpy as np

from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.types import FLOAT64
from oneflow_iree.lowering.builder.floats import exact, with_sign_of
from oneflow_iree.lowering.builder.functions import erf, erfc, exp, log, log1p, polynomial, sqrt
from oneflow_iree.lowering.builder.scalars import Scalar, select
from oneflow_iree.lowering.registry import lowers_elementwise

_WINITZKI = 0.147
"""The constant of Winitzki's approximation to erf, which can be inverted."""
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_STIRLING_SERIES = [number / (2 * n * (2 * n - 1)) for n, number in enumerate(_BERNOULLI, 1)]
_STIRLING_FROM = 10
_ZETA = (math.pi**2 / 6, 1.2020569031595942, math.pi**4 / 90, 1.03692775514337, math.pi**6 / 945)
_SERIES_AT_ONE = [0, -np.euler_gamma, *((-1) ** n * zeta / n for n, zeta in enumerate(_ZETA, 2))]
_SERIES_REACH = 2.0**-7
_SINE_SERIES = [(-1) ** n / math.factorial(2 * n + 1) for n in range(11)]

define("erf erfc erfinv lgamma", "x -> y", Trait.ELEMENTWISE | Trait.FLOAT)

lowers_elementwise("erf")(erf)
lowers_elementwise("erfc")(erfc)


@lowers_elementwise("erfinv")
def erfinv(x: Scalar) -> Scalar:
    size = abs(x)
    spread = -log1p(-(size * size))
    offset = 2 / (math.pi * _WINITZKI) - spread * 0.5
    root = sqrt(spread / (_WINITZKI * (sqrt(offset * offset + spread / _WINITZKI) + offset)))
    # That has three digits, and each of Halley's steps triples them.
    for _ in range(2 if x.dtype == FLOAT64 else 1):
        excess = select(size < 0.5, erf(root) - size, 1 - size - erfc(root))
        newton_step = excess * exp(root * root) * (math.sqrt(math.pi) / 2)
        root = root - newton_step / (1 + root * newton_step)
    return with_sign_of(x, select(size.equals(1), math.inf, root))


@lowers_elementwise("lgamma")
def lgamma(x: Scalar) -> Scalar:
    # In float64, since large terms cancel near the zeros.
    wide = x.to(FLOAT64)
    is_reflected = wide < 0.5
    direct = _lgamma_of_positive(select(is_reflected, 1 - wide, wide))
    angle = abs(wide - exact("roundeven", wide)) * math.pi
    sine = angle * polynomial(angle * angle, _SINE_SERIES)
    result = select(is_reflected, math.log(math.pi) - log(sine) - direct, direct)
    is_pole = (is_reflected & angle.equals(0)) | abs(wide).equals(math.inf)
    return select(is_pole, math.inf, result).to(x.dtype)


def _lgamma_of_positive(x: Scalar) -> Scalar:
    """Stirling's series, after a small `x` is raised by `gamma(x + 1) = x * gamma(x)`."""
    is_small = x < _STIRLING_FROM
    rising = x
    for step in range(1, _STIRLING_FROM):
        rising = rising * (x + step)
    large = select(is_small, x + _STIRLING_FROM, x)
    leading = (large - 0.5) * (log(large) - 1) + (math.log(math.tau) - 1) / 2
    correction = polynomial(1 / (large * large), _STIRLING_SERIES) / large
    result = leading + correction - log(select(is_small, rising, 1))
    # The zeros at 1 and 2 need Taylor's series to keep their digits.
    offset = x - select(x < 1.5, x.like(1), 2)
    near_zero = polynomial(offset, _SERIES_AT_ONE) + select(x < 1.5, 0, log1p(offset))
    return select(abs(offset) < _SERIES_REACH, near_zero, result)
