"""Mathematical functions of one element, accurate over the whole range of float32 and float64.

The exact ones come first: rounding, signs, bits and remainders. The exponentials and logarithms of
a float64 are built from those, since IREE has no code of its own for them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np

from oneflow_iree.ir.types import FLOAT32, FLOAT64, INT32, INT64, DType
from oneflow_iree.lowering.builder.control_flow import fori_loop
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.processor import has_fma, is_for_gpu, works_around
from oneflow_iree.lowering.builder.scalars import (
    Scalar,
    index_constant,
    maximum,
    minimum,
    reinterpreted,
    select,
)

FRACTION_BITS = 52
"""Of a float64, as are the two below."""
_EXPONENT_BIAS = 1023
SMALLEST_NORMAL = 2.0**-1022

_SPARE_BITS = 10
"""How far a float64's significand can shift left within an int64."""


_ERFC_UNDERFLOWS = 26.6
_ERFC_SCALE = 3.0
_TANH_IS_ONE = 8
# IREE's float32 `exp` gives no denormal number, and its `log` takes none. So we lift them first.
_SMALLEST_NORMAL_FLOAT32 = 2.0**-126
_LOWEST_EXPONENT = -87
_LIFT = 32

_LN2 = math.log(2)
# The head has so few bits that its product with any exponent is exact.
_LN2_HEAD = math.floor(_LN2 * 2**32) / 2**32
_LN2_TAIL = float(Decimal(2).ln() - Decimal(_LN2_HEAD))
_BEYOND_ANY_EXPONENT = 1100


def exact(name: str, x: Scalar) -> Scalar:
    """An op of MLIR's math dialect that processors compute exactly, at any width."""
    return Scalar(emit(f"math.{name}", [x.mlir], x.mlir.type), x.dtype)


def is_finite(x: Scalar) -> Scalar:
    return abs(x) < math.inf


def with_sign_of(sign: Scalar, magnitude: Scalar) -> Scalar:
    return Scalar(emit("math.copysign", [magnitude.mlir, sign.mlir], sign.mlir.type), sign.dtype)


def has_minus_sign(x: Scalar) -> Scalar:
    """True of -0.0 too."""
    return with_sign_of(x, x.like(1)) < 0


def to_integer(x: Scalar, dtype: DType) -> Scalar:
    """Truncate as x86 does. A plain conversion is undefined for NaN and out of range."""
    wide = INT64 if dtype == INT64 else INT32
    lowest = float(np.iinfo(wide).min)
    return select(abs(x) < -lowest, x, lowest).to(wide).to(dtype)


def decomposed(x: Scalar) -> tuple[Scalar, Scalar]:
    """The integers for which a float64 `abs(x)` is `significand * 2**(exponent - 52)`, unless 0."""
    is_denormal = abs(x) < SMALLEST_NORMAL
    bits = reinterpreted(abs(select(is_denormal, x * 2.0**FRACTION_BITS, x)), INT64)
    bias = select(is_denormal, bits.like(_EXPONENT_BIAS + FRACTION_BITS), _EXPONENT_BIAS)
    leading_one = 1 << FRACTION_BITS
    return (bits & (leading_one - 1)) | leading_one, (bits >> FRACTION_BITS) - bias


def split_exponent(x: Scalar) -> tuple[Scalar, Scalar]:
    """The float64s for which `abs(x)` is `fraction * 2**exponent`; 1 <= fraction < 2."""
    significand, exponent = decomposed(x)
    fraction = reinterpreted(significand | (_EXPONENT_BIAS << FRACTION_BITS), FLOAT64)
    return fraction, exponent.to(INT32).to(FLOAT64)


def scaled(x: Scalar, exponent: Scalar) -> Scalar:
    """A float64 `x * 2**exponent`, in two steps since that power may itself be out of range."""
    half = exponent >> 1
    return x * _power_of_two(half) * _power_of_two(exponent - half)


def _power_of_two(exponent: Scalar) -> Scalar:
    """A float64, for an integer from -1022 to 1023."""
    return reinterpreted((exponent.to(INT64) + _EXPONENT_BIAS) << FRACTION_BITS, FLOAT64)


def remainder(x: Scalar, y: Scalar) -> Scalar:
    """C's `fmod`."""
    if x.dtype != FLOAT64 and is_for_gpu():
        return remainder(x.to(FLOAT64), y.to(FLOAT64)).to(x.dtype)
    if x.dtype != FLOAT64:
        rest = Scalar(emit("arith.remf", [x.mlir, y.mlir], x.mlir.type), x.dtype)
        if works_around("vmvx-remainder"):
            return select(
                (x > 0) & (rest < 0),
                rest + abs(y),
                select((x < 0) & (rest > 0), rest - abs(y), rest),
            )
        return rest
    # IREE's runtime has no float64 fmod to call.
    (dividend, x_exponent), (divisor, y_exponent) = decomposed(x), decomposed(y)
    rest = _shifted_remainder(dividend, maximum(x_exponent - y_exponent, 0), divisor)
    magnitude = scaled(rest.to(FLOAT64), y_exponent - FRACTION_BITS)
    result = select(abs(x) < abs(y), x, with_sign_of(x, magnitude))
    return select(is_finite(x) & (abs(y) > 0), result, math.nan)


def _shifted_remainder(dividend: Scalar, shift: Scalar, divisor: Scalar) -> Scalar:
    """`(dividend << shift) % divisor`, by long division."""

    def divide_further(done: Scalar, rests: list[Scalar]) -> list[Scalar]:
        return [(rests[0] << minimum(shift - done, _SPARE_BITS)) % divisor]

    bounds = index_constant(0), shift.as_index(), index_constant(_SPARE_BITS)
    return fori_loop([dividend % divisor], bounds, divide_further)[0]


def sqrt(x: Scalar) -> Scalar:
    if x.dtype == FLOAT32 and works_around("approximate-root"):
        return exact("sqrt", x.to(FLOAT64)).to(FLOAT32)  # Rounding a root twice does no harm.
    return exact("sqrt", x)


def exp(x: Scalar) -> Scalar:
    if x.dtype == FLOAT64:
        return _float64_exp(x)
    is_small = x < _LOWEST_EXPONENT
    result = normal_exp(select(is_small, x + _LIFT, x))
    return select(is_small, result * math.exp(-_LIFT), result)


def normal_exp(x: Scalar) -> Scalar:
    """Quicker than `exp`, where a denormal result may as well be 0."""
    return _by_width(x, "exp", _float64_exp)


def expm1(x: Scalar) -> Scalar:
    return _by_width(x, "expm1", _float64_expm1)


def log(x: Scalar) -> Scalar:
    return _float64_log(x) if x.dtype == FLOAT64 else _logarithm(x, "log", math.log)


def log2(x: Scalar) -> Scalar:
    return _float64_log2(x) if x.dtype == FLOAT64 else _logarithm(x, "log2", math.log2)


def log1p(x: Scalar) -> Scalar:
    if is_for_gpu():
        # The usual way measures the rounding of 1 + x, which the driver simplifies away.
        ratio = x / (2 + x)
        series = [2 / (2 * n + 1) for n in range(terms_for(x, 11))]
        return select(abs(x) < 0.25, ratio * polynomial(ratio * ratio, series), log(1 + x))
    return _by_width(x, "log1p", _float64_log1p)


def tanh(x: Scalar) -> Scalar:
    result = _by_width(x, "tanh", _float64_tanh)
    if x.dtype != FLOAT64 and works_around("tanh-below-one"):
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
    is_small = x < _SMALLEST_NORMAL_FLOAT32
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


def _float64_exp(x: Scalar) -> Scalar:
    x = _clamped(x, _BEYOND_ANY_EXPONENT * _LN2)
    exponent = exact("floor", x * (1 / _LN2) + 0.5)
    rest = x - exponent * _LN2_HEAD - exponent * _LN2_TAIL
    return scaled(1 + _expm1_near_zero(rest), to_integer(exponent, INT32))


def float64_exp2(x: Scalar) -> Scalar:
    x = _clamped(x, _BEYOND_ANY_EXPONENT)
    exponent = exact("floor", x + 0.5)
    return scaled(1 + _expm1_near_zero((x - exponent) * _LN2), to_integer(exponent, INT32))


def _float64_expm1(x: Scalar) -> Scalar:
    return select(abs(x) < _LN2 / 2, _expm1_near_zero(x), _float64_exp(x) - 1)


def _float64_tanh(x: Scalar) -> Scalar:
    decay = _float64_expm1(-2 * abs(x))
    return with_sign_of(x, decay / (decay + 2))


def _float64_log(x: Scalar) -> Scalar:
    exponent, rest = _log_parts(x)
    return _with_log_limits(x, exponent * _LN2 + rest)


def _float64_log2(x: Scalar) -> Scalar:
    exponent, rest = _log_parts(x)
    return _with_log_limits(x, exponent + rest * (1 / _LN2))


def _float64_log1p(x: Scalar) -> Scalar:
    rounded = 1 + x
    # The quotient undoes the rounding of the sum.
    corrected = _float64_log(rounded) * (x / (rounded - 1))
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
