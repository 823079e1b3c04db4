"""Exponentials, logarithms, hyperbolic functions, powers and roots.

IREE's own hyperbolic functions overflow early and lose all their digits near zero.
"""

from __future__ import annotations

import math

import numpy as np

from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.types import BOOL, FLOAT64, INT32, INT64
from oneflow_iree.lowering.builder.floats import (
    SMALLEST_NORMAL,
    exact,
    has_minus_sign,
    to_integer,
    with_sign_of,
)
from oneflow_iree.lowering.builder.functions import exp, expm1, float64_exp2, log, log1p, log2, sqrt
from oneflow_iree.lowering.builder.generic import elementwise, rounded_to, with_number
from oneflow_iree.lowering.builder.scalars import Scalar, select
from oneflow_iree.lowering.builder.tensors import Tensor
from oneflow_iree.lowering.registry import Context, lowers, lowers_elementwise
from oneflow_iree.ops.arithmetic import SCALAR_OPERAND, scalar_operand
from oneflow_iree.support.errors import Error

_DWARFS_ONE = 2.0**28
"""Beyond this, adding 1 to the square changes no float."""

_MOST_MULTIPLIED = 4
"""The rounding errors of a longer product would add up."""
_EXACT_EXPONENT_BITS = 6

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
        root = select(base.equals(-math.inf), math.inf, abs(exact("sqrt", base)))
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
