"""Ops that read at indices that come from data."""

from oneflow_iree.dialect.attributes import DTYPE, INT, SIZE
from oneflow_iree.dialect.spec import define

define("gather", "in indices -> out", axis=INT)
define("embedding", "weight indices -> out", ignored="padding_idx scale_grad_by_freq")
define("batch_gather", "in indices -> out")
define("dim_gather", "input index -> output", dim=INT)
define("gather_nd", "params indices -> out")
define(
    "one_hot",
    "indices -> out",
    depth=SIZE,
    dtype=DTYPE,
    floating_on_value=0.0,
    floating_off_value=0.0,
    integer_on_value=0,
    integer_off_value=0,
)
