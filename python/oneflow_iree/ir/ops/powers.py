"""Powers and roots."""

from oneflow_iree.ir.ops.arithmetic import SCALAR_OPERAND
from oneflow_iree.ir.spec import define

define("square sqrt rsqrt", "x -> y", elementwise=True)
define("pow broadcast_pow", "x y -> z", elementwise=True)
define("scalar_pow scalar_reverse_pow", "in -> out", elementwise=True, **SCALAR_OPERAND)
