"""The barriers that rules place, against fusions and updates in place that IREE gets wrong."""

from __future__ import annotations

from iree.compiler import ir

from oneflow_iree.ir.types import BOOL
from oneflow_iree.lowering.builder.emit import emit
from oneflow_iree.lowering.builder.generic import Read, generate, loops
from oneflow_iree.lowering.builder.scalars import Scalar, constant, select
from oneflow_iree.lowering.builder.tensors import Tensor, split_sizes


def materialized(x: Tensor) -> Tensor:
    """`x`, computed in full: IREE fuses nothing across it. It works around fusions that fail."""
    return sized_like(x, emit("util.optimization_barrier", [x.mlir], x.mlir.type))


def sized_like(x: Tensor, value: ir.Value) -> Tensor:
    """A value of `x`'s type, whose dynamic sizes IREE could not tell by itself."""
    if sizes := split_sizes(x.shape)[1]:
        value = emit("flow.tensor.tie_shape", [value, *sizes], value.type)
    return Tensor(value, x.shape, x.dtype)


def force_copy(x: Tensor) -> Tensor:
    """`x`, computed in full and in memory of its own, to be written into another tensor.

    IREE updates a tensor in place even while the same dispatch reads it. A barrier alone does not
    help, since IREE does not see that its result shares memory with its operand. IREE also drops
    a plain copy, so this one depends on a condition that it cannot see through.
    """
    true = constant(True, BOOL).mlir
    hidden = Scalar(emit("util.optimization_barrier", [true], true.type), BOOL)
    over = loops(*x.shape)
    return materialized(generate(over, [Read(x, *over)], lambda e: select(hidden, e, 0), x.dtype))
