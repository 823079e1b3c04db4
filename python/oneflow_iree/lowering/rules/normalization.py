"""Normalisation."""

import operator

from oneflow_iree.lowering.builder import (
    Scalar,
    Tensor,
    along,
    axis_index,
    elementwise,
    maximum,
    mean_over,
    sum_over,
)
from oneflow_iree.lowering.builder.functions import sqrt
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.support.errors import Error


@lowers("normalization")
def batch_norm(
    x: Tensor,
    mean: Tensor | None,
    variance: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    *,
    axis: int,
    epsilon: float,
) -> tuple[Tensor, Tensor, Tensor]:
    if mean is None or variance is None:
        others = [other for other in range(x.rank) if other != axis_index(axis, x.rank)]
        mean = mean_over(x, others)
        squares = elementwise(lambda e, m: (e - m) * (e - m), x, along(mean, axis, x))
        variance = mean_over(squares, others)
    inverse_deviation = elementwise(lambda element: 1 / sqrt(element + epsilon), variance)

    def normalize(element: Scalar, m: Scalar, inverse: Scalar, g: Scalar, b: Scalar) -> Scalar:
        return (element - m) * (inverse * g) + b

    vectors = [along(vector, axis, x) for vector in (mean, inverse_deviation, gamma, beta)]
    return elementwise(normalize, x, *vectors), mean, inverse_deviation


@lowers("normalization_add_relu")
def batch_norm_add_relu(
    x: Tensor,
    addend: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    *,
    axis: int,
    epsilon: float,
    context: Context,
) -> list[Tensor | None]:
    if context.is_used[1]:
        raise Error("does not give reserve_space, which only the gradient needs")
    y, *statistics = batch_norm(x, mean, variance, gamma, beta, axis=axis, epsilon=epsilon)
    if addend is not None:
        y = elementwise(operator.add, y, addend)
    return [elementwise(lambda element: maximum(element, 0), y), None, *statistics]


@lowers("l2_normalize")
def l2_normalize(x: Tensor, *, axis: int, epsilon: float) -> list[Tensor]:
    """Unlike PyTorch's, this `epsilon` is a floor under the square of the norm."""
    squares = sum_over(elementwise(lambda element: element * element, x), [axis], keepdims=True)
    norms = elementwise(lambda square: sqrt(maximum(square, epsilon)), squares)
    return [elementwise(operator.truediv, x, norms), squares]
