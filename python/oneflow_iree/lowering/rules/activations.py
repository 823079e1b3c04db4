"""Activation functions."""

import math
import operator

from oneflow_iree.lowering.builder import (
    Scalar,
    Tensor,
    cast,
    elementwise,
    functions,
    maximum,
    reduce,
    select,
    sum_over,
    working_dtype,
)
from oneflow_iree.lowering.registry import lowers, lowers_elementwise


@lowers_elementwise("relu")
def relu(x: Scalar) -> Scalar:
    return select(x <= 0, 0, x)


@lowers_elementwise("leaky_relu")
def leaky_relu(x: Scalar, *, alpha: float) -> Scalar:
    return select(x > 0, x, x * alpha)


@lowers_elementwise("hardtanh")
def hardtanh(x: Scalar, *, min_val: float, max_val: float) -> Scalar:
    return select(x <= min_val, min_val, select(x >= max_val, max_val, x))


@lowers_elementwise("sigmoid")
def sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + functions.exp(-x))


@lowers_elementwise("silu")
def silu(x: Scalar) -> Scalar:
    return x / (1 + functions.exp(-x))


@lowers_elementwise("tanh")
def tanh(x: Scalar) -> Scalar:
    return functions.tanh(x)


@lowers_elementwise("gelu")
def gelu(x: Scalar) -> Scalar:
    return 0.5 * x * (1 + functions.erf(x * math.sqrt(0.5)))


@lowers("softmax")
def softmax(x: Tensor) -> Tensor:
    weights = elementwise(functions.exp, _below_row_maximum(x))
    totals = sum_over(weights, [-1], keepdims=True)
    return elementwise(operator.truediv, weights, totals, dtype=x.dtype)


@lowers("log_softmax")
def log_softmax(x: Tensor) -> Tensor:
    shifted = _below_row_maximum(x)
    totals = sum_over(elementwise(functions.exp, shifted), [-1], keepdims=True)
    return elementwise(operator.sub, shifted, elementwise(functions.log, totals), dtype=x.dtype)


def _below_row_maximum(x: Tensor) -> Tensor:
    x = cast(x, working_dtype(x.dtype))
    return elementwise(operator.sub, x, reduce(x, [-1], -math.inf, maximum, keepdims=True))
