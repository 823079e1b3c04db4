"""From the oneflow dialect to linalg on tensors."""

from oneflow_iree.lowering.module import PARAMETER_SCOPE, Lowered, lower, size_conditions

__all__ = ["PARAMETER_SCOPE", "Lowered", "lower", "size_conditions"]
