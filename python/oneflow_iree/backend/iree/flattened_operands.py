"""Finds what IREE would compute with its batches merged, and then pack for a product.

Some releases pack such a value as if each batch were a whole number of tiles: silently wrong.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from iree.compiler import ir

from oneflow_iree.lowering.builder.origins import backward_slice, producer_of, reduces
from oneflow_iree.lowering.nests import epilogues, inputs_of, is_elementwise, is_product

_LARGEST_TILE = 16


def flattened_before_packing(block: ir.Block) -> list[ir.Value]:
    ops = [view.operation for view in block.operations]
    return list(dict.fromkeys([*_operands(ops), *_row_totals(epilogues(ops))]))


def _operands(ops: Sequence[ir.Operation]) -> Iterator[ir.Value]:
    """A broadcast or a reduction keeps the last axis apart, while IREE merges the others."""
    for operand in (x for op in ops if is_product(op) for x in inputs_of(op)):
        sizes = _long_axes(operand)
        if len(sizes) < 3 or (sizes[-2] > 0 and sizes[-2] % _LARGEST_TILE == 0):
            continue
        if any(_broadcasts(x) or _is_reduced(x) for x in backward_slice(operand)):
            yield operand


def _row_totals(epilogue_of: dict[ir.Value, int]) -> Iterator[ir.Value]:
    """Reductions that are broadcast across a product's result are packed as it is."""
    pending = [x.owner.operation for x in epilogue_of if is_elementwise(x.owner.operation)]
    while pending:
        op = pending.pop()
        for operand in inputs_of(op):
            if operand in epilogue_of or (producer := producer_of(operand)) is None:
                continue
            if 1 < len(_long_axes(operand)) < len(_long_axes(op.results[0])):
                if any(map(_is_reduced, backward_slice(operand))):
                    yield operand
            elif is_elementwise(producer) and len(list(operand.uses)) == 1:
                pending.append(producer)


def _long_axes(tensor: ir.Value) -> list[int]:
    return [size for size in tensor.type.shape if size != 1]


def _broadcasts(value: ir.Value) -> bool:
    op = producer_of(value)
    if op is None or op.name != "linalg.generic":
        return False
    return any(0 < len(_long_axes(x)) < len(_long_axes(value)) for x in inputs_of(op))


def _is_reduced(value: ir.Value) -> bool:
    op = producer_of(value)
    return op is not None and reduces(op) and not is_product(op)
