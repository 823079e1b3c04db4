"""Powers and roots."""

from oneflow_iree.ir.ops.arithmetic import SCALAR_OPERAND
from oneflow_iree.ir.spec import Trait, define

define("square sqrt rsqrt", "x -> y", Trait.ELEMENTWISE)
define("pow broadcast_pow", "x y -> z", Trait.ELEMENTWISE)
define("scalar_pow scalar_reverse_pow", "in -> out", Trait.ELEMENTWISE, **SCALAR_OPERAND)
