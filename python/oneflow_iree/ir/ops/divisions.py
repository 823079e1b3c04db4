"""Quotients and remainders."""

from oneflow_iree.ir.ops.arithmetic import SCALAR_OPERAND
from oneflow_iree.ir.spec import Trait, define

define("broadcast_div broadcast_fmod floordiv truncdiv xdivy", "x y -> z", Trait.ELEMENTWISE)
define(
    "scalar_div scalar_fmod scalar_floordiv scalar_truncdiv",
    "in -> out",
    Trait.ELEMENTWISE,
    **SCALAR_OPERAND,
)
define("reciprocal reciprocal_no_nan", "x -> y", Trait.ELEMENTWISE)
