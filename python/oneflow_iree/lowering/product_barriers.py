"""Stops the fusions into a matrix product's dispatch that IREE cannot compile.

That dispatch works on packed tiles. If it reads a slice, has two results, or packs merged heads for
the next product, IREE moves too much at once, on the stack or as one vector, and fails.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from iree.compiler import ir

from oneflow_iree.lowering.builder.origins import insert_barrier
from oneflow_iree.lowering.nests import RESHAPES, epilogues, inputs_of, is_elementwise, is_product


def isolate_products(block: ir.Block) -> None:
    ops = [view.operation for view in block.operations]
    slices = (op.result for op in _slices_near_products(ops))
    epilogue_of = epilogues(ops)
    for value in dict.fromkeys([*slices, *_forks(epilogue_of), *_merged_heads(ops, epilogue_of)]):
        with value.owner.operation.location:
            insert_barrier(value)


def _slices_near_products(ops: Sequence[ir.Operation]) -> Iterator[ir.Operation]:
    """Those that a product reads, and those that meet its result in an elementwise op."""
    # For each value, the slices and the products that IREE could fuse into whatever reads it.
    slices: dict[ir.Value, list[ir.Operation]] = {}
    products: set[ir.Value] = set()
    # The values that are one slice, at most reshaped, transposed or converted.
    views: set[ir.Value] = set()
    for op in ops:
        inputs = inputs_of(op)
        sources = list(dict.fromkeys(source for x in inputs for source in slices.get(x, ())))
        if op.name == "tensor.extract_slice":
            slices[op.result] = [op]
            views.add(op.result)
        elif is_product(op):
            yield from (slices[x][0] for x in inputs if x in views)
            products.update(op.results)
        elif is_elementwise(op) and not products.isdisjoint(inputs):
            yield from sources
            products.update(op.results)
        elif is_elementwise(op):
            slices.update(dict.fromkeys(op.results, sources))
            if len(inputs) == 1 and inputs[0] in views:
                views.update(op.results)


def _merged_heads(
    ops: Sequence[ir.Operation], epilogue_of: dict[ir.Value, int]
) -> Iterator[ir.Value]:
    """The operands of products that are an earlier product's result, with axes merged."""
    for operand in (x for op in ops if is_product(op) for x in inputs_of(op)):
        if (
            operand in epilogue_of
            and operand.type.rank < ops[epilogue_of[operand]].result.type.rank
        ):
            yield operand


def _forks(epilogue_of: dict[ir.Value, int]) -> Iterator[ir.Value]:
    """The values at which an epilogue branches into more than one result."""
    # For each value, the results that its epilogue computes from it.
    exits: dict[ir.Value, set[ir.Value]] = {}
    for value in reversed(epilogue_of):
        branches = []
        for user in (use.owner.operation for use in value.uses):
            is_fused = len(user.results) == 1 and epilogue_of.get(user.result) == epilogue_of[value]
            branches.append(exits[user.result] if is_fused else {_before_reshapes(value)})
        exits[value] = set().union(*branches)
        if len(branches) > 1 and len(exits[value]) > 1:
            yield value


def _before_reshapes(value: ir.Value) -> ir.Value:
    while value.owner.operation.name in RESHAPES:
        value = value.owner.operands[0]
    return value
