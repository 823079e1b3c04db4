"""Ops that choose each element by a condition."""

from oneflow_iree.dialect.attributes import SIZE, Attributes
from oneflow_iree.dialect.spec import define

_ZERO_OF_KIND = {"int": 0, "float": 0.0, "bool": False}


def _scalar_attributes(prefix: str = "") -> Attributes:
    values = {f"{prefix}{kind}_operand": zero for kind, zero in _ZERO_OF_KIND.items()}
    return values | {f"has_{name}": False for name in values}


def given_scalar(attributes: Attributes, prefix: str = "") -> float | None:
    """The one of an op's int, float and bool operands that is set."""
    names = [f"{prefix}{kind}_operand" for kind in _ZERO_OF_KIND]
    return next((attributes[name] for name in names if attributes[f"has_{name}"]), None)


define("where", "condition x y -> out", elementwise=True)
define("where_scalar_x", "condition y -> out", elementwise=True, **_scalar_attributes())
define("where_scalar_y", "condition x -> out", elementwise=True, **_scalar_attributes())
define(
    "where_scalar_xy",
    "condition -> out",
    elementwise=True,
    **_scalar_attributes("x_"),
    **_scalar_attributes("y_"),
)
define("masked_fill", "x mask -> out", elementwise=True, **_scalar_attributes())
define(
    "tril",
    "in -> out",
    diagonal=SIZE.defaulting_to(0),
    is_floating_fill_value=False,
    floating_fill_value=0.0,
    integer_fill_value=0,
)
define("triu", "in -> out", diagonal=SIZE.defaulting_to(0))
