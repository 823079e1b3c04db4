"""The functions in a size's formula, as integer ops. IREE has no float64 outside its dispatches."""

from __future__ import annotations

import math

from oneflow_iree.ir.sizes import Function, evaluate
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select

_FRACTION_BITS = 52
_HALF = _FRACTION_BITS // 2


def call(function: Function, argument: Scalar | int) -> Scalar | int:
    if isinstance(argument, int):
        return int(evaluate(function(argument), {}))
    number = maximum(argument, 0)
    match function.name:
        case "isqrt":
            return _isqrt(number)
        case "bit_length":
            return _bit_length(number)
        case "pow":
            return _power(int(function.constant), number, function.largest_exponent)
    return _rounded_product(number, function.constant, is_up=function.name == "ceil")


def _bit_length(number: Scalar) -> Scalar:
    length = number.like(0)
    for shift in (32, 16, 8, 4, 2, 1):
        is_long = number >= 1 << shift
        length = select(is_long, length + shift, length)
        number = select(is_long, number >> shift, number)
    return length + number


def _isqrt(number: Scalar) -> Scalar:
    """One bit at a time. Sizes are below 2**62."""
    root = number.like(0)
    for bit in reversed(range(31)):
        larger = root + (1 << bit)
        root = select(larger * larger <= number, larger, root)
    return root


def _power(base: int, exponent: Scalar, largest: int) -> Scalar:
    exponent, power = minimum(exponent, largest), exponent.like(1)
    for bit in range(largest.bit_length()):
        power *= select((exponent & 1 << bit).equals(0), exponent.like(1), base ** (1 << bit))
    return power


def _rounded_product(number: Scalar, factor: float, is_up: bool) -> Scalar:
    """The floor or the ceiling of the float64 `number * factor`, where both are below 2**51.

    That float is a whole number wherever the exact product is within half its last place of one.
    """
    fraction, exponent = math.frexp(factor)
    # The exact product is `(high + low * 2**-52) * 2**(exponent - 1)`.
    top, bottom = divmod(int(fraction * 2 ** (_FRACTION_BITS + 1)), 1 << _HALF)
    upper, lower, mask = number >> _HALF, number & (1 << _HALF) - 1, (1 << _HALF) - 1
    middle = lower * top + upper * bottom + (lower * bottom >> _HALF)
    high = upper * top + (middle >> _HALF)
    low = ((middle & mask) << _HALF) + (lower * bottom & mask)
    half_place = (number.like(1) << _bit_length(high)) >> 2
    low = low - half_place - 1 if is_up else low + half_place
    left, right = max(exponent - 1, 0), min(max(1 - exponent, 0), 62)
    return (((high << left) + (low >> _FRACTION_BITS - left)) >> right) + int(is_up)
