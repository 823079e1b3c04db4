"""Ops that reduce axes."""

from oneflow_iree.lowering.builder import Tensor, sum_over
from oneflow_iree.lowering.registry import lowers


@lowers("reduce_sum")
def reduce_sum(x: Tensor, *, axis: tuple[int, ...], keepdims: bool) -> Tensor:
    return sum_over(x, axis, keepdims)
