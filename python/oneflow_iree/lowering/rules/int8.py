"""Matmuls and convolutions in int8."""

from collections.abc import Sequence

from oneflow_iree.ir.ops.int8 import LONGEST_SUM
from oneflow_iree.ir.types import INT8, INT32
from oneflow_iree.lowering.builder import (
    Loop,
    Read,
    Scalar,
    Size,
    Tensor,
    accumulate,
    elementwise,
    full,
    guards,
    product,
    select,
)
from oneflow_iree.lowering.builder.floats import exact
from oneflow_iree.lowering.builder.sizes import can_hold
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.lowering.rules.convolutions import convolution
from oneflow_iree.lowering.rules.matmuls import matmul
from oneflow_iree.support.errors import Error


@lowers("quantize")
def quantize(x: Tensor, multiplier: Tensor, *, zero_point: int, check_finite: bool) -> Tensor:
    def nearest(element: Scalar, factor: Scalar) -> Scalar:
        level = exact("roundeven", element * factor) + zero_point
        # Unlike a maximum, this drops a NaN, whose conversion is undefined.
        level = select(level > -128, level, -128)
        return select(level < 127, level, 127)

    if check_finite:
        problem = "an int8 layer was given a NaN or an infinity, which it cannot represent"
        guards.require_finite(x, problem)
    return elementwise(nearest, x, multiplier, dtype=INT8)


@lowers("integer_matmul")
def integer_matmul(a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Tensor:
    result = matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b, contract=_wide_sums)
    check_sum_length(a.shape[-2 if transpose_a else -1])
    return result


@lowers("integer_conv")
def integer_conv(x: Tensor, weight: Tensor, *, context: Context) -> Tensor:
    check_sum_length(product(weight.shape[1:]))
    return convolution(x, weight, None, **context.attributes, contract=_wide_sums)


def _wide_sums(over: Sequence[Loop], left: Read, right: Read) -> Tensor:
    """IREE data-tiles this form, in which the operands are widened inside the nest."""
    if not left.tensor.dtype == right.tensor.dtype == INT8:
        raise Error(f"needs int8 operands, not {left.tensor.dtype} and {right.tensor.dtype}")
    zeros = full([loop.size for loop in over], 0, INT32)
    return accumulate(
        over, [left, right], lambda a, b, total: total + a.to(INT32) * b.to(INT32), zeros
    )[0]


def check_sum_length(length: Size) -> None:
    if not can_hold(length, "<=", LONGEST_SUM, "a longer sum in int8 could overflow"):
        raise Error(f"could overflow int32: it sums {length} products, and {LONGEST_SUM} is safe")
