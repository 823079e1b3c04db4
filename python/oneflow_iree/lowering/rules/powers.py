"""Powers and roots."""

from oneflow_iree.ir.ops.arithmetic import scalar_operand
from oneflow_iree.ir.types import FLOAT64, INT64
from oneflow_iree.lowering.builder import Scalar, Tensor, elementwise, functions, select
from oneflow_iree.lowering.builder.floats import to_integer
from oneflow_iree.lowering.builder.numbers import rounded_to, with_number
from oneflow_iree.lowering.builder.powers import power
from oneflow_iree.lowering.registry import Context, lowers, lowers_elementwise

lowers_elementwise("sqrt")(functions.sqrt)


@lowers_elementwise("rsqrt")
def rsqrt(x: Scalar) -> Scalar:
    return 1 / functions.sqrt(x)


@lowers_elementwise("square")
def square(x: Scalar) -> Scalar:
    return x * x


@lowers_elementwise("pow", "broadcast_pow")
def raise_to(base: Scalar, exponent: Scalar | float) -> Scalar:
    result = power(base, exponent)
    if base.dtype != INT64:
        return result
    # Eager computes in float64, which keeps 53 bits. Where it overflows, wrap as PyTorch does.
    wide_exponent = exponent.to(FLOAT64) if isinstance(exponent, Scalar) else exponent
    fits = abs(power(base.to(FLOAT64), wide_exponent)) < 2.0**63
    return select(fits, to_integer(result.to(FLOAT64), INT64), result)


@lowers("scalar_pow")
def raise_to_number(x: Tensor, *, context: Context) -> Tensor:
    exponent = rounded_to(scalar_operand(context.attributes), x.dtype)
    return elementwise(lambda base: raise_to(base, exponent), x)


@lowers("scalar_reverse_pow")
def raise_number(x: Tensor, *, context: Context) -> Tensor:
    base = scalar_operand(context.attributes)
    return with_number(lambda exponent, number: raise_to(number, exponent), x, base)
