"""Ops that make tensors."""

from oneflow_iree.dialect.attributes import DTYPE, INTS, STRING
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
