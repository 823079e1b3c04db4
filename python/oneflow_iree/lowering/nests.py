"""Tells the ops of a lowered function apart, for the modules that place barriers among them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from iree.compiler import ir

from oneflow_iree.lowering.builder.origins import reduces

RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")


def launched_ops(block: ir.Block) -> Iterator[ir.Operation]:
    """Those of a function, and of its loops over tensors."""
    for op in (view.operation for view in block.operations):
        yield op
        if op.name == "scf.for":
            yield from launched_ops(op.regions[0].blocks[0])


def inputs_of(op: ir.Operation) -> list[ir.Value]:
    operands = list(op.operands)
    return operands[: -len(op.results)] if op.name == "linalg.generic" else operands[:1]


def is_elementwise(op: ir.Operation) -> bool:
    return op.name in RESHAPES or (op.name == "linalg.generic" and not reduces(op))


def is_product(op: ir.Operation) -> bool:
    if not reduces(op) or len(op.operands) != 3 or len(op.results) != 1:
        return False
    maps = (ir.AffineMapAttr(access).value for access in op.attributes["indexing_maps"])
    body = (inner.operation.name for inner in op.regions[0].blocks[0].operations)
    multiplies = not {"arith.mulf", "arith.muli"}.isdisjoint(body)
    # A convolution or a pool reads through a window, and is not packed.
    return multiplies and all(access.is_projected_permutation for access in maps)


def epilogues(ops: Sequence[ir.Operation]) -> dict[ir.Value, int]:
    """For each value that a product's own dispatch can compute, the position of that product."""
    epilogue_of: dict[ir.Value, int] = {}
    last_product: dict[ir.Value, int] = {}
    for position, op in enumerate(ops):
        needed = {x: last_product[x] for x in op.operands if x in last_product}
        if is_product(op):
            epilogue_of[op.result] = last_product[op.result] = position
        elif needed:
            last = max(needed.values())
            last_product.update(dict.fromkeys(op.results, last))
            if is_elementwise(op) and all(x in epilogue_of for x in needed if needed[x] == last):
                epilogue_of.update(dict.fromkeys(op.results, last))
    return epilogue_of
