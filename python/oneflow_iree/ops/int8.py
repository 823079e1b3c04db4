"""Our own ops for int8: what `quantize` makes of matmuls and convolutions, and their checks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from oneflow_iree.ir.attributes import DATA_FORMAT, FLOAT, POSITIVE_INT
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, same_dtype, stretches_to, type_rule
from oneflow_iree.ir.types import INT8, INT32, TensorType
from oneflow_iree.lowering.builder import guards
from oneflow_iree.lowering.builder.functions import exact
from oneflow_iree.lowering.builder.generic import Loop, Read, accumulate, elementwise
from oneflow_iree.lowering.builder.reductions import sum_over
from oneflow_iree.lowering.builder.scalars import Operand, Scalar, select, working_dtype
from oneflow_iree.lowering.builder.tensors import Size, Tensor, can_hold, full, product
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.ops.convolutions import WINDOW, convolution, convolution_type
from oneflow_iree.ops.linear_algebra import matmul, matmul_type
from oneflow_iree.support.errors import Error

LONGEST_SUM = 2**31 // 128**2 - 1
"""How many products of int8s an int32 can always hold."""

_NOT_FINITE = "an int8 layer was given a NaN or an infinity, which it cannot represent"
_OUT_OF_RANGE = (
    "an int8 layer was given values far outside the range that it was calibrated for; scale "
    "the input as the calibration data was, calibrate on such inputs, or exclude the layer"
)

_LARGEST_STEPS = 1e12
"""Its square can be summed without overflow."""

# round(x * multiplier) + zero_point, saturated to int8. That cannot carry a NaN or an infinity,
# so `check_finite` fails the call on one.
define(
    "quantize",
    "x multiplier -> y",
    Trait.ELEMENTWISE | Trait.OURS | Trait.FLOAT,
    zero_point=0,
    check_finite=False,
)


@type_rule("quantize")
def _quantize(x: TensorType, multiplier: TensorType) -> TensorType:
    return _scaled(x, multiplier).with_dtype(INT8)


@lowers("quantize")
def quantize(x: Tensor, multiplier: Tensor, *, zero_point: int, check_finite: bool) -> Tensor:
    if check_finite:
        guards.require_finite(x, _NOT_FINITE)
    return elementwise(lambda a, b: level_of(a * b, zero_point), x, multiplier, dtype=INT8)


def level_of(steps: Scalar, zero_point: Operand, offset: int = 0) -> Scalar:
    """The nearest int8 plus `offset`, as a float. A NaN, which has no conversion, is the least."""
    return _clamped(exact("roundeven", steps) + (zero_point + offset), offset - 128, offset + 127)


# These take int8 and give int32. They know of no zero point, so their padding is a plain 0.
define(
    "integer_matmul",
    "a b -> out",
    Trait.OURS | Trait.CONTRACTION,
    transpose_a=False,
    transpose_b=False,
)


def _in_int32(rule: Callable[..., TensorType]) -> Callable[..., TensorType]:
    @functools.wraps(rule)
    def widened(*operands: TensorType, **attributes: object) -> TensorType:
        dtypes = " and ".join(str(x.dtype) for x in operands)
        expect(all(x.dtype == INT8 for x in operands), f"needs int8 operands, not {dtypes}")
        return rule(*operands, **attributes).with_dtype(INT32)

    return widened


type_rule("integer_matmul")(_in_int32(matmul_type))


@lowers("integer_matmul")
def integer_matmul(a: Tensor, b: Tensor, *, transpose_a: bool, transpose_b: bool) -> Tensor:
    result = matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b, contract=_wide_sums)
    check_sum_length(a.shape[-2 if transpose_a else -1])
    return result


define(
    "integer_conv",
    "in weight -> out",
    Trait.OURS | Trait.CONTRACTION,
    **WINDOW,
    groups=POSITIVE_INT.defaulting_to(1),
    data_format=DATA_FORMAT,
)
type_rule("integer_conv")(_in_int32(convolution_type))


@lowers("integer_conv")
def integer_conv(x: Tensor, weight: Tensor, *, context: Context) -> Tensor:
    check_sum_length(product(weight.shape[1:]))
    return convolution(x, weight, None, context=context, contract=_wide_sums)


def _wide_sums(over: Sequence[Loop], left: Read, right: Read) -> Tensor:
    """IREE data-tiles this form, in which the operands are widened inside the generic."""
    zeros = full([loop.size for loop in over], 0, INT32)
    return accumulate(
        over, [left, right], lambda a, b, total: total + a.to(INT32) * b.to(INT32), zeros
    )[0]


def check_sum_length(length: Size) -> None:
    if not can_hold(length, "<=", LONGEST_SUM, "a longer sum in int8 could overflow"):
        raise Error(f"could overflow int32: it sums {length} products, and {LONGEST_SUM} is safe")


# Gives x. The call fails if, for an index of the first axis, what `x * multiplier` has below `low`
# and above `high` is over `share` of its norm; with `check_finite`, also on a NaN or an infinity.
define(
    "check_range",
    "x multiplier -> y",
    Trait.ELEMENTWISE | Trait.OURS | Trait.FLOAT,
    low=FLOAT,
    high=FLOAT,
    share=FLOAT,
    check_finite=False,
)


@type_rule("check_range")
def _scaled(x: TensorType, multiplier: TensorType) -> TensorType:
    same_dtype(*(y.with_dtype(working_dtype(y.dtype)) for y in (x, multiplier)))
    stretches_to(multiplier, x.sizes)
    return x


@lowers("check_range")
def check_range(
    x: Tensor, multiplier: Tensor, *, low: float, high: float, share: float, check_finite: bool
) -> Tensor:
    limits = Range(low, high, share, check_finite)
    samples = min(x.rank - 1, 1)
    totals = sum_over(elementwise(limits.excess, x, multiplier), range(samples, x.rank))
    if check_finite:
        guards.require_finite(totals, _NOT_FINITE)
    faults = elementwise(lambda total: select(total <= 0, 0, total.like(math.inf)), totals)
    guards.require_finite(faults, _OUT_OF_RANGE)
    return x


@dataclass(frozen=True)
class Range:
    low: Operand
    high: Operand
    share: float
    check_finite: bool

    def excess(self, element: Scalar, factor: Scalar) -> Scalar:
        beyond, steps = self.roots(element, factor)
        return self.difference(beyond * beyond, steps * steps)

    def roots(self, element: Scalar, factor: Scalar) -> tuple[Scalar, Scalar]:
        """How many steps lie beyond the limits, and how many there are."""
        steps = element * factor
        if self.check_finite:  # An overflow must not look like a NaN of the input.
            steps = _clamped(steps, -_LARGEST_STEPS, _LARGEST_STEPS) + (element - element)
        return steps - self.clamped(steps), steps

    def clamped(self, steps: Scalar) -> Scalar:
        return _clamped(steps, self.low, self.high)

    def difference(self, beyond: Scalar, whole: Scalar) -> Scalar:
        """Of the squares of the `roots`. Its sum is at most 0 if enough is within range."""
        return beyond - whole * self.share**2


def require_within_range(excesses: Tensor, check_finite: bool) -> None:
    """For a kernel, whose tasks give parts of the excess. Each sample has a row of them."""
    if check_finite:
        guards.require_of_rows(lambda total: (total - total).equals(0), excesses, _NOT_FINITE)
    guards.require_of_rows(lambda total: total <= 0, excesses, _OUT_OF_RANGE)


def _clamped(x: Scalar, low: Operand, high: Operand) -> Scalar:
    """Cheaper than a maximum and a minimum, which have to keep a NaN."""
    x = select(x > low, x, low)
    return select(x < high, x, high)
