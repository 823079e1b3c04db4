"""Losses. Each gives one value a sample, and other ops take their sum or mean."""

from __future__ import annotations

from oneflow_iree.ir.attributes import FLOAT, INT
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import same, same_sizes, type_rule
from oneflow_iree.ir.types import TensorType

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


@type_rule("nll")
def _nll(x: TensorType, target: TensorType, weight: TensorType | None) -> list[TensorType]:
    same(x.sizes[-1], *(weight.sizes if weight else ()))
    return [x.with_shape(same(x.sizes[0], target.sizes[0]))] * 2


@type_rule("binary_cross_entropy binary_cross_entropy_with_logits kl_div_loss smooth_l1_loss")
def _of_elements(
    x: TensorType, target: TensorType, weight: TensorType | None = None, *_: object
) -> TensorType:
    return target.with_shape(*same_sizes(x.sizes, target.sizes, (weight or x).sizes))


@type_rule("binary_cross_entropy_with_logits_reduce_mean")
def _of_all_elements(x: TensorType, target: TensorType) -> TensorType:
    return _of_elements(x, target).with_shape()


@type_rule("sparse_cross_entropy sparse_cross_entropy_ms")
def _of_rows(x: TensorType, label: TensorType) -> TensorType:
    return x.with_shape(*same_sizes(x.sizes[:-1], label.sizes[: x.rank - 1]))


@type_rule("softmax_cross_entropy sparse_softmax_cross_entropy combined_margin_loss")
def _of_rows_with_scores(x: TensorType, label: TensorType) -> list[TensorType]:
    same(x.sizes[-1], *label.sizes[x.rank - 1 :])
    return [x, _of_rows(x, label)]
