"""Exponentials, logarithms, hyperbolic functions, powers, roots, and the error and gamma functions.

IREE's own hyperbolic functions overflow early and lose all their digits near zero.
"""

from __future__ import annotations

import math

import numpy as np

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, where
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import Attributes
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.types import BOOL, FLOAT64, INT32, INT64
from oneflow_iree.lowering.builder.functions import (
    SMALLEST_NORMAL,
    erf,
    erfc,
    exact,
    exp,
    expm1,
    float64_exp2,
    has_minus_sign,
    log,
    log1p,
    log2,
    polynomial,
    sqrt,
    to_integer,
    with_sign_of,
)
from oneflow_iree.lowering.builder.generic import elementwise, rounded_to, with_number
from oneflow_iree.lowering.builder.scalars import Scalar, select
from oneflow_iree.lowering.builder.tensors import Tensor
from oneflow_iree.lowering.registry import Context, lowers, lowers_elementwise
from oneflow_iree.ops.arithmetic import SCALAR_OPERAND, scalar_operand
from oneflow_iree.support.errors import Error

_DWARFS_ONE = 2.0**28
"""Beyond this, adding 1 to the square changes no float."""

_FLOAT32_REACH, _FLOAT64_REACH = 88.72, 709.78
"""Just above these, `exp` overflows."""

_MOST_MULTIPLIED = 4
"""The rounding errors of a longer product would add up."""
_EXACT_EXPONENT_BITS = 6

_WINITZKI = 0.147
"""The constant of Winitzki's approximation to erf, which can be inverted."""
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_STIRLING_SERIES = [number / (2 * n * (2 * n - 1)) for n, number in enumerate(_BERNOULLI, 1)]
_STIRLING_FROM = 10
_ZETA = (math.pi**2 / 6, 1.2020569031595942, math.pi**4 / 90, 1.03692775514337, math.pi**6 / 945)
_SERIES_AT_ONE = [0, -np.euler_gamma, *((-1) ** n * zeta / n for n, zeta in enumerate(_ZETA, 2))]
_SERIES_REACH = 2.0**-7
_SINE_SERIES = [(-1) ** n / math.factorial(2 * n + 1) for n in range(11)]

define("exp expm1 log log2 log10 log1p", "x -> y", Trait.ELEMENTWISE | Trait.FLOAT)
define("sinh cosh asinh acosh atanh", "x -> y", Trait.ELEMENTWISE | Trait.FLOAT)

lowers_elementwise("exp")(exp)
lowers_elementwise("expm1")(expm1)
lowers_elementwise("log")(log)
lowers_elementwise("log2")(log2)
lowers_elementwise("log1p")(log1p)


@lowers_elementwise("log10")
def log10(x: Scalar) -> Scalar:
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


@gradient("exp expm1")
def _times_exp(g: Term, x: Term) -> Term:
    """Eager multiplies in float64, so a gradient of 0 masks an overflow of float32."""
    if x.dtype == FLOAT64:
        return g * apply("exp", x)
    is_held = (x > 2 * _FLOAT32_REACH) & (x < _FLOAT64_REACH)
    root = apply("exp", where(is_held, _FLOAT32_REACH, x * 0.5))
    return g * root * root


@gradient("sinh cosh")
def _hyperbolic_gradient(g: Term, x: Term, *, op: Op) -> Term:
    slope, signed = ("cosh", g) if op.name == "sinh" else ("sinh", g * apply("sign", x))
    if x.dtype == FLOAT64:
        return g * apply(slope, x)
    size = apply("abs", x)
    return where(size > _FLOAT32_REACH, _times_exp(signed * 0.5, size), g * apply(slope, x))


gradient("log")(lambda g, x: g / x)
gradient("log2")(lambda g, x: g / (x * math.log(2)))
gradient("log10")(lambda g, x: g / (x * math.log(10)))
gradient("log1p")(lambda g, x: g / (x + 1))
gradient("asinh")(lambda g, x: g * apply("rsqrt", 1 + x * x))
gradient("acosh")(lambda g, x: g * apply("rsqrt", x * x - 1))
gradient("atanh")(lambda g, x: g / (1 - x * x))

define("square", "x -> y", Trait.ELEMENTWISE)
define("sqrt rsqrt", "x -> y", Trait.ELEMENTWISE | Trait.FLOAT)
define("pow broadcast_pow", "x y -> z", Trait.ELEMENTWISE)
define("scalar_pow scalar_reverse_pow", "in -> out", Trait.ELEMENTWISE, **SCALAR_OPERAND)

lowers_elementwise("sqrt")(sqrt)


@lowers_elementwise("rsqrt")
def rsqrt(x: Scalar) -> Scalar:
    return 1 / sqrt(x)


@lowers_elementwise("square")
def square(x: Scalar) -> Scalar:
    return x * x


@lowers_elementwise("pow", "broadcast_pow")
def raise_to(base: Scalar, exponent: Scalar | float) -> Scalar:
    result = power(base, exponent)
    if base.dtype != INT64:
        return result
    # Eager computes in float64, which keeps 53 bits. Where it overflows, wrap as PyTorch does.
    wide_exponent = exponent.to(FLOAT64) if isinstance(exponent, Scalar) else exponent
    fits = abs(power(base.to(FLOAT64), wide_exponent)) < 2.0**63
    return select(fits, to_integer(result.to(FLOAT64), INT64), result)


@lowers("scalar_pow")
def raise_to_number(x: Tensor, *, context: Context) -> Tensor:
    exponent = rounded_to(scalar_operand(context.attributes), x.dtype)
    return elementwise(lambda base: raise_to(base, exponent), x)


@lowers("scalar_reverse_pow")
def raise_number(x: Tensor, *, context: Context) -> Tensor:
    base = scalar_operand(context.attributes)
    return with_number(lambda exponent, number: raise_to(number, exponent), x, base)


def power(base: Scalar, exponent: Scalar | float) -> Scalar:
    """With C's results for negative bases, zeros and infinities.

    Integers wrap around, and a negative power of one is truncated toward zero.
    """
    if base.dtype == BOOL:
        raise Error("does not support bool")
    if isinstance(exponent, Scalar):
        return (_float_power if base.is_float else _integer_power)(base, exponent)
    if base.is_float and abs(exponent) == 0.5:
        root = select(base.equals(-math.inf), math.inf, abs(sqrt(base)))
        return root if exponent > 0 else 1 / root
    is_short = abs(exponent) <= _MOST_MULTIPLIED and exponent == int(exponent)
    if is_short and (base.is_float or exponent >= 0):
        factor = 1 / base if exponent < 0 else base
        product = factor if exponent else base.like(1)
        for _ in range(1, abs(int(exponent))):
            product = product * factor
        return product
    return power(base, base.like(exponent))


def _float_power(base: Scalar, exponent: Scalar) -> Scalar:
    # Even for float32, so that a power that can be exact, such as 10 ** 3, is.
    size, wide_exponent = abs(base).to(FLOAT64), exponent.to(FLOAT64)
    is_one = size.equals(1) | exponent.equals(0)
    magnitude = float64_exp2(select(is_one, 0, wide_exponent * log2(size)))
    if base.dtype == FLOAT64:
        magnitude = _exact_where_whole(size, exponent, magnitude)
    magnitude = magnitude.to(base.dtype)
    is_odd = _is_whole(exponent) & ~_is_whole(exponent * 0.5)
    signed = select(has_minus_sign(base) & is_odd, -magnitude, magnitude)
    return select((base < 0) & (base > -math.inf) & ~_is_whole(exponent), math.nan, signed)


def _exact_where_whole(base: Scalar, exponent: Scalar, approximate: Scalar) -> Scalar:
    count = abs(exponent)
    product = _by_squaring(base, to_integer(count, INT32), _EXACT_EXPONENT_BITS)
    applies = _is_whole(count) & (count < 2**_EXACT_EXPONENT_BITS) & (product >= SMALLEST_NORMAL)
    return select(applies, select(exponent < 0, 1 / product, product), approximate)


def _integer_power(base: Scalar, exponent: Scalar) -> Scalar:
    product = _by_squaring(base, exponent, int(np.iinfo(base.dtype).max).bit_length())
    return select((exponent < 0) & abs(base).differs_from(1), 0, product)


def _by_squaring(base: Scalar, exponent: Scalar, bits: int) -> Scalar:
    product = base.like(1)
    for bit in range(bits):
        product = select((exponent & (1 << bit)).differs_from(0), product * base, product)
        base = base * base
    return product


def _is_whole(x: Scalar) -> Scalar:
    return exact("floor", x).equals(x)


gradient("square")(lambda g, x: g * (x * 2))
gradient("sqrt")(lambda g, x: g * 0.5 / apply("sqrt", x))


@gradient("rsqrt")
def _rsqrt_gradient(g: Term, _: Term, *, y: Term) -> Term:
    return g * (y * -0.5 * y * y)


@gradient("pow broadcast_pow")
def _power_gradient(g: Term, base: Term, exponent: Term, *, y: Term, op: Op) -> tuple[Term, Term]:
    """Only for operands of one shape does eager give 0 where the base has no logarithm."""
    of_base = g * exponent * apply(op.name, base, exponent - 1)
    if op.name == "broadcast_pow":
        return of_base, y * apply("log", base) * g
    return of_base, where(base > 0, g * apply("log", where(base > 0, base, 1)) * y, 0)


@gradient("scalar_pow")
def _power_of_base_gradient(g: Term, x: Term, *, attributes: Attributes) -> Term:
    exponent = float(scalar_operand(attributes))
    return apply("scalar_pow", x, has_float_operand=True, float_operand=exponent - 1) * exponent * g


@gradient("scalar_reverse_pow")
def _power_of_number_gradient(g: Term, x: Term, *, y: Term, attributes: Attributes) -> Term:
    with np.errstate(divide="ignore", invalid="ignore"):
        return y * float(np.log(float(scalar_operand(attributes)))) * g


define("erf erfc erfinv lgamma", "x -> y", Trait.ELEMENTWISE | Trait.FLOAT)

lowers_elementwise("erf")(erf)
lowers_elementwise("erfc")(erfc)
gradient("erf")(lambda g, x: g * (2 / math.sqrt(math.pi)) * apply("exp", -x * x))
gradient("erfc")(lambda g, x: g * (-2 / math.sqrt(math.pi)) * apply("exp", -x * x))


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


@gradient("erfinv")
def _erfinv_gradient(g: Term, _: Term, *, y: Term) -> Term:
    return g * (math.sqrt(math.pi) / 2) * apply("exp", y * y)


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


@gradient("lgamma")
def _lgamma_gradient(g: Term, x: Term) -> Term:
    """The digamma function: the derivative of each step of `lgamma`."""
    wide = x.to(FLOAT64)
    is_reflected = wide < 0.5
    direct = where(is_reflected, 1 - wide, wide)
    large = direct + _STIRLING_FROM
    series = large.like(0)
    for n, number in reversed(list(enumerate(_BERNOULLI, 1))):
        series = (series + number / (2 * n)) / (large * large)
    result = apply("log", large) - 0.5 / large - series
    for step in range(_STIRLING_FROM):
        result = result - 1 / (direct + step)
    angle = where(is_reflected, wide - apply("round", wide), 0.5) * math.pi
    return g * where(is_reflected, result - math.pi / apply("tan", angle), result).to(x.dtype)
