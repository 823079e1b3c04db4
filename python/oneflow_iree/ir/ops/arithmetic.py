"""Arithmetic on elements, and casts."""

from __future__ import annotations

from typing import Any

from oneflow_iree.ir.attributes import DTYPE, FLOATS, Attributes
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import same, type_rule, with_size
from oneflow_iree.ir.types import DType, TensorType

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
_LOWER_BOUND: dict[str, Any] = {"floating_min": 0.0, "integral_min": 0}
_UPPER_BOUND: dict[str, Any] = {"floating_max": 0.0, "integral_max": 0}

define("add_n", "in* -> out", Trait.ELEMENTWISE)
define("broadcast_add broadcast_sub broadcast_mul", "x y -> z", Trait.ELEMENTWISE)
define("scalar_add scalar_mul", "in -> out", Trait.ELEMENTWISE, **SCALAR_OPERAND)
define("negative abs sign", "x -> y", Trait.ELEMENTWISE)
define("elementwise_maximum elementwise_minimum", "x y -> z", Trait.ELEMENTWISE)
define("broadcast_maximum broadcast_minimum", "x y -> z", Trait.ELEMENTWISE)
define("clip_by_scalar", "x -> y", Trait.ELEMENTWISE, **_LOWER_BOUND, **_UPPER_BOUND)
define("clip_by_scalar_min", "x -> y", Trait.ELEMENTWISE, **_LOWER_BOUND)
define("clip_by_scalar_max", "x -> y", Trait.ELEMENTWISE, **_UPPER_BOUND)
define("fused_weighted_sum", "in* -> out", Trait.ELEMENTWISE, weights=FLOATS, alpha=1.0)
define("cast", "in -> out", Trait.ELEMENTWISE, dtype=DTYPE)
define("bias_add", "a b -> out", axis=0)


def scalar_operand(attributes: Attributes) -> float:
    """The number in the attributes of a `scalar_*` op."""
    number: float = attributes["int_operand" if attributes["has_int_operand"] else "float_operand"]
    return number


@type_rule("cast")
def _cast(x: TensorType, *, dtype: DType) -> TensorType:
    return x.with_dtype(dtype)


@type_rule("bias_add")
def _bias_add(x: TensorType, bias: TensorType, *, axis: int) -> TensorType:
    return with_size(x, axis, same(x.sizes[axis], *bias.sizes))
