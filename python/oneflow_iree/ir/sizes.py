"""Sizes that are known only when a program runs, as formulas of named sizes: `batch*seq`.

A formula is a polynomial whose factors are names, floor divisions and a few `Function`s. It is kept
in one normal form, so that `==` tells when two sizes are always the same. A constant is an `int`.
"""

from __future__ import annotations

import ast
import functools
import keyword
import math
import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

from oneflow_iree.support.errors import Error

Extent: TypeAlias = "int | SymExpr"
_Factor: TypeAlias = "str | _Quotient | _Call"
_Factors: TypeAlias = "tuple[_Factor, ...]"

RELATIONS: dict[str, Callable[[int, int], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_LONGEST_TEXT = 400
_MOST_TERMS = 64
_MOST_ELEMENTS = 2**40
LARGEST_CONSTANT = 2**20
"""That of a `Function` is below this."""
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


@dataclass(frozen=True)
class _Quotient:
    """Rounded down, as in Python."""

    dividend: Extent
    divisor: Extent

    def __str__(self) -> str:
        return self._text

    @functools.cached_property
    def _text(self) -> str:
        return f"({_operand(self.dividend)}//{_operand(self.divisor)})"


@dataclass(frozen=True)
class Function:
    """One of `isqrt(n)`, `bit_length(n)`, `pow(2, n)`, `floor(n*0.7)` and `ceil(n*0.7)`.

    The last two round the product to a float64 first, as Python does. Each has a value for any
    integer, and never falls as that grows: a negative one counts as 0, and a power stops at
    `largest_exponent`.
    """

    name: str
    constant: float = 0
    """The base, or the factor."""

    @property
    def largest_exponent(self) -> int:
        return next(k for k in range(64) if self.constant ** (k + 1) >= 2**62)

    def __call__(self, argument: Extent) -> Extent:
        if isinstance(argument, SymExpr):
            return _alone(_Call(self, argument))
        number = max(argument, 0)
        match self.name:
            case "isqrt":
                return math.isqrt(number)
            case "bit_length":
                return number.bit_length()
            case "pow":
                return int(self.constant ** min(number, self.largest_exponent))
        return (math.floor if self.name == "floor" else math.ceil)(number * self.constant)


@dataclass(frozen=True)
class _Call:
    function: Function
    argument: Extent

    def __str__(self) -> str:
        name, constant = self.function.name, self.function.constant
        if name == "pow":
            return f"pow({constant},{self.argument})"
        if constant:
            return f"{name}({_operand(self.argument)}*{constant!r})"
        return f"{name}({self.argument})"


def _operand(extent: Extent) -> str:
    return text if (text := str(extent)).isidentifier() or text.isdecimal() else f"({text})"


@dataclass(frozen=True)
class SymExpr:
    terms: tuple[tuple[_Factors, int], ...]
    """Each product of factors with its coefficient."""

    @classmethod
    def named(cls, name: str) -> SymExpr:
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
            raise Error(f"{name!r} cannot name a size: use letters, digits and _, a letter first")
        if keyword.iskeyword(name):
            raise Error(f"{name!r} cannot name a size, since it is a keyword of Python")
        return cls((((name,), 1),))

    @property
    def name(self) -> str | None:
        """The name, if the formula is nothing more."""
        return text if (text := str(self)).isidentifier() else None

    @property
    def names(self) -> frozenset[str]:
        own = frozenset(x for factors, _ in self.terms for x in factors if isinstance(x, str))
        return own.union(*(side.names for side in self._sides if isinstance(side, SymExpr)))

    @property
    def may_divide_negatives(self) -> bool:
        """If not, rounding a quotient down is the same as truncating it."""
        return any(
            any(coefficient < 0 for _, coefficient in _terms(side))
            or (isinstance(side, SymExpr) and side.may_divide_negatives)
            for side in self._sides
        )

    @property
    def _sides(self) -> list[Extent]:
        """Of its quotients, and the arguments of its functions."""
        inner = (x for factors, _ in self.terms for x in factors if not isinstance(x, str))
        return [
            side
            for x in inner
            for side in ([x.argument] if isinstance(x, _Call) else [x.dividend, x.divisor])
        ]

    def __add__(self, other: Extent) -> Extent:
        if not isinstance(other, int | SymExpr):
            return NotImplemented
        return _normal([*self.terms, *_terms(other)])

    def __mul__(self, other: Extent) -> Extent:
        if not isinstance(other, int | SymExpr):
            return NotImplemented
        return _normal((f + g, a * b) for f, a in self.terms for g, b in _terms(other))

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + -other

    def __rsub__(self, other: int) -> Extent:
        return -self + other

    def __floordiv__(self, other: Extent) -> Extent:
        return _floor_division(self, other)

    def __rfloordiv__(self, other: int) -> Extent:
        return _floor_division(other, self)

    def __mod__(self, other: Extent) -> Extent:
        return self - self // other * other

    def __rmod__(self, other: int) -> Extent:
        return other - other // self * self

    def __bool__(self) -> NoReturn:
        raise Error(f"needs the size {self}, which is not known until the program runs")

    def __str__(self) -> str:
        match self.terms:
            case [((_Quotient() as quotient,), 1)]:
                return str(quotient)[1:-1]
        shown = []
        for factors, coefficient in sorted(self.terms, key=lambda term: term[1] < 0):
            number = [abs(coefficient)] if abs(coefficient) != 1 or not factors else []
            shown.append("-+"[coefficient > 0] + "*".join(map(str, [*number, *factors])))
        return "".join(shown).removeprefix("+")

    __repr__ = __str__
    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True)
class ShapeGuard:
    left: Extent
    relation: str
    right: Extent

    def __str__(self) -> str:
        quotients = (
            x for factors, _ in _terms(self.left) for x in factors if isinstance(x, _Quotient)
        )
        remainders = (x for x in quotients if x.dividend % x.divisor == self.left)
        left = next(
            (str(x).replace("//", " % ")[1:-1] for x in remainders if str(x).count("//") == 1),
            self.left,
        )
        return f"{left} {self.relation} {self.right}"

    def holds(self, sizes: Mapping[str, int]) -> bool:
        """No sizes are needed if the two sides differ by a constant."""
        sides = (self.left, self.right) if sizes else (self.left - self.right, 0)
        return RELATIONS[self.relation](*(evaluate(side, sizes) for side in sides))

    @property
    def names(self) -> frozenset[str]:
        sides = (side for side in (self.left, self.right) if isinstance(side, SymExpr))
        return frozenset().union(*(side.names for side in sides))

    def negated(self) -> ShapeGuard:
        return ShapeGuard(self.left, _OPPOSITES[self.relation], self.right)

    @property
    def always_holds(self) -> bool:
        """Whether it plainly does, given that no name is negative."""
        if self.relation not in ("<=", ">="):
            return False
        margin = (self.left - self.right) * (1 if self.relation == ">=" else -1)
        return least(margin, {}) >= 0


def evaluate(
    extent: Extent,
    sizes: Mapping[str, Any],
    divide: Any = operator.floordiv,
    call: Callable[[Function, Any], Any] = Function.__call__,
) -> Any:
    """The value for `sizes`, which may be of any type that adds and multiplies."""
    if isinstance(extent, int):
        return extent

    total = None
    for factors, coefficient in extent.terms:
        term = None
        for factor in factors:
            if isinstance(factor, str):
                value = sizes[factor]
            elif isinstance(factor, _Call):
                value = call(factor.function, evaluate(factor.argument, sizes, divide, call))
            else:
                dividend = evaluate(factor.dividend, sizes, divide, call)
                value = divide(dividend, evaluate(factor.divisor, sizes, divide, call))
            term = value if term is None else term * value
        if term is None or coefficient != 1:
            term = coefficient if term is None else term * coefficient
        total = term if total is None else total + term
    return total


def substituted(extent: Extent, sizes: Mapping[str, Extent]) -> Extent:
    """The names that `sizes` lacks stay."""
    if isinstance(extent, int):
        return extent
    found: Extent = evaluate(extent, {x: sizes.get(x, _alone(x)) for x in extent.names})
    return found


def describe_sizes(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def product(extents: Iterable[Extent]) -> Extent:
    total: Extent = 1
    for extent in extents:
        total *= extent
    return total


def at_least_one(size: Extent) -> Extent:
    """`max(size, 1)`, for a size that is not negative."""
    return size + 1 // (size + 1)


def parse_extent(text: str) -> Extent:
    def read(node: ast.expr) -> Extent:
        match node:
            case ast.Constant(value=int(number)) if not isinstance(number, bool):
                return number
            case ast.Name(id=name):
                return SymExpr.named(name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -read(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                result: Extent = _OPERATORS[type(op)](read(left), read(right))
                return result
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return read_call(name, arguments)
        raise ValueError

    def read_call(name: str, arguments: list[ast.expr]) -> Extent:
        match name, arguments:
            case "isqrt" | "bit_length", [argument]:
                return Function(name)(read(argument))
            case "pow", [ast.Constant(value=int(base)), argument] if 2 <= base < LARGEST_CONSTANT:
                return Function(name, base)(read(argument))
            case "floor" | "ceil", [ast.BinOp(argument, ast.Mult(), ast.Constant(float(factor)))]:
                if 0 < factor < LARGEST_CONSTANT:
                    return Function(name, factor)(read(argument))
        raise ValueError

    try:
        if len(text) > _LONGEST_TEXT:
            raise ValueError
        return read(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, ArithmeticError, RecursionError):
        raise Error(
            f"{text[:_LONGEST_TEXT]!r} is not a size: write names and integers with +, -, * and //"
        ) from None


def _terms(extent: Extent) -> tuple[tuple[_Factors, int], ...]:
    return extent.terms if isinstance(extent, SymExpr) else (((), extent),)


def _normal(terms: Iterable[tuple[_Factors, int]]) -> Extent:
    sums: Counter[_Factors] = Counter()
    for factors, coefficient in terms:
        sums[tuple(sorted(factors, key=str))] += coefficient
    kept = [term for term in sums.items() if term[1]]
    if len(kept) > _MOST_TERMS:
        raise Error(f"a size has a formula of over {_MOST_TERMS} terms")
    if not any(factors for factors, _ in kept):
        return sums[()]
    return SymExpr(tuple(sorted(kept, key=lambda term: (-len(term[0]), list(map(str, term[0]))))))


def _floor_division(dividend: Extent, divisor: Extent) -> Extent:
    if isinstance(divisor, SymExpr):
        exact = exact_quotient(dividend, divisor)
        return _quotient(dividend, divisor) if exact is None else exact
    if divisor < 0:
        return _floor_division(-dividend, -divisor)
    whole = _normal((factors, k // divisor) for factors, k in _terms(dividend))
    rest = dividend - whole * divisor
    if isinstance(rest, int):
        return whole
    # What the constant has beyond a multiple of the common factor cannot change the result.
    common = math.gcd(divisor, *(k for factors, k in rest.terms if factors))
    rest, divisor = _normal((factors, k // common) for factors, k in rest.terms), divisor // common
    match _terms(rest):
        case [((_Quotient(inner, int(first)),), 1), *others] if not any(f for f, _ in others):
            offset = sum(k for _, k in others)
            return whole + (inner + offset * first) // (first * divisor)
    return whole + _quotient(rest, divisor)


def _quotient(dividend: Extent, divisor: Extent) -> SymExpr:
    return SymExpr((((_Quotient(dividend, divisor),), 1),))


def exact_quotient(dividend: Extent, divisor: Extent) -> Extent | None:
    """The quotient, if long division leaves no remainder."""
    (leading, scale), quotient = _terms(divisor)[0], _normal([])
    while dividend != 0:
        factors, coefficient = _terms(dividend)[0]
        if coefficient % scale or Counter(leading) - Counter(factors):
            return None
        rest = tuple((Counter(factors) - Counter(leading)).elements())
        step = _normal([(rest, coefficient // scale)])
        quotient, dividend = quotient + step, dividend - step * divisor
    return quotient


def least(extent: Extent, ranges: Mapping[str, tuple[float, float]]) -> float:
    """A lower bound, given the least and the greatest value of each name. No name is negative."""
    bound = _interval(extent, ranges)[0]
    # Intervals forget that `n` and `n//2` move together, so each quotient gives way to its bound.
    for factors, coefficient in _terms(extent):
        match factors:
            case [_Quotient(dividend, int(divisor))] if bound < 0:
                rest = (extent - _normal([(factors, coefficient)])) * divisor
                worst = dividend - (divisor - 1) * (coefficient > 0)
                scaled = least(rest + worst * coefficient, ranges)
                return max(bound, scaled if math.isinf(scaled) else -(-scaled // divisor))
    return bound


def _interval(extent: Extent, ranges: Mapping[str, tuple[float, float]]) -> tuple[float, float]:
    low: float = 0
    high: float = 0
    for factors, coefficient in _terms(extent):
        ends: tuple[float, float] = (coefficient, coefficient)
        for factor in factors:
            own = _factor_interval(factor, ranges)
            corners = [a * b if a and b else 0 for a in ends for b in own]
            ends = min(corners), max(corners)
        low, high = low + ends[0], high + ends[1]
    return low, high


def _factor_interval(
    factor: _Factor, ranges: Mapping[str, tuple[float, float]]
) -> tuple[float, float]:
    if isinstance(factor, str):
        return ranges.get(factor, (0, math.inf))
    if isinstance(factor, _Call):
        low, high = (
            x if x == math.inf else evaluate(factor.function(int(max(x, 0))), {})
            for x in _interval(factor.argument, ranges)
        )
        return low, high
    (low, high), (smallest, _) = (_interval(x, ranges) for x in (factor.dividend, factor.divisor))
    if isinstance(factor.divisor, int):
        low, high = (x if math.isinf(x) else x // factor.divisor for x in (low, high))
        return low, high
    return (min(low, 0), max(high, 0)) if smallest >= 0 else (-math.inf, math.inf)


def within_64_bits(extent: Extent, counts: Collection[Extent]) -> Iterator[ShapeGuard]:
    """Conditions under which no step in computing it overflows, and which themselves cannot.

    `counts` are the numbers of elements of some tensors, which memory keeps small.
    """
    small = [Counter(factors) for count in counts for factors, _ in _terms(count)]
    for factors, coefficient in _terms(_upper_bound(extent)):
        is_count = any(Counter(factors) <= names for names in small)
        if factors and not (is_count and coefficient < 2**63 // _MOST_ELEMENTS):
            room: Extent = 2**63 // _MOST_TERMS // coefficient
            for name in factors:
                room //= _alone(name) + 1
            yield ShapeGuard(room, ">", 0)


def _upper_bound(extent: Extent) -> Extent:
    """A polynomial that no step in computing it exceeds, on either side of 0."""

    def of_factor(factor: _Factor) -> Extent:
        if isinstance(factor, str):
            return _alone(factor)
        if isinstance(factor, _Call):
            inner = _upper_bound(factor.argument)
            if factor.function.name == "pow":
                return inner + _alone(factor)
            return inner * max(math.ceil(factor.function.constant), 1)
        divisor = factor.divisor if isinstance(factor.divisor, SymExpr) else 0
        return _upper_bound(factor.dividend) + _upper_bound(divisor)

    return sum(abs(k) * product(map(of_factor, factors)) for factors, k in _terms(extent))


def factors_of(extent: SymExpr) -> list[SymExpr]:
    """Formulas whose product is the extent, but for a constant."""
    if len(extent.terms) == 1:
        return list(map(_alone, extent.terms[0][0]))
    common = math.gcd(*(coefficient for _, coefficient in extent.terms))
    return [SymExpr(tuple((factors, k // common) for factors, k in extent.terms))]


def cancelled(dividend: Extent, divisors: Sequence[Extent]) -> tuple[Extent, Extent]:
    """The dividend and the divisors' product, without the factors that they plainly share."""
    divisor = product(divisors)
    for factor in (x for size in divisors if isinstance(size, SymExpr) for x in factors_of(size)):
        if dividend != 0 and (quotient := exact_quotient(dividend, factor)) is not None:
            dividend, divisor = quotient, divisor // factor
    common = math.gcd(*(k for side in (dividend, divisor) for _, k in _terms(side))) or 1
    return dividend // common, divisor // common


def equal_products(first: Extent, sizes: Sequence[Extent]) -> ShapeGuard:
    """The plainest condition under which a number is the product of these sizes."""
    left, right = cancelled(first, sizes)
    step = _terms(right)[0][1]
    if step > 1 and isinstance(left, SymExpr) and right == left // step * step:
        return ShapeGuard(left % step, "==", 0)
    return ShapeGuard(left, "==", right)


def _alone(factor: _Factor) -> SymExpr:
    return SymExpr((((factor,), 1),))
