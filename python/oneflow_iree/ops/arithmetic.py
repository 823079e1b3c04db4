"""Arithmetic on elements, rounding, casts, quotients and remainders."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, where, zeros_like
from oneflow_iree.ir import Builder, Op, Value
from oneflow_iree.ir.attributes import DTYPE, FLOATS, Attributes
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import (
    axis_index,
    broadcast,
    has_sizes,
    same_dtype,
    size_at,
    type_rule,
    with_size,
)
from oneflow_iree.ir.types import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT32,
    INT64,
    UINT8,
    DType,
    TensorType,
)
from oneflow_iree.lowering.builder import generic
from oneflow_iree.lowering.builder.functions import exact, remainder, to_integer
from oneflow_iree.lowering.builder.generic import elementwise, rounded_to, with_number
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.builder.processor import works_around
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Tensor
from oneflow_iree.lowering.registry import Context, lowers, lowers_elementwise
from oneflow_iree.ops.canonical import add_number, canonicalizes, number_in
from oneflow_iree.support.errors import Error

Binary: TypeAlias = Callable[[Scalar, Scalar], Scalar]

_BY_ZERO = "integer division by zero"

SCALAR_OPERAND: dict[str, Any] = {
    "has_int_operand": False,
    "int_operand": 0,
    "has_float_operand": False,
    "float_operand": 0.0,
    "check": lambda attributes, _: (
        None
        if attributes["has_int_operand"] or attributes["has_float_operand"]
        else "needs has_int_operand or has_float_operand to be true"
    ),
}
_LOWER_BOUND: dict[str, Any] = {"floating_min": 0.0, "integral_min": 0}
_UPPER_BOUND: dict[str, Any] = {"floating_max": 0.0, "integral_max": 0}

# Eager adds tensors of one shape with oneDNN, which sums these dtypes in float32 and saturates.
_SATURATION_BOUNDS = {INT8: (-128, 127), UINT8: (0, 255), INT32: (-(2**31), 2**31 - 128)}


def scalar_operand(attributes: Attributes) -> float:
    """The number in the attributes of a `scalar_*` op."""
    number: float = attributes["int_operand" if attributes["has_int_operand"] else "float_operand"]
    return number


define("add mul", "x y -> z", Trait.ELEMENTWISE | Trait.COMMUTATIVE | Trait.OURS)
define("sub div", "x y -> z", Trait.ELEMENTWISE | Trait.OURS)
define("saturating_add", "in* -> out", Trait.ELEMENTWISE | Trait.OURS)


@type_rule("add sub mul div")
def _binary_type(x: TensorType, y: TensorType) -> TensorType:
    if {x.dtype, y.dtype} != {FLOAT16, FLOAT32}:  # These mix, as in OneFlow's own ops.
        same_dtype(x, y)
    return x.with_shape(*broadcast(x.sizes, y.sizes))


@lowers("add")
def add(x: Tensor, y: Tensor, *, context: Context) -> Tensor:
    return _binary(operator.add, x, y, context)


@lowers("sub")
def subtract(x: Tensor, y: Tensor, *, context: Context) -> Tensor:
    # oneDNN saturates, so False - True is False.
    return _binary(lambda a, b: a & ~b if a.dtype == BOOL else a - b, x, y, context)


@lowers("mul")
def multiply(x: Tensor, y: Tensor, *, context: Context) -> Tensor:
    return _binary(operator.mul, x, y, context)


@lowers("div")
def divide(x: Tensor, y: Tensor, *, context: Context) -> Tensor:
    number = _immediate(context)
    return _by_tensor(_quotient, x, y) if number is None else _by_number(_quotient, x, number)


gradient("add")(lambda g, x, y: (g, g))
gradient("sub")(lambda g, x, y: (g, -g))
gradient("mul")(lambda g, x, y: (g * y, g * x))


@gradient("div")
def _divide_gradient(g: Term, a: Term, b: Term, *, y: Term) -> tuple[Term, Term]:
    return g / b, -(g * y).sum_to(b.sizes) / b


def _binary(body: Binary, x: Tensor, y: Tensor, context: Context) -> Tensor:
    number = _immediate(context)
    return elementwise(body, x, y) if number is None else with_number(body, x, number)


def _immediate(context: Context) -> float | None:
    """The second operand, if it is a number that can stand in the body of the generic."""
    x, y = context.operands
    return number_in(y) if x.type.dtype == y.type.dtype else None


@lowers("saturating_add")
def saturating_add(inputs: list[Tensor]) -> Tensor:
    dtype = inputs[0].dtype
    if dtype not in _SATURATION_BOUNDS:
        raise Error(f"does not support {dtype}")
    lowest, highest = _SATURATION_BOUNDS[dtype]

    def saturated_sum(*terms: Scalar) -> Scalar:
        total = functools.reduce(operator.add, (term.to(FLOAT32) for term in terms))
        return minimum(maximum(total, lowest), highest)

    return elementwise(saturated_sum, *inputs, dtype=dtype)


define("broadcast_add broadcast_mul", "x y -> z", Trait.ELEMENTWISE | Trait.COMMUTATIVE)
define("broadcast_sub broadcast_div", "x y -> z", Trait.ELEMENTWISE)
define("scalar_add scalar_mul scalar_div", "in -> out", Trait.ELEMENTWISE, **SCALAR_OPERAND)
define("add_n", "in* -> out", Trait.ELEMENTWISE)
define("bias_add", "a b -> out", axis=0)


@canonicalizes("broadcast_add", "broadcast_sub", "broadcast_mul", "broadcast_div")
def _with_tensor(build: Builder, op: Op) -> Value:
    return build.add(op.name.removeprefix("broadcast_"), op.operands, op.result.type)


@canonicalizes("scalar_add", "scalar_mul", "scalar_div")
def _with_number(build: Builder, op: Op) -> Value:
    (x,) = op.operands
    number = add_number(build, scalar_operand(op.attributes), like=x)
    return build.add(op.name.removeprefix("scalar_"), [x, number], op.result.type)


@canonicalizes("add_n")
def _add_n(build: Builder, op: Op) -> Value:
    terms, result = op.operands, op.result.type
    if terms[0].type.dtype in _SATURATION_BOUNDS:
        return build.add("saturating_add", terms, result)
    if len(terms) == 1:
        return build.add("identity", terms, result)
    # A float16 sum is rounded once, and not after each term.
    is_widened = len(terms) > 2 and all(x.type.dtype == FLOAT16 for x in terms)
    *first, last = [build.add("cast", [x], dtype=FLOAT32) for x in terms] if is_widened else terms
    addends = [functools.reduce(lambda *pair: build.add("add", pair), first), last]
    if is_widened:
        return build.add("cast", [build.add("add", addends)], result, dtype=FLOAT16)
    return build.add("add", addends, result)


@type_rule("bias_add")
def _bias_add_type(x: TensorType, bias: TensorType, *, axis: int) -> TensorType:
    return with_size(x, axis, *has_sizes(bias, size_at(x, axis)))


@canonicalizes("bias_add")
def _bias_add(build: Builder, op: Op) -> Value:
    x, bias = op.operands
    axis = axis_index(op.attributes["axis"], x.type.rank)
    shape = (*bias.type.sizes, *[1] * (x.type.rank - axis - 1))
    if len(shape) > 1:
        bias = build.add("reshape", [bias], bias.type.with_shape(*shape), shape=shape)
    return build.add("add", [x, bias], op.result.type)


define("negative abs sign", "x -> y", Trait.ELEMENTWISE)
define("elementwise_maximum elementwise_minimum", "x y -> z", Trait.ELEMENTWISE | Trait.COMMUTATIVE)
define("broadcast_maximum broadcast_minimum", "x y -> z", Trait.ELEMENTWISE | Trait.COMMUTATIVE)
define("clip_by_scalar", "x -> y", Trait.ELEMENTWISE, **_LOWER_BOUND, **_UPPER_BOUND)
define("clip_by_scalar_min", "x -> y", Trait.ELEMENTWISE, **_LOWER_BOUND)
define("clip_by_scalar_max", "x -> y", Trait.ELEMENTWISE, **_UPPER_BOUND)
define("fused_weighted_sum", "in* -> out", Trait.ELEMENTWISE, weights=FLOATS, alpha=1.0)


@type_rule("fused_weighted_sum")
def _weighted_sum(terms: Sequence[TensorType], *, weights: Sequence[float]) -> TensorType:
    if len(weights) != len(terms):
        raise Error(f"needs a weight for each of its {len(terms)} operands, not {len(weights)}")
    return terms[0].with_shape(*broadcast(*(x.sizes for x in terms)))


@lowers("fused_weighted_sum")
def weighted_sum(inputs: list[Tensor], *, weights: Sequence[float], alpha: float) -> Tensor:
    def total(*elements: Scalar) -> Scalar:
        terms = [element * weight for element, weight in zip(elements, weights, strict=True)]
        return functools.reduce(operator.add, terms) * alpha

    return elementwise(total, *inputs)


@gradient("fused_weighted_sum")
def _weighted_gradient(g: Term, _: list[Term], *, weights: list[float], alpha: float) -> list[Term]:
    return [g * (weight * alpha) for weight in weights]


@lowers_elementwise("sign")
def sign(x: Scalar) -> Scalar:
    return select(x > 0, 1, select(x < 0, -1, x.like(0)))


lowers_elementwise("negative")(Scalar.__neg__)
lowers_elementwise("abs")(Scalar.__abs__)
lowers_elementwise("elementwise_maximum", "broadcast_maximum")(maximum)
lowers_elementwise("elementwise_minimum", "broadcast_minimum")(minimum)


gradient("negative")(lambda g, x: -g)
gradient("abs")(lambda g, x: where(x < 0, -g, where(x.equals(0), 0, g)))


@gradient("elementwise_maximum elementwise_minimum broadcast_maximum broadcast_minimum")
def _extreme_gradient(g: Term, a: Term, b: Term, *, op: Op) -> tuple[Term, Term]:
    """A tie is shared. Beside a NaN, the second operand gets it all."""
    is_first, is_tie = a > b if op.name.endswith("maximum") else a < b, a.equals(b)
    return where(is_tie, g * 0.5, where(is_first, g, 0)), where(
        is_tie, g * 0.5, where(is_first, 0, g)
    )


@lowers_elementwise("clip_by_scalar_min")
def clip_below(x: Scalar, *, floating_min: float, integral_min: int) -> Scalar:
    return maximum(x, floating_min if x.is_float else integral_min)


@lowers_elementwise("clip_by_scalar_max")
def clip_above(x: Scalar, *, floating_max: float, integral_max: int) -> Scalar:
    return minimum(x, floating_max if x.is_float else integral_max)


@lowers_elementwise("clip_by_scalar")
def clip(
    x: Scalar, *, floating_min: float, integral_min: int, floating_max: float, integral_max: int
) -> Scalar:
    raised = clip_below(x, floating_min=floating_min, integral_min=integral_min)
    return clip_above(raised, floating_max=floating_max, integral_max=integral_max)


@gradient("clip_by_scalar clip_by_scalar_min clip_by_scalar_max")
def _clip_gradient(g: Term, x: Term, *, attributes: Attributes) -> Term:
    if "floating_min" in attributes:
        g = where(x < attributes["floating_min"], 0, g)
    return where(x > attributes["floating_max"], 0, g) if "floating_max" in attributes else g


define("cast", "in -> out", Trait.ELEMENTWISE, dtype=DTYPE)


@type_rule("cast")
def _cast(x: TensorType, *, dtype: DType) -> TensorType:
    return x.with_dtype(dtype)


@lowers("cast")
def cast(x: Tensor, *, dtype: DType) -> Tensor:
    if x.dtype.kind == "f" and dtype.kind in "iu":
        return elementwise(lambda element: to_integer(element, dtype), x)
    return generic.cast(x, dtype)


gradient("cast")(lambda g, x: g)

define("ceil floor rint round", "x -> y", Trait.ELEMENTWISE | Trait.FLOAT)
define("trunc", "in -> out", Trait.ELEMENTWISE | Trait.FLOAT)

for _name in ("ceil", "floor", "trunc"):
    lowers_elementwise(_name)(functools.partial(exact, _name))
lowers_elementwise("round", "rint")(functools.partial(exact, "roundeven"))


# On integers these and `div` all truncate toward zero, as eager's do.
define("broadcast_fmod floordiv truncdiv", "x y -> z", Trait.ELEMENTWISE)
define("xdivy", "x y -> z", Trait.ELEMENTWISE | Trait.FLOAT)
define(
    "scalar_fmod scalar_floordiv scalar_truncdiv",
    "in -> out",
    Trait.ELEMENTWISE,
    **SCALAR_OPERAND,
)
define("reciprocal reciprocal_no_nan", "x -> y", Trait.ELEMENTWISE | Trait.FLOAT)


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


# Eager passes zeros back, which an infinite slope further on turns into NaN.
gradient("sign ceil floor rint round trunc scalar_floordiv scalar_truncdiv")(
    lambda g, x: zeros_like(x)
)
gradient("floordiv truncdiv")(lambda g, a, b: (zeros_like(a), zeros_like(b)))
gradient("scalar_fmod")(lambda g, x: g)
gradient("broadcast_fmod")(lambda g, a, b: (g, -g * apply("trunc", a / b)))
gradient("reciprocal")(lambda g, x: -g * (1 / (x * x)))
gradient("reciprocal_no_nan")(lambda g, x: where(x.equals(0), 0, -g * (1 / (x * x))))


@gradient("xdivy")
def _xdivy_gradient(g: Term, a: Term, b: Term) -> tuple[Term, Term]:
    return where(a.equals(0), 0, apply("xdivy", g, b)), -g * apply("xdivy", a, b * b)


def _by_tensor(division: Binary, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        require_all(lambda divisor: divisor.differs_from(0), y, problem=_BY_ZERO)
    return elementwise(division, x, y)


def _by_number(division: Binary, x: Tensor, divisor: float) -> Tensor:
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
    return exact("floor", x / y) if x.is_float else _quotient(x, y)


def _truncated_quotient(x: Scalar, y: Scalar) -> Scalar:
    return exact("trunc", x / y) if x.is_float else _quotient(x, y)


def _remainder(x: Scalar, y: Scalar) -> Scalar:
    if x.dtype == BOOL:
        return _remainder(x.to(UINT8), y.to(UINT8)).to(BOOL)
    if x.dtype == UINT8 and works_around("byte-division"):
        return x - _quotient(x, y) * y
    if x.dtype.kind == "i" and works_around("lowest-remainder"):
        return x - x / (divisor := _harmless(y)) * divisor
    return remainder(x, y) if x.is_float else x % _harmless(y)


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
    return select(rounded < 2.0**63, to_integer(rounded, INT64), quotient)
