"""Arithmetic on elements, and casts."""

import functools
import operator

from oneflow_iree.dialect.ops.arithmetic import scalar_operand
from oneflow_iree.lowering import builder
from oneflow_iree.lowering.builder import (
    Scalar,
    Tensor,
    along,
    elementwise,
    full,
    maximum,
    minimum,
    select,
)
from oneflow_iree.lowering.builder.functions import sqrt
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.registry import Context, lowers, lowers_elementwise
from oneflow_iree.tensor_types import FLOAT32, INT8, INT32, UINT8, DType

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
    return x - y


@lowers_elementwise("broadcast_mul")
def multiply(x: Scalar, y: Scalar) -> Scalar:
    return x * y


@lowers("broadcast_div")
def divide(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind == "f":
        return elementwise(operator.truediv, x, y)
    require_all(lambda divisor: divisor.differs_from(0), y, problem="integer division by zero")
    return elementwise(_quotient, x, y)


def _quotient(x: Scalar, y: Scalar) -> Scalar:
    """Integer division that cannot trap, as the processor's does on x / 0 and on lowest / -1."""
    if x.dtype.kind != "i":
        return x / select(y.equals(0), 1, y)
    return select(y.equals(-1), -x, x / select(y.equals(0) | y.equals(-1), 1, y))


@lowers_elementwise("scalar_add")
def scalar_add(x: Scalar, *, context: Context) -> Scalar:
    return x + scalar_operand(context.attributes)


@lowers_elementwise("scalar_mul")
def scalar_multiply(x: Scalar, *, context: Context) -> Scalar:
    return x * scalar_operand(context.attributes)


@lowers("scalar_div")
def scalar_divide(x: Tensor, *, context: Context) -> Tensor:
    return divide(x, full([], scalar_operand(context.attributes), x.dtype))


@lowers_elementwise("rsqrt")
def rsqrt(x: Scalar) -> Scalar:
    return 1 / sqrt(x)


@lowers("cast")
def cast(x: Tensor, *, dtype: DType) -> Tensor:
    return builder.cast(x, dtype)
