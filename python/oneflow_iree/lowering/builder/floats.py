"""Operations on a float that involve no approximation: rounding, signs, bits and remainders."""

from __future__ import annotations

import math

import numpy as np

from oneflow_iree.ir.types import FLOAT64, INT32, INT64, DType
from oneflow_iree.lowering.builder.control_flow import fori_loop
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.processor import is_for_gpu, works_around
from oneflow_iree.lowering.builder.scalars import (
    Scalar,
    index_constant,
    maximum,
    minimum,
    select,
    storage_type,
)
from oneflow_iree.support.errors import Error

FRACTION_BITS = 52
"""Of a float64, as are the two below."""
_EXPONENT_BIAS = 1023
SMALLEST_NORMAL = 2.0**-1022

_SPARE_BITS = 10
"""How far a float64's significand can shift left within an int64."""


def require_float(x: Scalar) -> None:
    if not x.is_float:
        raise Error(f"does not support {x.dtype}; cast to a float first")


def exact(name: str, x: Scalar) -> Scalar:
    """An op of MLIR's math dialect that processors compute exactly, at any width."""
    require_float(x)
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
    bits = _reinterpreted(abs(select(is_denormal, x * 2.0**FRACTION_BITS, x)), INT64)
    bias = select(is_denormal, bits.like(_EXPONENT_BIAS + FRACTION_BITS), _EXPONENT_BIAS)
    leading_one = 1 << FRACTION_BITS
    return (bits & (leading_one - 1)) | leading_one, (bits >> FRACTION_BITS) - bias


def split_exponent(x: Scalar) -> tuple[Scalar, Scalar]:
    """The float64s for which `abs(x)` is `fraction * 2**exponent`; 1 <= fraction < 2."""
    significand, exponent = decomposed(x)
    fraction = _reinterpreted(significand | (_EXPONENT_BIAS << FRACTION_BITS), FLOAT64)
    return fraction, exponent.to(INT32).to(FLOAT64)


def scaled(x: Scalar, exponent: Scalar) -> Scalar:
    """A float64 `x * 2**exponent`, in two steps since that power may itself be out of range."""
    half = exponent >> 1
    return x * _power_of_two(half) * _power_of_two(exponent - half)


def _power_of_two(exponent: Scalar) -> Scalar:
    """A float64, for an integer from -1022 to 1023."""
    return _reinterpreted((exponent.to(INT64) + _EXPONENT_BIAS) << FRACTION_BITS, FLOAT64)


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


def _reinterpreted(x: Scalar, dtype: DType) -> Scalar:
    return Scalar(emit("arith.bitcast", [x.mlir], storage_type(dtype)), dtype)
