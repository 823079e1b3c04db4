"""From the oneflow dialect to linalg on tensors."""

from oneflow_iree.lowering.module import Lowered, lower
from oneflow_iree.lowering.weights import PARAMETER_SCOPE

__all__ = ["PARAMETER_SCOPE", "Lowered", "lower"]
