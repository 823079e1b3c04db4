"""Ops that choose each element by a condition."""

from __future__ import annotations

from oneflow_iree.ir.attributes import SIZE, Attributes
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import broadcast, type_rule, unchanged
from oneflow_iree.ir.types import BOOL, FLOAT32, INT64, TensorType

_ZERO_OF_KIND = {"int": 0, "float": 0.0, "bool": False}


def _scalar_attributes(prefix: str = "") -> Attributes:
    values = {f"{prefix}{kind}_operand": zero for kind, zero in _ZERO_OF_KIND.items()}
    return values | {f"has_{name}": False for name in values}


def given_scalar(attributes: Attributes, prefix: str = "") -> float | None:
    """The one of an op's int, float and bool operands that is set."""
    names = [f"{prefix}{kind}_operand" for kind in _ZERO_OF_KIND]
    return next((attributes[name] for name in names if attributes[f"has_{name}"]), None)


define("where", "condition x y -> out", Trait.ELEMENTWISE)
define("where_scalar_x", "condition y -> out", Trait.ELEMENTWISE, **_scalar_attributes())
define("where_scalar_y", "condition x -> out", Trait.ELEMENTWISE, **_scalar_attributes())
define(
    "where_scalar_xy",
    "condition -> out",
    Trait.ELEMENTWISE,
    **_scalar_attributes("x_"),
    **_scalar_attributes("y_"),
)
define("masked_fill", "x mask -> out", Trait.ELEMENTWISE, **_scalar_attributes())
define(
    "tril",
    "in -> out",
    diagonal=SIZE.defaulting_to(0),
    is_floating_fill_value=False,
    floating_fill_value=0.0,
    integer_fill_value=0,
)
define("triu", "in -> out", diagonal=SIZE.defaulting_to(0))


@type_rule("where where_scalar_x where_scalar_y")
def _where(condition: TensorType, *values: TensorType) -> TensorType:
    return values[0].with_shape(*broadcast(condition.sizes, *(x.sizes for x in values)))


@type_rule("where_scalar_xy")
def _where_of_scalars(
    condition: TensorType, *, has_x_int_operand: bool, has_x_bool_operand: bool
) -> TensorType:
    number = INT64 if has_x_int_operand else FLOAT32
    return condition.with_dtype(BOOL if has_x_bool_operand else number)


type_rule("tril triu")(unchanged)
