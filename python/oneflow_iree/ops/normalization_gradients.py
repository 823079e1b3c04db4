"""The gradients of batch norm and layer norm."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oneflow_iree.autodiff.reverse import or_zeros, vjp
from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, apply_all, current_builder, full, size, where
from oneflow_iree.ir.attributes import FLOAT, INT
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import axis_index, has_sizes, type_rule
from oneflow_iree.ir.types import TensorType
from oneflow_iree.lowering.builder.generic import along, elementwise
from oneflow_iree.lowering.builder.reductions import sum_over
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.lowering.builder.tensors import Tensor, product, size_as
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.ops import attention  # noqa: F401  (It declares `layer_normalization`.)
from oneflow_iree.ops.normalization import batch_norm_type

Gradients = tuple[Term | None, ...]

# Its `dx` is that of training mode, where `mean` and `inv_variance` are those of `x`.
define(
    "normalization_grad",
    "x dy mean inv_variance gamma -> gamma_diff beta_diff dx",
    Trait.FLOAT,
    axis=INT,
    epsilon=FLOAT,
)


@type_rule("normalization_grad")
def _types(x: TensorType, dy: TensorType, *vectors: TensorType, axis: int) -> list[TensorType]:
    has_sizes(dy, *x.sizes)
    return batch_norm_type(x, *vectors, axis=axis)[::-1]


@lowers("normalization_grad")
def batch_norm_gradient(
    x: Tensor, dy: Tensor, mean: Tensor, inverse: Tensor, gamma: Tensor, *, axis: int
) -> list[Tensor]:
    others = _other_axes(x.rank, axis)
    count = product(x.shape[other] for other in others)
    moments = elementwise(lambda e, g, m: (e - m) * g, x, dy, along(mean, axis, x))
    of_gamma = elementwise(lambda total, i: total * i, sum_over(moments, others), inverse)
    of_beta = sum_over(dy, others)

    def of_x(
        e: Scalar, g: Scalar, m: Scalar, i: Scalar, scale: Scalar, slope: Scalar, total: Scalar
    ) -> Scalar:
        return (g - (total + (e - m) * i * slope) / size_as(count, g.dtype)) * (i * scale)

    vectors = [along(vector, axis, x) for vector in (mean, inverse, gamma, of_gamma, of_beta)]
    return [of_gamma, of_beta, elementwise(of_x, x, dy, *vectors)]


def _other_axes(rank: int, axis: int) -> list[int]:
    return [other for other in range(rank) if other != axis_index(axis, rank)]


def _along(vector: Term, axis: int, x: Term) -> Term:
    return vector.reshape([*vector.sizes, *[1] * (x.rank - 1 - axis_index(axis, x.rank))])


def _count(x: Term, axes: Sequence[int]) -> Term:
    return size(math.prod(x.sizes[axis] for axis in axes), x.dtype)


@gradient("normalization")
def _batch_norm(
    _: Term | None,
    x: Term,
    moving_mean: Term | None,
    moving_variance: Term | None,
    gamma: Term,
    beta: Term,
    *,
    results: list[Term],
    cotangents: list[Term | None],
    axis: int,
    epsilon: float,
) -> Gradients:
    (g,), others = or_zeros(cotangents[:1], [x]), _other_axes(x.rank, axis)
    if moving_mean is not None and moving_variance is not None:
        inverse = 1 / apply("sqrt", moving_variance + epsilon)
        of_gamma = ((x - _along(moving_mean, axis, x)) * g).sum(others) * inverse
        of_beta, scale = g.sum(others), gamma * inverse
        of_variance = of_gamma * scale * inverse * -0.5
        return g * _along(scale, axis, x), -of_beta * scale, of_variance, of_gamma, of_beta
    if len(results) < 3:
        ports = {"x": [x.value], "gamma": [gamma.value], "beta": [beta.value]}
        op = current_builder().op("normalization", ports, axis=axis, epsilon=epsilon, training=True)
        results = list(map(Term, op.results))
    mean, inverse = results[1:]
    of_gamma, of_beta, of_x = apply_all(
        "normalization_grad", x, g, mean, inverse, gamma, axis=axis, epsilon=epsilon
    )
    if any(each is not None for each in cotangents[1:]):  # A second gradient asks for these.
        of_mean, of_inverse = or_zeros([*cotangents[1:], None][:2], [mean, inverse])
        slope = _along(of_inverse * inverse * inverse * inverse, axis, x)
        of_x += (_along(of_mean, axis, x) - slope * (x - _along(mean, axis, x))) / _count(x, others)
    return of_x, None, None, of_gamma, of_beta


@gradient("normalization_add_relu")
def _batch_norm_add_relu(
    g: Term | None,
    x: Term,
    _addend: Term | None,
    moving_mean: Term | None,
    moving_variance: Term | None,
    gamma: Term,
    beta: Term,
    *,
    results: list[Term],
    cotangents: list[Term | None],
    axis: int,
    epsilon: float,
) -> Gradients:
    masked = None if g is None else where(results[0] > 0, g, 0)
    of_x, *others = _batch_norm(
        masked,
        x,
        moving_mean,
        moving_variance,
        gamma,
        beta,
        results=[results[0], *results[2:]],
        cotangents=[masked, *cotangents[2:]],
        axis=axis,
        epsilon=epsilon,
    )
    return of_x, masked, *others


@gradient("normalization_grad")
def _batch_norm_twice(
    _: Term | None, *operands: Term, results: list[Term], cotangents: list[Term | None], axis: int
) -> Gradients:
    def weighted(x: Term, dy: Term, mean: Term, inverse: Term, gamma: Term, *weights: Term) -> Term:
        others = _other_axes(x.rank, axis)
        normalized = (x - _along(mean, axis, x)) * _along(inverse, axis, x)
        of_gamma, of_beta = (normalized * dy).sum(others), dy.sum(others)
        fitted = _along(of_beta, axis, x) + normalized * _along(of_gamma, axis, x)
        of_x = (dy - fitted / _count(x, others)) * _along(inverse * gamma, axis, x)
        return of_gamma * weights[0] + of_beta * weights[1] + (of_x * weights[2]).sum(others)

    ones = full(results[0].sizes, 1, results[0].dtype)
    return vjp(weighted, ones, *operands, *or_zeros(cotangents, results))[: len(operands)]


@gradient("layer_normalization")
def _layer_norm(
    g: Term, x: Term, gamma: Term | None, _: Term | None, *, axis: int, epsilon: float
) -> Gradients:
    axes = range(axis_index(axis, x.rank), x.rank)

    def mean(y: Term) -> Term:
        return y.sum(axes, keepdims=True) / _count(x, axes)

    centred = x - mean(x)
    centred -= mean(centred)  # As in the op: what the first mean lost to rounding.
    inverse = 1 / apply("sqrt", mean(centred * centred) + epsilon)
    normalized, scaled = centred * inverse, g if gamma is None else g * gamma
    of_x = (scaled - mean(scaled) - normalized * mean(scaled * normalized)) * inverse
    return of_x, g * normalized, g
