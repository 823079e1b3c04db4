"""Losses. Each gives one value a sample, and other ops take their sum or mean."""

from oneflow_iree.dialect.attributes import FLOAT, INT
from oneflow_iree.dialect.spec import define

define("nll", "input target weight? -> output out_weight", ignore_index=INT)
define("binary_cross_entropy", "input target weight? -> out")
define(
    "binary_cross_entropy_with_logits",
    "input target weight? pos_weight? -> out",
    ignored="has_pos_weight",
)
define("binary_cross_entropy_with_logits_reduce_mean", "input target -> out")
define("sparse_cross_entropy sparse_cross_entropy_ms", "prediction label -> out", depth=INT)
define("softmax_cross_entropy", "prediction label -> prob out")
define("sparse_softmax_cross_entropy", "prediction label -> prob out", depth=INT)
define("kl_div_loss", "input target -> out", log_target=False)
define("smooth_l1_loss", "input target -> out", beta=FLOAT)
define("combined_margin_loss", "x label -> y theta", m1=FLOAT, m2=FLOAT, m3=FLOAT, ignored="depth")
