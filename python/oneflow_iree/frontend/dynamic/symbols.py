"""Dynamic sizes as the program sees them: numbers that keep their formula.

Arithmetic gives another symbol, and a comparison a guard. Neither class derives from `int` or
`float`, whose value C code could read unseen: it must ask through `__index__` or the like, and
that fixes the size.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from oneflow_iree.frontend.capture.numbers import TEXT_MARK, TracedNumber
from oneflow_iree.frontend.dynamic import ratios
from oneflow_iree.frontend.dynamic.guards import SizeLog
from oneflow_iree.frontend.dynamic.ratios import Ratio
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor, is_tracing
from oneflow_iree.ir.sizes import LARGEST_CONSTANT, Extent, Function, SymExpr, at_least_one, product
from oneflow_iree.support.errors import Error

Number: TypeAlias = "int | float | Symbol"

REPORTERS = ("logging", "warnings", "traceback", "pprint")
"""Packages that turn values into text for people."""

_READ = "Python needs its value here, as for a loop, a list or NumPy"
_ON_TENSORS = "compute it on a tensor, or keep that axis static"
_LARGEST_POWER = 8
_LARGEST_EXPONENT = 700
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ARITHMETIC = ("add", "sub", "mul", "floordiv", "mod")
_BITWISE = ("and", "or", "xor")
_ROUNDED_EXACTLY = ("float", "add", "sub", "mul", "truediv", "sqrt")
_UFUNCS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "power": pow,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "negative": operator.neg,
    "absolute": abs,
    "square": lambda x: x * x,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "maximum": lambda *pair: extreme(max, _promoted(pair)),
    "minimum": lambda *pair: extreme(min, _promoted(pair)),
    "floor": lambda x: as_float(math.floor(x)),
    "ceil": lambda x: as_float(math.ceil(x)),
    "rint": lambda x: as_float(round(x)),
}
REAL_FUNCTIONS = ("sqrt", "log", "log2", "log10", "exp", "sin", "cos", "tanh")


class Symbol:
    __slots__ = ("hint", "log")
    log: SizeLog
    hint: Any

    def _is_watched(self) -> bool:
        caller = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
        return self.log.is_open and not self.log.is_lenient and caller not in REPORTERS

    def fixed(self, reason: str) -> Any:
        """The hint, which a guard then holds the symbol to."""
        raise NotImplementedError

    def __float__(self) -> float:
        return float(self.fixed(_READ) if self._is_watched() else self.hint)

    def __int__(self) -> int:
        return int(self.fixed(_READ) if self._is_watched() else self.hint)

    def __hash__(self) -> int:
        return hash(self.fixed(_READ) if self._is_watched() else self.hint)

    def __bool__(self) -> bool:
        return bool(_binary("ne", self, 0))

    def __repr__(self) -> str:
        return format(self)

    def __format__(self, specification: str) -> str:
        return format(self.hint, specification) + TEXT_MARK * self.log.is_open

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return type(self.hint), (self.fixed(_READ),)

    def __deepcopy__(self, _: object = None) -> Symbol:
        return self

    def __getattr__(self, name: str) -> Any:
        """The rest of what a number has, such as `bit_count`."""
        if name.startswith("_") or not hasattr(self.hint, name):
            raise AttributeError(f"'{type(self.hint).__name__}' object has no attribute '{name}'")
        return getattr(self.fixed(f"'{name}' needs its value"), name)

    def as_tensor(self) -> Any:
        flow = import_oneflow()
        dtype = flow.int64 if isinstance(self, int) else flow.float64
        return flow._C.constant((), 0, dtype=dtype) + self

    def item(self) -> Symbol:
        """For one that came through NumPy."""
        return self

    def astype(self, dtype: Any) -> Any:
        if np.dtype(dtype) not in (np.int64, np.float64):
            return np.asarray(self.fixed(_READ)).astype(dtype)[()]
        return as_float(self) if np.dtype(dtype).kind == "f" else math.trunc(cast(Any, self))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__.removeprefix("true_")
        if method == "__call__" and not options and all(map(_is_number, inputs)):
            if name in _UFUNCS:
                return _UFUNCS[name](*map(_as_python, inputs))
            if name in REAL_FUNCTIONS:
                return real_function(name, self)
        if method == "reduce" and name in _UFUNCS and len(inputs) == 1:
            return self
        fixed = (x.fixed(_READ) if isinstance(x, Symbol) else x for x in inputs)
        return getattr(ufunc, method)(*fixed, **options)

    def __neg__(self) -> Any:
        return _binary("mul", self, -1)

    def __abs__(self) -> Any:
        return self if _binary("ge", self, 0) else -self

    def __divmod__(self, other: Any) -> Any:
        return _binary("floordiv", self, other), _binary("mod", self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return _binary("floordiv", other, self), _binary("mod", other, self)

    __copy__ = __pos__ = __deepcopy__


class SymbolicInt(Symbol):
    __slots__ = ("formula",)

    def __init__(self, log: SizeLog, formula: SymExpr) -> None:
        self.log, self.formula, self.hint = log, formula, log.hint(formula)

    __class__ = property(lambda _: int)

    def fixed(self, reason: str) -> int:
        return self.log.fix(self.formula, reason)

    def __index__(self) -> int:
        return int(self.fixed(_READ) if self._is_watched() else self.hint)

    def bit_length(self) -> Any:
        return symbol(self.log, Function("bit_length")(extent_of(abs(self))))

    def __invert__(self) -> Any:
        return _binary("sub", -1, self)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.fixed(_READ), digits) if digits and digits < 0 else self

    __floor__ = __ceil__ = __trunc__ = Symbol.__deepcopy__


class SymbolicFloat(Symbol):
    """The tree of operations by which Python computes it, and the fraction that it stands for."""

    __slots__ = ("operands", "operation", "ratio")

    def __init__(
        self, operation: str, operands: tuple[Number, ...], hint: float, ratio: Ratio | None = None
    ) -> None:
        self.log = next(x.log for x in operands if isinstance(x, Symbol))
        self.operation, self.operands, self.hint, self.ratio = operation, operands, hint, ratio

    __class__ = property(lambda _: float)

    def fixed(self, reason: str) -> float:
        for operand in self.operands:
            if isinstance(operand, Symbol):
                operand.fixed(reason)
        return float(self.hint)

    def is_integer(self) -> bool:
        return bool(math.floor(self) == math.ceil(self))

    def __floor__(self) -> Any:
        return self._rounded(math.floor)

    def __ceil__(self) -> Any:
        return self._rounded(math.ceil)

    def __trunc__(self) -> Any:
        if self.ratio is None:
            return self._rounded(math.trunc)
        return self._rounded(math.ceil if ratios.is_negative(self.log, self.ratio) else math.floor)

    def __round__(self, digits: int | None = None) -> Any:
        if digits is not None:
            return round(self.fixed(f"it is rounded to {digits} digits"), digits)
        return self._rounded(round)

    def _rounded(self, function: ratios.Rounding) -> Any:
        if self.log.is_open and (whole := self._formula(function)) is not None:
            return symbol(self.log, whole)
        if self.log.is_open and is_tracing() and self._is_rounded_exactly and self.hint >= 0:
            number: Any = function(cast(float, TracedNumber(self.as_tensor())))
            return number.as_size(function(self.hint))
        return function(self.fixed(f"it rounds a float that has no formula; {_ON_TENSORS}"))

    def _formula(self, function: ratios.Rounding) -> Extent | None:
        log, ratio, whole = self.log, self.ratio, None
        if ratio and ratios.has_safe_ties(log, ratio, function):
            return ratios.rounded(log, ratio, function)
        own, *others = sorted(self.operands, key=lambda x: not isinstance(x, Symbol))
        constant = next((float(x) for x in others if not isinstance(x, Symbol)), None)
        if inner := _ratio_of(own):
            is_root = self.operation == "pow" and own is self.operands[0] and constant == 0.5
            if self.operation == "mul" and constant:
                whole = ratios.rounded_product(log, inner, constant, function)
            elif self.operation == "sqrt" or is_root:
                whole = ratios.rounded_root(log, inner, function)
            elif self.operation == "log2":
                whole = ratios.rounded_log2(log, inner, function)
        return ratios.rounded(log, ratio, function) if ratio and whole is None else whole

    @property
    def _is_rounded_exactly(self) -> bool:
        """Whether ops on tensors give the very float that Python does."""
        inner = (x for x in self.operands if isinstance(x, SymbolicFloat))
        return self.operation in _ROUNDED_EXACTLY and all(x._is_rounded_exactly for x in inner)


class Shape(tuple[Any, ...]):
    """A `flow.Size` that holds symbols."""

    __class__ = property(lambda _: import_oneflow().Size)

    def __getitem__(self, key: Any) -> Any:
        found = tuple.__getitem__(self, key)
        return shape_of(found) if isinstance(key, slice) else found

    def __add__(self, other: Any) -> Any:
        return shape_of((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __repr__(self) -> str:
        return f"oneflow.Size({list(self)})"

    def numel(self) -> Any:
        return math.prod(self)


def shape_of(sizes: Iterable[Any] = ()) -> Any:
    sizes = tuple(x.as_size() if type(x) is TracedNumber else x for x in sizes)
    is_dynamic = any(isinstance(size, Symbol) for size in sizes)
    return Shape(sizes) if is_dynamic else import_oneflow().Size(sizes)


def symbol(log: SizeLog, extent: Extent) -> Any:
    return SymbolicInt(log, extent) if isinstance(extent, SymExpr) else extent


def extent_of(number: Any) -> Extent:
    if isinstance(number, SymbolicInt):
        return number.formula if number.log.is_open else int(number.hint)
    return operator.index(number)


def hint_of(number: Any) -> Any:
    return number.hint if isinstance(number, Symbol) else number


def as_float(number: Any) -> Any:
    if isinstance(number, SymbolicInt):
        return SymbolicFloat("float", (number,), float(number.hint), Ratio(number.formula))
    return number if isinstance(number, Symbol) else float(number)


def share_of_each(count: SymbolicInt) -> SymbolicFloat:
    """The `1 / count` of a mean. That of no elements is their sum, 0."""
    divisor = symbol(count.log, at_least_one(count.formula))
    return SymbolicFloat("truediv", (1, divisor), 1 / divisor.hint)


def extreme(function: Callable[..., Any], numbers: Iterable[Any]) -> Any:
    """`min` or `max`. Its guards take in the ties, at which either side gives the same."""
    numbers = list(numbers)
    log = next((x.log for x in numbers if isinstance(x, Symbol) and x.log.is_open), None)
    if log is None or any(type(hint_of(x)) is not int for x in numbers):
        return function(numbers)
    # A symbol wins a tie with a constant, which leaves it room.
    best, *others = sorted(map(extent_of, numbers), key=lambda x: isinstance(x, int))
    for other in others:
        low, high = (best, other) if function is min else (other, best)
        reason = f"it takes the {function.__name__} of the two"
        best = best if log.is_at_most(low, high, reason, is_branch=True) else other
    return symbol(log, best)


def real_function(name: str, x: Symbol) -> Any:
    """One of `REAL_FUNCTIONS`."""
    if x.log.is_open and name in ("sqrt", "log", "log2", "log10"):
        _require_positive(x, or_zero=name == "sqrt")
    if x.log.is_open and name == "exp" and _ratio_of(x):
        _binary("le", x, _LARGEST_EXPONENT)
    hint = getattr(math, name)(x.hint)
    return SymbolicFloat(name, (x,), hint) if x.log.is_open else hint


def _promoted(numbers: Sequence[Any]) -> Iterable[Any]:
    return map(as_float, numbers) if any(isinstance(x, float) for x in numbers) else numbers


def _is_number(x: object) -> bool:
    return type(x) in (int, bool, float, np.int64, np.float64, SymbolicInt, SymbolicFloat)


def _as_python(number: Any) -> Any:
    if isinstance(number, Symbol):
        return number if number.log.is_open else number.hint
    return number.item() if isinstance(number, np.generic) else number


def _binary(name: str, left: Any, right: Any) -> Any:
    function = getattr(operator, f"__{name}__")
    if not (_is_number(left) and _is_number(right)):
        other = right if isinstance(left, Symbol) else left
        if (
            is_oneflow_tensor(other)
            or type(other) is TracedNumber
            or not hasattr(other, "__float__")
        ):
            return NotImplemented
        return function(*(x.fixed(_READ) if isinstance(x, Symbol) else x for x in (left, right)))
    left, right = _as_python(left), _as_python(right)
    log = next((x.log for x in (left, right) if isinstance(x, Symbol)), None)
    if log is None:
        return function(left, right)
    if name in ("truediv", "floordiv", "mod"):
        _require_nonzero(right)
    hint = function(hint_of(left), hint_of(right))
    try:
        if isinstance(left, int) and isinstance(right, int) and not isinstance(hint, float):
            found = _on_integers(log, name, extent_of(left), extent_of(right))
        else:
            found = _on_floats(log, name, left, right, hint)
    except Error as error:
        log.refuse(str(error))
    if found is None:
        reason = f"this arithmetic on it has no formula; {_ON_TENSORS}"
        return function(*(x.fixed(reason) if isinstance(x, Symbol) else x for x in (left, right)))
    return found


def _on_integers(log: SizeLog, name: str, left: Extent, right: Extent) -> Any:
    if name in _COMPARISONS:
        return log.branch(left, _COMPARISONS[name], right)
    if name in _ARITHMETIC:
        return symbol(log, getattr(operator, name)(left, right))
    if name in _BITWISE and isinstance(left, int):
        left, right = right, left
    if not isinstance(right, int):
        return _with_dynamic_exponent(log, name, left, right)
    if name == "pow" and right > _LARGEST_POWER:
        return None
    if name in _BITWISE:
        both = _masked(left, right)
        return symbol(log, both if name == "and" else left + right - both * (1 + (name == "xor")))
    if name == "pow":
        return symbol(log, product([left] * right))
    return symbol(log, left * 2**right if name == "lshift" else left // 2**right)


def _with_dynamic_exponent(log: SizeLog, name: str, left: Extent, exponent: SymExpr) -> Any:
    base = left if name == "pow" else 2
    if (
        name in _BITWISE
        or not isinstance(base, int)
        or not (base == -1 or 2 <= base < LARGEST_CONSTANT)
    ):
        return None
    reason = "a negative exponent gives no integer"
    log.choose(exponent, ">=", 0, reason, is_choice=name == "pow")
    if base == -1:
        return symbol(log, 1 - exponent % 2 * 2)
    function = Function("pow", base)
    log.require(exponent, "<=", function.largest_exponent, "its power is too large for 64 bits")
    power = function(exponent)
    return symbol(log, {"pow": power, "lshift": left * power, "rshift": left // power}[name])


def integer_root(number: SymbolicInt) -> Any:
    """`math.isqrt`."""
    _require_positive(number, or_zero=True)
    math.isqrt(number.hint)  # It raises Python's own error.
    return symbol(number.log, Function("isqrt")(extent_of(number)))


def _masked(extent: Extent, mask: int) -> Extent:
    if mask < 0:
        return extent - _masked(extent, ~mask)
    total: Extent = 0
    while mask:
        low = mask & -mask
        high = (mask + low) & ~mask & -(mask + low)  # Just past this run of ones.
        total, mask = total + extent % high - extent % low, mask & -high
    return total


def _ratio_of(number: Any) -> Ratio | None:
    if isinstance(number, SymbolicFloat):
        return number.ratio
    return Ratio(extent_of(number)) if isinstance(number, int) else Ratio.of(number)


def _on_floats(log: SizeLog, name: str, left: Any, right: Any, hint: Any) -> Any:
    first, second = _ratio_of(left), _ratio_of(right)
    if name in _COMPARISONS:
        return ratios.compare(log, first, _COMPARISONS[name], second) if first and second else None
    if name == "pow":
        return _power(left, right, hint)
    if name in ("floordiv", "mod"):
        if not (first and second and first.is_exact and second.is_exact):
            return None
        top, bottom = first.numerator * second.denominator, first.denominator * second.numerator
        whole = as_float(symbol(log, top // bottom))
        return whole if name == "floordiv" else left - whole * right
    ratio = None
    if first and second and name == "truediv":
        ratio = (-first).over(-second) if ratios.is_negative(log, second) else first.over(second)
    elif first and second:
        ratio = (
            first.times(second)
            if name == "mul"
            else first.plus(-second if name == "sub" else second)
        )
    if ratio and isinstance(ratio.numerator, int) and isinstance(ratio.denominator, int):
        ratio = None  # It would pass for a constant, whose error is known.
    return SymbolicFloat(name, (left, right), hint, ratio)


def _power(base: Any, exponent: Any, hint: Any) -> Any:
    if not isinstance(hint, float):
        return None
    if isinstance(exponent, SymbolicInt) and isinstance(base, int):
        exponent.log.choose(exponent.formula, "<", 0, "any other exponent gives an integer")
    if isinstance(exponent, Symbol) or not float(exponent).is_integer():
        _require_positive(base, or_zero=not isinstance(exponent, Symbol) and exponent > 0)
    elif exponent < 0:
        _require_nonzero(base)
    if not isinstance(base, Symbol) and base > 1 and _ratio_of(exponent):
        _binary("le", exponent, int(_LARGEST_EXPONENT / math.log(base)))
    return SymbolicFloat("pow", (base, exponent), hint)


def _require_nonzero(number: Any) -> None:
    if not isinstance(number, Symbol):
        return
    ratio = _ratio_of(number)
    if ratio and not ratio.is_sum:
        number.log.choose(ratio.numerator, "!=", 0, "it would divide by zero", is_choice=False)
    else:
        _require_positive(number, or_zero=False)


def _require_positive(number: Any, or_zero: bool) -> None:
    """Guard the domain of a function, outside which Python raises an error."""
    if not isinstance(number, Symbol):
        return
    reason = "Python's arithmetic fails otherwise"
    if ratio := _ratio_of(number):
        relation = ">=" if or_zero and not ratio.is_sum else ">"
        number.log.choose(ratio.numerator, relation, 0, reason, is_choice=False)
        return
    assert isinstance(number, SymbolicFloat)
    name, operands = number.operation, number.operands
    if name.startswith("log"):
        _binary("ge" if or_zero else "gt", operands[0], 1)
    elif name in ("sqrt", "pow"):
        _require_positive(operands[0], or_zero)
    elif name in ("add", "mul", "truediv") and all(hint_of(x) >= 0 for x in operands):
        has_constant = name == "add" and any(not isinstance(x, Symbol) and x for x in operands)
        for operand in operands:
            _require_positive(operand, or_zero or has_constant)
    elif name != "exp":
        number.fixed(f"its sign cannot be told; {_ON_TENSORS}")


def _define_operators() -> None:
    def method(name: str, is_reflected: bool) -> Callable[[Symbol, Any], Any]:
        if is_reflected:
            return lambda own, other: _binary(name, other, own)
        return lambda own, other: _binary(name, own, other)

    for name in _COMPARISONS:
        setattr(Symbol, f"__{name}__", method(name, False))
    for name in (*_ARITHMETIC, "truediv", "pow", *_BITWISE, "lshift", "rshift"):
        setattr(Symbol, f"__{name}__", method(name, False))
        setattr(Symbol, f"__r{name}__", method(name, True))


_define_operators()
