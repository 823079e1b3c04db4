"""Running sums and products."""

from oneflow_iree.ir.attributes import INT
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import type_rule, unchanged

define("cumsum cumprod", "x -> y", dim=INT)


type_rule("cumsum cumprod")(unchanged)
