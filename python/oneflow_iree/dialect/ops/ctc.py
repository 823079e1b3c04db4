"""Connectionist temporal classification."""

from oneflow_iree.dialect.attributes import INT
from oneflow_iree.dialect.spec import define

define(
    "ctc_loss",
    "log_probs targets input_lengths target_lengths -> loss alpha",
    max_target_length=INT,
    blank=0,
    ignored="zero_infinity",  # Only the gradient reads it: other ops zero an infinite loss.
)
