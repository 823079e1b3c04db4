"""Ops that reduce axes."""

from oneflow_iree.dialect.attributes import INTS
from oneflow_iree.dialect.spec import define

define("reduce_sum", "input_tensor -> output_tensor", axis=INTS, keepdims=False)
