"""The loss of connectionist temporal classification."""

from __future__ import annotations

import functools
import math
import operator

from oneflow_iree.autodiff import terms
from oneflow_iree.autodiff.rules import gradient
from oneflow_iree.autodiff.terms import Term, apply, arange, where
from oneflow_iree.ir.attributes import INT
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, or_else, same_sizes, type_rule
from oneflow_iree.ir.types import INT64, TensorType
from oneflow_iree.lowering.builder.control_flow import repeat, scan
from oneflow_iree.lowering.builder.functions import exp, log
from oneflow_iree.lowering.builder.generic import cast, from_indices
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.builder.indexing import clamped, is_index_of, require_in_range
from oneflow_iree.lowering.builder.movement import with_spare_element
from oneflow_iree.lowering.builder.scalars import Scalar, constant, maximum, select
from oneflow_iree.lowering.builder.tensors import Tensor, full
from oneflow_iree.lowering.registry import Context, lowers
from oneflow_iree.support.errors import Error

define(
    "ctc_loss",
    "log_probs targets:int input_lengths:int target_lengths:int -> loss alpha",
    Trait.FLOAT,
    max_target_length=INT,
    blank=0,
    zero_infinity=False,  # Only the gradient reads it: other ops zero an infinite loss.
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


def _log_sum_exp(*logs: Scalar) -> Scalar:
    largest = functools.reduce(maximum, logs)
    shift = select(largest.equals(-math.inf), 0, largest)
    return log(functools.reduce(operator.add, [exp(each - shift) for each in logs])) + shift


@gradient("ctc_loss")
def _ctc_gradient(
    g: Term,
    log_probs: Term,
    targets: Term,
    input_lengths: Term,
    target_lengths: Term,
    *,
    y: Term,
    max_target_length: int,
    blank: int,
    zero_infinity: bool,
) -> Term:
    """The forward-backward algorithm. As in eager and PyTorch, it gives the gradient of the logits,
    which a `log_softmax` in front passes on as it is."""
    (steps, samples, _), state = log_probs.sizes, arange(2 * max_target_length + 1)
    lengths, loss = target_lengths.to(INT64).reshape([samples, 1]), y.reshape([samples, 1])
    is_running = arange(steps).reshape([steps, 1, 1]) < input_lengths.to(INT64).reshape(
        [samples, 1]
    )
    labels = _labels_of(targets, lengths, max_target_length, blank)
    columns = labels.expand([steps, *labels.sizes])
    emitted = apply("dim_gather", log_probs, columns, dim=2)
    before = _arrivals(emitted, labels, is_running, state.equals(0).expand(labels.sizes))
    is_last = state.equals(lengths * 2).flip(1)
    after = _arrivals(emitted.flip(0, 2), labels.flip(1), is_running.flip(0), is_last).flip(0, 2)
    shares = apply("softmax", before + emitted + after)
    used = apply("dim_scatter_add", terms.zeros_like(log_probs), columns, shares, dim=2)
    found = (apply("exp", log_probs) - used) * g.reshape([samples, 1])
    found = where(loss.equals(math.inf), 0 if zero_infinity else math.nan, found)
    return where(is_running, found, 0)


def _labels_of(targets: Term, lengths: Term, longest: int, blank: int) -> Term:
    """`_state_labels`, in ops."""
    samples = lengths.sizes[0]
    if targets.type.is_empty:
        return terms.full([samples, 2 * longest + 1], blank, INT64)
    if targets.rank == 1:
        starts = apply("cumsum", lengths, dim=0) - lengths
    else:
        starts = arange(samples).reshape([samples, 1]) * terms.size(targets.sizes[1], INT64)
    state = arange(2 * longest + 1)
    position = state / 2
    is_target = (state > position * 2) & (position < lengths)
    flat = targets.to(INT64).reshape([math.prod(targets.sizes)])
    return where(
        is_target, apply("gather", flat, where(is_target, starts + position, 0), axis=0), blank
    )


def _arrivals(emitted: Term, labels: Term, is_running: Term, is_start: Term) -> Term:
    """For each step, the log of the probability of all paths into each state, up to a constant."""

    def back(x: Term, count: int) -> Term:
        state = arange(x.sizes[1])
        return apply("gather", x, where(state < count, state, state - count), axis=1)

    def advance(scores: Term, row: Term, runs: Term, cannot_skip: Term) -> tuple[Term, Term]:
        moved = where(arange(scores.sizes[1]) > 0, back(scores, 1), -math.inf)
        logs = [scores, moved, where(cannot_skip, -math.inf, back(scores, 2))]
        largest = functools.reduce(functools.partial(apply, "elementwise_maximum"), logs)
        shift = where(largest.equals(-math.inf), 0, largest)
        total = functools.reduce(operator.add, (apply("exp", each - shift) for each in logs))
        # Logs that grew with each step would lose their digits.
        arrived = apply("log", total) + (
            shift - apply("reduce", scores, kind="max", axis=(1,), keepdims=True)
        )
        return where(runs, arrived + row, scores), arrived

    start = where(is_start, emitted.like(0), -math.inf)
    return terms.scan(advance, start, [emitted, is_running], [labels.equals(back(labels, 2))])
