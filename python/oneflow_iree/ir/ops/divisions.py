"""Quotients and remainders."""

from oneflow_iree.ir.ops.arithmetic import SCALAR_OPERAND
from oneflow_iree.ir.spec import define

define("broadcast_div broadcast_fmod floordiv truncdiv xdivy", "x y -> z", elementwise=True)
define(
    "scalar_div scalar_fmod scalar_floordiv scalar_truncdiv",
    "in -> out",
    elementwise=True,
    **SCALAR_OPERAND,
)
define("reciprocal reciprocal_no_nan", "x -> y", elementwise=True)
