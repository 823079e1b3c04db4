"""Where a tensor's elements come from, as far as that decides what IREE fuses."""

from __future__ import annotations

from iree.compiler import ir

from oneflow_iree.lowering.builder.tensors import Tensor

_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape")


def is_slice(x: Tensor) -> bool:
    """Whether `x` is part of another tensor, perhaps reshaped or transposed since."""
    owner = x.mlir.owner
    while not isinstance(owner, ir.Block) and _only_moves_elements(owner.operation):
        owner = owner.operands[0].owner
    return not isinstance(owner, ir.Block) and owner.operation.name == "tensor.extract_slice"


def _only_moves_elements(operation: ir.Operation) -> bool:
    if operation.name == "linalg.generic":
        return len(operation.regions[0].blocks[0].operations) == 1
    return operation.name in _RESHAPES
