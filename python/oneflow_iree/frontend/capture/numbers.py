"""What `.item()` gives in a trace: a number whose value is a tensor's, and so is not known yet.

Its arithmetic is recorded as ops in 64 bits, as Python's is. A comparison is a branch on a tensor.
"""

from __future__ import annotations

import dis
import math
import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from oneflow_iree.frontend.capture.autograd import detached, follows_gradients
from oneflow_iree.frontend.capture.call import current_call
from oneflow_iree.frontend.frames import function_being_called, replace_result
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor, is_tracing
from oneflow_iree.support.errors import Error

UNKNOWN_VALUE = (
    "data-dependent value: Python reads a tensor's value, which is not known while tracing; use "
    ".item() as a number in OneFlow's functions, flow.where or ofi.cond, or do it outside the model"
)

MOST_LISTED = 64
"""The elements of a tensor that `tolist()` gives as numbers."""
TEXT = "<a tensor's value>"
"""What such a number prints as."""
TEXT_MARK = "<dynamic>"
"""Follows a size in a string, so that the string can be printed, but not taken apart."""
USUAL_SIZE = 2
"""The first hint for a number that is used as a size."""

_LARGEST_POWER = 8
_EXACT_FLOATS = 2.0**53
"""Each integer below it is a float64."""


class TracedNumber:
    """It does not derive from `int` or `float`, whose value C code could read unseen."""

    __slots__ = ("_given", "tensor")
    __array_ufunc__ = None

    def __init__(self, tensor: Any, given: Any = None) -> None:
        self.tensor, self._given = tensor, given

    __class__ = property(lambda self: float if self.tensor.is_floating_point() else int)

    def as_tensor(self) -> Any:
        """For a result. A check then knows how many digits to expect."""
        return self.tensor if self._given is None else self._given

    def as_size(self, usual: int = USUAL_SIZE) -> Any:
        if self.tensor.is_floating_point():
            raise TypeError("'float' object cannot be interpreted as an integer")
        return current_call().size_from(self.tensor, usual)

    def __index__(self) -> int:
        if _is_formatting(sys._getframe(1)):
            return 0
        return operator.index(self.as_size()) if is_tracing() else _refuse()

    def __bool__(self) -> bool:
        return current_call().decide(self.tensor)

    def __float__(self) -> float:
        return float(converted_in(sys._getframe(1), self))

    def __int__(self) -> int:
        return converted_in(sys._getframe(1), self)

    def __hash__(self) -> int:
        raise Error(UNKNOWN_VALUE)

    def __format__(self, specification: str = "") -> str:
        return TEXT

    __repr__ = __format__

    def __deepcopy__(self, _: object = None) -> TracedNumber:
        return self

    __copy__ = __pos__ = __deepcopy__

    def __neg__(self) -> TracedNumber:
        negated: TracedNumber = _binary("mul", self, -1)
        return negated

    def __abs__(self) -> TracedNumber:
        x = self.tensor
        return TracedNumber(x.abs() if x.is_floating_point() else x.maximum((-self).tensor))

    def __floor__(self) -> TracedNumber:
        return _whole(self, import_oneflow().floor)

    def __ceil__(self) -> TracedNumber:
        return _whole(self, import_oneflow().ceil)

    def __trunc__(self) -> TracedNumber:
        return _whole(self, lambda x: x)

    def __round__(self, digits: int | None = None) -> TracedNumber:
        return _whole(self, _to_even) if digits is None else _refuse()

    def __divmod__(self, other: Any) -> Any:
        return _binary("floordiv", self, other), _binary("mod", self, other)


def item(tensor: Any) -> Any:
    flow, call = import_oneflow(), current_call()
    if (found := call.type_of(tensor)).size != 1 or not found.is_static:
        raise Error(f"only a tensor with one element can be a number, but this one is {found}")
    if tensor.dtype == flow.bool:
        return call.decide(tensor)
    call.add_op("read_value", (), ())
    dtype = flow.float64 if tensor.is_floating_point() else flow.int64
    # A copy, since a later write to the tensor must not change the number.
    given = _as_number(tensor).clone()
    return TracedNumber(given.to(dtype), given)


def _as_number(tensor: Any) -> Any:
    """Without axes. Like Python's numbers, it passes no gradient back."""
    tensor = detached(tensor) if follows_gradients() and tensor.is_floating_point() else tensor
    return tensor.reshape(()) if tensor.ndim else tensor


def is_unknown(value: object) -> bool:
    """Whether it is a number, or a tensor, whose value only a call can tell."""
    if type(value) is TracedNumber:
        return True
    tensor: Any = value
    return is_oneflow_tensor(value) and (tensor.is_lazy or current_call().is_state(tensor))


def is_constant(value: object) -> bool:
    """Whether it is a plain number. Where symbols are followed, `type()` takes them for one."""
    return type(value) in (int, float)


def holds_unknown(value: object) -> bool:
    """Long lists hold data, and are not searched."""
    if isinstance(value, tuple | list):
        return len(value) <= MOST_LISTED and any(map(holds_unknown, value))
    return is_unknown(value)


def converted(function: Any, value: Any) -> Any:
    """`function(value)`, for one of `CONVERSIONS` and a value that `is_unknown`."""
    number = value if type(value) is TracedNumber else item(value)
    return CONVERSIONS[function](number) if type(number) is TracedNumber else function(number)


def converted_in(frame: FrameType, value: Any) -> int:
    """For `__float__` and `__int__`, which must give a real number. The program gets another."""
    if type(value) is TracedNumber and _is_formatting(frame):
        return 0
    function = function_being_called(frame) if is_tracing() else None
    if not any(function is known for known in CONVERSIONS):
        _refuse()
    replace_result(frame, converted(function, value))
    return 1


def _is_formatting(frame: FrameType) -> bool:
    """As in `"%.3f" % loss`. A trace with symbols marks that text, so that nothing can read it."""
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("BINARY_MODULO", "INPLACE_MODULO")


def _refuse() -> NoReturn:
    raise Error(UNKNOWN_VALUE)


def _is_finite(x: Any) -> Any:
    return x.abs() < math.inf


def _floats(number: TracedNumber) -> Any:
    return number.tensor.to(import_oneflow().float64)


def _whole(number: TracedNumber, rounding: Callable[[Any], Any]) -> TracedNumber:
    if not (x := number.tensor).is_floating_point():
        return number
    current_call().require(x.abs() < 2.0**63, "the program makes an integer of a float too large")
    return TracedNumber(rounding(x).to(import_oneflow().int64))


def _to_even(x: Any) -> Any:
    flow = import_oneflow()
    down = flow.floor(x)
    is_up = (x - down > 0.5) | ((x - down == 0.5) & (flow.fmod(down, 2) != 0))
    return down + is_up.to(x.dtype)


def _real(name: str, is_outside: Callable[[Any], Any] | None = None) -> Callable[[Any], Any]:
    def function(number: TracedNumber) -> TracedNumber:
        x = _floats(number)
        if is_outside:
            current_call().require(
                ~is_outside(x), f"math.{name} is given a number outside its domain"
            )
        return TracedNumber(getattr(import_oneflow(), name)(x))

    return function


CONVERSIONS: dict[Any, Callable[[TracedNumber], Any]] = {
    float: lambda x: TracedNumber(_floats(x)),
    int: math.trunc,
    math.sqrt: _real("sqrt", lambda x: x < 0),
    math.exp: _real("exp", lambda x: _is_finite(x) & (x > math.log(sys.float_info.max))),
    math.log: _real("log", lambda x: x <= 0),
    math.log2: _real("log2", lambda x: x <= 0),
    math.log10: _real("log10", lambda x: x <= 0),
    math.sin: _real("sin", lambda x: x.isinf()),
    math.cos: _real("cos", lambda x: x.isinf()),
    math.tanh: _real("tanh"),
    math.isnan: lambda x: bool(_floats(x).isnan()),
    math.isinf: lambda x: bool(_floats(x).isinf()),
    math.isfinite: lambda x: bool(_is_finite(_floats(x))),
}
"""Python's own functions that are followed, though they ask for a real number."""


def _as_python(number: Any) -> Any:
    return number.item() if isinstance(number, np.generic) else number


def _binary(name: str, left: Any, right: Any) -> Any:
    left, right = _as_python(left), _as_python(right)
    if not (isinstance(left, int | float) and isinstance(right, int | float)):
        return NotImplemented
    flow, call = import_oneflow(), current_call()
    if name == "pow":
        return _power(left, right)
    is_whole = isinstance(left, int) and isinstance(right, int) and name != "truediv"
    a, b = (scalar_tensor(x, flow.int64 if is_whole else flow.float64) for x in (left, right))
    if name in ("truediv", "floordiv", "mod") and (type(right) not in (int, float) or right == 0):
        call.require(b != 0, "the program divides a number by zero")
        b = flow.where(b == 0, flow.ones_like(b), b)  # IREE may divide before it checks.
    if name in ("floordiv", "mod"):
        rest = flow.fmod(a, b)
        is_over = (rest != 0) & ((rest < 0) != (b < 0))
        if name == "mod":
            return TracedNumber(flow.where(is_over, rest + b, rest))
        whole = _exact_quotient(a - rest, b) if is_whole else _to_even((a - rest) / b)
        result, estimate = whole - is_over.to(a.dtype), operator.truediv
    else:
        result = (estimate := getattr(operator, name))(a, b)
    if result.dtype == flow.bool:
        if not (is_whole or any(is_constant(x) and abs(x) < _EXACT_FLOATS for x in (left, right))):
            _check_unrounded(left, right, a, b)
        return call.decide(result)
    if is_whole:  # Python's integers never wrap around, which moves a result by 2 ** 64 or more.
        error = estimate(a.float(), b.float()) - result.float()
        call.require(error.abs() < 2.0**62, "the program computes an integer beyond 64 bits")
    return TracedNumber(result)


def _exact_quotient(a: Any, b: Any) -> Any:
    """`floor_divide` rounds its result as a float64, so a second one mends the last bits."""
    rough = import_oneflow().floor_divide(a, b)
    return rough + import_oneflow().floor_divide(a - rough * b, b)


def _check_unrounded(left: Any, right: Any, a: Any, b: Any) -> None:
    """Python compares an integer with a float exactly. `a` and `b` are both floats."""
    if isinstance(left, int) or isinstance(right, int):
        is_sure = (a != b) | (a.abs() < _EXACT_FLOATS)
        current_call().require(is_sure, "the program compares a float with an integer past 2**53")


def _power(base: Any, exponent: Any) -> Any:
    flow = import_oneflow()
    if isinstance(base, int) and isinstance(exponent, int):
        if type(exponent) is not int or not 0 <= exponent <= _LARGEST_POWER:
            _refuse()  # Its sign would decide the result's type.
        return math.prod([base] * exponent)
    a, b = (scalar_tensor(x, flow.float64) for x in (base, exponent))
    result = flow.pow(a, b)
    is_lost = _is_finite(a) & _is_finite(b) & ~_is_finite(result)
    current_call().require(~is_lost, "the program takes a power that is not a finite real number")
    return TracedNumber(result)


def scalar_tensor(number: Any, dtype: Any) -> Any:
    """Any kind of number, or a tensor with one element, as a tensor without axes."""
    if is_oneflow_tensor(number):
        return _as_number(number).to(dtype)
    if type(number) is TracedNumber:
        return number.tensor.to(dtype)
    if hasattr(number, "as_tensor"):  # A dynamic size.
        return number.as_tensor().to(dtype)
    return import_oneflow()._C.constant((), _as_python(number) + 0, dtype=dtype)


def _define_operators() -> None:
    def method(name: str, is_reflected: bool) -> Callable[[TracedNumber, Any], Any]:
        if is_reflected:
            return lambda own, other: _binary(name, other, own)
        return lambda own, other: _binary(name, own, other)

    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        setattr(TracedNumber, f"__{name}__", method(name, False))
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
        setattr(TracedNumber, f"__{name}__", method(name, False))
        setattr(TracedNumber, f"__r{name}__", method(name, True))


_define_operators()
