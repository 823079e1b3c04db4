"""Ops that make tensors."""

from oneflow_iree.dialect.attributes import DTYPE, INT, INTS, STRING
from oneflow_iree.dialect.spec import define

define("variable", "-> out", op_name=STRING, ignored="data_type shape trainable model_name")
define(
    "constant",
    "-> out",
    shape=INTS,
    dtype=DTYPE,
    is_floating_value=False,
    floating_value=0.0,
    integer_value=0,
)
define("tensor_constant", "in -> out", shape=INTS, dtype=DTYPE)
define("empty", "-> out", shape=INTS, dtype=DTYPE, ignored="device_type device_id")
define("fill_", "in -> out", is_floating_value=False, floating_value=0.0, integral_value=0)
define("fill_tensor_", "in value -> out")
define("eye", "-> out", rows=INT, cols=INT, dtype=DTYPE)
define(
    "arange",
    "-> out",
    dtype=DTYPE,
    integer_start=0,
    integer_limit=0,
    integer_delta=0,
    float_start=0.0,
    float_limit=0.0,
    float_delta=0.0,
)
