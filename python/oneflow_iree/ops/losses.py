"""Losses. Each gives one value a sample, and other ops take their sum or mean."""

from __future__ import annotations

import math
import operator

from oneflow_iree.autodiff.reverse import or_zeros
from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, arange, size, where
from oneflow_iree.ir import Op
from oneflow_iree.ir.attributes import FLOAT, INT
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import (
    expect,
    has_sizes,
    same,
    same_sizes,
    type_rule,
    with_an_axis,
    with_size,
)
from oneflow_iree.ir.types import FLOAT32, INT64, TensorType
from oneflow_iree.lowering.builder import functions
from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.generic import (
    Read,
    cast,
    elementwise,
    generate,
    loops,
)
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.builder.indexing import (
    clamped,
    is_index_of,
    pick_from_rows,
    require_in_range,
)
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.reductions import sum_over
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, select
from oneflow_iree.lowering.builder.tensors import Tensor, product, size_as
from oneflow_iree.lowering.registry import lowers, lowers_elementwise
from oneflow_iree.ops.activations import log_softmax, softmax
from oneflow_iree.ops.trigonometry import acos, cos
from oneflow_iree.support.errors import Error

_LEAST_PROBABILITY = 1e-20
_LEAST_BINARY_LOG = -100
_LEAST_BINARY_VARIANCE = 1e-12

define("nll", "input target:int weight? -> output out_weight", ignore_index=INT)


@type_rule("nll")
def _nll(x: TensorType, target: TensorType, weight: TensorType | None) -> list[TensorType]:
    losses = _of_rows(x, target)
    if weight:
        same(x.sizes[-1], math.prod(weight.sizes))
    return [losses, losses]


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


@gradient("nll")
def _nll_gradient(
    _: Term | None,
    x: Term,
    target: Term,
    weight: Term | None,
    *,
    ignore_index: int,
    results: list[Term],
    cotangents: list[Term | None],
) -> tuple[Term, None, Term | None]:
    of_loss, of_weight = map(_by_row, or_zeros(cotangents, results))
    label = target.to(INT64)
    is_picked = _is_label(where(label.equals(ignore_index), -1, label), x)
    if weight is None:
        return where(is_picked, -of_loss, 0), None, None
    of_classes = where(is_picked, of_weight - of_loss * x, 0).sum_to(x.sizes[-1:])
    of_scores = where(is_picked, -of_loss * _by_row(results[1]), 0)
    return of_scores, None, of_classes.reshape(weight.sizes)


def _by_row(x: Term) -> Term:
    return x.reshape([*x.sizes, 1])


def _is_label(label: Term, scores: Term) -> Term:
    return _by_row(label.to(INT64)).equals(arange(scores.sizes[-1]))


define("binary_cross_entropy", "input target weight? -> out", Trait.FLOAT)
define(
    "binary_cross_entropy_with_logits",
    "input:any target weight? pos_weight? -> out",
    Trait.FLOAT,
    ignored="has_pos_weight",
    implied=lambda _, *operands: {"has_pos_weight": operands[-1] is not None},
)
define("kl_div_loss", "input target -> out", Trait.FLOAT, log_target=False)
define("smooth_l1_loss", "input target -> out", beta=FLOAT)


@type_rule("binary_cross_entropy binary_cross_entropy_with_logits kl_div_loss smooth_l1_loss")
def _of_elements(
    x: TensorType,
    target: TensorType,
    weight: TensorType | None = None,
    pos_weight: TensorType | None = None,
) -> TensorType:
    if pos_weight and (count := math.prod(pos_weight.sizes)) != 1:
        same(count, with_an_axis(x).sizes[-1])
    return target.with_shape(*same_sizes(x.sizes, target.sizes, (weight or x).sizes))


@lowers("binary_cross_entropy")
def binary_cross_entropy(x: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    problem = "an input of binary_cross_entropy is outside [0, 1], so it is not a probability"
    require_all(lambda p: (p >= 0) & (p <= 1), x, problem=problem)

    def loss(p: Scalar, t: Scalar) -> Scalar:
        log_of_no = maximum(functions.log1p(-p), _LEAST_BINARY_LOG)
        return (t - 1) * log_of_no - t * maximum(functions.log(p), _LEAST_BINARY_LOG)

    return _weighted(elementwise(loss, x, target), weight)


@gradient("binary_cross_entropy")
def _binary_gradient(g: Term, p: Term, t: Term, weight: Term | None) -> tuple[Term, ...]:
    of_weight = g * apply("binary_cross_entropy", p, t)
    g = g if weight is None else g * weight
    variance = apply("clip_by_scalar_min", (1 - p) * p, floating_min=_LEAST_BINARY_VARIANCE)
    return g * (p - t) / variance, g * (apply("log1p", -p) - apply("log", p)), of_weight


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


@gradient("binary_cross_entropy_with_logits")
def _with_logits_gradient(
    g: Term, x: Term, t: Term, weight: Term | None, pos_weight: Term | None
) -> tuple[Term, ...]:
    probability, x = apply("sigmoid", x).to(t.dtype), x.to(t.dtype)
    log_of_yes, weighted = apply("log_sigmoid", x), g if weight is None else g * weight
    if pos_weight is None:
        return weighted * (probability - t), -weighted * x, g * ((1 - t) * x - log_of_yes)
    of_positive = pos_weight.reshape([math.prod(pos_weight.sizes)] if x.rank else [])
    factor = of_positive * t + 1 - t
    return (
        weighted * (factor * probability - of_positive * t),
        -weighted * (x + (of_positive - 1) * log_of_yes),
        g * ((1 - t) * x - factor * log_of_yes),
        (-weighted * t * log_of_yes).sum_to(of_positive.sizes).reshape(pos_weight.sizes),
    )


define("binary_cross_entropy_with_logits_reduce_mean", "input:any target -> out", Trait.FLOAT)


@type_rule("binary_cross_entropy_with_logits_reduce_mean")
def _of_all_elements(x: TensorType, target: TensorType) -> TensorType:
    expect(x.dtype.kind == "f", f"does not support {x.dtype}; cast to a float first")
    return _of_elements(x, target).with_shape()


@lowers("binary_cross_entropy_with_logits_reduce_mean")
def mean_binary_cross_entropy_with_logits(x: Tensor, target: Tensor) -> Tensor:
    wider = max(x.dtype, target.dtype, key=lambda dtype: dtype.itemsize)
    losses = binary_cross_entropy_with_logits(x, cast(target, wider), None, None)
    total, count = sum_over(losses, range(x.rank)), product(x.shape)
    return elementwise(lambda e: e / size_as(count, e.dtype), total, dtype=target.dtype)


@gradient("binary_cross_entropy_with_logits_reduce_mean")
def _mean_with_logits_gradient(g: Term, x: Term, t: Term) -> tuple[Term, ...]:
    wider = max(x.dtype, t.dtype, key=lambda dtype: dtype.itemsize)
    share = g.to(wider) / size(math.prod(x.sizes), wider)
    return _with_logits_gradient(share, x, t.to(wider), None, None)[:2]


define(
    "sparse_cross_entropy sparse_cross_entropy_ms",
    "prediction label:int -> out",
    Trait.FLOAT,
    depth=INT,
)


@type_rule("sparse_cross_entropy sparse_cross_entropy_ms")
def _of_rows(x: TensorType, label: TensorType, *, depth: int = 1) -> TensorType:
    expect(depth > 0, f"needs a positive depth, not {depth}")
    expect(x.rank, f"needs an axis of classes, which {x} lacks")
    return x.with_shape(*has_sizes(label, *x.sizes[:-1]))


@lowers("sparse_cross_entropy", "sparse_cross_entropy_ms")
def sparse_cross_entropy(probabilities: Tensor, label: Tensor, *, depth: int) -> Tensor:
    return elementwise(lambda p: -_floored_log(p), _of_label(probabilities, label, depth))


@gradient("sparse_cross_entropy sparse_cross_entropy_ms")
def _sparse_gradient(g: Term, probabilities: Term, label: Term) -> Term:
    floored = apply("clip_by_scalar_min", probabilities, floating_min=_LEAST_PROBABILITY)
    return where(_is_label(label, probabilities), _by_row(-g) / floored, 0)


define("sparse_softmax_cross_entropy", "prediction label:int -> prob out", Trait.FLOAT, depth=INT)


@type_rule("sparse_softmax_cross_entropy")
def _of_rows_with_scores(x: TensorType, label: TensorType, *, depth: int) -> list[TensorType]:
    return [x, _of_rows(x, label, depth=depth)]


@lowers("sparse_softmax_cross_entropy")
def sparse_softmax_cross_entropy(logits: Tensor, label: Tensor, *, depth: int) -> list[Tensor]:
    logs = log_softmax(logits)
    return [logs, elementwise(operator.neg, _of_label(logs, label, depth))]


@gradient("sparse_softmax_cross_entropy")
def _sparse_softmax_gradient(
    _: Term | None, logits: Term, label: Term, *, cotangents: list[Term | None], op: Op
) -> Term:
    one_hot = _is_label(label, logits).to(logits.dtype)
    return _of_logits(logits, one_hot, _only_of_loss(cotangents, op))


def _of_logits(logits: Term, distribution: Term, g: Term) -> Term:
    return _by_row(g) * (apply("softmax", logits) - distribution)


def _only_of_loss(cotangents: list[Term | None], op: Op) -> Term:
    of_scores, of_loss = cotangents
    if of_scores is not None or of_loss is None:
        raise Error(f"'oneflow.{op.name}' has no gradient for its result 'prob'", op.source)
    return of_loss


define("softmax_cross_entropy", "prediction label -> prob out", Trait.FLOAT)


@type_rule("softmax_cross_entropy")
def _of_distributions(x: TensorType, label: TensorType) -> list[TensorType]:
    return [x, with_size(x.with_shape(*has_sizes(label, *x.sizes)), -1)]


@lowers("softmax_cross_entropy")
def softmax_cross_entropy(logits: Tensor, label: Tensor) -> list[Tensor]:
    probabilities = softmax(logits)
    terms = elementwise(lambda p, t: -t * _floored_log(p), probabilities, label)
    return [probabilities, sum_over(terms, [-1])]


@gradient("softmax_cross_entropy")
def _dense_softmax_gradient(
    _: Term | None, logits: Term, label: Term, *, cotangents: list[Term | None], op: Op
) -> Term:
    """As in eager, each row of labels is taken to be constant, and to sum to 1."""
    return _of_logits(logits, label, _only_of_loss(cotangents, op))


@lowers_elementwise("kl_div_loss")
def kl_divergence(x: Scalar, target: Scalar, *, log_target: bool) -> Scalar:
    if log_target:
        return functions.exp(target) * (target - x)
    return select(target <= 0, 0, target * (_floored_log(target) - x))


@gradient("kl_div_loss")
def _kl_gradient(g: Term, x: Term, target: Term, *, log_target: bool) -> tuple[Term, Term]:
    if log_target:
        scaled = g * apply("exp", target)
        return -scaled, (target - x + 1) * scaled
    return where(target > 0, -target * g, 0), (apply("log", target) + 1 - x) * g


@lowers_elementwise("smooth_l1_loss")
def smooth_l1(x: Scalar, target: Scalar, *, beta: float) -> Scalar:
    distance = maximum(x - target, target - x)
    return select(distance < beta, distance * 0.5 * (distance / beta), distance - 0.5 * beta)


@gradient("smooth_l1_loss")
def _smooth_l1_gradient(g: Term, x: Term, target: Term, *, beta: float) -> tuple[Term, Term]:
    difference = x - target
    slope = apply("sign", difference)
    if beta:
        slope = where(apply("abs", difference) < beta, difference / beta, slope)
    return slope * g, -slope * g


define(
    "combined_margin_loss",
    "x label:int -> y theta",
    Trait.FLOAT,
    m1=FLOAT,
    m2=FLOAT,
    m3=FLOAT,
    ignored="depth",
    implied=lambda _, x, label: {"depth": x.shape[1]},
)


@type_rule("combined_margin_loss")
def _combined_margin(x: TensorType, label: TensorType) -> list[TensorType]:
    expect(x.rank >= 2, f"needs an axis of samples and one of classes, not {x}")
    samples = same(x.sizes[0], math.prod(label.sizes))
    return [x, x.with_shape(*([samples] if label.rank == 1 else label.sizes))]


@lowers("combined_margin_loss")
def combined_margin(x: Tensor, label: Tensor, *, m1: float, m2: float, m3: float) -> list[Tensor]:
    """Gives each sample's own cosine the margins of SphereFace, ArcFace and CosFace."""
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


@gradient("combined_margin_loss")
def _combined_margin_gradient(g: Term, x: Term, label: Term, *, m1: float, m2: float) -> Term:
    cosines = x.reshape([x.sizes[0], math.prod(x.sizes[1:])])
    is_own = _is_label(label.reshape(x.sizes[:1]), cosines)
    angle = apply("acos", where(is_own, cosines, 0).sum([1], keepdims=True))
    slope = apply("sin", angle * m1 + m2) * m1 / apply("sin", angle)
    return g * where(is_own, slope, 1).reshape(x.sizes)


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
