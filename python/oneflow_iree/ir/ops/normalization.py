"""Normalisation, and dropout."""

from __future__ import annotations

from collections.abc import Collection

from oneflow_iree.ir.attributes import FLOAT, INT, Attributes
from oneflow_iree.ir.sizes import product
from oneflow_iree.ir.spec import define, refuse
from oneflow_iree.ir.type_rules import ceil_div, same, same_sizes, type_rule, with_size
from oneflow_iree.ir.types import INT32, TensorType


def _updates_no_statistics(attributes: Attributes, operands: Collection[str]) -> str | None:
    statistics = sum(name in operands for name in ("moving_mean", "moving_variance"))
    if attributes["training"] and statistics:
        return "is batch norm in training mode; call .eval() on the module first"
    if not attributes["training"] and statistics != 2:
        return "needs moving_mean and moving_variance unless it is training"
    return None


define(
    "normalization",
    "x moving_mean? moving_variance? gamma beta -> y mean? inv_variance?",
    axis=INT,
    epsilon=FLOAT,
    training=False,
    ignored="momentum",
    check=_updates_no_statistics,
)
define(
    "normalization_add_relu",
    "x addend? moving_mean? moving_variance? gamma beta -> y reserve_space mean? inv_variance?",
    axis=INT,
    epsilon=FLOAT,
    training=False,
    ignored="momentum",
    check=_updates_no_statistics,
)
define("l2_normalize", "x -> y square_x_sum", axis=INT, epsilon=FLOAT)
refuse(
    "dropout random_mask_like",
    "dropout in training mode is random; call .eval() on the module first",
)


@type_rule("normalization")
def _batch_norm(x: TensorType, *parameters: TensorType | None, axis: int) -> list[TensorType]:
    given = [parameter for parameter in parameters if parameter]
    channels = same(x.sizes[axis], *(parameter.sizes[0] for parameter in given))
    return [with_size(x, axis, channels), *[given[-1].with_shape(channels)] * 2]


@type_rule("normalization_add_relu")
def _batch_norm_add_relu(
    x: TensorType, addend: TensorType | None, *parameters: TensorType | None, axis: int
) -> list[TensorType]:
    same_sizes(x.sizes, (addend or x).sizes)
    y, *statistics = _batch_norm(x, *parameters, axis=axis)
    bits = TensorType.sized([ceil_div(product(x.sizes), 32)], INT32)
    return [y, bits, *statistics]


@type_rule("l2_normalize")
def _l2_normalize(x: TensorType, *, axis: int) -> list[TensorType]:
    return [x, with_size(x, axis, 1)]
