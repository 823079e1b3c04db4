"""Rounding to whole numbers."""

from oneflow_iree.lowering.builder import Scalar
from oneflow_iree.lowering.builder.floats import exact
from oneflow_iree.lowering.registry import lowers_elementwise


@lowers_elementwise("ceil")
def round_up(x: Scalar) -> Scalar:
    return exact("ceil", x)


@lowers_elementwise("floor")
def round_down(x: Scalar) -> Scalar:
    return exact("floor", x)


@lowers_elementwise("trunc")
def round_toward_zero(x: Scalar) -> Scalar:
    return exact("trunc", x)


@lowers_elementwise("round", "rint")
def round_half_to_even(x: Scalar) -> Scalar:
    return exact("roundeven", x)
