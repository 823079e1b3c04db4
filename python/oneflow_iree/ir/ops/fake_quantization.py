"""The ops of quantisation-aware training, which round floats to a grid and keep them floats."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from oneflow_iree.ir.attributes import POSITIVE_INT, Attributes, one_of
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import type_rule, unchanged
from oneflow_iree.ir.types import TensorType

_GRID: dict[str, Any] = {
    "quantization_formula": one_of("google", "cambricon"),
    "quantization_bit": POSITIVE_INT.defaulting_to(8),
    "quantization_scheme": one_of("symmetric", "affine"),
}


def _check_observer(attributes: Attributes, _: Collection[str]) -> str | None:
    if attributes["quantization_formula"] == "google" or attributes["per_layer_quantization"]:
        return None
    return "does not support the cambricon formula for each channel"


define("quantization fake_quantization", "in scale zero_point -> out", **_GRID)
define(
    "min_max_observer",
    "in -> scale zero_point",
    per_layer_quantization=True,
    check=_check_observer,
    **_GRID,
)
define(
    "moving_average_min_max_observer",
    "in current_train_step moving_max moving_min -> scale zero_point",
    ignored="momentum stop_update_after_iters",
    training=False,
    check=lambda attributes, _: (
        "updates its statistics in training mode; call eval() on the module"
        if attributes["training"]
        else None
    ),
    **_GRID,
)


type_rule("quantization fake_quantization")(unchanged)


@type_rule("min_max_observer moving_average_min_max_observer")
def _observer(x: TensorType, *_: object, per_layer_quantization: bool = True) -> list[TensorType]:
    return [x.with_shape(1 if per_layer_quantization else x.sizes[0])] * 2
