"""Normalisation."""

from __future__ import annotations

import math
import operator
from collections.abc import Collection

from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, where, zeros_like
from oneflow_iree.ir.attributes import FLOAT, INT, Attributes
from oneflow_iree.ir.spec import Trait, define, refuse
from oneflow_iree.ir.type_rules import (
    axis_index,
    ceil_div,
    has_sizes,
    same,
    same_sizes,
    size_at,
    type_rule,
    with_size,
)
from oneflow_iree.ir.types import INT32, TensorType
from oneflow_iree.lowering.builder.functions import sqrt
from oneflow_iree.lowering.builder.generic import along, elementwise
from oneflow_iree.lowering.builder.reductions import mean_over, sum_over
from oneflow_iree.lowering.builder.scalars import Scalar, maximum
from oneflow_iree.lowering.builder.tensors import Tensor
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.support.errors import Error


def _updates_no_statistics(attributes: Attributes, operands: Collection[str]) -> str | None:
    statistics = sum(name in operands for name in ("moving_mean", "moving_variance"))
    if attributes["training"] and statistics:
        return "is batch norm in training mode; call .eval() on the module first"
    if not attributes["training"] and statistics != 2:
        return "needs moving_mean and moving_variance unless it is training"
    return None


refuse(
    "dropout random_mask_like",
    "dropout in training mode is random, and compiles only where a traced program calls it as "
    "F.dropout or flow._C.dropout: not in a saved graph, or by a name that was imported earlier"
    "; call .eval() on the module first",
)

define(
    "normalization",
    "x moving_mean? moving_variance? gamma beta -> y mean? inv_variance?",
    Trait.FLOAT,
    axis=INT,
    epsilon=FLOAT,
    training=False,
    ignored="momentum",
    check=_updates_no_statistics,
)


@type_rule("normalization")
def batch_norm_type(x: TensorType, *parameters: TensorType | None, axis: int) -> list[TensorType]:
    given = [parameter for parameter in parameters if parameter]
    channels = same(size_at(x, axis), *(has_sizes(y, size_at(x, axis))[0] for y in given))
    return [with_size(x, axis, channels), *[given[-1].with_shape(channels)] * 2]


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


define(
    "normalization_add_relu",
    "x addend? moving_mean? moving_variance? gamma beta -> y reserve_space mean? inv_variance?",
    Trait.FLOAT,
    axis=INT,
    epsilon=FLOAT,
    training=False,
    ignored="momentum",
    check=_updates_no_statistics,
)


@type_rule("normalization_add_relu")
def _batch_norm_add_relu(
    x: TensorType, addend: TensorType | None, *parameters: TensorType | None, axis: int
) -> list[TensorType]:
    same_sizes(x.sizes, (addend or x).sizes)
    y, *statistics = batch_norm_type(x, *parameters, axis=axis)
    bits = TensorType.sized([ceil_div(math.prod(x.sizes), 32)], INT32)
    return [y, bits, *statistics]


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


define("l2_normalize", "x -> y square_x_sum", Trait.FLOAT, axis=INT, epsilon=FLOAT)


@type_rule("l2_normalize")
def _l2_normalize(x: TensorType, *, axis: int) -> list[TensorType]:
    return [x, with_size(x, axis, 1)]


@lowers("l2_normalize")
def l2_normalize(x: Tensor, *, axis: int, epsilon: float) -> list[Tensor]:
    """Unlike PyTorch's, this `epsilon` is a floor under the square of the norm."""
    squares = sum_over(elementwise(lambda element: element * element, x), [axis], keepdims=True)
    norms = elementwise(lambda square: sqrt(maximum(square, epsilon)), squares)
    return [elementwise(operator.truediv, x, norms), squares]


@gradient("l2_normalize")
def _l2_normalize_gradient(
    g: Term | None,
    x: Term,
    *,
    results: list[Term],
    cotangents: list[Term | None],
    axis: int,
    epsilon: float,
) -> Term:
    (y, squares), of_squares = results, cotangents[1]
    g = zeros_like(y) if g is None else g
    is_floored = ~(squares >= epsilon)
    projected = where(is_floored, g, g - (g * y).sum([axis], keepdims=True) * y)
    found = projected / apply("sqrt", where(squares < epsilon, epsilon, squares))
    return found if of_squares is None else found + 2 * of_squares * x
