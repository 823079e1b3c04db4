"""Normalisation, and dropout."""

from collections.abc import Collection

from oneflow_iree.dialect.attributes import FLOAT, INT, Attributes
from oneflow_iree.dialect.spec import define, refuse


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
