"""Ops that only a program with dynamic sizes has."""

from __future__ import annotations

from oneflow_iree.ir.attributes import DTYPE, SIZE, one_of
from oneflow_iree.ir.sizes import RELATIONS, Extent
from oneflow_iree.ir.spec import Trait, define
from oneflow_iree.ir.type_rules import expect, or_else, require, type_rule
from oneflow_iree.ir.types import FLOAT64, INT64, DType, TensorType
from oneflow_iree.lowering.builder import functions
from oneflow_iree.lowering.builder.generic import from_indices
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.lowering.builder.sizes import can_hold
from oneflow_iree.lowering.builder.tensors import Size, Tensor, size_as
from oneflow_iree.lowering.registry import lowers

# The 0-d tensor `scale * of ** power`, such as the 1/n of a mean.
define("size", "-> out", Trait.OURS, of=SIZE, scale=1.0, power=1.0, dtype=DTYPE)


@type_rule("size")
def _size(*, of: Extent, power: float, dtype: DType) -> TensorType:
    expect(abs(power) in (0.5, 1), f"needs a power of 1, -1, 0.5 or -0.5, not {power}")
    if power < 0:
        with or_else(f"divides by {of}"):
            require(of, ">", 0, "it divides by that size")
    return TensorType((), dtype)


@lowers("size")
def size(*, of: Size, scale: float, power: float, dtype: DType) -> Tensor:

    def element() -> Scalar:
        if scale == power == 1:
            return size_as(of, INT64)
        base = size_as(of, FLOAT64)
        base = functions.sqrt(base) if abs(power) == 0.5 else base
        return base * scale if power > 0 else scale / base

    return from_indices([], element, dtype)


# It refuses a call whose sizes the program itself would not take.
define(
    "require_size", "->", Trait.OURS, left=SIZE, relation=one_of(*RELATIONS), right=SIZE, reason=""
)


@type_rule("require_size")
def _require_size(*, left: Extent, relation: str, right: Extent, reason: str) -> list[TensorType]:
    with or_else(f"needs {left} {relation} {right}, which never holds"):
        require(left, relation, right, reason)
    return []


@lowers("require_size")
def require_size(*, left: Size, relation: str, right: Size, reason: str) -> list[Tensor]:
    can_hold(left, relation, right, reason)
    return []
