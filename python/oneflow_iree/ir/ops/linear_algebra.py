"""Cross products and inverses."""

from __future__ import annotations

from oneflow_iree.ir.attributes import INT
from oneflow_iree.ir.spec import define
from oneflow_iree.ir.type_rules import same, same_sizes, type_rule
from oneflow_iree.ir.types import TensorType

define("linalg_cross", "input other -> out", dim=INT)
define("inv", "x -> y")


@type_rule("linalg_cross")
def _cross(x: TensorType, other: TensorType, *, dim: int) -> TensorType:
    same(x.sizes[dim], 3)
    return x.with_shape(*same_sizes(x.sizes, other.sizes))


@type_rule("inv")
def _inverse(x: TensorType) -> TensorType:
    same(*x.sizes[-2:])
    return x
