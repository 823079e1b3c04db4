"""Counts the floating-point operations of a program's products and convolutions."""

from __future__ import annotations

import math
import re
from collections import Counter

from iree.compiler import ir

from oneflow_iree.ir import Graph
from oneflow_iree.ir.attributes import from_location
from oneflow_iree.lowering import lower
from oneflow_iree.lowering.builder.kernels import PRODUCTS
from oneflow_iree.lowering.builder.origins import reduces
from oneflow_iree.support.errors import Source
from oneflow_iree.transforms import canonical


def flops_by_source(static: Graph) -> Counter[Source]:
    """A multiplication and its addition count as two."""
    flops: Counter[Source] = Counter()
    module = lower([canonical(static)]).module  # Its ops last only as long as it does.
    for op in nested_ops(module.operation):
        if sums_products(op):
            flops[from_location(op.location)] += 2 * _iterations(op)
        elif PRODUCTS in op.attributes:
            flops[from_location(op.location)] += 2 * op.attributes[PRODUCTS].value
    return flops


def sums_products(op: ir.Operation) -> bool:
    if re.match(r"linalg\.\w*(mat|conv|dot)", op.name):  # IREE names some of our generic nests.
        return True
    if not reduces(op) or (len(op.operands), len(op.results)) != (3, 1):
        return False
    return any(inner.name in ("arith.mulf", "arith.muli") for inner in nested_ops(op))


def nested_ops(root: ir.Operation) -> list[ir.Operation]:
    found: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        found.append(op)
        return ir.WalkResult.ADVANCE

    root.walk(visit)
    return found


def _iterations(generic: ir.Operation) -> int:
    sizes: dict[str, int] = {}
    for operand, access in zip(generic.operands, generic.attributes["indexing_maps"], strict=True):
        indices = map(str, ir.AffineMapAttr(access).value.results)
        sizes.update(zip(indices, getattr(operand.type, "shape", ()), strict=True))
    loops = range(len(generic.attributes["iterator_types"]))
    return math.prod(sizes[f"d{loop}"] for loop in loops)
