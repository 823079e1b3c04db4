"""Arithmetic on elements, and casts."""

from typing import Any

from oneflow_iree.dialect.attributes import DTYPE, Attributes
from oneflow_iree.dialect.spec import define

SCALAR_OPERAND: dict[str, Any] = {
    "has_int_operand": False,
    "int_operand": 0,
    "has_float_operand": False,
    "float_operand": 0.0,
    "check": lambda attributes, _: (
        None
        if attributes["has_int_operand"] or attributes["has_float_operand"]
        else "needs has_int_operand or has_float_operand to be true"
    ),
}

define("add_n", "in* -> out", elementwise=True)
define("broadcast_add broadcast_sub broadcast_mul broadcast_div", "x y -> z", elementwise=True)
define("scalar_add scalar_mul scalar_div", "in -> out", elementwise=True, **SCALAR_OPERAND)
define("rsqrt", "x -> y", elementwise=True)
define("cast", "in -> out", elementwise=True, dtype=DTYPE)
define("bias_add", "a b -> out", axis=0)


def scalar_operand(attributes: Attributes) -> float:
    """The number in the attributes of a `scalar_*` op."""
    number: float = attributes["int_operand" if attributes["has_int_operand"] else "float_operand"]
    return number
