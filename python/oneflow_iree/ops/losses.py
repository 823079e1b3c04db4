"""Losses. Each gives one value a sample, and other ops take their sum or mean."""

from __future__ import annotations

import functools
import math
import operator

from oneflow_iree.ir.attributes import FLOAT, INT
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import (
    expect,
    has_sizes,
    or_else,
    same,
    same_sizes,
    type_rule,
    with_an_axis,
    with_size,
)
from oneflow_iree.ir.types import FLOAT32, INT64, TensorType
from oneflow_iree.lowering.builder import functions
from oneflow_iree.lowering.builder.barriers import materialized
from oneflow_iree.lowering.builder.control_flow import repeat, scan
from oneflow_iree.lowering.builder.functions import exp, log
from oneflow_iree.lowering.builder.generic import (
    Read,
    cast,
    elementwise,
    from_indices,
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
from oneflow_iree.lowering.builder.movement import reshape, with_spare_element
from oneflow_iree.lowering.builder.reductions import sum_over
from oneflow_iree.lowering.builder.scalars import Scalar, constant, maximum, select
from oneflow_iree.lowering.builder.tensors import Tensor, full, product, size_as
from oneflow_iree.lowering.registry import Context, lowers, lowers_elementwise
from oneflow_iree.ops.activations import log_softmax, softmax
from oneflow_iree.ops.trigonometry import acos, cos
from oneflow_iree.support.errors import Error

_LEAST_PROBABILITY = 1e-20
_LEAST_BINARY_LOG = -100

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


define("sparse_softmax_cross_entropy", "prediction label:int -> prob out", Trait.FLOAT, depth=INT)


@type_rule("sparse_softmax_cross_entropy")
def _of_rows_with_scores(x: TensorType, label: TensorType, *, depth: int) -> list[TensorType]:
    return [x, _of_rows(x, label, depth=depth)]


@lowers("sparse_softmax_cross_entropy")
def sparse_softmax_cross_entropy(logits: Tensor, label: Tensor, *, depth: int) -> list[Tensor]:
    logs = log_softmax(logits)
    return [logs, elementwise(operator.neg, _of_label(logs, label, depth))]


define("softmax_cross_entropy", "prediction label -> prob out", Trait.FLOAT)


@type_rule("softmax_cross_entropy")
def _of_distributions(x: TensorType, label: TensorType) -> list[TensorType]:
    return [x, with_size(x.with_shape(*has_sizes(label, *x.sizes)), -1)]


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


define(
    "ctc_loss",
    "log_probs targets:int input_lengths:int target_lengths:int -> loss alpha",
    Trait.FLOAT,
    max_target_length=INT,
    blank=0,
    ignored="zero_infinity",  # Only the gradient reads it: other ops zero an infinite loss.
)


@type_rule("ctc_loss")
def _ctc_loss(
    log_probs: TensorType, targets: TensorType, *lengths: TensorType, max_target_length: int
) -> list[TensorType]:
    fits = log_probs.rank == 3 and targets.rank in (1, 2) and max_target_length >= 0
    expect(fits, f"cannot score the targets {targets} with {log_probs}")
    steps = log_probs.sizes[0]
    with or_else("needs an input length and a target length for each sample"):
        (batch,) = same_sizes(log_probs.sizes[1:2], *(x.sizes for x in lengths))
    alpha = log_probs.with_shape(batch, steps, 2 * max_target_length + 1)
    return [log_probs.with_shape(batch), alpha]


@lowers("ctc_loss")
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    *,
    max_target_length: int,
    blank: int,
    context: Context,
) -> list[Tensor | None]:
    """The forward algorithm. A sample's states are its targets, with a blank around each."""
    if context.is_used[1]:
        raise Error("does not give alpha, which only the gradient needs")
    if log_probs.type.is_empty:
        raise Error(f"cannot score the targets {targets.type} with {log_probs.type}")
    steps, samples, classes = log_probs.shape
    problem = "an input length of ctc_loss is out of range"
    require_all(lambda length: is_index_of(length - 1, steps), input_lengths, problem=problem)
    labels = _state_labels(targets, cast(target_lengths, INT64), max_target_length, blank)
    require_in_range([labels], [classes])
    states = labels.shape[1]

    def advance(time: Scalar, scores: Tensor) -> list[Tensor]:
        def score(sample: Scalar, state: Scalar) -> Scalar:
            label = labels.gather(sample, state)
            one_back, two_back = (maximum(state - back, 0) for back in (1, 2))
            can_skip = (state > 1) & label.differs_from(labels.gather(sample, two_back))
            stayed = scores.gather(sample, state)
            moved = select(state > 0, scores.gather(sample, one_back), -math.inf)
            skipped = select(can_skip, scores.gather(sample, two_back), -math.inf)
            emitted = log_probs.gather(time, sample, clamped(label, classes))
            is_running = input_lengths.gather(sample).to(INT64) > time
            return select(is_running, _log_sum_exp(stayed, moved, skipped) + emitted, stayed)

        return [from_indices(labels.shape, score, log_probs.dtype)]

    def at_start(_: Scalar, state: Scalar) -> Scalar:
        return select(state.equals(0), constant(0, log_probs.dtype), -math.inf)

    (scores,) = repeat(steps, advance, from_indices(labels.shape, at_start, log_probs.dtype))

    def loss(sample: Scalar) -> Scalar:
        last = target_lengths.gather(sample) * 2
        on_blank, on_target = (scores.gather(sample, clamped(s, states)) for s in (last, last - 1))
        return -_log_sum_exp(on_blank, select(last > 0, on_target, -math.inf))

    return [from_indices([samples], loss, log_probs.dtype), None]


def _state_labels(targets: Tensor, lengths: Tensor, longest: int, blank: int) -> Tensor:
    """`targets` has a padded row for each sample, or all of them end to end."""
    shape, width = [lengths.shape[0], 2 * longest + 1], targets.shape[-1]
    ends = scan(lengths, 0, 0, operator.add) if targets.rank == 1 else lengths

    def fits(length: Scalar, end: Scalar) -> Scalar:
        return is_index_of(length, longest + 1) & is_index_of(end, width + 1)

    require_all(fits, lengths, ends, problem="a target length of ctc_loss is out of range")
    if targets.type.is_empty:
        return full(shape, blank, INT64)
    spared = with_spare_element(targets)

    def label(sample: Scalar, state: Scalar) -> Scalar:
        length, position = lengths.gather(sample), state // 2
        column = clamped(ends.gather(sample) - length + position, width)
        row = [clamped(sample, size) for size in targets.shape[:-1]]
        is_target = (state % 2).equals(1) & (position < length)
        return select(is_target, spared.gather(*row, column).to(INT64), blank)

    return from_indices(shape, label, INT64)


def _log_sum_exp(*terms: Scalar) -> Scalar:
    largest = functools.reduce(maximum, terms)
    shift = select(largest.equals(-math.inf), 0, largest)
    return log(functools.reduce(operator.add, [exp(term - shift) for term in terms])) + shift
