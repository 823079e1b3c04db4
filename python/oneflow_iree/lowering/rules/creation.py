"""Ops that make tensors."""

from oneflow_iree.lowering.builder import Tensor, full
from oneflow_iree.lowering.registry import lowers
from oneflow_iree.tensor_types import DType


@lowers("constant")
def constant(
    *,
    shape: tuple[int, ...],
    dtype: DType,
    is_floating_value: bool,
    floating_value: float,
    integer_value: int,
) -> Tensor:
    return full(shape, floating_value if is_floating_value else integer_value, dtype)
