"""Ops that decode or score a model's predictions."""

from __future__ import annotations

from oneflow_iree.ir.sizes import product
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import same, type_rule
from oneflow_iree.ir.types import FLOAT32, INT64, TensorType

define(
    "ctc_greedy_decoder", "log_probs input_lengths -> decoded neg_sum_logits", merge_repeated=False
)
define("roc_auc_score", "label pred -> out")


@type_rule("ctc_greedy_decoder")
def _decoder(log_probs: TensorType, lengths: TensorType) -> list[TensorType]:
    steps, batch = log_probs.sizes[0], same(log_probs.sizes[1], lengths.sizes[0])
    return [TensorType.sized((batch, steps), INT64), log_probs.with_shape(batch, 1)]


@type_rule("roc_auc_score")
def _area(label: TensorType, prediction: TensorType) -> TensorType:
    same(product(label.sizes), product(prediction.sizes))
    return TensorType((1,), FLOAT32)
