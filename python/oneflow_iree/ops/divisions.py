"""Quotients and remainders. On integers they all truncate toward zero, as eager's do."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.types import BOOL, FLOAT32, FLOAT64, INT64, UINT8
from oneflow_iree.lowering.builder import floats
from oneflow_iree.lowering.builder.generic import elementwise, rounded_to, with_number
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.builder.processor import works_around
from oneflow_iree.lowering.builder.scalars import Scalar, select
from oneflow_iree.lowering.builder.tensors import Tensor
from oneflow_iree.lowering.registry import Context, lowers, lowers_elementwise
from oneflow_iree.ops.arithmetic import SCALAR_OPERAND, immediate, scalar_operand
from oneflow_iree.support.errors import Error

Division: TypeAlias = Callable[[Scalar, Scalar], Scalar]

_BY_ZERO = "integer division by zero"

define("broadcast_fmod floordiv truncdiv", "x y -> z", Trait.ELEMENTWISE)
define("xdivy", "x y -> z", Trait.ELEMENTWISE | Trait.FLOAT)
define(
    "scalar_fmod scalar_floordiv scalar_truncdiv",
    "in -> out",
    Trait.ELEMENTWISE,
    **SCALAR_OPERAND,
)
define("reciprocal reciprocal_no_nan", "x -> y", Trait.ELEMENTWISE | Trait.FLOAT)


@lowers("div")
def divide(x: Tensor, y: Tensor, *, context: Context) -> Tensor:
    number = immediate(context)
    return _by_tensor(_quotient, x, y) if number is None else _by_number(_quotient, x, number)


@lowers("floordiv")
def floor_divide(x: Tensor, y: Tensor) -> Tensor:
    return _by_tensor(lambda a, b: _through_float64(_floored_quotient(a, b)), x, y)


@lowers("truncdiv")
def truncating_divide(x: Tensor, y: Tensor) -> Tensor:
    return _by_tensor(lambda a, b: _through_float64(_truncated_quotient(a, b)), x, y)


@lowers("broadcast_fmod")
def fmod(x: Tensor, y: Tensor) -> Tensor:
    return _by_tensor(_remainder, x, y)


@lowers("scalar_floordiv")
def scalar_floor_divide(x: Tensor, *, context: Context) -> Tensor:
    return _by_number(_floored_quotient, x, scalar_operand(context.attributes))


@lowers("scalar_truncdiv")
def scalar_truncating_divide(x: Tensor, *, context: Context) -> Tensor:
    return _by_number(_truncated_quotient, x, scalar_operand(context.attributes))


@lowers("scalar_fmod")
def scalar_fmod(x: Tensor, *, context: Context) -> Tensor:
    return _by_number(_remainder, x, scalar_operand(context.attributes))


@lowers_elementwise("xdivy")
def divide_unless_zero(x: Scalar, y: Scalar) -> Scalar:
    return select(x.equals(0), 0, x / y)


@lowers_elementwise("reciprocal")
def reciprocal(x: Scalar) -> Scalar:
    return 1 / x


@lowers_elementwise("reciprocal_no_nan")
def reciprocal_unless_zero(x: Scalar) -> Scalar:
    return select(x.equals(0), 0, reciprocal(x))


def _by_tensor(division: Division, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        require_all(lambda divisor: divisor.differs_from(0), y, problem=_BY_ZERO)
    return elementwise(division, x, y)


def _by_number(division: Division, x: Tensor, divisor: float) -> Tensor:
    if x.dtype.kind != "f" and rounded_to(divisor, x.dtype) == 0:
        raise Error(f"is an {_BY_ZERO}")
    return with_number(division, x, divisor)


def _quotient(x: Scalar, y: Scalar) -> Scalar:
    if x.is_float:
        return x / y
    if x.dtype == UINT8 and works_around("byte-division"):
        # The half keeps a rough division from falling short of a whole quotient.
        return ((x.to(FLOAT32) + 0.5) / _harmless(y).to(FLOAT32)).to(UINT8)
    quotient = x / _harmless(y)
    return select(y.equals(-1), -x, quotient) if x.dtype.kind == "i" else quotient


def _floored_quotient(x: Scalar, y: Scalar) -> Scalar:
    return floats.exact("floor", x / y) if x.is_float else _quotient(x, y)


def _truncated_quotient(x: Scalar, y: Scalar) -> Scalar:
    return floats.exact("trunc", x / y) if x.is_float else _quotient(x, y)


def _remainder(x: Scalar, y: Scalar) -> Scalar:
    if x.dtype == BOOL:
        return _remainder(x.to(UINT8), y.to(UINT8)).to(BOOL)
    if x.dtype == UINT8 and works_around("byte-division"):
        return x - _quotient(x, y) * y
    return floats.remainder(x, y) if x.is_float else x % _harmless(y)


def _harmless(divisor: Scalar) -> Scalar:
    """1 in place of the divisors on which a processor traps: 0, and -1 under the lowest value."""
    traps = divisor.equals(0)
    if divisor.dtype.kind == "i":
        traps = traps | divisor.equals(-1)
    return select(traps, 1, divisor)


def _through_float64(quotient: Scalar) -> Scalar:
    """Eager rounds even an integer quotient of two tensors as a float64, which keeps 53 bits."""
    if quotient.dtype != INT64:
        return quotient
    rounded = quotient.to(FLOAT64)
    return select(rounded < 2.0**63, floats.to_integer(rounded, INT64), quotient)
