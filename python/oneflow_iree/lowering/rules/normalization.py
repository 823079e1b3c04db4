"""Normalisation."""

from oneflow_iree.lowering.builder import Scalar, Tensor, along, axis_index, elementwise, mean_over
from oneflow_iree.lowering.builder.functions import sqrt
from oneflow_iree.lowering.registry import lowers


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
