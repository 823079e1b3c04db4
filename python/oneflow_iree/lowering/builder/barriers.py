"""The barriers that rules place, against fusions and updates in place that IREE gets wrong."""

from __future__ import annotations

from iree.compiler import ir

from oneflow_iree.ir.types import BOOL
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.generic import Read, generate, loops
from oneflow_iree.lowering.builder.origins import producer_of
from oneflow_iree.lowering.builder.processor import works_around
from oneflow_iree.lowering.builder.scalars import Scalar, constant, select
from oneflow_iree.lowering.builder.tensors import Tensor, split_sizes


def materialized(x: Tensor, against: str = "") -> Tensor:
    """`x`, computed in full: IREE fuses nothing across it.

    `against` names the known bug that needs this, if one does.
    """
    if against and not works_around(against):
        return x
    return sized_like(x, emit("util.optimization_barrier", [x.mlir], x.mlir.type))


def sized_like(x: Tensor, value: ir.Value) -> Tensor:
    """A value of `x`'s type, whose dynamic sizes IREE could not tell by itself."""
    if sizes := split_sizes(x.shape)[1]:
        value = emit("flow.tensor.tie_shape", [value, *sizes], value.type)
    return Tensor(value, x.shape, x.dtype)


def force_copy(x: Tensor, against: str = "") -> Tensor:
    """`x`, computed in full and in memory of its own, to be written into another tensor.

    IREE updates a tensor in place even while the same dispatch reads it. A barrier alone does not
    help, since IREE does not see that its result shares memory with its operand. IREE also drops
    a plain copy, so this one depends on a condition that it cannot see through.
    """
    if against and not works_around(against):
        return x
    true = constant(True, BOOL).mlir
    hidden = Scalar(emit("util.optimization_barrier", [true], true.type), BOOL)
    over = loops(*x.shape)

    def copy(element: Scalar) -> Scalar:
        # With a constant as the other choice, the copies of that constant would be one tensor.
        return select(hidden, element, hidden.to(element.dtype))

    return materialized(generate(over, [Read(x, *over)], copy, x.dtype))


def is_forced_copy(op: ir.Operation) -> bool:
    if op.name != "linalg.generic":
        return False
    body = (inner.operation for inner in op.regions[0].blocks[0].operations)
    conditions = (producer_of(x.operands[0]) for x in body if x.name == "arith.select")
    return any(x is not None and x.name == "util.optimization_barrier" for x in conditions)
