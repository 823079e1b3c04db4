"""Ops that reduce axes."""

from oneflow_iree.dialect.attributes import INTS
from oneflow_iree.dialect.spec import define

define(
    "reduce_sum reduce_nansum reduce_prod reduce_max reduce_min reduce_any reduce_all",
    "input_tensor -> output_tensor",
    axis=INTS,
    keepdims=False,
)
define("reduce_sum_like", "x like -> y", axis=INTS)
define("reduce_max_device_stage reduce_min_device_stage", "in -> out mask count", axis=INTS)
define(
    "reduce_max_global_stage reduce_min_global_stage",
    "in device_count -> out mask",
    axis=INTS,
    keepdims=False,
)
define("sqrt_square_sum", "x -> y")
define("var", "input -> output", dim=INTS, unbiased=True, keepdim=False, ignored="dtype")
