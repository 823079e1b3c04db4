"""Floats that Python computes from sizes, as the fractions that they stand for.

`int(n * 0.5)` is `n // 2`, but `int(n * 0.7)` is not `7 * n // 10`: at 90 the product falls just
short of 63. A float is so near its fraction that they compare and round alike except at a tie, so
a ratio keeps what is needed to tell whether ties are safe.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias

from oneflow_iree.frontend.dynamic.guards import SizeLog
from oneflow_iree.ir.sizes import LARGEST_CONSTANT, Extent, Function, SymExpr

Rounding: TypeAlias = Callable[[float], int]

# A number that is this close to a whole one, relatively, is rounded to it.
_ABSORBED = Fraction(1, 2**54)
_LARGEST_DENOMINATOR = 10**6
_LARGEST_PART = 2**44
"""Below this, rounding errors are far smaller than the gap between two fractions."""
_SMALL_FACTOR = 2**12
ROUNDS_BY_ERROR = "a float's error decides how it rounds; use integers, as in n * 7 // 10"


@dataclass(frozen=True)
class Ratio:
    numerator: Extent
    denominator: Extent = 1
    """Positive."""
    is_exact: bool = True
    error: Fraction | None = Fraction(0)
    """The relative error before the one rounding, or None after several."""
    is_sum: bool = False
    """Rounded terms were added, so its error may be large beside itself."""

    @classmethod
    def of(cls, number: float) -> Ratio | None:
        if not math.isfinite(number):
            return None
        simple = Fraction(number).limit_denominator(_LARGEST_DENOMINATOR)
        if float(simple) != number or abs(simple) > _LARGEST_PART:
            return None
        error = Fraction(number) / simple - 1 if number else Fraction(0)
        return cls(simple.numerator, simple.denominator, not error, error)

    def __neg__(self) -> Ratio:
        return replace(self, numerator=-self.numerator)

    def plus(self, other: Ratio) -> Ratio:
        numerator = self.numerator * other.denominator + other.numerator * self.denominator
        total = Ratio(numerator, self.denominator * other.denominator)
        if self.is_exact and other.is_exact:
            return total
        rounded, whole = (other, self) if self.is_exact else (self, other)
        keeps_ties = whole.is_exact and whole.denominator == 1 and rounded.rounds_ties(False)
        return replace(total, is_exact=False, error=_ABSORBED if keeps_ties else None, is_sum=True)

    def times(self, other: Ratio) -> Ratio | None:
        numerator = self.numerator * other.numerator
        return self._scaled(other, numerator, self.denominator * other.denominator, False)

    def over(self, other: Ratio) -> Ratio | None:
        """`other` is positive."""
        numerator = self.numerator * other.denominator
        return self._scaled(other, numerator, self.denominator * other.numerator, True)

    def _scaled(
        self, other: Ratio, numerator: Extent, denominator: Extent, divides: bool
    ) -> Ratio | None:
        if self.is_sum or other.is_sum:
            return None
        first, second = self._own_error, other._own_error
        if first is None or second is None:
            return Ratio(numerator, denominator, False, None)
        error = (1 + first) * (1 + second) ** (-1 if divides else 1) - 1
        is_dyadic = isinstance(denominator, int) and denominator.bit_count() == 1
        return Ratio(numerator, denominator, is_dyadic and self.is_exact and other.is_exact, error)

    @property
    def _is_constant(self) -> bool:
        return isinstance(self.numerator, int) and isinstance(self.denominator, int)

    @property
    def _own_error(self) -> Fraction | None:
        return self.error if self.is_exact or self._is_constant else None

    @property
    def is_nearest(self) -> bool:
        """Whether the float is the one nearest the fraction. Two such compare as fractions do."""
        return self._is_constant or (self.error == 0 and not self.is_sum)

    def rounds_ties(self, may_exceed: bool) -> bool:
        """Whether the float is whole wherever the fraction is, or else is further from 0."""
        if self.error is None:
            return False
        return abs(self.error) <= _ABSORBED or (may_exceed and self.error > 0)


def rounded(log: SizeLog, ratio: Ratio, function: Rounding) -> Extent | None:
    """By `math.floor`, `math.ceil` or `round`. None at a tie that is not safe."""
    top, bottom = _bounded(log, ratio)
    if function is round:
        from_tie = (2 * top + bottom) % (2 * bottom)
        # It steps up to an even number at a tie, and to an odd one just after it.
        whole = (2 * top + bottom) // (4 * bottom) + (2 * top + 3 * bottom - 1) // (4 * bottom)
    else:
        from_tie, whole = top % bottom, (top + (bottom - 1) * (function is math.ceil)) // bottom
    is_safe = has_safe_ties(log, ratio, function)
    return whole if is_safe or log.choose(from_tie, "!=", 0, ROUNDS_BY_ERROR) else None


def has_safe_ties(log: SizeLog, ratio: Ratio, function: Rounding) -> bool:
    if function is round:
        return ratio.rounds_ties(False) and not ratio.is_sum
    return ratio.rounds_ties(function is math.floor and not is_negative(log, ratio))


def rounded_product(log: SizeLog, ratio: Ratio, factor: float, function: Rounding) -> Extent | None:
    """Of a ratio that its float holds exactly, times any constant."""
    if not (ratio.is_exact and isinstance(ratio.denominator, int)):
        return None
    whole, scale = ratio.numerator * (-1 if factor < 0 else 1), abs(factor) / ratio.denominator
    if not 0 < 2 * scale < LARGEST_CONSTANT:
        return None
    _bounded(log, Ratio(whole * math.ceil(scale)))
    sign = -1 if is_negative(log, Ratio(whole)) else 1
    if function is round:
        down, up = (Function(name, 2 * scale)(sign * whole) for name in ("floor", "ceil"))
        return sign * ((down + 1) // 4 + (up + 2) // 4)
    is_up = function is (math.ceil if sign > 0 else math.floor)
    return sign * Function("ceil" if is_up else "floor", scale)(sign * whole)


def rounded_root(log: SizeLog, ratio: Ratio, function: Rounding) -> Extent | None:
    """A root is whole only where it is exact, and is otherwise far from that."""
    if not ratio.is_nearest or (function is round and ratio.denominator != 1):
        return None
    (top, bottom), isqrt = _bounded(log, ratio), Function("isqrt")
    if function is round:
        return (isqrt(4 * top) + 1) // 2
    if function is not math.ceil:
        return isqrt(top // bottom)
    whole = (top + bottom - 1) // bottom
    return isqrt(whole - 1) + 1 - 1 // (whole + 1)


def rounded_log2(log: SizeLog, ratio: Ratio, function: Rounding) -> Extent | None:
    """So is a logarithm."""
    if not ratio.is_exact or ratio.denominator != 1 or function is round:
        return None
    whole, bit_length = _bounded(log, ratio)[0], Function("bit_length")
    return bit_length(whole - 1) if function is math.ceil else bit_length(whole) - 1


def is_negative(log: SizeLog, ratio: Ratio) -> bool:
    return log.choose(ratio.numerator, "<", 0, "its sign decides how it is computed")


def compare(log: SizeLog, first: Ratio, relation: str, second: Ratio) -> bool | None:
    """None at a tie that is not safe."""
    (a, b), (c, d) = _bounded(log, first), _bounded(log, second)
    is_safe = (first.is_nearest and second.is_nearest) or (c == 0 and not first.is_sum)
    if is_safe or log.choose(
        a * d, "!=", c * b, "a float's error decides how it compares", is_choice=False
    ):
        return log.branch(a * d, relation, c * b)
    return None


def _bounded(log: SizeLog, ratio: Ratio) -> tuple[Extent, Extent]:
    for part in (ratio.numerator, -ratio.numerator, ratio.denominator):
        terms = part.terms if isinstance(part, SymExpr) else ()
        if any(len(factors) > 1 or abs(k) > _SMALL_FACTOR for factors, k in terms):
            log.require(part, "<=", _LARGEST_PART, "past that, Python's floats round it")
    return ratio.numerator, ratio.denominator
