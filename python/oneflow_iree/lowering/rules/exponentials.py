"""Exponentials, logarithms and hyperbolic functions.

IREE's own hyperbolic functions overflow early and lose all their digits near zero.
"""

import math

from oneflow_iree.ir.types import FLOAT64
from oneflow_iree.lowering.builder import Scalar, select
from oneflow_iree.lowering.builder.floats import exact, require_float, with_sign_of
from oneflow_iree.lowering.builder.functions import exp, expm1, log, log1p, log2, sqrt
from oneflow_iree.lowering.registry import lowers_elementwise

_DWARFS_ONE = 2.0**28
"""Beyond this, adding 1 to the square changes no float."""

lowers_elementwise("exp")(exp)
lowers_elementwise("expm1")(expm1)
lowers_elementwise("log")(log)
lowers_elementwise("log2")(log2)
lowers_elementwise("log1p")(log1p)


@lowers_elementwise("log10")
def log10(x: Scalar) -> Scalar:
    require_float(x)
    result = log(x.to(FLOAT64)) / math.log(10)
    # Programs count digits with floor(log10(x)), so a power of ten must not fall just short.
    whole = exact("roundeven", result)
    return select(abs(result - whole) < abs(whole) * 2.0**-51, whole, result).to(x.dtype)


@lowers_elementwise("sinh")
def sinh(x: Scalar) -> Scalar:
    # From the half angle, since exp(x) overflows before the result does.
    growth = expm1(abs(x) * 0.5)
    root = growth + 1
    result = with_sign_of(x, 0.5 * growth * (1 + 1 / root) * (root + 1 / root))
    return select(abs(x) < 1 / _DWARFS_ONE, x, result)


@lowers_elementwise("cosh")
def cosh(x: Scalar) -> Scalar:
    root = exp(abs(x) * 0.5)
    return 0.5 * root * root + 0.5 / (root * root)


@lowers_elementwise("asinh")
def asinh(x: Scalar) -> Scalar:
    size = abs(x)
    excess = size + size * size / (1 + sqrt(1 + size * size))
    return with_sign_of(x, _inverse_hyperbolic(size, excess))


@lowers_elementwise("acosh")
def acosh(x: Scalar) -> Scalar:
    excess = x - 1 + sqrt((x - 1) * (x + 1))
    return select(x < 1, math.nan, _inverse_hyperbolic(x, excess))


@lowers_elementwise("atanh")
def atanh(x: Scalar) -> Scalar:
    size = abs(x)
    return with_sign_of(x, 0.5 * log1p(2 * size / (1 - size)))


def _inverse_hyperbolic(x: Scalar, excess: Scalar) -> Scalar:
    """`log(1 + excess)`, or its limit `log(2 * x)` where the square in `excess` may overflow."""
    is_large = x > _DWARFS_ONE
    logarithm = log1p(select(is_large, x - 1, excess))
    return select(is_large, logarithm + math.log(2), logarithm)
