"""Connectionist temporal classification."""

from __future__ import annotations

from oneflow_iree.ir.attributes import INT
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import same, type_rule
from oneflow_iree.ir.types import TensorType

define(
    "ctc_loss",
    "log_probs targets input_lengths target_lengths -> loss alpha",
    max_target_length=INT,
    blank=0,
    ignored="zero_infinity",  # Only the gradient reads it: other ops zero an infinite loss.
)


@type_rule("ctc_loss")
def _ctc_loss(
    log_probs: TensorType, _: TensorType, *lengths: TensorType, max_target_length: int
) -> list[TensorType]:
    steps, batch = log_probs.sizes[0], same(log_probs.sizes[1], *(x.sizes[0] for x in lengths))
    alpha = log_probs.with_shape(batch, steps, 2 * max_target_length + 1)
    return [log_probs.with_shape(batch), alpha]
