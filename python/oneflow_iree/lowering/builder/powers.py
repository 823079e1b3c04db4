"""Powers of one element, with C's results for negative bases, zeros and infinities."""

from __future__ import annotations

import math

import numpy as np

from oneflow_iree.ir.types import BOOL, FLOAT64, INT32
from oneflow_iree.lowering.builder import float64
from oneflow_iree.lowering.builder.floats import (
    SMALLEST_NORMAL,
    exact,
    has_minus_sign,
    to_integer,
)
from oneflow_iree.lowering.builder.scalars import Scalar, select
from oneflow_iree.support.errors import Error

_MOST_MULTIPLIED = 4
"""The rounding errors of a longer product would add up."""
_EXACT_EXPONENT_BITS = 6


def power(base: Scalar, exponent: Scalar | float) -> Scalar:
    """Integers wrap around, and a negative power of one is truncated toward zero."""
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
    magnitude = float64.exp2(select(is_one, 0, wide_exponent * float64.log2(size)))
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
