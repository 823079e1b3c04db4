"""From the oneflow dialect to linalg on tensors."""

from oneflow_iree.lowering.module import Lowered, lower, size_conditions
from oneflow_iree.lowering.weights import PARAMETER_SCOPE

__all__ = ["PARAMETER_SCOPE", "Lowered", "lower", "size_conditions"]
