"""Ops that only a program with dynamic sizes has."""

from __future__ import annotations

from oneflow_iree.ir.attributes import DTYPE, SIZE, one_of
from oneflow_iree.ir.sizes import RELATIONS, Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import require, type_rule
from oneflow_iree.ir.types import DType, TensorType

# The 0-d tensor `scale * of ** power`, such as the 1/n of a mean.
define("size", "-> out", Trait.OURS, of=SIZE, scale=1.0, power=1.0, dtype=DTYPE)
# It refuses a call whose sizes the program itself would not take.
define(
    "require_size", "->", Trait.OURS, left=SIZE, relation=one_of(*RELATIONS), right=SIZE, reason=""
)


@type_rule("size")
def _size(*, of: Extent, power: float, dtype: DType) -> TensorType:
    if power < 0:
        require(of, ">", 0, "it divides by that size")
    return TensorType((), dtype)


@type_rule("require_size")
def _require_size(*, left: Extent, relation: str, right: Extent, reason: str) -> list[TensorType]:
    require(left, relation, right, reason)
    return []
