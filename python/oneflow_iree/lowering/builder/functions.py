"""Mathematical functions of one element, accurate over the whole range of float32 and float64."""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Decimal

from oneflow_iree.ir.types import FLOAT64
from oneflow_iree.lowering.builder import float64
from oneflow_iree.lowering.builder.floats import exact, require_float, with_sign_of
from oneflow_iree.lowering.builder.polynomials import interpolated, polynomial, terms_for
from oneflow_iree.lowering.builder.processor import is_for_gpu
from oneflow_iree.lowering.builder.scalars import Scalar, minimum, select

_ERFC_UNDERFLOWS = 26.6
_ERFC_SCALE = 3.0
_TANH_IS_ONE = 8
# IREE's float32 `exp` gives no denormal number, and its `log` takes none. So we lift them first.
_SMALLEST_NORMAL = 2.0**-126
_LOWEST_EXPONENT = -87
_LIFT = 32


def sqrt(x: Scalar) -> Scalar:
    return exact("sqrt", x)


def exp(x: Scalar) -> Scalar:
    require_float(x)
    if x.dtype == FLOAT64:
        return float64.exp(x)
    is_small = x < _LOWEST_EXPONENT
    result = normal_exp(select(is_small, x + _LIFT, x))
    return select(is_small, result * math.exp(-_LIFT), result)


def normal_exp(x: Scalar) -> Scalar:
    """Quicker than `exp`, where a denormal result may as well be 0."""
    return _by_width(x, "exp", float64.exp)


def expm1(x: Scalar) -> Scalar:
    return _by_width(x, "expm1", float64.expm1)


def log(x: Scalar) -> Scalar:
    return float64.log(x) if x.dtype == FLOAT64 else _logarithm(x, "log", math.log)


def log2(x: Scalar) -> Scalar:
    return float64.log2(x) if x.dtype == FLOAT64 else _logarithm(x, "log2", math.log2)


def log1p(x: Scalar) -> Scalar:
    if is_for_gpu():
        # The usual way measures the rounding of 1 + x, which the driver simplifies away.
        ratio = x / (2 + x)
        series = [2 / (2 * n + 1) for n in range(terms_for(x, 11))]
        return select(abs(x) < 0.25, ratio * polynomial(ratio * ratio, series), log(1 + x))
    return _by_width(x, "log1p", float64.log1p)


def tanh(x: Scalar) -> Scalar:
    result = _by_width(x, "tanh", float64.tanh)
    if is_for_gpu() and x.dtype != FLOAT64:
        # IREE's polynomial reaches 1 only if its FMAs are fused, which a driver need not do.
        return select(abs(x) > _TANH_IS_ONE, with_sign_of(x, x.like(1)), result)
    return result


def erf(x: Scalar) -> Scalar:
    return _by_width(x, "erf", _float64_erf)


def erfc(x: Scalar) -> Scalar:
    # Without its Gaussian factor, the tail is nearly a straight line in this variable.
    t = _ERFC_SCALE / (_ERFC_SCALE + minimum(abs(x), _ERFC_UNDERFLOWS))
    lowest = _ERFC_SCALE / (_ERFC_SCALE + _ERFC_UNDERFLOWS)
    tail = exp(-(x * x)) * t * interpolated(_erfc_slope, t, lowest, 1, float64_terms=22)
    return select(x < 0, 2 - tail, select(x.equals(0), 1, tail))


def _by_width(x: Scalar, name: str, in_float64: Callable[[Scalar], Scalar]) -> Scalar:
    """IREE expands the op `name` to a good polynomial, but only for float32."""
    return in_float64(x) if x.dtype == FLOAT64 else exact(name, x)


def _logarithm(x: Scalar, name: str, of_number: Callable[[float], float]) -> Scalar:
    require_float(x)
    is_small = x < _SMALLEST_NORMAL
    result = exact(name, select(is_small, x * 2.0**_LIFT, x))
    return select(is_small, result - of_number(2.0**_LIFT), result)


def _float64_erf(x: Scalar) -> Scalar:
    near_zero = x * interpolated(_erf_slope, x * x, 0, 1, float64_terms=13)
    return select(abs(x) < 1, near_zero, with_sign_of(x, 1 - erfc(abs(x))))


def _erf_slope(square: float) -> float:
    return math.erf(math.sqrt(square)) / math.sqrt(square)


def _erfc_slope(t: float) -> float:
    x = _ERFC_SCALE / t - _ERFC_SCALE
    return float(Decimal(math.erfc(x)) * (Decimal(x) ** 2).exp()) / t
