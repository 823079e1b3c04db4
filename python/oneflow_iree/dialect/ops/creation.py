"""Ops that make tensors."""

from oneflow_iree.dialect.attributes import DTYPE, FLOAT_OR_SIZE, SIZE, SIZES, STRING
from oneflow_iree.dialect.spec import define

define(
    "variable", "-> out", ours=True, op_name=STRING, ignored="data_type shape trainable model_name"
)
define(
    "constant",
    "-> out",
    shape=SIZES,
    dtype=DTYPE,
    is_floating_value=False,
    floating_value=0.0,
    integer_value=0,
)
define("tensor_constant", "in -> out", shape=SIZES, dtype=DTYPE)
define("empty", "-> out", shape=SIZES, dtype=DTYPE, ignored="device_type device_id")
define("fill_", "in -> out", is_floating_value=False, floating_value=0.0, integral_value=0)
define("fill_tensor_", "in value -> out")
define("eye", "-> out", rows=SIZE, cols=SIZE, dtype=DTYPE)
define(
    "arange",
    "-> out",
    dtype=DTYPE,
    integer_start=SIZE.defaulting_to(0),
    integer_limit=SIZE.defaulting_to(0),
    integer_delta=0,
    float_start=FLOAT_OR_SIZE.defaulting_to(0.0),
    float_limit=FLOAT_OR_SIZE.defaulting_to(0.0),
    float_delta=0.0,
)
