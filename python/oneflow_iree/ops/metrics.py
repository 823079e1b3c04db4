"""Ops that decode or score a model's predictions."""

from __future__ import annotations

import math
import operator

from oneflow_iree.autodiff.rules import piecewise_constant
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import has_sizes, same, type_rule
from oneflow_iree.ir.types import BOOL, FLOAT32, FLOAT64, INT64, TensorType
from oneflow_iree.lowering.builder.control_flow import scan
from oneflow_iree.lowering.builder.generic import elementwise, from_indices, transpose
from oneflow_iree.lowering.builder.guards import require_all
from oneflow_iree.lowering.builder.indexing import pick_from_rows
from oneflow_iree.lowering.builder.movement import reshape
from oneflow_iree.lowering.builder.reductions import sum_over
from oneflow_iree.lowering.builder.scalars import Scalar, maximum, minimum, select
from oneflow_iree.lowering.builder.tensors import Tensor, product, require_elements, size_as
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.ops.sorting import index_of_largest, insertion_point, sort
from oneflow_iree.support.errors import Error

define(
    "ctc_greedy_decoder",
    "log_probs input_lengths:any -> decoded neg_sum_logits",
    merge_repeated=False,
)


@type_rule("ctc_greedy_decoder")
def _decoder(log_probs: TensorType, lengths: TensorType) -> list[TensorType]:
    if log_probs.rank != 3 or lengths.dtype != INT64:
        raise Error(f"needs [time, batch, labels] and int64 lengths, not {log_probs}, {lengths}")
    steps, (batch,) = log_probs.sizes[0], has_sizes(lengths, log_probs.sizes[1])
    return [TensorType.sized((batch, steps), INT64), log_probs.with_shape(batch, 1)]


@lowers("ctc_greedy_decoder")
def ctc_greedy_decoder(log_probs: Tensor, lengths: Tensor, *, merge_repeated: bool) -> list[Tensor]:
    """Each step's likeliest label, without blanks, which are the last label. Zeros follow."""
    require_elements(log_probs, log_probs.shape[:2])
    steps, batch, labels = log_probs.shape
    require_all(lambda n: n <= size_as(steps, INT64), lengths, problem="a length is out of range")
    by_sample = transpose(log_probs, [1, 0, 2])
    best = index_of_largest(by_sample)
    is_live = from_indices([batch, steps], lambda b, t: t < lengths.gather(b), BOOL)

    def is_kept(sample: Scalar, step: Scalar) -> Scalar:
        label = best.gather(sample, step)
        kept = is_live.gather(sample, step) & label.differs_from(size_as(labels - 1, INT64))
        if not merge_repeated:
            return kept
        return kept & (
            step.equals(0) | label.differs_from(best.gather(sample, maximum(step - 1, 0)))
        )

    kept_so_far = scan(from_indices([batch, steps], is_kept, INT64), 1, 0, operator.add)

    def decode(sample: Scalar, place: Scalar) -> Scalar:
        step = insertion_point(kept_so_far, [sample], place.to(INT64), right=True)
        last = size_as(steps - 1, INT64)
        return select(step <= last, best.gather(sample, minimum(step, last)), 0)

    costs = elementwise(
        lambda p, live: select(live, -p, 0), pick_from_rows(by_sample, best), is_live
    )
    return [from_indices([batch, steps], decode, INT64), sum_over(costs, [1], keepdims=True)]


define("roc_auc_score", "label:any pred -> out")
piecewise_constant("roc_auc_score")


@type_rule("roc_auc_score")
def _area(label: TensorType, prediction: TensorType) -> TensorType:
    same(math.prod(label.sizes), math.prod(prediction.sizes))
    return TensorType((1,), FLOAT32)


@lowers("roc_auc_score")
def roc_auc_score(labels: Tensor, scores: Tensor) -> Tensor:
    """From the ranks of the positive samples. As in eager, a score's sign flips its label."""
    count = product(scores.shape)
    labels, scores = reshape(labels, [count]), reshape(scores, [count])
    ordered = sort(elementwise(abs, scores))[0]

    def rank_if_positive(label: Scalar, score: Scalar) -> Scalar:
        below, up_to = (insertion_point(ordered, [], abs(score), right) for right in (False, True))
        mean_rank = (below + up_to + 1).to(FLOAT64) / 2
        return select(select(label.equals(0), -score, score) > 0, mean_rank, 0)

    def area(ranks: Scalar, positives: Scalar) -> Scalar:
        negatives = size_as(count, FLOAT64) - positives
        return (ranks - positives * (positives + 1) / 2) / (positives * negatives)

    ranks = sum_over(elementwise(rank_if_positive, labels, scores), [0], keepdims=True)
    positives = sum_over(elementwise(lambda x: x.differs_from(0), labels, dtype=FLOAT64), [0])
    return elementwise(area, ranks, positives, dtype=FLOAT32)
