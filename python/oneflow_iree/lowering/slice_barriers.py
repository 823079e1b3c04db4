"""Keeps slices out of the dispatches of matrix products.

IREE copies a slice into each dispatch that reads it. In a product's dispatch it then packs the
whole slice at once, on the stack or as one vector, and fails to compile unless the slice is small.
"""

from __future__ import annotations

from collections.abc import Iterator

from iree.compiler import ir

from oneflow_iree.lowering.builder.emit import create

_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape")


def separate_slices_from_products(block: ir.Block) -> None:
    for op in dict.fromkeys(_slices_near_products(block)):
        with ir.InsertionPoint.after(op), op.location:
            barrier = create("util.optimization_barrier", [op.result], [op.result.type])
        op.result.replace_all_uses_except(barrier.result, barrier)


def _slices_near_products(block: ir.Block) -> Iterator[ir.Operation]:
    """Those that a product reads, and those that meet its result in an elementwise op."""
    # For each value, the slices and the products that IREE could fuse into whatever reads it.
    slices: dict[ir.Value, list[ir.Operation]] = {}
    products: set[ir.Value] = set()
    # The values that are one slice, at most reshaped, transposed or converted.
    views: set[ir.Value] = set()
    for op in (view.operation for view in block.operations):
        inputs = _inputs(op)
        sources = list(dict.fromkeys(source for x in inputs for source in slices.get(x, ())))
        if op.name == "tensor.extract_slice":
            slices[op.result] = [op]
            views.add(op.result)
        elif _is_product(op):
            yield from (slices[x][0] for x in inputs if x in views)
            products.update(op.results)
        elif _is_elementwise(op) and not products.isdisjoint(inputs):
            yield from sources
            products.update(op.results)
        elif _is_elementwise(op):
            slices.update(dict.fromkeys(op.results, sources))
            if len(inputs) == 1 and inputs[0] in views:
                views.update(op.results)


def _inputs(op: ir.Operation) -> list[ir.Value]:
    operands = list(op.operands)
    return operands[: -len(op.results)] if op.name == "linalg.generic" else operands[:1]


def _reduces(generic: ir.Operation) -> bool:
    return "reduction" in str(generic.attributes["iterator_types"])


def _is_elementwise(op: ir.Operation) -> bool:
    return op.name in _RESHAPES or (op.name == "linalg.generic" and not _reduces(op))


def _is_product(op: ir.Operation) -> bool:
    if op.name != "linalg.generic" or len(op.operands) != 3 or not _reduces(op):
        return False
    maps = (ir.AffineMapAttr(access).value for access in op.attributes["indexing_maps"])
    body = (inner.operation.name for inner in op.regions[0].blocks[0].operations)
    multiplies = not {"arith.mulf", "arith.muli"}.isdisjoint(body)
    # A convolution or a pool reads through a window, and is not packed.
    return multiplies and all(access.is_projected_permutation for access in maps)
