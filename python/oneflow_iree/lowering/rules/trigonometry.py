"""Trigonometric functions and their inverses."""

import math

from oneflow_iree.lowering.builder import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.angles import quarter_turns
from oneflow_iree.lowering.builder.floats import (
    has_minus_sign,
    is_finite,
    require_float,
    with_sign_of,
)
from oneflow_iree.lowering.builder.functions import sqrt
from oneflow_iree.lowering.builder.polynomials import interpolated, polynomial, terms_for
from oneflow_iree.lowering.registry import lowers_elementwise


@lowers_elementwise("sin")
def sin(x: Scalar) -> Scalar:
    return _sine_and_cosine(x)[0]


@lowers_elementwise("cos")
def cos(x: Scalar) -> Scalar:
    return _sine_and_cosine(x)[1]


@lowers_elementwise("tan")
def tan(x: Scalar) -> Scalar:
    sine, cosine = _sine_and_cosine(x)
    return sine / cosine


@lowers_elementwise("asin")
def asin(x: Scalar) -> Scalar:
    return atan2(x, sqrt((1 - x) * (1 + x)))


@lowers_elementwise("acos")
def acos(x: Scalar) -> Scalar:
    return atan2(sqrt((1 - x) * (1 + x)), x)


@lowers_elementwise("atan")
def atan(x: Scalar) -> Scalar:
    return atan2(x, x.like(1))


@lowers_elementwise("atan2")
def atan2(rise: Scalar, run: Scalar) -> Scalar:
    require_float(rise)
    shorter, longer = minimum(abs(rise), abs(run)), maximum(abs(rise), abs(run))
    slope = select(longer.equals(0), 0, select(shorter.equals(math.inf), 1, shorter / longer))
    angle = slope * interpolated(_atan_slope, slope * slope, 0, 1, float64_terms=20)
    angle = select(abs(rise) > abs(run), math.pi / 2 - angle, angle)
    return with_sign_of(rise, select(has_minus_sign(run), math.pi - angle, angle))


def _atan_slope(square: float) -> float:
    return math.atan(math.sqrt(square)) / math.sqrt(square)


def _sine_and_cosine(x: Scalar) -> tuple[Scalar, Scalar]:
    require_float(x)
    quarters, rest = quarter_turns(select(is_finite(x), abs(x), 0))
    rest = select(is_finite(x), rest, math.nan)
    terms = range(terms_for(x, float64_terms=9))
    sine = rest * polynomial(rest * rest, [(-1) ** n / math.factorial(2 * n + 1) for n in terms])
    cosine = polynomial(rest * rest, [(-1) ** n / math.factorial(2 * n) for n in terms])
    is_odd = (quarters & 1).equals(1)
    sine, cosine = select(is_odd, cosine, sine), select(is_odd, -sine, cosine)
    is_opposite = quarters >= 2
    return select(is_opposite ^ has_minus_sign(x), -sine, sine), select(
        is_opposite, -cosine, cosine
    )
