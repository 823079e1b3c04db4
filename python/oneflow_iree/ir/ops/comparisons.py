"""Comparisons, logic, and tests of one element."""

from oneflow_iree.ir.ops.arithmetic import SCALAR_OPERAND
from oneflow_iree.ir.spec import Trait, define

RELATION_NAMES = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_CONNECTIVES = ("and", "or", "xor")
_PREDICATE = Trait.ELEMENTWISE | Trait.PREDICATE

for name in RELATION_NAMES:
    define(f"broadcast_{name}", "x y -> z", _PREDICATE)
for name in _CONNECTIVES:
    define(f"broadcast_logical_{name}", "x y -> z", _PREDICATE)
for name in (*RELATION_NAMES, *_CONNECTIVES):
    define(f"scalar_logical_{name}", "in -> out", _PREDICATE, **SCALAR_OPERAND)
define(
    "broadcast_isclose_eq_nan broadcast_isclose_neq_nan",
    "x y -> z",
    _PREDICATE,
    ignored="equal_nan",
    atol=1e-8,
    rtol=1e-5,
)
define("logical_not", "x -> y", _PREDICATE)
define("isnan isinf isfinite", "in -> out", _PREDICATE)
define("not_equal_zero", "x -> y", Trait.ELEMENTWISE)
