"""From the oneflow dialect to linalg on tensors."""

from oneflow_iree.lowering.module import Lowered, lower

__all__ = ["Lowered", "lower"]
