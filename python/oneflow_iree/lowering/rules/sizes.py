"""Ops that only a program with dynamic sizes has."""

from oneflow_iree.ir.types import FLOAT64, INT64, DType
from oneflow_iree.lowering.builder import Size, Tensor, from_indices, functions, size_as
from oneflow_iree.lowering.builder.scalars import Scalar
from oneflow_iree.lowering.builder.sizes import can_hold
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.support.errors import Error


@lowers("size")
def size(*, of: Size, scale: float, power: float, dtype: DType) -> Tensor:
    if abs(power) not in (0.5, 1):
        raise Error(f"needs a power of 1, -1, 0.5 or -0.5, not {power}")
    if power < 0 and not can_hold(of, ">", 0, "it divides by that size"):
        raise Error(f"divides by {of}")

    def element() -> Scalar:
        if scale == power == 1:
            return size_as(of, INT64)
        base = size_as(of, FLOAT64)
        base = functions.sqrt(base) if abs(power) == 0.5 else base
        return base * scale if power > 0 else scale / base

    return from_indices([], element, dtype)


@lowers("require_size")
def require_size(*, left: Size, relation: str, right: Size, reason: str) -> list[Tensor]:
    if not can_hold(left, relation, right, reason):
        raise Error(f"needs {left} {relation} {right}, which never holds")
    return []
