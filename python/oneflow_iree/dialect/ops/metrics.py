"""Ops that decode or score a model's predictions."""

from oneflow_iree.dialect.spec import define

define(
    "ctc_greedy_decoder", "log_probs input_lengths -> decoded neg_sum_logits", merge_repeated=False
)
define("roc_auc_score", "label pred -> out")
