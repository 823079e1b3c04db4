"""Keeps IREE from seeing that two dynamic axes of a product's operand have one size.

If it does, as in attention's weights, the dispatch that packs the operand confuses its sizes and
leaves all but the first 64 columns unwritten.
"""

from __future__ import annotations

from collections.abc import Sequence

from iree.compiler import ir

from oneflow_iree.lowering.builder.emit import emit, segments
from oneflow_iree.lowering.builder.scalars import index_constant, minimum
from oneflow_iree.lowering.builder.tensors import dimension
from oneflow_iree.lowering.nests import inputs_of, is_product

# More than any size, but less than the most that IREE assumes of one, so that the minimum stays.
_BEYOND_ANY_SIZE = 2**48


def distinguish_sizes(ops: Sequence[ir.Operation]) -> None:
    for product in filter(is_product, ops):
        operands = inputs_of(product)
        dynamic = [list(filter(x.type.is_dynamic_dim, range(x.type.rank))) for x in operands]
        if max(map(len, dynamic)) < 2:
            continue
        for position, (operand, axes) in enumerate(zip(operands, dynamic, strict=True)):
            with ir.InsertionPoint(product), product.location:
                if len(axes) > 1:
                    product.operands[position] = _with_own_sizes(operand, axes)
                else:  # IREE would pack it in its producer, before the other's sizes exist.
                    barrier = emit("util.optimization_barrier", [operand], operand.type)
                    product.operands[position] = barrier


def _with_own_sizes(tensor: ir.Value, axes: Sequence[int]) -> ir.Value:
    """Unlike a barrier, arithmetic on sizes does not make the host wait for the device."""
    sizes = [dimension(tensor, axis) for axis in axes]
    before = [size.mlir for size in sizes]
    after = [minimum(x, index_constant(_BEYOND_ANY_SIZE + i)).mlir for i, x in enumerate(sizes)]
    counts = segments([tensor], before, after)
    operands = [tensor, *before, *after]
    return emit("flow.tensor.reshape", operands, tensor.type, operandSegmentSizes=counts)
