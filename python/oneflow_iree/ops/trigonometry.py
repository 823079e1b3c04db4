"""Trigonometric functions and their inverses.

IREE's own `sin` and `cos` take whole turns out of an angle in float32, and so are wrong beyond a
few thousand. These take them out of an angle of any size, without losing what is left.
"""

from __future__ import annotations

import functools
import itertools
import math

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.types import FLOAT64, INT32, INT64
from oneflow_iree.lowering.builder.functions import (
    FRACTION_BITS,
    decomposed,
    exact,
    has_minus_sign,
    interpolated,
    is_finite,
    polynomial,
    sqrt,
    terms_for,
    with_sign_of,
)
from oneflow_iree.lowering.builder.scalars import Scalar, constant, maximum, minimum, select
from oneflow_iree.lowering.registry import lowers_elementwise

_PIECE_BITS = 29
"""So many bits times a float32's 24 fit a float64."""
_PIECES = 7
"""They reach 75 bits below the point in a product with the largest float32."""
_WORDS = 20
"""As many words of 64 bits as the largest float64 needs."""
_PRECISION = 64 * (_WORDS + 1)

define("sin cos tan asin acos atan", "x -> y", Trait.ELEMENTWISE | Trait.FLOAT)
define("atan2", "x y -> z", Trait.ELEMENTWISE | Trait.FLOAT)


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
    shorter, longer = minimum(abs(rise), abs(run)), maximum(abs(rise), abs(run))
    slope = select(longer.equals(0), 0, select(shorter.equals(math.inf), 1, shorter / longer))
    angle = slope * interpolated(_atan_slope, slope * slope, 0, 1, float64_terms=20)
    angle = select(abs(rise) > abs(run), math.pi / 2 - angle, angle)
    return with_sign_of(rise, select(has_minus_sign(run), math.pi - angle, angle))


gradient("sin")(lambda g, x: g * apply("cos", x))
gradient("cos")(lambda g, x: -g * apply("sin", x))
gradient("tan")(lambda g, x: g / apply("square", apply("cos", x)))
gradient("asin")(lambda g, x: g * apply("rsqrt", 1 - x * x))
gradient("acos")(lambda g, x: -g * apply("rsqrt", 1 - x * x))
gradient("atan")(lambda g, x: g / (1 + x * x))


@gradient("atan2")
def _atan2_gradient(g: Term, rise: Term, run: Term) -> tuple[Term, Term]:
    square = rise * rise + run * run
    return g * (run / square), -g * (rise / square)


def _atan_slope(square: float) -> float:
    return math.atan(math.sqrt(square)) / math.sqrt(square)


def _sine_and_cosine(x: Scalar) -> tuple[Scalar, Scalar]:
    quarters, rest = _quarter_turns(select(is_finite(x), abs(x), 0))
    rest = select(is_finite(x), rest, math.nan)
    terms = range(terms_for(x, float64_terms=9))
    sine = rest * polynomial(rest * rest, [(-1) ** n / math.factorial(2 * n + 1) for n in terms])
    cosine = polynomial(rest * rest, [(-1) ** n / math.factorial(2 * n) for n in terms])
    is_odd = (quarters & 1).equals(1)
    sine, cosine = select(is_odd, cosine, sine), select(is_odd, -sine, cosine)
    is_opposite = quarters >= 2
    sine = select(is_opposite ^ has_minus_sign(x), -sine, sine)
    return sine, select(is_opposite, -cosine, cosine)


def _quarter_turns(angle: Scalar) -> tuple[Scalar, Scalar]:
    """An int32 count of quarter turns, modulo 4, and the rest, which is within pi / 4 of zero.

    The angle must be finite and not negative.
    """
    reduce = _reduce_float64 if angle.dtype == FLOAT64 else _reduce_float32
    count, rest = reduce(angle)
    return count.to(INT32) & 3, rest


def _reduce_float32(angle: Scalar) -> tuple[Scalar, Scalar]:
    """Multiply by 1 / (2 pi) piece by piece. Each product is exact, so whole turns drop out."""
    wide = angle.to(FLOAT64)
    turns = wide.like(0)
    for end in range(_PIECE_BITS, _PIECE_BITS * _PIECES + 1, _PIECE_BITS):
        product = wide * math.ldexp(_turn_bits(end, _PIECE_BITS), -end)
        turns = turns + (product - _nearest(product))
    count = _nearest(turns * 4)
    return count, ((turns * 4 - count) * (math.pi / 2)).to(angle.dtype)


def _reduce_float64(angle: Scalar) -> tuple[Scalar, Scalar]:
    """Multiply the significand by just the bits of 1 / (2 pi) that land below the point."""
    significand, exponent = decomposed(angle)
    first, second, third = _turn_words(maximum(exponent, -1) - FRACTION_BITS)
    low, carry = _sum_and_carry(significand * second, _high_word_of_product(significand, third))
    high = significand * first + _high_word_of_product(significand, second) + carry
    # The fraction of a turn is now high * 2**-64 + low * 2**-128.
    count = (high + (1 << 61)) >> 62
    rest = (high - (count << 62)).to(FLOAT64)
    rest = rest + _unsigned_shift(low, 32).to(FLOAT64) * 2.0**-32
    rest = rest + (low & (2**32 - 1)).to(FLOAT64) * 2.0**-64
    is_small = angle < math.pi / 4
    return select(is_small, 0, count), select(is_small, angle, rest * (math.tau * 2.0**-64))


def _turn_words(start: Scalar) -> list[Scalar]:
    """Three words of 1 / (2 pi), after its first `start` bits below the point; `start > -64`."""
    index, shift = (start >> 6) + 1, start & 63
    table = [constant(_turn_bits(64 * position, 64), INT64) for position in range(_WORDS)]
    words = table[:4]
    for position in range(1, _WORDS - 3):
        is_here = index.equals(position)
        words = [select(is_here, table[position + i], word) for i, word in enumerate(words)]
    # Two shifts, since one of 64 bits is undefined.
    return [
        (word << shift) | (_unsigned_shift(following, 1) >> (63 - shift))
        for word, following in itertools.pairwise(words)
    ]


def _turn_bits(end: int, count: int) -> int:
    """The `count` bits of 1 / (2 pi) that end `end` bits below the point."""
    return (_turns_per_radian() >> (_PRECISION - end)) % (1 << count)


@functools.cache
def _turns_per_radian() -> int:
    """1 / (2 pi) in fixed point, from Machin's formula."""
    one = 1 << _PRECISION

    def inverse_cotangent(n: int) -> int:
        terms = range(_PRECISION // 4)
        return sum((-1 if k % 2 else 1) * (one // pow(n, 2 * k + 1) // (2 * k + 1)) for k in terms)

    return one * one // (32 * inverse_cotangent(5) - 8 * inverse_cotangent(239))


def _nearest(x: Scalar) -> Scalar:
    return exact("floor", x + 0.5)


def _unsigned_shift(x: Scalar, bits: int) -> Scalar:
    return (x >> bits) & ((1 << (64 - bits)) - 1)


def _halves(word: Scalar) -> tuple[Scalar, Scalar]:
    return _unsigned_shift(word, 32), word & (2**32 - 1)


def _high_word_of_product(x: Scalar, y: Scalar) -> Scalar:
    """Unsigned. IREE fails on `arith.mului_extended` once it is fused into a reduction."""
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    carry, middle = _halves(x_high * y_low + _unsigned_shift(x_low * y_low, 32))
    return x_high * y_high + carry + _unsigned_shift(x_low * y_high + middle, 32)


def _sum_and_carry(word: Scalar, small: Scalar) -> tuple[Scalar, Scalar]:
    """An unsigned sum. The top bit of `small` is clear, so a carry shows in that of `word`."""
    total = word + small
    return total, ((word < 0) & (total >= 0)).to(INT64)
