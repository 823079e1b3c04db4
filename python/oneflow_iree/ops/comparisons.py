"""Comparisons, logic, and tests of one element."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import zeros_like
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.types import BOOL, INT64, DType
from oneflow_iree.lowering.builder.functions import is_finite
from oneflow_iree.lowering.builder.generic import elementwise, rounded_to, with_number
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum
from oneflow_iree.lowering.builder.tensors import Tensor
from oneflow_iree.lowering.registry import Context, lowers, lowers_elementwise
from oneflow_iree.ops.arithmetic import SCALAR_OPERAND, scalar_operand

_PREDICATE = Trait.ELEMENTWISE | Trait.PREDICATE

define(
    "broadcast_isclose_eq_nan broadcast_isclose_neq_nan",
    "x y -> z",
    _PREDICATE,
    ignored="equal_nan",
    atol=1e-8,
    rtol=1e-5,
)
define("logical_not", "x -> y", _PREDICATE)
define("isnan isinf isfinite", "in -> out", _PREDICATE)
define("not_equal_zero", "x -> y", Trait.ELEMENTWISE)


def _register(on_tensors: str, on_number: str, test: Callable[[Scalar, Scalar], Scalar]) -> None:
    define(on_tensors, "x y -> z", _PREDICATE)
    define(on_number, "in -> out", _PREDICATE, **SCALAR_OPERAND)
    lowers_elementwise(on_tensors)(test)

    @lowers(on_number)
    def against_number(x: Tensor, *, context: Context) -> Tensor:
        return with_number(test, x, scalar_operand(context.attributes))


_RELATIONS: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "equal": Scalar.equals,
    "not_equal": Scalar.differs_from,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
RELATION_NAMES = tuple(_RELATIONS)
_CONNECTIVES: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "and": lambda x, y: x.to(BOOL) & y.to(BOOL),
    "or": lambda x, y: x.to(BOOL) | y.to(BOOL),
    "xor": lambda x, y: x.to(BOOL) ^ y.to(BOOL),
}
for name, relation in _RELATIONS.items():
    _register(f"broadcast_{name}", f"scalar_logical_{name}", relation)
for name, connective in _CONNECTIVES.items():
    _register(f"broadcast_logical_{name}", f"scalar_logical_{name}", connective)

lowers_elementwise("isnan")(Scalar.is_nan)


@lowers_elementwise("isinf")
def isinf(x: Scalar) -> Scalar:
    return abs(x).equals(math.inf) if x.is_float else x.differs_from(x)


@lowers_elementwise("isfinite")
def isfinite(x: Scalar) -> Scalar:
    return is_finite(x) if x.is_float else x.equals(x)


@lowers_elementwise("logical_not")
def logical_not(x: Scalar) -> Scalar:
    return x.equals(0)


@lowers_elementwise("not_equal_zero")
def not_equal_zero(x: Scalar) -> Scalar:
    return x.differs_from(0).to(x.dtype)


gradient("not_equal_zero")(lambda g, x: zeros_like(x))


@lowers("broadcast_isclose_neq_nan")
def isclose(x: Tensor, y: Tensor, *, atol: float, rtol: float) -> Tensor:
    return elementwise(lambda a, b: _is_close(a, b, x.dtype, atol, rtol), x, y)


@lowers("broadcast_isclose_eq_nan")
def isclose_or_both_nan(x: Tensor, y: Tensor, *, atol: float, rtol: float) -> Tensor:
    def test(a: Scalar, b: Scalar) -> Scalar:
        return _is_close(a, b, x.dtype, atol, rtol) | (a.is_nan() & b.is_nan())

    return elementwise(test, x, y)


def _is_close(x: Scalar, y: Scalar, dtype: DType, atol: float, rtol: float) -> Scalar:
    """Eager converts the tolerances to the dtype, so for integers they lose their fractions."""
    if dtype.kind in "iu":
        return _are_close_integers(x.to(INT64), y.to(INT64), atol, rtol)
    atol, rtol = rounded_to(atol, dtype), rounded_to(rtol, dtype)
    if dtype == BOOL:
        return x.equals(y) | atol | (y & rtol)

    def stored(value: Scalar) -> Scalar:
        return value.to(dtype).to(value.dtype)

    distance = stored(abs(x - y))
    return x.equals(y) | (is_finite(distance) & (distance <= stored(atol + abs(stored(y * rtol)))))


def _are_close_integers(x: Scalar, y: Scalar, atol: float, rtol: float) -> Scalar:
    distance = maximum(x, y) - minimum(x, y)
    has_overflowed = distance < 0
    return x.equals(y) | (~has_overflowed & (distance <= atol + abs(y * rtol)))
