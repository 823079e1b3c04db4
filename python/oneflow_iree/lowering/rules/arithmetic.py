"""Arithmetic on elements, and casts."""

import functools
import operator
from collections.abc import Sequence

from oneflow_iree.ir.ops.arithmetic import scalar_operand
from oneflow_iree.ir.types import BOOL, FLOAT32, INT8, INT32, UINT8, DType
from oneflow_iree.lowering import builder
from oneflow_iree.lowering.builder import (
    Scalar,
    Tensor,
    along,
    elementwise,
    maximum,
    minimum,
    select,
)
from oneflow_iree.lowering.builder.floats import to_integer
from oneflow_iree.lowering.builder.numbers import with_number
from oneflow_iree.lowering.registry import Context, lowers, lowers_elementwise
from oneflow_iree.support.errors import Error

# Eager adds tensors of one shape with oneDNN, which sums these dtypes in float32 and saturates.
_SATURATION_BOUNDS = {INT8: (-128, 127), UINT8: (0, 255), INT32: (-(2**31), 2**31 - 128)}


@lowers("add_n")
def add_n(inputs: list[Tensor]) -> Tensor:
    dtype = inputs[0].dtype
    if dtype not in _SATURATION_BOUNDS:
        return elementwise(lambda *terms: functools.reduce(operator.add, terms), *inputs)

    def saturated_sum(*terms: Scalar) -> Scalar:
        lowest, highest = _SATURATION_BOUNDS[dtype]
        total = functools.reduce(operator.add, (term.to(FLOAT32) for term in terms))
        return minimum(maximum(total, lowest), highest)

    return elementwise(saturated_sum, *inputs, dtype=dtype)


@lowers("bias_add")
def bias_add(x: Tensor, bias: Tensor, *, axis: int) -> Tensor:
    return elementwise(operator.add, x, along(bias, axis, x))


@lowers_elementwise("broadcast_add")
def add(x: Scalar, y: Scalar) -> Scalar:
    return x + y


@lowers_elementwise("broadcast_sub")
def subtract(x: Scalar, y: Scalar) -> Scalar:
    # oneDNN saturates, so False - True is False.
    return x & ~y if x.dtype == BOOL else x - y


@lowers_elementwise("broadcast_mul")
def multiply(x: Scalar, y: Scalar) -> Scalar:
    return x * y


@lowers("scalar_add")
def scalar_add(x: Tensor, *, context: Context) -> Tensor:
    return with_number(add, x, scalar_operand(context.attributes))


@lowers("scalar_mul")
def scalar_multiply(x: Tensor, *, context: Context) -> Tensor:
    return with_number(multiply, x, scalar_operand(context.attributes))


@lowers("fused_weighted_sum")
def weighted_sum(inputs: list[Tensor], *, weights: Sequence[float], alpha: float) -> Tensor:
    if len(weights) != len(inputs):
        raise Error(f"needs a weight for each of its {len(inputs)} operands, not {len(weights)}")

    def total(*elements: Scalar) -> Scalar:
        terms = [element * weight for element, weight in zip(elements, weights, strict=True)]
        return functools.reduce(add, terms) * alpha

    return elementwise(total, *inputs)


@lowers_elementwise("negative")
def negative(x: Scalar) -> Scalar:
    return -x


@lowers_elementwise("abs")
def absolute(x: Scalar) -> Scalar:
    return abs(x)


@lowers_elementwise("sign")
def sign(x: Scalar) -> Scalar:
    return select(x > 0, 1, select(x < 0, -1, x.like(0)))


lowers_elementwise("elementwise_maximum", "broadcast_maximum")(maximum)
lowers_elementwise("elementwise_minimum", "broadcast_minimum")(minimum)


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


@lowers("cast")
def cast(x: Tensor, *, dtype: DType) -> Tensor:
    if x.dtype.kind == "f" and dtype.kind in "iu":
        return elementwise(lambda element: to_integer(element, dtype), x)
    return builder.cast(x, dtype)
