"""Losses. Each gives one value a sample, and other ops take their sum or mean."""

import operator

from oneflow_iree.ir.types import FLOAT32, INT64
from oneflow_iree.lowering.builder import (
    Read,
    Scalar,
    Tensor,
    cast,
    elementwise,
    functions,
    generate,
    loops,
    materialized,
    maximum,
    product,
    reshape,
    select,
    size_as,
    sum_over,
)
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.builder.indices import clamped, require_in_range
from oneflow_iree.lowering.builder.rows import is_index_of, pick_from_rows
from oneflow_iree.lowering.registry import lowers, lowers_elementwise
from oneflow_iree.lowering.rules.activations import log_softmax, softmax
from oneflow_iree.lowering.rules.reductions import reduce_sum
from oneflow_iree.lowering.rules.trigonometry import acos, cos
from oneflow_iree.support.errors import Error

_LEAST_PROBABILITY = 1e-20
_LEAST_BINARY_LOG = -100


@lowers("nll")
def nll(x: Tensor, target: Tensor, weight: Tensor | None, *, ignore_index: int) -> list[Tensor]:
    """As in eager, a target that names no class is ignored too."""
    picked, classes = pick_from_rows(x, target), x.shape[-1]
    if weight is not None:
        weight = reshape(weight, [classes])

    def counts(label: Scalar) -> Scalar:
        return label.to(INT64).differs_from(ignore_index) & is_index_of(label, classes)

    def weight_of(label: Scalar) -> Scalar:
        if weight is None:
            return counts(label)
        return select(counts(label), weight.gather(clamped(label, classes)), 0)

    weights = elementwise(weight_of, target, dtype=x.dtype)
    losses = elementwise(lambda t, e, w: select(counts(t), -(e * w), 0), target, picked, weights)
    return [losses, weights]


@lowers("binary_cross_entropy")
def binary_cross_entropy(x: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    problem = "an input of binary_cross_entropy is outside [0, 1], so it is not a probability"
    require_all(lambda p: (p >= 0) & (p <= 1), x, problem=problem)

    def loss(p: Scalar, t: Scalar) -> Scalar:
        log_of_no = maximum(functions.log1p(-p), _LEAST_BINARY_LOG)
        return (t - 1) * log_of_no - t * maximum(functions.log(p), _LEAST_BINARY_LOG)

    return _weighted(elementwise(loss, x, target), weight)


@lowers("binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    x: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None
) -> Tensor:
    def loss(logit: Scalar, t: Scalar, of_positive: Scalar | None = None) -> Scalar:
        tail = functions.log(1 + functions.exp(-maximum(logit, -logit)))
        if of_positive is None:
            return (1 - t) * logit + maximum(-logit, 0) + tail
        return (1 - t) * logit + (of_positive * t - t + 1) * (tail + maximum(-logit, 0))

    inputs = [cast(x, target.dtype), target]
    if pos_weight is not None:
        inputs.append(reshape(pos_weight, [product(pos_weight.shape)] if x.rank else []))
    return _weighted(elementwise(loss, *inputs), weight)


@lowers("binary_cross_entropy_with_logits_reduce_mean")
def mean_binary_cross_entropy_with_logits(x: Tensor, target: Tensor) -> Tensor:
    wider = max(x.dtype, target.dtype, key=lambda dtype: dtype.itemsize)
    losses = binary_cross_entropy_with_logits(x, cast(target, wider), None, None)
    total, count = reduce_sum(losses, axis=range(x.rank)), product(x.shape)
    return elementwise(lambda e: e / size_as(count, e.dtype), total, dtype=target.dtype)


@lowers("sparse_cross_entropy", "sparse_cross_entropy_ms")
def sparse_cross_entropy(probabilities: Tensor, label: Tensor, *, depth: int) -> Tensor:
    return elementwise(lambda p: -_floored_log(p), _of_label(probabilities, label, depth))


@lowers("sparse_softmax_cross_entropy")
def sparse_softmax_cross_entropy(logits: Tensor, label: Tensor, *, depth: int) -> list[Tensor]:
    logs = log_softmax(logits)
    return [logs, elementwise(operator.neg, _of_label(logs, label, depth))]


@lowers("softmax_cross_entropy")
def softmax_cross_entropy(logits: Tensor, label: Tensor) -> list[Tensor]:
    probabilities = softmax(logits)
    terms = elementwise(lambda p, t: -t * _floored_log(p), probabilities, label)
    return [probabilities, sum_over(terms, [-1])]


@lowers_elementwise("kl_div_loss")
def kl_divergence(x: Scalar, target: Scalar, *, log_target: bool) -> Scalar:
    if log_target:
        return functions.exp(target) * (target - x)
    return select(target <= 0, 0, target * (_floored_log(target) - x))


@lowers_elementwise("smooth_l1_loss")
def smooth_l1(x: Scalar, target: Scalar, *, beta: float) -> Scalar:
    distance = maximum(x - target, target - x)
    return select(distance < beta, distance * 0.5 * (distance / beta), distance - 0.5 * beta)


@lowers("combined_margin_loss")
def combined_margin(x: Tensor, label: Tensor, *, m1: float, m2: float, m3: float) -> list[Tensor]:
    """Gives each sample's own cosine the margins of SphereFace, ArcFace and CosFace."""
    if x.rank < 2:
        raise Error(f"needs an axis of samples and one of classes, not {x.type}")
    sample, column = loops(x.shape[0], product(x.shape[1:]))
    cosines, labels = reshape(x, [sample.size, column.size]), reshape(label, [sample.size])

    def angle(cosine: Scalar, own: Scalar) -> Scalar:
        return select(is_index_of(own, column.size), acos(cosine), 0)

    def with_margin(cosine: Scalar, own: Scalar, moved: Scalar) -> Scalar:
        return select(own.to(INT64).equals(column.value), moved, cosine)

    angles = elementwise(angle, pick_from_rows(cosines, labels), labels)
    # If it were fused, each sample's cosine would be computed again for each class.
    moved = materialized(elementwise(lambda theta: cos(theta * m1 + m2) - m3, angles))
    reads = [Read(cosines, sample, column), Read(labels, sample), Read(moved, sample)]
    y = generate([sample, column], reads, with_margin)
    return [reshape(y, x.shape), reshape(angles, label.shape)]


def _weighted(losses: Tensor, weight: Tensor | None) -> Tensor:
    return losses if weight is None else elementwise(operator.mul, losses, weight)


def _of_label(x: Tensor, label: Tensor, depth: int) -> Tensor:
    picked, classes = pick_from_rows(x, label), x.shape[-1]
    require_in_range([label], [min(depth, classes) if isinstance(classes, int) else classes])
    return picked


def _floored_log(probability: Scalar) -> Scalar:
    """Eager takes this logarithm in float32, even of a float64."""
    floored = maximum(probability, _LEAST_PROBABILITY).to(FLOAT32).to(probability.dtype)
    return functions.log(floored).to(FLOAT32).to(probability.dtype)
